"""What a shell is sure to hold at one point of a command, whichever branches led there."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from hdsl.lang.shell.paths import resolved
from hdsl.lang.shell.tree import ShellNode
from hdsl.lang.shell.words import (
    ANY_WORDS,
    ANYTHING,
    HOLE,
    NO_TEXT,
    SOME_NUMBER,
    WILDCARD,
    ShellWord,
)

_MAX_FOLDERS = 4
ARGUMENTS = "@"
"""The name under which `$1`, `$2` and so on are kept."""

Values = tuple[ShellWord, ...]
"""A variable's value, or an array's."""


@dataclass(frozen=True)
class ShellState:
    """A variable that it lacks comes from the environment, and so is unknown."""

    folders: frozenset[str]
    """The working folder is one of these."""
    variables: Mapping[str, Values] = field(default_factory=dict)
    exported: frozenset[str] = frozenset(["HOME"])
    functions: Mapping[str, ShellNode] = field(default_factory=dict)
    options: frozenset[str] = frozenset()
    earlier_folders: tuple[frozenset[str], ...] = ()
    """What `pushd` has put aside."""
    succeeded: frozenset[int] = frozenset()
    """The invocations, by index, that must have run and succeeded to get here."""
    is_reached: bool = True

    @property
    def folder(self) -> ShellWord:
        if len(self.folders) > 1:
            return ANYTHING
        [only] = self.folders
        return ShellWord(only, is_pattern=bool(WILDCARD.search(only)))

    @property
    def arguments(self) -> Values:
        return self.variables.get(ARGUMENTS, (ANY_WORDS,))

    def paths(self, words: Iterable[ShellWord]) -> list[str]:
        folders = sorted(self.folders)
        return [resolved(word.text, folder) for word in words if word.text for folder in folders]

    def moved_to(self, folder: ShellWord) -> "ShellState":
        return replace(self, folders=frozenset(self.paths([folder])) or self.folders)

    def assigned(self, name: str, *values: ShellWord) -> "ShellState":
        return replace(self, variables={**self.variables, name: values})

    def forgetting(self, names: Iterable[str]) -> "ShellState":
        return replace(self, variables={**self.variables, **dict.fromkeys(names, (ANY_WORDS,))})

    def exporting(self, values: Mapping[str, Values]) -> "ShellState":
        variables = {**self.variables, **values}
        return replace(self, variables=variables, exported=self.exported.union(values))

    def restored(self, names: Sequence[str], earlier: "ShellState") -> "ShellState":
        """With these variables as they were."""
        variables = {name: value for name, value in self.variables.items() if name not in names}
        variables |= {name: earlier.variables[name] for name in names if name in earlier.variables}
        return replace(self, variables=variables)

    def for_child(self, options: frozenset[str]) -> "ShellState":
        """What a new shell starts with."""
        inherited = {name: self.variables[name] for name in self.exported & self.variables.keys()}
        return replace(self, variables=inherited, options=options)

    def unreached(self) -> "ShellState":
        return replace(self, is_reached=False)


class Exit(NamedTuple):
    """The states after a command that succeeds and one that fails, and what it prints."""

    ok: ShellState
    failed: ShellState
    output: ShellWord = NO_TEXT

    @property
    def either(self) -> ShellState:
        return merged(self.ok, self.failed)

    def changed(self, change: Callable[[ShellState], ShellState]) -> "Exit":
        return Exit(change(self.ok), change(self.failed), self.output)

    def seen_from(self, parent: ShellState) -> "Exit":
        """A child's variables and folder end with it."""
        return self.changed(
            lambda end: replace(parent, succeeded=end.succeeded, is_reached=end.is_reached)
        )


def merged(*states: ShellState) -> ShellState:
    first, *others = [state for state in states if state.is_reached] or states
    for other in others:
        folders = first.folders | other.folders
        stacks_agree = first.earlier_folders == other.earlier_folders
        first = replace(
            first,
            folders=folders if len(folders) <= _MAX_FOLDERS else frozenset([HOLE]),
            variables=_common(first.variables, other.variables),
            exported=first.exported & other.exported,
            functions={**first.functions, **other.functions},
            options=first.options & other.options,
            earlier_folders=first.earlier_folders if stacks_agree else (),
            succeeded=first.succeeded & other.succeeded,
        )
    return first


def _common(left: Mapping[str, Values], right: Mapping[str, Values]) -> Mapping[str, Values]:
    if left is right:
        return left
    return {
        name: _either(left.get(name, (ANY_WORDS,)), right.get(name, (ANY_WORDS,)))
        for name in left.keys() | right.keys()
    }


def _either(left: Values, right: Values) -> Values:
    if left == right:
        return left
    are_numbers = all(word == SOME_NUMBER or word.text.isdigit() for word in (*left, *right))
    return (SOME_NUMBER if are_numbers and len(left) == len(right) == 1 else ANY_WORDS,)
