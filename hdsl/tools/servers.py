"""MCP servers, over stdio or HTTP."""

import asyncio
import json
import logging
import os
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import IO, Any, TextIO, cast

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CONNECTION_CLOSED

from hdsl.compiler.schemas import read_tool
from hdsl.diagnostics import InfrastructureError
from hdsl.plan import Server
from hdsl.tools.results import from_mcp, within_limit
from hdsl.wire.data import Json, JsonObject, parse_json
from hdsl.wire.functions import as_json
from hdsl.wire.messages import Lost, Message, Output
from hdsl.wire.terms import ToolSpec

START_SECONDS = 60.0
_MOST_PAGES = 100
_COMPLAINT_BYTES = 2000

# A banner on a server's output is no cause for a traceback on ours.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Connection:
    """One task owns the client, since the SDK cannot be closed from any other."""

    def __init__(self, name: str, server: Server, folder: Path) -> None:
        self._name, self._server, self._folder = name, server, folder
        self._complaints = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._opened: asyncio.Future[tuple[Client, list[Json]]] = asyncio.Future()
        self._finished = asyncio.Event()
        self._owner = asyncio.create_task(self._own())

    async def tools(self) -> dict[str, ToolSpec]:
        either: list[asyncio.Future[Any]] = [self._opened, self._owner]
        await asyncio.wait(either, timeout=START_SECONDS, return_when="FIRST_COMPLETED")
        if not self._opened.done():
            cause = (
                _cause(self._owner.exception())
                if self._owner.done()
                else f"no answer in {START_SECONDS:g}s"
            )
            raise InfrastructureError(
                f"cannot start the MCP server `{self._name}`: {cause}{self._tail()}"
            )
        try:
            return {tool.name: tool for tool in map(read_tool, self._opened.result()[1])}
        except ValueError as error:
            raise InfrastructureError(f"the MCP server `{self._name}`: {error}") from None

    async def call(self, tool: str, args: JsonObject) -> Message:
        """Made once, whatever goes wrong, since the server may have acted."""
        client = self._opened.result()[0]
        try:
            reply = await client.session.call_tool(tool, args, allow_input_required=True)
        except MCPError as error:
            if error.code == CONNECTION_CLOSED and not _is_servers_own(error):
                return Lost("crash", f"the MCP server `{self._name}` went away{self._tail()}")
            return Output(error=as_json(str(error)))
        except Exception as error:
            return Lost("crash", f"the MCP server `{self._name}`: {_cause(error)}")
        return within_limit(
            from_mcp(as_json(reply.model_dump(by_alias=True, exclude_unset=True, mode="json")))
        )

    async def close(self) -> None:
        self._finished.set()
        if not self._opened.done():
            self._owner.cancel()
        await asyncio.gather(self._owner, return_exceptions=True)
        self._complaints.close()

    async def _own(self) -> None:
        transport = _transport(self._server, self._folder, self._complaints)
        # A result that misses its output schema does not undo the call, so it is passed on.
        async with Client(transport, validate_tool_results=False) as client:
            self._opened.set_result((client, await _list_tools(client)))
            await self._finished.wait()

    def _tail(self) -> str:
        size = os.fstat(self._complaints.fileno()).st_size
        self._complaints.seek(max(0, size - _COMPLAINT_BYTES))
        last = self._complaints.read().strip().rpartition("\n")[2]
        return last and f"; it said: {last}"


def _is_servers_own(error: MCPError) -> bool:
    """The SDK's code for a lost connection is also the usual one for a server's own errors."""
    return not any(word in str(error).lower() for word in ("connection", "stream", "network"))


@asynccontextmanager
async def _transport(server: Server, folder: Path, complaints: IO[str]) -> AsyncIterator[Any]:
    async with AsyncExitStack() as stack:
        if server.url:
            headers = {"Authorization": f"Bearer {_variable(server.token)}"} if server.token else {}
            http = httpx2.AsyncClient(
                headers=headers, timeout=httpx2.Timeout(START_SECONDS, read=None)
            )
            await stack.enter_async_context(http)
            yield await stack.enter_async_context(
                streamable_http_client(server.url, http_client=http)
            )
            return
        # A server that was installed beside hdsl is found without activating the environment.
        path = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
        env = {"PATH": path} | {name: _variable(name) for name in server.env}
        command, *args = server.command
        parameters = StdioServerParameters(command=command, args=args, env=env, cwd=folder)
        yield await stack.enter_async_context(stdio_client(parameters, cast(TextIO, complaints)))


def _variable(name: str) -> str:
    if name not in os.environ:
        raise LookupError(f"the environment variable {name} is not set")
    return os.environ[name].strip()


async def _list_tools(client: Client) -> list[Json]:
    """An empty cursor is still a cursor."""
    tools: list[Json] = []
    cursors: list[str | None] = [None]
    while len(cursors) <= _MOST_PAGES:
        page = await client.list_tools(cursor=cursors[-1])
        tools += (
            {"name": t.name, "description": t.description, "parameters": t.input_schema}
            for t in page.tools
        )
        if page.next_cursor is None:
            return list(parse_json(json.dumps(tools)))
        if page.next_cursor in cursors:
            break
        cursors.append(page.next_cursor)
    raise ValueError("its list of tools never ends")


def _cause(error: BaseException | None) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__
