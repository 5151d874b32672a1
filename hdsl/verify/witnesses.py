"""Shows a conversation that a search has found to the real gate, and makes it shorter."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from hdsl.core.json import Json
from hdsl.events import AnswerProposed, Called
from hdsl.gate.decisions import Decision
from hdsl.gate.policy import Policy
from hdsl.gate.selftest import check_call, take_step
from hdsl.gate.session import GateSession
from hdsl.lang.compiler.test_blocks import TestCase, TestStep
from hdsl.verify.verdicts import Moment

_MOST_TRIES, _MOST_STEPS = 300, 10_000


def decide(policy: Policy, moment: Moment, conversation: TestCase) -> Decision:
    """The verdict on the last step. The others are taken to have happened."""
    session = GateSession(policy, conversation.now, conversation.context)
    *earlier, last = conversation.steps
    for step in earlier:
        _happen(session, step)
    if moment == "words":
        return session.check_words(last.answer or "")
    if not last.call:
        return take_step(session, last)
    if moment == "after":
        return _happen(session, last)
    is_over = moment == "done" and policy.out_of_role(session.history_for(), last.call.tool, None)
    return is_over or check_call(session, last, last.call)


def _happen(session: GateSession, step: TestStep) -> Decision:
    if step.call:
        called = Called(**vars(step.call), verdict="allowed", result=step.result, error=step.error)
        return session.record(called)
    if step.answer is not None:
        return session.record(AnswerProposed(text=step.answer, rejected_by=None))
    return take_step(session, step)


def shortened(
    policy: Policy, conversation: TestCase, is_still_good: Callable[[TestCase], bool]
) -> TestCase:
    """Without the steps and the fields that make no difference. Its last step stays."""
    tries_left = min(_MOST_TRIES, _MOST_STEPS // len(conversation.steps))
    for simpler in (_with_fewer_steps, partial(_with_fewer_fields, policy)):
        candidates = simpler(conversation)
        while tries_left and (candidate := next(candidates, None)):
            tries_left -= 1
            if is_still_good(candidate):
                conversation, candidates = candidate, simpler(candidate)
    return conversation


def _with_fewer_steps(conversation: TestCase) -> Iterator[TestCase]:
    *earlier, last = conversation.steps
    size, tried = len(earlier), list[list[TestStep]]()
    while size:
        for start in range(0, len(earlier), size):
            if (kept := earlier[:start] + earlier[start + size :]) not in tried:
                tried.append(kept)
                yield replace(conversation, steps=(*kept, last))
        size //= 2


def _with_fewer_fields(policy: Policy, conversation: TestCase) -> Iterator[TestCase]:
    yield from (replace(conversation, context=c) for c in _smaller(conversation.context))
    steps = conversation.steps
    for step in (step for number, step in enumerate(steps) if step not in steps[:number]):
        simpler = [replace(step, result=result) for result in _smaller(step.result)]
        if call := step.call:
            valid = (a for a in _smaller(call.args) if not policy.argument_error(call.tool, a))
            simpler += (replace(step, call=replace(call, args=args)) for args in valid)
        for new in simpler:
            yield replace(conversation, steps=tuple(new if old == step else old for old in steps))


def _smaller(value: Json) -> Iterator[Json]:
    if isinstance(value, dict):
        yield from ({k: v for k, v in value.items() if k != key} for key in value)
        yield from (value | {key: less} for key in value for less in _smaller(value[key]))
    elif isinstance(value, list) and value:
        yield from (value[: len(value) // 2], value[:-1], value[1:])
        for index, item in enumerate(value[:4]):
            yield from ([*value[:index], less, *value[index + 1 :]] for less in _smaller(item))
