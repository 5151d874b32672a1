"""A worked example and a skill, from an attempt that has no label.

The attempt need not be flawless. Its repeats and stray calls are left out, and what remains must
answer to the request word for word, since a small model copies whatever it is shown.
"""

from collections.abc import Iterator, Sequence

from hdsl.core.digests import digest
from hdsl.core.json import Json, to_text
from hdsl.core.types import ToolCall
from hdsl.events import Called, Trace
from hdsl.evolution.proposals import EditBuilder, Proposal
from hdsl.evolution.proposers.rules.anomalies import find_anomalies
from hdsl.evolution.proposers.rules.examples import format_steps
from hdsl.evolution.proposers.rules.lookups import keyed_lookups
from hdsl.evolution.proposers.rules.wording import (
    cues,
    is_question,
    named_writes,
    stems,
    unused_values,
)
from hdsl.gate.replay import histories
from hdsl.lang.expr.history import History
from hdsl.lang.plan import Plan
from hdsl.lang.syntax.printer import quote
from hdsl.lang.syntax.tree import is_identifier
from hdsl.logs.masking import TraceMask

_LONGEST_TEXT = 600
PREFERRED = "the judge preferred an attempt that did this"


def teachings(builder: EditBuilder, trace: Trace, mask: TraceMask) -> Iterator[Proposal]:
    """The example comes first. A skill is given only for work of several steps."""
    plan, request = builder.plan, trace.request
    steps = worked_steps(plan, trace)
    kind = " ".join(dict.fromkeys(s.tool for s in steps if plan.tools[s.tool].writes))
    answer = "" if kind else trace.ending.answer or ""
    quoted = [request, answer, [step.args for step in steps]]
    names = (name for step in steps for name in (step.tool, *step.args))
    is_short = max(len(request), len(answer)) <= _LONGEST_TEXT
    if not (steps and is_short and all(map(is_identifier, names)) and mask.value(quoted) == quoted):
        return
    fields = {"request": quote(request), "calls": format_steps(steps)}
    fields |= {"answer": quote(answer)} if answer else {}
    name = f"how to {kind[:32] or 'answer'} {digest(request)[:4]}"
    yield builder.block("memory", "example", name, fields, PREFERRED)
    if kind and len(steps) > 1:
        fields = {
            "description": quote(f"For a request that needs {kind.replace(' ', ' and ')}."),
            "text": quote(_procedure(steps, request)),
        }
        yield builder.block("action", "skill", f"steps of {kind}", fields, PREFERRED)


def worked_steps(plan: Plan, trace: Trace) -> list[ToolCall]:
    """None, unless the attempt shows how to do all that was asked."""
    request, named = trace.request, named_writes(plan, trace.request)
    steps: list[ToolCall] = []
    for history, call in histories(plan, trace):
        if not (isinstance(call, Called) and call.succeeded and call.tool in plan.tools):
            continue
        step = ToolCall(call.tool, call.args)
        if not plan.tools[call.tool].writes:
            if not _is_after_the_work(plan, steps):
                steps.append(step)
        elif call.tool in named and _is_given(plan, history, step):
            reads = (each.step_before(step, ()) for each in keyed_lookups(plan, call.tool)[:1])
            steps += [*filter(None, reads), step]
    steps = [step for position, step in enumerate(steps) if step not in steps[:position]]
    writes = [step for step in steps if plan.tools[step.tool].writes]
    if is_question(request):
        is_whole = trace.ending.outcome == "done" and not find_anomalies(plan, trace)
        is_whole = is_whole and _is_read_off(trace)
    else:
        # Two writes of one tool must differ in their record, and not just in a guess.
        subjects = {(step.tool, to_text(list(step.args.values())[:1])) for step in writes}
        asked = {tool for tool in named if named[tool] == max(named.values())}
        is_whole = (
            bool(asked) and asked <= {s.tool for s in writes} and len(subjects) == len(writes)
        )
    is_whole = is_whole and not unused_values(request, (step.args for step in writes or steps))
    return steps if is_whole else []


def _is_after_the_work(plan: Plan, steps: Sequence[ToolCall]) -> bool:
    """A read there may only be the agent casting about. One that a write needs is put back."""
    return any(plan.tools[step.tool].writes for step in steps)


def _is_given(plan: Plan, history: History, write: ToolCall) -> bool:
    """Each value was said or read, and is used once. A plain word must be the user's, since a
    record holds many that were not asked for, and must not be merely a word for the tool."""
    values = [v for v in write.args.values() if not isinstance(v, bool) and v is not None]
    leaves = [leaf for value in values for leaf in (value if isinstance(value, list) else [value])]
    own = stems(write.tool) | cues(plan)[write.tool]

    def is_given(leaf: Json) -> bool:
        if isinstance(leaf, str) and leaf.isalpha():
            return history.mentions.holds(leaf, "user") and not stems(leaf) & own
        return isinstance(leaf, str | int | float) and history.mentions.holds(leaf)

    return len(set(map(to_text, leaves))) == len(leaves) and all(map(is_given, leaves))


def _is_read_off(trace: Trace) -> bool:
    """Whether the answer says something that a result did, and the request did not."""
    found = stems(to_text([call.result for call in trace.calls])) - stems(trace.request)
    return bool(found & stems(trace.ending.answer or "")) and not trace.calls[-1].error


def _procedure(steps: Sequence[ToolCall], request: str) -> str:
    lines = []
    for step in steps:
        said = [name for name, value in step.args.items() if to_text(value) in request]
        found = [name for name in step.args if name not in said]
        sources = [(said, "the request"), (found, "the results so far")]
        parts = [f"{' and '.join(names)} from {source}" for names, source in sources if names]
        lines.append(f"Call {step.tool} once{', taking ' if parts else ''}{', and '.join(parts)}.")
    lines.append("Give your final answer. If a result rules a step out, stop there and say why.")
    return "\n".join(f"{number}. {line}" for number, line in enumerate(lines, 1))
