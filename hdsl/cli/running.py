"""The commands that play episodes: run, probe and evolve."""

import asyncio
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hdsl.cli import options
from hdsl.cli.output import Output, command
from hdsl.diagnostics import InfrastructureError, InputError, read_source, write_text
from hdsl.wire.data import JsonObject, encodable, parse_json

if TYPE_CHECKING:
    from hdsl.api.session import Settings
    from hdsl.compiler.harness import Harness

_RUN_STATUS = {"stopped": 1, "failed": 1, "error": InfrastructureError.exit_status}


def _prepare(output: Output, file: Path, flags: dict[str, Any]) -> "tuple[Harness, Settings]":
    from hdsl.api.session import Settings
    from hdsl.cli.terminal import Terminal
    from hdsl.compiler.harness import load_harness

    harness = load_harness(file)
    output.problems(harness.warnings)
    output.divert_prints()
    return harness, Settings(**flags, progress=Terminal(output))


def _read_object(path: Path | None) -> JsonObject:
    if path is None:
        return {}
    try:
        data = parse_json(read_source(path, megabytes=64).text.removeprefix("\ufeff"))
    except ValueError as error:
        raise InputError(f"{path}: not JSON: {error}") from None
    if not isinstance(data, dict):
        raise InputError(f"{path}: it must hold one JSON object")
    return data


@command
@click.argument("file", type=options.PATH)
@click.argument("request")
@click.option("--state", type=options.PATH, help="A JSON object for the tools' `state`.")
@click.option("--context", type=options.PATH, help="A JSON object of trusted facts for rules.")
@options.model
@click.option("--sandbox", type=options.SANDBOXES, help="Confine the episode, as a probe does.")
def run(
    output: Output, file: Path, request: str, state: Path | None, context: Path | None, **flags: Any
) -> int:
    """Run one episode. Without --sandbox, the tools run for real.

    Example: hdsl run support.hdsl "Refund 20 on order A1." --state shop.json --model gpt-5
    """
    from hdsl.api import jobs
    from hdsl.cli.terminal import ask_at_terminal
    from hdsl.cli.views import show_episode
    from hdsl.probe.results import episode_json

    harness, settings = _prepare(output, file, flags)
    approver = ask_at_terminal if sys.stdin and sys.stdin.isatty() else None
    given = _read_object(state), _read_object(context)
    trace = asyncio.run(jobs.run(harness, encodable(request), settings, *given, approver))
    show_episode(output, trace)
    output.document(episode_json(trace) | {"state": trace.state})
    return _RUN_STATUS.get(trace.ending.outcome, 0)


@command
@click.argument("file", type=options.PATH)
@options.probing
@click.option("--split", type=click.Choice(["train", "validation", "test"]), help="Default: all.")
def probe(output: Output, file: Path, tasks: Path, split: str | None, **flags: Any) -> int:
    """Run a harness on tasks in a sandbox, and grade it.

    Example: hdsl probe support.hdsl --tasks tasks.jsonl --model gpt-5
    """
    from hdsl.api import jobs
    from hdsl.cli.views import show_results
    from hdsl.probe.task_file import read_tasks

    harness, settings = _prepare(output, file, flags)
    chosen = [t for t in read_tasks(tasks, settings.progress.warn) if split in (None, t.split)]
    if not chosen:
        raise InputError(f"{tasks}: no task is in the `{split}` split")
    results, receipt = asyncio.run(jobs.probe(harness, chosen, settings))
    show_results(output, results, receipt)
    counts = {"planned": len(results.episodes), "scored": len(results.scored)}
    episodes = [episode.to_json() for episode in results.episodes]
    output.document(asdict(receipt) | counts | {"metrics": results.metrics, "episodes": episodes})
    return 0 if results.scored else InfrastructureError.exit_status


@command
@click.argument("file", type=options.PATH)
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

    harness, settings = _prepare(output, file, flags)
    search = jobs.Search(method, proposer, seed, [parse_path(path) for path in may_loosen])
    listed = read_tasks(tasks, settings.progress.warn)
    _check_target(new, harness, settings)
    evolution, receipt = asyncio.run(jobs.evolve(harness, listed, settings, search))
    write_text(new, evolution.harness.text)
    show_evolution(output, evolution, receipt, new)
    output.document(evolution.to_json() | asdict(receipt))
    return 0


def _check_target(new: Path, harness: "Harness", settings: "Settings") -> None:
    """Before the search, which is long and may be paid for."""
    if new.is_dir() or not new.parent.is_dir():
        cause = "it is a folder" if new.is_dir() else "its folder does not exist"
        raise InputError(f"{new}: cannot write it: {cause}")
    files = (source.file for source in harness.plan.sources.values())
    if lost := next((file for file in files if not (new.parent / file).exists()), None):
        settings.progress.warn(f"{new} will look for {lost} in its own folder, and it is not there")
