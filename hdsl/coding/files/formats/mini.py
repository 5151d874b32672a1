"""mini-swe-agent's configuration, which is one YAML file."""

import re
from collections.abc import Sequence

from hdsl.coding.files.formats.base import AgentFormat, count_of, is_stricter
from hdsl.coding.files.region import JINJA
from hdsl.coding.files.settings import SettingsFile
from hdsl.coding.files.setup import AgentSetup, Instruction

_FILE, _SYSTEM = "mini.yaml", "system_template"
_SIGNS = re.compile(rb"""\b(system_template|instance_template|step_limit|cost_limit)["']?\s*:""")
# A mini.yaml here takes the place of the one that comes with the agent, so it must be whole.
_TEMPLATES = {
    _SYSTEM: "You work on a repository by running shell commands.\n",
    "instance_template": (
        "{{task}}\n\nEach of your replies must run at least one command. When the work is done, "
        "run this one alone: `echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT`\n"
    ),
}


class MiniFormat(AgentFormat):
    """mini.yaml, or else the first YAML file here that configures the agent."""

    prompt_keys = tuple(_TEMPLATES)

    def _names(self) -> list[str]:
        names = self.folder.find(_FILE, "*.yaml", "*.yml")
        return [n for n in names if n == _FILE or _SIGNS.search(self.folder.data(n) or b"")]

    def _config(self) -> SettingsFile:
        return SettingsFile(self.folder, next(iter(self._names()), _FILE))

    def _put(self, key: str, value: str | int) -> None:
        config = self._config()
        for name, text in () if config.data else _TEMPLATES.items():
            config.put(["agent", name], text)
        config.put(["agent", key], value)

    def read_instructions(self, setup: AgentSetup) -> None:
        config = self._config()
        for key in _TEMPLATES:
            if text := config.get(str, "agent", key).strip():
                setup.instructions.append(Instruction(key, text))

    def write_more_instructions(self, instructions: Sequence[Instruction]) -> None:
        config = self._config()
        old = config.get(str, "agent", _SYSTEM) or _TEMPLATES[_SYSTEM]
        added = "\n\n".join(_literal(each.text.strip()) for each in instructions)
        if (new := JINJA.put(old, added, config.place("agent", _SYSTEM))) != old:
            self._put(_SYSTEM, new)

    def write_prompt_key(self, key: str, text: str) -> None:
        self._put(key, text)

    def read_settings(self, setup: AgentSetup) -> None:
        self.leave_links_out(setup, _FILE)
        config = self._config()
        setup.turns = count_of(config.get(int, "agent", "step_limit"))
        setup.leave_keys(config.name, config.data, ("agent",))
        agent = config.get(dict, "agent")
        setup.leave_keys(config.place("agent"), agent, (*_TEMPLATES, "step_limit"))
        for name in self._names()[1:]:
            setup.leave(name, f"hdsl reads one configuration, {config.name}")

    def write_turns(self, turns: int) -> str | None:
        config = self._config()
        old = count_of(config.get(int, "agent", "step_limit"))
        if is_stricter(turns, old):
            self._put("step_limit", turns)
        elif turns != old:
            return f"{config.name} allows fewer steps, and an export raises no limit"
        return None


def is_template(instruction: Instruction) -> bool:
    """Whether it has blanks that only mini-swe-agent fills."""
    return instruction.name in _TEMPLATES and bool(re.search(r"\{[{%]", instruction.text))


def _literal(text: str) -> str:
    """So that Jinja takes it for text."""
    return re.sub(r"\{[{%#]", lambda match: "{{ '" + match[0] + "' }}", text)
