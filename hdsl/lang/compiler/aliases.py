"""Coding agents' own names for the tools of `hdsl:coding_tools`, which a rule may use as well."""

from collections.abc import Collection

CODING_TOOLS = "hdsl:coding_tools"
_NAMES = {
    "shell": ("Bash", "PowerShell", "bash", "exec_command", "shell_command"),
    "read": ("Read", "view_image"),
    "search": ("Grep", "Glob", "grep", "glob"),
    "edit": ("Edit", "MultiEdit", "NotebookEdit", "Write", "multiedit", "write"),
    "patch": ("apply_patch",),
    "fetch": ("WebFetch", "WebSearch", "codesearch", "web_search", "webfetch", "websearch"),
}
"""As in `hdsl.coding.tools`, less those tools that are one of these only with some arguments."""
ALIASES = {alias: tool for tool, aliases in _NAMES.items() for alias in aliases}


def tool_meant(name: str, tools: Collection[str]) -> str:
    """An alias counts only in a harness that has the library's tools, and no tool of that name."""
    is_alias = name in ALIASES and name not in tools and all(tool in tools for tool in _NAMES)
    return ALIASES[name] if is_alias else name
