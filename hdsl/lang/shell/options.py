"""Tells a program's options from its operands."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hdsl.lang.shell.words import HOLE, ShellWord


@dataclass
class CommandLine:
    """A program's arguments, sorted. Options are asked for by names with spaces between them."""

    options: list[tuple[str, ShellWord | None]] = field(default_factory=list)
    operands: list[ShellWord] = field(default_factory=list)
    after_dashes: list[ShellWord] = field(default_factory=list)
    """The operands that follow `--`."""
    is_doubtful: bool = False
    """Something unknown may be a further option."""

    def has(self, names: str) -> bool:
        wanted = names.split()
        return any(name in wanted for name, _ in self.options)

    def values(self, names: str) -> list[ShellWord]:
        wanted = names.split()
        return [value for name, value in self.options if name in wanted and value]

    @property
    def subcommand(self) -> str:
        return self.operands[0].text if self.operands else ""


def sort_arguments(
    args: Sequence[ShellWord], valued: str = "", *, leading: bool = False, clusters: bool = True
) -> CommandLine:
    """`valued` names the options that take a value. `leading` ones end at the first operand."""
    line, takes_value, pending = CommandLine(), valued.split(), list(reversed(args))
    while pending:
        word = pending.pop()
        if word.text == "--":
            line.after_dashes = pending[::-1]
            break
        if not word.text.startswith("-") or word.text == "-":
            line.operands.append(word)
            line.is_doubtful |= word.may_be_option
            if leading:
                break
            continue
        line.is_doubtful |= word.may_be_option
        for name, value in _options_in(word, takes_value, clusters):
            line.is_doubtful |= HOLE in name
            if value is None and name in takes_value and pending:
                value = pending.pop()
            line.options.append((name, value))
    line.operands += reversed(pending)
    return line


def _options_in(
    word: ShellWord, takes_value: list[str], clusters: bool
) -> list[tuple[str, ShellWord | None]]:
    name, equals, value = word.text.partition("=")
    if name.startswith("--") or name in takes_value or not clusters:
        return [(name, word.with_text(value) if equals else None)]
    found: list[tuple[str, ShellWord | None]] = []
    for end, letter in enumerate(word.text[1:], 2):
        if f"-{letter}" in takes_value and word.text[end:]:
            return [*found, (f"-{letter}", word.with_text(word.text[end:]))]
        found.append((f"-{letter}", None))
    return found
