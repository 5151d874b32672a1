"""Which changes to rules widen authority."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from hdsl.lang.plan import Plan, Rule
from hdsl.lang.syntax.tree import TreePath
from hdsl.verify.checks import Check, checks, overlap, reported_at
from hdsl.verify.verdicts import Finding

if TYPE_CHECKING:
    from hdsl.verify.coverage import Coverage

_FEW_RULES = 8


def rule_findings(old: Plan, new: Plan) -> Iterator[Finding]:
    comparison = _RuleChanges(old, new)
    before, after = comparison.before, comparison.after
    changed = [path for path in {**before, **after} if before.get(path) != after.get(path)]
    # Rules only object, so more of them can only tighten, and the solver need not even be loaded.
    are_all_new = not any(path in before for path in changed)
    for path in changed:
        finding = Finding(path, "tighter") if are_all_new else comparison.finding(path)
        was, now = (side[path][0].rule if path in side else None for side in (before, after))
        yield from _located(was, now, finding)


class _RuleChanges:
    """The checks of two plans, by path. An `answer` block has a second one, for other words."""

    def __init__(self, old: Plan, new: Plan) -> None:
        self._old, self._new = old, new
        self.before, self.after = _by_path(old), _by_path(new)

    def finding(self, path: TreePath) -> Finding:
        was, now = self.before.get(path, []), self.after.get(path, [])
        for check in was:
            successor = next((other for other in now if _are_alike(check, other)), None)
            if check.meaning not in self._kept and (loss := self._coverage.loss(check, successor)):
                return loss
        is_same = all(check.meaning in self._kept or self._was_implied(check, was) for check in now)
        return Finding(path, "same" if is_same else "tighter")

    @cached_property
    def _kept(self) -> set[Check]:
        """What both plans have, under any name."""
        old, new = (
            {c.meaning for own in side.values() for c in own} for side in (self.before, self.after)
        )
        return old & new

    @cached_property
    def _coverage(self) -> "Coverage":
        from hdsl.verify.coverage import Coverage

        return Coverage(self._old, self._new)

    def _was_implied(self, check: Check, own: list[Check]) -> bool:
        """It only tells `same` from `tighter`, so in a large harness it does not try hard."""
        from hdsl.verify.proofs import is_covered

        old = (other for at_path in self.before.values() for other in at_path)
        able = (
            c.rule for c in old if c.can_replace(check) and overlap(self._new, c.rule, check.rule)
        )
        rules = list(islice(able, _FEW_RULES + 1))
        alone = [other.rule for other in own if other.can_replace(check)]
        if is_covered(self._new, check.rule, alone):
            return True
        return len(alone) < len(rules) <= _FEW_RULES and is_covered(self._new, check.rule, rules)


def _by_path(plan: Plan) -> dict[TreePath, list[Check]]:
    found: dict[TreePath, list[Check]] = {}
    for check in checks(plan):
        found.setdefault(check.rule.path, []).append(check)
    return found


def _are_alike(first: Check, second: Check) -> bool:
    return (first.moment == "words") == (second.moment == "words")


def _located(was: Rule | None, now: Rule | None, finding: Finding) -> Iterator[Finding]:
    """At the fields that differ."""
    rule = now or was
    assert rule
    if not was or not now or rule.path[0] in ("action", "memory", "planning"):
        finding = finding._replace(path=reported_at(rule))
        yield _as_looser(finding) if not now else finding
        return
    is_one_about_answers = (was.moment == "answer") != (now.moment == "answer")
    if (was.require is None) != (now.require is None) or is_one_about_answers:
        yield finding
    if (was.samples, was.temperature) != (now.samples, now.temperature):
        yield Finding(rule.path, "unknown", why="other samples may agree more often")
    is_relaxed = (
        (was.action, now.action) == ("deny", "ask")
        or (rule.require and not was.when and now.when)
        or (rule.samples and was == replace(now, require=was.require))
    )
    differing = {
        "when": was.when != now.when,
        "agreement" if rule.samples else "require": was.require != now.require,
        "otherwise": was.action != now.action,
    }
    if (was.moment, was.tools, was.effects) != (now.moment, now.tools, now.effects):
        differing |= {_selector(r): True for r in (was, now) if r.tools or r.effects}
    for field in (field for field, differs in differing.items() if differs):
        yield (_as_looser(finding) if is_relaxed else finding)._replace(path=(*rule.path, field))


def _as_looser(finding: Finding) -> Finding:
    """For an edit that can only loosen. That no witness was found does not make it any safer."""
    return Finding(finding.path, "looser") if finding.verdict == "unknown" else finding


def _selector(rule: Rule) -> str:
    """The field that says which calls the rule covers."""
    if not rule.require:
        return rule.moment
    return "effect" if rule.effects else "on"
