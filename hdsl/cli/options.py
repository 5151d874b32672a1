"""Arguments and flags that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Function = TypeVar("Function", bound=Callable[..., Any])

PATH = click.Path(path_type=Path, readable=False)
SANDBOXES = click.Choice(["auto", "docker", "jail"])

harness = click.argument("file", type=PATH)
harnesses = click.argument("files", nargs=-1, required=True, type=PATH)
context = click.option("--context", type=PATH, help="A JSON object of trusted facts for rules.")
trust_code = click.option(
    "--trust-code", is_flag=True, help="Run the harness's scripts and plugins unconfined."
)
may_loosen = click.option(
    "--may-loosen",
    multiple=True,
    metavar="PATH",
    help="Accept more authority under this path, such as budget.turns. May be repeated.",
)


def _all_of(*options: Callable[[Function], Function]) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def model(function: Function) -> Function:
    return _all_of(
        click.option("--model", metavar="NAME", help="A server's model, or local:REPO_OR_FILE."),
        click.option(
            "--base-url",
            metavar="URL",
            help="An OpenAI-compatible server. Default: OPENAI_BASE_URL, or else OpenAI.",
        ),
        click.option(
            "--api",
            type=click.Choice(["chat", "responses", "text"]),
            help="How to talk to it. Default: the harness's `model.api`.",
        ),
        click.option(
            "--key-env", metavar="NAME", help="Where its key is. Default: OPENAI_API_KEY."
        ),
    )(function)


def episode(function: Function) -> Function:
    return _all_of(
        click.option("--state", type=PATH, help="A JSON object for the tools' `state`."),
        context,
        model,
        click.option("--sandbox", type=SANDBOXES, help="Confine the episode, as a probe does."),
        trust_code,
    )(function)


def probing(function: Function) -> Function:
    return _all_of(
        click.option("--tasks", type=PATH, required=True, help="A JSON Lines file of tasks."),
        model,
        click.option("--user-model", metavar="NAME", help="The model that plays tasks' personas."),
        click.option(
            "--sandbox",
            type=SANDBOXES,
            default="auto",
            help="Default: auto, which is Docker if a daemon answers and otherwise the jail.",
        ),
        click.option(
            "--jobs",
            type=click.IntRange(1, 256),
            metavar="N",
            help="Episodes at once. Default: 4, or 1 with a local model.",
        ),
    )(function)
