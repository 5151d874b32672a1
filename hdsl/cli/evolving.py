"""The command that evolves a harness."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hdsl.cli import options
from hdsl.cli.inputs import prepare, wait
from hdsl.cli.output import Output, command
from hdsl.diagnostics import InputError, write_text

if TYPE_CHECKING:
    from hdsl.api.settings import Settings
    from hdsl.compiler.harness import Harness


@command
@options.harness
@click.option("-o", "--output", "new", type=options.PATH, required=True, help="The file to write.")
@options.probing
@click.option("--method", type=click.Choice(["refine"]), default="refine", help="How to search.")
@click.option("--proposer", type=click.Choice(["induce"]), default="induce", help="Who edits.")
@click.option("--seed", type=int, default=0, metavar="N", help="Breaks the proposer's ties.")
@options.may_loosen
@options.patch_target
def evolve(
    output: Output,
    file: Path,
    new: Path,
    tasks: Path,
    method: str,
    proposer: str,
    seed: int,
    may_loosen: tuple[str, ...],
    dry_run: bool,
    patch_target: Path | None,
    **flags: Any,
) -> int:
    """Search for edits that help, and keep them only if held-out tasks agree.

    Example: hdsl evolve support.hdsl --tasks tasks.jsonl -o evolved.hdsl --model gpt-5
    """
    from hdsl.api import jobs, patching
    from hdsl.cli.scores import show_estimate, show_evolution
    from hdsl.probe.task_file import read_tasks
    from hdsl.syntax.tree import parse_path

    harness, settings = prepare(output, file, flags)
    search = jobs.Search(method, proposer, seed, [parse_path(path) for path in may_loosen])
    listed = read_tasks(tasks, settings.progress.warn)
    if settings.other_models:
        raise InputError("evolution takes one --model")
    if dry_run:
        return show_estimate(output, jobs.foresee([harness], jobs.searched(listed), settings))
    _check_target(new, harness, settings)
    evolution, receipt = wait(jobs.evolve(harness, listed, settings, search))
    write_text(new, evolution.harness.text)
    patch = patching.patch_of_evolution(harness, evolution, receipt.run)
    if patch_target:
        write_text(patch_target, patch.to_text())
    show_evolution(output, evolution, receipt, new)
    return 0


def _check_target(new: Path, harness: "Harness", settings: "Settings") -> None:
    """Before the search, which is long and may be paid for."""
    if new.is_dir() or not new.parent.is_dir():
        cause = "it is a folder" if new.is_dir() else "its folder does not exist"
        raise InputError(f"{new}: cannot write it: {cause}")
    files = (source.file for source in harness.plan.sources.values() if source.file)
    if lost := next((file for file in files if not (new.parent / file).exists()), None):
        settings.progress.warn(f"{new} will look for {lost} in its own folder, and it is not there")
