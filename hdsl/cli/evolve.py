"""The commands that fit a harness to its work: evolve, improve and calibrate."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from hdsl.api import registry
from hdsl.cli import options
from hdsl.cli.options import option
from hdsl.cli.output import Output, command

_max_growth = option(
    "--max-growth N",
    "Characters that edits may add, apart from examples. Default: 8000.",
    click.IntRange(0),
)
_SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)


def _set_option(context: click.Context, flag: click.Parameter, value: object) -> None:
    if value is not None:
        context.params.setdefault("method_options", {})[flag.name] = value


def _set_options(context: click.Context, _: click.Parameter, pairs: tuple[str, ...]) -> None:
    for name, equals, value in (pair.partition("=") for pair in pairs):
        context.params.setdefault("method_options", {})[name] = value if equals else True


def _method_flags(only: str | None = None) -> list[click.Parameter]:
    from hdsl.api.search import built_in_options

    flags: list[click.Parameter] = []
    flag = partial(click.Option, default=None, callback=_set_option, expose_value=False)
    for method, name, default, about in built_in_options():
        if only not in (None, method):
            continue
        is_flag, help = isinstance(default, bool), f"{method}: {about}"
        if not is_flag and default is not None:
            help += f" Default: {default}."
        kind = options.PATH if default is None else type(default)
        metavar = "N" if kind is int else None
        flags.append(flag([f"--{name}"], type=kind, is_flag=is_flag, metavar=metavar, help=help))
    return flags


@command
@options.harness
@options.new
@options.probing
@option("--method", "Default: refine.", options.Extension(*registry.METHODS.built_in))
@option(
    "--option NAME=VALUE",
    "Set an option of the method. May be repeated.",
    multiple=True,
    callback=_set_options,
    expose_value=False,
)
@option("--rounds N", "Default: the method's own.", options.COUNT)
@option(
    "--max-trials N",
    "The most trials of each validation task. Default: what fits in 700 episodes, up to 16.",
    options.COUNT,
)
@options.proposer
@options.may_loosen
@_max_growth
@options.patch
def evolve(
    output: Output, file: Path, new: Path, patch: Path | None, dry_run: bool, **flags: Any
) -> None:
    """Search for edits that help, and keep them only if held-out tasks agree.

    A further --model is only tested, to see whether the result carries over to it.

    Example: hdsl evolve support.hdsl --tasks tasks.jsonl -o evolved.hdsl --model gpt-5
    """
    from hdsl.api.evolve import evolve
    from hdsl.api.forecast import estimate_evolve
    from hdsl.cli.scores import show_estimate, show_evolution

    if dry_run:
        show_estimate(output, estimate_evolve(file, progress=output, **flags))
    else:
        result = evolve(file, output=new, patch=patch, progress=output, **flags)
        show_evolution(output, result, new, flags["store"])


@command
@options.harness
@click.argument("request")
@options.state
@options.context
@options.destination("new", "Write the chosen harness here.")
@options.sandboxed
@options.proposer
@options.may_loosen
@_max_growth
def improve(output: Output, **flags: Any) -> None:
    """Try edits on one ungraded request, in a sandbox, and give the best answer.

    Example: hdsl improve support.hdsl "Refund 20 on order A1." --state shop.json --model gpt-5
    """
    from hdsl.api.evolve import improve
    from hdsl.cli.scores import cost_line
    from hdsl.cli.views import show_changes, show_event

    result = improve(progress=output, **flags)
    show_changes(output, result.edits)
    for event in result.trace.events:
        show_event(output, event)
    ending, cost = result.trace.ending, cost_line(result.summary)
    output.aside(f"It ended as {ending.outcome}, and nothing ran outside the sandbox. {cost}")
    output.line(ending.answer or ending.reason or "")
    output.document(result.to_json())


evolve.add_later(_method_flags)
improve.add_later(partial(_method_flags, "harness2"))


@command
@options.harness
@options.tasks
@option("--risk SHARE", "The errors to tolerate among episodes that act.", _SHARE, required=True)
@option(
    "--confidence SHARE",
    "How sure it must be that the risk is not exceeded. Default: 0.9.",
    _SHARE,
    default=0.9,
)
@option("--path PATH", "The threshold. Default: the only one in `abstention`.")
@option(
    "--value NUMBER",
    "A threshold to try. May be repeated. Default: 0 to 1 by 0.05.",
    click.FloatRange(-1e15, 1e15),
    multiple=True,
    into="values",
)
@options.destination("new", "Write the fitted harness here.")
@option("--plot", "Write risk against coverage here, as SVG.", options.TARGET)
@options.trials
@options.sandboxed
def calibrate(output: Output, risk: float, **flags: Any) -> int:
    """Fit a threshold to a tolerated error rate on the validation tasks, and try it on the test.

    Example: hdsl calibrate support.hdsl --tasks tasks.jsonl --risk 0.1 -o fitted.hdsl --model gpt-5
    """
    from hdsl.api.calibrate import calibrate
    from hdsl.cli.views import show_changes

    found = calibrate(risk=risk, progress=output, **flags)
    output.line(f"{'Threshold':>10}{'Coverage':>10}{'Risk':>16}", bold=True)
    for point in filter(None, (*found.curve, found.tested)):
        is_test, colour = point is found.tested, "green" if point is found.chosen else None
        label = "Test" if is_test else f"{point.threshold:g}"
        errors = f"{point.risk:.0%} ({point.wrong}/{point.acted})"
        output.line(f"{label:>10}{point.coverage:>10.0%}{errors:>16}", fg=colour, bold=is_test)
    if found.chosen:
        show_changes(output, [(change, "") for change in found.changes])
    else:
        help = "add tasks, or tolerate more"
        output.line(f"No threshold is shown to keep errors within {risk:.0%}; {help}.")
    output.document(found.to_json())
    return int(not found.chosen)
