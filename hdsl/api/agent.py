"""hdsl's own agent, for a Python program."""

import asyncio
import copy
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypedDict, Unpack

from hdsl.api import episodes
from hdsl.api.backends import is_served, model_of, open_model
from hdsl.api.chats import ChatRequest, answer_waiting, converse
from hdsl.api.concurrency import blocking, wait_for
from hdsl.api.episodes import EpisodeResult, EpisodeSpec
from hdsl.api.loading import STORE, AnyPath, Compiled, runnable
from hdsl.api.settings import read_settings
from hdsl.api.validation import Approve, approver, as_object, maybe_await
from hdsl.core.json import Json, JsonObject, encodable
from hdsl.events import Called, Event, Outcome, TextDelta
from hdsl.gate.unknowns import UnknownRuleWarner
from hdsl.lang.plan import Api
from hdsl.logs.transcript import episode_json
from hdsl.models.model import Model
from hdsl.runtime.inputs import EpisodeCallbacks
from hdsl.store.conversations import read_saved


@dataclass(frozen=True)
class Result:
    """How an episode went."""

    id: str
    """What `resume` takes."""
    outcome: Outcome
    answer: str | None
    output: Json
    """The answer as data, where the harness gives it a schema."""
    reason: str | None
    rule: str | None
    calls: list[Called]
    events: tuple[Event, ...]
    state: JsonObject | None
    usage: JsonObject
    _episode: EpisodeResult | None = field(default=None, repr=False, compare=False)

    def export(self) -> JsonObject:
        """The whole conversation as JSON data, for `saved` and `resume`."""
        assert self._episode
        return copy.deepcopy(self._episode.export())


class Callbacks(TypedDict, total=False):
    """How an episode reaches a person."""

    approve: Approve | None
    """Answers a guard's `ask`. Without it, the episode is left `waiting`."""
    user: Callable[[str], str | Awaitable[str | None] | None] | None
    """Gives the user's reply to what the agent said, or None to leave it there."""


class RunOptions(Callbacks, total=False):
    """What a new episode is given besides."""

    state: JsonObject | None
    """What the tools' `state` starts as. It is copied."""
    context: JsonObject | None
    """Trusted facts for rules, such as who is logged in."""
    id: str | None
    """Starts the stored conversation of this id, or goes on with it."""
    saved: JsonObject | str | None
    """Goes on with the conversation that `Result.export` gave."""


class Agent:
    """A harness, ready to run. The options are those of `hdsl run`."""

    def __init__(
        self,
        harness: AnyPath | Compiled,
        *,
        model: str | Model | None = None,
        base_url: str | None = None,
        api: Api | None = None,
        key_env: str | None = None,
        headers: Mapping[str, str] | None = None,
        sandbox: object = None,
        trust_code: bool = False,
        store: AnyPath | None = STORE,
        masked: bool = False,
        shadow: bool = False,
    ) -> None:
        self._harness = runnable(harness)
        server = {"base_url": base_url, "api": api, "key_env": key_env, "headers": headers}
        running = {"model": model, "sandbox": sandbox, "trust_code": trust_code, "shadow": shadow}
        folder = None if store is None else Path(store).absolute()
        storing = {"store": folder, "masked": masked}
        self._settings = read_settings(server | running | storing)
        self._warner = UnknownRuleWarner([self._harness.plan], self._settings.progress.warn)
        given = model_of(self._harness.plan, self._settings)
        if given and not is_served(given):  # It is made once, and serves every episode.
            opened = open_model(given, self._settings, "chat")
            self._settings = replace(self._settings, model=opened)

    def run(self, request: str, **setting: Unpack[RunOptions]) -> Result:
        return wait_for(self.arun(request, **setting))

    async def arun(self, request: str, **setting: Unpack[RunOptions]) -> Result:
        return await self._run(request, setting, EpisodeCallbacks())

    def stream(
        self, request: str, **setting: Unpack[RunOptions]
    ) -> Iterator[Event | TextDelta | Result]:
        """Each event as it happens, the agent's words as they arrive, and last the result.

        Leaving early ends the episode."""
        events = self.astream(request, **setting)

        async def following() -> Event | TextDelta | Result | None:
            return await anext(events, None)

        with blocking() as wait:
            try:
                while event := wait(following()):
                    yield event
            finally:
                wait(events.aclose())

    async def astream(
        self, request: str, **setting: Unpack[RunOptions]
    ) -> AsyncGenerator[Event | TextDelta | Result, None]:
        events: asyncio.Queue[Event | TextDelta | None] = asyncio.Queue()
        watching = EpisodeCallbacks(
            on_event=events.put_nowait, on_delta=events.put_nowait, before_dispatch=events.join
        )
        episode = asyncio.create_task(self._run(request, setting, watching))
        episode.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
                events.task_done()
            yield episode.result()
        finally:
            episode.cancel()
            await asyncio.gather(episode, return_exceptions=True)

    def resume(
        self, id: str | JsonObject, *, approved: bool, **people: Unpack[Callbacks]
    ) -> Result:
        """Answers the question that a `waiting` episode stopped at, and continues it.

        In place of its id, it takes what `Result.export` gave."""
        return wait_for(self.aresume(id, approved=approved, **people))

    async def aresume(
        self, id: str | JsonObject, *, approved: bool, **people: Unpack[Callbacks]
    ) -> Result:
        spec = self._spec(_callbacks(people, Callbacks, EpisodeCallbacks()))
        if isinstance(id, str):
            return _result(await answer_waiting(spec, id, approved))
        return _result(await converse(spec, ChatRequest(None, read_saved(id), None, approved)))

    async def _run(self, request: str, options: RunOptions, watching: EpisodeCallbacks) -> Result:
        spec, text = self._spec(_callbacks(options, RunOptions, watching)), encodable(request)
        id, saved = options.get("id"), options.get("saved")
        state, context = (
            None if (given := options.get(name)) is None else as_object(given, name)
            for name in ("state", "context")
        )
        if id is None and saved is None:
            return _result(await episodes.run(spec, text, state or {}, context or {}))
        earlier = None if saved is None else read_saved(saved)
        chat = ChatRequest(id, earlier, text, state=state, context=context)
        return _result(await converse(spec, chat))

    def _spec(self, callbacks: EpisodeCallbacks) -> EpisodeSpec:
        return EpisodeSpec(self._harness, callbacks, self._settings, self._warner)


@dataclass(frozen=True)
class _UserCallback:
    answer: Callable[[str], str | Awaitable[str | None] | None]
    is_person = True

    async def reply(self, dialogue: Sequence[JsonObject], said: str) -> str | None:
        reply = await maybe_await(self.answer(said))
        return reply and encodable(reply)


def _result(episode: EpisodeResult) -> Result:
    id, trace = episode.id, episode.trace
    ending, usage = trace.ending, episode_json(trace)["usage"]
    outcome = ending.outcome, ending.answer, ending.output, ending.reason, ending.rule
    return Result(id, *outcome, trace.calls, trace.events, trace.state, usage, episode)


def _callbacks(given: Callbacks, kind: type, watching: EpisodeCallbacks) -> EpisodeCallbacks:
    if unknown := given.keys() - kind.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    approve, user = given.get("approve"), given.get("user")
    person = _UserCallback(user) if user else None
    return replace(watching, approver=approver(approve) if approve else None, user=person)
