"""One stored run: its models, sandboxes, memory and budget, opened and closed together."""

import time
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass

from hdsl.api.backends import open_model, open_sandbox
from hdsl.api.settings import Settings
from hdsl.diagnostics import InfrastructureError, InputError
from hdsl.events import Trace
from hdsl.isolation.guest import GuestPool
from hdsl.memory.experience import ExperienceStore
from hdsl.models.journal import JournalledModel
from hdsl.models.model import Model
from hdsl.plan import Plan
from hdsl.probe.prober import Prober
from hdsl.runtime.stage import Stage
from hdsl.store.ledger import Ledger
from hdsl.store.runs import Store

_USUAL_JOBS = 4


@dataclass(frozen=True)
class Receipt:
    """Where a job ran, and what it cost."""

    run: str
    sandbox: str | None
    model_calls: int
    reused_replies: int


@dataclass(frozen=True)
class Session:
    plan: Plan
    stage: Stage
    prober: Prober
    ledger: Ledger
    experience: ExperienceStore | None

    @property
    def receipt(self) -> Receipt:
        sandbox = self.stage.worlds.sandbox.name if self.stage.worlds else None
        return Receipt(self.stage.run.id, sandbox, self.ledger.calls, self.ledger.reused)

    def learn(self, batch: Iterable[tuple[Trace, bool]]) -> None:
        """From episodes, each with whether it succeeded."""
        if self.experience:
            lessons = [(trace.lesson, succeeded) for trace, succeeded in batch if trace.lesson]
            self.experience.learn(lessons, self.plan.memory.experience.size)


@asynccontextmanager
async def open_session(command: str, plan: Plan, settings: Settings) -> AsyncIterator[Session]:
    if plan.is_library:
        raise InputError(f"`{plan.name}` is a library; run a harness that uses it")
    async with AsyncExitStack() as stack:

        def opened(given: str | Model | None) -> Model:
            if not isinstance(given, str | None):
                return given
            model = open_model(given, settings, plan.model.api)
            stack.push_async_callback(model.close)
            return model

        model = opened(settings.model or plan.model.name)
        if guests := await _open_guests(plan, settings):
            stack.push_async_callback(guests.close)
        worlds = guests if settings.sandbox else None
        store = stack.enter_context(closing(Store(settings.store)))
        sent = {name: getattr(plan.model, name) for name in ("temperature", "max_tokens", "effort")}
        run = store.begin(
            command, {"model": model.name, "sandbox": worlds and worlds.sandbox.name, **sent}
        )
        experience = None
        if plan.memory.experience.mode != "off":
            experience = ExperienceStore(settings.store, plan.memory.experience.name)
            stack.callback(experience.close)
        ledger = Ledger(settings.max_model_calls)
        stage = Stage(
            JournalledModel(model, run, ledger),
            run,
            guests,
            worlds,
            experience.entries() if experience else (),
        )
        user = (
            JournalledModel(opened(settings.user_model), run, ledger)
            if settings.user_model
            else None
        )
        jobs = settings.jobs or min(model.slots, _USUAL_JOBS)
        prober = Prober(stage, jobs, time.time(), settings.progress, user)
        yield Session(plan, stage, prober, ledger, experience)


async def _open_guests(plan: Plan, settings: Settings) -> GuestPool | None:
    if settings.sandbox:
        return await open_sandbox(settings.sandbox, plan.sandbox, settings.progress)
    if settings.trust_code or not plan.program.has_code:
        return None
    try:
        return await open_sandbox("auto", plan.sandbox, settings.progress)
    except InfrastructureError as error:
        help = "or pass --trust-code to run its scripts and plugins unconfined"
        raise InfrastructureError(f"{error}, {help}") from None
