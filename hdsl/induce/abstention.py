"""Abstention rules: the shortest conditions that hold on infeasible tasks and on no other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from hdsl.edit.operators import Remove, Set
from hdsl.expr.evaluator import Formula
from hdsl.expr.values import Unknown
from hdsl.induce.conditions import Condition, conditions, cost_of, failures
from hdsl.induce.lookups import Lookup, Lookups
from hdsl.induce.moments import Evidence, Moment
from hdsl.induce.proposals import Proposal, Writer, counted, spell_tools
from hdsl.induce.terms import Term, tabulate
from hdsl.plan import Rule
from hdsl.syntax.printer import quote
from hdsl.wire.data import Json

_LEAST_SUPPORT = 2
_UNNAMED_WORDS = {"a", "are", "is", "the", "there"}


@dataclass(frozen=True)
class _Place:
    """One tool's moments, before or after its calls."""

    when: str
    tool: str
    stop: Sequence[Moment]
    go: Sequence[Moment]
    lets: Mapping[str, str]
    """A short name for each earlier result that a rule here could read."""


@dataclass(frozen=True)
class _Draft:
    when: str
    tools: tuple[str, ...]
    lets: Mapping[str, str]
    condition: Condition
    formula: Formula
    cost: int
    solves: frozenset[str]
    """The ids of the infeasible tasks on which it fires."""


def abstention_rules(writer: Writer, evidence: Evidence, lookups: Lookups) -> Iterator[Proposal]:
    solved: set[str] = set()
    # A rule solves nothing at a moment that only earlier candidates came to.
    reached = [moment for moment in evidence.stop if moment.trace is moment.case.latest.trace]
    for rule in (rule for rule in writer.plan.rules if rule.action == "abstain"):
        if spoilt := _firing(rule, evidence.go):
            why = f"it fires on {counted(len(spoilt), 'feasible task')}"
            yield Proposal(rule.path, Remove(rule.path), why)
        else:
            solved |= _firing(rule, reached)
    failing = {moment.case.task.id for moment in evidence.stop if moment.case.symptoms}
    if failing <= solved:
        return
    drafts = _merged(
        d for place in _places(writer, evidence, lookups) for d in _drafts(writer, place)
    )
    weights = _weights(evidence)
    drafts = [d for d in drafts if sum(weights[task] for task in d.solves) >= _LEAST_SUPPORT]
    while useful := [draft for draft in drafts if draft.solves & (failing - solved)]:
        best = min(useful, key=lambda d: (-len(d.solves - solved), d.cost, d.condition.text))
        yield _proposal(writer, best)
        solved |= best.solves


def _firing(rule: Rule, moments: Iterable[Moment]) -> set[str]:
    judged = (m for m in moments if m.when == rule.moment and m.tool in rule.tools)
    return {m.case.task.id for m in judged if rule.when and rule.when.truth(m.scope) is True}


def _weights(evidence: Evidence) -> dict[str, int]:
    """A task counts double if its feasible twin passes: the contrast is a second witness."""
    contrasted = {m.case.task.group for m in evidence.go if m.case.latest.passed}
    return {m.case.task.id: 1 + (m.case.task.group in contrasted) for m in evidence.stop}


def _places(writer: Writer, evidence: Evidence, lookups: Lookups) -> Iterator[_Place]:
    stop: defaultdict[tuple[str, str], list[Moment]] = defaultdict(list)
    go: defaultdict[tuple[str, str], list[Moment]] = defaultdict(list)
    for moments, by_place in ((evidence.stop, stop), (evidence.go, go)):
        for moment in moments:
            by_place[moment.when, moment.tool].append(moment)
    for (when, tool), here in sorted(stop.items()):
        reads = [lookup for lookup, writes in lookups.items() if tool in writes]
        earlier = {call.tool for m in here for call in m.past if call.succeeded}
        reads += [Lookup(name, ()) for name in sorted(earlier - {r.read for r in reads})]
        lets: dict[str, str] = {}
        for lookup in reads if when == "before" else ():
            lets[writer.variable(lookup.subject, lets)] = f"last({lookup.query}).result"
        yield _Place(when, tool, here, go[when, tool], lets)


def _drafts(writer: Writer, place: _Place) -> Iterator[_Draft]:
    for condition in _conditions(writer, place):
        formula = writer.formula(condition.text, place.lets)
        solves = frozenset(m.case.task.id for m in place.stop if formula.truth(m.scope) is True)
        # With no feasible task to fire on, only a failure is a safe reason to stop.
        tested = any(m.past for m in place.go) or condition.reason == "tool_failure"
        if solves and tested and not any(formula.truth(m.scope) is True for m in place.go):
            cost, lets = cost_of(condition, place.lets)
            yield _Draft(place.when, (place.tool,), lets, condition, formula, cost, solves)


def _conditions(writer: Writer, place: _Place) -> Iterator[Condition]:
    roots = [Term("args", "args", "the call"), Term("context", "context", "the context")]
    roots += [Term(name, "result", name.replace("_", " ")) for name in place.lets]
    if place.when == "after":
        roots.append(Term("result", "result", "result"))
        texts = [name for name, value in place.stop[0].args.items() if isinstance(value, str)]
        yield from failures((m.past[-1].error or "" for m in place.stop), texts)
    formulas = {root: writer.formula(root.text, place.lets) for root in roots}

    def values(moment: Moment) -> dict[Term, Json]:
        found = {root: formula.value(moment.scope) for root, formula in formulas.items()}
        return {root: value for root, value in found.items() if not isinstance(value, Unknown)}

    rows = ((m.case.task.group, m.args, values(m)) for m in (*place.stop, *place.go))
    yield from conditions(tabulate(rows))


def _merged(drafts: Iterable[_Draft]) -> list[_Draft]:
    """A condition that works for several tools makes one rule over them all."""
    merged: dict[tuple[str, Formula], _Draft] = {}
    for draft in drafts:
        first = merged.setdefault(key := (draft.when, draft.formula), draft)
        tools = tuple(dict.fromkeys(first.tools + draft.tools))
        merged[key] = replace(first, tools=tools, solves=first.solves | draft.solves)
    return list(merged.values())


def _proposal(writer: Writer, draft: _Draft) -> Proposal:
    condition = draft.condition
    why = f"it fires on {counted(len(draft.solves), 'infeasible task')} and on no feasible one"
    for rule in writer.plan.rules:
        if (rule.action, rule.moment, rule.when) == ("abstain", draft.when, draft.formula):
            path, tools = (*rule.path, draft.when), sorted({*rule.tools, *draft.tools})
            return Proposal(path, Set(path, spell_tools(tools)), why)
    fields = {
        draft.when: spell_tools(draft.tools),
        **{f"let {name}": text for name, text in draft.lets.items()},
        "when": condition.text,
        "reason": condition.reason,
        "say": quote(f"I cannot do this, because {condition.words}."),
    }
    name = " ".join(word for word in condition.words.split() if word not in _UNNAMED_WORDS)
    return writer.block("abstention", "rule", name, fields, why)
