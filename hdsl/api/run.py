"""One episode from the command line: begun, or taken up where it waited."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hdsl.api import artifacts, episodes
from hdsl.api.chats import answer_waiting
from hdsl.api.episodes import EpisodeResult as EpisodeResult
from hdsl.api.loading import load, read_object
from hdsl.api.settings import read_settings
from hdsl.core.json import encodable
from hdsl.logs.masking import TraceMask
from hdsl.runtime.inputs import EpisodeCallbacks as EpisodeCallbacks


def run(
    file: Path,
    get_request: Callable[[], str],
    callbacks: EpisodeCallbacks,
    *,
    state: Path | None,
    context: Path | None,
    keep_files: Path | None,
    record: Path | None,
    **options: Any,
) -> EpisodeResult:
    """The request is asked for only once the files have been read, since a person may type it."""
    settings = read_settings(options)
    harness = load(file, settings.progress)
    initial_state, facts = read_object(state), read_object(context)
    spec = episodes.EpisodeSpec(harness, callbacks, settings)
    result = asyncio.run(episodes.run(spec, encodable(get_request()), initial_state, facts))
    if keep_files:
        artifacts.keep_files(result.trace.files, keep_files)
    if record:
        mask = TraceMask(harness.plan.redactions if settings.masked else (), facts)
        artifacts.record_calls(mask.trace(result.trace), record)
    return result


def resume(
    file: Path, id: str, approved: bool, callbacks: EpisodeCallbacks, **options: Any
) -> EpisodeResult:
    settings = read_settings(options)
    harness = load(file, settings.progress)
    return asyncio.run(
        answer_waiting(episodes.EpisodeSpec(harness, callbacks, settings), id, approved)
    )
