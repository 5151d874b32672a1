"""The services that every method shares: apply, probe, ask, journal and certify."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from hdsl.compiler.harness import Harness, compile_harness
from hdsl.diagnostics import HdslError, InfrastructureError, InvalidHarnessError
from hdsl.edit.operators import EditError, Remove, apply_edits
from hdsl.edit.permissions import objection
from hdsl.induce.cases import Case
from hdsl.induce.proposals import Proposal
from hdsl.plan import digest
from hdsl.probe.prober import Arm, Prober
from hdsl.probe.results import Results
from hdsl.probe.statistics import Comparison, compare
from hdsl.probe.tasks import Split, Task
from hdsl.store.ledger import OutOfBudgetError
from hdsl.syntax.tree import TreePath, spell_path
from hdsl.wire.data import Json

Answer = TypeVar("Answer")
Role = Callable[[Harness, Sequence[Case], random.Random], Answer]
"""Something that a method consults. It is shown training tasks alone."""


class RefusedError(HdslError):
    """The edits do not apply, do not compile, or go beyond what evolution may do."""


@dataclass(frozen=True)
class Candidate:
    harness: Harness
    proposals: tuple[Proposal, ...] = ()
    """What leads to it from the starting harness."""


class Engine:
    def __init__(
        self,
        start: Arm,
        tasks: Sequence[Task],
        prober: Prober,
        may_loosen: Sequence[TreePath],
        seed: int,
    ) -> None:
        self.start, self._arm = Candidate(start.harness), start
        self._tasks, self._prober, self._ledger = tasks, prober, prober.ledger
        self._may_loosen, self._rng = may_loosen, random.Random(seed)
        self._certified = False

    @property
    def training(self) -> list[Task]:
        return self._split("train")

    def apply(self, proposals: Sequence[Proposal]) -> Candidate:
        """Always from the starting harness, which is what authority is measured against."""
        start = self.start.harness
        standing = tuple(
            proposal
            for proposal in {proposal.path: proposal for proposal in proposals}.values()
            if not isinstance(proposal.edit, Remove) or start.document.find(proposal.path)
        )
        try:
            document, _ = apply_edits(start.document, (proposal.edit for proposal in standing))
            harness = compile_harness(document, start.folder)
        except InvalidHarnessError as error:
            raise RefusedError(error.diagnostics[0].message) from None
        except EditError as error:
            raise RefusedError(str(error)) from None
        if reason := objection(start, harness, self._may_loosen):
            raise RefusedError(reason)
        return Candidate(harness, standing)

    async def probe(
        self, candidate: Candidate, label: str | None, tasks: Sequence[Task] | None = None
    ) -> Results:
        """On the training tasks, or some of them."""
        results = await self._probe(candidate, self.training if tasks is None else tasks, label)
        if tasks is None:
            self._hold_back_for_the_end(results)
            paths = [spell_path(proposal.path) for proposal in candidate.proposals]
            harness = digest(candidate.harness.text)
            self.journal(
                "candidate",
                harness=harness,
                label=label or "Trimmed",
                edits=paths,
                metrics=results.metrics,
            )
        return results

    async def replay(self, candidate: Candidate) -> Results | None:
        """A probe that costs nothing, or None if it would need a reply that is not on record."""
        try:
            with self._ledger.closed():
                return await self._probe(candidate, self.training, None)
        except OutOfBudgetError:
            return None

    def ask(self, role: Role[Answer], candidate: Candidate, cases: Sequence[Case]) -> Answer:
        return role(candidate.harness, cases, self._rng)

    def journal(self, kind: str, told: str | None = None, **entry: Json) -> None:
        """Stores a step with the run. The user sees `told`."""
        self._prober.run.note(kind, {"told": told, **entry})
        if told:
            self._prober.progress.tell(told)

    async def certify(self, finalist: Candidate) -> Comparison:
        """The one look at the validation tasks. A second would turn the test into a search."""
        assert not self._certified, "a run certifies one finalist"
        self._certified, self._ledger.held_back = True, 0
        tasks = self._split("validation")
        before = await self._probe(self.start, tasks, "Validation, before")
        after = await self._probe(finalist, tasks, "Validation, after")
        return compare(before.points(), after.points())

    async def report(self, candidate: Candidate, label: str) -> Results:
        """On the test tasks, which decide nothing."""
        self._ledger.held_back = 0
        return await self._probe(candidate, self._split("test"), label)

    def _split(self, split: Split) -> list[Task]:
        return [task for task in self._tasks if task.split == split]

    async def _probe(
        self, candidate: Candidate, tasks: Sequence[Task], label: str | None
    ) -> Results:
        probe = await self._prober.probe(
            [replace(self._arm, harness=candidate.harness)], tasks, label
        )
        if probe.cut_short:
            raise probe.cut_short
        [results] = probe.arms
        if label and not results.is_covered:
            scored = f"only {len(results.scored)} of {len(tasks)} episodes could be scored"
            raise InfrastructureError(f"{scored}: {results.errors[0]}")
        return results

    def _hold_back_for_the_end(self, results: Results) -> None:
        """Two harnesses will each meet the held-out tasks, at about this many turns apiece."""
        turns = sum(len(list(episode.trace.completions)) for episode in results.episodes)
        held_out = len(self._tasks) - len(results.episodes)
        share = -(-2 * held_out * turns // len(results.episodes))
        self._ledger.held_back = max(self._ledger.held_back, share)
