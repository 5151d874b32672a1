"""The services that every method shares: edit, probe, ask, journal and certify."""

import random
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from hdsl.diagnostics import InfrastructureError
from hdsl.events import Called, Trace
from hdsl.evolve.candidates import Candidate, Editor, RefusedError
from hdsl.evolve.screening import screen
from hdsl.evolve.search import Search
from hdsl.induce.cases import gather
from hdsl.induce.dossier import Brief, Dossier
from hdsl.induce.proposals import Proposal
from hdsl.plan import digest
from hdsl.probe.prober import Arm, Prober
from hdsl.probe.rehearsal import rehearse
from hdsl.probe.results import Results
from hdsl.probe.statistics import Comparison, compare
from hdsl.probe.tasks import Split, Task
from hdsl.store.ledger import OutOfBudgetError
from hdsl.syntax.tree import spell_path
from hdsl.wire.data import Json
from hdsl.wire.terms import Step

Answer = TypeVar("Answer")


class Engine:
    def __init__(self, start: Arm, tasks: Sequence[Task], prober: Prober, search: Search) -> None:
        self._arm, self._tasks, self._prober, self._ledger = start, tasks, prober, prober.ledger
        self.editor = Editor(start.harness, self.training, search)
        self.start, self.search, self.rng = self.editor.start, search, random.Random(search.seed)
        self._setbacks: list[str] = []
        self._scouted: dict[tuple[str, str], list[Called]] = {}
        self._certified = self.is_spent = False

    @property
    def training(self) -> list[Task]:
        return self._split("train")

    def enlist(self, tasks: Sequence[Task]) -> None:
        """Adds generated tasks to the training ones."""
        assert all(task.split == "train" for task in tasks)
        self._tasks = [*self._tasks, *tasks]

    def admit(
        self, parent: Candidate, proposals: Iterable[Proposal], recorded: Results
    ) -> Candidate:
        """`parent` with each proposal that applies, and survives a screening on its episodes."""
        child, scouted = parent, {task: calls for (task, _), calls in self._scouted.items()}
        for proposal in proposals:
            try:
                grown = self.editor.extend(child, [proposal])
                effect = screen(grown.harness, child.harness, recorded, scouted)
                if not effect.promising:
                    raise RefusedError(
                        f"it would disturb {effect.passes_changed} episodes that pass"
                    )
            except RefusedError as error:
                self.set_back(proposal, "refused", str(error))
            else:
                child = grown if grown.harness.text != child.harness.text else child
        return child

    async def probe(
        self, candidate: Candidate, label: str | None = None, tasks: Sequence[Task] | None = None
    ) -> Results:
        """On the training tasks, or some of them. With a label, the candidate joins the lineage."""
        results = await self._probe(candidate, self.training if tasks is None else tasks, label)
        if label:
            self._hold_back_for_the_end(results)
            paths = [spell_path(proposal.path) for proposal in candidate.proposals]
            harness = digest(candidate.harness.text)
            self.journal(
                "candidate", harness=harness, label=label, edits=paths, metrics=results.metrics
            )
        return results

    async def attempt(self, candidate: Candidate, task: Task, count: int) -> list[Trace]:
        """So many episodes on a training task, with no word of their grades."""
        results = await self._probe(candidate, [task], None, count)
        return [e.trace for e in results.episodes if e.trace.ending.outcome != "error"]

    async def ask(
        self,
        role: Callable[[Dossier], Awaitable[Answer]],
        candidate: Candidate,
        probes: Sequence[Results] = (),
        *,
        attempts: Sequence[Trace] = (),
        brief: Brief = Brief(),  # noqa: B008 (it is frozen)
    ) -> Answer:
        """`probes` are in order, and the last is of this candidate."""
        cases = gather(probes, candidate.harness.plan) if probes else []
        assert all(case.task.split == "train" for case in cases), "a role sees training tasks alone"
        vet, setbacks = self.editor.vetter(candidate, brief), tuple(self._setbacks)
        return await role(
            Dossier(candidate.harness, brief, vet, cases, attempts, setbacks, self.rng, self._scout)
        )

    def journal(self, kind: str, told: str | None = None, **entry: Json) -> None:
        """Stores a step with the run. The user sees `told`."""
        self._prober.run.note(kind, {"told": told, **entry})
        if told:
            self._prober.progress.tell(told)

    def set_back(self, proposal: Proposal, fate: str, cause: str) -> None:
        """Tells the user, and later proposers, why an edit went no further."""
        path = spell_path(proposal.path)
        if (told := f"{fate} {path} ({proposal.why}): {cause}") not in self._setbacks:
            self._setbacks.append(told)
            self.journal(fate, f"  {told}", path=path)

    @contextmanager
    def until_spent(self) -> Iterator[None]:
        try:
            yield
        except OutOfBudgetError:
            if not self.is_spent:
                self.journal("budget", "The search has used its share of the budget.")
            self.is_spent = True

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

    async def _scout(self, task: Task, steps: tuple[Step, ...]) -> list[Called]:
        assert not any(self.start.harness.plan.tools[step.tool].writes for step in steps)
        if steps and (key := (task.id, repr(steps))) not in self._scouted:
            self._scouted[key] = (
                await rehearse(self._prober, self._arm, task, steps, guarded=True)
            ).calls
        return self._scouted[key] if steps else []

    async def _probe(
        self, candidate: Candidate, tasks: Sequence[Task], label: str | None, trials: int = 0
    ) -> Results:
        arm = replace(
            self._arm, harness=candidate.harness, model=candidate.policy or self._arm.model
        )
        results = await self._prober.probe_whole(arm, tasks, label, trials or self.search.trials)
        if label and not results.is_covered:
            scored = f"only {len(results.scored)} of {results.planned} episodes could be scored"
            raise InfrastructureError(f"{scored}: {results.errors[0]}")
        return results

    def _hold_back_for_the_end(self, results: Results) -> None:
        """Two harnesses will each meet the held-out tasks, at about this many turns apiece."""
        turns = sum(len(list(episode.trace.completions)) for episode in results.episodes)
        held_out = (len(self._tasks) - len(self.training)) * self.search.trials
        share = -(-2 * held_out * turns // len(results.episodes))
        self._ledger.held_back = max(self._ledger.held_back, share)
