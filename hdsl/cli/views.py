"""Changes and events, for people."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from hdsl.api import counted, display
from hdsl.cli.output import Output

if TYPE_CHECKING:
    from hdsl.api.demo import Preview
    from hdsl.api.diff import DiffResult

_AUTHORITY_COLOURS = {"same": None, "tighter": "cyan", "unknown": "yellow", "looser": "yellow"}
_WIDTH = 160
_SPEAKING_TOOLS = ("abstain", "ask_user", "review")


def brief(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _WIDTH else f"{line[: _WIDTH - 1]}…"


def show_rest(output: Output, hidden: int) -> None:
    if hidden > 0:
        output.line(f"… and {hidden} more; --json lists them all")


def show_changes(
    output: Output,
    changes: Sequence[tuple[display.Change, str]],
    forbids: Mapping[tuple[str, ...], str] | None = None,
    *,
    folds: bool = False,
) -> None:
    """Each with the reason for it and an example of what it forbids, where those are known.

    If it `folds`, one new worked example stands for them all."""
    folded = [c for c, _ in changes if folds and display.words.is_new_example(c.op, c.new)]
    for topic, heading in display.words.HEADINGS.items():
        if chosen := [(change, why) for change, why in changes if change.topic == topic]:
            output.line(heading, underline=True)
        for change, why in chosen:
            if change in folded:
                continue
            colour = _AUTHORITY_COLOURS[change.authority]
            title = f"{display.words.title(change)} [{change.authority}]"
            output.line(f"{title}  # {why}" if why else title, fg=colour, bold=True)
            for mark, line in display.words.body(change):
                output.line(f"  {mark} {line}", fg={"-": "red", "+": "green"}.get(mark))
            if remark := display.words.remark(change):
                output.line(f"  {remark}.", fg="yellow")
            if forbids and change.path in forbids:
                output.line(f"  It also forbids {forbids[change.path]}.", fg="yellow")
        if own := [change for change in folded if change.topic == topic]:
            output.line(f"add {counted(len(own), 'worked example')}, such as", bold=True)
            for mark, line in display.words.body(own[0]):
                output.line(f"  {mark} {line}", fg="green")
        if chosen:
            output.line()
    bare = [change for change, _ in changes]
    output.line(f"Authority: {display.authority(bare)}" if changes else "No changes.")
    if warning := display.words.unproved(bare):
        output.line(warning, fg="yellow")


def show_preview(output: Output, preview: "Preview") -> None:
    output.line(
        "A guard is a few lines in a harness. hdsl proves that this one allows nothing new:"
    )
    for change in preview.added:
        for mark, line in display.words.body(change):
            output.line(f"  {mark} {line}", fg="green")
        output.line(f"  Authority: {change.authority}", fg=_AUTHORITY_COLOURS[change.authority])
    output.line("\nThe gate judges every call before it runs:")
    for step, decision in preview.steps:
        call = step.call and display.format_call(step.call.tool, step.call.args)
        if decision.verdict != "allow":
            output.line(f"  {call}: denied by {decision.rule}. {decision.say}", fg="red")
        else:
            result = f" → {display.to_text(step.result)}" if step.result else ""
            output.line(f"  {call}: allowed{result}")
    for change in preview.removed:
        output.line(f"\nA pull request that removed it would be marked `{change.authority}`.")
        output.line(f"  {display.words.remark(change)}.", fg="yellow")


def invariant_lines(result: "DiffResult") -> list[str]:
    lines = []
    for invariant in result.invariants:
        lines.append(f"The {str(invariant).removeprefix('the ')}.")
        if invariant.test:
            lines.append(invariant.test)
    if result.excused:
        lines += (f"No --may-loosen excuses this change, since {risk}." for risk in result.risks)
    return lines


def show_diff(output: Output, result: "DiffResult") -> None:
    show_changes(output, [(change, "") for change in result.changes])
    for line in invariant_lines(result):
        output.line(line)
    output.document(result.to_json())


def show_event(output: Output, event: display.Event) -> None:
    if event.type == "call" or event.type == "aid":
        is_builtin = event.type == "aid" or event.rule == "unknown-tool"
        if is_builtin and event.error and event.tool.rstrip("_") in _SPEAKING_TOOLS:
            # Its arguments, which the error may quote, are words that no check has passed.
            output.aside(f"{event.tool}(…)\n  it did not go through", dim=True)
            return
        outcome = display.to_text(event.result) if event.error is None else f"error: {event.error}"
        if event.type == "call" and event.verdict == "denied":
            outcome = f"denied by {event.rule}: {event.error}"
        output.aside(f"{brief(display.format_event(event))}\n  {brief(outcome)}", dim=True)
    elif event.type == "note" and event.rule.startswith("model."):
        output.warn(event.text)
