"""`hdsl.lock`: the tool schemas that only running a server, or a module, can tell."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hdsl.core.errors import InputError
from hdsl.core.io import check_version, read_text, write_text
from hdsl.core.json import JsonObject, parse_json
from hdsl.core.types import ToolSpec
from hdsl.lang.compiler.schemas import read_tool
from hdsl.lang.plan import ToolSource

NAME = "hdsl.lock"
VERSION = 1


@dataclass(frozen=True)
class Locked:
    """What `hdsl.lock` records about one source."""

    tools: dict[str, ToolSpec]
    digest: str = ""
    """The digest of the Python that the tools were read from."""
    refused: dict[str, str] = field(default_factory=dict)
    """The tools that cannot work, each with why."""


def key_of(source: ToolSource) -> str:
    """One lock serves a folder, so that an evolved copy of a harness needs none of its own."""
    if server := source.server:
        return f"url: {server.url}" if server.url else f"mcp: {shlex.join(server.command)}"
    module, member = (source.code.module, source.code.member) if source.code else (None, None)
    return f"python: {source.file or module}" + (f":{member}" if member else "")


def read_lock(folder: Path) -> dict[str, Locked]:
    if not (path := folder / NAME).exists():
        return {}
    try:
        data = parse_json(read_text(path, megabytes=64))
        check_version(path, data["version"], VERSION)
        return {key: _locked(entry) for key, entry in data["sources"].items()}
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path}: it is damaged ({cause}); delete it and run `hdsl lock`"
        ) from None


def _locked(entry: JsonObject) -> Locked:
    tools = {tool.name: tool for tool in map(read_tool, entry["tools"])}
    return Locked(tools, entry["digest"], dict(entry.get("refused", {})))


def write_lock(folder: Path, entries: Mapping[str, Locked]) -> None:
    sources: JsonObject = {}
    for key, entry in sorted(entries.items()):
        tools = [vars(entry.tools[name]) for name in sorted(entry.tools)]
        sources[key] = {"digest": entry.digest, "tools": tools}
        if entry.refused:
            sources[key]["refused"] = entry.refused
    text = json.dumps({"version": VERSION, "sources": sources}, indent=2, ensure_ascii=False)
    write_text(folder / NAME, text + "\n")
