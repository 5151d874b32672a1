"""Whether an invocation is what a pattern such as `git push --force` describes."""

import re
import shlex
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from hdsl.lang.shell.options import CommandLine, sort_arguments
from hdsl.lang.shell.programs.git import git_command_line
from hdsl.lang.shell.trace import Invocation
from hdsl.lang.shell.words import HOLE, WILDCARD, ShellWord

_ONE_DASH_OPTIONS = ("find", "go", "java", "openssl", "terraform", "ffmpeg", "xcodebuild")
"""In these, `-delete` is one option and not six."""


class CommandPattern(NamedTuple):
    """Each word may have wildcards."""

    program: str
    operands: list[str]
    options: CommandLine
    is_exception: bool


@lru_cache(maxsize=1024)
def parse_pattern(text: str) -> CommandPattern:
    try:
        program, *rest = shlex.split(text.removeprefix("!"))
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a command, like 'git push --force'") from None
    if any(re.fullmatch(r"[|&;<>]+", word) for word in rest):
        raise ValueError(f"{text[:40]!r} must be one program and its arguments")
    if "--" in rest:
        raise ValueError(f"{text[:40]!r} cannot ask for `--`; look for it with `commands`")
    program = program.rpartition("/")[2]
    line = sort_arguments([*map(ShellWord, rest)], clusters=program not in _ONE_DASH_OPTIONS)
    return CommandPattern(program, [word.text for word in line.operands], line, text[0] == "!")


def matches(invocation: Invocation, patterns: Sequence[str]) -> bool | None:
    """None if that depends on something unknown. A later `!pattern` makes an exception."""
    found: bool | None = False
    for pattern in map(parse_pattern, patterns):
        if not pattern.is_exception:
            found = found or some([found, _matches(invocation, pattern)])
        elif found is not False:
            excepted = _matches(invocation, pattern)
            found = _every([found, None if excepted is None else not excepted])
    return found


def _matches(invocation: Invocation, pattern: CommandPattern) -> bool | None:
    if invocation.is_unknown:
        return None
    name, args = invocation.program.text.partition("@")[0], invocation.args  # As in `npx a@2`.
    if not name or not fnmatchcase(name, pattern.program):
        return False
    if name == "git":
        line, may_be_values = git_command_line(args), set()
    else:
        line = sort_arguments(args, clusters=name not in _ONE_DASH_OPTIONS)
        # Nobody knows which options take a value, as `-n` does in `kubectl -n prod delete`.
        may_be_values = {b for a, b in pairwise(args) if a.text[:1] == "-" and "=" not in a.text}
    options = (_has_option(line, *option) for option in pattern.options.options)
    return _every([_has_operands(line.operands, pattern.operands, may_be_values), *options])


def _has_option(line: CommandLine, name: str, value: ShellWord | None) -> bool | None:
    values = [given for option, given in line.options if fnmatchcase(option, name)]
    if values and not value:
        return True
    fitting = (_fits(given, value.text) if given and value else None for given in values)
    return some([*fitting, None if line.is_doubtful else False])


def _has_operands(
    given: Sequence[ShellWord], wanted: Sequence[str], may_be_values: set[ShellWord]
) -> bool | None:
    """The first must come first, like a subcommand. The rest may have others between them."""
    reached: list[bool | None] = [True, *(False for _ in wanted)]  # By how many have been met.
    for word in given:
        for count in range(len(wanted), 0, -1):
            before = (
                some(reached[:count]) if word.splits and word.may_be_option else reached[count - 1]
            )
            reached[count] = some(
                [reached[count], _every([before, _fits(word, wanted[count - 1])])]
            )
        if wanted and word not in may_be_values:
            reached[0] = False
    return reached[-1]


def _fits(word: ShellWord, pattern: str) -> bool | None:
    if HOLE not in word.text:
        return fnmatchcase(word.text, pattern)
    if word.may_be_option:
        return None
    start, wanted_start = word.text.partition(HOLE)[0], WILDCARD.split(pattern)[0]
    return None if start.startswith(wanted_start) or wanted_start.startswith(start) else False


def some(truths: Iterable[bool | None]) -> bool | None:
    """`any`, where None is unknown."""
    found = set(truths)
    return True in found or (None if None in found else False)


def _every(truths: Iterable[bool | None]) -> bool | None:
    found = set(truths)
    return False not in found and (None if None in found else True)
