"""Codex's files."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from hdsl.coding.files.formats import codex_rules
from hdsl.coding.files.formats.base import AgentFormat, add_subagent
from hdsl.coding.files.formats.servers import ServerTable
from hdsl.coding.files.region import MARKDOWN
from hdsl.coding.files.rules.permissions import Permission
from hdsl.coding.files.settings import SettingsFile
from hdsl.coding.files.setup import TOOLS, AgentSetup, AgentSubagent, Instruction, ServerEntry

_CONFIG, _OWN_RULES = ".codex/config.toml", ".codex/rules/hdsl.rules"
_MAIN_FILES = ("AGENTS.override.md", "AGENTS.md")
_FALLBACKS, _PROMPT = "project_doc_fallback_filenames", "developer_instructions"
_SERVERS = ServerTable("mcp_servers", "env", "http_headers", None)
_WRITING = frozenset({"edit", "patch"})
_MCP_TOOL = re.compile(r"mcp__([^*?]+?)__([^*?]+)")


class CodexFormat(AgentFormat):
    """AGENTS.md, and the folders .codex and .agents."""

    prompt_keys = (_PROMPT,)
    skill_folders = (".agents/skills", ".codex/skills")

    def _config(self) -> SettingsFile:
        return SettingsFile(self.folder, _CONFIG)

    def read_instructions(self, setup: AgentSetup) -> None:
        config = self._config()
        if text := config.get(str, _PROMPT).strip():
            setup.instructions.append(Instruction(_PROMPT, text))
        for number, name in enumerate(self.files(setup, *_MAIN_FILES, *config.texts(_FALLBACKS))):
            if number == 0:
                self.add_instruction(setup, name)
            else:
                setup.leave(name, "Codex reads another file in its place")
        self.leave_nested(setup, "AGENTS.md")

    def main_file(self) -> str | None:
        has_fallback = any(map(self.folder.has, self._config().texts(_FALLBACKS)))
        return next(filter(self.folder.has, _MAIN_FILES), None if has_fallback else "AGENTS.md")

    def write_more_instructions(self, instructions: Sequence[Instruction]) -> None:
        config, added = self._config(), "\n\n".join(each.text.strip() for each in instructions)
        old = config.get(str, _PROMPT)
        if (new := MARKDOWN.put(old, added, config.place(_PROMPT))) != old:
            config.put([_PROMPT], new)

    def write_prompt_key(self, key: str, text: str) -> None:
        self._config().put([key], text)

    def read_subagents(self, setup: AgentSetup) -> None:
        declared = self._declared_subagents(setup)
        for file in self.files(setup, *declared, ".codex/agents/**/*.toml"):
            own = SettingsFile(self.folder, file)
            name, description = declared.get(file, (PurePosixPath(file).stem, ""))
            is_read_only = own.value("sandbox_mode") == "read-only"
            subagent = AgentSubagent(
                name=own.get(str, "name") or name,
                description=(own.get(str, "description") or description).strip(),
                prompt=own.get(str, _PROMPT),
                tools=frozenset(TOOLS) - _WRITING if is_read_only else frozenset(TOOLS),
                file=self.folder.root / file,
            )
            add_subagent(setup, subagent, file)
            carried = ("name", "description", _PROMPT, "sandbox_mode" if is_read_only else "")
            setup.leave_keys(file, own.data, carried)

    def _declared_subagents(self, setup: AgentSetup) -> dict[str, tuple[str, str]]:
        """For each file that config.toml names, the name and the description that it gives."""
        config, declared = self._config(), {}
        agents = config.get(dict, "agents")
        names = [name for name, entry in agents.items() if isinstance(entry, dict)]
        setup.leave_keys(config.place("agents"), agents, names)
        for name in names:
            file = self.folder.real_name(f".codex/{config.get(str, 'agents', name, 'config_file')}")
            if file and file.endswith(".toml") and self.folder.has(file):
                declared[file] = name, config.get(str, "agents", name, "description")
                place = config.place("agents", name)
                setup.leave_keys(place, agents[name], ("config_file", "description"))
            else:
                setup.leave(
                    config.place("agents", name), "it names no `config_file` in this folder"
                )
        return declared

    def write_subagent(self, new: AgentSubagent, old: AgentSubagent | None) -> str | None:
        if old and old.file:
            name = self.folder.name_of(old.file)
        else:
            name, old = self.new_file(".codex/agents/%s.toml", new.name), AgentSubagent("", "", "")
        file = SettingsFile(self.folder, name)
        if old.name != new.name:
            file.put(["name"], new.name)
        if old.description != new.description:
            file.put(["description"], new.description)
        if old.tools & _WRITING and not new.tools & _WRITING:
            file.put(["sandbox_mode"], "read-only")
        if old.prompt.strip() != new.prompt.strip():
            file.put([_PROMPT], f"{new.prompt.strip()}\n")
        if new.turns or set(TOOLS) - _WRITING - new.tools:
            return "Codex can make a subagent read-only, but cannot limit its tools or turns"
        return None

    def read_permissions(self, setup: AgentSetup) -> None:
        for name in self.files(setup, ".codex/rules/*.rules"):
            codex_rules.read(self.folder.text(name), name, setup)
        config = self._config()
        if config.value("web_search") == "disabled":
            setup.permissions.append(Permission("deny", "websearch", "*", origin=_CONFIG))
        for server in config.get(dict, _SERVERS.key):
            for tool in config.texts(_SERVERS.key, server, "disabled_tools"):
                rule = Permission("deny", "tool", f"mcp__{server}__{tool}", origin=_CONFIG)
                setup.permissions.append(rule)

    def translate(self, rule: Permission) -> list[Permission]:
        if rule.prefix:  # Codex matches whole words.
            return [replace(rule, pattern=f"{rule.prefix.removesuffix('*')} *")]
        if rule.verdict == "ask" or rule.exceptions:
            return []
        tool = _MCP_TOOL.fullmatch(rule.pattern) if rule.subject == "tool" else None
        has_server = tool and self._config().value(_SERVERS.key, tool[1])
        return [rule] if has_server or rule.subject == "websearch" else []

    def write_permissions(self, rules: Sequence[Permission]) -> None:
        config = self._config()
        for rule in rules:
            if rule.subject == "websearch":
                config.put(["web_search"], "disabled")
            elif rule.subject == "tool" and (tool := _MCP_TOOL.fullmatch(rule.pattern)):
                config.append([_SERVERS.key, tool[1], "disabled_tools"], tool[2])
        if added := [codex_rules.spell(rule) for rule in rules if rule.prefix]:
            lines = [*self.folder.text(_OWN_RULES).splitlines(), *added]
            self.folder.write(_OWN_RULES, "\n".join(lines) + "\n")

    def read_settings(self, setup: AgentSetup) -> None:
        self.leave_links_out(setup, _CONFIG)
        config = self._config()
        _SERVERS.read(config, setup)
        searching = "web_search" if config.value("web_search") == "disabled" else ""
        setup.leave_keys(_CONFIG, config.data, (_SERVERS.key, _PROMPT, "agents", searching))
        self.leave_files(setup, "a harness has no hooks", ".codex/hooks.json")
        self.leave_files(setup, "a harness has no slash commands", ".codex/prompts/**/*.md")

    def write_server(self, server: ServerEntry) -> str | None:
        return _SERVERS.write(self._config(), server)
