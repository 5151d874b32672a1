"""Learns a source's tools by running it, for the lock file."""

import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from hdsl.compiler.lock import Locked
from hdsl.compiler.schemas import read_tool
from hdsl.compiler.sources import Offer
from hdsl.diagnostics import InputError
from hdsl.tools.toolbox import load_source
from hdsl.wire.functions import describe
from hdsl.wire.terms import ToolSpec


async def lock_source(offer: Offer, folder: Path, wanted: Collection[str]) -> Locked | None:
    """None if its text tells all that the `wanted` tools need."""
    source = offer.source
    if source.server:
        from hdsl.tools.links import DirectLink
        from hdsl.tools.servers import Connection

        connection = Connection(source.name, DirectLink(source.server, folder))
        try:
            return Locked(await connection.tools())
        finally:
            await connection.close()
    if not source.code or not (offer.unread or set(wanted) - offer.tools.keys()):
        return None
    path = folder / str(source.file)
    try:
        members = vars(load_source(source.code, path.resolve()))
        names = [
            n
            for n in wanted
            if callable(members.get(n)) and (n in offer.unread or n not in offer.tools)
        ]
        tools = {name: _reflect(name, members[name]) for name in names}
    except Exception as error:
        raise InputError(f"{path}: cannot learn its tools: {describe(error)}") from None
    return Locked(tools, source.digest) if tools else None


def _reflect(name: str, function: Callable[..., Any]) -> ToolSpec:
    from pydantic import ConfigDict, Field, create_model

    parameters = inspect.signature(function, eval_str=True).parameters.values()
    fields: dict[str, Any] = {
        # By alias, since pydantic keeps some names for itself.
        f"p{n}": (
            Any if p.annotation is p.empty else p.annotation,
            Field(... if p.default is p.empty else p.default, alias=p.name),
        )
        for n, p in enumerate(parameters)
        if p.name != "state" and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }
    schema = create_model(name, __config__=ConfigDict(extra="forbid"), **fields).model_json_schema()
    return read_tool({"name": name, "description": inspect.getdoc(function), "parameters": schema})
