"""The commands that change the shell's own state."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from hdsl.lang.shell.options import sort_arguments
from hdsl.lang.shell.state import ARGUMENTS, Exit, ShellState
from hdsl.lang.shell.words import ANY_WORDS, ANYTHING, HOLE, NO_TEXT, SOME_NUMBER, ShellWord

DECLARATIONS = ("export", "declare", "typeset", "local", "readonly")
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.S)

_Args = Sequence[ShellWord]


def _succeeding(state: ShellState) -> Exit:
    return Exit(state, state.unreached())


def _cd(state: ShellState, args: _Args, _: ShellWord) -> Exit:
    """It is taken to succeed, or else every `cd sub; rm ../x` would reach outside."""
    operands = sort_arguments(args).operands
    if not operands or operands[0].text == "-":
        operands = list(state.variables.get("OLDPWD" if operands else "HOME", ()))
    moved = state.moved_to(operands[0] if operands else ANYTHING)
    return Exit(moved.assigned("OLDPWD", state.folder), state.unreached())


def _pushd(state: ShellState, args: _Args, stdin: ShellWord) -> Exit:
    is_plain = args and not args[0].text.startswith(("+", "-"))
    moved = _cd(state, args if is_plain else [ANYTHING], stdin).ok
    return _succeeding(replace(moved, earlier_folders=(*state.earlier_folders, state.folders)))


def _popd(state: ShellState, args: _Args, _: ShellWord) -> Exit:
    if args or not state.earlier_folders:
        return _succeeding(state.moved_to(ANYTHING))
    *rest, folders = state.earlier_folders
    return _succeeding(replace(state, folders=folders, earlier_folders=tuple(rest)))


def _declare(state: ShellState, args: _Args, _: ShellWord) -> Exit:
    """The quoted assignments, which the parser takes for words."""
    for word in args:
        if found := ASSIGNMENT.fullmatch(word.text):
            state = state.assigned(found[1], word.with_text(found[2]))
    return _succeeding(state)


def _export(state: ShellState, args: _Args, stdin: ShellWord) -> Exit:
    names = (word.text.partition("=")[0] for word in args)
    return _declare(replace(state, exported=state.exported.union(names)), args, stdin)


def _unset(state: ShellState, args: _Args, _: ShellWord) -> Exit:
    for word in sort_arguments(args).operands:
        state = state.assigned(word.text, NO_TEXT)
    return _succeeding(state)


def _set(state: ShellState, args: _Args, _: ShellWord) -> Exit:
    options, pending = set(state.options), list(args)
    while pending and re.fullmatch(r"[-+][A-Za-z]+", flags := pending[0].text):
        del pending[0]
        named = {"errexit"} if "e" in flags else set()
        if "o" in flags and pending:
            named.add(pending.pop(0).text)
        options = options | named if flags[0] == "-" else options - named
    state = replace(state, options=frozenset(options))
    if pending:
        state = state.assigned(ARGUMENTS, *(pending[1:] if pending[0].text == "--" else pending))
    return _succeeding(state)


def _shift(state: ShellState, args: _Args, _: ShellWord) -> Exit:
    is_sure = not args and not any(word.splits for word in state.arguments)
    state = state.assigned(ARGUMENTS, *(state.arguments[1:] if is_sure else [ANY_WORDS]))
    return Exit(state, state)


def _read(state: ShellState, args: _Args, stdin: ShellWord) -> Exit:
    line = sort_arguments(args, "-a -d -i -n -N -p -t -u")
    names = [word.text for word in (*line.operands, *line.values("-a"))] or ["REPLY"]
    lines, state = stdin.lines(), state.forgetting(names)
    if len(names) == len(lines) == 1 and not line.has("-a -n -N -u"):
        return Exit(state.assigned(names[0], replace(lines[0], splits=False)), state)
    return Exit(state, state)


def _mapfile(state: ShellState, args: _Args, stdin: ShellWord) -> Exit:
    name = sort_arguments(args, "-d -n -O -s -u -C -c").subcommand or "MAPFILE"
    lines = (replace(each, splits=each.is_pattern or HOLE in each.text) for each in stdin.lines())
    return _succeeding(state.assigned(name, *lines))


def _let(state: ShellState, args: _Args, _: ShellWord) -> Exit:
    for word in args:
        state = state.assigned(re.split(r"\W", word.text)[0], SOME_NUMBER)
    return Exit(state, state)


def _getopts(state: ShellState, args: _Args, _: ShellWord) -> Exit:
    state = state.forgetting(["OPTARG", *(word.text for word in args[1:2])])
    return Exit(state, state)


BUILTINS: dict[str, Callable[[ShellState, _Args, ShellWord], Exit]] = {
    **dict.fromkeys(DECLARATIONS, _declare),
    **dict.fromkeys(("mapfile", "readarray"), _mapfile),
    "export": _export,
    "cd": _cd,
    "pushd": _pushd,
    "popd": _popd,
    "unset": _unset,
    "set": _set,
    "shift": _shift,
    "read": _read,
    "let": _let,
    "getopts": _getopts,
}
