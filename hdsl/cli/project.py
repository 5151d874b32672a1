"""The commands for starting out (demo, completion, init) and for writing (lock, test, compile)."""

import json
import shlex
from pathlib import Path
from typing import Any

import click

from hdsl.cli import options
from hdsl.cli.options import AGENTS, option, switch
from hdsl.cli.output import Output, command, plain_command

_factory_state = option(
    "--state", "A JSON object, for a class or function that needs `state`.", options.PATH
)


@command
@click.argument("example", type=click.Choice(["hotel", "servers"]), default="hotel")
@options.output_folder("Where its files go. Default: hdsl-demo.", default="hdsl-demo")
@switch("--quick", "Only check the installation. It runs too few tasks to show a gain.")
@options.sandboxed
def demo(output: Output, example: str, folder: Path, **flags: Any) -> None:
    """Evolve a bundled harness, and write the result with its report.

    Without --model it runs a small model on this machine, which needs the extra `local`, a download
    of 270 MB and about ten minutes. Files that are in the folder already are used as they are.

    Example: hdsl demo
    Example: hdsl demo servers --model gpt-5
    """
    from hdsl.api.demo import demo, preview
    from hdsl.cli.views import show_preview

    show_preview(output, preview(example))
    output.line("\nNow hdsl looks for such rules by itself, from the bare harness.\n", bold=True)
    from hdsl.cli.scores import show_evolution

    home = folder / example
    result = demo(example, home, progress=output, **flags)
    show_evolution(output, result, home / "evolved.hdsl", flags["store"])
    output.line(f"The evidence for each edit is in {home / 'report.html'}.")


@plain_command
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(output: Output, shell: str) -> None:
    """Print the script that completes hdsl's commands and flags in a shell.

    Example: hdsl completion bash >> ~/.bashrc
    Example: hdsl completion zsh >> ~/.zshrc
    Example: hdsl completion fish > ~/.config/fish/completions/hdsl.fish
    """
    from click.shell_completion import get_completion_class

    completer, root = get_completion_class(shell), click.get_current_context().find_root().command
    assert completer
    output.line(completer(root, {}, "hdsl", "_HDSL_COMPLETE").source())


@command
@click.argument("source", nargs=-1, type=options.WORD_OR_PATH)
@option("--agent", "Read this coding agent's files in the current folder.", click.Choice(AGENTS))
@option("--logs", "Draft the tools from the calls in these logs.", options.WORD_OR_PATH)
@options.destination("target", "Default: agent.hdsl.", default="agent.hdsl")
@_factory_state
def init(output: Output, agent: str | None, logs: str | None, target: Path, **flags: Any) -> None:
    """Draft a harness over Python tools, a tool list, an MCP server, logs or an agent's files.

    Example: hdsl init tools.py
    Example: hdsl init shop.api:Orders
    Example: hdsl init -o git.hdsl -- uvx mcp-server-git
    Example: hdsl init --agent claude
    Example: hdsl init --logs logs.jsonl
    """
    if logs and (agent or flags["source"] or flags["state"]):
        raise click.UsageError("--logs takes no SOURCE, --agent or --state.")
    if agent and (flags["source"] or flags["state"]):
        raise click.UsageError("--agent reads the current folder, and takes no SOURCE or --state.")
    if not (logs or agent or flags["source"]):
        raise click.UsageError("Missing argument 'SOURCE...', or --agent or --logs.")
    if agent:
        from hdsl.cli.agent_files import run_import

        run_import(output, agent, target)
        return
    from hdsl.api.project import init, init_from_logs

    if logs:
        init_from_logs(logs, target, output)
        next_step = ["hdsl", "replay", str(target), logs]
    else:
        init(target=target, progress=output, **flags)
        next_step = ["hdsl", "chat", str(target), "--model", "NAME"]
    output.line(f"Wrote {target}. Check each tool's effect, then: {shlex.join(next_step)}")
    output.document({"file": target})


@command
@options.harness
@_factory_state
def lock(output: Output, file: Path, state: Path | None) -> None:
    """Record the tools of a harness's sources in hdsl.lock. This runs them.

    Example: hdsl lock git.hdsl
    """
    from hdsl.api.project import lock

    changes = lock(file, state)
    for name, tools in changes.items():
        output.line(f"{name}: {'recorded ' + ', '.join(tools) if tools else 'unchanged'}")
    if not changes:
        output.line("No source needs a lock.")
    output.document({"changed": changes})


@command
@options.harnesses
@switch("--fail-uncovered", "Exit 1 if there is a rule that no test triggers.")
def test(output: Output, files: tuple[Path, ...], fail_uncovered: bool) -> int:
    """Run the `test` blocks of harnesses against their gates, with no model and no tool.

    Example: hdsl test support.hdsl --fail-uncovered
    """
    from hdsl.api.selftest import test

    tests, coverage = list[dict[str, object]](), list[dict[str, object]]()
    for file in files:
        report = test(file, output)
        output.problems(report.failed.values())
        total, rules = len(report.failures), report.covered + report.uncovered
        passing = f"{total - len(report.failed)} of {total} tests pass"
        output.line(f"{file}: {passing}; {len(report.covered)} of {len(rules)} rules are covered")
        for path in report.uncovered:
            output.line(f"  {path} fires in no test", fg="yellow")
        for name, fault in report.failures.items():
            failure = fault and fault.to_json()
            tests.append({"file": file, "name": name, "passed": not fault, "failure": failure})
        coverage += ({"file": file, "path": p, "covered": p in report.covered} for p in rules)
    output.document({"tests": tests, "coverage": coverage})
    uncovered = fail_uncovered and not all(rule["covered"] for rule in coverage)
    return int(uncovered or not all(each["passed"] for each in tests))


@command
@options.harness
@option(
    "--to",
    "The JSON plan (default), a module, the model's first request, or a coding agent's files.",
    click.Choice(["plan", "python", "prompt", *AGENTS]),
    default="plan",
    into="form",
)
@options.destination(
    "target",
    "Default: standard output. For an agent it is a folder, by default this one.",
    type=options.PATH,
)
@switch("--check", "Write nothing, and exit 1 if an agent's files are out of date.")
@option("--request", "The user's message, for --to prompt.", default="REQUEST")
@options.context
@options.model
@options.store
def compile(output: Output, form: str, target: Path | None, check: bool, **flags: Any) -> int:
    """Write a harness in another form. None of its Python is run.

    Example: hdsl compile support.hdsl --to python -o support_agent.py
    Example: hdsl compile agent.hdsl --to codex --check
    """
    if form in AGENTS:
        from hdsl.cli.agent_files import run_export

        return run_export(output, flags["file"], form, target, check)
    if check:
        raise click.UsageError(f"--check needs --to {'|'.join(AGENTS)}.")
    from hdsl.api.compile import compile

    target = target and options.TARGET.convert(target, None, click.get_current_context())
    text = compile(form=form, target=target, progress=output, **flags)
    output.line(f"Wrote {target}." if target else text.rstrip())
    output.document({"module": text} if form == "python" else json.loads(text))
    return 0
