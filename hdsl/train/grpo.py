"""GRPO over whole episodes, which run through the gate and the sandbox like any probe."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from statistics import fmean

from hdsl.core.digests import digest
from hdsl.core.errors import InfrastructureError
from hdsl.core.json import JsonObject
from hdsl.core.usage import Price
from hdsl.evaluation.model_io import Exchange
from hdsl.evaluation.prober import Arm, Prober
from hdsl.evaluation.results import GradedEpisode
from hdsl.evaluation.tasks import Task
from hdsl.lang.plan import META_ACTIONS
from hdsl.memory.experience import ExperienceEntry, consolidate
from hdsl.models.metered import MeteredModel
from hdsl.models.model import Model
from hdsl.store.runs import EpisodeKey
from hdsl.train.config import TrainConfig
from hdsl.train.lora import LoraModel, WeightedSequence
from hdsl.train.reward import RolloutStats, advantages, odds

_LEAST_WEIGHT = 0.01
"""Below it, a rollout is not worth the time that its gradient takes."""


@dataclass
class GrpoTrainer:
    """The GRPO loop: it samples rollouts from the policy, rewards them and updates it."""

    policy: LoraModel
    prober: Prober
    arm: Arm
    """Its experience is fixed during a batch, and consolidated after it."""
    config: TrainConfig
    folder: Path
    serve: Callable[[Path, int], Model]
    """An adapter, with a seed for its samples."""

    async def train(self, tasks: Sequence[Task]) -> list[JsonObject]:
        """Gives what happened at each update. It goes on from a checkpoint in its folder."""
        run = self.prober.run
        state = self.policy.restore(self.folder, run.id)
        history: list[JsonObject] = state.get("history", [])
        if state:
            experience = [ExperienceEntry(*row) for row in state["experience"]]
            self.arm = replace(self.arm, experience=experience)
        self._checkpoint(history)
        for number, batch in enumerate(self._batches(tasks)):
            if number == len(history):
                history.append(await self._update(number, batch))
                self._checkpoint(history)
                self.prober.progress.info(_format_update(history[-1], self.config.updates))
            run.note("update", history[number])
        self.policy.save(self.folder, self.arm.harness)
        return history

    def _checkpoint(self, history: list[JsonObject]) -> None:
        state = {"history": history, "experience": list(map(astuple, self.arm.experience))}
        self.policy.checkpoint(self.folder, self.prober.run.id, state)

    def _batches(self, tasks: Sequence[Task]) -> Iterator[list[Task]]:
        rng, waiting = random.Random(self.config.seed), list[Task]()
        size = min(self.config.batch, len(tasks))
        for _ in range(self.config.updates):
            waiting = waiting if len(waiting) >= size else rng.sample(tasks, len(tasks))
            batch, waiting = waiting[:size], waiting[size:]
            yield batch

    async def _update(self, number: int, tasks: Sequence[Task]) -> JsonObject:
        plan = self.arm.harness.plan
        key, episodes = await self._roll_out(number, tasks)
        rollouts = [RolloutStats.of(plan, e.trace, bool(e.passed)) for e in episodes]
        rewards = [r.reward(plan.budget.turns, number / self.config.updates) for r in rollouts]
        divergence = None
        if weighted := list(self._weighted_sequences(key, episodes, rewards)):
            divergence = self.policy.learn(weighted, self.config.rate, self.config.kl)[1]
        noted = [(e.trace.lesson, bool(e.passed)) for e in episodes if e.trace.lesson]
        experience = consolidate(self.arm.experience, noted, plan.memory.experience.size)
        self.arm = replace(self.arm, experience=experience)
        return {
            "update": number + 1,
            "reward": fmean(rewards),
            "success": fmean(rollout.success for rollout in rollouts),
            "steps": fmean(rollout.steps for rollout in rollouts),
            **{kind: fmean(rollout.meta[kind] for rollout in rollouts) for kind in META_ACTIONS},
            "entries": len(experience),
            "kl": divergence,
        }

    async def _roll_out(
        self, number: int, tasks: Sequence[Task]
    ) -> tuple[EpisodeKey, list[GradedEpisode]]:
        self.policy.save(self.folder, harness := self.arm.harness)
        sampling = replace(harness.plan.model, temperature=1)
        exploring = replace(harness, plan=replace(harness.plan, model=sampling))
        model = self.serve(self.folder, self.config.seed * self.config.updates + number)
        model.name = f"update {number + 1}"
        try:
            metered = MeteredModel(model, self.prober.run, self.prober.budget, Price())
            arm = replace(self.arm, harness=exploring, model=metered)
            results = await self.prober.probe_whole(arm, tasks, None, self.config.group)
        finally:
            await model.close()
        if not results.scored:
            raise InfrastructureError(f"no rollout could be scored: {results.errors[0]}")
        return EpisodeKey(digest(harness.text), model.name), results.scored

    def _weighted_sequences(
        self, key: EpisodeKey, episodes: Sequence[GradedEpisode], rewards: Sequence[float]
    ) -> Iterator[WeightedSequence]:
        """A rollout is judged against the others on its task. Once the policy is sure of a mistake
        they all tie, so a failure also counts against itself, the more the likelier it was."""
        groups, played = defaultdict(list), []
        for n, episode in enumerate(episodes):
            groups[episode.task.id].append(n)
            own = key._replace(task=episode.task.id, trial=episode.trial)
            played.append(self.policy.sampled(self.prober.run.exchanges(own, Exchange)))
        weights: dict[int, float] = {}
        for group in groups.values():
            weights.update(zip(group, advantages([rewards[n] for n in group]), strict=True))
        failed = [n for n, episode in enumerate(episodes) if not episode.passed]
        log_likelihoods = self.policy.log_likelihoods([played[n] for n in failed])
        for n, log_likelihood in zip(failed, log_likelihoods, strict=True):
            weights[n] -= odds(log_likelihood)
        for n, weight in weights.items():
            if abs(weight) >= _LEAST_WEIGHT:
                yield from ((tokens, weight) for tokens in played[n])


def _format_update(update: JsonObject, updates: int) -> str:
    scores = f"reward {update['reward']:.2f}, {update['success']:.0%} passed"
    return f"Update {update['update']} of {updates}: {scores}, {update['steps']:.1f} steps"
