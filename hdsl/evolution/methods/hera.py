"""HERA: each round aims new act/abstain pairs at the harness's weak spots, and then edits it."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import Annotated

from pydantic import Field

from hdsl.evaluation.results import Results
from hdsl.evaluation.tasks import Task
from hdsl.evolution.candidates import Candidate
from hdsl.evolution.config import SearchConfig
from hdsl.evolution.engine import Engine
from hdsl.evolution.method import Method
from hdsl.evolution.proposer import FailureAttribution, Roles
from hdsl.evolution.racing import ScoredCandidate, of_groups
from hdsl.models.structured import StructuredClient
from hdsl.taskgen.llm_obstacles import LlmPairGenerator
from hdsl.taskgen.pairing import PairGenerator, PairTarget
from hdsl.taskgen.task_sandbox import TaskSandbox

ROUNDS, FIRST_PAIRS = 6, 20
HARD_ENOUGH = 0.4
"""The share of a batch on which the harness must fail to abstain."""
_BATCHES_TRIED = 3


@dataclass
class Hera(Method):
    """Evolves the tasks and the harness in turn."""

    batch: Annotated[int, Field(ge=0, description="New pairs in a round.")] = 5
    edits: Annotated[int, Field(ge=1, description="Edits of the harness in a round.")] = 3

    async def search(self, engine: Engine, proposer: Roles) -> Candidate:
        sandbox = TaskSandbox(engine.prober, engine.arm, has_model=True)
        generator = pair_generator(sandbox, engine.config, engine.client)
        rounds = _Rounds(engine, proposer, generator, self.batch, {"Start": engine.start})
        with engine.until_spent():
            await rounds.prepare()
            for number in range(1, (engine.config.rounds or ROUNDS) + 1):
                await rounds.grow(f"Round {number}")
                await rounds.edit(f"Round {number}", self.edits)
            await rounds.cross()
        return rounds.current

    def usual_probes(self) -> int:
        return 40


def pair_generator(
    sandbox: TaskSandbox, config: SearchConfig, client: StructuredClient
) -> PairGenerator:
    """A model thinks obstacles up only where it proposes the edits too."""
    rng, both = random.Random(config.seed), config.proposer == "both"
    if both or config.proposer == "model":
        return LlmPairGenerator(sandbox, rng, client=client, with_rule_obstacles=both)
    return PairGenerator(sandbox, rng)


@dataclass
class _Rounds:
    engine: Engine
    proposer: Roles
    generator: PairGenerator
    batch_size: int
    versions: dict[str, Candidate]
    batches: dict[str, list[Task]] = field(default_factory=dict)
    selection: list[Task] = field(default_factory=list)
    """Its results decide adoption, and reach no role."""
    probes: list[Results] = field(default_factory=list)

    @property
    def current(self) -> Candidate:
        return next(reversed(self.versions.values()))

    @property
    def pool(self) -> list[Task]:
        return [task for batch in self.batches.values() for task in batch]

    async def prepare(self) -> None:
        """Sets a third of the requests aside. With no pairs, it makes the first."""
        tasks = self.engine.training
        requests = list(dict.fromkeys(task.brief for task in tasks))
        blocked = {task.brief for task in tasks if task.must_abstain}
        self.engine.rng.shuffle(requests)
        chosen = sorted(requests, key=lambda request: request not in blocked)[2::3]
        aside = [task.group for task in tasks if task.brief in chosen]
        pool, self.selection = [t for t in tasks if t.group not in aside], of_groups(tasks, aside)
        if not (pool and aside):
            self.engine.journal("selection", "Too few requests to set any aside for selection.")
            pool, self.selection = tasks, []
        if not any(task.must_abstain for task in tasks):
            apart = PairGenerator(self.generator.sandbox, self.engine.rng)
            await apart.study(self.selection)
            self.selection += await self._add_pairs(apart, FIRST_PAIRS // 2)
        await self.generator.study(pool)
        if not any(task.must_abstain for task in tasks):
            pool += await self._add_pairs(self.generator, FIRST_PAIRS)
        self.batches["Given"], self.selection = pool, self.selection or pool

    async def grow(self, label: str) -> None:
        if not self.batch_size:
            return
        results = await self.engine.probe(self.current, None, self.pool)
        failed = [e.task for e in results.scored if not e.passed and e.task.must_abstain]
        faults: Sequence[FailureAttribution] = ()
        if failed:
            faults = await self.engine.ask(self.proposer.attribute, self.current, [results])
        reasons = {task.expect.reason[0] for task in failed if task.expect.reason}
        target = PairTarget(list(dict.fromkeys(fault.cause for fault in faults)), reasons)
        for _ in range(_BATCHES_TRIED):
            if not (batch := await self._design(self.generator, self.batch_size, target)):
                return
            abstain = (await self.engine.probe(self.current, None, batch)).metrics["abstain"]
            is_hard = abstain is not None and 1 - abstain >= HARD_ENOUGH - 1e-9
            obstacles = [task.obstacle["why"] for task in batch if task.obstacle]
            message = f"{label}: {'admitted' if is_hard else 'too easy'}: {'; '.join(obstacles)}"
            ids = [task.id for task in batch]
            self.engine.journal("batch", message, admitted=is_hard, abstain=abstain, tasks=ids)
            if is_hard:
                self.engine.add_training_tasks(batch)
                self.batches[label] = batch
                return

    async def edit(self, label: str, times: int) -> None:
        """Each edit builds on the last, and is run on the whole pool."""
        engine, candidates = self.engine, list[ScoredCandidate]()
        working = ScoredCandidate(self.current, await engine.probe(self.current, None, self.pool))
        for _ in range(times):
            self.probes.append(working.results)
            if not working.results.points_missed:
                break
            proposed = await engine.ask(self.proposer.propose, working.candidate, self.probes)
            child = engine.apply_and_screen(working.candidate, proposed, working.results)
            if child is working.candidate:
                break
            working = ScoredCandidate(child, await engine.probe(child, None, self.pool))
            candidates.append(working)
        for scored in sorted(candidates, key=lambda scored: scored.results.points_missed):
            if await self._is_better(scored.candidate):
                edits = len(scored.candidate.proposals)
                engine.journal("adopted", f"{label}: adopted a harness with {edits} edits.")
                self.versions[label] = scored.candidate
                await engine.probe(scored.candidate, label)
                return

    async def cross(self) -> None:
        rows = []
        for name, batch in self.batches.items():
            probes = [await self.engine.probe(v, None, batch) for v in self.versions.values()]
            pairs = len({task.pair for task in batch if task.must_abstain} - {None})
            rows.append({"name": name, "pairs": pairs, "metrics": [p.metrics for p in probes]})
        self.engine.journal("matrix", versions=list(self.versions), batches=rows)

    async def _is_better(self, candidate: Candidate) -> bool:
        """Neither Abstain nor Pair falls, and one rises. With no pairs, Act stands in for Pair."""
        old = (await self.engine.probe(self.current, None, self.selection)).metrics
        new = (await self.engine.probe(candidate, None, self.selection)).metrics
        watched = ("abstain", "act" if old["pair"] is None else "pair")
        gains = [(new[name] or 0) - (old[name] or 0) for name in watched]
        return min(gains) >= 0 and max(gains) > 0

    async def _design(self, generator: PairGenerator, count: int, target: PairTarget) -> list[Task]:
        parents = self.engine.rng.sample(generator.solved, len(generator.solved))
        tasks: list[Task] = []
        for parent in islice(cycle(parents), 2 * count):
            if len(tasks) < 2 * count and (pair := await generator.pair(parent, target)):
                tasks += [pair.act, pair.abstain]
        return tasks

    async def _add_pairs(self, generator: PairGenerator, count: int) -> Sequence[Task]:
        self.engine.add_training_tasks(tasks := await self._design(generator, count, PairTarget()))
        return tasks
