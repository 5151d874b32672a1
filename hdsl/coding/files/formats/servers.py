"""MCP servers, which every agent keeps in one table of its settings under keys of its own."""

import re
from dataclasses import dataclass
from typing import Any

from hdsl.coding.files.credentials import has_secret, variable_in
from hdsl.coding.files.settings import SettingsFile
from hdsl.coding.files.setup import AgentSetup, ServerEntry
from hdsl.lang.compiler.sources import SERVER_URL, VARIABLE_NAME

_CARRIED = (
    *("type", "command", "args", "url", "enabled", "disabled"),
    *("env_vars", "bearer_token_env_var", "disabled_tools"),
)


@dataclass(frozen=True)
class ServerTable:
    """How one agent spells its servers."""

    key: str
    env: str
    headers: str
    reference: str | None
    """How text refers to a variable, with `%s` for its name. Codex has keys that name them."""
    types: tuple[str, str] | None = None
    """The `type` of a command, and of a URL."""
    has_args: bool = True

    def read(self, file: SettingsFile, setup: AgentSetup) -> None:
        for name in file.get(dict, self.key):
            entry, place = file.get(dict, self.key, name), file.place(self.key, name)
            command, url = self._command(file, name), _neutral(file.get(str, self.key, name, "url"))
            if why := _obstacle(entry, command, url):
                setup.leave(place, why)
            elif command:
                setup.servers[name] = ServerEntry(name, command, env=self._env(file, name, setup))
                setup.leave_keys(place, entry, (*_CARRIED, self.env))
            else:
                token = self._token(file, name, setup)
                setup.servers[name] = ServerEntry(name, url=url, token=token)
                setup.leave_keys(place, entry, (*_CARRIED, self.headers))

    def _command(self, file: SettingsFile, name: str) -> tuple[str, ...]:
        program = file.value(self.key, name, "command")
        words = [program] if isinstance(program, str) else file.texts(self.key, name, "command")
        arguments = map(str, file.get(list, self.key, name, "args"))
        return tuple(map(_neutral, [*words, *arguments])) if any(words) else ()

    def _env(self, file: SettingsFile, name: str, setup: AgentSetup) -> tuple[str, ...]:
        values = file.get(dict, self.key, name, self.env)
        passed = file.get(list, self.key, name, "env_vars")
        names = [
            *values,
            *(each.get("name") if isinstance(each, dict) else each for each in passed),
        ]
        carried = tuple(filter(VARIABLE_NAME.fullmatch, dict.fromkeys(map(str, names))))
        place = file.place(self.key, name, self.env)
        setup.leave_keys(place, names, carried)
        if fixed := [
            key for key in carried if key in values and variable_in(str(values[key])) != key
        ]:
            setup.leave(place, f"a harness names variables and holds no values: {', '.join(fixed)}")
        return carried

    def _token(self, file: SettingsFile, name: str, setup: AgentSetup) -> str | None:
        variable: str | None = file.get(str, self.key, name, "bearer_token_env_var")
        has_token, place = bool(variable), file.place(self.key, name, self.headers)
        for header, value in file.get(dict, self.key, name, self.headers).items():
            scheme, _, given = str(value).partition(" ")
            if (header.lower(), scheme.lower()) == ("authorization", "bearer"):
                has_token, variable = True, variable_in(given)
            else:
                setup.leave_keys(place, [header], ())
        if has_token and not (variable and VARIABLE_NAME.fullmatch(variable)):
            variable = re.sub(r"^(?=\d)|[^A-Z0-9]+", "_", f"{name.upper()}_TOKEN")
            setup.leave(place, f"the token is not copied; the harness names {variable} for it")
        return variable or None

    def write(self, file: SettingsFile, server: ServerEntry) -> str | None:
        """Changes only the keys that differ. Gives the reason if it cannot."""
        self.read(file, present := AgentSetup())
        old, entry = present.servers.get(server.name), file.get(dict, self.key, server.name)
        if entry and not old:
            return f"{file.name} has a server of that name, which hdsl leaves as it is"
        has_moved = not old or (old.command, old.url) != (server.command, server.url)
        if old and has_moved and (bool(old.url) != bool(server.url) or entry.get(self.headers)):
            # A new URL must not get the old one's headers.
            return f"{file.name} reaches it in another way, or with headers; edit it there"
        if (
            has_moved
            and not self.reference
            and "${" in " ".join([*server.command, server.url or ""])
        ):
            return "this agent does not expand variables in a command or a URL"
        path = [self.key, server.name]
        if has_moved:
            for key, value in self._launch(server).items():
                file.put([*path, key], value)
        self._write_variables(file, server, old or ServerEntry(server.name))
        return None

    def _launch(self, server: ServerEntry) -> dict[str, Any]:
        entry: dict[str, Any] = {"type": self.types[bool(server.url)]} if self.types else {}
        words = [*map(self._native, server.command)]
        if server.url:
            return entry | {"url": self._native(server.url)}
        if self.has_args:
            return entry | {"command": words[0], "args": words[1:]}
        return entry | {"command": words}

    def _write_variables(self, file: SettingsFile, server: ServerEntry, old: ServerEntry) -> None:
        path = [self.key, server.name]
        for name in (name for name in server.env if name not in old.env):
            if self.reference:
                file.put([*path, self.env, name], self.reference % name)
            else:
                file.append([*path, "env_vars"], name)
        if server.token in (None, old.token):
            return
        if self.reference:
            bearer = f"Bearer {self.reference % server.token}"
            file.put([*path, self.headers, "Authorization"], bearer)
        else:
            file.put([*path, "bearer_token_env_var"], server.token)

    def _native(self, text: str) -> str:
        return re.sub(r"\$\{(\w+)\}", lambda match: (self.reference or "%s") % match[1], text)


def _neutral(text: str) -> str:
    return re.sub(r"\{env:(\w+)\}", r"${\1}", text)


def _obstacle(entry: dict[str, Any], command: tuple[str, ...], url: str) -> str | None:
    if entry.get("enabled") is False or entry.get("disabled") is True:
        return "it is switched off"
    if has_secret([*command, url]):
        return "its command or URL seems to hold a credential; move that into a variable"
    if entry.get("type") in ("sse", "ws"):
        return f"hdsl does not speak MCP over {entry['type']}"
    if not command and not SERVER_URL.fullmatch(url):
        return "it has no command, and no URL that starts with http"
    return None
