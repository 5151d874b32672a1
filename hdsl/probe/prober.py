"""Plays a harness on many tasks at once."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from hdsl.compiler.harness import Harness
from hdsl.models.journal import JournalledModel
from hdsl.probe.grading import shortfalls
from hdsl.probe.progress import Progress
from hdsl.probe.results import Episode, Results
from hdsl.probe.task_worlds import harness_for, scene_of
from hdsl.probe.tasks import Task
from hdsl.runtime.stage import Stage


@dataclass(frozen=True)
class Prober:
    stage: Stage
    jobs: int
    now: float
    """One clock for the whole run, so that candidates meet the same world."""
    progress: Progress
    user_model: JournalledModel | None = None

    async def probe(self, harness: Harness, tasks: Sequence[Task], label: str | None) -> Results:
        """With no label, it shows no progress."""
        queue = iter([(task, harness_for(task, harness)) for task in tasks])
        played: dict[str, Episode] = {}
        failures: list[Exception] = []
        shown = self.progress if label else Progress()
        with shown.counting(label or "", len(tasks)) as advance:

            async def work() -> None:
                # After a failure the others finish their episodes, so no paid reply is lost.
                while not failures and (job := next(queue, None)):
                    try:
                        played[job[0].id] = await self._play(*job)
                        advance()
                    except Exception as error:
                        failures.append(error)

            await asyncio.gather(*(work() for _ in range(self.jobs)))
        if failures:
            raise failures[0]
        return Results(tuple(played[task.id] for task in tasks))

    async def _play(self, task: Task, harness: Harness) -> Episode:
        scene = scene_of(task, harness.plan, self.now, task.id, self.user_model)
        number, trace = await self.stage.play(harness.plan, harness.folder, scene)
        scored = trace.ending.outcome != "error"
        episode = Episode(task, trace, tuple(shortfalls(task.expect, trace, harness.plan)) * scored)
        self.stage.run.add_episode(number, task.id, harness.text, episode.passed, trace)
        return episode
