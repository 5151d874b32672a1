"""Proves that no conversation which the gate lets through makes an invariant false.

First comes induction: if it held so far, no event that the gate allows can break it. Failing that,
a search looks for a conversation that does. Failing that too, it is proved for as many calls as
the solver can manage.

A person is taken to approve whatever is asked. `planning.done` is not relied on, since only the
built-in agent is held to it.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from hdsl.gate.policy import Policy
from hdsl.gate.selftest import take_step
from hdsl.gate.session import GateSession
from hdsl.lang.compiler.test_blocks import TestCase, TestStep
from hdsl.lang.expr.evaluator import Formula
from hdsl.lang.expr.functions import FUNCTIONS, named_tools
from hdsl.lang.expr.scope import Scope
from hdsl.lang.plan import Plan, Rule
from hdsl.lang.syntax import expressions as ex
from hdsl.verify.checks import budget_checks, conditions_of, nodes_of
from hdsl.verify.proofs import is_refuted, never, search
from hdsl.verify.symbolic.expressions import Encoder
from hdsl.verify.symbolic.history import SymbolicHistory, World
from hdsl.verify.symbolic.objections import objects
from hdsl.verify.symbolic.problem import Limits
from hdsl.verify.symbolic.sequences import Item
from hdsl.verify.symbolic.terms import FALSE, TRUE, ZERO, Term, all_of, any_of, apply, literal, same
from hdsl.verify.symbolic.values import holds
from hdsl.verify.verdicts import Proof
from hdsl.verify.witnesses import shortened

MOST_CALLS = 8
_SEARCHES = (
    *(Limits(events, items=2) for events in (0, 1, 2)),
    Limits(events=1, items=2, repeats=True),
    *(Limits(events, items=2) for events in (3, 4)),
    Limits(events=3, items=3, repeats=True),
    *(Limits(events, items=2) for events in (5, 7)),
)
_ROUNDS = 12
_QUERIES = {name for name, function in FUNCTIONS.items() if function.query}


def prove(plan: Plan, invariant: Formula) -> Proof:
    rules = _binding_rules(plan)
    near = _rules_about(plan, rules, [invariant])
    ending = [rule for rule in rules if rule.moment in ("after", "message")]
    wider = _rules_about(plan, rules, [invariant, *conditions_of(near)]) + ending
    alike = [rule for rule in near + ending if _fields(rule.conditions) & _fields([invariant])]
    # Each rule that is not needed makes a proof harder to find, so the likeliest go first.
    for chosen, past in ((alike, []), (near, []), (alike, alike), (near, near), (wider, wider)):
        step = partial(_breaks_first, invariant, chosen, past)
        if never(plan, step, roughly=True) or never(plan, step):
            return Proof("proved")
    if found := _counterexample(plan, invariant, rules, alike):
        return Proof("broken", conversation=found)
    for calls in range(MOST_CALLS + 1):
        if not is_refuted(plan, partial(_breaks_after, invariant, wider, calls)):
            return Proof("bounded", calls - 1) if calls > 1 else Proof("unknown")
    return Proof("bounded", MOST_CALLS)


def premises(plan: Plan) -> object:
    """All of a plan that an invariant's truth can depend on."""
    return _binding_rules(plan), plan.tools, plan.sources, plan.aids, plan.task_tools


def _binding_rules(plan: Plan) -> list[Rule]:
    rules = [rule for rule in plan.rules if rule.action != "ask" and rule.moment != "sampled"]
    if plan.abstains_per_request:  # These stop nothing that the user's next message cannot start.
        rules = [rule for rule in rules if rule.moment not in ("after", "message")]
    return rules + [check.rule for check in budget_checks(plan)]


def implies(plan: Plan, new: Formula, old: Formula) -> bool:
    """Whether it is proved that whatever breaks `old` breaks `new`."""
    return never(plan, lambda history: _is_false(old, history) & ~_is_false(new, history))


def _rules_about(plan: Plan, rules: list[Rule], formulas: Sequence[Formula]) -> list[Rule]:
    """Those that can stop a call which the formulas ask about."""
    queries = (n for n in nodes_of(formulas) if isinstance(n, ex.Call) and n.function in _QUERIES)
    names = {name for query in queries for name in named_tools(query.arguments[0]) or plan.tools}
    tools, is_open = [t for t in plan.tools.values() if t.name in names], plan.is_open
    return [
        rule
        for rule in rules
        if rule.moment in ("offer", "before")
        and (any(map(rule.may_cover, tools)) or (is_open and (rule.effects or rule.tools & names)))
    ]


def _fields(formulas: Sequence[Formula]) -> set[str]:
    nodes = nodes_of(formulas)
    names = {node.name for node in nodes if isinstance(node, ex.Attribute)}
    names |= {node.key[-1] for node in nodes if isinstance(node, ex.Keyword)}
    return names - {"args", "result", "index"}


def _is_false(invariant: Formula, history: SymbolicHistory) -> Term:
    return holds(Encoder(history, {}, is_before=False).value(invariant.expr, {}), False)


def _is_allowed(rules: Sequence[Rule], history: SymbolicHistory) -> Term:
    """The event that follows `history`. Only a search has answer checks among its rules."""
    moments = ("offer", "before", "answer") if history.world.problem.limits else ("offer", "before")
    return ~any_of(objects(rule, history) for rule in rules if rule.moment in moments)


def _goes_on(rules: Sequence[Rule], history: SymbolicHistory) -> Term:
    """Whether the event that follows `history` is allowed, and does not end the episode."""
    world, event = history.world, history.length
    retried = [tool.name for tool in world.plan.tools.values() if tool.retries]
    may_retry = TRUE if world.is_open else world.is_named(world.tool(event), retried)
    is_retried = FALSE if world.problem.limits else world.has_failed(event) & may_retry
    ends = any_of(objects(rule, history) for rule in rules if rule.moment in ("after", "message"))
    return _is_allowed(rules, history) & (~ends | (world.is_call(event) & is_retried))


def _breaks_first(
    invariant: Formula, rules: Sequence[Rule], past: Sequence[Rule], history: SymbolicHistory
) -> Term:
    """The next event breaks it. Each earlier one got past the rules of `past`."""
    world, length = history.world, history.length

    def got_past(event: Term) -> Term:
        return ((event >= 0) & (event < length)).implies(_goes_on(past, world.any_history(event)))

    held = same(length, 0) | ~_is_false(invariant, history)
    step = _is_allowed(rules, history) & _is_false(invariant, history.after())
    return held & step & world.problem.for_all(got_past)


def _breaks_after(invariant: Formula, rules: Sequence[Rule], calls: int, world: World) -> Term:
    """It is false after so many calls, with any number of messages around them."""
    made, claims, free = list[Item](), list[Term](), ZERO
    end = apply("length", "Int")
    for number in range(calls):
        place = apply("place of call", "Int", number)
        history = SymbolicHistory(world, place, tuple(made), world.any_messages(place))
        is_last = same(place + 1, end)
        claims += [place >= free, world.is_call(place), _is_allowed(rules, history)]
        claims.append(is_last | _goes_on(rules, history))
        made, free = [*made, Item(TRUE, place)], place + 1
    last = SymbolicHistory(world, end, made, world.any_messages(end))
    return all_of([*claims, end >= free, end > 0, _is_false(invariant, last)])


def _breaks_at_end(invariant: Formula, rules: Sequence[Rule], before: SymbolicHistory) -> Term:
    """For a search. Of an event that is repeated, the first and the last are judged."""
    world, claims = before.world, list[Term]()
    history = SymbolicHistory(world)
    for event in map(literal, range(before.length.value)):
        claims.append(_goes_on(rules, history))
        if world.problem.limits and world.problem.limits.repeats:
            all_but_one = history.after(world.times(event) - 1)
            claims.append(_goes_on(rules, replace(all_but_one, length=event)))
        history = history.after(world.times(event))
    return all_of([*claims, _is_allowed(rules, history), _is_false(invariant, history.after())])


def _counterexample(
    plan: Plan, invariant: Formula, rules: list[Rule], chosen: list[Rule]
) -> TestCase | None:
    """It takes in further rules only when the real gate shows that they are in the way."""
    policy, first = Policy(plan), 0
    replay = partial(_replay, policy, invariant)
    for _ in range(_ROUNDS):
        goal = partial(_breaks_at_end, invariant, chosen)
        for limits, found in search(plan, _SEARCHES[first:], goal):
            if isinstance(outcome := replay(found), TestCase):
                short = shortened(policy, outcome, lambda c: isinstance(replay(c), TestCase))
                return final if isinstance(final := replay(short), TestCase) else outcome
            if in_the_way := [r for r in rules if r.name in outcome and r not in chosen]:
                chosen, first = chosen + in_the_way, _SEARCHES.index(limits)
                break
        else:
            break
    return None


def _replay(
    policy: Policy, invariant: Formula, conversation: TestCase
) -> TestCase | tuple[str, ...]:
    """Its steps up to the one that breaks the invariant, or else the rules that stopped it."""
    session = GateSession(policy, conversation.now, conversation.context)
    steps: list[TestStep] = []
    for step in conversation.steps:
        length, decision = session.history.length, take_step(session, step)
        if session.history.length == length:
            return decision.rules
        steps.append(replace(step, expect=decision.verdict))
        if invariant.truth(Scope(session.history)) is False:
            return replace(conversation, steps=tuple(steps))
        if decision.verdict == "abstain" and policy.plan.abstains_per_request:
            going_on = TestStep(f"{step.name}_then", step.span, user="Go on.")
            decision = take_step(session, going_on)
            steps.append(replace(going_on, expect=decision.verdict))
        if decision.ends_episode:
            return decision.rules
    return ()
