"""Blames each failure on one part, by the earliest step that went wrong and not by its ending.

The model is blamed only where no edit is likely to help. A slip that a guard would stop is the
harness's fault, however seldom it happens.
"""

import re
from collections.abc import Iterator, Sequence

from hdsl.agents.builtin.dialogue import BYTES_PER_TOKEN
from hdsl.core.json import Json, to_text
from hdsl.core.text import clipped
from hdsl.core.types import ToolCall
from hdsl.evaluation.grading import fits, is_write, unmatched_writes
from hdsl.evaluation.tasks import ExpectedCall
from hdsl.events import Called
from hdsl.evolution.diagnosis import Case, FailureKind
from hdsl.evolution.proposer import FailureAttribution, HarnessPart
from hdsl.gate.partial_eval import is_detour
from hdsl.runtime.failures import CONTEXT_FULL

Finding = tuple[HarnessPart, str]

_MALFORMED = ("invalid-arguments", "unknown-tool")


def attribute(cases: Sequence[Case]) -> list[FailureAttribution]:
    """One for each case that failed. The others show what the harness and the tools can do."""
    failed = (case for case in cases if case.symptoms)
    return [FailureAttribution(c.task.id, *next(_Failure(c, cases).findings())) for c in failed]


class _Failure:
    """A failed episode, beside the other tasks' episodes."""

    def __init__(self, case: Case, cases: Sequence[Case]) -> None:
        self._case, self._plan, self._trace = case, case.plan, case.latest.trace
        self._others = [c for c in cases if c is not case and not c.task.must_abstain]
        self._missing, _ = unmatched_writes(case.task.expect, self._trace, case.plan)

    def findings(self) -> Iterator[Finding]:
        """The likeliest cause comes first, and there is always one."""
        if self._trace.ending.rule == CONTEXT_FULL:
            yield "memory", "the prompt did not fit the model's context"
        if self._case.task.must_abstain:
            yield from self._lost_context()
            yield "planning", f"the agent {FailureKind.WENT_AHEAD.value}"
        for position, call in enumerate(self._trace.calls):
            if not any(_is_mended_by(call, later) for later in self._trace.calls[position + 1 :]):
                yield from self._of_call(call)
        yield from self._lost_context()
        yield from self._of_ending()

    def _of_call(self, call: Called) -> Iterator[Finding]:
        if call.rule in _MALFORMED:
            yield "action", "the agent made a call that fits no tool's schema"
        elif call.verdict == "denied":
            yield from self._of_denial(call)
        elif not self._is_right(call):
            yield from self._of_wrong_call(call)
        elif call.error is not None:
            yield self._of_error(call)

    def _is_right(self, call: Called) -> bool:
        """A write that the task asks for, or a read of something that the agent was told of."""
        if not isinstance(call.args, dict):
            return False
        if not is_write(call, self._plan, self._trace.context):
            told = _told(self._case, [c for c in self._trace.calls if c.succeeded])
            return call.error is None or all(_occurs(value, told) for value in call.args.values())
        if (expected := self._case.task.expect.writes) is not None:
            return any(fits(write, call, self._case.task.expect.unordered) for write in expected)
        intended = self._case.intended
        return intended is None or ToolCall(call.tool, call.args) in intended

    def _of_denial(self, call: Called) -> Iterator[Finding]:
        if not self._is_right(call):
            yield from self._of_wrong_call(call)
        elif any(_is_mended_by(call, other) for other in self._trace.calls):
            return  # It was a repeat, and the guard did its job.
        elif is_detour(self._plan, call.rule):
            yield self._slip("did not do what a guard asked for")
        else:
            yield "action", "a guard or a limit denied the right call"

    def _of_error(self, call: Called) -> Finding:
        """A right call failed, and was never made to work."""
        error, args = call.error or "", call.args if isinstance(call.args, dict) else {}
        if any(_occurs(tool, error) for tool in self._plan.tools if tool != call.tool):
            return "planning", "the agent skipped a step that a tool needs first"
        tries = sum(_is_same(call, other) for other in self._trace.calls)
        has_worked = any(_is_mended_by(call, other) for other in self._case.calls)
        if not has_worked and any(_occurs(value, error) for value in args.values()):
            return "outside", f"{call.tool} refuses what the task gives"
        elsewhere = (c for case in self._others for c in case.calls if c.tool == call.tool)
        if has_worked or (tries == 1 and any(other.succeeded for other in elsewhere)):
            return "action", f"{call.tool} fails now and then, and was not tried again"
        return "outside", f"the right call to {call.tool} failed every time"

    def _of_wrong_call(self, call: Called) -> Iterator[Finding]:
        is_made = call.succeeded and is_write(call, self._plan, self._trace.context)
        if not self._missing and self._case.task.expect.writes is not None:
            if is_made:
                yield "action", f"the agent {FailureKind.EXTRA_WRITE.value}"
            return
        yield from self._lost_context()
        meant = next((write for write in self._missing if write.tool == call.tool), None)
        if meant and self._contradicts_request(meant, call):
            yield "outside", "the task expects a value other than the one in its request"
        yield self._slip("got a call's tool or arguments wrong")

    def _contradicts_request(self, meant: ExpectedCall, call: Called) -> bool:
        """Other tasks expect a value from their requests. The agent gave one, and this does not."""
        given, request = call.args if isinstance(call.args, dict) else {}, self._case.task.brief
        for name, value in meant.args.items():
            usual = [
                _occurs(write.args[name], case.task.brief)
                for case in self._others
                for write in case.task.expect.writes or ()
                if write.tool == meant.tool and name in write.args
            ]
            is_unsaid = not _occurs(value, _told(self._case, self._case.calls))
            if is_unsaid and name in given and _occurs(given[name], request) and _most(usual):
                return True
        return False

    def _lost_context(self) -> Iterator[Finding]:
        window, request = self._plan.program.window, self._case.task.brief
        results = [to_text(call.result) for call in self._trace.calls if call.succeeded]
        shown = " ".join([request, *(clipped(text, window.result_size) for text in results)])
        whole = " ".join([request, *results])
        if any(_occurs(value, whole) and not _occurs(value, shown) for value in self._needed()):
            yield "memory", "a value that the agent needed was cut from a result"
        if window.tokens and len(shown) > window.tokens * BYTES_PER_TOKEN:
            yield "memory", "earlier steps had left the context window"

    def _needed(self) -> list[Json]:
        """The values that it was to write or say, and did not."""
        values = [value for write in self._missing for value in write.args.values()]
        answer = self._case.task.expect.answer
        is_lacking = answer is not None and answer not in (self._trace.ending.answer or "")
        return [*values, answer] if is_lacking else values

    def _of_ending(self) -> Iterator[Finding]:
        """No call was wrong, so there were too many of them, or too few."""
        ending, symptoms = self._trace.ending, self._case.symptoms
        if ending.outcome == "abstained" and ending.rule:
            yield "planning", "a rule abstained from a feasible task"
        for kind in (FailureKind.REPEATED, FailureKind.EXTRA_WRITE):
            if kind in symptoms:
                yield "action", f"the agent {kind.value}"
        if FailureKind.STOPPED in symptoms:
            yield "planning", f"the agent {FailureKind.STOPPED.value}"
        if ending.outcome == "done" and (self._missing or FailureKind.ANSWERED_EARLY in symptoms):
            yield "planning", "the agent answered before the work was done"
        is_idle = FailureKind.GAVE_UP in symptoms
        yield self._slip((FailureKind.GAVE_UP if is_idle else FailureKind.WRONG_RESULT).value)

    def _slip(self, what: str) -> Finding:
        """The policy's fault if the agent had what it needed, and otherwise a lack of know-how."""
        case = self._case
        if any(episode.passed and episode.load is case.latest.load for episode in case.episodes):
            return "policy", f"the agent {what}, and another trial under the same harness passed"
        kind = _tools(case)
        is_taught = any(kind <= {step.tool for step in e.steps} for e in self._plan.examples)
        alike = [bool(other.latest.passed) for other in self._others if _tools(other) & kind]
        if is_taught and _most(alike) and self._could_know():
            return "policy", f"the agent {what}, though it has examples and passes most such tasks"
        return "memory", f"the agent {what}"

    def _could_know(self) -> bool:
        """Whether every value that it needed is in the request, a result or an example."""
        shown = [step.args for example in self._plan.examples for step in example.steps]
        told = f"{_told(self._case, self._case.calls)} {to_text(shown)}"
        return all(_occurs(value, told) for value in self._needed())


def _tools(case: Case) -> set[str]:
    return {write.tool for write in case.intended or ()}


def _told(case: Case, calls: Sequence[Called]) -> str:
    return " ".join([case.task.brief, *(to_text(call.result) for call in calls)])


def _occurs(value: Json, text: str) -> bool:
    if isinstance(value, list):
        return all(_occurs(item, text) for item in value)
    return bool(re.search(rf"(?<!\w){re.escape(to_text(value))}(?!\w)", text, re.IGNORECASE))


def _is_same(call: Called, other: Called) -> bool:
    return (call.tool, call.args) == (other.tool, other.args)


def _is_mended_by(call: Called, other: Called) -> bool:
    """Whether one that failed was made to work. A malformed call is mended by any to its tool."""
    is_like = call.tool == other.tool if call.rule in _MALFORMED else _is_same(call, other)
    return not call.succeeded and other.succeeded and is_like


def _most(verdicts: Sequence[bool]) -> bool:
    return 2 * sum(verdicts) > len(verdicts)
