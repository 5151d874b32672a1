"""Turns findings into guards, each with its support."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from hdsl.core.text import counted
from hdsl.evolution.proposals import EditBuilder, Proposal, format_tools
from hdsl.evolution.proposers.rules.mining.evidence import StopCounts
from hdsl.evolution.proposers.rules.mining.selection import Selection
from hdsl.evolution.proposers.rules.mining.writes import LoggedWrite
from hdsl.evolution.proposers.rules.search.conditions import Condition, cost_of
from hdsl.lang.expr.evaluator import Formula
from hdsl.lang.expr.values import Unknown
from hdsl.lang.syntax import expressions as ex
from hdsl.lang.syntax.parser import parse_expression
from hdsl.lang.syntax.printer import one_line, quote

_OPPOSITES = {"==": "!=", "<": ">=", ">": "<=", "in": "not in"}
_OPPOSITES |= {opposite: operator for operator, opposite in _OPPOSITES.items()}


@dataclass(eq=False)
class LearntGuard:
    """It stops the writes of which its condition is true."""

    condition: Condition
    lets: Mapping[str, str]
    formula: Formula
    is_enforced: bool
    tools: list[str] = field(default_factory=list)
    counts: StopCounts = field(default_factory=StopCounts)
    groups: set[str] = field(default_factory=set)
    """Those in which it stops a bad write."""
    meets_unknown: bool = False

    def count(self, write: LoggedWrite, is_good: bool) -> bool:
        """Whether it stops the write."""
        if write.call.tool not in self.tools:
            return False
        truth = self.formula.truth(write.scope)
        self.meets_unknown |= isinstance(truth, Unknown)
        self.counts += StopCounts.of(is_good, truth is True)
        if truth is True and not is_good:
            self.groups.add(write.log.group)
        return truth is True

    def proposal(self, builder: EditBuilder) -> Proposal:
        condition, counts = parse_expression(self.condition.text), self.counts
        if self.meets_unknown:  # The logs say nothing against those.
            condition = _or_else_false(condition)
        fields = {
            "on": format_tools(self.tools),
            **{f"let {name}": text for name, text in self.lets.items()},
            "require": one_line(_negated(condition)),
            **({} if self.is_enforced else {"otherwise": "log"}),
            "say": quote(f"This is not allowed when {self.condition.clause}."),
        }
        bad = f"{counts.bad_stopped} of {counts.bad}"
        good = f"{counts.good_stopped} of {counts.good}"
        why = "it stops" if self.is_enforced else "a weaker finding, in shadow mode: it would stop"
        why += f" {bad} bad writes and {good} others"
        if self.groups:
            why += f", in {counted(len(self.groups), 'group')}"
        return builder.block("guardrails", "guard", f"not when {self.condition.words}", fields, why)


def guards_of(builder: EditBuilder, selections: Iterable[Selection]) -> Iterator[LearntGuard]:
    """One for all the tools that share a finding, unless the harness has it already."""
    merged: dict[tuple[Formula, bool], LearntGuard] = {}
    rules = (*builder.plan.rules, *builder.plan.shadow_guards)
    for selection in selections:
        tool, offered = builder.plan.tools[selection.evidence.tool], set[int]()
        for finding in (*selection.enforced, *selection.watched):
            if finding.holds and finding.holds in offered:
                continue
            offered.add(finding.holds)
            condition, is_enforced = finding.condition, finding in selection.enforced
            lets = cost_of(condition, selection.evidence.lets)[1]
            formula = builder.formula(condition.text, lets)
            forms = formula.expr, _or_else_false(formula.expr)
            required = [Formula(_negated(form)) for form in forms]
            if not any(rule.covers(tool) and rule.require in required for rule in rules):
                guard = LearntGuard(condition, lets, formula, is_enforced)
                merged.setdefault((formula, is_enforced), guard).tools.append(tool.name)
    yield from merged.values()


def _or_else_false(condition: ex.Expr) -> ex.Expr:
    if isinstance(condition, ex.Attribute | ex.Index | ex.Name):  # It may be null, or a number.
        condition = ex.Comparison((condition, ex.Constant(True)), ("==",))
    return ex.Call("default", (condition, ex.Constant(False)))


def _negated(condition: ex.Expr) -> ex.Expr:
    match condition:
        case ex.Unary("not", inner):
            return inner
        case ex.Comparison(_, (operator,)):
            return replace(condition, operators=(_OPPOSITES[operator],))
    return ex.Unary("not", condition)
