"""Abstention rules: the shortest conditions that hold on infeasible tasks and on no other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from hdsl.edit.operators import Remove
from hdsl.expr.evaluator import Formula
from hdsl.expr.values import Unknown
from hdsl.induce.conditions import Condition, conditions, failures
from hdsl.induce.lookups import Lookup, Lookups
from hdsl.induce.moments import Evidence, Moment
from hdsl.induce.proposals import Names, Proposal, counted, new_block, spell_tools
from hdsl.induce.terms import Term, tabulate
from hdsl.plan import Plan, Rule
from hdsl.syntax import expressions as ex
from hdsl.syntax.parser import parse_expression
from hdsl.syntax.printer import quote
from hdsl.syntax.tree import spell_name
from hdsl.wire.data import Json

_LEAST_SUPPORT = 2


@dataclass(frozen=True)
class _Draft:
    when: str
    tools: tuple[str, ...]
    condition: Condition
    length: int
    solves: frozenset[str]
    """The ids of the infeasible tasks on which it fires."""


def abstention_rules(
    plan: Plan, evidence: Evidence, lookups: Lookups, names: Names
) -> Iterator[Proposal]:
    solved: set[str] = set()
    for rule in (rule for rule in plan.rules if rule.action == "abstain"):
        if spoilt := _firing(rule, evidence.go):
            why = f"it fires on {counted(len(spoilt), 'feasible task')}"
            yield Proposal(rule.path, Remove(rule.path), why)
        else:
            solved |= _firing(rule, evidence.stop)
    failing = {m.case.task.id for m in evidence.stop if m.case.symptoms} - solved
    drafts = _drafts(evidence, lookups) if failing else []
    weights = _weights(evidence)
    while eligible := [
        d
        for d in drafts
        if d.solves & failing and sum(map(weights.__getitem__, d.solves)) >= _LEAST_SUPPORT
    ]:
        best = min(eligible, key=lambda d: _rank(d, solved))
        yield _proposal(best, names)
        solved |= best.solves
        failing -= best.solves


def _rank(draft: _Draft, solved: set[str]) -> tuple[int, int, int, str]:
    condition = draft.condition
    return (
        -len(draft.solves - solved),
        draft.length + condition.boldness,
        len(draft.solves & solved),
        condition.text,
    )


def _firing(rule: Rule, moments: Iterable[Moment]) -> set[str]:
    return {
        moment.case.task.id
        for moment in moments
        if (rule.moment, True) == (moment.when, moment.tool in rule.tools)
        and rule.when
        and rule.when.truth(moment.scope) is True
    }


def _weights(evidence: Evidence) -> dict[str, int]:
    """A task counts double if its feasible twin was seen too: the contrast is a second witness."""
    contrasted = {m.case.task.group for m in evidence.go if m.past}
    return {m.case.task.id: 1 + (m.case.task.group in contrasted) for m in evidence.stop}


def _drafts(evidence: Evidence, lookups: Lookups) -> list[_Draft]:
    """A condition that works for several tools makes one rule over them all."""
    merged: dict[tuple[str, str], _Draft] = {}
    places: defaultdict[tuple[str, str], tuple[list[Moment], list[Moment]]]
    places = defaultdict(lambda: ([], []))
    for side, moments in enumerate((evidence.stop, evidence.go)):
        for moment in moments:
            places[moment.when, moment.tool][side].append(moment)
    for (when, tool), (stop, go) in sorted(places.items()):
        reads = [lookup for lookup, writes in lookups.items() if tool in writes]
        for condition in _candidates(stop, go, reads) if stop else ():
            formula = Formula(parse_expression(condition.text))
            solves = {m.case.task.id for m in stop if formula.truth(m.scope) is True}
            if solves and _is_false_on(
                formula, go, needs_witness=condition.reason != "tool_failure"
            ):
                length = sum(1 for _ in ex.walk(formula.expr))
                old = merged.get(
                    (when, condition.text), _Draft(when, (), condition, length, frozenset())
                )
                merged[when, condition.text] = replace(
                    old, tools=(*old.tools, tool), solves=old.solves | solves
                )
    return list(merged.values())


def _is_false_on(formula: Formula, go: Sequence[Moment], *, needs_witness: bool) -> bool:
    """A condition that is merely unknown on every feasible task has not been put to the test."""
    witnessed = not needs_witness
    for moment in go:
        if (truth := formula.truth(moment.scope)) is True:
            return False
        witnessed |= truth is False
    return witnessed or any(m.past for m in go)


def _candidates(
    stop: Sequence[Moment], go: Sequence[Moment], reads: Sequence[Lookup]
) -> Iterator[Condition]:
    roots = [Term("args", "args", "the call"), Term("context", "context", "the context")]
    if stop[0].when == "after":
        roots.append(Term("result", "result", "result"))
        errors = [m.past[-1].error or "" for m in stop]
        texts = [name for name, value in stop[0].args.items() if isinstance(value, str)]
        yield from failures(stop[0].tool, errors, texts)
    else:
        looked_up = {lookup.read for lookup in reads}
        others = sorted({c.tool for m in stop for c in m.past if c.succeeded} - looked_up)
        queries = [*(lookup.query for lookup in reads), *map(spell_name, others)]
        roots += [Term(f"last({query}).result", "result", "result") for query in queries]
    formulas = {root: Formula(parse_expression(root.text)) for root in roots}

    def values(moment: Moment) -> dict[Term, Json]:
        found = {root: formula.value(moment.scope) for root, formula in formulas.items()}
        return {root: value for root, value in found.items() if not isinstance(value, Unknown)}

    yield from conditions(tabulate((m.case.task.group, m.args, values(m)) for m in (*stop, *go)))


def _proposal(draft: _Draft, names: Names) -> Proposal:
    condition = draft.condition
    words = (
        "the call failed"
        if len(draft.tools) > 1 and condition.reason == "tool_failure"
        else condition.words
    )
    fields = {
        draft.when: spell_tools(draft.tools),
        "when": condition.text,
        "reason": condition.reason,
        "say": quote(f"I cannot do this, because {words}."),
    }
    name = names.fresh(*(word for word in words.split() if word not in ("is", "there", "the", "a")))
    why = f"it fires on {counted(len(draft.solves), 'infeasible task')} and on no feasible one"
    return new_block("abstention", "rule", name, fields, why)
