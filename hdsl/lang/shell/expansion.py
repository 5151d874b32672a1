"""Turns words as they are written into the arguments that a program gets."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from hdsl.lang.shell.braces import without_braces
from hdsl.lang.shell.state import ARGUMENTS, ShellState, Values
from hdsl.lang.shell.tree import (
    Arithmetic,
    Assignment,
    Chars,
    Expansion,
    Part,
    Parts,
    Substitution,
    UnreadableError,
)
from hdsl.lang.shell.words import (
    ANY_WORDS,
    ANYTHING,
    HOLE,
    SOME_NAME,
    SOME_NUMBER,
    WILDCARD,
    ShellWord,
    joined,
)

MAX_TEXT = 250_000

_NUMBERS = ("$", "?", "!", "RANDOM", "SECONDS", "UID", "EUID", "PPID", "BASHPID", "LINENO")
_NAMES = ("USER", "LOGNAME", "HOSTNAME")
_TILDE = re.compile(r"~([\w.+-]*)(?=/|$)")
_TILDE_VARIABLES = {"": "HOME", "+": "PWD", "-": "OLDPWD"}
_LOOKS_ASSIGNED = re.compile(r"[A-Za-z_]\w*=(.*:)?~")
_LONGEST_TRIMMED = 1000

Piece = ShellWord | None
"""Some of an argument, or the gap between two."""


@dataclass
class Expander:
    """Expands words in a state, which expansions such as `${x:=1}` change."""

    state: ShellState
    substitute: Callable[[Substitution, ShellState], ShellWord]
    spend: Callable[[int], None]

    def arguments(self, words: Iterable[Parts]) -> list[ShellWord]:
        return [
            argument
            for word in words
            for choice in without_braces(word)
            for argument in _arguments(self._pieces(choice, splitting=True))
        ]

    def value(self, word: Parts) -> ShellWord:
        """As in an assignment, where nothing is split or matched against files."""
        pieces = self._pieces(word, splitting=False)
        return _bounded(replace(joined(piece or ShellWord(" ") for piece in pieces), splits=False))

    def assigned(self, assignment: Assignment) -> Values:
        if assignment.is_array:
            return tuple(self.arguments(assignment.values))
        [word] = assignment.values
        value = self.value(word)
        has_tilde = any(isinstance(p, Chars) and not p.quoted and ":~" in p.text for p in word)
        return (ANYTHING if has_tilde else value,)

    def _pieces(self, word: Parts, *, splitting: bool) -> Iterator[Piece]:
        bare = "".join(p.text if isinstance(p, Chars) and not p.quoted else "_" for p in word)
        is_glob = splitting and bool(WILDCARD.search(bare))
        if splitting and _LOOKS_ASSIGNED.match(bare):
            word = self._with_home_assigned(word)
        elif word and isinstance(word[0], Chars) and not word[0].quoted:
            tilde = _TILDE.match(word[0].text)
            if tilde and bare[tilde.end() : tilde.end() + 1] in ("", "/"):
                yield self._variable(_TILDE_VARIABLES.get(tilde[1], ""))[0]
                word = (Chars(word[0].text[tilde.end() :], False), *word[1:])
        for part in word:
            if isinstance(part, Chars):
                splits = is_glob or (splitting and not part.quoted and HOLE in part.text)
                yield ShellWord(part.text, is_glob, splits)
            else:
                yield from self._expanded(part, splitting=splitting)

    def _with_home_assigned(self, word: Parts) -> Parts:
        """Bash expands the tilde of `if=~/x` too."""
        first = word[0]
        if isinstance(first, Chars) and (found := re.fullmatch(r"(\w+=)~(/[^~]*)", first.text)):
            name, path = Chars(found[1], True), Chars(found[2], False)
            return (name, Expansion("HOME", True), path, *word[1:])
        return (*word, Chars(HOLE, True))

    def _expanded(self, part: Part, *, splitting: bool) -> Iterator[Piece]:
        assert not isinstance(part, Chars)
        if isinstance(part, Arithmetic):
            formula = self.value(part.parts).text
            if re.search(r"=|\+\+|--", formula):
                for name in re.findall(r"[A-Za-z_]\w*", formula):
                    self.state = self.state.assigned(name, SOME_NUMBER)
            yield SOME_NUMBER
            return
        if isinstance(part, Substitution):
            values: Values = (self.substitute(part, self.state),)
        else:
            values = self._parameter(part)
        for number, value in enumerate(values):
            self.spend(1 + len(value.text) // 100)
            if number:
                yield None
            yield from self._split(value) if splitting and not part.quoted else [value]

    def _split(self, value: ShellWord) -> Iterator[Piece]:
        if "IFS" in self.state.variables and not value.is_pattern:
            value = replace(value, text=HOLE)
        for number, text in enumerate(re.split(r"[ \t\n]+", value.text)):
            if number:
                yield None
            if text:
                piece = replace(value, text=text, is_pattern=value.is_pattern or _is_glob(text))
                yield replace(piece, splits=piece.is_pattern or HOLE in text)

    def _variable(self, name: str) -> Values:
        variables = self.state.variables
        if name == "@" or name.endswith("[@]"):
            return variables.get(name.removesuffix("[@]"), (ANY_WORDS,))
        if name == "*" or name.endswith("[*]"):
            return (replace(joined(self._variable(name.replace("*", "@")), " "), splits=False),)
        if name.isdigit() and name != "0" and len(name) < 4:
            return (_item(self.state.arguments, int(name) - 1),)
        if name in variables and name != ARGUMENTS:
            return (_item(variables[name], 0),)
        if name == "PWD":
            return (self.state.folder,)
        if name in _NUMBERS or name.startswith("#"):
            return (SOME_NUMBER,)
        return (SOME_NAME if name in _NAMES else ANYTHING,)

    def _parameter(self, part: Expansion) -> Values:
        values = self._variable(part.name)
        if not part.operator and not part.operand:
            return values
        operand, operator = self.value(part.operand), part.operator.lstrip(":")
        if operator == "=":
            self.state = self.state.forgetting([part.name])
        if operator == "?":
            return values
        if len(values) != 1 or HOLE in values[0].text or values[0].splits:
            return (ANY_WORDS if "@" in part.name else ANYTHING,)
        [value] = values
        if operator in ("-", "=") and value.text:
            return values
        if part.operator == ":-":
            return (operand,)
        if not operator and (replaced := _replaced(value, operand)):
            return (replaced,)
        if operator.startswith(("#", "%")) and operand.is_known:
            is_plain = all(isinstance(p, Chars) and not p.quoted for p in part.operand)
            if is_plain or not _is_glob(operand.text):
                return (_trimmed(value, operator, operand.text),)
        return (ANYTHING,)


def _is_glob(text: str) -> bool:
    return bool(WILDCARD.search(text))


def _item(values: Values, index: int) -> ShellWord:
    if any(value.splits for value in values[: index + 1]):
        return replace(values[0], splits=False) if len(values) == 1 else ANYTHING
    return values[index] if index < len(values) else ShellWord("")


def _trimmed(value: ShellWord, operator: str, pattern: str) -> ShellWord:
    """`${value%pattern}` and its kin."""
    text = value.text
    if len(text) > _LONGEST_TRIMMED or re.search(r"[\[\\~]", pattern):
        return ANYTHING
    lengths = range(len(text) + 1)
    for length in reversed(lengths) if len(operator) == 2 else lengths:
        cut = length if operator[0] == "#" else len(text) - length
        start, end = text[:cut], text[cut:]
        removed, kept = (start, end) if operator[0] == "#" else (end, start)
        if fnmatchcase(removed, pattern):
            return value.with_text(kept)
    return value


def _replaced(value: ShellWord, operand: ShellWord) -> ShellWord | None:
    """`${value/old/new}`, where both are plain text."""
    if not (found := re.fullmatch(r"/(/?)([\w. -]+)(?:/([\w. -]*))?", operand.text)):
        return None
    every, old, new = found.groups("")
    if len(value.text) * len(new) > MAX_TEXT:
        return None
    return value.with_text(value.text.replace(old, new, -1 if every else 1))


def _arguments(pieces: Iterable[Piece]) -> Iterator[ShellWord]:
    current: list[ShellWord] = []
    for piece in (*pieces, None):
        if piece is not None:
            current.append(piece)
        elif current:
            yield _bounded(joined(current))
            current = []


def _bounded(word: ShellWord) -> ShellWord:
    if len(word.text) > MAX_TEXT:
        raise UnreadableError(f"the command makes a value of more than {MAX_TEXT:,} characters")
    return word
