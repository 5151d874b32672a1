"""The tools that a source offers, learnt without running it."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from hdsl.core.digests import digest
from hdsl.core.errors import InputError
from hdsl.core.file_tree import stays_inside
from hdsl.core.io import check_version, read_json, read_json_lines
from hdsl.core.resources import bundled
from hdsl.core.types import Code, ToolSpec
from hdsl.lang.compiler.fields import Fields
from hdsl.lang.compiler.lock import key_of, read_lock
from hdsl.lang.compiler.modules import Reference, read_file, read_module
from hdsl.lang.compiler.schemas import read_tool_list, usable
from hdsl.lang.compiler.signatures import ModuleTools, read_tools
from hdsl.lang.compiler.values import ALWAYS_VISIBLE
from hdsl.lang.plan import McpServer, RecordedCall, ToolSource, fingerprint

VARIABLE_NAME = re.compile(r"[A-Z_][A-Z0-9_]*")
SERVER_URL = re.compile(r"https?://[^/@\s]+(/\S*)?")


@dataclass(frozen=True)
class SourceTools:
    """A source, with the tools that it has."""

    source: ToolSource
    reading: ModuleTools
    from_library: bool = False
    is_unlocked: bool = False
    """It is a server whose tools nobody has asked for yet."""

    @property
    def tools(self) -> dict[str, ToolSpec]:
        return self.reading.tools

    @property
    def origin(self) -> str:
        return key_of(self.source).partition(": ")[2]

    def has(self, name: str) -> bool:
        return name in self.tools or name in self.reading.refused

    def spec(self, name: str) -> ToolSpec:
        """Raises `ValueError` for a tool that cannot work."""
        if cause := self.reading.refused.get(name):
            raise ValueError(f"`{name}` cannot be a tool: {cause}")
        # Checking a schema is slow, and one that hdsl wrote needs none.
        is_foreign = self.source.server or (self.source.file and not self.source.code)
        tool = self.tools[name]
        return usable(tool) if is_foreign or name in self.source.pins else tool


def read_sources(action: Fields, folder: Path) -> dict[str, SourceTools | None]:
    """A source that cannot be read is None, so that its tools are not reported as well."""
    entries: dict[str, SourceTools | None] = {}
    for block in action.children("source"):
        entries[block.name] = None
        try:
            if entry := declared_source(block, folder):
                entry = _with_results(_with_lock(entry, block, folder), block)
                entries[block.name] = _with_recording(entry, block, folder)
        except InputError as error:
            block.error(next(filter(block.has, block.spec.one_of)), "source", str(error))
    _refuse_unlocked(action, entries)
    return entries


def _refuse_unlocked(action: Fields, entries: dict[str, SourceTools | None]) -> None:
    """A server needs no lock while no `tool` block may be its own, as with a coding agent's."""
    known = [entry for entry in entries.values() if entry]
    tools = (tool for tool in action.children("tool") if tool.context.is_main)
    homes = {
        tool.get("from")
        for tool in tools
        if tool.has("from") or not any(e.has(tool.name) for e in known)
    }
    for block in action.children("source"):
        entry = entries[block.name]
        if entry and entry.is_unlocked and homes & {None, block.name}:
            message = "this server's tools are not on record; run `hdsl lock` on the harness"
            block.error(entry.source.kind, "source", message)
            entries[block.name] = None


def declared_source(block: Fields, folder: Path) -> SourceTools | None:
    """The source without what `hdsl.lock` adds, so a server has no tools yet."""
    for key, owner in (("env", "mcp"), ("token", "url")):
        names = block.get(key) if key == "env" else filter(None, [block.get(key)])
        if not all(map(VARIABLE_NAME.fullmatch, names)):
            help = "credentials are never written in a harness"
            block.error(key, "credential", f"`{key}` holds a variable's name, like API_TOKEN", help)
        elif block.has(key) and not block.has(owner):
            block.warn(key, "unused", f"`{key}` is used only with `{owner}`")
    if (file := block.get("python")) is not None:
        return python_source(block.name, file, folder)
    if (file := block.get("schema")) is not None:
        return _schema_source(block.name, file, folder)
    command, url = block.get("mcp"), block.get("url")
    if url is not None and not SERVER_URL.fullmatch(url):
        raise InputError("`url` is http:// or https://, with no credentials; name those in `token`")
    if not (command or url):
        if block.has("mcp"):
            raise InputError('`mcp` needs a command, like ["uvx", "mcp-server-time"]')
        return None
    server = McpServer(command=command, url=url, env=block.get("env"), token=block.get("token"))
    return SourceTools(ToolSource(name=block.name, server=server), ModuleTools())


def python_source(name: str, text: str, folder: Path) -> SourceTools:
    """`text` is `FILE.py` or `package.module`, either of them with `:NAME`."""
    reference = Reference.parse(text)
    file, member = reference.place, reference.member
    if not (dotted := reference.dotted_name(folder)):
        modules = read_file(folder / file)
    elif found := read_module(dotted, (folder / file).parent):
        modules, file = found, os.path.relpath(found.root / found.entry, folder)
    else:
        installed = Code(name, "", {}, module=dotted, member=member)
        return SourceTools(ToolSource(name=name, code=installed), ModuleTools(is_partial=True))
    reading = ModuleTools(is_partial=True) if member else read_tools(modules)
    root = os.path.relpath(modules.root, folder)
    home = root if stays_inside(file) and not root.startswith("..") else None
    code = Code(name, modules.entry, modules.texts, home, modules.name, member, reading.renamed)
    content = digest(json.dumps(code.files, sort_keys=True))
    return SourceTools(ToolSource(name=name, file=file, digest=content, code=code), reading)


def python_code(name: str, path: Path) -> Code:
    code = python_source(name, str(path), Path()).source.code
    assert code
    return code


def _schema_source(name: str, file: str, folder: Path) -> SourceTools:
    try:
        tools = read_tool_list(read_json(folder / file))
    except ValueError as error:
        raise InputError(f"{folder / file}: {error}") from None
    # Where hdsl is installed must not become a part of the plan.
    own = None if Path(file).is_relative_to(bundled("harnesses/libraries")) else file
    return SourceTools(ToolSource(name=name, file=own, digest=_digest(tools)), ModuleTools(tools))


def _with_lock(entry: SourceTools, block: Fields, folder: Path) -> SourceTools:
    source, reading = entry.source, entry.reading
    entry = replace(entry, from_library=not block.context.is_main)
    locked = read_lock(folder).get(key_of(source)) if source.server or source.code else None
    if not locked:
        if reading.is_partial and not reading.tools:
            whose = f"the tools of {entry.origin}"
            raise InputError(f"{whose} are not on record; run `hdsl lock` on the harness")
        return replace(entry, is_unlocked=bool(source.server))
    if source.code and locked.digest != source.digest:
        block.warn("python", "stale-lock", "it has changed since it was locked", "run `hdsl lock`")
    pins = {name: fingerprint(tool) for name, tool in locked.tools.items()}
    read = reading.tools.keys() - reading.unread
    recorded = {name: tool for name, tool in locked.tools.items() if name not in read}
    completed = replace(
        reading,
        tools=reading.tools | recorded,
        unread=reading.unread - recorded.keys(),
        refused=reading.refused | {n: why for n, why in locked.refused.items() if n not in read},
        marked=[*reading.marked, *(name for name in recorded if name not in reading.tools)],
    )
    return replace(entry, source=replace(source, pins=pins), reading=completed)


def _with_results(entry: SourceTools, block: Fields) -> SourceTools:
    failure = block.get("failure", hiding=ALWAYS_VISIBLE)
    source = replace(entry.source, yaml=block.get("results") == "yaml", failure=failure)
    return replace(entry, source=source)


def _with_recording(entry: SourceTools, block: Fields, folder: Path) -> SourceTools:
    if (file := block.get("recording")) is None:
        return entry
    calls = []
    for place, row in read_json_lines(folder / file, "a recorded call", megabytes=64):
        check_version(place, row.get("version"), 1)
        tool, args, error = row.get("tool"), row.get("args"), row.get("error")
        # With no `result` it gave null, unless another key suggests a misspelling.
        has_result = "result" in row or row.keys() <= {"version", "tool", "args", "error"}
        has_outcome = has_result if error is None else isinstance(error, str)
        if not (isinstance(tool, str) and isinstance(args, dict) and has_outcome):
            raise InputError(f"{place}: it needs `tool`, `args`, and `result` or a text `error`")
        calls.append(RecordedCall(tool=tool, args=args, result=row.get("result"), error=error))
    return replace(entry, source=replace(entry.source, recording=tuple(calls)))


def _digest(tools: Mapping[str, ToolSpec]) -> str:
    return digest("".join(sorted(map(fingerprint, tools.values()))))
