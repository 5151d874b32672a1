"""The proxy as an ASGI application."""

from contextlib import aclosing, suppress

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from hdsl.proxy.handler import ProxyHandler, refusal
from hdsl.proxy.transport import MEGABYTE, HttpRequest, HttpResponse, ProxyError

LARGEST_REQUEST = 32 * MEGABYTE


class ProxyApp:
    """Reads each request, has the handler answer it, and sends that."""

    def __init__(self, handler: ProxyHandler) -> None:
        self._handler = handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect):
            response = await self._response(Request(scope, receive))
            status, headers, body = response.status, response.headers, response.body
            if isinstance(body, bytes):
                await Response(body, status, headers)(scope, receive, send)
                return
            async with aclosing(body):
                await StreamingResponse(body, status, headers)(scope, receive, send)

    async def _response(self, request: Request) -> HttpResponse:
        scope = request.scope
        given = {name.decode(): value.decode(errors="replace") for name, value in scope["headers"]}
        try:
            body = await _body(request, given)
        except ProxyError as error:
            return refusal(scope["path"], error)
        query, has_left = scope["query_string"].decode(errors="replace"), request.is_disconnected
        read = HttpRequest(request.method, scope["path"], given, body, query, has_left)
        return await self._handler.handle(read)


async def _body(request: Request, headers: dict[str, str]) -> bytes:
    if headers.get("content-encoding", "identity") != "identity":
        raise ProxyError(415, "compressed_request", "a request cannot be compressed")
    _check_size(int(headers.get("content-length", 0)))
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        _check_size(len(body))
    return bytes(body)


def _check_size(size: int) -> None:
    if size > LARGEST_REQUEST:
        most = f"a request has at most {LARGEST_REQUEST // MEGABYTE} MB"
        raise ProxyError(413, "request_too_large", most)


def access_refusal(path: str, status: int, reason: str) -> Response:
    response = refusal(path, ProxyError(status, "access_denied", reason))
    return Response(response.body, status, response.headers)
