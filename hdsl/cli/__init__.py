"""The command line. A command imports what it needs when it runs, so that `check` starts fast."""

import click

from hdsl.cli import editing, running


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="hdsl", message="hdsl %(version)s")
def hdsl() -> None:
    """Harness as code: write an agent's harness, probe it in a sandbox, evolve it by typed edits.

    Exit status: 0 success; 1 a finding; 2 wrong usage or unreadable input; 3 infrastructure.
    """


for command in (
    editing.check,
    editing.fmt,
    editing.diff,
    running.run,
    running.probe,
    running.evolve,
):
    hdsl.add_command(command)


def main() -> None:
    hdsl(prog_name="hdsl")
