"""The jobs that run a source to learn its tools: locking, and drafting a harness."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from hdsl.compiler.harness import warnings_of
from hdsl.compiler.libraries import assemble
from hdsl.compiler.lock import key_of, read_lock, write_lock
from hdsl.compiler.sources import declared_source, read_sources
from hdsl.diagnostics import InputError, Source
from hdsl.syntax.formatter import format_document
from hdsl.syntax.parser import parse
from hdsl.syntax.printer import literal, one_line
from hdsl.syntax.tree import Document, spell_name
from hdsl.tools.locking import lock_source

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
}}
"""


async def lock(document: Document, folder: Path) -> dict[str, list[str]]:
    """For each source that needs the lock, the tools that are new, changed or gone in it."""
    harness = assemble(document, folder)
    action, entries, changes = harness.child("action"), read_lock(folder), {}
    offers = [declared_source(block, folder) for block in action.children("source")]
    warnings_of(harness)
    for offer in filter(None, offers):
        was = entries.get(key := key_of(offer.source))
        before = was.tools if was else {}
        wanted = {*before, *(tool.name for tool in action.children("tool"))}
        if locked := await lock_source(offer, folder, wanted):
            entries[key], after = locked, locked.tools
            changes[offer.source.name] = sorted(
                n for n in {*before, *after} if before.get(n) != after.get(n)
            )
        elif entries.pop(key, None):
            changes[offer.source.name] = sorted(before)
    if changes:
        write_lock(folder, entries)
    return changes


async def draft(origin: Sequence[str], target: Path) -> str:
    """A harness over every tool of a Python file, a tool list, a URL or a server's command."""
    source, folder = _source_field(origin, target.parent), target.parent

    def with_tools(names: Sequence[str]) -> Document:
        effects = ((spell_name(n), _guess_effect(n)) for n in names)
        blocks = [f"tool {name} {{ effect: {effect} }}" for name, effect in effects]
        remark = "# Only a tool whose name sounds like a read is taken for one. Check each effect."
        text = _DRAFT.format(
            name=spell_name(target.stem),
            home="tools" + "_" * ("tools" in names),
            source=source,
            tools="\n".join([remark, *blocks]),
        )
        return parse(Source(str(target), text))

    await lock(bare := with_tools([]), folder)
    [offer] = read_sources(assemble(bare, folder).child("action"), folder).values()
    if not (names := [name for name in (offer.tools if offer else ()) if name[:1] != "_"]):
        raise InputError(f"{' '.join(origin)}: it has no tools")
    await lock(document := with_tools(names), folder)
    return format_document(document)


def _guess_effect(name: str) -> str:
    """A verb leads, or follows a prefix as in `git_show`. In doubt, the strongest."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)]
    return (
        "read"
        if _READS & set(words[:2]) and not _JOINING & set(words) and words[0] not in _WRITES
        else "irreversible"
    )


def _source_field(origin: Sequence[str], folder: Path) -> str:
    first = origin[0]
    if len(origin) == 1 and re.match("https?://", first):
        return f"url: {one_line(literal(first))}"
    if len(origin) == 1 and (
        key := {".py": "python", ".json": "schema"}.get(Path(first).suffix.lower())
    ):
        return f"{key}: {one_line(literal(os.path.relpath(first, folder)))}"
    return f"mcp: {one_line(literal(first.split() if len(origin) == 1 else list(origin)))}"
