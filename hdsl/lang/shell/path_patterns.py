"""Whether a path is under a pattern. The path may have wildcards too, as a command gave them.

`src/**` is all that is in `src`, and `src/**/*.py` is what `find src -name '*.py'` finds.
"""

import re
from fnmatch import fnmatchcase
from functools import cache, lru_cache

from hdsl.lang.shell.paths import Folders

_ANY_NAME = re.compile(r"\*(\.\w+)*")

_Names = tuple[str, ...]


@lru_cache(maxsize=4096)
def is_under(path: str, patterns: tuple[str, ...], folders: Folders) -> bool:
    """A later pattern that starts with `!` makes an exception."""
    names, found = _names(folders.absolute(path)), False
    for pattern in patterns:
        if not pattern.startswith("!"):
            found = found or _is_below(names, _pattern_names(pattern, folders), surely=False)
        elif found:
            found = not _is_below(names, _pattern_names(pattern[1:], folders), surely=True)
    return found


@lru_cache(maxsize=1024)
def _pattern_names(pattern: str, folders: Folders) -> _Names:
    pattern = pattern.removesuffix("/**") or "/"  # A folder stands for all that is in it.
    return _names(pattern if pattern.startswith("**/") else folders.absolute(pattern))


def _names(path: str) -> _Names:
    """Some file systems ignore case."""
    return tuple(name for name in path.lower().split("/") if name)


def _is_below(path: _Names, pattern: _Names, *, surely: bool) -> bool:
    @cache
    def rest_fits(at: int, wanted: int) -> bool:
        if wanted == len(pattern) or at == len(path):
            return wanted == len(pattern)
        if pattern[wanted] == "**":
            return rest_fits(at, wanted + 1) or rest_fits(at + 1, wanted)
        is_anywhere = "**" in pattern[:wanted]
        if path[at] == "**":
            # Any folder may hold a file that can be anywhere, so that is not held against it.
            if surely or is_anywhere:
                return rest_fits(at + 1, wanted)
            may_skip = at + 1 == len(path) or wanted + 1 < len(pattern)
            return rest_fits(at + 1, wanted) or (may_skip and rest_fits(at, wanted + 1))
        name = path[at]
        if surely or (is_anywhere and _ANY_NAME.fullmatch(name)):
            fits = name == pattern[wanted] or fnmatchcase(name, pattern[wanted])
        else:
            fits = _may_be_same(name, pattern[wanted], is_anywhere or "**" in path[:at])
        return fits and rest_fits(at + 1, wanted + 1)

    return rest_fits(0, 0)


def _may_be_same(name: str, wanted: str, sees_hidden: bool) -> bool:
    if name == wanted or fnmatchcase(name, wanted):
        return True
    if not sees_hidden and wanted.startswith(".") and not name.startswith("."):
        return False  # A shell's wildcards do not match a leading dot.
    return fnmatchcase(wanted, name) or (not sees_hidden and _ends_agree(name, wanted))


def _ends_agree(left: str, right: str) -> bool:
    """As those of `a*` and `*.py` do."""
    if "*" not in left or "*" not in right:
        return False
    short_start, long_start = sorted((text.partition("*")[0] for text in (left, right)), key=len)
    short_end, long_end = sorted((text.rpartition("*")[2] for text in (left, right)), key=len)
    return long_start.startswith(short_start) and long_end.endswith(short_end)
