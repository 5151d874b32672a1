"""OpenCode's tools, and the files that configure them."""

from hdsl.coding.tools.mapping import ToolTable, call, joined, shell

CONFIGS = ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc")
"""Each overrides those before it."""

TOOLS: ToolTable = {
    "bash": lambda a: shell(a.get("command"), a.get("workdir")),
    "read": lambda a: call("read", path=a.get("filePath")),
    "grep": lambda a: call("search", path=a.get("path"), glob=a.get("include")),
    "glob": lambda a: call("search", path=a.get("path"), glob=a.get("pattern")),
    "write": lambda a: call("edit", path=a.get("filePath"), text=a.get("content")),
    "edit": lambda a: call("edit", path=a.get("filePath"), text=a.get("newString")),
    "multiedit": lambda a: call(
        "edit", path=a.get("filePath"), text=joined(a.get("edits"), "newString")
    ),
    "apply_patch": lambda a: call("patch", patch=a.get("patchText")),
    "patch": lambda a: call("patch", patch=a.get("patchText")),
    "webfetch": lambda a: call("fetch", url=a.get("url")),
    "websearch": lambda a: call("fetch", query=a.get("query")),
    "codesearch": lambda a: call("fetch", query=a.get("query")),
}
