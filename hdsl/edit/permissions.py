"""What evolution may not do to the harness a user started from."""

from collections.abc import Iterator, Sequence

from hdsl.edit.diff import Change, authority, diff
from hdsl.lang.compiler.harness import Harness
from hdsl.lang.syntax.tree import TreePath, format_path, is_under
from hdsl.lang.vocabulary import specs_along
from hdsl.verify.findings import locked_paths
from hdsl.verify.verdicts import widens


def objection(start: Harness, candidate: Harness, may_loosen: Sequence[TreePath]) -> str | None:
    protected = [*_protected(start), *_protected(candidate)]
    for change in (changes := diff(start, candidate)):
        # Only a `file_edit` changes what a file holds, and the compiler sees that it may.
        was, now = (harness.document.find(change.path) for harness in (start, candidate))
        is_in_file = change.path in start.included and was == now
        for path, why in () if is_in_file else protected:
            overlaps = is_under(change.path, path) or is_under(path, change.path)
            if overlaps and (change.old or change.new):
                return f"`{format_path(change.path)}` {why}"
        if widens(verdict := authority([change], may_loosen)):
            return f"its authority at `{format_path(change.path)}` is {verdict}"
    return next(risks_to_invariants(start, candidate, changes), None)


def risks_to_invariants(old: Harness, new: Harness, changes: Sequence[Change]) -> Iterator[str]:
    """Only a proof for every length will do, unless the invariant was broken already."""
    # With the same tools, a gate that allows nothing new breaks nothing new.
    if not new.invariants or (old.plan.tools == new.plan.tools and not widens(authority(changes))):
        return
    from hdsl.verify.invariants import premises, prove

    if premises(old.plan) == premises(new.plan):
        return
    for (*_, name), invariant in new.invariants.items():
        verdict = prove(new.plan, invariant).verdict
        if verdict != "proved" and prove(old.plan, invariant).verdict != "broken":
            does = "breaks" if verdict == "broken" else "cannot be proved to keep"
            yield f"it {does} the invariant `{name}`"


def _protected(harness: Harness) -> Iterator[tuple[TreePath, str]]:
    paths = dict.fromkeys(locked_paths(harness.document), "is locked")
    for path, _ in harness.document.root.descendants():
        if not all(spec.evolvable for spec in specs_along(harness.document, path)):
            paths.setdefault(path, "is not for evolution to edit")
    yield from paths.items()
    for field, lets in harness.reads.items():
        if (owner := next((path for path in paths if is_under(field, path)), None)) is not None:
            why = f"is read by `{format_path(field)}`, which {paths[owner]}"
            yield from ((let, why) for let in lets)
