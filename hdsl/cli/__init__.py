"""The command line. A command imports what it needs when it runs, so that `check` starts fast."""

import gc
import os

import click

from hdsl.cli import (
    authoring,
    calibrating,
    editing,
    evolving,
    history,
    logs,
    patching,
    probing,
    remembering,
    reviewing,
    running,
    serving,
    starting,
    training,
    worlds,
)
from hdsl.cli.help import Group

_SECTIONS = {
    "Start": (starting.demo, authoring.init, probing.doctor, starting.completion),
    "Write": (
        editing.check,
        editing.fmt,
        authoring.test,
        authoring.lock,
        authoring.compile,
        serving.lsp,
    ),
    "Run": (running.run, running.chat, running.resume, serving.serve, remembering.memory),
    "Measure": (probing.probe, logs.replay, worlds.world),
    "Improve": (
        evolving.evolve,
        evolving.improve,
        logs.induce,
        calibrating.calibrate,
        training.dataset,
        training.train,
    ),
    "Review": (
        reviewing.diff,
        reviewing.merge,
        patching.apply,
        patching.revert,
        patching.blame,
        reviewing.git,
    ),
    "Stored runs": (history.runs, history.show, history.effects, history.report),
}


@click.group(
    cls=Group,
    sections=_SECTIONS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="hdsl", message="hdsl %(version)s")
@click.option(
    "-C",
    "folder",
    type=click.Path(exists=True, file_okay=False, executable=True),
    metavar="FOLDER",
    help="Work in this folder, where paths start and runs are stored.",
)
def hdsl(folder: str | None) -> None:
    """Harness as code: write an agent's harness, probe it in a sandbox, evolve it by typed edits.

    Exit status: 0 success; 1 a finding; 2 wrong usage or unreadable input; 3 infrastructure.

    Example: hdsl demo
    Example: hdsl init tools.py -o desk.hdsl
    Example: hdsl evolve desk.hdsl --tasks tasks.jsonl -o evolved.hdsl --model gpt-5
    """
    if folder:
        os.chdir(folder)


def main() -> None:
    # A short command would spend a sixth of its time collecting garbage that is not there.
    gc.set_threshold(100_000)
    try:
        hdsl(prog_name="hdsl")
    finally:
        gc.freeze()
