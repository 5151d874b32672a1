"""OpenCode's `permission` table, in which the last rule that fits wins."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hdsl.coding.files.formats.base import leave_allowing
from hdsl.coding.files.formats.opencode_paths import from_opencode, to_opencode
from hdsl.coding.files.rules import wildcards
from hdsl.coding.files.rules.permissions import (
    Permission,
    Subject,
    from_last_match,
    style_of,
    to_last_match,
)
from hdsl.coding.files.settings import SettingsFile
from hdsl.coding.files.setup import AgentSetup

_KEYS: dict[Subject, str] = {
    "shell": "bash",
    "read": "read",
    "edit": "edit",
    "search": "grep",
    "fetch": "webfetch",
    "websearch": "websearch",
}
_WITH_PATTERNS = ("shell", "read", "edit")
_NO_GUARD = ("external_directory", "doom_loop", "glob", "list")
_EDITING = ("write", "patch", "multiedit", "apply_patch")
_VERDICTS = ("allow", "ask", "deny")


def as_table(value: Any) -> dict[str, Any]:
    """A verdict alone stands for all that it could apply to."""
    if isinstance(value, dict):
        return value
    return {"*": value} if value else {}


def table_of(fields: dict[str, Any]) -> dict[str, Any]:
    """Of a configuration or a subagent, with the older `tools`, which `permission` overrides."""
    switches = fields["tools"] if isinstance(fields.get("tools"), dict) else {}
    older = {
        "edit" if key in _EDITING else str(key): "allow" if is_on else "deny"
        for key, is_on in switches.items()
    }
    return older | as_table(fields.get("permission"))


def is_barred(key: str, fields: dict[str, Any]) -> bool:
    """Whether a subagent with these fields lacks that tool."""
    return _rules_for(key, table_of(fields))[-1:] == [("*", "deny")]


def _rules_for(key: str, table: dict[str, Any]) -> list[tuple[str, str]]:
    fitting = (value for name, value in table.items() if wildcards.fits(key, str(name), "name"))
    return [rule for value in fitting for rule in as_table(value).items()]


def _merged(configs: Sequence[SettingsFile]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for config in configs:
        if not isinstance(config.value("tools"), dict | None):
            raise config.wrong(["tools"], "an object")
        for key, value in table_of(config.data).items():
            if any(verdict not in _VERDICTS for verdict in as_table(value).values()):
                raise config.wrong(
                    ["permission", key], "allow, ask or deny, or patterns with those"
                )
            merges = isinstance(value, dict) and isinstance(table.get(key), dict)
            table[key] = table[key] | value if merges else value
    return table


def read(configs: Sequence[SettingsFile], setup: AgentSetup) -> None:
    table = _merged(configs)
    origin = next((config.name for config in reversed(configs) if table_of(config.data)), "")
    no_guard = "it has no guard; OpenCode alone enforces it"
    for subject, key in _KEYS.items():
        rules = [
            (_neutral(pattern, subject), verdict) for pattern, verdict in _rules_for(key, table)
        ]
        if subject in _WITH_PATTERNS or all(pattern == "*" for pattern, _ in rules):
            setup.permissions += from_last_match(subject, rules, origin)
        else:
            setup.leave(f"{origin}, permission.{key}", no_guard)
    other_tools = []
    for key in (key for key in table if key not in _KEYS.values()):
        verdicts = as_table(table[key])
        has_guard = key not in _NO_GUARD and set(verdicts) == {"*"}
        other_tools.append((key, verdicts["*"] if has_guard else "allow"))
        if not has_guard and set(verdicts.values()) - {"allow"}:
            setup.leave(f"{origin}, permission.{key}", no_guard)
    setup.permissions += from_last_match("tool", other_tools, origin)
    exceptions = {exception for rule in setup.permissions for exception in rule.exceptions}
    allowed = sum(v == "allow" for value in table.values() for v in as_table(value).values())
    leave_allowing(setup, f"{origin}, permission", max(0, allowed - len(exceptions)))


def _neutral(pattern: str, subject: Subject) -> str:
    return from_opencode(pattern) if style_of(subject) == "path" else re.sub(r"\*+", "*", pattern)


def _native(pattern: str, subject: Subject) -> list[str]:
    if subject == "tool":
        return [re.sub(r"^mcp__(.+?)__", r"\1_", pattern)]
    return to_opencode(pattern) if style_of(subject) == "path" else [pattern]


def translate(rule: Permission) -> list[Permission]:
    subject, style = rule.subject, style_of(rule.subject)
    if subject == "tool":
        if rule.pattern[:1].isupper() or rule.pattern in (*_KEYS.values(), *_NO_GUARD):
            return []  # It is another agent's tool, or would mean something else here.
    elif subject not in _WITH_PATTERNS and (rule.exceptions or not rule.is_total):
        return []

    def respelt(pattern: str) -> list[str]:
        return [_neutral(native, subject) for native in _native(pattern, subject)]

    for exception in rule.exceptions if style == "path" else ():
        if not all(wildcards.includes(exception, each, style) for each in respelt(exception)):
            return []  # It would allow more there.
    exceptions = tuple(each for exception in rule.exceptions for each in respelt(exception))
    return [replace(rule, pattern=each, exceptions=exceptions) for each in respelt(rule.pattern)]


def write(
    config: SettingsFile, rules: Sequence[Permission], configs: Sequence[SettingsFile]
) -> None:
    """An exception is an `allow`, which must undo no rule that is there. So a rule that has
    exceptions is written only for a tool that has no rules yet."""
    table = _merged(configs)
    if isinstance(config.value("permission"), str):
        config.put(["permission"], as_table(config.value("permission")))
    tools = [rule for rule in rules if rule.subject == "tool"]
    if table:
        tools = [rule for rule in tools if not rule.exceptions and not rule.is_total]
    other_tools = to_last_match(tools) or {}
    for name, verdict in other_tools.items():
        config.put(["permission", name], verdict)
    for subject, key in _KEYS.items():
        own = [rule for rule in rules if rule.subject == subject]
        if _rules_for(key, table):
            for rule in (rule for rule in own if not rule.exceptions):
                _add(config, key, rule)
            continue
        # A rule for all the other tools would apply to this one too.
        verdicts = {"*": "allow"} if _rules_for(key, other_tools) else {}
        for pattern, verdict in (to_last_match(own) or {}).items():
            verdicts |= dict.fromkeys(_native(pattern, subject), verdict)
        if verdicts:
            config.put(["permission", key], verdicts["*"] if set(verdicts) == {"*"} else verdicts)


def _add(config: SettingsFile, key: str, rule: Permission) -> None:
    """It goes last, but one that asks must stay before those that deny."""
    path, style = ["permission", key], style_of(rule.subject)
    if rule.is_total and not isinstance(config.value(*path), dict):
        config.put(path, rule.verdict)
        return
    if isinstance(config.value(*path), str):
        config.put(path, as_table(config.value(*path)))
    denials = (
        pattern
        for pattern, verdict in config.get(dict, *path).items()
        if verdict == "deny" and rule.verdict == "ask"
        if wildcards.may_overlap(_neutral(pattern, rule.subject), rule.pattern, style)
    )
    before = next(denials, None)
    for pattern in _native(rule.pattern, rule.subject):
        config.put([*path, pattern], rule.verdict, before)
