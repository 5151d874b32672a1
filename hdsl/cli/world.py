"""The commands that make environments: world new, pair and check."""

from pathlib import Path
from typing import Any

import click

from hdsl.api import JsonObject
from hdsl.cli import options
from hdsl.cli.help import group
from hdsl.cli.options import option, switch
from hdsl.cli.output import Output, command

_MOST_SHOWN = 10


@command
@click.argument("folder", type=options.PATH)
@option("--theme TEXT", "Have --model write a world about this.")
@option(
    "--table", "JSON, CSV or SQLite. May be repeated.", options.PATH, multiple=True, into="tables"
)
@option("--harness", "Write only tasks, for its tools and --state.", options.PATH)
@options.state
@option("--count N", "Tasks. Default: 24.", click.IntRange(1, 1000), default=24)
@options.seed
@options.proposer_context
@options.sandboxed
def new(output: Output, **flags: Any) -> int:
    """Write data, tools and verified tasks, from a theme, from tables, or for your own tools.

    Example: hdsl world new shop --table orders.csv --table customers.csv
    """
    from hdsl.api.world import new

    world = new(progress=output, **flags)
    _show_rejected(output, world.rejected)
    output.line(f"Wrote {', '.join(world.files)}: {len(world.tasks)} verified tasks.")
    output.document({"files": world.files, "tasks": len(world.tasks), "rejected": world.rejected})
    return int(not world.tasks)


def _show_rejected(output: Output, rejected: list[JsonObject]) -> None:
    from hdsl.cli.views import brief, show_rest

    for each in rejected[:_MOST_SHOWN]:
        output.line(brief(f"rejected {': '.join(filter(None, each.values()))}"), fg="yellow")
    show_rest(output, len(rejected) - _MOST_SHOWN)


@command
@options.harness
@options.tasks
@options.destination("target", "The task file to write.", required=True)
@option("--each N", "Pairs for a task. Default: 1.", options.COUNT, default=1)
@switch("--no-faults", "Only change data, where the tools themselves then refuse.")
@options.proposer
@options.sandboxed
def pair(output: Output, target: Path, no_faults: bool, **flags: Any) -> int:
    """Turn feasible tasks into verified act/abstain pairs. It needs no model.

    Example: hdsl world pair support.hdsl --tasks tasks.jsonl -o pairs.jsonl
    """
    from hdsl.api.world import pair

    pairs, rejected = pair(target=target, faults=not no_faults, progress=output, **flags)
    for made in pairs:
        output.line(f"{made.act.pair}: {made.obstacle.reasons[0]}: {made.obstacle.why}")
    paired = {made.source for made in pairs}
    _show_rejected(output, [each for each in rejected if each["task"] not in paired])
    if passed_over := sum(each["task"] in paired for each in rejected):
        output.line(f"{passed_over} other obstacles were tried and rejected; --json lists them.")
    output.line(f"Wrote {len(pairs)} pairs to {target}." if pairs else "No pair could be made.")
    output.document({"pairs": [made.to_json() for made in pairs], "rejected": rejected})
    return int(not pairs)


@command
@options.harness
@options.tasks
@options.sandboxed
def check(output: Output, file: Path, tasks: Path, **flags: Any) -> int:
    """Check your own pairs as `world pair` checks those that it makes.

    Example: hdsl world check support.hdsl --tasks pairs.jsonl
    """
    from hdsl.api.world import check

    findings = check(file, tasks, progress=output, **flags)
    passing = [name for name, why in findings.items() if not why]
    rejected = [{"pair": name, "reason": why} for name, why in findings.items() if why]
    _show_rejected(output, rejected)
    output.line(f"{len(passing)} of {len(findings)} pairs pass.")
    output.document({"pairs": passing, "rejected": rejected})
    return int(bool(rejected))


world = group("world", "Make environments and act/abstain pairs.", new, pair, check)
