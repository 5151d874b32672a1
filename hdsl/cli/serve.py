"""The commands that speak a protocol: serve and lsp."""

from typing import Any

import click

from hdsl.api import InputError
from hdsl.cli import options
from hdsl.cli.options import option
from hdsl.cli.output import Output, plain_command


@plain_command
@options.harness
@options.state
@options.context
@option("--request TEXT", "The user's message, for rules that read it.")
@option("--log", "Add the session to this JSON Lines log.", options.TARGET)
@options.masked
@options.shadow
@option("--sandbox", "Confine the tools, as a probe does.", options.SANDBOXES)
@options.store
@option("--port N", "Serve HTTP at /mcp instead. 0 takes any free one.", click.IntRange(0, 65535))
@options.listening
@option("--max-sessions N", "The most conversations open at once. Default: 100.", options.COUNT)
@option("--idle-time DURATION", "Close an idle session. Default: 30m.", options.Duration())
def serve(output: Output, port: int | None, **flags: Any) -> None:
    """Offer a harness's tools, behind its gate, as an MCP server on stdio or over HTTP.

    Example: hdsl serve support.hdsl --state shop.json --log sessions.jsonl
    Example: hdsl serve support.hdsl --state shop.json --port 8000
    """
    from hdsl.api.serve import HttpOptions, serve

    http = {name: flags.pop(name) for name in ("host", "token_env", "max_sessions", "idle_time")}
    if port is None and (given := [name for name in http if http[name] is not None]):
        raise InputError(f"--{given[0].replace('_', '-')} needs --port")
    transport = output.wire() if port is None else HttpOptions(port, **http)
    serve(transport=transport, progress=output, **flags)


@plain_command
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # Some editors add it.
def lsp(output: Output) -> None:
    """Run the language server, for an editor to talk to. It runs none of a harness's Python.

    Example: hdsl lsp
    """
    from hdsl.api.lsp import start

    start()
