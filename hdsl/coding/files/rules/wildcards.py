"""Patterns with wildcards: what fits them, and how two of them compare.

`*` is any text and `?` is one character. In a path neither crosses a `/`, a name `**` is any number
of folders, and all that is below a path fits too. A pattern for a command that ends in ` *` also
fits the command with no further words.
"""

import re
from functools import cache
from itertools import product
from typing import Literal

Style = Literal["path", "words", "name"]

_WILDCARDS: dict[Style, dict[str, str]] = {
    "path": {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"},
    "words": {" *": "( .*)?", "*": ".*", "?": "."},
    "name": {"*": ".*", "?": "."},
}
_PIECES: dict[Style, str] = {"path": r"\*\*/|\*\*|.", "words": r" \*$|.", "name": "."}
_WILDCARD = re.compile(r"\*\*/|[*?]")
_SPECIAL = r"\.^$*+?()[]{}|"
_BELOW = "(/.*)?"
_ANY = "\0"
_SAMPLES = {
    "**/": ("", f"{_ANY}/{_ANY}/"),
    "**": (f"{_ANY * 9}/{_ANY}",),
    " *": ("", f" {_ANY} {_ANY}"),
    "*": (_ANY * 9,),
    "?": (_ANY,),
}


def is_literal(pattern: str) -> bool:
    return not _WILDCARD.search(pattern)


@cache
def to_regex(pattern: str, style: Style) -> str:
    wildcards = _WILDCARDS[style]
    parts = (wildcards.get(p, f"\\{p}" if p in _SPECIAL else p) for p in _pieces(pattern, style))
    flags = "(?s)" if style == "words" else ""  # An argument may have several lines.
    below = _BELOW if style == "path" else ""
    return f"{flags}^{''.join(parts)}{below}$"


def from_regex(regex: str, style: Style) -> str | None:
    """Undoes `to_regex`. None for a regular expression that it would not write."""
    wildcards = {spelt: wildcard for wildcard, spelt in _WILDCARDS[style].items()}
    piece = "|".join([*map(re.escape, wildcards), r"\\."])
    inner = regex.removeprefix("(?s)").removeprefix("^").removesuffix("$").removesuffix(_BELOW)
    pattern = re.sub(piece, lambda match: wildcards.get(match[0], match[0][1:]), inner)
    return pattern if to_regex(pattern, style) == regex else None


def fits(text: str, pattern: str, style: Style) -> bool:
    return re.search(to_regex(pattern, style), text) is not None


def samples(pattern: str, style: Style) -> list[str]:
    """Texts that stand for all that it fits: only a wildcard fits what replaces a wildcard."""
    options = [_SAMPLES.get(piece, (piece,)) for piece in _pieces(pattern, style)]
    return ["".join(choice) for choice in product(*options)]


def includes(wide: str, narrow: str, style: Style) -> bool:
    return all(fits(sample, wide, style) for sample in samples(narrow, style))


def may_overlap(first: str, second: str, style: Style) -> bool:
    """It goes by how they start and end, so it may say yes though no text fits both."""
    if style == "words":
        pairs = product(_spelt_out(first), _spelt_out(second))
        return any(may_overlap(one, other, "name") for one, other in pairs)
    if is_literal(first) or is_literal(second):
        return fits(first, second, style) or fits(second, first, style)
    start, *_, end = _WILDCARD.split(first)
    other_start, *_, other_end = _WILDCARD.split(second)
    starts_agree = start.startswith(other_start) or other_start.startswith(start)
    return starts_agree and (end.endswith(other_end) or other_end.endswith(end))


def _pieces(pattern: str, style: Style) -> list[str]:
    return re.findall(_PIECES[style], pattern, re.DOTALL)


def _spelt_out(command: str) -> set[str]:
    """With further words, and without."""
    return {command, command.removesuffix(" *")}
