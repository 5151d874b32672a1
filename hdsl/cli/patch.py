"""The commands about patches: apply, revert and blame."""

from typing import Any

import click

from hdsl.cli import options
from hdsl.cli.options import option
from hdsl.cli.output import Output, command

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
    from hdsl.api.display import to_text
    from hdsl.api.patch import blame
    from hdsl.cli.views import brief

    credits = blame(**flags)
    for credit in credits:
        lines = f"{credit.first_line}-{credit.last_line}"
        since = "" if credit.is_intact else ", edited since"
        output.line(f"{lines} {credit.edit.path}: from {credit.origin}{since}", bold=True)
        for key, value in {"why": credit.edit.why, **credit.edit.evidence}.items():
            if value and key != "run":
                output.line(f"  {key}: {brief(to_text(value))}")
    if not credits:
        output.line("No recorded edit wrote that; `git blame` knows who did.")
    output.document({"blame": [vars(each) | {"edit": each.edit.model_dump()} for each in credits]})
