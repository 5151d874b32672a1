"""Abstention rules: which to take out, and the search for those to add.

A new one is the shortest condition that holds on infeasible tasks and on no other.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from hdsl.core.text import counted
from hdsl.edit.operators import Remove, Set
from hdsl.evolution.proposals import EditBuilder, Proposal, format_tools
from hdsl.evolution.proposers.rules.decision_points import DecisionPoint, DecisionPoints
from hdsl.evolution.proposers.rules.lookups import Lookup, Lookups
from hdsl.evolution.proposers.rules.search import conditions
from hdsl.evolution.proposers.rules.search.conditions import Condition, cost_of
from hdsl.evolution.proposers.rules.search.enumeration import Enumeration
from hdsl.evolution.proposers.rules.search.space import bits
from hdsl.lang.expr.evaluator import Formula
from hdsl.lang.plan import Plan, Rule
from hdsl.lang.syntax.printer import quote

_LEAST_SUPPORT = 2
_MOST_CAUSES = 6
_MOST_SHORT = 40
"""A cause that one task alone shows is found only if it is among so many of the shortest."""


@dataclass(frozen=True)
class AbstainCandidate:
    """A possible abstention rule, with the infeasible tasks that it would solve."""

    when: str
    tools: tuple[str, ...]
    lets: Mapping[str, str]
    condition: Condition
    formula: Formula
    cost: int
    solves: frozenset[str]
    """The ids of the infeasible tasks on which it fires."""
    reads: frozenset[Lookup]
    reason: str = ""


@dataclass(frozen=True)
class _Position:
    """The points before or after the calls of one tool, or of the writes that share a lookup."""

    when: str
    stop: Sequence[DecisionPoint]
    go: Sequence[DecisionPoint]
    reads: Mapping[str, Lookup]
    """A short name for each earlier result that a rule here could read."""

    @property
    def lets(self) -> dict[str, str]:
        return {name: f"last({lookup.query}).result" for name, lookup in self.reads.items()}


def find_abstain_candidates(
    builder: EditBuilder, evidence: DecisionPoints, lookups: Lookups
) -> list[AbstainCandidate]:
    # A task counts double if its feasible twin passes: the contrast is a second witness.
    contrasted = {p.case.task.group for p in evidence.go if p.case.latest.passed}
    weights = {p.case.task.id: 1 + (p.case.task.group in contrasted) for p in evidence.stop}
    accepted = {p.case.task.id: p.case.task.expect.reason for p in evidence.stop}
    places = _positions(builder, evidence, lookups)
    candidates = []
    for found in _merged(each for place in places for each in _candidates(builder, place)):
        tasks = sorted(found.solves)
        reason = shared_reason((accepted[task] for task in tasks), found.condition.reason)
        is_supported = sum(weights[task] for task in tasks) >= _LEAST_SUPPORT
        if reason and is_supported and len(tasks) > 2 * found.condition.freedom:
            candidates.append(replace(found, reason=reason))
    return candidates


def shared_reason(accepted: Iterable[Sequence[str] | None], default: str) -> str | None:
    """An abstention reason that every task accepts, given the reasons that each lists."""
    asked = [reasons for reasons in accepted if reasons]
    options = asked[0] if asked else [default]
    return next((reason for reason in options if all(reason in each for each in asked)), None)


def cover(
    candidates: Sequence[AbstainCandidate], failing: set[str], solved: set[str]
) -> list[AbstainCandidate]:
    """A few candidates, chosen greedily, that solve what they can of the `failing` tasks.

    Two plain rules go before one that fits the tasks of both by more parts."""
    chosen, known = list[AbstainCandidate](), set(solved)

    def price(each: AbstainCandidate) -> tuple[float, int, str]:
        parts = 1 + each.condition.freedom
        return parts / len(each.solves - known), each.cost, each.condition.text

    while useful := [each for each in candidates if each.solves & (failing - known)]:
        chosen.append(min(useful, key=price))
        known |= chosen[-1].solves
    for each in list(chosen):
        if each.solves & failing <= solved.union(*(c.solves for c in chosen if c is not each)):
            chosen.remove(each)
    return chosen


def _positions(
    builder: EditBuilder, evidence: DecisionPoints, lookups: Lookups
) -> Iterator[_Position]:
    stop: defaultdict[tuple[str, str], list[DecisionPoint]] = defaultdict(list)
    go: defaultdict[tuple[str, str], list[DecisionPoint]] = defaultdict(list)
    for points, by_place in ((evidence.stop, stop), (evidence.go, go)):
        for point in points:
            by_place[point.when, point.tool].append(point)
    for (when, tool), here in sorted(stop.items()):
        serving = [lookup for lookup, writes in lookups.items() if tool in writes]
        earlier = {call.tool for p in here for call in p.past if call.succeeded}
        serving += [Lookup(name, ()) for name in sorted(earlier - {s.read for s in serving})]
        reads: dict[str, Lookup] = {}
        for lookup in serving if when == "before" else ():
            reads[builder.variable(lookup.subject, reads)] = lookup
        yield _Position(when, here, go[when, tool], reads)
    # One fact often rules out several writes, and each alone has too few tasks to show it.
    for lookup, writes in lookups.items():
        if len(blocked := [write for write in writes if stop.get(("before", write))]) > 1:
            here, there = ([p for w in blocked for p in side["before", w]] for side in (stop, go))
            yield _Position("before", here, there, {builder.variable(lookup.subject, ()): lookup})


def _candidates(builder: EditBuilder, place: _Position) -> Iterator[AbstainCandidate]:
    # With no feasible task to fire on, only a failure is a safe reason to stop.
    contrasted, lets = any(point.past for point in place.go), place.lets
    for condition, holds in _conditions(builder, place):
        fired = [point for n, point in enumerate(place.stop) if holds >> n & 1]
        tools = tuple(dict.fromkeys(point.tool for point in fired))
        false_alarms = holds >> len(place.stop) & bits(point.tool in tools for point in place.go)
        if fired and not false_alarms and (contrasted or condition.reason == "tool_failure"):
            cost, used = cost_of(condition, lets)
            solves = frozenset(point.case.task.id for point in fired)
            formula = builder.formula(condition.text, lets)
            reads = frozenset(place.reads[n] for n in used)
            yield AbstainCandidate(place.when, tools, used, condition, formula, cost, solves, reads)


def _conditions(builder: EditBuilder, place: _Position) -> Iterator[tuple[Condition, int]]:
    """Each with a bit for each point where it holds: first the `stop` points, and then the `go`.

    All the plainest are given, since one may be chosen for what it does at several positions."""
    rows = [(point.case.task.group, point.scope) for point in (*place.stop, *place.go)]
    enumeration = Enumeration(builder, place.lets, rows)
    plain = list(conditions.on_facts(enumeration.fields))
    if place.when == "after":
        texts = [name for name, value in place.stop[0].args.items() if isinstance(value, str)]
        plain += conditions.on_errors((point.past[-1].error or "" for point in place.stop), texts)
    yield from ((condition, enumeration.holds(condition)) for condition in plain)
    if not place.go:
        return
    space, left = enumeration.space(plain), bits(place.stop)
    go = bits(place.go) << len(place.stop)
    yield from ((each.condition, each.holds) for each in space.shortest(left, go, _MOST_SHORT))
    for _ in range(_MOST_CAUSES):
        if not (found := list(space.search(left, go, precision=1))):
            break
        yield from ((each.condition, each.holds) for each in found)
        left &= ~found[0].holds


def _merged(candidates: Iterable[AbstainCandidate]) -> list[AbstainCandidate]:
    """A condition that works for several tools makes one rule over them all."""
    merged: dict[tuple[str, Formula], AbstainCandidate] = {}
    for candidate in candidates:
        first = merged.setdefault(key := (candidate.when, candidate.formula), candidate)
        tools = tuple(dict.fromkeys(first.tools + candidate.tools))
        merged[key] = replace(first, tools=tools, solves=first.solves | candidate.solves)
    return list(merged.values())


def false_alarms(plan: Plan, evidence: DecisionPoints) -> Iterator[Proposal]:
    for rule in plan.rules:
        is_editable = rule.action == "abstain" and rule.path[0] != "memory"
        if is_editable and (stopped := _firing(rule, evidence.go)):
            why = f"it fires on {counted(len(stopped), 'feasible task')}"
            yield Proposal(rule.path, Remove(rule.path), why)


def missing_rules(
    builder: EditBuilder, evidence: DecisionPoints, lookups: Lookups
) -> list[AbstainCandidate]:
    # Points that only an earlier harness reached do not show that a rule solves a task now.
    reached = [point for point in evidence.stop if point.trace is point.case.latest.trace]
    rules = (r for r in builder.plan.rules if r.action == "abstain" and not _firing(r, evidence.go))
    solved = {task for rule in rules for task in _firing(rule, reached)}
    failing = {point.case.task.id for point in evidence.stop if point.case.symptoms}
    if failing <= solved:
        return []
    writing = {point.case.task.id for point in evidence.stop if point.case.first_write}
    found = find_abstain_candidates(builder, evidence, lookups)
    narrowed = [_narrowed(builder.plan, candidate, writing) for candidate in found]
    return cover(narrowed, failing, solved)


def _narrowed(plan: Plan, found: AbstainCandidate, writing: set[str]) -> AbstainCandidate:
    """A fact that rules a write out is no reason to stop at the read: it may be a question."""
    on_read = found.when == "after" and not all(plan.tools[t].writes for t in found.tools)
    if on_read and found.condition.reason != "tool_failure":
        return replace(found, solves=found.solves - writing)
    return found


def _firing(rule: Rule, points: Iterable[DecisionPoint]) -> set[str]:
    judged = (p for p in points if p.when == rule.moment and (p.tool in rule.tools or rule.effects))
    return {p.case.task.id for p in judged if rule.when and rule.when.truth(p.scope) is True}


def abstention_rule(
    builder: EditBuilder, found: AbstainCandidate, evidence: DecisionPoints
) -> Proposal:
    condition = found.condition
    why = f"it fires on {counted(len(found.solves), 'infeasible task')} and on no feasible one"
    for rule in builder.plan.rules:
        if (rule.action, rule.moment, rule.when) == ("abstain", found.when, found.formula):
            path, tools = (*rule.path, found.when), sorted({*rule.tools, *found.tools})
            return Proposal(path, Set(path, format_tools(tools)), why)
    # Where tasks bring tools, a rule that is safe after every tool is written for theirs too.
    elsewhere = (found.formula.truth(p.scope) is True for p in evidence.go if p.when == "after")
    is_general = builder.plan.task_tools and found.when == "after" and not any(elsewhere)
    fields = {
        found.when: format_tools(["*"] if is_general else found.tools),
        **{f"let {name}": text for name, text in found.lets.items()},
        "when": condition.text,
        "reason": found.reason,
        "say": quote(f"I cannot do this, because {condition.clause}."),
    }
    return builder.block("abstention", "rule", condition.name, fields, why)
