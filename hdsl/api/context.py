"""One stored run: its models, sandboxes, memory and budget, opened and closed together."""

from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, replace
from functools import partial

from hdsl.api.backends import model_of, open_executor, open_model, warn_adapter_mismatch
from hdsl.api.loading import refuse_libraries
from hdsl.api.settings import Settings
from hdsl.core.errors import InputError
from hdsl.core.json import JsonObject
from hdsl.core.python.to_json import as_json
from hdsl.core.usage import Price
from hdsl.events import Trace
from hdsl.lang.plan import Plan
from hdsl.memory.experience import ExperienceEntry, ExperienceStore
from hdsl.models.metered import MeteredModel
from hdsl.models.model import Model
from hdsl.models.structured import StructuredClient
from hdsl.runtime.executor import Executor
from hdsl.store.budget import BudgetTracker
from hdsl.store.runs import JournalEntry, Run, Store


@dataclass(frozen=True)
class RunSummary:
    """Where a job ran, and what it cost."""

    run: str
    sandbox: str | None
    model_calls: int
    reused_replies: int
    tokens: int
    cost: float


@dataclass(frozen=True)
class RunContext:
    """All that a job has open."""

    run: Run
    budget: BudgetTracker
    models: Sequence[MeteredModel]
    user_model: MeteredModel | None
    client: Callable[[int], StructuredClient]
    """For the proposer's model, given a seed."""
    open_model: Callable[[str], MeteredModel]
    """For an adapter that the run has trained."""
    executor: Executor
    sandbox: str | None
    """That of the tools."""
    earlier_journal: Sequence[JournalEntry]
    """What the run had noted before it was resumed."""

    @property
    def summary(self) -> RunSummary:
        spent = self.budget.calls, self.budget.reused, self.budget.tokens, self.budget.cost
        return RunSummary(self.run.id, self.sandbox, *spent)


@asynccontextmanager
async def open_run(
    command: str,
    plans: Sequence[Plan],
    settings: Settings,
    inputs: JsonObject,
    *,
    playing: bool = True,
    take_up: Callable[[Store, JsonObject], AbstractAsyncContextManager[Run]] | None = None,
) -> AsyncIterator[RunContext]:
    """`inputs` are what else a resumed run must have in common with the first.

    `take_up` finds or begins the run, given the store and the settings, and holds it."""
    refuse_libraries(plans)
    plan = plans[0]
    async with AsyncExitStack() as stack:

        def opened(given: str | Model | None, where: Settings = settings) -> tuple[Model, Price]:
            model = open_model(given, where, plan.model.api)
            if isinstance(given, str | type):
                stack.push_async_callback(model.close)
            return model, price_of(given if isinstance(given, str) else model.name, plan, settings)

        models = []
        for given in (model_of(plan, settings), *settings.other_models):
            warn_adapter_mismatch(given, plans, settings.progress)
            models.append(opened(given))
        user = opened(settings.user_model) if settings.user_model else None
        named = settings.proposer_model
        proposer = opened(named, _of_proposer(settings)) if named else None
        opening = open_executor(plans if playing else [], settings)
        executor, sandbox, contents = await stack.enter_async_context(opening)
        store = stack.enter_context(closing(Store(None if settings.ephemeral else settings.store)))
        sent = {name: getattr(plan.model, name) for name in ("temperature", "max_tokens", "effort")}
        names = {
            "models": [model.name for model, _ in models],
            "user model": user and user[0].name,
            "proposer model": proposer and proposer[0].name,
        }
        experiment = as_json(names | sent | inputs | {"sandbox": sandbox, "image": contents})
        earlier_journal: Sequence[JournalEntry] = ()
        if take_up:
            run = await stack.enter_async_context(take_up(store, experiment))
        else:
            with store.transaction():  # So that pruning never sees it before it is held.
                if settings.resume:
                    run = store.take_up(command, experiment, settings.progress.warn)
                else:
                    run = store.begin(command, experiment)
                earlier_journal = stack.enter_context(run.held())
        budget = BudgetTracker(settings.budget, run)

        def metered(model: Model, price: Price) -> MeteredModel:
            return MeteredModel(model, run, budget, price, settings.progress)

        def open_trained(name: str) -> MeteredModel:
            model = open_model(name, settings, "chat")
            stack.push_async_callback(model.close)
            return metered(model, Price())

        agents = [metered(*each) for each in models]
        asked = metered(*proposer) if proposer else agents[0]
        warn, size = settings.progress.warn, settings.proposer_context
        client = partial(StructuredClient, asked, warn=warn, context_size=size)
        all_models = agents, user and metered(*user), client, open_trained
        yield RunContext(run, budget, *all_models, executor, sandbox, earlier_journal)


def _of_proposer(settings: Settings) -> Settings:
    """A server of its own is sent no header, and no key but the one that is named for it."""
    api = settings.proposer_api
    if not settings.proposer_base_url:
        key_env = settings.proposer_key_env or settings.key_env
        return replace(settings, key_env=key_env, api=api or settings.api)
    url, key_env = settings.proposer_base_url, settings.proposer_key_env or ""
    return replace(settings, base_url=url, key_env=key_env, api=api or "chat", headers={})


def price_of(model: str, plan: Plan, settings: Settings) -> Price:
    """The harness's prices are for the first model alone."""
    first, declared = settings.model or plan.model.name, plan.model.price
    if model in settings.prices:
        return Price(*settings.prices[model])
    if model == getattr(first, "name", first) and declared:
        return declared
    if settings.budget.cost is not None:
        help = f"give --price {model}=INPUT,OUTPUT"
        raise InputError(f"a cost budget needs prices for {model}; {help}")
    return Price()


def experience_of(plan: Plan, settings: Settings) -> list[ExperienceEntry]:
    if plan.memory.experience.mode == "off" or settings.ephemeral:
        return []
    owner = plan.memory.experience.name
    with closing(ExperienceStore(settings.store, owner, reading=True)) as store:
        return store.entries()


def learn_from(batch: Iterable[tuple[Trace, bool]], plan: Plan, settings: Settings) -> None:
    """From episodes, each with whether it succeeded."""
    if (experience := plan.memory.experience).mode != "off" and not settings.ephemeral:
        lessons = [(trace.lesson, succeeded) for trace, succeeded in batch if trace.lesson]
        with closing(ExperienceStore(settings.store, experience.name)) as store:
            store.learn(lessons, experience.size)
