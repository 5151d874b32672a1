"""Keeps a conversation step by step, so that any process can take it up."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from hdsl.api.loading import Runnable, refuse_libraries
from hdsl.core.errors import InputError
from hdsl.core.io import append_text
from hdsl.core.json import JsonObject
from hdsl.core.types import EffectRecord
from hdsl.events import Ending, Trace
from hdsl.lang.expr.values import equal
from hdsl.logs.masking import TraceMask
from hdsl.logs.writer import log_line
from hdsl.store.conversations import SavedConversation, StoredConversation, checked_id, exported
from hdsl.store.entries import Entry, RequestEnded, trace_of
from hdsl.store.runs import Store


@dataclass(frozen=True)
class RecordingOptions:
    """Where and how a harness's conversations are kept."""

    harness: Runnable
    command: str
    store: Store | None
    log: Path | None = None
    masked: bool = False
    settings: JsonObject = field(default_factory=dict)
    """What else the store notes of each."""


class ConversationRecorder:
    """The `Journal` of one conversation. One with no `id` is stored once something happens."""

    def __init__(
        self,
        options: RecordingOptions,
        now: float,
        context: JsonObject | None,
        id: str | None = None,
        saved: SavedConversation | None = None,
    ) -> None:
        """A conversation that is taken up keeps the `now` and the `context` that it began with."""
        refuse_libraries([plan := options.harness.plan])
        self._options, self._store, self.is_open = options, options.store, True
        self._mask = TraceMask(plan.redactions if options.masked else (), context)
        self.stored: StoredConversation | None = None
        self._entries: list[Entry] = []
        """Those that are stored, or all if there is no store."""
        self._unread: list[Entry] = []
        self._unwritten: list[Entry] = []
        self._notes: dict[str, list[JsonObject]] = {}
        self._is_named = id is not None or saved is not None
        self.is_shared = bool(options.store or saved)
        self.id, self.seconds = Store.new_id(), 0.0
        self.start = Trace(now=now, context=context or {}, ending=Ending(outcome="done"))
        if self._is_named:
            self._take_up(id, saved, context)
        if options.log:  # Better to fail now than once there is something to lose.
            append_text(options.log, "")

    def shared_id(self) -> str:
        """Whoever is given it may take the conversation up, so that must be stored by then."""
        if self._store and self.is_open and not self.stored:
            with self._store.transaction():
                self.stored = self._begin(self._store)
        return self.id

    def add(self, entry: Entry, seconds: float) -> None:
        self._unwritten.append(entry)
        self.seconds = max(self.seconds, seconds)

    def transaction(self) -> AbstractContextManager[Sequence[Entry]]:
        return self._transaction(self._store) if self._store else nullcontext(self._take_unread())

    @contextmanager
    def _transaction(self, store: Store) -> Iterator[Sequence[Entry]]:
        # What was added is stored whatever the step raises, such as the episode's end.
        failure, stored = None, self.stored
        try:
            with store.transaction():
                self._read()
                try:
                    yield self._take_unread()
                except BaseException as error:
                    failure = error
                self._write()
        except BaseException:
            self.stored = stored
            raise
        self._entries += self._unwritten
        self._unwritten.clear()
        if failure:
            raise failure

    def add_effect(self, call: EffectRecord) -> None:
        """Adds to the ledger. The call's own event is stored already."""
        if self.stored:
            self.stored.run.add_effect(self.stored.key, 0, self._mask.effect(call))

    async def record_effect(self, call: EffectRecord) -> None:
        self.add_effect(call)

    def note(self, kind: str, entry: JsonObject) -> None:
        """For an adapter's bookkeeping, which no rule sees and `export` leaves out."""
        if self.stored and self._is_named:
            self.stored.run.note(kind, entry)
        else:  # No other process can take it up from the store.
            self._notes.setdefault(kind, []).append(entry)

    def notes(self, kind: str) -> list[JsonObject]:
        if self.stored and self._is_named:
            return self.stored.run.notes(kind)
        return [*self._notes.get(kind, ())]

    def keep(self, **left: object) -> None:
        """Stores what a request left behind, as fields of a `Trace`."""
        self.start = self.start.model_copy(update=left)
        if self.stored:
            self.stored.set_start(self._mask.trace(self.start))

    def trace(self) -> Trace:
        return trace_of(self.start, [*self._entries, *self._unwritten], self.seconds)

    def export(self) -> JsonObject:
        return exported(self.id, self.start, (*self._entries, *self._unwritten), self.seconds)

    def close(self) -> None:
        was_open, self.is_open = self.is_open, False
        if not (was_open and (self.stored or self._entries or self._unwritten)):
            return
        if self._unwritten and self._store:
            with self.transaction():
                pass
        if (log := self._options.log) and (self._entries or self._unwritten):
            trace = self._mask.trace(self.trace())
            append_text(log, log_line(self.id, trace, may_go_on=self._is_named))
        if self.stored and self._mask:  # A secret is masked even before it was known to be one.
            self._mask.learn_traces([self.trace()])
            self.stored.put(0, self._masked(self._entries), self.seconds)
            self.stored.run.rewrite_effects(self._mask.value)
            self.keep()
            self.stored.run.store.erase_earlier_versions()
        if self.stored:
            self.stored.run.finish()

    def _take_up(
        self, id: str | None, saved: SavedConversation | None, context: JsonObject | None
    ) -> None:
        self.id = checked_id(saved.id if saved else id)
        if id not in (None, self.id):
            raise InputError(f"`saved` holds the conversation `{self.id}`, and not `{id}`")
        if self._mask:
            cause = "its rules would take the masks for the values"
            raise InputError(f"a conversation that is stored masked cannot be continued: {cause}")
        if not (saved or self._store):
            raise InputError("an `id` needs a store; without one, use `export` and `saved`")
        if saved:
            began = {"now": saved.now, "context": saved.context, "state": saved.state}
            self.start, self.seconds = self.start.model_copy(update=began), saved.seconds
        if self._store:
            with self._store.transaction():
                self._find_or_begin(self._store, saved)
        elif saved:
            self._entries, self._unread = [*saved.events], [*saved.events]
        if context is not None and not equal(context, self.start.context):
            raise InputError(f"the conversation `{self.id}` began with another `context`")

    def _find_or_begin(self, store: Store, saved: SavedConversation | None) -> None:
        self.stored = stored = StoredConversation.find(store, self.id) or self._begin(store)
        if stored.settings.get("masked"):
            raise InputError(f"the conversation `{self.id}` cannot go on: it was stored masked")
        exported, self.start = self.start, stored.run.start(stored.key)
        self._read()
        if not saved:
            return
        # The longer one counts, so that an old export cannot set a limit back.
        pairs = zip(saved.events, self._entries, strict=False)
        if exported.now != self.start.now or any(ours != theirs for ours, theirs in pairs):
            cause = f"it differs from the conversation `{self.id}` in {store.path}"
            raise InputError(f"`saved` cannot be continued: {cause}")
        if newer := saved.events[len(self._entries) :]:
            stored.put(len(self._entries), newer, self.seconds)
            self.keep(state=saved.state)
            self._read()

    def _begin(self, store: Store) -> StoredConversation:
        options, start = self._options, self._mask.trace(self.start)
        if self._mask:
            store.erase_what_is_replaced()
        settings = options.settings | ({"masked": True} if self._mask else {})
        about = options.command, settings, options.harness.text
        return StoredConversation.begin(store, self.id, *about, start)

    def _read(self) -> None:
        if self.stored:
            entries, seconds = self.stored.run.entries(len(self._entries))
            self._entries += entries
            self._unread += entries
            self.seconds = max(self.seconds, seconds)

    def _take_unread(self) -> list[Entry]:
        unread, self._unread = self._unread, []
        return unread

    def _write(self) -> None:
        if self._store and self._unwritten:
            self.stored = self.stored or self._begin(self._store)
            self.stored.put(len(self._entries), self._masked(self._unwritten), self.seconds)

    def _masked(self, entries: Sequence[Entry]) -> Sequence[Entry]:
        if not (mask := self._mask):
            return entries
        mask.learn_events(entry for entry in entries if not isinstance(entry, RequestEnded))
        return [
            RequestEnded(ending=mask.ending(entry.ending))
            if isinstance(entry, RequestEnded)
            else mask.event(entry)
            for entry in entries
        ]
