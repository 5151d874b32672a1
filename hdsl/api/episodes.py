"""One episode in production: begun, or taken up where it waited."""

import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from hdsl.api.session import Session, open_session
from hdsl.api.settings import Settings
from hdsl.events import Event, ModelReplied, Trace, UserSpoke
from hdsl.models.model import without_echoes
from hdsl.plan import Plan
from hdsl.runtime.recording import Recording
from hdsl.runtime.scene import Company, Scene
from hdsl.store.runs import Store
from hdsl.wire.data import JsonObject


class Runnable(Protocol):
    """A harness, with or without its syntax."""

    @property
    def plan(self) -> Plan: ...

    @property
    def folder(self) -> Path: ...

    @property
    def text(self) -> str: ...


async def run(
    harness: Runnable,
    request: str,
    state: JsonObject,
    context: JsonObject,
    company: Company,
    settings: Settings,
) -> tuple[str, Trace]:
    """The id of the run, and its episode."""
    async with open_session("run", harness.plan, settings) as session:
        return await _play(
            session, harness, Scene(request, time.time(), None, state, context, company=company)
        )


async def resume(
    harness: Runnable, id: str, approved: bool, company: Company, settings: Settings
) -> tuple[str, Trace]:
    with closing(Store(settings.store)) as store:
        trace, earlier = store.waiting(id)
    # What began in a sandbox must not go on against the real world.
    async with open_session(
        "run", harness.plan, replace(settings, sandbox=earlier["sandbox"])
    ) as session:
        run, request = session.stage.run, trace.events[0]
        assert isinstance(request, UserSpoke)
        if session.stage.model.model.name != earlier["model"]:
            trace = trace.model_copy(
                update={"events": tuple(map(_for_another_model, trace.events))}
            )
        recording = Recording.resuming(
            trace, approved, time.time(), lambda: run.store.claim(id, run.id)
        )
        scene = Scene(
            request.text,
            trace.now,
            None,
            trace.state or {},
            trace.context,
            company=company,
            recording=recording,
        )
        return await _play(session, harness, scene)


async def _play(session: Session, harness: Runnable, scene: Scene) -> tuple[str, Trace]:
    stage = session.stage
    number, trace = await stage.play(harness.plan, harness.folder, scene)
    stage.run.add_episode(number, None, harness.text, None, trace)
    if not stage.worlds and trace.ending.outcome not in ("waiting", "error"):
        session.learn([(trace, trace.ending.outcome == "done")])
    return stage.run.id, trace


def _for_another_model(event: Event) -> Event:
    """Signed reasoning is for the model that wrote it alone."""
    if not isinstance(event, ModelReplied):
        return event
    message = without_echoes(event.completion.message)
    return event.model_copy(
        update={"completion": event.completion.model_copy(update={"message": message})}
    )
