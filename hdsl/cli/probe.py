"""The commands that run tasks in a sandbox, or try the sandbox itself."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hdsl.api import InfrastructureError, InputError
from hdsl.cli import options
from hdsl.cli.options import option, switch
from hdsl.cli.output import Output, command

if TYPE_CHECKING:
    from hdsl.api.probe import Results

_COLOURS = {"holds": "green", "works": "green", "unproven": "yellow", "broken": "red"}


@command
@options.harness
@options.probing
@option("--split", "Default: all.", click.Choice(["train", "validation", "test"]))
@option("--against OTHER", "Test whether FILE beats this harness.", options.PATH)
@option(
    "--fail-under",
    "Exit 1 below this, like 0.9 (for success) or pair=0.8. May be repeated.",
    options.Threshold(),
    multiple=True,
)
@option("--junit", "Write JUnit XML here.", options.TARGET)
@option("--patch", "Test whether FILE with this patch beats FILE.", options.PATH)
@options.keep_files
@switch("--learn", "Save the agent's notes to the harness's experience.")
def probe(output: Output, file: Path, dry_run: bool, fail_under: Any, **flags: Any) -> int:
    """Run a harness on tasks in a sandbox, and grade it. Repeat --model to compare models.

    Example: hdsl probe support.hdsl --tasks tasks.jsonl --model gpt-5 --trials 3
    """
    from hdsl.api.probe import probe
    from hdsl.cli.scores import show_estimate, show_probe

    if dry_run:
        from hdsl.api.forecast import estimate_probe

        show_estimate(output, estimate_probe(file, progress=output, **flags))
        return 0
    show_probe(output, result := probe(file, progress=output, **flags))
    own_arms = result.arms[::2] if result.comparisons else result.arms
    own = [arm.results for arm in own_arms]
    if not any(results.scored for results in own) and not result.cut_short:
        return InfrastructureError.exit_status
    return max((_judge(output, results, *bar) for results in own for bar in fail_under), default=0)


def _judge(output: Output, results: "Results", metric: str, least: float) -> int:
    if not results.is_covered:
        output.aside("error: too few episodes were scored to judge by --fail-under", fg="red")
        return InfrastructureError.exit_status
    if (value := results.metrics[metric]) is None:
        raise InputError(f"--fail-under: no task counts towards `{metric}`")
    if value < least:
        output.aside(f"{metric} is {value:.1%}, under {least:.1%}", fg="red")
    return int(value < least)


@command
@option("--sandbox", "Which to try. Default: auto.", options.SANDBOXES)
@options.model
def doctor(output: Output, sandbox: str | None, **server: Any) -> int:
    """Check a model, a project's hooks, or each promise of the sandbox.

    With --model, it makes four short calls to see whether tool calls, streaming, usage and the cap
    on a reply work there. Otherwise it checks the hooks where `hdsl install` has been run, unless
    you name a sandbox. Each promise is tried beside a positive control.

    Example: hdsl doctor --sandbox docker
    Example: hdsl doctor --model qwen3 --base-url http://localhost:11434/v1
    """
    if any(server.values()):
        if sandbox:
            raise click.UsageError("Check a model and a sandbox one at a time.")
        return _check_model(output, server)
    from hdsl.api.doctor import doctor, examine_hooks

    if not sandbox and (hooks := examine_hooks()):
        rows = [(f"{each.agent:<10}{each.check}", each.verdict, each.detail) for each in hooks]
        status = _show_checks(output, "Hook".ljust(20), "Evidence", rows)
        output.line("\nTo try the sandbox: hdsl doctor --sandbox auto")
        output.document({"hooks": list(map(asdict, hooks))})
        return status
    name, checks = doctor(sandbox or "auto", output)
    output.line(f"Sandbox: {name}\n")
    output.document({"sandbox": name, "checks": list(map(asdict, checks))})
    tried = [(each.promise, each.verdict, f"{each.control} → {each.confined}") for each in checks]
    return _show_checks(output, "Promise".ljust(44), "Control → confined", tried)


def _check_model(output: Output, server: dict[str, Any]) -> int:
    from hdsl.api.model_checks import check_model

    report = check_model(progress=output, **server)
    output.line(f"Model: {report.model}\n")
    rows = [(each.check, each.verdict, each.detail) for each in report.checks]
    status = _show_checks(output, "Check".ljust(14), "Evidence", rows)
    size = f"{report.context_size:,} tokens" if report.context_size else "not reported"
    spent = f"{report.model_calls} calls and {report.tokens:,} tokens"
    output.line(f"\nIts context size is {size}. The checks took {spent}.")
    output.document(asdict(report))
    return status


def _show_checks(output: Output, first: str, last: str, rows: Sequence[tuple[str, ...]]) -> int:
    """A table of verdicts, between the columns headed `first` and `last`. Gives the exit status."""
    output.line(f"{first}{'Verdict':<10}{last}", bold=True)
    for name, verdict, detail in rows:
        output.line(f"{name:<{len(first)}}{verdict:<10}{detail}", fg=_COLOURS[verdict])
    return int(any(verdict == "broken" for _, verdict, _ in rows))
