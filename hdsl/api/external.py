"""Opens the conversations of agents that hdsl does not run."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from hdsl.api.loading import Runnable
from hdsl.api.recording import ConversationRecorder, RecordingOptions
from hdsl.core.json import JsonObject
from hdsl.core.progress import LOGGED
from hdsl.gate.unknowns import UnknownRuleWarner
from hdsl.runtime.external import ExternalEpisode, external_policy
from hdsl.runtime.inputs import Approver, EpisodeCallbacks, EpisodeInput
from hdsl.store.conversations import SavedConversation, shared_store


class ExternalEpisodes:
    """What the conversations of one harness share: its policy, its store and its warnings."""

    def __init__(
        self,
        harness: Runnable,
        command: str,
        store: Path | None,
        log: Path | None = None,
        warn: Callable[[str], None] = LOGGED.warn,
        *,
        masked: bool = False,
        shadow: bool = False,
        settings: JsonObject | None = None,
    ) -> None:
        """`settings` are stored with each conversation."""
        self.policy = external_policy(harness.plan, shadow=shadow)
        self._folder = store
        self._options = RecordingOptions(harness, command, None, log, masked, settings or {})
        """They hold the store once it is open, which keeps its connection between conversations."""
        self._warner = UnknownRuleWarner([harness.plan], warn)

    def open(
        self,
        context: JsonObject | None,
        *,
        id: str | None = None,
        saved: SavedConversation | None = None,
        approver: Approver | None = None,
    ) -> tuple[ExternalEpisode, ConversationRecorder]:
        """Starts a conversation, or takes one up. The episode catches up at its first step."""
        if self._folder:
            self._options = replace(self._options, store=shared_store(self._folder))
        recorder = ConversationRecorder(self._options, time.time(), context, id, saved)
        start, listen = recorder.start, self._warner.listener()
        callbacks = EpisodeCallbacks(approver, on_event=listen, on_dispatch=listen)
        began = EpisodeInput("", start.now, None, context=start.context, callbacks=callbacks)
        setup = replace(began, journal=recorder, id=recorder.id)
        return ExternalEpisode(self.policy, setup), recorder
