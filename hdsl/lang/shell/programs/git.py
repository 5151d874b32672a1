"""git. Files that it changes without their being named, as in a merge, are not listed."""

from collections.abc import Sequence
from dataclasses import replace

from hdsl.lang.shell.options import CommandLine, sort_arguments
from hdsl.lang.shell.programs.behaviour import Behaviour, Impact, Launch, ProgramCall, ProgramTable
from hdsl.lang.shell.programs.files import applying, move
from hdsl.lang.shell.words import (
    ANYTHING,
    HERE,
    HOLE,
    SOME_NAME,
    WILDCARD,
    ShellWord,
    below,
    joined,
    lines_of,
    with_contents,
)

_OWN_VALUES = "-C -c --git-dir --work-tree --namespace --config-env"
_HISTORY_VALUES = "-n -S -G -L --grep --author --since --until --output"
_VALUES = {
    "push": "-o --push-option --repo --receive-pack",
    "commit": "-m -F -C -c --message --file --author --date",
    "tag": "-m -F -u --message",
    "merge": "-m -s -X",
    "stash": "-m --message",
    "checkout": "-b -B",
    "switch": "-c -C",
    "restore": "-s --source",
    "clean": "-e --exclude",
    "rebase": "-x -s -X --exec --onto",
    "grep": "-e -f -A -B -C -m",
    "apply": "-p --directory",
    "ls-files": "-x --exclude",
    **dict.fromkeys(("log", "show", "diff"), _HISTORY_VALUES),
}
_READ_ONLY = (
    "status rev-parse rev-list describe merge-base ls-tree ls-remote shortlog check-ignore "
    "show-ref for-each-ref name-rev count-objects cherry help version"
)
_LEAVING_FILES = "add commit push fetch tag branch remote config notes reflog gc symbolic-ref"
_PRINTING_NAMES = "rev-parse rev-list describe merge-base branch tag remote"
_LISTING_OPTIONS = "-a -r -v -l --all --list --show-current --verbose --get --contains --merged"
_NO_TEXT_SHOWN = "--stat --name-only --name-status --numstat --shortstat --quiet -s --no-patch"


def git_command_line(args: Sequence[ShellWord]) -> CommandLine:
    """The subcommand is the first operand, and git's own options before it are left out."""
    if not (words := sort_arguments(args, _OWN_VALUES, leading=True).operands):
        return sort_arguments(args, _OWN_VALUES)
    return sort_arguments(words, _VALUES.get(words[0].text, ""))


def _git(call: ProgramCall) -> Behaviour:
    own, line = sort_arguments(call.args, _OWN_VALUES, leading=True), git_command_line(call.args)
    name, line.operands = line.subcommand, line.operands[1:]
    if HOLE in name:
        return Behaviour([ANYTHING], deletes=[ANYTHING], impact=Impact.UNKNOWN)
    found = _read_only(name, line, call) or _changing(name, line, call)
    if steps := own.values("-C --work-tree"):
        found = found.in_folder(steps)
        return replace(found, output=ANYTHING) if line.has("--show-toplevel") else found
    return found


def _read_only(name: str, line: CommandLine, call: ProgramCall) -> Behaviour | None:
    if name == "rev-parse" and line.has("--show-toplevel"):
        is_here = call.folders.holds(call.folder.text)
        return Behaviour(
            output=lines_of([ShellWord(call.folders.workspace) if is_here else ANYTHING])
        )
    if name == "ls-files":
        return Behaviour(output=lines_of(_pathspecs(line.operands)))
    if name in ("diff", "show", "log", "blame", "cat-file", "grep"):
        return _showing(name, line)
    if not _changes_nothing(name, line):
        return None
    return Behaviour(output=lines_of([SOME_NAME]) if name in _PRINTING_NAMES.split() else ANYTHING)


def _changes_nothing(name: str, line: CommandLine) -> bool:
    if name in ("stash", "worktree", "remote") and line.subcommand in ("list", "show", "get-url"):
        return True
    if name in ("branch", "tag", "remote", "config", "reflog"):
        is_listing = not line.operands or line.has("-l --list --get --contains --merged")
        return is_listing and all(option in _LISTING_OPTIONS.split() for option, _ in line.options)
    if name in ("clean", "rm", "mv"):
        return line.has("-n --dry-run")
    if name == "apply":
        return line.has("--check --stat") and not line.has("--apply")
    return name in ("", *_READ_ONLY.split())


def _showing(name: str, line: CommandLine) -> Behaviour:
    written = line.values("--output")
    if line.has("--name-only"):
        return Behaviour(writes=written, output=lines_of(_pathspecs(line.after_dashes)))
    hides_text = name == "log" or (name != "grep" and line.has(_NO_TEXT_SHOWN))
    if hides_text and not line.has("-p -u --patch"):
        return Behaviour(writes=written)
    starts_with_pattern = name == "grep" and not line.has("-e -f")
    operands = line.operands[1:] if starts_with_pattern else line.operands
    # An unknown operand before `--` is taken for a revision.
    named = (w for w in operands if w in line.after_dashes or HOLE not in w.text.rpartition(":")[2])
    files = [word.with_text(word.text.rpartition(":")[2]) for word in named]
    files = [file for file in files if not file.text.startswith(("!", "^"))]
    is_listing = name == "grep" and line.has("-l --files-with-matches")
    output = lines_of(_pathspecs(files)) if is_listing else ANYTHING
    return Behaviour(files, written, output=output)


def _pathspecs(words: Sequence[ShellWord]) -> list[ShellWord]:
    """git's wildcards match at any depth."""
    return [
        below(word.with_text(word.text.rpartition("/")[0] or "."), word.basename.text)
        if WILDCARD.search(word.text)
        else below(word)
        for word in words or [HERE]
    ]


def _changing(name: str, line: CommandLine, call: ProgramCall) -> Behaviour:
    operands, anything = line.operands, Behaviour(impact=Impact.UNKNOWN)
    is_new_branch = name in ("checkout", "switch") and line.has("-b -c") and not operands
    is_unstaging = name == "restore" and line.has("--staged") and not line.has("--worktree -W")
    if name in _LEAVING_FILES.split() or is_new_branch or is_unstaging or line.has("--cached"):
        return Behaviour(impact=Impact.LISTED)
    match name, line.subcommand:
        case "rm", _:
            return Behaviour(deletes=with_contents(operands))
        case "mv", _:
            return move(replace(call, args=operands))
        case "clean", _:
            return Behaviour(deletes=[*operands, *_pathspecs(operands)])
        case "checkout" | "restore", _:
            is_sure = name == "restore"
            named = line.after_dashes or [w for w in operands if is_sure or HOLE not in w.text]
            return replace(anything, writes=named)
        case "apply", _:
            return applying(
                call.text_of(operands[0]) if operands else call.stdin, line.values("-p")
            )
        case "worktree", "remove":
            return Behaviour(deletes=with_contents(operands[1:]))
        case "rebase", _:
            return replace(anything, launches=[_script([s]) for s in line.values("-x --exec")])
        case ("submodule", "foreach") | ("bisect", "run"):
            start = call.args.index(operands[0]) + 1
            words = sort_arguments(call.args[start:], leading=True).operands
            return replace(anything, launches=[_script(words)])
    return anything


def _script(words: Sequence[ShellWord]) -> Launch:
    return Launch(script=joined(words, " "), shares_input=False, decides_status=False)


PROGRAMS: ProgramTable = {"git": _git}
