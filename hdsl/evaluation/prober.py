"""Runs harnesses on many tasks at once. Each episode is stored once, and never run twice."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from hdsl.core.progress import Progress
from hdsl.core.types import EffectRecord
from hdsl.evaluation.graders import GraderError, run_grader
from hdsl.evaluation.grading import shortfalls
from hdsl.evaluation.hidden_tests import run_tests
from hdsl.evaluation.model_io import RecordingModel, packed
from hdsl.evaluation.repositories import Repositories
from hdsl.evaluation.results import GradedEpisode, Results
from hdsl.evaluation.task_worlds import harness_for, input_of
from hdsl.evaluation.tasks import Task
from hdsl.events import Note, Trace
from hdsl.gate.unknowns import UnknownRuleWarner
from hdsl.lang.compiler.harness import Harness
from hdsl.memory.experience import ExperienceEntry
from hdsl.models.metered import MeteredModel, ModelClient
from hdsl.runtime.executor import Executor, PreparedHarness
from hdsl.runtime.failures import CONTEXT_FULL, MODEL_HICCUP, SANDBOX_LOST
from hdsl.sandbox.guest import NoRoomError, SandboxLostError
from hdsl.sandbox.trees import FileTree, overlaid
from hdsl.sandbox.workspace import Workspace
from hdsl.store.budget import BudgetTracker, OutOfBudgetError
from hdsl.store.runs import EpisodeKey, Grade, Run

ATTEMPTS = 5
_WORTH_RETRYING = (SANDBOX_LOST, MODEL_HICCUP)
_LOSSES_IN_ONE_PLACE = 3
"""So many sandboxes lost at the same step of an episode is no accident."""


@dataclass(frozen=True)
class Arm:
    """A harness under a model."""

    harness: Harness
    model: MeteredModel
    workspace: Workspace
    experience: Sequence[ExperienceEntry]


@dataclass(frozen=True)
class Probe:
    """The results of each arm, and the error if the budget ran out first."""

    arms: list[Results]
    cut_short: OutOfBudgetError | None


@dataclass
class Prober:
    """A runner that puts harnesses through tasks, and grades and stores the episodes."""

    executor: Executor
    run: Run
    budget: BudgetTracker
    jobs: int
    progress: Progress
    user_model: MeteredModel | None = None
    keeps_traces: bool = False
    keeps_failures: bool = False
    """Otherwise only a training episode that passes has its exchanges with the model stored."""
    warner: UnknownRuleWarner | None = None
    repositories: Repositories = field(default_factory=Repositories)
    grader_network: bool = False
    agent_files: Callable[[Harness], FileTree] = field(kw_only=True)
    """Writes a harness as the files that an outside agent reads."""
    _warned: set[str] = field(default_factory=set)

    async def probe(
        self, arms: Sequence[Arm], tasks: Sequence[Task], label: str | None, trials: int = 1
    ) -> Probe:
        """The arms take turns, so that a slow hour hits all alike. With no label it is silent."""
        arm_keys = [EpisodeKey(self.run.add_harness(a.harness.text), a.model.name) for a in arms]
        # A pair's tasks are run side by side, so that a run cut short has whole pairs.
        places = {group: n for n, group in enumerate(dict.fromkeys(task.group for task in tasks))}
        ordered = sorted(tasks, key=lambda task: places[task.group])
        queue = ((n, task, t) for t in range(trials) for task in ordered for n in range(len(arms)))
        graded = [defaultdict[int, dict[str, GradedEpisode]](dict) for _ in arms]
        loaders = list(map(self._loader, arm_keys))
        failures: list[Exception] = []
        total, shown = len(arms) * len(tasks) * trials, self.progress if label else Progress()
        with shown.counting(label or "", total) as advance:

            async def work() -> None:
                # After a failure the others finish their episodes, so no paid reply is lost.
                while not failures and (job := next(queue, None)):
                    n, task, trial = job
                    try:
                        key = arm_keys[n]._replace(task=task.id, trial=trial)
                        grade = await self._grade(arms[n], task, key)
                        graded[n][trial][task.id] = GradedEpisode(task, trial, grade, loaders[n])
                        advance()
                    except Exception as error:
                        failures.append(error)

            try:
                async with asyncio.timeout(self.budget.seconds_left), asyncio.TaskGroup() as group:
                    for _ in range(min(self.jobs, total)):
                        group.create_task(work())
            except TimeoutError:
                failures.append(OutOfBudgetError("the run's time is up"))
        if fault := next((f for f in failures if not isinstance(f, OutOfBudgetError)), None):
            raise fault
        spent = next((f for f in failures if isinstance(f, OutOfBudgetError)), None)
        results = [Results(tuple(_in_order(p, tasks)), len(tasks) * trials) for p in graded]
        return Probe(results, spent)

    async def probe_whole(
        self, arm: Arm, tasks: Sequence[Task], label: str | None, trials: int = 1
    ) -> Results:
        """Like `probe` for one arm, but raises `OutOfBudgetError` if it cannot finish."""
        probe = await self.probe([arm], tasks, label, trials)
        if probe.cut_short:
            raise probe.cut_short
        return probe.arms[0]

    def prepare(self, arm: Arm, task: Task, candidate: str) -> PreparedHarness:
        harness, workspace = harness_for(task, arm.harness), arm.workspace
        plan = harness.plan
        if task.has_repository:
            start = self.repositories.start(task, plan.sandbox)
            plan = replace(plan, sandbox=start.limits)
            workspace = replace(
                workspace,
                tree=overlaid(workspace.tree, start.tree) if workspace.tree else start.tree,
            )
        return PreparedHarness(
            plan, harness.folder, candidate, workspace, self.agent_files(harness)
        )

    async def passes(self, task: Task, trace: Trace, prepared: PreparedHarness) -> bool:
        """For an episode that is no part of a probe. One that cannot be graded does not."""
        try:
            return not (await self._judge(task, trace, prepared))[1]
        except (GraderError, SandboxLostError):
            return False

    def _loader(self, arm: EpisodeKey) -> Callable[[str, int], Trace]:
        def load(task: str, trial: int) -> Trace:
            return self.run.trace(arm._replace(task=task, trial=trial))

        return cache(load) if self.keeps_traces else load

    async def _grade(self, arm: Arm, task: Task, key: EpisodeKey) -> Grade:
        grade = self.run.grade(key)
        if not grade or grade.passed is None:
            grade, trace = await self._with_retries(arm, task, key)
            self.run.add_episode(key, grade, trace)
            self._pass_warnings_on(trace)
        return grade

    async def _with_retries(self, arm: Arm, task: Task, key: EpisodeKey) -> tuple[Grade, Trace]:
        """Replies are on record, so a further attempt pays only for what the last did not reach."""
        prepared, losses = self.prepare(arm, task, key.harness), Counter[int]()
        for attempt in range(1, ATTEMPTS + 1):
            recorder = RecordingModel(arm.model)
            trace = await self._run_episode(prepared, arm, task, key, recorder)
            ending, step = trace.ending, len(trace.events)
            if ending.rule == SANDBOX_LOST and ending.outcome == "error" and step > 1:
                losses[step] += 1
                if losses[step] == _LOSSES_IN_ONE_PLACE:
                    failed = ending.model_copy(update={"outcome": "failed"})
                    trace = trace.model_copy(update={"ending": failed})
            if trace.ending.outcome == "error":
                cause, again = trace.ending.reason, trace.ending.rule in _WORTH_RETRYING
            else:
                try:
                    score, found = await self._judge(task, trace, prepared)
                    if task.split == "train" and (self.keeps_failures or not found):
                        self.run.add_exchanges(key, packed(recorder.exchanges))
                    return Grade(not found, tuple(found), attempt, score), trace
                except (GraderError, SandboxLostError) as error:
                    cause, again = str(error), isinstance(error, SandboxLostError)
            if not again:
                break
        return Grade(None, (cause or "",), attempt), trace

    async def _judge(
        self, task: Task, trace: Trace, prepared: PreparedHarness
    ) -> tuple[float | None, list[str]]:
        found = [*shortfalls(task, trace, prepared)]
        verifier = self.repositories.verifier(task, prepared.plan.sandbox)
        limits = replace(verifier.limits, is_open=True) if self.grader_network else verifier.limits
        if limits != prepared.plan.sandbox:
            prepared = replace(prepared, plan=replace(prepared.plan, sandbox=limits))
        try:
            reward, failed = await run_tests(task, trace, prepared, verifier, self.executor)
            score, remarks = await run_grader(task, trace, prepared, self.executor)
        except NoRoomError as error:  # It had the same room, so the episode is what filled it.
            return None, [*found, str(error)]
        if task.expect.reward:  # The tests give the score, in a grader's place.
            score, remarks = reward, failed
        else:
            found += failed
        if found and score:  # The rest of `expect` must hold too.
            score = 0
        return score, found + remarks

    async def _run_episode(
        self, prepared: PreparedHarness, arm: Arm, task: Task, key: EpisodeKey, model: ModelClient
    ) -> Trace:
        attempt = time.time_ns()

        async def record_effect(call: EffectRecord) -> None:
            self.run.add_effect(key, attempt, call)

        sample = f"{task.id}/{key.trial}"
        setup = input_of(task, prepared.plan, self.run.started, sample, self.user_model)
        setup = replace(setup, experience=arm.experience)
        return await self.executor.run_episode(prepared, setup, model, record_effect)

    def _pass_warnings_on(self, trace: Trace) -> None:
        if self.warner:
            self.warner.notice(trace.events)
        told = [(event.rule, event.text) for event in trace.events if isinstance(event, Note)]
        if trace.ending.rule == CONTEXT_FULL:
            told.append((CONTEXT_FULL, trace.ending.reason or ""))
        for rule, text in told:
            if rule.startswith("model.") and rule not in self._warned:
                self._warned.add(rule)
                self.progress.warn(text)


def _in_order(
    graded: Mapping[int, Mapping[str, GradedEpisode]], tasks: Sequence[Task]
) -> Iterator[GradedEpisode]:
    """Half a pair, left by a run that was cut short, would be taken for a single task."""
    for _, episodes in sorted(graded.items()):
        broken = {task.group for task in tasks if task.id not in episodes}
        yield from (episodes[task.id] for task in tasks if task.group not in broken)
