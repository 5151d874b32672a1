"""What changed between two harnesses, by path, and what each change does to authority."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from hdsl.authority import Finding, Verdict, combine, findings
from hdsl.compiler.harness import Harness
from hdsl.syntax.formatter import format_statement
from hdsl.syntax.tree import Block, Document, Statement, TreePath, is_under, spell_name, spell_path
from hdsl.wire.data import JsonObject

Operation = Literal["add", "remove", "set", "move", "rename"]


@dataclass(frozen=True)
class Change:
    path: TreePath
    op: Operation
    old: str | None = None
    new: str | None = None
    authority: Verdict = "same"
    to: TreePath | None = None
    """The path after a rename."""

    def to_json(self) -> JsonObject:
        return {
            "path": spell_path(self.path),
            "op": self.op,
            "authority": self.authority,
            "old": self.old,
            "new": self.new,
        }


def diff(old: Harness, new: Harness) -> list[Change]:
    written = list(_Comparison(old.document, new.document).roots())
    found = findings(old, new)

    def explains(change: Change, finding: Finding) -> bool:
        place = finding[0]
        lets = old.reads.get(place, set()) | new.reads.get(place, set())
        if change.op == "set" and isinstance(old.document.find(change.path), Block):
            return place == (*change.path, "locked")
        paths = [change.path, change.to] if change.to else [change.path]
        return any(
            is_under(p, path) or is_under(path, place) for path in paths for p in (place, *lets)
        )

    changes = [
        replace(change, authority=combine(f[1] for f in found if explains(change, f)))
        for change in written
    ]
    # Authority can move with no change in the text, as when a source's file is edited.
    silent = (f for f in sorted(found) if not any(explains(change, f) for change in written))
    return changes + [Change(path, "set", authority=verdict) for path, verdict in silent]


def authority(changes: Sequence[Change], excused: Sequence[TreePath] = ()) -> Verdict:
    """The verdict on all the changes, leaving out those under the `excused` paths."""
    return combine(c.authority for c in changes if not any(is_under(c.path, p) for p in excused))


@dataclass(frozen=True)
class _Comparison:
    old: Document
    new: Document

    def roots(self) -> Iterator[Change]:
        before, after = self.old.root, self.new.root
        if before.name != after.name:
            yield Change(("harness",), "rename", spell_name(before.name), spell_name(after.name))
        yield from self._blocks(before, after, ())

    def _blocks(self, before: Block, after: Block, path: TreePath) -> Iterator[Change]:
        if before.locked != after.locked:
            yield Change(path, "set", _heading(before), _heading(after))
        added = [s for s in after.body if not _alike(before.members.get(s.name), s)]
        for was in before.body:
            here, now = (*path, was.name), after.members.get(was.name)
            if now and _alike(was, now):
                yield from self._statements(was, now, here)
            elif twin := next((s for s in added if _is_renaming(was, s)), None):
                added.remove(twin)
                names = spell_name(was.name), spell_name(twin.name)
                yield Change(here, "rename", *names, to=(*path, twin.name))
            else:
                yield from self._statements(was, None, here)
        for now in added:
            yield from self._statements(None, now, (*path, now.name))
        yield from _moved_prompts(before, after, path)

    def _statements(
        self, was: Statement | None, now: Statement | None, path: TreePath
    ) -> Iterator[Change]:
        either = was or now
        if isinstance(either, Block) and (either.label is None or (was and now)):
            # An absent unnamed block says the same as an empty one.
            empty = Block(either.kind, either.label, False, ())
            before, after = (s if isinstance(s, Block) else empty for s in (was, now))
            yield from self._blocks(before, after, path)
        elif was != now:
            op: Operation = "set" if was and now else "add" if now else "remove"
            old, new = (
                format_statement(document, statement, "") if statement else None
                for document, statement in ((self.old, was), (self.new, now))
            )
            yield Change(path, op, old, new)


def _heading(block: Block) -> str:
    label = f" {spell_name(block.label)}" if block.label else ""
    return f"{'locked ' * block.locked}{block.kind}{label}"


def _alike(a: Statement | None, b: Statement) -> bool:
    return type(a) is type(b) and getattr(a, "kind", None) == getattr(b, "kind", None)


def _is_renaming(was: Statement, now: Statement) -> bool:
    # A tool's name says which function it is, so another name is another tool.
    named = isinstance(was, Block) and was.label is not None and was.kind != "tool"
    return named and isinstance(was, Block) and replace(was, label=now.name) == now


def _moved_prompts(before: Block, after: Block, path: TreePath) -> Iterator[Change]:
    old, new = (
        [
            s.name
            for s in block.body
            if getattr(s, "kind", None) == "prompt" and _alike(other.members.get(s.name), s)
        ]
        for block, other in ((before, after), (after, before))
    )
    for position, name in enumerate(new):
        if old[position] != name:
            yield Change(
                (*path, name), "move", f"section {old.index(name) + 1}", f"section {position + 1}"
            )
            old.insert(position, old.pop(old.index(name)))
