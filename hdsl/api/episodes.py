"""One episode in production: begun, or taken up where it waited."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from hdsl.api.context import RunContext, experience_of, learn_from, open_run
from hdsl.api.loading import Compiled, Runnable
from hdsl.api.registry import SANDBOXES
from hdsl.api.settings import Settings
from hdsl.core.errors import InputError
from hdsl.core.json import JsonObject
from hdsl.core.types import EffectRecord
from hdsl.events import Event, ModelReplied, Trace
from hdsl.gate.questions import answered_guards, asking_guards
from hdsl.gate.unknowns import UnknownRuleWarner
from hdsl.logs.masking import TraceMask
from hdsl.logs.transcript import episode_json
from hdsl.models.model import without_echoes
from hdsl.outside.files import agent_files
from hdsl.runtime.executor import PreparedHarness
from hdsl.runtime.inputs import EpisodeCallbacks, EpisodeInput
from hdsl.runtime.resume_log import ResumeLog
from hdsl.sandbox.trees import FileTree
from hdsl.sandbox.workspace import Workspace, read_workspace
from hdsl.store.conversations import exported
from hdsl.store.entries import RequestEnded
from hdsl.store.runs import EpisodeKey, Grade, Store


class Waiting(NamedTuple):
    """A stored episode that waits for an approval."""

    id: str
    trace: Trace
    settings: JsonObject
    asked: JsonObject | None
    """The guards that asked, each with its digest."""


class EpisodeResult(NamedTuple):
    """An episode, with the id of the run that holds it."""

    id: str
    trace: Trace
    conversation: JsonObject | None = None
    """The export of the longer one that it is a part of, if there is one."""

    def export(self) -> JsonObject:
        if self.conversation:
            return self.conversation
        entries = (*self.trace.events, RequestEnded(ending=self.trace.ending))
        return exported(f"{self.id}.chat", self.trace, entries, self.trace.seconds)

    def to_json(self) -> JsonObject:
        events = [event.model_dump(mode="json") for event in self.trace.events]
        own = {"id": self.id, "state": self.trace.state, "events": events}
        return episode_json(self.trace) | own


@dataclass(frozen=True)
class EpisodeSpec:
    """A harness, with the callbacks and the settings that its episodes run under."""

    harness: Runnable
    callbacks: EpisodeCallbacks
    settings: Settings
    warner: UnknownRuleWarner | None = None


async def run(
    spec: EpisodeSpec, request: str, state: JsonObject, context: JsonObject
) -> EpisodeResult:
    plans, settings = [spec.harness.plan], spec.settings
    async with open_run("run", plans, settings, _how_stored(settings)) as opened:
        setup = EpisodeInput(request, time.time(), None, state, context)
        return EpisodeResult(opened.run.id, await run_and_store(spec, opened, setup))


def find_waiting(spec: EpisodeSpec, id: str) -> tuple[EpisodeSpec, Waiting]:
    """The episode, and how it must be run to go on."""
    if (settings := spec.settings).ephemeral:
        raise InputError("an agent with no store resumes from what `Result.export` gave")
    with closing(Store(settings.store, reading=True)) as store:
        trace, earlier = store.waiting(id)
        asked = next(reversed(store.find(id).notes("asked")), None)
    if earlier.get("masked"):  # Its rules and its tools would take the masks for the values.
        help = "run it again with someone to approve, or without --masked"
        raise InputError(f"the episode `{id}` cannot go on, since it was stored masked; {help}")
    # What began in a sandbox must not go on against the real world. A store names no object.
    if (began_in := earlier.get("sandbox")) in (None, *SANDBOXES.built_in):
        settings = replace(settings, sandbox=began_in)
    elif not settings.sandbox:
        raise InputError(f"the episode `{id}` began in the sandbox `{began_in}`; give --sandbox")
    return replace(spec, settings=settings), Waiting(id, trace, earlier, asked)


async def resume(spec: EpisodeSpec, waiting: Waiting, approved: bool) -> EpisodeResult:
    """Replays what was recorded as a new run, and continues from there."""
    (id, trace, earlier, asked), plan, settings = waiting, spec.harness.plan, spec.settings
    if trace.state is None:
        raise InputError(f"the episode `{id}` cannot go on, since its state could not be kept")
    setup = EpisodeInput(trace.request, trace.now, None, trace.state, trace.context)
    async with open_run("run", [plan], settings, _how_stored(settings)) as opened:
        if [opened.models[0].name] != earlier["models"]:
            trace = trace.model_copy(update={"events": (*map(_for_another_model, trace.events),)})
        claim = partial(opened.run.store.claim, id, opened.run.id)
        guards = answered_guards(plan, trace, asked)
        resume_log = ResumeLog.resuming(trace, approved, guards, time.time(), claim)
        setup = replace(setup, resume_log=resume_log, files=trace.files)
        return EpisodeResult(opened.run.id, await run_and_store(spec, opened, setup))


async def run_and_store(
    spec: EpisodeSpec, context: RunContext, setup: EpisodeInput, *listeners: Callable[[Event], None]
) -> Trace:
    """It stores the trace, unless the episode has a journal that does."""
    harness, settings = spec.harness, spec.settings
    plan, run, model, files = harness.plan, context.run, context.models[0], Workspace()
    key = EpisodeKey(run.add_harness(harness.text), model.name)
    if context.sandbox:
        files = read_workspace(harness.folder, plan.sandbox, [settings.store])

    mask = TraceMask(plan.redactions if settings.masked else (), setup.context, setup.state)
    if mask:
        run.store.erase_what_is_replaced()

    async def record_effect(call: EffectRecord) -> None:
        run.add_effect(key, 0, mask.effect(call))

    warner = spec.warner or UnknownRuleWarner([plan], settings.progress.warn)
    warn_of_unknowns = warner.listener()

    def on_event(event: Event) -> None:
        mask.learn_events([event])
        for listener in filter(None, (warn_of_unknowns, spec.callbacks.on_event, *listeners)):
            listener(event)

    setup = replace(
        setup,
        id=run.id,
        experience=experience_of(plan, settings),
        callbacks=replace(spec.callbacks, on_event=on_event),
        shadow=settings.shadow,
    )
    prepared = PreparedHarness(plan, harness.folder, key.harness, files, _agent_files(spec, setup))
    trace = await context.executor.run_episode(prepared, setup, model, record_effect)
    # What it changed before it waited is its own doing too.
    trace = trace.model_copy(update={"files": setup.files | trace.files, "left": None})
    warner.notice(trace.events)  # What a resumed episode replays is not passed on.
    # A masked episode cannot go on, and the note's digests would let a short secret be guessed.
    if trace.ending.outcome == "waiting" and not mask:
        run.note("asked", asking_guards(plan, trace))
    kept = mask.trace(trace)
    if not setup.journal:
        run.add_episode(key, Grade(None), kept)
    if mask:
        run.rewrite_effects(mask.value)
    run.finish()
    if not context.sandbox and trace.ending.outcome not in ("waiting", "error"):
        learn_from([(kept, trace.ending.outcome == "done")], plan, settings)
    return trace


def _agent_files(spec: EpisodeSpec, setup: EpisodeInput) -> FileTree:
    if not (harness := spec.harness).plan.agent:
        return {}
    if setup.journal or spec.callbacks.user:
        raise InputError("an outside agent gets one request, and cannot hold a conversation")
    if isinstance(harness, Compiled):
        raise InputError("an outside agent runs from its .hdsl file, and not from a module")
    return agent_files(harness)


def _how_stored(settings: Settings) -> JsonObject:
    return {"masked": True} if settings.masked else {}


def _for_another_model(event: Event) -> Event:
    """Signed reasoning is for the model that wrote it alone."""
    if not isinstance(event, ModelReplied):
        return event
    message = without_echoes(event.completion.message)
    completion = event.completion.model_copy(update={"message": message})
    return event.model_copy(update={"completion": completion})
