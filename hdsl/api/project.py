"""The jobs that run a source to learn its tools: `init` and `lock`."""

import asyncio
import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path

from hdsl.api.loading import check_absent, read_object
from hdsl.core.errors import InputError, SourceFile
from hdsl.core.io import read_source, write_text
from hdsl.core.json import JsonObject
from hdsl.core.progress import Progress
from hdsl.environments.locking import lock_source
from hdsl.lang.compiler.harness import warnings_of
from hdsl.lang.compiler.libraries import assemble
from hdsl.lang.compiler.lock import key_of, read_lock, write_lock
from hdsl.lang.compiler.modules import (
    Reference,
    imported,
    parse_python,
    read_module,
    top_level_names,
)
from hdsl.lang.compiler.sources import SourceTools, declared_source, read_sources
from hdsl.lang.syntax.formatter import format_document
from hdsl.lang.syntax.parser import parse
from hdsl.lang.syntax.printer import literal, one_line
from hdsl.lang.syntax.tree import Document, format_name

_READS = {"get", "read", "find", "fetch", "list", "show", "view", "describe", "search", "lookup"}
_WRITES = {"add", "clear", "create", "delete", "drop", "mark", "remove", "save", "set", "update"}
_JOINING = {"and", "or", "then"}
_DRAFT = """\
hdsl 1
harness {name} {{
  prompt role {{
    text: "Do what the user asks with the tools on offer. If it cannot be done, abstain."
  }}
  action {{
    source {home} {{ {source} }}

    {tools}
  }}
  budget {{ turns: 12 }}
  {sandbox}
}}
"""


class RefusedToolError(InputError):
    """The lock is written, and says that a tool of the harness cannot work."""


def init(source: Sequence[str], target: Path, state: Path | None, progress: Progress) -> Path:
    check_absent(target)
    given = read_object(state) or None
    write_text(target, asyncio.run(draft(source, target, given, progress.warn)))
    return target


def init_from_logs(logs: str, target: Path, progress: Progress) -> Path:
    """The tools' schemas go into a file beside it."""
    from hdsl.api.logs import logs_at, warning_of_unread
    from hdsl.logs.drafting import tools_in

    check_absent(target)
    check_absent(schemas := target.with_suffix(".tools.json"))
    if not (tools := tools_in(warning_of_unread(logs_at(logs), progress))):
        raise InputError(f"{logs}: it holds no calls")
    write_text(schemas, json.dumps(tools, ensure_ascii=False, indent=2) + "\n")
    return init([str(schemas)], target, None, progress)


def lock(file: Path, state: Path | None) -> dict[str, list[str]]:
    document = parse(read_source(file))
    return asyncio.run(lock_sources(document, file.parent, read_object(state) or None))


async def lock_sources(
    document: Document, folder: Path, state: JsonObject | None = None
) -> dict[str, list[str]]:
    """For each source that needs the lock, the tools that are new, changed or gone in it.

    `state` is for a class or a function that needs some to make its tools."""
    harness = assemble(document, folder)
    action, entries, changes = harness.child("action"), read_lock(folder), {}
    offers = [declared_source(block, folder) for block in action.children("source")]
    warnings_of(harness)
    used, refusals = [tool.name for tool in action.children("tool")], list[str]()
    for offer in filter(None, offers):
        was = entries.get(key := key_of(offer.source))
        before = was.tools if was else {}
        if locked := await lock_source(offer, folder, {*before, *used}, state):
            entries[key], after = locked, locked.tools
            changed = (name for name in {*before, *after} if before.get(name) != after.get(name))
            changes[offer.source.name] = sorted(changed)
            for name, cause in locked.refused.items():
                if name in used:
                    refusals.append(f"{offer.origin}: `{name}` cannot be a tool: {cause}")
        elif offer.reading.is_partial and not offer.tools:
            raise InputError(f"{offer.origin}: it has no tools")
        elif entries.pop(key, None):
            changes[offer.source.name] = sorted(before)
    if changes:
        write_lock(folder, entries)
    if refusals:
        raise RefusedToolError("; ".join(refusals))
    return changes


async def draft(
    origin: Sequence[str], target: Path, state: JsonObject | None, warn: Callable[[str], None]
) -> str:
    """A harness over every tool of some Python, a tool list, a URL or a server's command."""
    source, folder = _source_field(origin, target.parent), target.parent

    def with_tools(names: Sequence[str], sandbox: str = "") -> Document:
        effects = ((format_name(n), _guess_effect(n)) for n in names)
        blocks = [f"tool {name} {{ effect: {effect} }}" for name, effect in effects]
        remark = "# Only a tool whose name sounds like a read is taken for one. Check each effect."
        name, home = format_name(target.stem), "tools_" if "tools" in names else "tools"
        tools = "\n".join([remark, *blocks])
        text = _DRAFT.format(name=name, home=home, source=source, tools=tools, sandbox=sandbox)
        return parse(SourceFile(str(target), text))

    def offered() -> SourceTools:
        [offer] = read_sources(assemble(with_tools([]), folder).child("action"), folder).values()
        assert offer
        return offer

    await lock_sources(with_tools([]), folder, state)
    names = offered().reading.marked or [name for name in offered().tools if name[:1] != "_"]
    try:
        await lock_sources(with_tools(names), folder, state)
    except RefusedToolError:
        pass  # It is left out below.
    except InputError as error:
        warn(str(error))
    offer, usable = offered(), []
    refused = (name for name in offer.reading.refused if name not in offer.tools)
    for name in dict.fromkeys([*names, *refused]):
        try:
            usable.append(offer.spec(name).name)
        except ValueError as error:
            warn(f"{error}. It is left out")
    if not usable:
        raise InputError(f"{' '.join(origin)}: it has no tools")
    return format_document(with_tools(usable, _sandbox_block(offer)))


def _sandbox_block(offer: SourceTools) -> str:
    """With the installed packages that the source imports."""
    if not (code := offer.source.code):
        return ""
    trees = (parse_python(text, file) for file, text in code.files.items())
    names = [code.module or "", *(name for tree in trees for name in imported(tree, ""))]
    outside = {name.partition(".")[0] for name in names} - top_level_names(code.files)
    if not (outside := outside - sys.stdlib_module_names - {""}):
        return ""
    providers = metadata.packages_distributions()
    packages = sorted({package for name in outside for package in providers.get(name, ())})
    return f"sandbox {{ packages: {one_line(literal(packages))} }}" if packages else ""


def _guess_effect(name: str) -> str:
    """A verb leads, or follows a prefix as in `git_show`. In doubt, the strongest."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)]
    is_read = _READS & set(words[:2]) and not _JOINING & set(words) and words[0] not in _WRITES
    return "read" if is_read else "irreversible"


def _source_field(origin: Sequence[str], folder: Path) -> str:
    key, value = _kind_of_source(origin[0], folder) if len(origin) == 1 else ("mcp", list(origin))
    return f"{key}: {one_line(literal(value))}"


def _kind_of_source(text: str, folder: Path) -> tuple[str, str | list[str]]:
    reference = Reference.parse(text)
    if re.match("https?://", text):
        return "url", text
    if text.lower().endswith(".json"):
        return "schema", os.path.relpath(text, folder)
    if reference.place.lower().endswith(".py"):
        return "python", os.path.relpath(text, folder)
    is_module = reference.dotted_name(Path()) == reference.place and not shutil.which(text)
    if is_module and (reference.member or "." in text):
        own = read_module(reference.place, Path())
        if own and own.root in (Path(), Path("src")):  # The harness may go to another folder.
            return "python", os.path.relpath(text, folder)
        return "python", text
    return "mcp", text.split()
