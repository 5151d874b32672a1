"""OpenCode's files."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hdsl.coding.files.formats import opencode_rules
from hdsl.coding.files.formats.base import AgentFormat, add_subagent, count_of, is_stricter
from hdsl.coding.files.formats.servers import ServerTable
from hdsl.coding.files.region import MARKDOWN
from hdsl.coding.files.rules.permissions import Permission
from hdsl.coding.files.settings import SettingsFile
from hdsl.coding.files.setup import TOOLS, AgentSetup, AgentSubagent, Instruction, ServerEntry
from hdsl.coding.tools.opencode import CONFIGS

_OWN_INSTRUCTIONS = ".opencode/hdsl.md"
_SERVERS = ServerTable("mcp", "environment", "headers", "{env:%s}", ("local", "remote"), False)
_KEYS = {
    "shell": "bash",
    "read": "read",
    "search": "grep",
    "edit": "edit",
    "patch": "edit",
    "fetch": "webfetch",
}
_CONFIG_KEYS = ("$schema", "instructions", "agent", "permission", "tools", "mcp")
_SUBAGENT_KEYS = (
    "name",
    "description",
    "mode",
    "prompt",
    "steps",
    "maxSteps",
    "tools",
    "permission",
)


class OpenCodeFormat(AgentFormat):
    """AGENTS.md, opencode.json and the folder .opencode."""

    skill_folders = (".opencode/skills", ".opencode/skill", ".claude/skills", ".agents/skills")

    def _configs(self) -> list[SettingsFile]:
        """A new one, if there is none."""
        names = [*filter(self.folder.has, CONFIGS)] or CONFIGS[:1]
        return [SettingsFile(self.folder, name) for name in names]

    def _config_with(self, *path: str) -> SettingsFile:
        configs = self._configs()
        return next((c for c in reversed(configs) if c.value(*path) is not None), configs[-1])

    def read_instructions(self, setup: AgentSetup) -> None:
        if first := next(self.files(setup, "AGENTS.md", "CLAUDE.md"), None):
            self.add_instruction(setup, first)
        for config in self._configs():
            for written in config.texts("instructions"):
                pattern = posixpath.normpath(written)
                is_outside = "://" in written or pattern.startswith(("~", "/", ".."))
                names = [] if is_outside else list(self.files(setup, pattern))
                for name in names:
                    self.add_instruction(setup, name)
                if not names:
                    shown = "a URL" if "://" in written else f"`{written}`"
                    setup.leave(config.place("instructions"), f"{shown} is no file in this folder")
        if self.folder.has("CLAUDE.md") and not self.has_instruction(setup, "CLAUDE.md"):
            setup.leave("CLAUDE.md", "OpenCode reads AGENTS.md in its place")
        self.leave_nested(setup, "AGENTS.md")

    def main_file(self) -> str | None:
        has_fallback = MARKDOWN.outside(self.folder.text("CLAUDE.md"), "CLAUDE.md")
        return None if has_fallback and not self.folder.has("AGENTS.md") else "AGENTS.md"

    def write_more_instructions(self, instructions: Sequence[Instruction]) -> None:
        self.write_region(_OWN_INSTRUCTIONS, "\n\n".join(e.text.strip() for e in instructions))
        if instructions:
            self._config_with("instructions").append(["instructions"], _OWN_INSTRUCTIONS)

    def read_subagents(self, setup: AgentSetup) -> None:
        for file in self.files(setup, ".opencode/agents/**/*.md", ".opencode/agent/**/*.md"):
            page = self.page(file)
            name = page.text_of("name") or file.split("/", 2)[2].removesuffix(".md")
            fields = page.fields | {"prompt": page.body}
            _read_subagent(setup, name, fields, file, self.folder.root / file)
        for config in self._configs():
            for name in config.get(dict, "agent"):
                prompt, place = (
                    config.get(str, "agent", name, "prompt"),
                    config.place("agent", name),
                )
                if prompt_file := self._prompt_file(config, name):
                    prompt = self.folder.text(prompt_file)
                elif "{file:" in prompt:
                    setup.leave(place, "its prompt is not one file in this folder")
                    continue
                fields = config.get(dict, "agent", name) | {"prompt": prompt}
                _read_subagent(setup, name, fields, place, None)

    def _prompt_file(self, config: SettingsFile, name: str) -> str | None:
        match = re.fullmatch(r"\{file:([^}]+)\}", config.get(str, "agent", name, "prompt").strip())
        file = match and posixpath.join(posixpath.dirname(config.name), match[1])
        return self.folder.real_name(file) if file and self.folder.has(file) else None

    def write_subagent(self, new: AgentSubagent, old: AgentSubagent | None) -> str | None:
        if old and not old.file:
            self._write_into_config(new, old)
            return None
        if old and old.file:
            file, changes = self.folder.name_of(old.file), {}
        else:
            file, changes = self.new_file(".opencode/agents/%s.md", new.name), {"mode": "subagent"}
            if file != f".opencode/agents/{new.name}.md":
                changes["name"] = new.name
        page = self.page(file)
        changes |= _changes(new, old or AgentSubagent("", "", ""), page.fields)
        self.write_page(file, page.with_fields(changes).with_body(new.prompt))
        return None

    def _write_into_config(self, new: AgentSubagent, old: AgentSubagent) -> None:
        config = self._config_with("agent", new.name)
        for key, value in _changes(new, old, config.get(dict, "agent", new.name)).items():
            config.put(["agent", new.name, key], value)
        if old.prompt.strip() == new.prompt.strip():
            return
        if file := self._prompt_file(config, new.name):
            self.folder.write(file, f"{new.prompt.strip()}\n")
        else:
            config.put(["agent", new.name, "prompt"], new.prompt.strip())

    def read_permissions(self, setup: AgentSetup) -> None:
        opencode_rules.read(self._configs(), setup)

    def translate(self, rule: Permission) -> list[Permission]:
        return opencode_rules.translate(rule)

    def write_permissions(self, rules: Sequence[Permission]) -> None:
        opencode_rules.write(self._config_with("permission"), rules, self._configs())

    def read_settings(self, setup: AgentSetup) -> None:
        for config in self._configs():
            _SERVERS.read(config, setup)
            setup.leave_keys(config.name, config.data, _CONFIG_KEYS)
        self.leave_files(setup, "a harness has no slash commands", ".opencode/command*/**/*.md")
        self.leave_files(
            setup, "hdsl does not read its code", ".opencode/plugin*/*", ".opencode/tool*/*"
        )
        self.leave_links_out(setup, *CONFIGS)

    def write_server(self, server: ServerEntry) -> str | None:
        return _SERVERS.write(self._config_with("mcp", server.name), server)


def _read_subagent(
    setup: AgentSetup, name: str, fields: dict[str, Any], place: str, file: Path | None
) -> None:
    description = str(fields.get("description") or "").strip()
    if fields.get("disable") is True:
        setup.leave(place, "it is switched off")
        return
    if fields.get("mode") == "primary" or not description or not fields["prompt"].strip():
        setup.leave(place, "it is no subagent with a description and a prompt of its own")
        return
    barred = {kind for kind, key in _KEYS.items() if opencode_rules.is_barred(key, fields)}
    turns = count_of(fields.get("steps", fields.get("maxSteps")))
    tools = frozenset(TOOLS) - barred
    add_subagent(
        setup, AgentSubagent(name, description, fields["prompt"], tools, turns, file), place
    )
    setup.leave_keys(place, fields, _SUBAGENT_KEYS)
    table = opencode_rules.table_of(fields)
    if any(v != "allow" and (v != "deny" or k not in _KEYS.values()) for k, v in table.items()):
        setup.leave(place, "of its permissions, a harness has only which kinds of tool it may use")


def _changes(new: AgentSubagent, old: AgentSubagent, fields: dict[str, Any]) -> dict[str, Any]:
    """The fields to set, other than the prompt."""
    changes: dict[str, Any] = {}
    if old.description != new.description:
        changes["description"] = new.description
    if is_stricter(new.turns, old.turns):
        changes["steps"] = new.turns
    wanted = {_KEYS.get(kind) for kind in new.tools}
    if barred := [key for kind, key in _KEYS.items() if kind in old.tools and key not in wanted]:
        before = opencode_rules.as_table(fields.get("permission"))
        kept = {key: value for key, value in before.items() if key not in barred}
        changes["permission"] = kept | dict.fromkeys(barred, "deny")  # The last rule wins.
    return changes
