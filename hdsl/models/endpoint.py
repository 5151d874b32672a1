"""Any server that speaks OpenAI's Chat Completions."""

import math
import re
from urllib.parse import urlsplit

import httpx2
import openai

from hdsl.diagnostics import InputError
from hdsl.events import Completion
from hdsl.models.chat_format import read_reply, write_request
from hdsl.models.model import Failure, ModelError, ModelRequest
from hdsl.wire.data import Json, JsonObject, parse_json, to_text

OPENAI = "https://api.openai.com/v1"

_OVERFLOW = re.compile(
    r"context.(length|size|window)|maximum context|prompt is too long", re.IGNORECASE
)
_CONNECT_SECONDS = 10


class Endpoint:
    constrained = False
    slots = 256

    def __init__(self, model: str, base_url: str, key: str | None) -> None:
        self._url, self._model, self._key = _without_credentials(base_url), model, key
        if key and not (key.isascii() and key.isprintable()):
            raise InputError("the API key holds characters that no key has")
        self.name = f"{model} at {self._url}"
        self._cap_field = "max_tokens"
        self._client = openai.AsyncOpenAI(
            base_url=base_url,
            api_key=key or "unused",
            max_retries=0,  # The journal retries, so that every attempt is budgeted.
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
        )

    async def complete(self, request: ModelRequest) -> Completion:
        body = {"model": self._model, **write_request(request)}
        if request.max_tokens is not None:
            body[self._cap_field] = request.max_tokens
        response = await self._post(body)
        reply = _body(response)
        if response.is_error or (isinstance(reply, dict) and reply.get("error")):
            raise self._failure(response, reply, body)
        try:
            return read_reply(reply, request)
        except (LookupError, TypeError, AttributeError, ValueError):
            message = (
                f"{self._url} sent something that is not a chat completion: {self._quote(reply)}"
            )
            raise ModelError("transient", message) from None

    async def close(self) -> None:
        await self._client.close()

    async def _post(self, body: JsonObject) -> httpx2.Response:
        try:
            # The SDK's typed method is slower, and validates nothing that we rely on.
            return await self._client.post("/chat/completions", body=body, cast_to=httpx2.Response)
        except openai.APIStatusError as error:
            return error.response
        except openai.APIConnectionError as error:
            cause = error.__cause__
            never_connected = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
            message = f"cannot reach {self._url}: {str(cause or '') or error}"
            raise ModelError("unreachable" if never_connected else "transient", message) from None

    def _failure(self, response: httpx2.Response, reply: Json, sent: JsonObject) -> ModelError:
        error = reply.get("error", reply) if isinstance(reply, dict) else reply
        details = error if isinstance(error, dict) else {}
        code, status = details.get("code"), response.status_code
        if not response.is_error:  # An error inside a 200.
            status = code if isinstance(code, int) else 500
        told = self._quote(details.get("message", error))
        message = f"{self._url} answered {status}: {told}"
        if "max_tokens" in sent and "max_completion_tokens" in told:
            self._cap_field = "max_completion_tokens"
            return ModelError("transient", message, 0)
        return ModelError(
            _classify(status, details, to_text(error)), message, _retry_after(response)
        )

    def _quote(self, said: Json) -> str:
        text = " ".join(to_text(said).split())
        return (text.replace(self._key, "[key]") if self._key else text)[:300]


def _without_credentials(base_url: str) -> str:
    try:
        parts = urlsplit(base_url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    except ValueError:
        pass
    raise InputError(f"`{base_url}` is not a base URL; one looks like http://localhost:8000/v1")


def _body(response: httpx2.Response) -> Json:
    try:
        body = parse_json(response.text)
    except ValueError:
        return response.text
    return body[0] if isinstance(body, list) and body else body  # Gemini wraps errors in a list.


def _classify(status: int, details: JsonObject, text: str) -> Failure:
    if status in (401, 402, 403, 404, 405) or "insufficient_quota" in (
        details.get("code"),
        details.get("type"),
    ):
        return "fatal"
    if status != 429 and _OVERFLOW.search(text):
        return "context"
    return "transient" if status in (408, 409, 429) or status >= 500 else "rejected"


def _retry_after(response: httpx2.Response) -> float | None:
    try:
        seconds = float(response.headers.get("retry-after", ""))
    except ValueError:
        return None
    return seconds if math.isfinite(seconds) else None
