"""Reaches the model's server over HTTP."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from urllib.parse import urlencode, urlsplit

import httpx2

from hdsl.core.errors import InputError
from hdsl.core.server_address import ServerAddress, check_secrets
from hdsl.proxy.transport import HttpRequest, ProxyError, Upstream, UpstreamResponse

_OF_ONE_HOP = {
    *("host", "connection", "keep-alive", "upgrade", "te", "trailer", "expect", "date", "server"),
    *("transfer-encoding", "content-length", "content-encoding", "accept-encoding"),
    *("proxy-authorization", "proxy-authenticate", "proxy-connection", "alt-svc", "set-cookie"),
}
_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
_TIMEOUT = httpx2.Timeout(600, connect=10)
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=64)


class HttpUpstream(Upstream):
    """Passes on the agent's headers, and so its key, unless it is given a key of its own."""

    def __init__(self, base_url: str, key: str | None = None) -> None:
        check_secrets(key, {})
        self._address, self._key = ServerAddress.parse(base_url), key
        if "@" in urlsplit(self._address.url).netloc:
            raise InputError("--base-url cannot hold a password here; use --key-env")
        # Anthropic's base URLs stop short of the `/v1` that OpenAI's end in.
        self.url = self._address.url.rstrip("/")
        if not urlsplit(self.url).path:
            self.url += "/v1"
        self._client = httpx2.AsyncClient(timeout=_TIMEOUT, limits=_LIMITS)

    @asynccontextmanager
    async def send(self, request: HttpRequest) -> AsyncIterator[UpstreamResponse]:
        headers = _end_to_end(request.headers.items()) | {"content-type": "application/json"}
        if self._key:
            headers = {n: v for n, v in headers.items() if n not in _KEY_HEADERS}
            if request.path == "/messages" or "anthropic-version" in headers:
                headers["x-api-key"] = self._key
            else:
                headers |= self._address.key_headers(self._key)
        query = "&".join(filter(None, [urlencode(self._address.query), request.query]))
        url = f"{self.url}{request.path}{'?' if query else ''}{query}"
        raw = [(name.encode(), value.encode()) for name, value in headers.items()]
        # A request that the client built would carry the cookies of other agents' responses.
        outward = httpx2.Request(request.method, url, headers=raw, content=request.body)
        try:
            response = await self._client.send(outward, stream=True)
            try:
                given = _end_to_end(response.headers.items())
                yield UpstreamResponse(response.status_code, given, response.aiter_bytes())
            finally:
                await response.aclose()
        except httpx2.HTTPError as error:
            status = 504 if isinstance(error, httpx2.TimeoutException) else 502
            cause = str(error) or type(error).__name__
            raise ProxyError(status, "upstream_failure", f"{self.url} failed: {cause}") from None

    async def aclose(self) -> None:
        await self._client.aclose()


def _end_to_end(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    return {name: value for name, value in headers if name not in _OF_ONE_HOP}
