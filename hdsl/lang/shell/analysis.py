"""The questions that rules ask of a command or a patch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from hdsl.lang.shell.command_patterns import matches, some
from hdsl.lang.shell.interpreter import ShellInterpreter
from hdsl.lang.shell.parser import parse_script
from hdsl.lang.shell.patches import patched_paths
from hdsl.lang.shell.paths import Folders
from hdsl.lang.shell.programs.behaviour import Impact
from hdsl.lang.shell.state import ShellState
from hdsl.lang.shell.trace import Invocation, ShellTrace, StandardInput
from hdsl.lang.shell.tree import UnreadableError
from hdsl.lang.shell.words import HOLE, MARKERS, ShellWord, below

MAX_LENGTH = 200_000


@dataclass(frozen=True)
class ShellAnalysis:
    """What one command may do. Answers are None where they depend on something unknown."""

    folders: Folders
    invocations: Sequence[Invocation] = ()
    succeeded: frozenset[int] = frozenset()
    """The invocations, by index, that must have succeeded if the command exits with 0."""
    problem: str | None = None
    """Why it could not be read. Then nothing else here means anything."""

    def runs(self, patterns: Sequence[str]) -> bool | None:
        return some(matches(each, patterns) for each in self.invocations)

    def runs_download(self) -> bool | None:
        if any(each.runs_download for each in self.invocations):
            return True
        return None if any(each.is_unknown for each in self.invocations) else False

    def only_reads(self) -> bool:
        return all(
            each.impact is Impact.NONE and not each.writes and not each.deletes
            for each in self.invocations
        )

    def may_edit(self) -> bool:
        return any(map(self._may_edit, self.invocations))

    def vouches_for(self, patterns: Sequence[str]) -> bool:
        for index, each in reversed(list(enumerate(self.invocations))):
            if index in self.succeeded and matches(each, patterns):
                return True
            if self._may_edit(each):
                break
        return False

    def _may_edit(self, invocation: Invocation) -> bool:
        changed = (*invocation.writes, *invocation.deletes)
        is_here = any(path == HOLE or self.folders.holds(path) for path in changed)
        return is_here or invocation.impact is Impact.UNKNOWN


# Rules over history ask about every earlier command again.
@lru_cache(maxsize=4096)
def analyse_command(text: str, cwd: str, folders: Folders) -> ShellAnalysis:
    if len(text) > MAX_LENGTH:
        return ShellAnalysis(folders, problem=f"the command has over {MAX_LENGTH:,} characters")
    trace, state = ShellTrace(folders), _first_state(cwd, folders)
    try:
        script = parse_script(MARKERS.sub(HOLE, text))
        done = ShellInterpreter(trace).commands.in_subshell(script, state, StandardInput())
    except UnreadableError as error:
        return ShellAnalysis(folders, problem=str(error))
    except RecursionError:
        return ShellAnalysis(folders, problem="the command nests too deeply")
    succeeded = done.ok.succeeded if done.ok.is_reached else frozenset()
    return ShellAnalysis(folders, trace.invocations, succeeded)


def analyse_patch(text: str, cwd: str, folders: Folders) -> ShellAnalysis:
    """As a run of `apply_patch`."""
    state, paths = _first_state(cwd, folders), patched_paths(ShellWord(MARKERS.sub(HOLE, text)))
    run = Invocation(ShellWord("apply_patch"), folder=state.folder, impact=Impact.LISTED)
    run.reads, run.writes, run.deletes = map(state.paths, paths)
    return ShellAnalysis(folders, [run])


def analyse_path(path: str, glob: str | None, folders: Folders) -> ShellAnalysis:
    """Of a tool that reads or writes it; nothing tells which. With a `glob`, the tool searches."""
    words = [ShellWord(folders.absolute(MARKERS.sub(HOLE, path)))]
    if glob is not None:
        words.append(below(words[0], glob.rpartition("/")[2]))
    paths = [word.text if HOLE not in word.text else HOLE for word in words]
    paths = [path for path in paths if not folders.is_broad(path)]
    return ShellAnalysis(
        folders, [Invocation(folder=ShellWord(folders.workspace), reads=paths, writes=paths)]
    )


def _first_state(cwd: str, folders: Folders) -> ShellState:
    return ShellState(frozenset([folders.absolute(cwd)]), {"HOME": (ShellWord(folders.home),)})
