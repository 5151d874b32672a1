"""The command line. A command imports what it needs when it runs, so that `check` starts fast."""

import gc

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
    training,
    worlds,
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="hdsl", message="hdsl %(version)s")
def hdsl() -> None:
    """Harness as code: write an agent's harness, probe it in a sandbox, evolve it by typed edits.

    Exit status: 0 success; 1 a finding; 2 wrong usage or unreadable input; 3 infrastructure.
    """


for command in (
    *(
        authoring.init,
        editing.check,
        editing.fmt,
        authoring.test,
        authoring.lock,
        authoring.compile,
    ),
    *(running.run, running.chat, running.resume, serving.serve, serving.lsp, remembering.memory),
    *(
        probing.probe,
        probing.doctor,
        evolving.evolve,
        evolving.improve,
        worlds.world,
        calibrating.calibrate,
        logs.replay,
        logs.induce,
    ),
    *(
        reviewing.diff,
        reviewing.merge,
        reviewing.git,
        patching.apply,
        patching.revert,
        patching.blame,
    ),
    *(training.dataset, training.train),
    *(history.runs, history.show, history.effects, history.report),
):
    hdsl.add_command(command)


def main() -> None:
    # A short command would spend a sixth of its time collecting garbage that is not there.
    gc.set_threshold(100_000)
    try:
        hdsl(prog_name="hdsl")
    finally:
        gc.freeze()
