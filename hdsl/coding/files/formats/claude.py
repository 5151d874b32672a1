"""Claude Code's files."""

import posixpath
import re
from collections.abc import Sequence
from typing import Any

from hdsl.coding.files.formats import claude_rules, claude_tools
from hdsl.coding.files.formats.base import (
    AgentFormat,
    add_subagent,
    count_of,
    is_stricter,
    leave_allowing,
)
from hdsl.coding.files.formats.servers import ServerTable
from hdsl.coding.files.rules.permissions import Objection, Permission
from hdsl.coding.files.settings import SettingsFile
from hdsl.coding.files.setup import AgentSetup, AgentSubagent, Instruction, ServerEntry
from hdsl.core.errors import InputError

_SETTINGS, _SERVERS_FILE = ".claude/settings.json", ".mcp.json"
_OWN_INSTRUCTIONS = ".claude/rules/hdsl.md"
_SERVERS = ServerTable("mcpServers", "env", "headers", "${%s}", ("stdio", "http"))
_IMPORT = re.compile(r"(?s:```.*?```|<!--.*?-->)|`[^`\n]*`|(?<!\S)@([^\s`]+)")
"""Its group is empty for code and for comments, in which `@` imports nothing."""
_IMPORT_DEPTH = 5
_VERDICTS: tuple[Objection, ...] = ("deny", "ask")
_SUBAGENT_KEYS = ("name", "description", "tools", "disallowedTools", "maxTurns")


class ClaudeFormat(AgentFormat):
    """CLAUDE.md, the folder .claude and .mcp.json."""

    skill_folders = (".claude/skills",)

    def read_instructions(self, setup: AgentSetup) -> None:
        for name in self.files(setup, "CLAUDE.md", ".claude/CLAUDE.md", ".claude/rules/**/*.md"):
            if name.startswith(".claude/rules/") and self.page(name).fields.get("paths"):
                setup.leave(name, "it applies only to some paths")
            else:
                self._add_with_imports(setup, name, _IMPORT_DEPTH)
        if self.folder.has("AGENTS.md") and not self.has_instruction(setup, "AGENTS.md"):
            setup.leave("AGENTS.md", "Claude Code reads it only if CLAUDE.md says @AGENTS.md")
        self.leave_nested(setup, "CLAUDE.md")

    def _add_with_imports(self, setup: AgentSetup, name: str, depth: int) -> None:
        if depth < 0 or self.has_instruction(setup, name):
            return
        self.add_instruction(setup, name)
        for written in filter(None, _IMPORT.findall(self.folder.text(name))):
            bare = written.partition("#")[0].rstrip(".,;:!?)")  # It may end a sentence.
            path = posixpath.normpath(posixpath.join(posixpath.dirname(name), bare))
            if written.startswith("~") or not self.folder.real_name(path):
                setup.leave(name, f"its import @{written} lies outside the folder")
            elif self.folder.has(path):
                try:
                    self._add_with_imports(setup, path, depth - 1)
                except InputError as error:  # Such as a picture.
                    setup.leave(name, f"its import @{written} cannot be read ({error})")

    def main_file(self) -> str:
        return "CLAUDE.md"

    def quoted(self, instruction: Instruction) -> str:
        name = instruction.file and self.folder.real_name(instruction.file)
        return f"@{name}" if name and not re.search(r"[\s#]", name) else instruction.text.strip()

    def write_more_instructions(self, instructions: Sequence[Instruction]) -> None:
        self.write_region(_OWN_INSTRUCTIONS, "\n\n".join(e.text.strip() for e in instructions))

    def read_subagents(self, setup: AgentSetup) -> None:
        for file in self.files(setup, ".claude/agents/**/*.md"):
            page, path = self.page(file), self.folder.root / file
            if not page.text_of("description"):
                setup.leave(file, "it has no `description`, so it is no subagent")
                continue
            subagent = AgentSubagent(
                name=page.text_of("name") or path.stem,
                description=page.text_of("description"),
                prompt=page.body,
                tools=claude_tools.tools_of(page.fields),
                turns=count_of(page.fields.get("maxTurns")),
                file=path,
            )
            add_subagent(setup, subagent, file)
            setup.leave_keys(file, page.fields, _SUBAGENT_KEYS)
            if finer := claude_tools.too_fine(page.fields):
                why = "a harness gives whole kinds of tool, so it cannot single out"
                setup.leave(file, f"{why} {', '.join(finer)}")

    def write_subagent(self, new: AgentSubagent, old: AgentSubagent | None) -> str | None:
        if old and old.file:
            file = self.folder.name_of(old.file)
        else:
            file, old = self.new_file(".claude/agents/%s.md", new.name), AgentSubagent("", "", "")
        page = self.page(file)
        changes: dict[str, Any] = {}
        if old.name != new.name:
            changes["name"] = new.name
        if old.description != new.description:
            changes["description"] = new.description
        changes |= claude_tools.narrowing(page.fields, new.tools)
        if is_stricter(new.turns, old.turns):
            changes["maxTurns"] = new.turns
        self.write_page(file, page.with_fields(changes).with_body(new.prompt))
        return None

    def read_permissions(self, setup: AgentSetup) -> None:
        file = SettingsFile(self.folder, _SETTINGS)
        for verdict in _VERDICTS:
            for text in file.texts("permissions", verdict):
                try:
                    setup.permissions.append(claude_rules.parse(text, verdict, _SETTINGS))
                except ValueError as error:
                    setup.leave(file.place("permissions", verdict), str(error))
        leave_allowing(setup, file.place("permissions"), len(file.texts("permissions", "allow")))

    def translate(self, rule: Permission) -> list[Permission]:
        text = claude_rules.spell(rule)
        return [claude_rules.parse(text, rule.verdict)] if text else []

    def write_permissions(self, rules: Sequence[Permission]) -> None:
        file = SettingsFile(self.folder, _SETTINGS)
        for rule in rules:
            if text := claude_rules.spell(rule):
                file.append(["permissions", rule.verdict], text)

    def read_settings(self, setup: AgentSetup) -> None:
        self.leave_links_out(setup, _SETTINGS, _SERVERS_FILE)
        file, servers = (
            SettingsFile(self.folder, _SETTINGS),
            SettingsFile(self.folder, _SERVERS_FILE),
        )
        setup.leave_keys(_SETTINGS, file.data, ("$schema", "permissions"))
        permissions = file.get(dict, "permissions")
        setup.leave_keys(file.place("permissions"), permissions, ("allow", *_VERDICTS))
        _SERVERS.read(servers, setup)
        setup.leave_keys(_SERVERS_FILE, servers.data, ("$schema", _SERVERS.key))
        for name in file.texts("disabledMcpjsonServers"):
            if setup.servers.pop(name, None):
                setup.leave(servers.place(_SERVERS.key, name), "it is switched off")
        self.leave_files(setup, "a harness has no slash commands", ".claude/commands/**/*.md")
        for name in ("CLAUDE.local.md", ".claude/settings.local.json"):
            self.leave_files(setup, "it is personal, so it is not read", name)

    def write_server(self, server: ServerEntry) -> str | None:
        return _SERVERS.write(SettingsFile(self.folder, _SERVERS_FILE), server)
