"""Harness²: improve on the task at hand, with no label, and carry lessons to the next."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from hdsl.core.digests import digest_of
from hdsl.core.json import JsonObject
from hdsl.core.text import counted
from hdsl.evaluation.tasks import Task
from hdsl.evolution.candidates import Candidate
from hdsl.evolution.engine import Engine
from hdsl.evolution.method import Method, SearchInput
from hdsl.evolution.methods.harness2.example_pool import is_worked_example
from hdsl.evolution.methods.harness2.library import Library
from hdsl.evolution.methods.harness2.stream import Attempt, TaskStream
from hdsl.evolution.proposals import Proposal
from hdsl.evolution.proposer import Roles

_FIRST_WAVE = 16
"""So many tasks are worked on side by side. Each later wave is twice the last, and borrows from
those before it."""


@dataclass
class _EditVotes:
    kept: Counter[object] = field(default_factory=Counter)
    hurt: Counter[object] = field(default_factory=Counter)
    proposals: dict[object, Proposal] = field(default_factory=dict)

    def add(self, output: Attempt) -> None:
        kept = {_vote_key(proposal): proposal for proposal in output.candidate.proposals}
        self.proposals = kept | self.proposals
        self.kept.update(kept.keys())
        self.hurt.update({_vote_key(p) for p, mark in output.marks.items() if mark == "hurt"})

    def proven(self, examples: Sequence[Proposal] = ()) -> list[Proposal]:
        """The best supported go last, and so replace their rivals for a path."""
        winners = (key for key, n in self.kept.items() if n > max(1, self.hurt[key]))
        proven: list[Proposal] = []
        for key in sorted(winners, key=self.kept.__getitem__):
            proven += examples if key == "examples" else [self.proposals[key]]
        return proven

    def with_evidence(self, proposal: Proposal) -> Proposal:
        subject = "such examples were" if is_worked_example(proposal) else "it was"
        tasks = counted(self.kept[_vote_key(proposal)], "task")
        return replace(proposal, why=f"{proposal.why}; {subject} kept on {tasks}")


def _vote_key(proposal: Proposal) -> object:
    """Worked examples stand or fall together, since each task is shown only a few."""
    return "examples" if is_worked_example(proposal) else proposal.edit


@dataclass
class Harness2(Method):
    """Improves on each training task by itself, and keeps the edits that went on winning."""

    width: Annotated[int, Field(ge=1, le=16, description="Base runs, and compositions.")] = 2
    sequential: Annotated[bool, Field(description="Each composition builds on the last.")] = False
    library: Annotated[Path | None, Field(description="Lessons to use, and to add to.")] = None
    _lessons: Library = field(init=False, default_factory=Library)

    def prepare(self, given: SearchInput) -> JsonObject:
        whole = Library.read(self.library) if self.library else Library()
        self._lessons = whole.without(given.held_out)
        if hidden := len(whole.lessons) - len(self._lessons.lessons):
            given.progress.warn(f"{hidden} lessons come from held-out requests, and are not used")
        return {"library": digest_of(self._lessons)}

    async def search(self, engine: Engine, proposer: Roles) -> Candidate:
        tally, recorded = _EditVotes(), await engine.probe(engine.start)
        stream = TaskStream(engine, proposer, self._lessons, self.width, self.sequential)
        with engine.until_spent():
            waiting, size = await stream.begin(engine.training), _FIRST_WAVE
            while waiting and not engine.is_spent:
                for chosen in await stream.improve(waiting[:size], tally.proven()):
                    tally.add(chosen)
                waiting, size = waiting[size:], 2 * size
        proven = map(tally.with_evidence, tally.proven(stream.pool.examples()))
        return engine.apply_and_screen(engine.start, proven, recorded)

    def finish(self, engine: Engine, chosen: Candidate) -> None:
        """Only now, so that a resumed run starts from the library that the first did."""
        run = engine.prober.run
        self._lessons.write(self.library or run.store.path.parent / "library" / run.id)

    def usual_probes(self) -> int:
        return 4 * self.width + 3

    async def improve(self, engine: Engine, proposer: Roles, task: Task) -> Attempt | None:
        """None if the starting harness cannot be run at all."""
        stream = TaskStream(engine, proposer, self._lessons, self.width, self.sequential)
        works = await stream.begin([task])
        return (await stream.improve(works))[0] if works else None
