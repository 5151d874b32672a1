"""The services that every method shares: edit, probe, ask, and journal."""

import math
import random
from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TypeVar

from hdsl.core.digests import digest
from hdsl.core.errors import InfrastructureError
from hdsl.core.json import Json
from hdsl.core.types import ToolCall
from hdsl.evaluation.prober import Arm, Prober
from hdsl.evaluation.results import Results
from hdsl.evaluation.scripted_run import run_scripted
from hdsl.evaluation.task_worlds import harness_for
from hdsl.evaluation.tasks import Task
from hdsl.events import Called, Trace
from hdsl.evolution.candidates import Candidate, Editor, RefusedError
from hdsl.evolution.config import SearchConfig
from hdsl.evolution.diagnosis import gather
from hdsl.evolution.overreach import Sample, added_rules, ordinary_stopped
from hdsl.evolution.proposals import Proposal
from hdsl.evolution.proposer import EditScope, ProposalContext
from hdsl.evolution.screening import screen
from hdsl.lang.expr.values import frozen
from hdsl.lang.syntax.tree import format_path
from hdsl.models.metered import MeteredModel
from hdsl.models.structured import StructuredClient
from hdsl.store.budget import OutOfBudgetError

T = TypeVar("T")

_TASKS_REPLAYED = 24
_ENOUGH_FAILURES, _ENOUGH_EPISODES, _MOST_TRIALS = 8, 48, 8


class Engine:
    """What a method searches with. It has the training tasks alone."""

    def __init__(
        self,
        arm: Arm,
        training: Sequence[Task],
        prober: Prober,
        config: SearchConfig,
        client: StructuredClient,
        open_model: Callable[[str], MeteredModel],
    ) -> None:
        self.arm, self.prober, self.client, self.open_model = arm, prober, client, open_model
        self.training = list(training)
        self.editor = Editor(arm.harness, self.training, config)
        self.start, self.config, self.rng = self.editor.start, config, random.Random(config.seed)
        self.trials = config.trials
        """Of each training task."""
        self.on_candidate: Callable[[Results], None] = lambda _: None
        """Hears the results of each candidate that joins the lineage."""
        self._rejected_edits: list[str] = []
        self._probed_reads: dict[tuple[str, str], list[Called]] = {}
        self._samples: dict[tuple[str, bool], Sample] = {}
        """For each training task, its latest pass and its latest failure."""
        self._is_noisy: bool | None = False if self.is_greedy else None
        self.is_spent = False

    @property
    def is_greedy(self) -> bool:
        """Whether the models are known to give one reply to one request."""
        plan = self.start.harness.plan
        is_sampled = plan.model.temperature or any(r.moment == "sampled" for r in plan.rules)
        models = filter(None, (self.arm.model, self.prober.user_model))
        return not is_sampled and all(model.constrained for model in models)

    @property
    def samples(self) -> list[Sample]:
        return list(self._samples.values())

    def add_training_tasks(self, tasks: Sequence[Task]) -> None:
        """Adds generated tasks to the training ones."""
        assert all(task.split == "train" for task in tasks)
        self.training = [*self.training, *tasks]

    def apply_and_screen(
        self, parent: Candidate, proposals: Iterable[Proposal], recorded: Results
    ) -> Candidate:
        """`parent` with each proposal that applies, and survives a screening on its episodes."""
        child = parent
        probed_reads = {task: calls for (task, _), calls in self._probed_reads.items()}
        for proposal in proposals:
            try:
                grown = self.editor.extend(child, [proposal])
                effect = screen(grown.harness, child.harness, recorded, probed_reads)
                if not effect.promising:
                    disturbed = effect.passes_changed
                    raise RefusedError(f"it would disturb {disturbed} episodes that pass")
                self.check_reach(grown, child)
            except RefusedError as error:
                self.record_rejection(proposal, "refused", str(error))
            else:
                child = grown if grown.harness.text != child.harness.text else child
        return child

    def check_reach(self, candidate: Candidate, parent: Candidate) -> None:
        """Raises `RefusedError` if the rules that it adds would stop an ordinary conversation."""
        plan = candidate.harness.plan
        if stopped := ordinary_stopped(plan, added_rules(parent.harness.plan, plan), self.samples):
            raise RefusedError(f"it would also stop {stopped}")

    async def is_noisy(self) -> bool:
        """Whether one harness does different things on one task. A few are played again to see."""
        tasks, trials = self.training[:_TASKS_REPLAYED], max(2, self.config.trials)
        while self._is_noisy is None:
            batch, tasks = tasks[:4], tasks[4:]
            episodes = (await self.evaluate(self.start, batch, None, trials)).scored
            outcomes = {(e.task.id, e.credit, _actions(e.trace)) for e in episodes}
            if len(outcomes) > len({episode.task.id for episode in episodes}):
                self._is_noisy = True
            elif not tasks:
                self._is_noisy = False
        return self._is_noisy

    async def survey(self) -> None:
        """The first probe. It adds trials where one would show too few of an agent's slips."""
        first = await self.probe(self.start, "Training, before")
        failures = sum(not episode.passed for episode in first.scored)
        wanted = min(_MOST_TRIALS, math.ceil(_ENOUGH_EPISODES / len(self.training)))
        is_thin = failures < _ENOUGH_FAILURES and wanted > self.trials
        if is_thin and not self.prober.run.is_version_1 and await self.is_noisy():
            self.trials = wanted
            self.journal("noise", f"The agent varies, so each training task gets {wanted} trials.")

    async def probe(
        self,
        candidate: Candidate,
        label: str | None = None,
        tasks: Sequence[Task] | None = None,
        trials: int = 0,
    ) -> Results:
        """On the training tasks, or some of them. With a label, the candidate joins the lineage."""
        tasks = self.training if tasks is None else tasks
        results = await self.evaluate(candidate, tasks, label, trials or self.trials)
        for episode in results.scored:
            sample = Sample(episode.task, episode.trace, bool(episode.passed))
            self._samples[episode.task.id, sample.passed] = sample
        if label:
            self.on_candidate(results)
            paths = [format_path(proposal.path) for proposal in candidate.proposals]
            harness = digest(candidate.harness.text)
            about = {"label": label, "edits": paths, "metrics": results.metrics}
            self.journal("candidate", None, harness=harness, **about)
        return results

    async def attempt(self, candidate: Candidate, task: Task, count: int) -> list[Trace]:
        """So many episodes on a training task, with no word of their grades."""
        results = await self.evaluate(candidate, [task], None, count)
        return [e.trace for e in results.episodes if e.trace.ending.outcome != "error"]

    async def ask(
        self,
        role: Callable[[ProposalContext], Awaitable[T]],
        candidate: Candidate,
        probes: Sequence[Results] = (),
        *,
        attempts: Sequence[Trace] = (),
        precedents: Sequence[Trace] = (),
        brief: EditScope = EditScope(),  # noqa: B008 (it is frozen)
    ) -> T:
        """`probes` are in order, and the last is of this candidate."""
        cases = gather(probes, candidate.harness.plan) if probes else []
        assert all(case.task.split == "train" for case in cases), "a role sees training tasks alone"
        # A model that hears of overreach at once can mend the edit, and loses no round to it.
        validate = self.editor.validator(
            candidate, brief, partial(self.check_reach, parent=candidate)
        )
        task = candidate.harness, brief, validate, self.client
        evidence = cases, attempts, tuple(self._rejected_edits)
        context = ProposalContext(*task, *evidence, self.rng, self._read_probe, precedents)
        return await role(context)

    def journal(self, kind: str, message: str | None = None, /, **entry: Json) -> None:
        """Stores a step with the run. The user sees `message`."""
        self.prober.run.note(kind, {"told": message, **entry})
        if message:
            self.prober.progress.info(message)

    def record_rejection(self, proposal: Proposal, fate: str, cause: str) -> None:
        """Tells the user, and later proposers, why an edit went no further."""
        path = format_path(proposal.path)
        if (message := f"{fate} {path} ({proposal.why}): {cause}") not in self._rejected_edits:
            self._rejected_edits.append(message)
            self.journal(fate, f"  {message}", path=path)

    @contextmanager
    def until_spent(self) -> Iterator[None]:
        try:
            yield
        except OutOfBudgetError:
            if not self.is_spent:
                self.journal("budget", "The search has used its share of the budget.")
            self.is_spent = True

    async def _read_probe(self, task: Task, steps: tuple[ToolCall, ...]) -> list[Called]:
        tools = harness_for(task, self.start.harness).plan.tools
        refused = {call.tool for call in task.expect.observed or ()}
        assert not any(tools[step.tool].writes and step.tool not in refused for step in steps)
        if self.start.harness.plan.agent:  # Only the agent can run its tools.
            return []
        if steps and (key := (task.id, repr(steps))) not in self._probed_reads:
            trace = await run_scripted(self.prober, self.arm, task, steps, guarded=True)
            self._probed_reads[key] = trace.calls
        return self._probed_reads[key] if steps else []

    async def evaluate(
        self, candidate: Candidate, tasks: Sequence[Task], label: str | None, trials: int = 0
    ) -> Results:
        """On any tasks, and with nothing noted."""
        arm = replace(self.arm, harness=candidate.harness, model=candidate.policy or self.arm.model)
        results = await self.prober.probe_whole(arm, tasks, label, trials or self.config.trials)
        if label and not results.is_covered:
            scored = f"only {len(results.scored)} of {results.planned} episodes could be scored"
            raise InfrastructureError(f"{scored}: {results.errors[0]}")
        return results


def _actions(trace: Trace) -> Hashable:
    """What an episode did, whatever its words."""
    return frozen([trace.ending.outcome, [[call.tool, call.args] for call in trace.calls]])
