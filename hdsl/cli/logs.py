"""The commands over recorded episodes: replay and induce."""

from itertools import islice
from pathlib import Path
from typing import Any

import click

from hdsl.api import counted, registry
from hdsl.cli import options
from hdsl.cli.options import option
from hdsl.cli.output import Output, command

_MOST_SHOWN = 20


_log_options = options.all_of(
    click.argument("logs", type=options.WORD_OR_PATH),
    option(
        "--error-pattern REGEX",
        "A result that matches this is a failure. Default: ^Error",
        default="^Error",
    ),
    option("--now TIME", "The clock for logs that have no `now`."),
    option(
        "--reader",
        "Default: the one that recognises the file.",
        options.Extension(*registry.LOG_READERS.built_in),
    ),
    options.store,
)


@command
@options.harness
@_log_options
@option("--against OTHER", "Show only where this harness differs.", options.PATH)
def replay(output: Output, file: Path, against: Path | None, **flags: Any) -> None:
    """Show what the gate would have stopped. LOGS is a file, a folder, a run's id, or a store.

    Example: hdsl replay support.hdsl logs.jsonl
    """
    from hdsl.api.replay import replay
    from hdsl.cli.views import brief

    found = replay(file, against=against, progress=output, **flags)
    unlike = f", unlike under {against}" if against else ""
    lists = (
        (found.blocked, "call", f" stopped{unlike}"),
        (found.answers, "answer", f" turned down{unlike}"),
        (found.unblocked, "call", " no longer stopped"),
        (found.shadowed, "call", " that a guard in shadow mode would have stopped"),
    )
    for stops, noun, ending in lists:
        if not stops:
            continue
        output.line(counted(len(stops), noun) + ending, bold=True)
        for stop in islice(stops, _MOST_SHOWN):
            what = "answer" if stop.call is None else f"call {stop.call} {stop.tool}"
            label, why = f" [{stop.label}]" if stop.label else "", f"{stop.rule}: {stop.say}"
            output.line("  " + brief(f"{stop.episode} {what}{label}: {stop.verdict} by {why}"))
        output.line("  … --json lists them all\n" if len(stops) > _MOST_SHOWN else "")
    columns = ["stopped", "bad", "good"] if found.labelled else ["stopped"]
    margin = max(map(len, ["Rule", *found.rules]))
    output.line("Rule".ljust(margin) + "".join(f"{c.title():>9}" for c in columns), bold=True)
    for rule, counts in sorted(found.rules.items(), key=lambda item: -item[1]["stopped"]):
        output.line(rule.ljust(margin) + "".join(f"{counts[c]:>9}" for c in columns))
    if found.never_fired and found.calls:
        output.line(f"\nNever stopped anything: {', '.join(found.never_fired)}")
    if found.unknown:
        counts_shown = ", ".join(f"{rule} ({n})" for rule, n in found.unknown.most_common())
        output.line(f"\nTimes that a rule met an unknown and did not fire: {counts_shown}")
    output.line(f"\n{found.extent} {found.verdict}".rstrip())
    output.document(found.to_json())


@command
@options.harness
@_log_options
@options.new
@options.patch
@options.seed
@option("--policy", "Have a model draft them from this text instead.", options.PATH)
@options.model
@options.proposer_context
@options.budget
def induce(output: Output, **flags: Any) -> None:
    """Learn a few guards from logs with no model, or have one draft them from a written policy.

    Example: hdsl induce support.hdsl logs.jsonl -o guarded.hdsl
    """
    from hdsl.api.induce import induce
    from hdsl.cli.views import show_changes

    result = induce(progress=output, **flags)
    show_changes(output, result.edits)
    output.line(result.verdict)
    output.document(result.to_json())
