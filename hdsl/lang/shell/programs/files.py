"""Programs that make, copy, move, change and delete files."""

from collections.abc import Callable, Sequence

from hdsl.lang.shell.options import CommandLine, sort_arguments
from hdsl.lang.shell.patches import patched_paths
from hdsl.lang.shell.programs.behaviour import (
    UNKNOWN_PROGRAM,
    Behaviour,
    Impact,
    ProgramCall,
    ProgramTable,
)
from hdsl.lang.shell.words import (
    HERE,
    LOCAL_TEXT,
    NO_TEXT,
    Origin,
    ShellWord,
    inside,
    joined,
    with_contents,
)

_TARGET = "-t --target-directory"


def _remove(call: ProgramCall) -> Behaviour:
    line = sort_arguments(call.args)
    is_flat = call.name in ("rm", "rmdir", "unlink") and not line.has("-r -R --recursive")
    return Behaviour(
        deletes=line.operands if is_flat else with_contents(line.operands), output=NO_TEXT
    )


def _shred(call: ProgramCall) -> Behaviour:
    return Behaviour(deletes=sort_arguments(call.args, "-n -s --iterations --size").operands)


def _writer(valued: str = "", *, skip: int = 0) -> Callable[[ProgramCall], Behaviour]:
    def run(call: ProgramCall) -> Behaviour:
        line = sort_arguments(call.args, valued)
        # In `chmod -x file`, the mode looks like an option.
        files = line.operands[0 if line.has("-x -w -r --reference") else skip :]
        is_recursive = line.has("-R --recursive")
        return Behaviour(writes=with_contents(files) if is_recursive else files, output=NO_TEXT)

    return run


def copies(sources: Sequence[ShellWord], target: ShellWord, *, deep: bool) -> list[ShellWord]:
    """Where copies go, whether or not the target is a folder."""
    within = [inside(target, source.basename) for source in sources]
    return [target, *(with_contents(within) if deep else within)]


def _sources_and_target(line: CommandLine) -> tuple[list[ShellWord], ShellWord]:
    if folders := line.values(_TARGET):
        return line.operands, folders[0]
    if len(line.operands) < 2:
        return line.operands, HERE
    return line.operands[:-1], line.operands[-1]


def _copy(call: ProgramCall) -> Behaviour:
    line = sort_arguments(call.args, f"{_TARGET} -S -m -o -g")
    if call.name == "install" and line.has("-d"):
        return Behaviour(writes=line.operands)
    sources, target = _sources_and_target(line)
    is_deep = line.has("-r -R -a --recursive --archive")
    read = with_contents(sources) if is_deep else sources
    return Behaviour(read, copies(sources, target, deep=is_deep), output=NO_TEXT)


def move(call: ProgramCall) -> Behaviour:
    sources, target = _sources_and_target(sort_arguments(call.args, f"{_TARGET} -S"))
    written = copies(sources, target, deep=True)
    return Behaviour(writes=written, deletes=with_contents(sources), output=NO_TEXT)


def _link(call: ProgramCall) -> Behaviour:
    sources, target = _sources_and_target(sort_arguments(call.args, _TARGET))
    return Behaviour(writes=copies(sources, target, deep=False), output=NO_TEXT)


def _tee(call: ProgramCall) -> Behaviour:
    line = sort_arguments(call.args)
    earlier = [LOCAL_TEXT] if line.has("-a --append") else []
    return Behaviour(
        writes=line.operands, output=call.stdin, content=joined([*earlier, call.stdin], "\n")
    )


def _dd(call: ProgramCall) -> Behaviour:
    def files(key: str) -> list[ShellWord]:
        return [
            word.with_text(word.text.removeprefix(key))
            for word in call.args
            if word.text.startswith(key) or word.may_be_option
        ]

    return Behaviour(files("if="), files("of="))


def _split(call: ProgramCall) -> Behaviour:
    operands = sort_arguments(call.args, "-a -b -C -l -n").operands
    prefix = joined(operands[1:2]).text or "x"
    return Behaviour(operands[:1], [ShellWord(f"{prefix}*", is_pattern=True)])


def applying(patch: ShellWord, strip: Sequence[ShellWord] = ()) -> Behaviour:
    """A patch in a file that was there before could change anything, like an unknown program."""
    if patch.origin is not Origin.OTHER and not patch.text.partition("\n")[2]:
        return UNKNOWN_PROGRAM
    levels = int(strip[0].text) if strip and strip[0].text in tuple("0123456789") else None
    return Behaviour(*patched_paths(patch, levels), impact=Impact.LISTED)


def _patch(call: ProgramCall) -> Behaviour:
    line = sort_arguments(call.args, "-p -i -d -o -r -F --input --directory --strip")
    if line.has("--dry-run"):
        return Behaviour()
    if line.operands:
        return Behaviour(line.operands, line.values("-o") or line.operands[:1])
    files = line.values("-i --input")
    found = applying(call.text_of(files[0]) if files else call.stdin, line.values("-p --strip"))
    return found.in_folder(line.values("-d --directory"))


PROGRAMS: ProgramTable = {
    "rm rmdir unlink trash trash-put rimraf srm del-cli": _remove,
    "shred": _shred,
    "cp install": _copy,
    "mv": move,
    "ln": _link,
    "tee sponge": _tee,
    "dd": _dd,
    "split": _split,
    "mkdir mkfifo dos2unix": _writer("-m --mode"),
    "touch truncate": _writer("-d -t -r -s --date --size --reference"),
    "chmod chown chgrp chattr": _writer(skip=1),
    "patch": _patch,
    "apply_patch applypatch": lambda call: applying(call.args[0] if call.args else call.stdin),
}
