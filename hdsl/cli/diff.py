"""The commands that compare and combine harnesses: diff, merge, and git's drivers for them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hdsl.cli import options
from hdsl.cli.help import group, named
from hdsl.cli.options import option, switch
from hdsl.cli.output import Output, command

if TYPE_CHECKING:
    from hdsl.api.diff import MergeResult


@command
@click.argument("old", type=options.WORD_OR_PATH)
@click.argument("new", type=options.WORD_OR_PATH)
@option(
    "--fail-on",
    "Exit 1 if NEW may allow something that OLD did not, or if its prompts, scripts or plugins "
    "differ. May be repeated.",
    click.Choice(["looser", "prompts"]),
    multiple=True,
)
@options.may_loosen
@switch("--markdown", "Write it for a pull request.")
def diff(output: Output, fail_on: tuple[str, ...], markdown: bool, **flags: Any) -> int:
    """Show what changed, and what that does to authority. Each side is a file or REVISION:FILE.

    Example: hdsl diff main:support.hdsl support.hdsl --fail-on looser
    """
    from hdsl.api.diff import diff
    from hdsl.api.display import words
    from hdsl.cli.views import invariant_lines, show_diff

    result = diff(**flags)
    if markdown:
        output.line(words.markdown(result.changes, invariant_lines(result)))
        output.document(result.to_json())
    else:
        show_diff(output, result)
    failures = {"looser": result.may_be_looser, "prompts": result.prompts_changed}
    return int(any(failures[kind] for kind in fail_on))


@command
@click.argument("files", nargs=3, type=options.PATH, metavar="BASE OURS THEIRS")
@options.target
def merge(output: Output, files: tuple[Path, Path, Path], target: Path | None) -> int:
    """Merge two harnesses by path, and check the result. Conflicts are marked as git marks them.

    Example: hdsl merge base.hdsl ours.hdsl theirs.hdsl -o merged.hdsl
    """
    from hdsl.api.diff import merge

    result = merge(files, target)
    if not target:
        output.line(result.text.replace("\r\n", "\n").rstrip("\n"))
    return _show_merge(output, result)


def _show_merge(output: Output, result: "MergeResult") -> int:
    for path in result.conflicts:
        output.aside(f"conflict at {path}", fg="red")
    output.problems(result.diagnostics)
    output.document(vars(result) | {"diagnostics": [d.to_json() for d in result.diagnostics]})
    return int(bool(result.conflicts or result.diagnostics))


@command
def install(output: Output) -> None:
    """Make `git diff` and `git merge` use hdsl for harnesses, in this clone.

    Example: hdsl git install
    """
    from hdsl.api.git import install

    attributes = install()
    output.line(f"Installed. Commit {attributes}; each other clone runs this once.")
    output.document({"attributes": attributes})


@command
@click.argument("given", nargs=-1, required=True)
def diff_driver(output: Output, given: tuple[str, ...]) -> None:
    """For git. It shows the lines, and then their meaning where both sides compile."""
    from hdsl.api.diff import diff_for_git
    from hdsl.cli.views import show_diff

    if len(given) < 5:
        output.line(f"hdsl diff {given[0]}: unmerged", bold=True)
        return
    lines, meaning = diff_for_git(Path(given[0]), Path(given[1]), Path(given[4]))
    output.line(f"hdsl diff {given[0]}", bold=True)
    output.line("\n".join(lines) + "\n")
    if meaning:
        show_diff(output, meaning)
    else:
        output.line("Authority is not compared, since one side does not compile here.")


@command
@click.argument("files", nargs=4, type=options.PATH)
def merge_driver(output: Output, files: tuple[Path, ...]) -> int:
    """For git. A side that does not parse is merged by lines, as git would."""
    from hdsl.api.diff import merge_for_git

    return _show_merge(output, merge_for_git(*files))


git = group(
    "git",
    "Set git up for harnesses.",
    install,
    named("diff", diff_driver, hidden=True),
    named("merge", merge_driver, hidden=True),
)
