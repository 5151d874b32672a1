"""Arguments and flags that several commands share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from hdsl.api import STORE, registry

Decorator = Callable[[Callable[..., Any]], Any]
_NUMBER = r"\d*\.?\d+"


class _Target(click.Path):
    """A file to write. It is checked before the work, which may be long and paid for."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        path = Path(value)
        if path.is_dir() or not path.parent.is_dir():
            cause = "it is a folder" if path.is_dir() else "its folder does not exist"
            self.fail(f"{path}: cannot write it: {cause}", param, ctx)
        return path


class Extension(click.Choice[str]):
    """A built-in name. Any other is left for the registry to find."""

    def __init__(self, *names: str) -> None:
        super().__init__(names)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return str(value)

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return f"[{'|'.join(self.choices)}|MODULE:OBJECT]"


class _Pattern(click.ParamType[Any]):
    """A value that fits a regular expression."""

    pattern: str

    def parts(self, value: str, param: click.Parameter | None) -> re.Match[str]:
        match = re.fullmatch(self.pattern, value)
        return match or self.fail(f"{value!r} is not {self.name}", param)


class Duration(_Pattern):
    """A length of time, as seconds. A bare number is seconds too."""

    name, pattern = "a duration like 90s, 30m, 12h, 7d or 2w", rf"({_NUMBER})([smhdw]?)"

    def convert(self, value: str, param: click.Parameter | None, ctx: object) -> float:
        amount, unit = self.parts(value, param).groups()
        return float(amount) * {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}[unit or "s"]


class Age(Duration):
    """It needs its unit, since a bare number could be meant as days."""

    pattern = rf"({_NUMBER})([smhdw])"


class ModelPrice(_Pattern):
    """A model's name, with its prices."""

    name = "MODEL=INPUT,OUTPUT[,CACHED[,WRITTEN]]"
    pattern = rf"(.+)=({_NUMBER}(?:, ?{_NUMBER}){{1,3}})"

    def convert(
        self, value: str, param: click.Parameter | None, ctx: object
    ) -> tuple[str, tuple[float, ...]]:
        model, prices = self.parts(value, param).groups()
        return model, tuple(map(float, prices.split(",")))


class Header(click.ParamType[Any]):
    """An HTTP header. Its errors do not quote it, since it may hold a key."""

    name = "NAME:VALUE"

    def convert(self, value: str, param: click.Parameter | None, ctx: object) -> tuple[str, str]:
        name, colon, text = value.partition(":")
        return (name.strip(), text.strip()) if colon else self.fail("write 'NAME: VALUE'", param)


class Threshold(_Pattern):
    """A metric, with the least share that it must reach."""

    name, pattern = "[METRIC=]SHARE", rf"(?:(success|act|abstain|pair)=)?({_NUMBER})(%?)"

    def convert(self, value: str, param: click.Parameter | None, ctx: object) -> tuple[str, float]:
        metric, amount, percent = self.parts(value, param).groups()
        if (share := float(amount) / (100 if percent else 1)) > 1:
            self.fail(f"{value!r} is above 1; write 0.8 or 80%", param)
        return metric or "success", share


def option(usage: str, help: str, kind: Any = None, into: str = "", **settings: Any) -> Decorator:
    """`usage` is as `--help` shows it, like `--jobs N`. `into` renames its parameter."""
    name, _, metavar = usage.partition(" ")
    names = (name, into) if into else (name,)
    return click.option(*names, help=help, type=kind, metavar=metavar or None, **settings)


def switch(name: str, help: str, into: str = "") -> Decorator:
    return option(name, help, into=into, is_flag=True)


def destination(name: str, help: str, **settings: Any) -> Decorator:
    return click.option("-o", "--output", name, help=help, **{"type": TARGET, **settings})


def output_folder(help: str, **settings: Any) -> Decorator:
    return destination("folder", help, type=PATH, metavar="FOLDER", **settings)


def all_of(*options: Decorator) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Any:
        for each in reversed(options):
            function = each(function)
        return function

    return decorate


def _only_one(context: click.Context, _: click.Parameter, names: tuple[str, ...]) -> str | None:
    """Since some commands compare several, taking the last would mislead."""
    if len(set(names)) > 1:
        raise click.UsageError(f"{context.command_path} takes one --model")
    return names[0] if names else None


def _first(context: click.Context, _: click.Parameter, names: tuple[str, ...]) -> str | None:
    distinct = list(dict.fromkeys(names))
    context.params["other_models"] = distinct[1:]
    return distinct[0] if distinct else None


PATH, TARGET = click.Path(path_type=Path, readable=False), _Target()
COUNT, _LIMIT = click.IntRange(1), click.IntRange(0)
WORD_OR_PATH = click.Path(readable=False)
"""It stays text, but a shell completes it as a file."""
AGENTS = ("codex", "claude", "opencode", "mini")
SANDBOXES = Extension("auto", *registry.SANDBOXES.built_in)

_APIS = click.Choice(["chat", "responses", "messages", "text"])
_MODEL = "A server's model, local:REPO_OR_FILE, or python:MODULE:OBJECT."

keep_files = option(
    "--keep-files FOLDER", "Write the files that were changed in the sandbox here.", PATH
)
target = destination("target", "Default: standard output.")
new = destination("new", "The file to write.", required=True)
patch = click.option(
    "--write-patch",
    "--patch",
    "patch",
    type=TARGET,
    help="Write the edits and their evidence here.",
)
harness = click.argument("file", type=PATH)
harnesses = click.argument("files", nargs=-1, required=True, type=PATH)
tasks = option(
    "--tasks", "A JSON Lines file of tasks, or a folder in Harbor's layout.", PATH, required=True
)
trials = option("--trials N", "Episodes for each task. Default: 1.", COUNT, default=1)
seed = option("--seed N", "The seed for every random choice. Default: 0.", int, default=0)
state = option("--state", "A JSON object for the tools' `state`.", PATH)
context = option("--context", "A JSON object of trusted facts for rules.", PATH)
store = option(
    "--store FOLDER",
    f"Where runs and experience are kept. Default: {STORE}.",
    click.Path(path_type=Path, file_okay=False, readable=False),
    default=STORE,
)
listening = all_of(
    option("--host HOST", "Default: 127.0.0.1. Any but loopback needs a token."),
    option(
        "--token-env NAME",
        "The variable with the token that clients must send. Default: HDSL_TOKEN.",
    ),
)
trust_code = switch("--trust-code", "Run the harness's scripts and plugins unconfined.")
masked = switch("--masked", "Store and log the episode with the harness's redactions applied.")
shadow = switch("--shadow", "Stop nothing, and store what the gate would have stopped.")
may_loosen = option(
    "--may-loosen PATH",
    "Accept more authority under this path, such as budget.turns. May be repeated.",
    multiple=True,
)
_server = all_of(
    option("--base-url URL", "The model's server. Default: OpenAI, or Anthropic for claude-…."),
    option("--api", "How to talk to it. Default: the harness's `model.api`.", _APIS),
    option(
        "--key-env NAME", "The variable with its key. Default: OPENAI_API_KEY or ANTHROPIC_API_KEY."
    ),
    option(
        "--header",
        "Send this with every request. May be repeated.",
        Header(),
        multiple=True,
        callback=lambda _, __, given: dict(given),
        into="headers",
    ),
)
model = all_of(option("--model NAME", _MODEL, multiple=True, callback=_only_one), _server)
episode = all_of(
    state,
    context,
    model,
    option("--sandbox", "Confine the episode, as a probe does.", SANDBOXES),
    trust_code,
    keep_files,
    store,
    masked,
    shadow,
    option("--record", "Add the calls to a source's `recording` file.", TARGET),
)
proposer_context = option(
    "--proposer-context TOKENS",
    "The context size of the model that proposes, if its server does not tell.",
    COUNT,
)
proposer = all_of(
    option(
        "--proposer",
        "Who proposes. Default: induce (no model), or model with --proposer-model.",
        Extension(*registry.PROPOSERS.built_in),
    ),
    option("--proposer-model NAME", "Default: the agent's model."),
    option("--proposer-base-url URL", "Default: --base-url."),
    option("--proposer-api", "How to talk to that server. Default: chat.", _APIS),
    option("--proposer-key-env NAME", "The environment variable with that server's key."),
    proposer_context,
    seed,
)
budget = all_of(
    option("--max-model-calls N", "The most model calls for the whole run.", _LIMIT),
    option("--max-tokens N", "The most tokens for the whole run.", _LIMIT),
    option("--max-cost MONEY", "The most that the whole run may cost.", click.FloatRange(0, 1e15)),
    option("--max-time DURATION", "Stop after this long, like 90s or 2h.", Duration()),
    option(
        "--price",
        "The price of a million tokens, if the harness has none. May be repeated.",
        ModelPrice(),
        multiple=True,
        callback=lambda _, __, given: dict(given),
        into="prices",
    ),
)
_sandboxed_run = all_of(
    option("--user-model NAME", "The model that plays tasks' personas."),
    option(
        "--sandbox",
        "Default: auto, which is Docker if a daemon answers and otherwise the jail.",
        SANDBOXES,
        default="auto",
    ),
    option("--jobs N", "Episodes at once. Default: 4.", COUNT),
    option(
        "--executor",
        "Where episodes run. Default: local.",
        click.Choice(["local", "ray"]),
        default="local",
    ),
    budget,
    store,
    switch("--resume", "Continue the same command's last run, reusing its model replies."),
)
probing = all_of(
    tasks,
    switch("--grader-network", "Let graders and tests download. The agent never can."),
    trials,
    switch("--dry-run", "Estimate the cost, and run nothing."),
    option("--model NAME", f"{_MODEL} May be repeated.", multiple=True, callback=_first),
    _server,
    _sandboxed_run,
)
sandboxed = all_of(model, _sandboxed_run)
