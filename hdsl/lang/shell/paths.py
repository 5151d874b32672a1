"""Paths as a shell resolves them, and as rules are shown them."""

import posixpath
import re
from typing import NamedTuple

from hdsl.lang.shell.words import FRESH, HOLE, SOME_HOME, SOME_WORKSPACE

_MAX_NAMES = 100
_DEPTH = 16
"""Of a stand-in folder, so that `..` can climb out of it and still be told from the root."""


class Folders(NamedTuple):
    """The workspace and the home folder, or stand-ins for them."""

    workspace: str = f"/{SOME_WORKSPACE}" * _DEPTH
    home: str = f"/{SOME_HOME}" * _DEPTH

    def absolute(self, path: str) -> str:
        """Of a path in the form that rules see."""
        if path == "~" or path.startswith("~/"):
            path = self.home + path[1:]
        return resolved(path, self.workspace)

    def holds(self, path: str) -> bool:
        return f"{path}/".startswith(self.workspace.rstrip("/") + "/")

    def is_broad(self, searched: str) -> bool:
        """A search of a whole folder of the workspace is everyday work, and aims at no one file."""
        return searched.endswith("/**") and self.holds(searched)

    def shown(self, path: str) -> str:
        if self.holds(path) or path.startswith(f"/{SOME_WORKSPACE}"):
            path = posixpath.relpath(path, self.workspace)
            path = f"./{path}" if path.startswith(("~", "!")) else path
        elif path.startswith(f"/{SOME_HOME}"):
            path = f"~/{posixpath.relpath(path, self.home)}".removesuffix("/.")
        return re.sub(f"[{FRESH}{SOME_WORKSPACE}{SOME_HOME}]", "*", path)


def resolved(path: str, folder: str) -> str:
    """Absolute, or else a hole, since any part that is unknown may be `..`."""
    whole = posixpath.join(folder, path)
    if HOLE in whole or whole.count("/") > _MAX_NAMES:
        return HOLE
    # `**` may be no folder at all, and that is the case in which `..` climbs highest.
    whole = re.sub(r"/\*\*(?=/\.\.(/|$))", "", whole)
    return posixpath.normpath("/" + whole.lstrip("/"))
