"""Proofs about one step, after every history, and the search for a step that refutes one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import chain, islice

from hdsl.lang.compiler.test_blocks import TestCase
from hdsl.lang.expr.evaluator import Formula
from hdsl.lang.plan import Plan, Rule
from hdsl.verify.symbolic.examples import example
from hdsl.verify.symbolic.history import ReadOnly, SymbolicHistory, World
from hdsl.verify.symbolic.objections import is_true_of, judging, objects
from hdsl.verify.symbolic.problem import Limits, Priority, Problem, TooMuchWorkError
from hdsl.verify.symbolic.shell import with_example_commands
from hdsl.verify.symbolic.solver import another, is_impossible, solve
from hdsl.verify.symbolic.terms import Term, any_of, apply
from hdsl.verify.symbolic.values import holds

Goal = Callable[[SymbolicHistory], Term]
"""What the event that follows a history is like."""

_SEARCHES = (
    Limits(events=0, items=2),
    Limits(events=1, items=2),
    Limits(events=2, items=2),
    Limits(events=2, items=2, repeats=True),
    Limits(events=4, items=2),
    Limits(events=3, items=5, repeats=True),
)
_TRIES, _REMEMBERED = 3, 256


def never(plan: Plan, goal: Goal, *, roughly: bool = False) -> bool:
    """Whether it is proved that no event is like that, after any history."""
    length = apply("length", "Int")
    return is_refuted(
        plan, lambda world: (length >= 0) & goal(world.any_history(length)), roughly=roughly
    )


def is_refuted(plan: Plan, claim: Callable[[World], Term], *, roughly: bool = False) -> bool:
    try:
        problem = Problem(is_rough=roughly)
        return is_impossible(problem, claim(World(problem, plan, is_true_of)))
    except (TooMuchWorkError, RecursionError):
        return False


def search(plan: Plan, sizes: Sequence[Limits], goal: Goal) -> Iterator[tuple[Limits, TestCase]]:
    """Conversations whose last event may be like that. Past a size that is too much work, it
    tries no larger one."""
    too_large: list[Limits] = []
    for limits in sizes:
        if any(limits.events >= big.events and limits.repeats >= big.repeats for big in too_large):
            continue
        try:
            yield from ((limits, found) for found in _search_within(plan, limits, goal))
        except (TooMuchWorkError, RecursionError):
            too_large.append(limits)


def _search_within(plan: Plan, limits: Limits, goal: Goal) -> Iterator[TestCase]:
    problem = Problem(limits)
    claim = goal(World(problem, plan, is_true_of).short_history(limits.events))
    for _ in range(_TRIES):
        if not (solution := solve(problem, claim)):
            return
        if found := example(solution, plan, limits.events + 1):
            yield found
        claim &= another(solution)


@dataclass(frozen=True)
class _CoverQuestion:
    """Whether the `others` object whenever `rule` does. Evolution asks the same one many times."""

    plan: Plan = field(compare=False)
    plan_key: str
    """All of the plan that the answer depends on."""
    rule: Rule
    others: tuple[Rule, ...]
    read_only: ReadOnly = field(compare=False)
    """What `rule` goes by, where that differs from the plan."""

    def is_uncovered(self, history: SymbolicHistory, *, counts_steps: bool = False) -> Term:
        judge = partial(objects, counts_steps=counts_steps)
        first = judge(self.rule, history.with_read_only(self.read_only))
        return first & ~any_of(judge(rule, history) for rule in self.others)


def _question(
    plan: Plan, rule: Rule, others: Sequence[Rule], read_only: ReadOnly
) -> _CoverQuestion:
    tools = [(t.name, t.effect, t.read_only, t.trusted, t.parameters) for t in plan.tools.values()]
    can_review = any(tool.kind == "review" for tool in plan.aids.values())
    key = repr((tools, read_only, can_review, plan.task_tools, plan.is_library, plan.output))
    return _CoverQuestion(plan, key, rule, tuple(others), read_only)


def is_covered(
    plan: Plan,
    rule: Rule,
    others: Sequence[Rule],
    read_only: ReadOnly | None = None,
    *,
    counts_steps: bool = True,
) -> bool:
    """Whether it is proved that one of the others objects whenever `rule` does.

    `read_only` has the conditions that `rule` goes by, where they are not the plan's."""
    return _is_proved(_question(plan, rule, others, read_only or {}), counts_steps)


@lru_cache(maxsize=_REMEMBERED)
def _is_proved(question: _CoverQuestion, counts_steps: bool) -> bool:
    return never(question.plan, partial(question.is_uncovered, counts_steps=counts_steps))


def uncovered(
    plan: Plan, rule: Rule, others: Sequence[Rule], weaker: Sequence[Rule], read_only: ReadOnly
) -> Iterator[TestCase]:
    """Conversations at whose end only `rule` may object. At best, no `weaker` one does."""
    question = _question(plan, rule, others, read_only)
    if first := _first_example(question, tuple(weaker)):
        for found in chain([first], islice(_examples(question, weaker), 1, None)):
            yield found
            yield from with_example_commands(found, [rule, *others, *weaker])


@lru_cache(maxsize=_REMEMBERED)
def _first_example(question: _CoverQuestion, weaker: tuple[Rule, ...]) -> TestCase | None:
    return next(_examples(question, weaker), None)


def _examples(question: _CoverQuestion, weaker: Sequence[Rule]) -> Iterator[TestCase]:
    def goal(history: SymbolicHistory) -> Term:
        history.world.problem.prefer(Priority.ALLOWED, ~any_of(objects(r, history) for r in weaker))
        return question.is_uncovered(history)

    return (found for _, found in search(question.plan, _SEARCHES, goal))


def may_become_a_read(plan: Plan, tool: str, before: Formula | None, after: Formula | None) -> bool:
    """False if it is proved that `before` is true of every call of which `after` is."""

    def goal(history: SymbolicHistory) -> Term:
        world, call = history.world, history.length
        was, now = (world.with_read_only({tool: c}).is_read_only(call) for c in (before, after))
        return world.is_call(call) & now & ~was

    return not never(plan, goal)


def dead_rules(plan: Plan) -> Iterator[tuple[Rule, str]]:
    """Each rule that is proved never to pass or never to object, and which of the two."""
    for rule in plan.rules:
        is_about_calls = rule.moment not in ("message", "answer")
        covers_some = plan.is_open or any(map(rule.may_cover, plan.tools.values()))
        if is_about_calls and not covers_some:
            continue
        if is_covered(plan, rule, []):
            yield rule, "can never object"
        elif _is_meant_to_pass(rule) and never(plan, partial(_passes, rule)):
            yield rule, "can never pass" if rule.require else "always fires"


def _is_meant_to_pass(rule: Rule) -> bool:
    """`require: false` is how to forbid a call, or always to ask."""
    return not (rule.require and repr(rule.require) == "false") and repr(rule.when) != "true"


def _passes(rule: Rule, history: SymbolicHistory) -> Term:
    encoder, is_about = judging(rule, history)
    if rule.require and rule.when:
        is_about &= ~holds(encoder.value(rule.when.expr, {}), False)
    return is_about & ~objects(rule, history)
