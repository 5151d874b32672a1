"""Repairs and states from one failed episode, in the light of those before it."""

from collections.abc import Iterator, Mapping, Sequence

from hdsl.evolution.diagnosis import Case, FailureKind, repeated_tools
from hdsl.evolution.proposals import EditBuilder, Proposal, format_tools
from hdsl.evolution.proposer import ProposalContext
from hdsl.evolution.proposers.rules.abstention import AbstainCandidate, missing_rules
from hdsl.evolution.proposers.rules.decision_points import find_decision_points
from hdsl.evolution.proposers.rules.examples import solution_fields
from hdsl.evolution.proposers.rules.lookups import Lookups, find_lookups, solution
from hdsl.evolution.proposers.rules.read_probing import with_probed_reads
from hdsl.evolution.proposers.rules.repeats import LAST_CHANGE, USER_SPOKE, rightly_repeated
from hdsl.gate.replay import moves, session_after
from hdsl.lang.expr.history import History
from hdsl.lang.expr.scope import Scope
from hdsl.lang.plan import Sop
from hdsl.lang.syntax import expressions as ex
from hdsl.lang.syntax.parser import parse_expression
from hdsl.lang.syntax.printer import one_line, quote
from hdsl.lang.syntax.tree import format_name
from hdsl.memory.procedure import family_of, is_in

_IS_REPEAT = "any(call.args == args and call.index > {since} for call in calls(tool))"

Routes = Sequence[tuple[Case, list[str]]]
"""Feasible tasks, each with the tools that it takes."""


def family(case: Case) -> str | None:
    return family_of(case.plan.memory, _opening(case))


async def extract(context: ProposalContext) -> list[Proposal]:
    """The last case is the episode at hand."""
    builder, cases = EditBuilder(context.harness), await with_probed_reads(context)
    lookups, case = find_lookups(builder.plan, cases), cases[-1]
    feasible = [other for other in cases if not other.task.must_abstain]
    routes = [(other, _route(other, lookups)) for other in feasible]
    found = [*_edges(builder, case, _route(case, lookups), routes)]
    may_enforce = builder.plan.memory.sop.enforce  # Only then can a state judge a call.
    if may_enforce:
        found += _repeats(builder, case, feasible)
    if not case.task.must_abstain:
        return [*found, *_repairs(builder, case, routes, lookups)]
    if _could_be_stopped(case):
        for each in missing_rules(builder, find_decision_points(cases, lookups), lookups):
            found += _stop(builder, each) if may_enforce or each.when == "after" else ()
    return found


def _could_be_stopped(case: Case) -> bool:
    """Whether a new state could have ended this episode. The search for one is slow."""
    plan, trace = case.plan, case.latest.trace
    stops = [state for state in plan.memory.states if state.end == "abstain"]
    if any(is_in(state, *moment) for moment in moves(plan, trace) for state in stops):
        return False
    due = case.first_write
    return any(call.error or not due or call.tool == due.tool for call in trace.calls)


def _opening(case: Case) -> History:
    trace = case.latest.trace
    return session_after(case.plan, trace, trace.events[:1]).history


def _sole_family(case: Case) -> str | None:
    """None for a request that fits several, since it may ask for the work of each."""
    scope, families = Scope(_opening(case)), case.plan.memory.sop.families
    return family(case) if sum(w.truth(scope) is True for w in families.values()) < 2 else None


def _route(case: Case, lookups: Lookups) -> list[str]:
    """The tools that the request takes, each once, in order."""
    planned = [step.tool for step in solution(case, lookups) or case.task.trajectory or ()]
    planned = [tool for tool in planned if tool in case.plan.tools]
    passes = (episode.trace.calls for episode in case.episodes if episode.passed)
    routes = ([c.tool for c in p if c.succeeded and c.tool in case.plan.tools] for p in passes)
    made = min(routes, key=len, default=[])
    return list(dict.fromkeys(made if set(planned) <= set(made) else planned))


def _edges(
    builder: EditBuilder, case: Case, route: Sequence[str], routes: Routes
) -> Iterator[Proposal]:
    """A state for each step, for every task or for this family, as far as their routes agree."""
    plan, own = builder.plan, _sole_family(case)
    related = [(known, other) for known, other in routes if own and _sole_family(known) == own]
    for place, tool in enumerate(route):
        name, is_write, prefix = format_name(tool), plan.tools[tool].writes, route[: place + 1]
        terms = [f"seen({format_name(route[place - 1])})"] if place else []
        # A read is due once, even if it fails. A write is due until one succeeds.
        terms.append(f"not seen({name})" if is_write else f"len(attempts({name})) == 0")
        if _all_begin_with(prefix, routes) and not (is_write and related):
            yield from _state(builder, f"{tool} due", terms, {"call": name})
        elif related and _all_begin_with(prefix, related):
            yield from _state(builder, f"{tool} due", terms, {"call": name}, own)
    for tasks, of_family in ((routes, None), (related, own)):
        counts = {len(known.intended or ()) for known, _ in tasks}
        if len(counts) == 1 and (count := counts.pop()):
            done = "seen(writes())" if count == 1 else f"count(writes()) >= {count}"
            yield from _state(
                builder, f"{of_family or ''} finished", [done], {"end": "answer"}, of_family
            )
            break


def _all_begin_with(prefix: Sequence[str], routes: Routes) -> bool:
    return all(route[: len(prefix)] == prefix for _, route in routes)


def _repeats(builder: EditBuilder, case: Case, feasible: Sequence[Case]) -> Iterator[Proposal]:
    """A way out of a loop, which holds whatever the route is."""
    tools, repeated = builder.plan.tools, repeated_tools(case.latest.trace.calls)
    needed = {tool for other in feasible for tool in rightly_repeated(other)}
    writes = [name for name, tool in tools.items() if tool.writes]
    reads = [name for name in tools if name not in (*writes, *needed)]
    if repeated.intersection(once := [name for name in writes if name not in needed]):
        fields = {"end": "answer", "say": quote("That is done already.")}
        terms = [_IS_REPEAT.format(since=USER_SPOKE)]
        yield from _state(
            builder, "write repeated", terms, fields, head={"before": format_tools(once)}
        )
    if repeated.intersection(reads) and FailureKind.STOPPED in case.symptoms and writes:
        say = "You have that result already. Answer, unless the request asks for a change."
        fields = {"call": format_tools(writes), "say": quote(say)}
        terms = [_IS_REPEAT.format(since=LAST_CHANGE)]
        yield from _state(
            builder, "read repeated", terms, fields, head={"before": format_tools(reads)}
        )


def _state(
    builder: EditBuilder,
    name: str,
    terms: list[str],
    fields: dict[str, str],
    of_family: str | None = None,
    head: Mapping[str, str] | None = None,
) -> Iterator[Proposal]:
    """Unless the graph has it already. `head` has what stands before the condition."""
    sop = builder.plan.memory.sop
    if of_family:
        terms, fields = [*_only(sop, of_family), *terms], fields | {"family": quote(of_family)}
    parts = tuple(map(parse_expression, terms))
    when = one_line(ex.Logic("and", parts) if len(parts) > 1 else parts[0])
    fields = {
        **(head or {}),
        "when": when,
        **fields,
        **({"enforce": "true"} if sop.enforce else {}),
    }
    why = "failed episodes left the route here"
    if not _is_known(builder, fields):
        yield builder.block("memory.graph", "state", name, fields, why)


def _is_known(builder: EditBuilder, fields: Mapping[str, str]) -> bool:
    lets = {
        key.removeprefix("let "): text for key, text in fields.items() if key.startswith("let ")
    }
    when, tools = builder.formula(fields["when"], lets), fields.get("before", "[]")
    return any(
        s.when == when and format_tools(s.before) == tools for s in builder.plan.memory.states
    )


def _only(sop: Sop, name: str) -> list[str]:
    """The conditions under which a task is of this family and of no other."""
    known = sop.families.get(name)
    own = repr(known) if known else f'default(context.family, "") == {quote(name)}'
    return [own, *(f"not ({when!r})" for other, when in sop.families.items() if other != name)]


def _as_state(candidate: AbstainCandidate) -> str:
    """Its condition over the history alone."""
    latest = parse_expression(f"attempts({format_tools(candidate.tools)})[-1]")

    def rewritten(node: ex.Node) -> ex.Node:
        if isinstance(node, ex.Name) and node.name in ("args", "result", "error", "tool"):
            return ex.Attribute(latest, node.name)
        return ex.map_children(node, rewritten)

    return one_line(rewritten(candidate.formula.expr))


def _stop(builder: EditBuilder, candidate: AbstainCandidate) -> Iterator[Proposal]:
    say = quote(f"This cannot be done, because {candidate.condition.words}.")
    name, fields = candidate.condition.name, {"end": "abstain", "say": say}
    if candidate.when == "after":
        return _state(builder, name, [_as_state(candidate)], fields)
    lets = {f"let {let}": text for let, text in candidate.lets.items()}
    head = {"before": format_tools(candidate.tools), **lets}
    return _state(builder, name, [candidate.condition.text], fields, head=head)


def _repairs(
    builder: EditBuilder, case: Case, routes: Routes, lookups: Lookups
) -> Iterator[Proposal]:
    """Each failed request of this route, with its solution. Those before it lacked evidence."""
    route = next(route for known, route in routes if known is case)
    quoted = {repair.trigger for repair in builder.plan.memory.repairs}
    for failed in (known for known, other in routes if other == route and known.symptoms):
        if (
            route
            and failed.task.request not in quoted
            and (steps := solution_fields(failed, lookups))
        ):
            fields = {"trigger": quote(failed.task.request), **steps}
            if own := family(failed):
                fields["family"] = quote(own)
            symptom = next(symptom for symptom in FailureKind if symptom in failed.symptoms)
            why = f"the agent {symptom.value}"
            yield builder.block("memory", "repair", f"how to {route[-1]}", fields, why)
