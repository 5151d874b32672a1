"""Any server that speaks one of OpenAI's protocols, or Anthropic's."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote

import httpx2

from hdsl.core.json import Json, JsonObject, parse_json, to_text
from hdsl.core.server_address import ServerAddress, check_secrets
from hdsl.core.types import Message
from hdsl.events import Completion
from hdsl.lang.plan import Api
from hdsl.models.clients import AnthropicClient, ServerClient
from hdsl.models.dialect import Dialect
from hdsl.models.formats.common import MALFORMED, ApiFormat
from hdsl.models.formats.streams import BrokenStreamError
from hdsl.models.model import Model, ModelError, ModelRequest, OnText
from hdsl.models.server_errors import ServerError

_CONTEXT_FIELDS = (
    *("max_model_len", "context_length", "context_window"),
    *("max_context_length", "max_input_tokens", "n_ctx"),
)
_LISTING_SECONDS = 10
_SHORTEST_SECRET = 8


class Endpoint(Model):
    """A model behind an HTTP server."""

    slots = 256

    def __init__(
        self,
        model: str,
        address: ServerAddress,
        key: str | None,
        api: Api,
        headers: Mapping[str, str],
    ) -> None:
        check_secrets(key, headers)
        self.name, self._model, self._address = f"{model} at {address}", model, address
        sent = (*headers.values(), *address.query.values())
        long = [value for value in sent if len(value) >= _SHORTEST_SECRET]
        self._secrets = [key, *long] if key else long
        client = AnthropicClient if api == "messages" else ServerClient
        self._client = client(address, key, headers)
        self._dialect = Dialect(api)
        self._context_size: int | None = None

    async def complete(self, request: ModelRequest) -> Completion:
        return await self._ask(request, None)

    async def stream(self, request: ModelRequest, on_text: OnText) -> Completion:
        return await self._ask(request, on_text)

    async def context_size(self) -> int:
        if self._context_size is None:
            self._context_size = 0
            with suppress(ModelError, TimeoutError, *MALFORMED):
                async with asyncio.timeout(_LISTING_SECONDS):
                    entry = await self._listing_entry()
                entry = (entry.get("meta") or {}) | entry
                self._context_size = int(next(filter(None, map(entry.get, _CONTEXT_FIELDS)), 0))
        return self._context_size

    async def close(self) -> None:
        await self._client.close()

    async def _listing_entry(self) -> JsonObject:
        is_listed = self._dialect.api != "messages"  # Anthropic's list has no aliases.
        path = "/models" if is_listed else f"/models/{quote(self._model, safe='')}"
        async with self._client.send(path, None) as response:
            found = parse_json(await response.aread())
        entries = found.get("data", [found]) if isinstance(found, dict) else found
        named = (entry for entry in entries if entry["id"] == self._model or len(entries) == 1)
        return next(named, {})

    async def _ask(self, request: ModelRequest, on_text: OnText | None) -> Completion:
        api_format, request = self._dialect.format, self._dialect.adapted(request)
        body = {"model": self._model, **self._dialect.write(request, streamed=on_text is not None)}
        async with self._client.send(api_format.path, body, self._dialect.betas) as response:
            reply: Json = "a stream"
            try:
                if response.is_success and _is_stream(response):
                    reply = await _follow(response, api_format, on_text)
                else:
                    reply = _document(await response.aread())
                if error := ServerError.find(response.status_code, reply, response.headers):
                    return self._refusal(error, body)
                return api_format.read(reply, request)
            except BrokenStreamError as error:
                message = f"{self._address} sent no whole reply: {error}"
            except MALFORMED:
                sent = self._quote(reply)
                message = f"{self._address} sent something that is not a model's reply: {sent}"
        raise ModelError("transient", message, maybe_billed=_is_stream(response))

    def _refusal(self, error: ServerError, sent: JsonObject) -> Completion:
        """Raises `ModelError`, unless the error is a content filter's way of refusing."""
        reason = self._quote(error.reason)
        if error.is_flagged:
            return Completion(message=Message("assistant", reason), refused=True)
        message = f"{self._address} answered {error.status}: {reason}"
        if error.status in (400, 404, 422) and self._dialect.learn(to_text(error.reason), sent):
            raise ModelError("transient", message, 0)
        raise ModelError(error.failure, message, error.retry_after)

    def _quote(self, said: Json) -> str:
        text = " ".join(to_text(said).split())
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text[:300]


async def _follow(response: httpx2.Response, api_format: ApiFormat, on_text: OnText | None) -> Json:
    """Gives the whole reply, or the event that holds an error."""
    stream, written, shown = api_format.stream(), "", 0
    async for sent in httpx2.EventSource(response, max_event_size=None):
        if sent.data.strip() in ("", "[DONE]"):
            continue
        if ServerError.find(200, event := _document(sent.data), {}):
            return event
        if (piece := stream.add(event)) and on_text:
            written += piece
            if news := api_format.words_so_far(written)[shown:]:
                shown += len(news)
                on_text(news)
    return stream.reply()


def _is_stream(response: httpx2.Response) -> bool:
    return response.headers.get("content-type", "").lower().startswith("text/event-stream")


def _document(sent: str | bytes) -> Json:
    text = sent if isinstance(sent, str) else sent.decode(errors="replace")
    try:
        body = parse_json(text)
    except ValueError:
        return text
    return body[0] if isinstance(body, list) and body else body  # Gemini wraps errors in a list.
