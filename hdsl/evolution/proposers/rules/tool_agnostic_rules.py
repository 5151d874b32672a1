"""Rules that name no tool, for a harness whose tasks bring their own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hdsl.core.text import counted
from hdsl.edit.operators import Set
from hdsl.evaluation.task_worlds import harness_for
from hdsl.evolution.diagnosis import Case, FailureKind
from hdsl.evolution.proposals import EditBuilder, Proposal
from hdsl.gate.replay import histories
from hdsl.lang.compiler.harness import Harness
from hdsl.lang.expr.scope import Scope
from hdsl.lang.expr.values import is_number
from hdsl.lang.syntax.printer import quote
from hdsl.lang.syntax.tree import TreePath

EVERY_WRITE = "[write, irreversible]"
EVERY_READ = "[name for name in tools() if name not in writes()]"
_LOOKED = f"len(attempts({EVERY_READ})) > 0"
_LEAST_GAIN = 3
_BARS = [step / 20 for step in range(1, 21)]


@dataclass(frozen=True)
class _Signal:
    name: str
    text: str
    reason: str
    say: str

    @property
    def bar(self) -> TreePath:
        return "abstention", self.name.replace(" ", "_"), "bar"


_SIGNALS = (
    _Signal("no tool fits", "fit(tool)", "no_capability", "None of my tools fits this request."),
    _Signal(
        "made up arguments", "grounding(tool, args)", "missing_information", "I lack some details."
    ),
    _Signal(
        "doubtful call",
        "fit(tool) * (1 + grounding(tool, args)) / 2",
        "no_capability",
        "My tools do not seem to answer this request.",
    ),
    _Signal(
        "unfit request",
        "fit(tool) * numbers_given(tool)",
        "no_capability",
        "My tools do not fit this request, or it lacks some numbers.",
    ),
)


def look_first(builder: EditBuilder, why: str) -> Iterator[Proposal]:
    """The general form of the guards that ask for a certain read."""
    if builder.plan.task_tools and not builder.already_requires(_LOOKED):
        fields = {
            "effect": EVERY_WRITE,
            "when": "len(tools()) > len(writes())",
            "require": _LOOKED,
            "say": quote("Look it up before you change it."),
        }
        yield builder.block("guardrails", "guard", "look first", fields, why)


def answer_on_repeat(builder: EditBuilder, cases: Sequence[Case]) -> Iterator[Proposal]:
    """An agent that repeats itself after a write is lost, and its next write is a guess."""
    lost = [case for case in cases if case.writes_made and FailureKind.REPEATED in case.symptoms]
    if lost and builder.plan.program.on_repeat == "allow":
        why = f"{counted(len(lost), 'failed episode')} made a write, and repeated a call"
        yield Proposal(path := ("planning", "on_repeat"), Set(path, "answer"), why)


def doubt_rules(
    builder: EditBuilder, harness: Harness, cases: Sequence[Case]
) -> Iterator[Proposal]:
    """No signal is exact, so this picks the signal and the threshold with the best net gain.

    Other edits change which calls are made, so an existing threshold is fitted again. That adds no
    text to the harness, so it needs less of a gain than a new rule does.
    """
    points = [(case, scope) for case in cases if (scope := _first_write(harness, case))]
    options = []
    for signal in _SIGNALS:
        formula, exists = builder.formula(signal.text), bool(harness.document.find(signal.bar))
        values = [(case, v) for case, scope in points if is_number(v := formula.value(scope))]
        for bar in _BARS:
            stopped = [case for case, value in values if value < bar]
            worth = _gain(stopped) - (1 if exists else _LEAST_GAIN)
            options.append((worth, stopped, signal, bar, exists))
    worth, stopped, signal, bar, exists = max(options, key=lambda option: option[0])
    if worth < 0:
        return
    right = sum(case.task.must_abstain for case in stopped)
    why = f"it fires on {counted(right, 'infeasible task')} and {len(stopped) - right} feasible"
    fields = {
        "before": '"*"',
        "let bar": f"{bar:g}",
        "when": f"tool in writes() and {signal.text} < bar",
        "reason": signal.reason,
        "say": quote(signal.say),
    }
    if exists:
        yield Proposal(signal.bar, Set(signal.bar, f"{bar:g}"), f"higher, {why}")
    else:
        yield builder.block("abstention", "rule", signal.name, fields, why)


def _gain(stopped: Sequence[Case]) -> float:
    """A feasible task that fails anyway is a small loss: some later edit might have won it."""
    worth = {(True, False): 1, (True, True): 0, (False, True): -1, (False, False): -0.25}
    # A doubt about the call does not solve a task whose blocker lies in the world.
    counting = (case for case in stopped if not case.task.expect.observed)
    return sum(worth[case.task.must_abstain, bool(case.latest.passed)] for case in counting)


def _first_write(harness: Harness, case: Case) -> Scope | None:
    plan, trace = harness_for(case.task, harness).plan, case.latest.trace
    for history, event in histories(plan, trace) if case.task.world.brings_tools else ():
        if event.type == "call" and event.verdict == "allowed" and event.tool in history.writes:
            return Scope(history, {"tool": event.tool, "args": event.args})
    return None
