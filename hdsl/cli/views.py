"""Changes and events, for people."""

from collections.abc import Sequence

from hdsl.cli.output import Output
from hdsl.edit.diff import Change, authority
from hdsl.events import Aided, Called, Event, Note
from hdsl.models.notation import spell_call
from hdsl.syntax.tree import spell_path
from hdsl.wire.data import to_text

_AUTHORITY_COLOURS = {"same": None, "tighter": "cyan", "unknown": "yellow", "looser": "yellow"}
_WIDTH = 160


def brief(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _WIDTH else f"{line[: _WIDTH - 1]}…"


def show_changes(output: Output, changes: Sequence[tuple[Change, str]]) -> None:
    for change, why in changes:
        heading = f"{change.op} {spell_path(change.path)} [{change.authority}]"
        output.line(
            heading + (why and f"  # {why}"), fg=_AUTHORITY_COLOURS[change.authority], bold=True
        )
        for text, mark, colour in ((change.old, "-", "red"), (change.new, "+", "green")):
            for line in text.split("\n") if text else ():
                output.line(f"  {mark} {line}", fg=colour)
    verdict = authority([change for change, _ in changes])
    output.line(f"\nAuthority: {verdict}" if changes else "No changes.")


def show_event(output: Output, event: Event) -> None:
    if isinstance(event, Called | Aided):
        args = event.args if isinstance(event.args, dict) else {"text": event.args}
        outcome = to_text(event.result) if event.error is None else f"error: {event.error}"
        if isinstance(event, Called) and event.verdict == "denied":
            outcome = f"denied by {event.rule}: {event.error}"
        output.aside(f"{brief(spell_call(event.tool, args))}\n  {brief(outcome)}", dim=True)
    elif isinstance(event, Note) and event.rule.startswith("model."):
        output.aside(f"warning: {event.text}", fg="yellow")
