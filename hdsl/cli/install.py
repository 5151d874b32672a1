"""The commands that put the gate into a coding agent, and take it out."""

from dataclasses import asdict
from typing import Any

import click

from hdsl.api import InputError
from hdsl.cli import options
from hdsl.cli.help import named
from hdsl.cli.output import Output, command, plain_command

_agent = click.argument("agent", type=click.Choice(options.AGENTS))


@command
@_agent
@options.harness
@options.context
@options.store
@options.shadow
def install(output: Output, **flags: Any) -> None:
    """Put a harness's gate into a coding agent, for the project in this folder.

    Example: hdsl install codex agent.hdsl
    Example: hdsl install claude agent.hdsl --shadow
    """
    from hdsl.api.install import install

    result = install(progress=output, **flags)
    output.line(f"Wrote {result.file}." if result.changed else f"{result.file} is up to date.")
    output.line(f"{result.next_step}\nThen check it: hdsl doctor")
    output.document(asdict(result))


@command
@_agent
def uninstall(output: Output, agent: str) -> None:
    """Take the gate out of a coding agent, and leave its other settings as they were.

    Example: hdsl uninstall codex
    """
    from hdsl.api.install import uninstall

    file = uninstall(agent)
    output.line(f"Took the gate out of {file}." if file else f"No gate is installed in {agent}.")
    output.document({"file": file, "changed": file is not None})


@plain_command
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def hook(output: Output, arguments: tuple[str, ...]) -> None:
    """Answer one event of a coding agent. Installed hooks fall back on this.

    Example: hdsl hook codex 0123456789abcdef /home/me/project agent.hdsl
    """
    from hdsl.api.hook_client import main as answer_hook

    try:
        answer_hook(list(arguments))
    except (ValueError, LookupError):
        raise InputError("only the hooks that `hdsl install` writes can use this") from None


named("hook", hook, hidden=True).ignore_unknown_options = True
