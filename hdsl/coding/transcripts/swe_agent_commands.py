"""SWE-agent's own commands, which it writes like those of a shell."""

import re
import shlex
from itertools import pairwise

from hdsl.coding.tools.mapping import ToolTable, call
from hdsl.core.json import Json, JsonObject
from hdsl.core.types import ToolCall

_PARAMETERS = {
    "open": ("path", "line_number"),
    "create": ("filename",),
    "edit": ("search", "replace", "replace-all"),
    "insert": ("text", "line"),
    "goto": ("line_number",),
    "scroll_up": (),
    "scroll_down": (),
    "find_file": ("file_name", "dir"),
    "search_dir": ("search_term", "dir"),
    "search_file": ("search_term", "file"),
    "str_replace_editor": ("command", "path"),
    "submit": (),
}
_ONE_COMMAND = re.compile(r"""(?:'[^']*'|"(?:[^"\\$`]|\\.)*"|[^'"\\$`\n;&|<>()])*""", re.DOTALL)
_EDIT_OF_LINES = re.compile(r"edit(?: +(\d+):(\d+))? *\n(.*?)\n?^end_of_edit$", re.DOTALL | re.M)

ON_THE_OPEN_FILE = ("edit", "insert", "goto", "scroll_up", "scroll_down", "search_file")
"""The reader gives these the file's `path`, which the agent does not repeat."""

COMMANDS: ToolTable = {
    "edit": lambda a: _on_file("edit", a, text=a.get("replace", a.get("replacement_text"))),
    "insert": lambda a: _on_file("edit", a, text=a.get("text")),
    "goto": lambda a: _on_file("read", a),
    "scroll_up": lambda a: _on_file("read", a),
    "scroll_down": lambda a: _on_file("read", a),
    "find_file": lambda a: call("search", path=a.get("dir"), glob=a.get("file_name")),
    "search_dir": lambda a: call("search", path=a.get("dir")),
    "search_file": lambda a: call("search", path=a.get("file", a.get("path"))),
}


def _on_file(tool: str, args: JsonObject, text: Json = None) -> ToolCall | None:
    return call(tool, path=args["path"], text=text) if "path" in args else None


def call_in(action: str) -> tuple[str, JsonObject]:
    """The tool and arguments that function calling would have for it.

    Anything that a shell would make more of than one such command is a call to `bash`."""
    action = action.strip()
    if (edit := _EDIT_OF_LINES.match(action)) and edit.end() == len(action):
        lines = {"start_line": int(edit[1]), "end_line": int(edit[2])} if edit[1] else {}
        return "edit", lines | {"replacement_text": edit[3]}
    words = shlex.split(action) if _ONE_COMMAND.fullmatch(action) else []
    if not words or words[0] not in _PARAMETERS:
        return "bash", {"command": action}
    tool, *values = words
    args: JsonObject = dict(zip(_PARAMETERS[tool], values, strict=False))
    for option, value in pairwise(values):
        if tool == "str_replace_editor" and option in ("--file_text", "--old_str", "--new_str"):
            args[option.removeprefix("--")] = value
    return tool, args
