"""The commands about patches: apply, revert and blame."""

from collections.abc import Iterator
from typing import Any

import click

from hdsl.cli import options
from hdsl.cli.options import option
from hdsl.cli.output import Output, command

_SAID_ELSEWHERE = ("run", "credit", "estimate", "interval")
"""In blame's heading, its labels and the verdict."""
_MOST_ITEMS = 3

_patch = click.argument("patch_file", metavar="PATCH", type=options.PATH)
_only = option("--only PATH", "Just the edits under this path. May be repeated.", multiple=True)
_target = options.destination("target", "Default: FILE itself.")


@command
@options.harness
@_patch
@_only
@click.option("-i", "--interactive", is_flag=True, help="Ask about each edit.")
@options.may_loosen
@_target
@options.store
def apply(output: Output, interactive: bool, **flags: Any) -> None:
    """Apply a patch. It is refused if it touches a lock or loosens the harness.

    Example: hdsl apply support.hdsl edits.json --only abstention
    """
    from hdsl.api.patch import apply
    from hdsl.cli.terminal import confirm
    from hdsl.cli.views import show_diff

    def ask(edit: str) -> bool:
        output.aside(f"\n{edit}")
        return confirm("Apply it?")

    show_diff(output, apply(confirm=ask if interactive else None, progress=output, **flags))


@command
@options.harness
@_patch
@_only
@_target
@options.store
def revert(output: Output, **flags: Any) -> None:
    """Undo a patch, keeping the other changes since. This may loosen the harness, and says so.

    Example: hdsl revert support.hdsl edits.json --only guardrails.confirm_first
    """
    from hdsl.api.patch import revert
    from hdsl.cli.views import show_diff

    show_diff(output, revert(progress=output, **flags))


@command
@options.harness
@click.argument("line", type=click.IntRange(1), required=False)
@option(
    "--patch",
    "Look in this patch too. May be repeated.",
    options.PATH,
    multiple=True,
    into="patches",
)
@options.store
def blame(output: Output, **flags: Any) -> None:
    """Show the experiment behind each evolved or patched statement, or behind one line.

    Example: hdsl blame support.hdsl 42
    """
    from hdsl.api.patch import blame
    from hdsl.cli.views import brief

    credits = blame(**flags)
    for credit in credits:
        lines = f"{credit.first_line}-{credit.last_line}"
        since = "" if credit.is_intact else ", edited since"
        output.line(f"{lines} {credit.edit.path}: from {credit.origin}{since}", bold=True)
        for label, text in _explanations(credit.edit.why, credit.edit.evidence):
            output.line(f"  {label}: {brief(text)}")
    if not credits:
        output.line("No recorded edit wrote that; `git blame` knows who did.")
    output.document({"blame": [vars(each) | {"edit": each.edit.model_dump()} for each in credits]})


def _explanations(why: str, evidence: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """A patch that a person wrote may have evidence of any kind."""
    from hdsl.api.display import to_text

    labels = {"needed_by": "needed by", "forbids": "also forbids"}
    if evidence.get("credit") == "round":
        labels |= {"fixed": "its round fixed", "broke": "its round broke"}
    for key, value in {"why": why, **evidence}.items():
        if value and key not in _SAID_ELSEWHERE:
            items = list(map(to_text, value)) if isinstance(value, list) else [to_text(value)]
            more = f" and {len(items) - _MOST_ITEMS} more" if len(items) > _MOST_ITEMS else ""
            yield labels.get(key, key), ", ".join(items[:_MOST_ITEMS]) + more
