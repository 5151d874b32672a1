"""Programs that list files. They print patterns, so that `find … | xargs rm` can be followed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile

from hdsl.lang.shell.options import sort_arguments
from hdsl.lang.shell.programs.behaviour import Behaviour, Launch, ProgramCall, ProgramTable
from hdsl.lang.shell.programs.launchers import filled
from hdsl.lang.shell.words import (
    ANYTHING,
    HERE,
    NO_TEXT,
    SOME_NAME,
    WILDCARD,
    ShellWord,
    below,
    inside,
    lines_of,
)

_EXECS = ("-exec", "-execdir", "-ok", "-okdir")
_NAME_TESTS = ("-name", "-iname", "-path", "-ipath", "-wholename")


def _ls(call: ProgramCall) -> Behaviour:
    line = sort_arguments(call.args, "-I -w --ignore")
    if line.has("-l -R -s -i"):
        return Behaviour()
    # Of a folder it prints bare names, and of a file the path that it was given.
    are_files = line.has("-d") or all(WILDCARD.search(word.text) for word in line.operands)
    names = line.operands if line.operands and are_files else [*line.operands, SOME_NAME]
    return Behaviour(output=lines_of(names))


def _find(call: ProgramCall) -> Behaviour:
    args = [word for word in call.args if word.text not in ("-H", "-L", "-P", "-E")]
    roots = list(takewhile(lambda word: word.text[:1] not in ("-", "(", "!"), args))
    tests, commands = _without_commands(args[len(roots) :])
    texts = [word.text for word in tests]
    is_shallow = ("-maxdepth", "1") in pairwise(texts)
    found = [
        inside(root, ShellWord(name, is_pattern=True)) if is_shallow and name else below(root, name)
        for root in roots or [HERE]
        for name in _names(texts) or [""]
    ]
    launches = [
        Launch(filled(words, "{}", path), shares_input=False, decides_status=False)
        for words in commands
        for path in found
    ]
    is_listing = not commands and not {"-printf", "-ls"} & set(texts)
    return Behaviour(
        writes=[b for a, b in pairwise(tests) if a.text.startswith(("-fprint", "-fls"))],
        deletes=found if "-delete" in texts else (),
        output=lines_of(found) if is_listing else ANYTHING,
        launches=launches,
    )


def _without_commands(args: Sequence[ShellWord]) -> tuple[list[ShellWord], list[list[ShellWord]]]:
    tests, commands, words = [], [], iter(args)
    for word in words:
        tests.append(word)
        if word.text in _EXECS:
            commands.append(list(takewhile(lambda each: each.text not in (";", "+"), words)))
    return tests, commands


def _names(tests: list[str]) -> list[str]:
    """What the found files are called. It is empty if they may be called anything."""
    names: list[str] = []
    for branch in _branches(tests):
        if "-prune" in branch and not {"-delete", "-print", "-print0", *_EXECS} & set(branch):
            continue
        named = [
            value.rpartition("/")[2] if "/*" not in value[-2:] else value.lstrip("*./") + "*"
            for before, test, value in zip(["", *branch], branch, branch[1:], strict=False)
            if test in _NAME_TESTS and before not in ("!", "-not")
        ]
        if not named:
            return []
        names += named
    return names


def _branches(tests: list[str]) -> Iterator[list[str]]:
    """The alternatives that `-o` parts, outside brackets."""
    branch: list[str] = []
    depth = 0
    for test in tests:
        depth += (test == "(") - (test == ")")
        if depth == 0 and test in ("-o", "-or"):
            yield branch
            branch = []
        else:
            branch.append(test)
    yield branch


def _fd(call: ProgramCall) -> Behaviour:
    args = list(
        takewhile(lambda w: w.text not in ("-x", "-X", "--exec", "--exec-batch"), call.args)
    )
    line = sort_arguments(args, "-e -t -d -E --extension --type --max-depth --exclude")
    names = [f"*.{word.text}" for word in line.values("-e --extension")]
    if not names and (pattern := line.subcommand.replace("\\", "").strip("^$")) not in ("", "."):
        names = [f"*{pattern}*"]
    found = [below(root, name) for root in line.operands[1:] or [HERE] for name in names or [""]]
    if not (command := [word for word in call.args[len(args) + 1 :] if word.text != ";"]):
        return Behaviour(output=lines_of(found))
    if not any("{}" in word.text for word in command):
        command.append(ShellWord("{}"))
    launch = Launch(shares_input=False, decides_status=False)
    launches = [replace(launch, words=filled(command, "{}", path)) for path in found]
    return Behaviour(output=NO_TEXT, launches=launches)


PROGRAMS: ProgramTable = {"ls": _ls, "find gfind": _find, "fd fdfind": _fd}
