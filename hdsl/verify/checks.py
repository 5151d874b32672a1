"""Everything at the gate that can object to one step, each in the form of a rule."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from hdsl.gate.words import words_check
from hdsl.lang.expr.evaluator import Formula
from hdsl.lang.plan import EFFECTS, Effect, Plan, Rule
from hdsl.lang.syntax import expressions as ex
from hdsl.lang.syntax.tree import TreePath
from hdsl.verify.verdicts import Moment

DISPATCHED = "dispatched"
"""A function for how many calls a budget has counted. No harness can call it."""


class Check(NamedTuple):
    """A rule without its messages, and the moment at which it is judged."""

    moment: Moment
    rule: Rule

    def can_replace(self, old: "Check") -> bool:
        """Whether an objection from this is as good as one from `old`."""
        rule, other = self.rule, old.rule
        if self.moment != old.moment and (self.moment, old.moment) != ("before", "done"):
            return False
        if rule.action == "ask" or rule.moment == "sampled":
            samples_alike = (rule.samples, rule.temperature) == (other.samples, other.temperature)
            asks_alike = who_is_asked(rule) == who_is_asked(other)
            return rule.action == other.action and asks_alike and samples_alike
        return _ends_at_once(rule) or not _ends_at_once(other)

    @property
    def meaning(self) -> "Check":
        """What is left when a rule is renamed or moved."""
        return Check(self.moment, replace(self.rule, name=who_is_asked(self.rule), path=()))


def who_is_asked(rule: Rule) -> str:
    """An approver goes by the rule's name. Where no model can be sampled, a person stands in."""
    return rule.name if rule.action == "ask" or rule.moment == "sampled" else ""


def _ends_at_once(rule: Rule) -> bool:
    """Samples are drawn only for a call that could run, so too few count as a denial."""
    return rule.action == "abstain" and rule.moment != "sampled"


def checks(plan: Plan) -> Iterator[Check]:
    for rule in plan.rules:
        moment: Moment = (
            "before" if rule.moment == "offer" or rule.moment == "sampled" else rule.moment
        )
        yield Check(moment, replace(rule, say=None, reason=None))
        if words := words_check(rule):
            yield Check("words", replace(words, say=None))
    if plan.done:
        yield Check("done", _denial(("planning", "done"), plan.done, EFFECTS))


def budget_checks(plan: Plan) -> Iterator[Check]:
    for name, listed, effects in (("calls", "tools", EFFECTS), ("writes", "writes", EFFECTS[1:])):
        if (most := getattr(plan.budget, name)) is not None:
            used = ex.Call(DISPATCHED, (ex.Call(listed, ()),))
            is_spent = Formula(ex.Comparison((used, ex.Constant(most)), (">=",)))
            yield Check("before", _denial(("budget", name), is_spent, effects))


def _denial(path: tuple[str, ...], when: Formula, effects: tuple[Effect, ...]) -> Rule:
    covered = frozenset(effects)
    return Rule(
        name=".".join(path), path=path, moment="before", action="deny", effects=covered, when=when
    )


def overlap(plan: Plan, first: Rule, second: Rule) -> bool:
    """Whether two rules of one moment may be about the same step."""
    if plan.is_open or first.moment in ("message", "answer"):
        return True
    return any(first.may_cover(tool) and second.may_cover(tool) for tool in plan.tools.values())


def earlier_read_only(old: Plan, new: Plan) -> dict[str, Formula | None]:
    """The old condition of each tool whose `read_only` has changed."""
    kept = (tool for tool in old.tools.values() if tool.name in new.tools)
    return {t.name: t.read_only for t in kept if t.read_only != new.tools[t.name].read_only}


def nodes_of(formulas: Iterable[Formula | None]) -> list[ex.Node]:
    return [node for formula in formulas if formula for node in ex.walk(formula.expr)]


def conditions_of(rules: Iterable[Rule]) -> list[Formula]:
    return [formula for rule in rules for formula in rule.conditions]


def reported_at(rule: Rule) -> TreePath:
    """An enforced state's rules come from its whole block."""
    return rule.path[:-1] if rule.path[0] == "memory" else rule.path
