"""The commands that play tasks in a sandbox: probe and evolve."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hdsl.cli import options
from hdsl.cli.inputs import prepare, wait
from hdsl.cli.output import Output, command
from hdsl.diagnostics import InfrastructureError, InputError, write_text

if TYPE_CHECKING:
    from hdsl.api.settings import Settings
    from hdsl.compiler.harness import Harness


@command
@options.harness
@options.probing
@click.option("--split", type=click.Choice(["train", "validation", "test"]), help="Default: all.")
@click.option("--learn", is_flag=True, help="Add what the batch noted to the experience.")
def probe(
    output: Output, file: Path, tasks: Path, split: str | None, learn: bool, **flags: Any
) -> int:
    """Run a harness on tasks in a sandbox, and grade it.

    Example: hdsl probe support.hdsl --tasks tasks.jsonl --model gpt-5
    """
    from hdsl.api import jobs
    from hdsl.cli.views import show_results
    from hdsl.probe.task_file import read_tasks

    harness, settings = prepare(output, file, flags)
    chosen = [t for t in read_tasks(tasks, settings.progress.warn) if split in (None, t.split)]
    if not chosen:
        raise InputError(f"{tasks}: no task is in the `{split}` split")
    results, receipt = wait(jobs.probe(harness, chosen, settings, learn=learn))
    show_results(output, results, receipt)
    counts = {"planned": len(results.episodes), "scored": len(results.scored)}
    episodes = [episode.to_json() for episode in results.episodes]
    output.document(asdict(receipt) | counts | {"metrics": results.metrics, "episodes": episodes})
    return 0 if results.scored else InfrastructureError.exit_status


@command
@options.harness
@click.option("-o", "--output", "new", type=options.PATH, required=True, help="The file to write.")
@options.probing
@click.option("--method", type=click.Choice(["refine"]), default="refine", help="How to search.")
@click.option("--proposer", type=click.Choice(["induce"]), default="induce", help="Who edits.")
@click.option("--seed", type=int, default=0, metavar="N", help="Breaks the proposer's ties.")
@click.option(
    "--max-model-calls", type=click.IntRange(0), metavar="N", help="A cap on the whole run."
)
@options.may_loosen
def evolve(
    output: Output,
    file: Path,
    new: Path,
    tasks: Path,
    method: str,
    proposer: str,
    seed: int,
    may_loosen: tuple[str, ...],
    **flags: Any,
) -> int:
    """Search for edits that help, and keep them only if held-out tasks agree.

    Example: hdsl evolve support.hdsl --tasks tasks.jsonl -o evolved.hdsl --model gpt-5
    """
    from hdsl.api import jobs
    from hdsl.cli.views import show_evolution
    from hdsl.probe.task_file import read_tasks
    from hdsl.syntax.tree import parse_path

    harness, settings = prepare(output, file, flags)
    search = jobs.Search(method, proposer, seed, [parse_path(path) for path in may_loosen])
    listed = read_tasks(tasks, settings.progress.warn)
    _check_target(new, harness, settings)
    evolution, receipt = wait(jobs.evolve(harness, listed, settings, search))
    write_text(new, evolution.harness.text)
    show_evolution(output, evolution, receipt, new)
    output.document(evolution.to_json() | asdict(receipt))
    return 0


def _check_target(new: Path, harness: "Harness", settings: "Settings") -> None:
    """Before the search, which is long and may be paid for."""
    if new.is_dir() or not new.parent.is_dir():
        cause = "it is a folder" if new.is_dir() else "its folder does not exist"
        raise InputError(f"{new}: cannot write it: {cause}")
    files = (source.file for source in harness.plan.sources.values() if source.file)
    if lost := next((file for file in files if not (new.parent / file).exists()), None):
        settings.progress.warn(f"{new} will look for {lost} in its own folder, and it is not there")
