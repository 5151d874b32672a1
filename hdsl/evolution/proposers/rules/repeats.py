"""Guards against making the same call twice. A limit on calls would forbid a second request too."""

from collections.abc import Iterator, Sequence

from hdsl.core.text import counted
from hdsl.evolution.diagnosis import Case, FailureKind, repeated_tools
from hdsl.evolution.proposals import EditBuilder, Proposal, format_tools
from hdsl.evolution.proposers.rules.tool_agnostic_rules import EVERY_WRITE
from hdsl.lang.expr.values import frozen
from hdsl.lang.syntax.printer import quote

_NOT_SINCE = "not any(call.args == args and call.index > since for call in calls(tool))"
USER_SPOKE = "messages[-1].index"
LAST_CHANGE = f"max({USER_SPOKE}, default(last(writes()).index, 0))"


def no_repeats(builder: EditBuilder, cases: Sequence[Case]) -> Iterator[Proposal]:
    plan, needed = builder.plan, set().union(*map(rightly_repeated, cases))
    failed = [case for case in cases if case.symptoms]
    known = (tool for case in cases for tool in case.plan.tools.values())
    reads = {tool.name for tool in known if not tool.writes}
    writing = [case for case in failed if _repeated(case) - reads - needed]
    if writing:
        tools = [name for name in plan.tools if name not in reads | needed]
        why = f"{counted(len(writing), 'failed episode')} made the same write twice"
        is_general = plan.task_tools and not needed
        yield from no_repeated_write(builder, None if is_general else tools, why)
    # A needless read does harm only by using up the budget.
    stopped = (case for case in failed if FailureKind.STOPPED in case.symptoms)
    looping = [_repeated(case) & reads - needed for case in stopped]
    if tools := sorted(set().union(*looping)):
        why = f"{counted(sum(map(bool, looping)), 'failed episode')} hit a limit, reading the same"
        if set(tools) <= plan.tools.keys():
            yield from no_repeated_read(builder, tools, why)
        elif not needed:
            yield from no_repeated_read(builder, None, why)


def no_repeated_write(
    builder: EditBuilder, tools: Sequence[str] | None, why: str
) -> Iterator[Proposal]:
    """A guard on `tools` or, if there are none, on every write."""
    covered = {"on": format_tools(tools)} if tools else {"effect": EVERY_WRITE}
    say = "That is done already. Go on, or give your final answer."
    yield from _guard(builder, "no repeated write", covered, USER_SPOKE, say, why)


def no_repeated_read(
    builder: EditBuilder, tools: Sequence[str] | None, why: str
) -> Iterator[Proposal]:
    """A guard on `tools` or, if there are none, on every read."""
    covered = {"on": format_tools(tools)} if tools else {"effect": "read"}
    say = "You have that result already, and nothing has changed. Take the next step."
    yield from _guard(builder, "no repeated read", covered, LAST_CHANGE, say, why)


def _guard(
    builder: EditBuilder, name: str, covered: dict[str, str], since: str, say: str, why: str
) -> Iterator[Proposal]:
    let = builder.variable("since", ())
    require = _NOT_SINCE.replace("since", let)
    if not builder.already_requires(require, {let: since}):
        fields = covered | {f"let {let}": since, "require": require, "say": quote(say)}
        yield builder.block("guardrails", "guard", name, fields, why)


def _repeated(case: Case) -> set[str]:
    return repeated_tools(call for call in case.latest.trace.calls if call.succeeded)


def rightly_repeated(case: Case) -> set[str]:
    """The tools that every known solution of a task calls twice in the same way, like a toggle."""
    if case.task.must_abstain:
        return set()
    passes = [repeated_tools(e.trace.calls) for e in case.episodes if e.passed]
    listed = [(step.tool, frozen(step.args)) for step in case.task.trajectory or ()]
    expected = [(step.tool, frozen(step.args)) for step in case.task.expect.writes or ()]
    given = {step[0] for steps in (listed, expected) for step in steps if steps.count(step) > 1}
    has_trajectory = case.task.trajectory is not None
    return given | (set.intersection(*passes) if passes and not has_trajectory else set())
