"""Answers one request of an agent, whatever carried it here."""

import json
import re
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from dataclasses import replace
from functools import lru_cache
from urllib.parse import quote

from hdsl.core.digests import digest
from hdsl.core.errors import HdslError, InputError
from hdsl.core.json import JsonObject, parse_json
from hdsl.lang.expr.values import equal
from hdsl.models.formats.common import CHARACTERS_PER_TOKEN, MALFORMED
from hdsl.proxy.conversations import OpenConversations, Opener
from hdsl.proxy.exchange import AgentRequest, ProxyExchange
from hdsl.proxy.formats import WIRE_FORMATS
from hdsl.proxy.formats.protocol import StreamRelay, WireFormat
from hdsl.proxy.recognition import CONVERSATION_HEADER, AgentTranscript
from hdsl.proxy.transport import (
    HttpRequest,
    HttpResponse,
    ProxyError,
    Upstream,
    UpstreamError,
    encoded,
)
from hdsl.store.deliveries import Deliveries

_CONTEXT_HEADER = "x-hdsl-context"
_MODELS = re.compile(r"/v1/models(/\w[\w.:@-]*)*")
_JSON = {"content-type": "application/json"}
_EVENTS = {"content-type": "text/event-stream; charset=utf-8", "cache-control": "no-cache"}


class ProxyHandler:
    """A harness between agents and one model server."""

    def __init__(
        self,
        opener: Opener,
        deliveries: Deliveries,
        upstream: Upstream,
        context: JsonObject,
        warn: Callable[[str], None],
    ) -> None:
        self._conversations, self._deliveries = OpenConversations(opener), deliveries
        self._upstream, self._context, self._warn = upstream, context, warn
        self._warn_once = lru_cache(1024)(warn)

    async def handle(self, request: HttpRequest) -> HttpResponse:
        """Any failure becomes an error for the agent, so that nothing gets by unjudged."""
        try:
            if request.method == "POST" and (wire := WIRE_FORMATS.get(request.path)):
                return await self._exchange(self._read(request, wire))
            if (request.method, request.path) == ("POST", "/v1/messages/count_tokens"):
                # The server would count exactly, but would see the messages unmasked.
                count = {"input_tokens": len(request.body) // CHARACTERS_PER_TOKEN}
                return HttpResponse(200, _JSON, encoded(count))
            if request.method == "GET" and _MODELS.fullmatch(request.path):
                return await self._pass_on(request)
            served = f"it serves POST {', '.join(WIRE_FORMATS)}, and GET /v1/models"
            unknown = f"the gate cannot judge {request.method} {request.path[:100]}; {served}"
            raise ProxyError(404, "unknown_path", unknown)
        except Exception as error:
            return refusal(request.path, self._explained(error))

    def close(self) -> None:
        self._conversations.close()

    def _read(self, request: HttpRequest, wire: WireFormat) -> AgentRequest:
        body = _json_object(request.body, "the request's body")
        try:
            wire.accept(body)
            if not isinstance(items := body[wire.messages_field], list):
                raise TypeError(f"`{wire.messages_field}` is not a list")
            wire.keep_tools(body.get("tools") or [], str.isprintable)  # Each has a name.
            previous = body.get(wire.previous_field or "")
            transcript = AgentTranscript(list(wire.transcript(items)), previous)
        except MALFORMED as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"the request is not one of this API: {cause}") from None
        context, scope = self._context_of(request.headers), None
        if (id := request.headers.get(CONVERSATION_HEADER)) is None:
            scope = digest(json.dumps(context, sort_keys=True))
            id = transcript.conversation(self._deliveries, scope)
        conversation = self._conversations.get(id, context)
        return AgentRequest(_outward(request), wire, body, transcript, conversation, scope)

    def _context_of(self, headers: Mapping[str, str]) -> JsonObject:
        if (written := headers.get(_CONTEXT_HEADER)) is None:
            return self._context
        given = _json_object(written, "the header X-Hdsl-Context")
        for name in given.keys() & self._context.keys():
            if not equal(given[name], self._context[name]):
                raise InputError(f"X-Hdsl-Context cannot change `{name}`, which --context sets")
        return given | self._context

    async def _exchange(self, request: AgentRequest) -> HttpResponse:
        """Waits for the first bytes, so that an error until then has its own status."""
        exchange = ProxyExchange(request, self._deliveries, self._note_undeclared)
        chunks = exchange.run(self._upstream)
        first = await anext(chunks, b"")
        name = {CONVERSATION_HEADER: quote(request.conversation.record.id, safe=" :/@")}
        if not exchange.relay:
            await anext(chunks, None)
            return HttpResponse(200, {**exchange.headers, **name, **_JSON}, first)
        stream = self._stream(first, chunks, exchange.relay)
        await anext(stream)
        return HttpResponse(200, {**exchange.headers, **name, **_EVENTS}, stream)

    async def _stream(
        self, first: bytes, rest: AsyncGenerator[bytes, None], relay: StreamRelay
    ) -> AsyncGenerator[bytes, None]:
        async with aclosing(rest):
            yield b""  # Only a generator that has started cleans up when it is closed.
            yield first
            try:
                async for chunk in rest:
                    yield chunk
            except Exception as error:
                yield relay.fail(self._explained(error))

    async def _pass_on(self, request: HttpRequest) -> HttpResponse:
        outward = replace(_outward(request), path=request.path.removeprefix("/v1"), body=b"")
        async with self._upstream.send(outward) as response:
            return HttpResponse(response.status, response.headers, await response.read())

    def _note_undeclared(self, tool: str) -> None:
        self._warn_once(f"an agent offers `{tool[:100]}`, which the harness does not declare")

    def _explained(self, error: Exception) -> ProxyError:
        if isinstance(error, ProxyError):
            return error
        if isinstance(error, InputError):
            return ProxyError(400, "invalid_request", str(error))
        cause = str(error) if isinstance(error, HdslError) else repr(error)
        self._warn(f"a request failed, and nothing was let through: {cause}")
        return ProxyError(500, "gate_failure", "the gate failed, so nothing was let through")


def refusal(path: str, error: ProxyError) -> HttpResponse:
    """In the shape that the API at this path gives its errors."""
    if isinstance(error, UpstreamError):
        return error.response
    wire = next((w for known, w in WIRE_FORMATS.items() if path.startswith(known)), None)
    body = (wire or WIRE_FORMATS["/v1/chat/completions"]).error(error)
    return HttpResponse(error.status, _JSON, encoded(body))


def _json_object(written: str | bytes, what: str) -> JsonObject:
    try:
        value = parse_json(written)
    except ValueError as error:
        raise InputError(f"{what} is not JSON: {error}") from None
    if not isinstance(value, dict):
        raise InputError(f"{what} is not a JSON object")
    return value


def _outward(request: HttpRequest) -> HttpRequest:
    """Without the headers that are for the proxy, or that would make a server repeat a reply."""
    own = ("x-hdsl-", "idempotency-key")
    kept = {name: value for name, value in request.headers.items() if not name.startswith(own)}
    return replace(request, headers=kept)
