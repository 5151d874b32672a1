"""The tools that a source offers, learnt without running it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from hdsl.compiler.fields import Fields
from hdsl.compiler.lock import key_of, read_lock
from hdsl.compiler.schemas import read_tool
from hdsl.compiler.signatures import read_python
from hdsl.diagnostics import InputError, check_version, read_json, read_json_lines
from hdsl.plan import Recorded, Server, Source, digest, fingerprint
from hdsl.wire.files import stays_inside
from hdsl.wire.terms import ToolSpec

_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")
_URL = re.compile(r"https?://[^/@\s]+(/\S*)?")


@dataclass(frozen=True)
class Offer:
    source: Source
    tools: dict[str, ToolSpec]
    unread: frozenset[str] = field(default_factory=frozenset)
    """The functions with a hint that only running the module could tell."""
    from_library: bool = False


def read_sources(action: Fields, folder: Path) -> dict[str, Offer | None]:
    """A source that cannot be read is None, so that its tools are not reported as well."""
    offers: dict[str, Offer | None] = {}
    for block in action.children("source"):
        offers[block.name] = None
        try:
            if offer := declared_source(block, folder):
                offers[block.name] = _with_recording(
                    _with_lock(offer, block, folder), block, folder
                )
        except InputError as error:
            block.error(next(filter(block.has, block.spec.one_of)), "source", str(error))
    return offers


def declared_source(block: Fields, folder: Path) -> Offer | None:
    """As the harness alone tells it: a server has no tools yet."""
    for key, owner in (("env", "mcp"), ("token", "url")):
        names = block.get(key) if key == "env" else filter(None, [block.get(key)])
        if not all(map(_VARIABLE.fullmatch, names)):
            help = "credentials are never written in a harness"
            block.error(key, "credential", f"`{key}` holds a variable's name, like API_TOKEN", help)
        elif block.has(key) and not block.has(owner):
            block.warn(key, "unused", f"`{key}` is used only with `{owner}`")
    if (file := block.get("python")) is not None:
        return python_source(block.name, file, folder)
    if (file := block.get("schema")) is not None:
        return _schema_source(block.name, file, folder)
    command, url = block.get("mcp"), block.get("url")
    if url is not None and not _URL.fullmatch(url):
        raise InputError("`url` is http:// or https://, with no credentials; name those in `token`")
    if not (command or url):
        if block.has("mcp"):
            raise InputError('`mcp` needs a command, like ["uvx", "mcp-server-time"]')
        return None
    server = Server(command=command, url=url, env=block.get("env"), token=block.get("token"))
    return Offer(Source(name=block.name, server=server), {})


def python_source(name: str, file: str, folder: Path) -> Offer:
    found = read_python(name, folder / file)
    content = digest(json.dumps(found.code.files, sort_keys=True))
    code = replace(found.code, folder=str(Path(file).parent) if stays_inside(file) else None)
    source = Source(name=name, file=file, digest=content, code=code)
    return Offer(source, found.tools, found.unread)


def _schema_source(name: str, file: str, folder: Path) -> Offer:
    path = folder / file
    try:
        listed = read_json(path)
        if not isinstance(listed, list):
            raise ValueError("expected a list of tools")
        tools = {spec.name: spec for spec in map(read_tool, listed)}
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    return Offer(Source(name=name, file=file, digest=_digest(tools)), tools)


def _with_lock(offer: Offer, block: Fields, folder: Path) -> Offer:
    source, offer = offer.source, replace(offer, from_library=not block.context.is_main)
    locked = read_lock(folder).get(key_of(source)) if source.server or source.code else None
    if not locked:
        if source.server:
            raise InputError(
                "this server's tools are not on record; run `hdsl lock` on the harness"
            )
        return offer
    if source.code and locked.digest != source.digest:
        block.warn("python", "stale-lock", "it has changed since it was locked", "run `hdsl lock`")
    pins = {name: fingerprint(tool) for name, tool in locked.tools.items()}
    pinned = replace(source, pins=pins)
    recorded = {n: t for n, t in locked.tools.items() if n in offer.unread or n not in offer.tools}
    return replace(
        offer, source=pinned, tools=offer.tools | recorded, unread=offer.unread - recorded.keys()
    )


def _with_recording(offer: Offer, block: Fields, folder: Path) -> Offer:
    if (file := block.get("recording")) is None:
        return offer
    calls = []
    for place, row in read_json_lines(folder / file, "a recorded call", megabytes=64):
        check_version(place, row.get("version"), 1)
        tool, args, error = row.get("tool"), row.get("args"), row.get("error")
        if not (isinstance(tool, str) and isinstance(args, dict) and isinstance(error, str | None)):
            raise InputError(f"{place}: it needs `tool`, `args`, and `result` or a text `error`")
        calls.append(Recorded(tool=tool, args=args, result=row.get("result"), error=error))
    return replace(offer, source=replace(offer.source, recording=tuple(calls)))


def _digest(tools: Mapping[str, ToolSpec]) -> str:
    return digest("".join(sorted(map(fingerprint, tools.values()))))
