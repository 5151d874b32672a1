"""The commands that run one episode for real: run, chat and resume."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hdsl.api import InfrastructureError, InputError, store_flag
from hdsl.cli import options
from hdsl.cli.options import option
from hdsl.cli.output import Output, command

if TYPE_CHECKING:
    from hdsl.api.run import EpisodeCallbacks, EpisodeResult

_STATUS = {"stopped": 1, "failed": 1, "error": InfrastructureError.exit_status}


def _callbacks(output: Output, *, chatting: bool = False) -> "EpisodeCallbacks":
    from hdsl.api.run import EpisodeCallbacks
    from hdsl.cli.terminal import Person
    from hdsl.cli.views import show_event

    person, is_present = Person(output), chatting or (sys.stdin and sys.stdin.isatty())
    return EpisodeCallbacks(
        approver=person.approve if is_present else None,
        user=person if chatting else None,
        on_event=lambda event: show_event(output, event),
        on_delta=output.arriving,
    )


def _show(
    output: Output,
    file: Path,
    result: "EpisodeResult",
    store: Path,
    *,
    chatting: bool = False,
    masked: bool = False,
) -> int:
    ending = result.trace.ending
    if ending.outcome != "done":
        rule = f" ({ending.rule})" if ending.rule else ""
        output.aside(f"{ending.outcome}{rule}: {ending.reason}", fg="yellow")
    if ending.outcome == "waiting" and masked:
        output.aside("An episode that is stored masked cannot be resumed.")
    elif ending.outcome == "waiting":
        again = f"hdsl resume {file} {result.id} --approve{store_flag(store)}"
        output.aside(f"To go on, with the same model flags: {again}")
    if ending.answer is not None and not (chatting and ending.outcome == "done"):
        output.answer(ending.answer)
    output.document(result.to_json())
    return _STATUS.get(ending.outcome, 0)


@command
@options.harness
@click.argument("request")
@options.episode
def run(output: Output, file: Path, request: str, **flags: Any) -> int:
    """Run one episode. Without --sandbox, the tools run for real.

    Example: hdsl run support.hdsl "Refund 20 on order A1." --state shop.json --model gpt-5
    """
    from hdsl.api.run import run

    result = run(file, lambda: request, _callbacks(output), progress=output, **flags)
    return _show(output, file, result, flags["store"], masked=flags["masked"])


@command
@options.harness
@options.episode
def chat(output: Output, file: Path, **flags: Any) -> int:
    """Talk with an agent. The conversation is one episode, and ends with the input (Ctrl-D).

    Example: hdsl chat support.hdsl --state shop.json --model gpt-5
    """
    from hdsl.api.run import run
    from hdsl.cli.terminal import read_request

    result = run(file, read_request, _callbacks(output, chatting=True), progress=output, **flags)
    return _show(output, file, result, flags["store"], chatting=True)


@command
@options.harness
@click.argument("id")
@option(
    "--approve/--deny", "Allow or refuse the call that is waiting.", default=None, into="approved"
)
@options.model
@options.trust_code
@option(
    "--sandbox", "Needed only if the episode began in a sandbox of your own.", options.SANDBOXES
)
@options.store
def resume(output: Output, file: Path, id: str, approved: bool | None, **flags: Any) -> int:
    """Answer an episode that was left waiting for an approval, and continue it.

    Example: hdsl resume support.hdsl 20260131-090000-1a2b3c --approve --model gpt-5
    """
    from hdsl.api.run import resume

    if approved is None:
        raise InputError("say --approve or --deny")
    result = resume(file, id, approved, _callbacks(output), progress=output, **flags)
    return _show(output, file, result, flags["store"])
