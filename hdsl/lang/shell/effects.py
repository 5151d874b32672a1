"""Puts a program's behaviour into its invocation, and follows downloads through it."""

from collections.abc import Iterable

from hdsl.lang.shell.programs.behaviour import Behaviour, ProgramCall
from hdsl.lang.shell.state import ShellState
from hdsl.lang.shell.trace import Invocation, ShellTrace, files_among
from hdsl.lang.shell.words import ANYTHING, DOWNLOADED, HOLE, LOCAL_TEXT, ShellWord


def note_effects(
    run: Invocation, behaviour: Behaviour, call: ProgramCall, state: ShellState, trace: ShellTrace
) -> ShellWord:
    """Gives what the program prints."""
    if behaviour.folder:
        state = state.moved_to(behaviour.folder)

    def files(words: Iterable[ShellWord]) -> list[str]:
        return files_among(state.paths(word for word in words if word.text != "-"))

    if run.is_unknown:
        behaviour = Behaviour(reads=[ANYTHING], deletes=[ANYTHING], impact=behaviour.impact)
    read, written, deleted = map(files, (behaviour.reads, behaviour.writes, behaviour.deletes))
    run.reads += read
    run.writes += written
    run.deletes += deleted
    run.impact = behaviour.impact
    run.runs_download |= behaviour.runs_download
    trace.spend(len(read) + len(written) + len(deleted))

    # What is made from a download is one too, whether it is unpacked, decoded or moved.
    sources = [call.stdin, *map(trace.text_of, state.paths([*behaviour.reads, *behaviour.deletes]))]
    is_download = behaviour.downloads or any(source.is_download for source in sources)
    if behaviour.content or is_download:
        trace.store(written, DOWNLOADED if is_download else behaviour.content or LOCAL_TEXT)
    return DOWNLOADED if is_download and HOLE in behaviour.output.text else behaviour.output
