"""One request to hdsl's own agent, in a conversation that outlives the process."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, replace

from hdsl.api.context import open_run
from hdsl.api.episodes import EpisodeResult, EpisodeSpec, find_waiting, resume, run_and_store
from hdsl.api.recording import ConversationRecorder, RecordingOptions
from hdsl.core.errors import InputError
from hdsl.core.json import JsonObject
from hdsl.core.types import ToolCall
from hdsl.events import Event
from hdsl.gate.questions import answered_guards
from hdsl.runtime.inputs import EpisodeInput
from hdsl.runtime.resume_log import ResumeLog
from hdsl.store.conversations import SavedConversation, checked_id, one_request_at_a_time
from hdsl.store.runs import Run, Store


@dataclass(frozen=True)
class ChatRequest:
    """What is new to a conversation: a user's message, or the answer that it waited for."""

    id: str | None
    saved: SavedConversation | None
    message: str | None = None
    approved: bool = False
    state: JsonObject | None = None
    context: JsonObject | None = None


async def answer_waiting(spec: EpisodeSpec, id: str, approved: bool) -> EpisodeResult:
    """Takes a stored episode or conversation up where it waited for an approval."""
    spec, waiting = find_waiting(spec, id)
    if waiting.settings.get("conversation"):
        return await converse(spec, ChatRequest(id, None, approved=approved))
    return await resume(spec, waiting, approved)


async def converse(spec: EpisodeSpec, request: ChatRequest) -> EpisodeResult:
    """The result has the events and the cost of this request alone."""
    harness, settings = spec.harness, spec.settings
    if settings.ephemeral and not request.saved:
        raise InputError("an `id` needs a store; without one, use `export` and `saved`")
    recorder: ConversationRecorder

    @asynccontextmanager
    async def take_up(store: Store, experiment: JsonObject) -> AsyncIterator[Run]:
        nonlocal recorder
        id, saved = request.id, request.saved
        options = RecordingOptions(harness, "run", store, None, settings.masked, experiment)
        async with one_request_at_a_time(store, checked_id(saved.id if saved else id)):
            recorder = ConversationRecorder(options, time.time(), request.context, id, saved)
            with closing(recorder):
                yield _run_of(recorder, experiment["sandbox"])

    events: list[Event] = []
    async with open_run("run", [harness.plan], settings, {}, take_up=take_up) as opened:
        setup = _setup(spec, request, recorder, opened.run)
        trace = await run_and_store(spec, opened, setup, events.append)
        recorder.keep(
            files=trace.files,
            cost=trace.cost,
            state=setup.state if trace.state is None else trace.state,
        )
    own = trace.model_copy(update={"events": (*events,)})
    spent = harness.plan.model.cost(own.usage)
    return EpisodeResult(recorder.id, own.model_copy(update={"cost": spent}), recorder.export())


def _run_of(recorder: ConversationRecorder, sandbox: str | None) -> Run:
    """What began in a sandbox must not go on against the real world."""
    assert recorder.stored
    if (began_in := recorder.stored.settings.get("sandbox")) and not sandbox:
        raise InputError(f"the conversation `{recorder.id}` began in the sandbox `{began_in}`")
    return recorder.stored.run


def _setup(
    spec: EpisodeSpec, request: ChatRequest, recorder: ConversationRecorder, run: Run
) -> EpisodeInput:
    start = recorder.start
    state = (start.state or {}) if request.state is None else request.state
    setup = EpisodeInput(
        request.message, start.now, None, state, start.context, files=start.files, journal=recorder
    )
    if request.message is not None:
        return setup
    if (trace := recorder.trace()).ending.outcome != "waiting":
        raise InputError(f"the conversation `{recorder.id}` is not waiting for an approval")
    asked, call = next(reversed(run.notes("asked")), None), trace.calls[-1]
    guards = answered_guards(spec.harness.plan, trace, asked)
    last = trace.model_copy(update={"events": (call,)})
    answer = ResumeLog.resuming(last, request.approved, guards, time.time(), None)
    return replace(setup, resume_log=answer, pending=ToolCall(call.tool, call.args))
