"""One stored run: its model, its sandboxes and its budget, opened and closed together."""

import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from hdsl.api.backends import SandboxChoice, open_model, open_sandbox
from hdsl.compiler.harness import Harness
from hdsl.models.journal import JournalledModel
from hdsl.models.model import Model
from hdsl.probe.prober import Prober
from hdsl.probe.progress import Progress
from hdsl.runtime.stage import Stage
from hdsl.store.ledger import Ledger
from hdsl.store.runs import Store

_USUAL_JOBS = 4


@dataclass(frozen=True)
class Settings:
    model: str | Model | None = None
    base_url: str | None = None
    sandbox: SandboxChoice | None = "auto"
    """None runs the user's tools for real."""
    jobs: int | None = None
    max_model_calls: int | None = None
    store: Path = Path(".hdsl")
    progress: Progress = field(default_factory=Progress)


@dataclass(frozen=True)
class Receipt:
    """Where a job ran, and what it cost."""

    run: str
    sandbox: str | None
    model_calls: int
    reused_replies: int


@dataclass(frozen=True)
class Session:
    stage: Stage
    prober: Prober
    ledger: Ledger

    @property
    def receipt(self) -> Receipt:
        sandbox = self.stage.guests.sandbox.name if self.stage.guests else None
        return Receipt(self.stage.run.id, sandbox, self.ledger.calls, self.ledger.reused)


@asynccontextmanager
async def open_session(
    command: str, harness: Harness, settings: Settings
) -> AsyncIterator[Session]:
    plan, progress = harness.plan, settings.progress
    async with AsyncExitStack() as stack:
        model = settings.model or plan.model.name
        if isinstance(model, str | None):
            model = open_model(model, settings.base_url, progress)
            stack.push_async_callback(model.close)
        guests = None
        if settings.sandbox:
            guests = await open_sandbox(settings.sandbox, plan.sandbox, progress)
            stack.push_async_callback(guests.close)
        store = Store(settings.store)
        stack.callback(store.close)
        run = store.begin(command, {"model": model.name, "sandbox": guests and guests.sandbox.name})
        ledger = Ledger(settings.max_model_calls)
        stage = Stage(JournalledModel(model, run, ledger), run, guests)
        jobs = settings.jobs or min(model.slots, _USUAL_JOBS)
        yield Session(stage, Prober(stage, jobs, time.time(), progress), ledger)
