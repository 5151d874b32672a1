"""A coding agent's own files: `init --agent` reads them, and `compile --to AGENT` writes them."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from hdsl.api.loading import check_absent, load, refuse_libraries
from hdsl.coding.files.backups import back_up
from hdsl.coding.files.drafting import draft_harness
from hdsl.coding.files.exporting import AgentExport
from hdsl.coding.files.extracting import extract
from hdsl.coding.files.folder import ProjectFolder
from hdsl.coding.files.formats import AGENT_FORMATS
from hdsl.coding.files.manifest import MANIFEST
from hdsl.coding.files.setup import LeftOut as LeftOut
from hdsl.core.errors import InputError, SourceFile
from hdsl.core.io import write_text
from hdsl.core.progress import Progress
from hdsl.edit.files import file_edit_of
from hdsl.lang.compiler.harness import compile_harness
from hdsl.lang.syntax.parser import parse


@dataclass(frozen=True)
class ImportSummary:
    """How many of each kind of thing the new harness has, and what stays in the agent's files."""

    carried: dict[str, int]
    not_carried: list[LeftOut]


@dataclass(frozen=True)
class ExportSummary:
    """What an export did, or with `check` would do."""

    changed: list[Path]
    removed: list[Path]
    backups: list[Path]
    not_carried: list[LeftOut]
    kept: list[LeftOut]
    """What the files have and the harness does not."""


def import_agent(agent: str, target: Path, progress: Progress) -> ImportSummary:
    """From the current folder."""
    check_absent(target)
    setup = AGENT_FORMATS[agent](ProjectFolder(Path())).read()
    text = draft_harness(setup, target)
    compile_harness(parse(SourceFile(str(target), text)), target.parent)
    write_text(target, text)
    if agent != "claude" and any(rule.verdict == "ask" for rule in setup.permissions):
        progress.warn(
            f"the gate cannot ask in {agent}, so once installed, the `ask_before` guards deny."
            f" To let {agent} go on asking by its own rules, delete those guards"
        )
    carried = {
        "prompts": len(setup.instructions),
        "skills": len(setup.skills),
        "subagents": len(setup.subagents),
        "rules": len(setup.permissions),
        "servers": len(setup.servers),
    }
    return ImportSummary(carried, setup.left_out)


def export_agent(
    file: Path, agent: str, target: Path | None, check: bool, progress: Progress
) -> ExportSummary:
    """Into the folder `target`, or else the current one. With `check`, nothing is written."""
    harness, home = load(file, progress), target or Path()
    refuse_libraries([harness.plan])
    if any(map(file_edit_of, harness.document.root.body)):
        help = "`hdsl apply` the patch to the harness that it came from, and export that"
        raise InputError(f"{file}: its `file_edit` blocks are not in their files yet; {help}")
    if home.exists() and not home.is_dir():
        raise InputError(f"{home}: it must be a folder")
    needs_hooks = f"only the gate can enforce it: hdsl install {agent} {shlex.quote(str(file))}"
    folder, wanted = ProjectFolder(home), extract(harness, needs_hooks)
    owner = f"{harness.plan.name} to {agent}"
    kept = AgentExport(AGENT_FORMATS[agent](folder), wanted, owner, needs_hooks).prepare()
    names = [name for name in folder.changed() if name != MANIFEST]
    changed = [home / name for name in names if folder.has(name)]
    removed = [home / name for name in names if not folder.has(name)]
    copies = {} if check else back_up(folder)
    if not check:
        folder.save()
    for name, copy in copies.items():
        progress.warn(f"{home / name} had text that the harness lacks; it is kept in {home / copy}")
    backups = [home / copy for copy in copies.values()]
    return ExportSummary(changed, removed, backups, wanted.left_out, kept)
