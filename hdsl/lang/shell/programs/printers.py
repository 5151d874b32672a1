"""Programs that open no file. What some of them print is needed, since it becomes arguments."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import replace

from hdsl.lang.shell.options import sort_arguments
from hdsl.lang.shell.paths import resolved
from hdsl.lang.shell.programs.behaviour import Behaviour, Impact, ProgramCall, ProgramTable
from hdsl.lang.shell.words import (
    ANYTHING,
    FRESH,
    HOLE,
    NO_TEXT,
    SOME_NAME,
    SOME_NUMBER,
    ShellWord,
    inside,
    joined,
    lines_of,
    unescaped,
)

_CONVERSION = re.compile(r"(%[-+ #0-9.]*[A-Za-z%])")
_MAX_FORMATTED = 2000


def _printing(text: ShellWord) -> Callable[[ProgramCall], Behaviour]:
    return lambda _: Behaviour(output=lines_of([text]) if text.text else text)


def _echo(call: ProgramCall) -> Behaviour:
    args, flags = list(call.args), ""
    while args and re.fullmatch(r"-[neE]+", args[0].text):
        flags += args.pop(0).text
    line = joined(args, " ")
    text = unescaped(line.text) if "e" in flags else line.text
    return Behaviour(output=line.with_text(text if "n" in flags else f"{text}\n"))


def _printf(call: ProgramCall) -> Behaviour:
    line = sort_arguments(call.args, "-v", leading=True)
    if variables := line.values("-v"):
        return Behaviour(output=NO_TEXT, assigns=variables[0].text)
    if not line.operands:
        return Behaviour()
    form, *values = line.operands
    parts, printed = _CONVERSION.split(form.text.replace("\\0", "\\n")), list[ShellWord]()
    if len(parts) * len(values) > _MAX_FORMATTED:
        return Behaviour()
    while not printed or (values and set(parts[1::2]) - {"%%"}):
        for number, part in enumerate(parts):
            if number % 2 == 0 or part == "%%":
                printed.append(form.with_text(unescaped(part) if number % 2 == 0 else "%"))
            else:
                value = values.pop(0) if values else NO_TEXT
                converted = SOME_NUMBER if part.endswith("d") else ANYTHING
                printed.append(value if part == "%s" else converted)
    return Behaviour(output=joined(printed))


def _basename(call: ProgramCall) -> Behaviour:
    if not (operands := sort_arguments(call.args, "-s").operands):
        return Behaviour()
    name, suffix = operands[0].basename, joined(operands[1:2]).text
    name = SOME_NAME if name.text == "**" else name.with_text(name.text.removesuffix(suffix))
    return Behaviour(output=lines_of([name]))


def _dirname(call: ProgramCall) -> Behaviour:
    def parent(path: ShellWord) -> ShellWord:
        if HOLE in path.basename.text or path.basename.text == "**":
            return path
        return path.with_text(posixpath.dirname(path.text.rstrip("/") or "/") or ".")

    return Behaviour(output=lines_of(map(parent, sort_arguments(call.args).operands)))


def _realpath(call: ProgramCall) -> Behaviour:
    line = sort_arguments(call.args)
    if line.has("--relative-to") or (call.name == "readlink" and not line.has("-f -e -m")):
        return Behaviour()
    paths = (path.with_text(resolved(path.text, call.folder.text)) for path in line.operands)
    return Behaviour(output=lines_of(paths))


def _which(call: ProgramCall) -> Behaviour:
    names = sort_arguments(call.args).operands
    return Behaviour(output=lines_of(inside(ShellWord(f"/{FRESH}/bin"), name) for name in names))


def _mktemp(call: ProgramCall) -> Behaviour:
    line = sort_arguments(call.args, "-p --suffix")
    template = line.operands[0] if line.operands else ShellWord("tmp.XXX")
    path = template.with_text(re.sub("XXX+", FRESH, template.text))
    if folders := line.values("-p --tmpdir"):
        path = inside(folders[0], path)
    elif not line.operands or line.has("-t --tmpdir"):
        path = inside(ShellWord("/tmp"), path)
    return Behaviour(writes=[path], output=lines_of([path]))


def _date(call: ProgramCall) -> Behaviour:
    impact = Impact.LISTED if sort_arguments(call.args, "-d").has("-s --set") else Impact.NONE
    return Behaviour(output=lines_of([SOME_NUMBER]), impact=impact)


def _checker(call: ProgramCall) -> Behaviour:
    """A linter leaves the code alone unless it is told to mend it."""
    line = sort_arguments(call.args)
    if call.name in ("black", "isort", "prettier") or line.subcommand == "format":
        is_safe = line.has("--check --check-only --diff")
    else:
        is_safe = not line.has("--fix --fix-only --add-noqa --install-types")
    if is_safe and not line.is_doubtful:
        return Behaviour(impact=Impact.LISTED)
    files = line.operands[1:] if call.name == "ruff" else line.operands
    return Behaviour(writes=[f for f in files if HOLE not in f.text], impact=Impact.UNKNOWN)


PROGRAMS: ProgramTable = {
    "echo": _echo,
    "printf": _printf,
    "basename": _basename,
    "dirname": _dirname,
    "realpath readlink": _realpath,
    "which": _which,
    "mktemp": _mktemp,
    "date": _date,
    "pwd": lambda call: Behaviour(output=lines_of([call.folder])),
    "seq nproc pgrep pidof": _printing(replace(SOME_NUMBER, splits=True)),
    "whoami hostname uname arch id uuidgen": _printing(SOME_NAME),
    ": true false test [ [[ sleep wait shopt umask ulimit hash sync clear": _printing(NO_TEXT),
    "stat file du df tree ps free uptime printenv type whereis man help jobs lsof groups tty "
    "locale getconf expr yes tput history dirs alias ss netstat": _printing(ANYTHING),
    "kill pkill killall disown ping dig nslookup": lambda _: Behaviour(impact=Impact.LISTED),
    "mypy pyright flake8 pylint ruff eslint shellcheck black isort prettier": _checker,
}
