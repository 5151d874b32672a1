"""What changed between two harnesses, by path, and what each change does to authority."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from hdsl.core.json import JsonObject
from hdsl.lang.compiler.harness import Harness
from hdsl.lang.syntax import tree
from hdsl.lang.syntax.formatter import format_heading, format_statement
from hdsl.lang.syntax.tree import Block, Document, Statement, TreePath, format_path, is_under
from hdsl.verify.findings import findings
from hdsl.verify.verdicts import Authority, Finding, Witness, combine

Operation = Literal["add", "remove", "set", "move", "rename"]
Topic = Literal["gate", "prose", "code", "other"]

_PROSE = (
    "prompt",
    "file_edit",
    "skill",
    "example",
    "repair",
    "text",
    "say",
    "guidance",
    "description",
)
_ORDERED = ("prompt", "plugin")


@dataclass(frozen=True)
class Change:
    """One difference between two harnesses, and what it does to authority."""

    path: TreePath
    op: Operation
    old: str | None = None
    new: str | None = None
    authority: Authority = "same"
    to: TreePath | None = None
    """The path after a rename, or a move to another block."""
    file: str | None = None
    """The library that it is in."""
    topic: Topic = "other"
    witness: Witness | None = None
    why: str | None = None
    """If its authority is `unknown`, what could not be decided."""

    @property
    def is_unproved(self) -> bool:
        """Whether it changes what the model reads, or the agent's code. No proof covers those."""
        return self.topic in ("prose", "code")

    def to_json(self) -> JsonObject:
        paths = {"path": format_path(self.path), "to": self.to and format_path(self.to)}
        return vars(self) | paths | {"witness": self.witness and self.witness.to_json()}


def diff(old: Harness, new: Harness) -> list[Change]:
    written = [*_Differ(old.document, new.document).roots(), *_external_changes(old, new)]
    causes, own = _Causes(old, new, written), defaultdict[int, list[Finding]](list)
    unwritten = defaultdict[TreePath, list[Finding]](list)
    for finding in findings(old, new):
        for number in (numbers := causes.of(finding.path)):
            own[number].append(finding)
        if not numbers:  # Authority can move with no change in the text, as when code is edited.
            unwritten[finding.path].append(finding)
    judged = [_judged(change, own[number]) for number, change in enumerate(written)]
    judged += (_judged(Change(path, "set"), unwritten[path]) for path in sorted(unwritten))
    return [replace(change, topic=_topic(change, old, new)) for change in judged]


def _judged(change: Change, found: list[Finding]) -> Change:
    verdict = combine(finding.verdict for finding in found)
    witness = next((finding.witness for finding in found if finding.witness), None)
    why = next((finding.why for finding in found if finding.why), None)
    return replace(
        change, authority=verdict, witness=witness, why=why if verdict == "unknown" else None
    )


class _Causes:
    """Finds the changes behind a finding: those above it, those below, and those of its `let`s."""

    def __init__(self, old: Harness, new: Harness, changes: Sequence[Change]) -> None:
        self._at, self._below = (defaultdict[TreePath, set[int]](set) for _ in range(2))
        for number, change in enumerate(changes):
            if change.op == "set" and isinstance(old.document.find(change.path), Block):
                self._at[*change.path, "locked"].add(number)
                continue
            for path in filter(None, (change.path, change.to)):
                self._at[path].add(number)
                for above in _prefixes(path):
                    self._below[above].add(number)
        self._lets = defaultdict[TreePath, set[TreePath]](set)
        for field, lets in (*old.reads.items(), *new.reads.items()):
            for above in _prefixes(field):
                self._lets[above] |= lets

    def of(self, place: TreePath) -> set[int]:
        above = (
            self._at[prefix] for path in (place, *self._lets[place]) for prefix in _prefixes(path)
        )
        return self._below[place].union(*above)


def _prefixes(path: TreePath) -> Iterator[TreePath]:
    return (path[:length] for length in range(len(path) + 1))


def _external_changes(old: Harness, new: Harness) -> Iterator[Change]:
    """The changes in libraries, and in the files that `file` fields name."""
    before, after = ({library.root.name: library for library in h.libraries} for h in (old, new))
    for name in {**before, **after}:
        either = after.get(name) or before[name]
        empty = replace(either, root=replace(either.root, body=()))
        changes = _Differ(before.get(name, empty), after.get(name, empty)).roots()
        yield from (replace(change, file=name) for change in changes)
    for path in sorted(old.included.keys() & new.included.keys()):
        if old.included[path] != new.included[path]:
            yield Change(path, "set", old.included[path], new.included[path])


def _topic(change: Change, old: Harness, new: Harness) -> Topic:
    documents = (document for h in (new, old) for document in (h.document, *h.libraries))
    steps = (d.find(change.path[: n + 1]) for d in documents for n in range(len(change.path)))
    words = {node.kind if isinstance(node, Block) else node.name for node in steps if node}
    if change.authority != "same":
        return "gate"
    if words & {"script", "plugin"}:
        return "code"
    if words.intersection(_PROSE):
        return "prose"
    return "gate" if words & {"guardrails", "abstention"} else "other"


def authority(changes: Sequence[Change], excused: Sequence[TreePath] = ()) -> Authority:
    """The verdict on all the changes, leaving out those under the `excused` paths."""
    return combine(c.authority for c in changes if not any(is_under(c.path, p) for p in excused))


@dataclass(frozen=True)
class _Differ:
    old: Document
    new: Document

    def roots(self) -> Iterator[Change]:
        before, after = self.old.root, self.new.root
        if before.name != after.name:
            names = tree.format_name(before.name), tree.format_name(after.name)
            yield Change(("harness",), "rename", *names)
        changes = list(self._blocks(before, after, ()))
        arrivals = defaultdict[object, list[int]](list)
        for number, change in enumerate(changes):
            node = self.new.find(change.path)
            if change.op == "add" and not isinstance(node, tree.Field):
                arrivals[node].append(number)
        moved = set[int]()
        for number, gone in enumerate(changes):
            if gone.op == "remove" and (same := arrivals[self.old.find(gone.path)]):
                moved.add(arrival := same.pop(0))
                places = format_path(gone.path), format_path(to := changes[arrival].path)
                changes[number] = Change(gone.path, "move", *places, to=to)
        yield from (change for number, change in enumerate(changes) if number not in moved)

    def _blocks(self, before: Block, after: Block, path: TreePath) -> Iterator[Change]:
        if before.locked != after.locked:
            yield Change(path, "set", format_heading(before), format_heading(after))
        added = {id(s): s for s in after.body if not _same_kind(before.members.get(s.name), s)}
        by_content = defaultdict[Block | None, list[Statement]](list)
        for statement in added.values():
            if content := _without_name(statement):
                by_content[content].append(statement)
        for was in before.body:
            here, now = (*path, was.name), after.members.get(was.name)
            if now and _same_kind(was, now):
                yield from self._statements(was, now, here)
            elif alike := by_content[_without_name(was)]:
                renamed = added.pop(id(alike.pop(0)))
                names = tree.format_name(was.name), tree.format_name(renamed.name)
                yield Change(here, "rename", *names, to=(*path, renamed.name))
            else:
                yield from self._statements(was, None, here)
        for now in added.values():
            yield from self._statements(None, now, (*path, now.name))
        yield from _reordered(before, after, path)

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
            old = format_statement(self.old, was, "") if was else None
            new = format_statement(self.new, now, "") if now else None
            if was and now:
                yield Change(path, "set", old, new)
            else:
                yield Change(path, "add" if now else "remove", old, new)


def _same_kind(a: Statement | None, b: Statement) -> bool:
    return type(a) is type(b) and getattr(a, "kind", None) == getattr(b, "kind", None)


def _without_name(statement: Statement) -> Block | None:
    """None if it cannot be renamed. A tool's name says which function it is."""
    if not isinstance(statement, Block) or statement.label is None or statement.kind == "tool":
        return None
    return replace(statement, label="")


def _reordered(before: Block, after: Block, path: TreePath) -> Iterator[Change]:
    def shared_names(block: Block, other: Block) -> list[str]:
        ordered = (s for s in block.body if getattr(s, "kind", None) in _ORDERED)
        return [s.name for s in ordered if _same_kind(other.members.get(s.name), s)]

    old, new = shared_names(before, after), shared_names(after, before)
    for position, name in enumerate(new):
        if old[position] != name:
            places = f"place {old.index(name) + 1}", f"place {position + 1}"
            yield Change((*path, name), "move", *places)
            old.insert(position, old.pop(old.index(name)))
