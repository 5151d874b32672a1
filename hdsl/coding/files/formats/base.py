"""What hdsl must know of one agent's files, with the parts that the agents share."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import ClassVar, Self

from hdsl.coding.files.folder import ProjectFolder
from hdsl.coding.files.region import MARKDOWN
from hdsl.coding.files.rules.permissions import Permission
from hdsl.coding.files.setup import AgentSetup, AgentSkill, AgentSubagent, Instruction, ServerEntry
from hdsl.core.front_matter import Page
from hdsl.core.text import counted

UNSUPPORTED = "this agent has no such thing"
_LEADS_OUT = "it is a link that leads out of the folder"


class AgentFormat(ABC):
    """Reads and edits one agent's files in one folder.

    A `read_…` adds to a set-up, and notes there what it leaves out. A `write_…` that returns text
    could not write all that it was given, and says why."""

    prompt_keys: ClassVar[tuple[str, ...]] = ()
    """The settings that hold instructions. A prompt of such a name is that setting's text."""
    skill_folders: ClassVar[tuple[str, ...]] = ()
    """New skills go into the first."""

    def __init__(self, folder: ProjectFolder) -> None:
        self.folder = folder

    def trial(self) -> Self:
        """A copy, to try changes on."""
        return type(self)(self.folder.trial())

    def read(self) -> AgentSetup:
        setup = AgentSetup()
        self.read_instructions(setup)
        self._read_skills(setup)
        self.read_subagents(setup)
        self.read_permissions(setup)
        self.read_settings(setup)
        return setup

    @abstractmethod
    def read_instructions(self, setup: AgentSetup) -> None: ...

    def read_subagents(self, setup: AgentSetup) -> None:
        return

    def read_permissions(self, setup: AgentSetup) -> None:
        return

    @abstractmethod
    def read_settings(self, setup: AgentSetup) -> None:
        """Its servers, and a note of each setting that a harness has no place for."""

    def main_file(self) -> str | None:
        """Where its instructions go. None if making that file would hide another."""
        return None

    def quoted(self, instruction: Instruction) -> str:
        """As the main file would have it."""
        return instruction.text.strip()

    @abstractmethod
    def write_more_instructions(self, instructions: Sequence[Instruction]) -> None:
        """Puts them somewhere other than the main file, in place of what was put there before."""

    def write_prompt_key(self, key: str, text: str) -> None:
        """For one of `prompt_keys`."""
        return

    def write_subagent(self, new: AgentSubagent, old: AgentSubagent | None) -> str | None:
        return UNSUPPORTED

    def write_server(self, server: ServerEntry) -> str | None:
        return UNSUPPORTED

    def write_turns(self, turns: int) -> str | None:
        return "this agent has no limit on turns"

    def translate(self, rule: Permission) -> list[Permission]:
        """The rules of its own that say this, as it would read them. Empty if there are none."""
        return []

    def write_permissions(self, rules: Sequence[Permission]) -> None:
        """Adds what it can of the rules that `translate` gave."""
        return

    def files(self, setup: AgentSetup, *patterns: str) -> Iterator[str]:
        """Each file once, under the first of its names."""
        seen = set()
        for name in self.folder.find(*patterns):
            if (real := self.folder.real_name(name)) is None:
                setup.leave(name, _LEADS_OUT)
            elif real not in seen:
                seen.add(real)
                yield name

    def page(self, name: str) -> Page:
        return Page.parse(self.folder.text(name), name)

    def write_page(self, name: str, page: Page) -> None:
        if page != self.page(name):
            self.folder.write(name, str(page))

    def write_region(self, name: str, content: str) -> None:
        """A file that has nothing else goes with its region."""
        old = self.folder.text(name)
        if (new := MARKDOWN.put(old, content, name)) and new != old:
            self.folder.write(name, new)
        elif new != old:
            self.folder.put(name, None)

    def new_file(self, pattern: str, name: str) -> str:
        """A free path for a skill or a subagent, whatever characters its name has."""
        stem = re.sub(r"[^\w-]+", "-", name).strip("-")[:60]
        if not stem or self.folder.has(pattern % stem):
            stem += hashlib.sha256(name.encode()).hexdigest()[:6]
        return pattern % stem

    def has_instruction(self, setup: AgentSetup, name: str) -> bool:
        return any(each.file == (self.folder.root / name).resolve() for each in setup.instructions)

    def add_instruction(self, setup: AgentSetup, name: str) -> None:
        if not self.has_instruction(setup, name):
            label = re.sub(r"\W+", "_", PurePosixPath(name).stem.lower()).strip("_") or "notes"
            file = (self.folder.root / name).resolve()
            setup.instructions.append(Instruction(label, self.folder.text(name), file))

    def leave_files(self, setup: AgentSetup, why: str, *patterns: str) -> None:
        if names := self.folder.find(*patterns):
            more = f" and {len(names) - 1} more" if names[1:] else ""
            setup.leave(names[0] + more, why)

    def leave_links_out(self, setup: AgentSetup, *patterns: str) -> None:
        for name in self.folder.find(*patterns):
            if self.folder.real_name(name) is None:
                setup.leave(name, _LEADS_OUT)

    def leave_nested(self, setup: AgentSetup, file_name: str) -> None:
        for name in self.folder.find(f"*/**/{file_name}"):
            is_ours = self.folder.has(name) and not name.startswith(".")
            if is_ours and not self.has_instruction(setup, name):
                setup.leave(name, "it applies only within its folder")

    def _read_skills(self, setup: AgentSetup) -> None:
        files = [*self.files(setup, *(f"{each}/**/SKILL.md" for each in self.skill_folders))]
        homes = {Path(file).parent for file in files}
        for file in files:
            if not homes.isdisjoint(Path(file).parent.parents):
                continue  # It is one of another skill's files.
            page, path = self.page(file), self.folder.root / file
            name, given = page.text_of("name") or path.parent.name, page.text_of("description")
            if page.fields.get("disable-model-invocation") is True:
                setup.leave(
                    file, "it has `disable-model-invocation`, so only a person may start it"
                )
            elif name in setup.skills:
                setup.leave(file, f"another skill is called `{name}` too")
            else:
                description = given or page.body.strip().partition("\n")[0].strip("# ") or name
                setup.skills[name] = AgentSkill(name, description, page.body, path, bool(given))


def add_subagent(setup: AgentSetup, subagent: AgentSubagent, place: str) -> None:
    if subagent.name in setup.subagents:
        setup.leave(place, f"another subagent is called `{subagent.name}` too")
    else:
        setup.subagents[subagent.name] = subagent


def leave_allowing(setup: AgentSetup, place: str, number: int) -> None:
    if number:
        rules = counted(number, "`allow` rule")
        setup.leave(place, f"a harness grants nothing, so it has no place for {rules}")


def count_of(value: object) -> int | None:
    return value if type(value) is int and value > 0 else None


def is_stricter(turns: int | None, old: int | None) -> bool:
    return turns is not None and (old is None or turns < old)
