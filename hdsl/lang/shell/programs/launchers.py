"""Programs that start other programs."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile

from hdsl.lang.shell.builtins import ASSIGNMENT
from hdsl.lang.shell.options import sort_arguments
from hdsl.lang.shell.programs import printers
from hdsl.lang.shell.programs.behaviour import (
    UNKNOWN_PROGRAM,
    Behaviour,
    Launch,
    ProgramCall,
    ProgramTable,
    launching,
)
from hdsl.lang.shell.words import HOLE, ShellWord, joined

_FOLDER_OPTIONS = "--chdir --directory --cwd"
_RUN_VALUES = (
    f"{_FOLDER_OPTIONS} --with --python --project --extra --group --package --env-file --from "
    "--spec --name --prefix --filter --source -p -n -e"
)


def filled(words: Sequence[ShellWord], mark: str, value: ShellWord) -> list[ShellWord]:
    """With the value in place of each `{}`."""

    def fill(word: ShellWord) -> ShellWord:
        first, *rest = (word.with_text(text) for text in word.text.split(mark))
        return joined([first, *(part for text in rest for part in (value, text))])

    return [fill(word) for word in words] if mark else list(words)


def _wrapper(
    valued: str = "", *, skip: int = 0, chdir: str = "", waits: bool = True
) -> Callable[[ProgramCall], Behaviour]:
    """After its options, `skip` operands and any `NAME=value`, the rest is the command."""

    def run(call: ProgramCall) -> Behaviour:
        line = sort_arguments(call.args, f"{valued} {chdir}", leading=True)
        words, variables = line.operands[skip:], {}
        while words:
            if found := ASSIGNMENT.fullmatch(words[0].text):
                variables[found[1]] = words[0].with_text(found[2])
            elif words[0].text not in ("-", "--"):
                break
            del words[0]
        if call.name == "env" and (split := line.values("-S --split-string")):
            return launching(Launch(script=joined([*split, *words], " ")))
        if call.name == "sudo" and not words and line.has("-s -i"):
            words = [ShellWord("sh")]
        if not words:
            return Behaviour()
        folder = next(iter(line.values(chdir)), None)
        return launching(Launch(words, folder=folder, variables=variables, decides_status=waits))

    return run


def _runner(*subcommands: str) -> Callable[[ProgramCall], Behaviour]:
    """Such as `uv run`."""

    def run(call: ProgramCall) -> Behaviour:
        line = sort_arguments(call.args, _RUN_VALUES, leading=True)
        if line.subcommand not in subcommands:
            return UNKNOWN_PROGRAM
        inner = sort_arguments(line.operands[1:], _RUN_VALUES, leading=True)
        folder = next(iter(line.values(_FOLDER_OPTIONS) + inner.values(_FOLDER_OPTIONS)), None)
        if inner.subcommand == "-" or inner.subcommand.endswith(".py"):
            inner.operands.insert(0, ShellWord("python"))
        return launching(Launch(inner.operands, folder=folder))

    return run


def _command(call: ProgramCall) -> Behaviour:
    line = sort_arguments(call.args, leading=True)
    if line.has("-v -V"):
        return printers.PROGRAMS["which"](call)
    return launching(Launch(line.operands, in_this_shell=True))


def _with_script(call: ProgramCall) -> Behaviour:
    """Such as `su -c`."""
    if scripts := sort_arguments(call.args, "-c --command").values("-c --command"):
        return launching(Launch(script=scripts[0], decides_status=call.name != "script"))
    if call.name == "su":
        return launching(Launch([ShellWord("sh")]))
    return _wrapper("-u")(call) if call.name == "runuser" else UNKNOWN_PROGRAM


def _flock(call: ProgramCall) -> Behaviour:
    words = sort_arguments(call.args, "-w -E --timeout", leading=True).operands[1:]
    is_script = len(words) == 2 and words[0].text in ("-c", "--command")
    return launching(Launch(script=words[1]) if is_script else Launch(words))


def _watch(call: ProgramCall) -> Behaviour:
    words = sort_arguments(call.args, "-n --interval", leading=True).operands
    return launching(Launch(script=joined(words, " "), decides_status=False))


def _trap(call: ProgramCall) -> Behaviour:
    operands = sort_arguments(call.args).operands
    if len(operands) < 2 or operands[0].text == "-":
        return Behaviour()
    return launching(Launch(script=operands[0], in_this_shell=True, decides_status=False))


def _items(stdin: ShellWord, separator: str) -> list[ShellWord]:
    texts = filter(None, re.split(separator, stdin.text))
    return [replace(stdin, text=text, splits=stdin.is_pattern or HOLE in text) for text in texts]


def _xargs(call: ProgramCall) -> Behaviour:
    valued = "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs"
    line = sort_arguments(call.args, valued, leading=True)
    words, files = line.operands or [ShellWord("echo")], line.values("-a --arg-file")
    stdin = call.text_of(files[0]) if files else call.stdin
    marks = [word.text for word in line.values("-I -J --replace")]
    if marks or line.has("-i --replace"):
        items = (replace(item, splits=False) for item in _items(stdin, r"\n"))
        commands = [filled(words, marks[0] if marks else "{}", item) for item in items]
    else:
        commands = [[*words, *_items(stdin, r"""[\s'"]+""")]]
    launches = (
        Launch(each, shares_input=False, decides_status=False) for each in commands or [words]
    )
    return replace(launching(*launches), reads=files)


def _parallel(call: ProgramCall) -> Behaviour:
    operands = sort_arguments(call.args, "-j -n -N -P --jobs", leading=True).operands
    words = list(takewhile(lambda word: word.text != ":::", operands))
    script = joined(words, " ")
    script = script if "{}" in script.text else script.with_text(script.text + " {}")
    items = operands[len(words) + 1 :] or _items(call.stdin, r"\n")
    scripts = (filled([script], "{}", item)[0] for item in items)
    return launching(*(Launch(script=s, shares_input=False, decides_status=False) for s in scripts))


PROGRAMS: ProgramTable = {
    "env": _wrapper("-u -S --unset --split-string", chdir="-C --chdir"),
    "sudo doas": _wrapper("-u -g -h -p -C -T -U --user --group", chdir="-D --chdir"),
    "timeout gtimeout": _wrapper("-k -s --kill-after --signal", skip=1),
    "nice ionice": _wrapper("-n -c --adjustment"),
    "time": _wrapper("-f -o --format --output"),
    "stdbuf": _wrapper("-i -o -e"),
    "strace ltrace": _wrapper("-e -o -p -s"),
    "taskset chrt": _wrapper(skip=1),
    "exec": _wrapper("-a"),
    "xvfb-run": _wrapper("-s -n --server-args"),
    "nohup chronic unbuffer caffeinate busybox shx cross-env torsocks proxychains": _wrapper(),
    "setsid": _wrapper(waits=False),
    "npx bunx pnpx uvx": _wrapper(_RUN_VALUES),
    "uv poetry pipenv pdm hatch rye pixi conda mamba micromamba pipx coverage": _runner("run"),
    "npm pnpm yarn bundle": _runner("exec", "dlx"),
    "command builtin": _command,
    "su runuser script": _with_script,
    "flock": _flock,
    "watch": _watch,
    "trap": _trap,
    "xargs": _xargs,
    "parallel": _parallel,
}
