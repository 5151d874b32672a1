"""The commands that read a harness and never run its Python: check, fmt and diff."""

from pathlib import Path

import click

from hdsl.cli import options
from hdsl.cli.output import Output, command
from hdsl.diagnostics import (
    NOWHERE,
    Diagnostic,
    HdslError,
    InputError,
    InvalidHarnessError,
    Source,
    read_source,
    write_text,
)


def _diagnostics(file: Path, error: HdslError) -> tuple[Diagnostic, ...]:
    if isinstance(error, InvalidHarnessError):
        return error.diagnostics
    return (Diagnostic(Source(str(file), ""), NOWHERE, "file", str(error)),)


@command
@options.harnesses
def check(output: Output, files: tuple[Path, ...]) -> int:
    """Find the mistakes in harnesses.

    Example: hdsl check support.hdsl
    """
    from hdsl.compiler.harness import load_harness

    status, found = 0, list[Diagnostic]()
    for file in files:
        try:
            warnings = load_harness(file).warnings
        except (InputError, InvalidHarnessError) as error:
            output.error(error)
            found += _diagnostics(file, error)
            status = max(status, error.exit_status)
        else:
            output.problems(warnings)
            output.line(f"{file}: ok")
            found += warnings
    output.document({"diagnostics": [diagnostic.to_json() for diagnostic in found]})
    return status


@command
@options.harnesses
@click.option("--check", "only_check", is_flag=True, help="Change nothing; exit 1 if it would.")
def fmt(output: Output, files: tuple[Path, ...], only_check: bool) -> int:
    """Format harnesses in place, keeping their comments.

    Example: hdsl fmt --check support.hdsl
    """
    from hdsl.syntax.formatter import format_document
    from hdsl.syntax.parser import parse

    status, changed, found = 0, [], list[Diagnostic]()
    for file in files:
        try:
            source = read_source(file)
            if (text := format_document(parse(source))) != source.text:
                if not only_check:
                    write_text(file, text)
                changed.append(str(file))
                output.line(f"{file}: {'would be formatted' if only_check else 'formatted'}")
        except HdslError as error:
            output.error(error)
            found += _diagnostics(file, error)
            status = max(status, error.exit_status)
    output.document({"changed": changed, "diagnostics": [d.to_json() for d in found]})
    return status or int(only_check and bool(changed))


@command
@click.argument("old", type=options.PATH)
@click.argument("new", type=options.PATH)
@click.option(
    "--fail-on",
    type=click.Choice(["looser"]),
    help="Exit 1 if NEW may allow something that OLD did not.",
)
@options.may_loosen
def diff(
    output: Output, old: Path, new: Path, fail_on: str | None, may_loosen: tuple[str, ...]
) -> int:
    """Show what changed between two harnesses, and what that does to their authority.

    Example: hdsl diff support.hdsl evolved.hdsl --fail-on looser
    """
    from hdsl.authority import widens
    from hdsl.cli.views import show_changes
    from hdsl.compiler.harness import load_harness
    from hdsl.edit.diff import authority, diff
    from hdsl.syntax.tree import parse_path

    excused = [parse_path(path) for path in may_loosen]
    changes = diff(load_harness(old), load_harness(new))
    show_changes(output, [(change, "") for change in changes])
    output.document({"authority": authority(changes), "changes": [c.to_json() for c in changes]})
    return int(bool(fail_on) and widens(authority(changes, excused)))
