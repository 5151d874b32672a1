"""A value in a shell, which may be known only in part."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum

HOLE = "\U0010ff00"
"""Stands for any text at all. It is a private character, so text that holds it still parses."""
FRESH, SOME_WORKSPACE, SOME_HOME = "\U0010ff01", "\U0010ff02", "\U0010ff03"
"""Parts of folder names that nobody knows: `mktemp`'s, and two that the context may leave out."""
MARKERS = re.compile(f"[\0{HOLE}-{SOME_HOME}]")
WILDCARD = re.compile(r"[*?]|\[[^\[\]]+\]")

_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|[0-7]{1,3}|.)", re.S)
_ESCAPES = dict(zip("abefnrtv\\'\"?", "\a\b\x1b\f\n\r\t\v\\'\"?", strict=True))


class Origin(IntEnum):
    """Where unknown text comes from. Text that is made of several has the highest."""

    LOCAL_SCRIPT = 0
    """A file or a set-up program. To run it is no more than to run an unknown program."""
    OTHER = 1
    DOWNLOAD = 2


@dataclass(frozen=True)
class ShellWord:
    """An argument, a variable's value, or what a program prints."""

    text: str
    is_pattern: bool = False
    """Its wildcards stand for names, as in `*.py`."""
    splits: bool = False
    """It may become any number of arguments."""
    origin: Origin = Origin.OTHER

    @property
    def is_known(self) -> bool:
        return not self.is_pattern and not MARKERS.search(self.text)

    @property
    def may_be_option(self) -> bool:
        """Whether it may be an option, or hold one."""
        return self.text.startswith(HOLE) or (self.splits and HOLE in self.text)

    @property
    def is_download(self) -> bool:
        return self.origin is Origin.DOWNLOAD and HOLE in self.text

    @property
    def basename(self) -> "ShellWord":
        return self.with_text(self.text.rstrip("/").rpartition("/")[2])

    def with_text(self, text: str) -> "ShellWord":
        return replace(self, text=text)

    def lines(self) -> list["ShellWord"]:
        return [self.with_text(line) for line in self.text.split("\n") if line]


ANYTHING = ShellWord(HOLE)
NO_TEXT = ShellWord("")
HERE = ShellWord(".")
LOCAL_TEXT = ShellWord(HOLE, origin=Origin.LOCAL_SCRIPT)
DOWNLOADED = ShellWord(HOLE, origin=Origin.DOWNLOAD)
ANY_WORDS = ShellWord(HOLE, splits=True)
SOME_NAME = ShellWord("*", is_pattern=True)
SOME_NUMBER = ShellWord("[0-9]*", is_pattern=True)


def joined(words: Iterable[ShellWord], separator: str = "") -> ShellWord:
    parts = list(words)
    return ShellWord(
        separator.join(part.text for part in parts),
        any(part.is_pattern for part in parts),
        any(part.splits for part in parts),
        max((part.origin for part in parts if HOLE in part.text), default=Origin.OTHER),
    )


def uncertain(*outputs: ShellWord) -> ShellWord:
    """What is printed by commands that may not all run."""
    whole = joined(outputs)
    # Whole lines are still good for paths, though nobody knows which of them are there.
    return replace(whole, is_pattern=True) if whole.text else whole


def inside(folder: ShellWord, path: ShellWord) -> ShellWord:
    """A path as seen from a folder."""
    return path if path.text.startswith("/") else joined([folder, path], "/")


def with_contents(paths: Iterable[ShellWord]) -> list[ShellWord]:
    return [each for path in paths if path.text for each in (path, below(path))]


def below(folder: ShellWord, name: str = "") -> ShellWord:
    """Whatever lies at any depth in a folder, and has such a name."""
    return ShellWord(f"{folder.text.rstrip('/')}/**/{name}".removesuffix("/"), is_pattern=True)


def unescaped(text: str) -> str:
    """With the backslash escapes of `$'…'`. Those that depend on the locale become holes."""

    def character(found: re.Match[str]) -> str:
        code = found[1]
        if code[0] in "01234567" or (code[0] == "x" and code[1:]):
            number = int(code[1:], 16) if code[0] == "x" else int(code, 8)
            return chr(number) if 0 < number < 128 else HOLE
        return HOLE if code in "uUc" else _ESCAPES.get(code.replace("E", "e"), found[0])

    return _ESCAPE.sub(character, text)


def lines_of(words: Iterable[ShellWord]) -> ShellWord:
    return joined(word.with_text(f"{word.text}\n") for word in words)
