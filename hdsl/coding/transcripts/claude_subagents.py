"""Where Claude Code keeps the transcripts of a session's subagents."""

import heapq
from collections.abc import Iterator
from pathlib import Path

from hdsl.core.json import to_text
from hdsl.logs.documents import LogValue, read_documents

_SUFFIXES = (".jsonl", ".jsonl.gz")


def lines_of_session(path: Path) -> Iterator[LogValue]:
    """Its own and its subagents', by time. The lines of each file keep their order."""
    folder = path.parent / path.name.partition(".")[0] / "subagents"
    files = sorted(file for file in folder.rglob("agent-*") if file.name.endswith(_SUFFIXES))
    subagents = [list(read_documents(file)) for file in files]  # Too many to keep open.
    return heapq.merge(read_documents(path), *subagents, key=_time)


def is_read_with_its_session(path: Path, depth: int) -> bool:
    """Whether it is a subagent's, in a folder `depth` levels up that has its session too."""
    if not (path.name.startswith("agent-") and path.name.endswith(_SUFFIXES)):
        return False
    return any(
        Path(f"{folder.parent}{suffix}").is_file()
        for folder in path.parents[: max(depth - 1, 0)]
        for suffix in _SUFFIXES
        if folder.name == "subagents"
    )


def lies_beside(path: Path, agent: str) -> bool:
    """As Claude Code 2.0 leaves it."""
    return any(Path(f"{path.parent}/agent-{agent}{suffix}").is_file() for suffix in _SUFFIXES)


def _time(line: LogValue) -> str:
    return to_text(line.data.get("timestamp", "")) if isinstance(line.data, dict) else ""
