"""The files that decide what the gate does, which the agent must therefore not change."""

from collections.abc import Iterator
from pathlib import Path

from hdsl.coding.hooks.client import HOOK_FILES, socket_folder
from hdsl.coding.hooks.fallback import STATE
from hdsl.coding.install.installation import Installation
from hdsl.coding.tools import opencode
from hdsl.coding.tools.mapping import within
from hdsl.core.resources import PACKAGE
from hdsl.lang.compiler import lock
from hdsl.lang.compiler.harness import Harness
from hdsl.lang.syntax.expressions import Constant
from hdsl.lang.syntax.tree import Field

_SETTINGS = {
    "codex": (".codex/config.toml", "~/.codex/config.toml", "~/.codex/hooks.json"),
    "claude": (".claude/settings.local.json", "~/.claude/settings.json"),
    "opencode": (*opencode.CONFIGS, ".opencode/plugins", ".opencode/plugin", "~/.config/opencode"),
    "mini": (".mini",),
}


def harness_files(harness: Harness) -> Iterator[Path]:
    """Every file that compiling it reads."""
    for document in (harness.document, *harness.libraries):
        yield (file := Path(document.source.name))
        for _, statement in document.root.descendants():
            match statement:
                case Field(name="file", value=Constant(value=str(name))):
                    yield file.parent / name
    yield from (harness.folder / s.file for s in harness.plan.sources.values() if s.file)
    yield harness.folder / lock.NAME


def own_files(installation: Installation, harness: Harness) -> list[str]:
    """A file that is a symbolic link is there under both of its names."""
    project, context = installation.project, installation.context
    files = [
        *harness_files(harness),
        *([project / context] if context else []),
        *(project / name for name in HOOK_FILES.values()),
        *(project / Path(name).expanduser() for name in _SETTINGS[installation.agent]),
        project / STATE.parent,
        project / installation.store,
        Path(socket_folder()),
        PACKAGE,
    ]
    names = (name for file in files for name in (file.parent.resolve() / file.name, file.resolve()))
    return list(dict.fromkeys(within(project, name) for name in names))
