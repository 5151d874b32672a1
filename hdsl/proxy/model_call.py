"""One request to the model's server, and the reply that comes of it."""

import time
from collections.abc import AsyncGenerator, Mapping
from dataclasses import replace

from hdsl.core.json import Json, JsonObject, parse_json, to_text
from hdsl.core.types import Message
from hdsl.core.usage import TokenUsage
from hdsl.events import Completion
from hdsl.models.formats.common import CHARACTERS_PER_TOKEN, MALFORMED
from hdsl.models.formats.streams import BrokenStreamError
from hdsl.models.server_errors import ServerError
from hdsl.proxy.formats.protocol import StreamRelay, WireFormat
from hdsl.proxy.outgoing import cap_of
from hdsl.proxy.transport import (
    HttpRequest,
    HttpResponse,
    Upstream,
    UpstreamError,
    UpstreamResponse,
    bad_reply,
    encoded,
)


class ModelCall:
    """Its `reply` and `completion` are set once `run` has ended without an error."""

    def __init__(self, wire: WireFormat, body: JsonObject, relay: StreamRelay | None) -> None:
        self._wire, self._body, self._relay = wire, body, relay
        self._sent, self._events = encoded(body), 0
        self._started = time.monotonic()
        self.headers: Mapping[str, str] = {}
        self.reply: JsonObject
        self.completion: Completion

    async def run(self, upstream: Upstream, asked: HttpRequest) -> AsyncGenerator[bytes, None]:
        """Gives what the relay lets through at once."""
        request = replace(asked, path=self._wire.path, body=self._sent)
        if self._relay:
            self._relay.begin()
        async with upstream.send(request) as response:
            self.headers = response.headers
            is_stream = "text/event-stream" in response.headers.get("content-type", "")
            try:
                if response.status >= 300 or not is_stream:
                    self._read(_document(response, await response.read()))
                    return
                relay = self._relay or self._wire.relay({}, holds_text=True)
                async for batch in response.events():
                    if frames := self._relayed(response, relay, batch):
                        yield frames
                self._read(_unless_error(response, relay.reply()))
            except BrokenStreamError as error:
                raise bad_reply(str(error)) from None
            except MALFORMED as error:
                raise bad_reply(f"it is malformed ({type(error).__name__}: {error})") from None

    def broken_off(self) -> Completion | None:
        """What a stream that did not end is reckoned to have cost: a token for each event."""
        if not self._events:
            return None
        return Completion(
            message=Message("assistant", ""),
            input_tokens=self._estimated_prompt,
            output_tokens=self._events,
            estimated=True,
            truncated=True,
            seconds=0,
        )

    @property
    def _estimated_prompt(self) -> int:
        return len(self._sent) // CHARACTERS_PER_TOKEN

    def _relayed(self, response: UpstreamResponse, relay: StreamRelay, batch: list[bytes]) -> bytes:
        frames = list[bytes]()
        for data in batch:
            if data and data != b"[DONE]":
                self._events += 1
                frames += relay.take(_unless_error(response, parse_json(data)))
        return b"".join(frames)

    def _read(self, reply: JsonObject) -> None:
        read, cap = self._wire.read_reply(reply), cap_of(self._wire, self._body)
        message, usage = read.message, read.usage
        # Some servers report a call that the cap cut short as complete.
        is_at_cap = cap is not None and usage.output >= cap and bool(message.calls)
        if estimated := not usage.total:
            size = len(message.text) + sum(len(c.tool + c.arguments) for c in message.calls)
            usage = TokenUsage(self._estimated_prompt, size // CHARACTERS_PER_TOKEN + 1)
            reply = reply | {"usage": self._wire.usage(usage)}
        self.reply, seconds = reply, time.monotonic() - self._started
        truncated = read.is_cut_off or is_at_cap
        self.completion = Completion.of(
            message, usage, estimated=estimated, truncated=truncated, seconds=seconds
        )


def _document(response: UpstreamResponse, body: bytes) -> JsonObject:
    if response.status >= 400:
        whole = HttpResponse(response.status, response.headers, body)
        raise UpstreamError(whole, f"{response.status} {body[:300].decode(errors='replace')}")
    if response.status >= 300:  # An agent that followed it would reach the model past the gate.
        raise bad_reply(f"it is a redirect, to {response.headers.get('location')}")
    return _unless_error(response, parse_json(body))


def _unless_error(response: UpstreamResponse, data: Json) -> JsonObject:
    """A server may send an error with a status of 200, or in the middle of a stream."""
    if not isinstance(data, dict):
        raise bad_reply("it is not a JSON object")
    if not (error := ServerError.find(200, data, {})):
        return data
    headers = {**response.headers, "content-type": "application/json"}
    details = error.error if isinstance(error.error, dict) else {"message": error.error}
    body = encoded({"type": "error", "error": details})
    raise UpstreamError(HttpResponse(error.status, headers, body), to_text(error.reason))
