"""The steps of Harness² on a stream of tasks: borrow, propose, probe, compose, judge, learn."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar, get_args

from hdsl.evaluation.results import Results
from hdsl.evaluation.tasks import Task
from hdsl.events import Trace
from hdsl.evolution.candidates import Candidate, RefusedError
from hdsl.evolution.engine import Engine
from hdsl.evolution.methods.harness2.example_pool import ExamplePool, is_worked_example
from hdsl.evolution.methods.harness2.library import Library, LibraryEntry, signature
from hdsl.evolution.proposals import EditBuilder, Proposal
from hdsl.evolution.proposer import (
    Composition,
    EditFocus,
    EditScope,
    EditTrial,
    Mark,
    ProposalContext,
    Roles,
)
from hdsl.evolution.proposers.rules.anomalies import behaviour_key
from hdsl.evolution.proposers.rules.proposer import RuleProposer
from hdsl.evolution.proposers.rules.worked import teachings
from hdsl.lang.syntax.tree import format_path
from hdsl.logs.masking import TraceMask

T = TypeVar("T")

SCOPES: tuple[EditFocus, ...] = get_args(EditFocus)
_BORROWED = 2
_MOST_PRECEDENTS = 64
_UNGRADED = Results()


@dataclass(frozen=True, eq=False)
class Attempt:
    """An episode that the judge may pick, and how its harness came about."""

    candidate: Candidate
    trace: Trace
    steps: tuple[Composition, ...] = ()

    @property
    def marks(self) -> dict[Proposal, Mark]:
        return {edit: mark for step in self.steps for edit, mark in step.marks.items()}


@dataclass(eq=False)
class TaskWork:
    """One task, with the episodes that compete on it."""

    task: Task
    outputs: list[Attempt]
    origins: list[Attempt]
    """What a step may build on: the starting harness's runs, or one that a lesson has bettered."""

    def before(self, origin: Attempt) -> list[Trace]:
        return [
            origin.trace,
            *(o.trace for o in self.origins if o is not origin and o.candidate is origin.candidate),
        ]


@dataclass
class _Ideas:
    """Ideas to try on one task, each by itself."""

    work: TaskWork
    origin: Attempt
    ideas: Sequence[Sequence[Proposal]]


class TaskStream:
    """Improves on tasks side by side. Only episodes overlap: the roles are asked in a fixed order,
    so that a resumed run takes the same steps."""

    def __init__(
        self, engine: Engine, proposer: Roles, lessons: Library, width: int, sequential: bool
    ) -> None:
        self._engine, self._proposer, self._lessons = engine, proposer, lessons
        self._width, self._sequential = width, sequential
        self._latest: dict[str, Trace] = {}
        """By task: what shows the roles which records are usual."""
        self.pool = ExamplePool(engine.editor)
        for lesson in lessons.lessons:
            self.pool.add(lesson.proposals)

    async def begin(self, tasks: Sequence[Task]) -> list[TaskWork]:
        """Runs the starting harness. Where there are other tasks to teach, it learns from that."""
        start, count = self._engine.start, 1 if self._engine.is_greedy else self._width
        runs = await self._attempts([(start, task) for task in tasks], count)
        works = []
        for task, traces in zip(tasks, runs, strict=True):
            if outputs := [Attempt(start, trace) for trace in traces]:
                works.append(TaskWork(task, outputs, list(outputs)))
        for work in works if len(works) > 1 else ():
            self._learn(work.task, await self._select(RuleProposer(), work.outputs))
        return works

    async def improve(
        self, works: Sequence[TaskWork], proven: Sequence[Proposal] = ()
    ) -> list[Attempt]:
        """The `proven` edits are tried along with the examples, to save finding them again."""
        engine, pool, picks = self._engine, self.pool, list[Attempt]()
        with engine.until_spent():
            untaught = await self._teach(works, lambda asked: [*proven, *pool.examples_for(asked)])
            await self._teach(untaught, pool.skills_for)
            for number in range(self._width):
                await self._take([await self._propose(work, number) for work in works])
            for work in works:
                picks.append(await self._select(self._proposer, work.outputs))
        picks += [await self._select(RuleProposer(), w.outputs) for w in works[len(picks) :]]
        for work, chosen in zip(works, picks, strict=True):
            paths = [format_path(proposal.path) for proposal in chosen.candidate.proposals]
            marks = {format_path(proposal.path): mark for proposal, mark in chosen.marks.items()}
            message = f"{work.task.id}: {', '.join(paths) or 'the starting harness'}"
            engine.journal("selected", message, task=work.task.id, edits=paths, marks=marks)
            self._learn(work.task, chosen)
        return picks

    async def _teach(
        self, works: Sequence[TaskWork], material: Callable[[str], list[Proposal]]
    ) -> list[TaskWork]:
        """Later steps build on what helps. Gives the tasks on which nothing did."""
        await self._take([_Ideas(w, w.origins[0], [material(w.task.request)]) for w in works])
        untaught = [work for work in works if not work.outputs[-1].candidate.proposals]
        for work in works:
            if work not in untaught:
                work.origins = work.outputs[-1:]
        return untaught

    async def _propose(self, work: TaskWork, number: int) -> _Ideas:
        """The nearest lessons' edits, and new ones in each scope."""
        is_chained = self._sequential and number > 0
        origin = work.outputs[-1] if is_chained else work.origins[number % len(work.origins)]
        lessons = self._lessons.like(work.task.brief, _BORROWED)
        known = [lesson.experience for lesson in lessons]
        known += (f"{format_path(p.path)} ({p.why}): {mark}" for p, mark in origin.marks.items())
        held = {proposal.edit for proposal in origin.candidate.proposals}
        borrowed = ([p for p in lesson.fixes if p.edit not in held] for lesson in lessons)
        ideas: list[Sequence[Proposal]] = list(borrowed) if origin in work.origins else []
        for scope in SCOPES:
            brief = EditScope("\n\n".join(known), scope=scope)
            ideas.append(await self._ask(self._proposer.vary, work, origin, brief))
        return _Ideas(work, origin, ideas)

    async def _take(self, steps: Sequence[_Ideas]) -> None:
        """Probes each idea, and composes from the differences. A composition joins the outputs."""
        apply = partial(self._engine.apply_and_screen, recorded=_UNGRADED)
        children = ((s, apply(s.origin.candidate, idea)) for s in steps for idea in s.ideas)
        tried = [(step, child) for step, child in children if child.beyond(step.origin.candidate)]
        trials = defaultdict[str, list[EditTrial]](list)
        probes = await self._attempts([(child, step.work.task) for step, child in tried], 1)
        for (step, child), traces in zip(tried, probes, strict=True):
            for trace in traces:
                added = child.beyond(step.origin.candidate)
                trials[step.work.task.id].append(EditTrial(added, trace))
                self._latest[step.work.task.id] = trace
        composed = []
        for step in (step for step in steps if trials[step.work.task.id]):
            compose = partial(self._proposer.compose, trials=trials[step.work.task.id])
            composition = await self._ask(compose, step.work, step.origin)
            composed.append((step, composition, apply(step.origin.candidate, composition.kept)))
        probes = await self._attempts([(child, step.work.task) for step, _, child in composed], 1)
        for (step, composition, child), traces in zip(composed, probes, strict=True):
            origin = step.origin
            for trace in [origin.trace] if child is origin.candidate else traces:
                step.work.outputs.append(Attempt(child, trace, (*origin.steps, composition)))

    async def _attempts(
        self, wanted: Sequence[tuple[Candidate, Task]], count: int
    ) -> list[list[Trace]]:
        """If one fails, the others finish first, so that no paid reply is lost."""
        jobs = asyncio.Semaphore(max(1, self._engine.prober.jobs // count))

        async def attempt(candidate: Candidate, task: Task) -> list[Trace]:
            async with jobs:
                return await self._engine.attempt(candidate, task, count)

        keys = [(candidate.harness.text, task.id) for candidate, task in wanted]
        distinct = dict(zip(keys, wanted, strict=True))
        running = {key: asyncio.create_task(attempt(*pair)) for key, pair in distinct.items()}
        await asyncio.gather(*running.values(), return_exceptions=True)
        return [running[key].result() for key in keys]

    async def _ask(
        self,
        role: Callable[[ProposalContext], Awaitable[T]],
        work: TaskWork,
        origin: Attempt,
        brief: EditScope = EditScope(),  # noqa: B008 (it is frozen)
    ) -> T:
        return await self._engine.ask(
            role,
            origin.candidate,
            brief=brief,
            attempts=work.before(origin),
            precedents=self._precedents,
        )

    @property
    def _precedents(self) -> list[Trace]:
        return list(self._latest.values())[-_MOST_PRECEDENTS:]

    async def _select(self, proposer: Roles, outputs: Sequence[Attempt]) -> Attempt:
        """The judge sees episodes alone, in a random order. Of those that did just what it picked,
        the one with the fewest edits wins."""
        engine = self._engine
        traces = [output.trace for output in engine.rng.sample(outputs, len(outputs))]
        best = await engine.ask(
            proposer.judge, engine.start, attempts=traces, precedents=self._precedents
        )
        alike = (
            each for each in outputs if behaviour_key(each.trace) == behaviour_key(traces[best])
        )
        return min(alike, key=lambda output: len(output.candidate.proposals))

    def _learn(self, task: Task, chosen: Attempt) -> None:
        """One lesson at most: the edits, if one helped, and what the attempt has to teach."""
        start, trace = self._engine.start, chosen.trace
        self._latest[task.id] = trace
        mask = TraceMask(start.harness.plan.redactions, task.context, task.initial_state)
        mask.learn_traces([trace])
        edits = [p for p in chosen.candidate.proposals if not is_worked_example(p)]
        if "helped" not in map(chosen.marks.get, edits):
            edits = []
        # An example has one request, so it cannot hold what a user went on to say.
        offered = () if task.user else teachings(EditBuilder(start.harness), trace, mask)
        taught = self.pool.add(offered)
        with suppress(RefusedError):
            if edits or taught:
                taught_too = self._engine.editor.extend(start, [*edits, *taught])
                text = _experience(task, chosen, taught, mask)
                self._lessons.add(LibraryEntry(text, taught_too.proposals, taught_too.harness.text))


def _experience(task: Task, chosen: Attempt, taught: Sequence[Proposal], mask: TraceMask) -> str:
    steps = [step for step in chosen.steps if step.kept]
    applies, lessons = [step.applies for step in steps], [step.lesson for step in steps]
    if taught:
        applies.append("The request is like the one below.")
        lessons.append(f"Follow {' and '.join(f'`{format_path(p.path)}`' for p in taught)}.")
    sections = {
        "When it applies": dict.fromkeys(applies),
        "The lesson": dict.fromkeys(lessons),
        "The evidence": [
            f"Request: {' '.join(task.brief.split())}\n",
            *(f"- `{format_path(p.path)}`: {mark} ({p.why})" for p, mark in chosen.marks.items()),
            *(f"- `{format_path(p.path)}`: new ({p.why})" for p in taught),
        ],
    }
    parts = ("\n".join([f"## {heading}\n", *lines]) for heading, lines in sections.items())
    masked = mask.text("\n\n".join(parts))
    return f"{masked}\n\n{signature(task.brief)}\n"
