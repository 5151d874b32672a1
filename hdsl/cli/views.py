"""Results, for people."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hdsl.cli.output import Output
from hdsl.edit.diff import Change, authority
from hdsl.events import Aided, Called, Event, Note
from hdsl.models.notation import spell_call
from hdsl.syntax.tree import spell_path
from hdsl.wire.data import to_text

if TYPE_CHECKING:
    from hdsl.api.session import Receipt
    from hdsl.evolve.evolution import Evolution
    from hdsl.probe.results import Rate, Results

_AUTHORITY_COLOURS = {"same": None, "tighter": "cyan", "unknown": "yellow", "looser": "yellow"}
_MOST_FAILURES = 20
_WIDTH = 160


def _brief(text: str) -> str:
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
        output.aside(f"{_brief(spell_call(event.tool, args))}\n  {_brief(outcome)}", dim=True)
    elif isinstance(event, Note) and event.rule.startswith("model."):
        output.aside(f"warning: {event.text}", fg="yellow")


def show_results(output: Output, results: "Results", receipt: "Receipt") -> None:
    failures = [episode for episode in results.scored if not episode.passed]
    for episode in failures[:_MOST_FAILURES]:
        output.line(_brief(f"FAIL {episode.task.id}: {'; '.join(episode.shortfalls)}"), fg="red")
    if len(failures) > _MOST_FAILURES:
        output.line(f"… and {len(failures) - _MOST_FAILURES} more; --json lists them all")
    notes = (e for episode in results.episodes for e in episode.trace.events if isinstance(e, Note))
    for note in {note.rule: note for note in notes}.values():
        show_event(output, note)
    for error in results.errors[:3]:
        output.aside(f"error: {error}", fg="red")
    _show_rates(output, "", {"": results})
    output.line(
        f"Scored {len(results.scored)} of {len(results.episodes)} episodes. {_cost(receipt)}"
    )


def show_evolution(output: Output, evolution: "Evolution", receipt: "Receipt", new: Path) -> None:
    output.line()
    if evolution.improved:
        show_changes(output, evolution.edits)
    output.line(evolution.verdict)
    if evolution.before.episodes:
        _show_rates(output, "Test", {"before": evolution.before, "after": evolution.after})
    output.line(f"Wrote {new}{'' if evolution.improved else ', unchanged'}. {_cost(receipt)}")


def _show_rates(output: Output, title: str, rows: Mapping[str, "Results"]) -> None:
    margin = max(map(len, [title, *rows]))
    names = ("act", "abstain", "pair", "success")
    output.line()
    output.line(title.ljust(margin) + "".join(n.title().rjust(16) for n in names), bold=True)
    for label, results in rows.items():
        cells = (_percent(results.rates[name]).rjust(16) for name in names)
        output.line(label.ljust(margin) + "".join(cells))
    output.line()


def _percent(rate: "Rate") -> str:
    return "-" if rate.value is None else f"{rate.value:.0%} ({rate.passed}/{rate.of})"


def _cost(receipt: "Receipt") -> str:
    calls = f"{receipt.model_calls} made, {receipt.reused_replies} reused"
    return f"Sandbox: {receipt.sandbox}. Model calls: {calls}."
