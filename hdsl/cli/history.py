"""The commands over what is stored: runs, show, effects, report, prune and memory."""

from pathlib import Path
from typing import Any

import click

from hdsl.api import counted
from hdsl.cli import options
from hdsl.cli.help import group, named
from hdsl.cli.options import option, switch
from hdsl.cli.output import Output, command

_run = click.argument("run", required=False)
_MOST_EPISODES, _MOST_EFFECTS = 60, 10


@command
@option("-n N", "How many. Default: 20.", options.COUNT, default=20, into="--count")
@option("--command NAME", "Only the runs of this command, such as probe.")
@option("--model TEXT", "Only the runs whose model has this in its name.", default="")
@options.store
def runs(output: Output, count: int, command: str | None, model: str, store: Path) -> None:
    """List the stored runs, the latest first.

    Example: hdsl runs
    """
    from hdsl.api.history import runs

    listed = runs(count, store, output, command, model)
    width = max([24, *(len(run["id"]) for run in listed)]) + 2
    output.line(f"{'Run':<{width}}{'Command':<9}{'Passed':>11}{'Calls':>7}  Model", bold=True)
    for run in listed:
        passed = f"{run['passed']}/{run['scored']}" if run["scored"] else "-"
        about = ", ".join(run["models"]) + ("" if run["finished"] else " (unfinished)")
        calls = run["model_calls"]
        output.line(f"{run['id']:<{width}}{run['command']:<9}{passed:>11}{calls:>7}  {about}")
    output.document({"runs": listed})


@command
@_run
@click.argument("task", required=False)
@option("--atif FOLDER", "Write the episodes here, in Harbor's ATIF format.", options.PATH)
@options.store
def show(output: Output, run: str | None, task: str | None, atif: Path | None, store: Path) -> None:
    """Show a run's episodes, or the transcripts of one task. Default: the latest run.

    Example: hdsl show 20260131-090000-1a2b3c refund-1
    """
    from hdsl.api.history import export_atif, show
    from hdsl.cli.views import brief, show_rest

    found = show(run, task, store)
    if atif:
        output.document({"run": found.run.id, "files": export_atif(found, atif)})
        output.line(f"Wrote the episodes of run {found.run.id} to {atif}.")
        return
    output.line(f"Run {found.run.id}: {counted(len(found.episodes), 'episode')}", bold=True)
    for verdict in found.verdicts:
        output.line(verdict)
    in_full = bool(found.task) or len(found.episodes) == 1
    for key, grade in found.episodes if in_full else found.episodes[-_MOST_EPISODES:]:
        mark, why = {True: "pass", False: "FAIL", None: "-"}[grade.passed], grade.shortfalls
        output.line(brief(f"{key.harness[:8]} {mark} {key.task} {'; '.join(why)}"), bold=in_full)
        for kind, text in found.transcript(key) if in_full else ():
            output.line(f"  {kind:<10}" + text.replace("\n", "\n" + " " * 12))
    show_rest(output, 0 if in_full else len(found.episodes) - _MOST_EPISODES)
    output.document(found.to_json())


@command
@_run
@options.store
def effects(output: Output, run: str | None, store: Path) -> None:
    """List what each candidate of a run did, or would have done, to the world. Default: the latest.

    Example: hdsl effects
    """
    from hdsl.api.history import effects
    from hdsl.cli.views import brief, show_rest

    found = effects(run, store)
    output.line(f"Run {found.run.id}{'' if found.counts else ' attempted no write'}.")
    for (harness, model), calls in found.counts.items():
        heading = f"\nHarness {harness} under {model}: {calls.total()} attempted writes"
        output.line(heading, bold=True)
        for (status, effect, call), count in calls.most_common(_MOST_EFFECTS):
            output.line(f"{count:>6} × {status:<11}{effect:<13}{brief(call)}")
        show_rest(output, len(calls) - _MOST_EFFECTS)
    output.document(found.to_json())


@command
@_run
@options.destination("target", "Default: report.html.", default="report.html")
@option("--against RUN", "Show this other run's result for each task beside it.")
@options.store
def report(output: Output, run: str | None, target: Path, against: str | None, store: Path) -> None:
    """Write a run as one HTML file. Default: the latest run.

    Example: hdsl report -o report.html
    """
    from hdsl.api.history import report

    output.document({"run": report(run, target, store, against), "file": target})
    output.line(f"Wrote {target}.")


@command
@click.argument("ids", metavar="[RUN]...", nargs=-1)
@option("--older-than AGE", "Only those idle for this long, like 30d or 12h.", options.Age())
@option("--keep N", "Leave the N that were active last.", click.IntRange(0))
@switch("--waiting", "Also remove those that wait for an approval.")
@switch("--dry-run", "List them, and remove nothing.")
@options.store
def prune(output: Output, ids: tuple[str, ...], store: Path, dry_run: bool, **flags: Any) -> None:
    """Remove stored runs, and give their disk space back. A run in progress is kept.

    Example: hdsl prune --older-than 30d --keep 100
    """
    from hdsl.api.history import prune

    result = prune(store, ids, dry_run=dry_run, **flags)
    removed = counted(len(result.removed), "run")
    if dry_run:
        output.line("\n".join([*result.removed, f"Would remove {removed}."]))
    else:
        output.line(f"Removed {removed}, and freed {result.freed_bytes / 1e6:.1f} MB.")
    if result.going:
        output.line(f"Left {len(result.going)} that are still going.")
    if waiting := len(result.waiting):
        output.line(f"Left {waiting} that wait for an approval; --waiting removes them.")
    output.document(vars(result) | {"dry_run": dry_run})


@command
@options.harness
@options.target
@options.store
def export(output: Output, file: Path, target: Path | None, store: Path) -> None:
    """Write a harness's experience as JSON Lines, for git.

    Example: hdsl memory export support.hdsl -o experience.jsonl
    """
    from hdsl.api.history import export_memory

    entries, text = export_memory(file, target, store, output)
    output.line(f"Wrote {len(entries)} entries to {target}." if target else text.rstrip())
    output.document({"entries": list(map(vars, entries))})


@command
@options.harness
@click.argument("text", type=options.PATH)
@switch("--replace", "Forget the entries that TEXT lacks.", into="replacing")
@options.store
def import_(output: Output, file: Path, text: Path, replacing: bool, store: Path) -> None:
    """Add an export's entries to a harness's experience.

    Example: hdsl memory import support.hdsl experience.jsonl
    """
    from hdsl.api.history import import_memory

    count = import_memory(file, text, replacing, store, output)
    output.line(f"Imported {count} entries.")
    output.document({"imported": count})


memory = group("memory", "Export or import experience.", export, named("import", import_))
