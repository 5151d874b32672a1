"""Tries one finalist on the held-out tasks, which no method or proposer searches with.

It meets the validation tasks in stages. Each stage ends in a look at the evidence, and each look
gets a share of the 5% error rate. The shares add up to less than that however many stages a user
goes on to buy.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

from hdsl.core.digests import digest
from hdsl.core.text import counted
from hdsl.evaluation.comparison import PairedComparison
from hdsl.evaluation.results import Results
from hdsl.evaluation.statistics import ALPHA, FEWEST_GROUPS
from hdsl.evaluation.tasks import Task
from hdsl.evolution.candidates import Candidate
from hdsl.evolution.engine import Engine
from hdsl.store.budget import OutOfBudgetError

USUAL_EPISODES, MOST_USUAL_TRIALS = 700, 16
POWER = 0.8

_EARLY_ALPHA, _LAST_ALPHA = 0.005, 0.04
_VARIANCE = 0.4
"""Of the difference between two episodes, on a task that an agent passes 70% of the time."""


class Look(NamedTuple):
    """One stage of validation, with its share of the error rate."""

    trials: int
    alpha: float


def usual_cap(tasks: Sequence[Task], first: int) -> int:
    """Trials of each validation task."""
    return max(first, min(MOST_USUAL_TRIALS, USUAL_EPISODES // max(1, 2 * len(tasks))))


def planned_looks(first: int, cap: int) -> list[Look]:
    """Each has about twice the trials of the one before."""
    early: list[int] = []
    while (half := (early[0] if early else cap) // 2) >= first:
        early.insert(0, half)
    looks = [Look(trials, _EARLY_ALPHA / len(early)) for trials in early]
    return [*looks, Look(cap, _LAST_ALPHA + (0 if early else _EARLY_ALPHA))]


def extended(looks: Sequence[Look], cap: int) -> list[Look]:
    """With a further one at `cap`, which gets half of what is left of the error rate."""
    if cap <= looks[-1].trials:
        return list(looks)
    return [*looks, Look(cap, (ALPHA - sum(look.alpha for look in looks)) / 2)]


def is_futile(comparison: PairedComparison, cap: int) -> bool:
    """Whether further trials are unlikely to pay. Stopping for that adds no false verdict."""
    if comparison.reversed.p_value <= 0.01:
        return True
    is_halfway = comparison.trials >= max(2, cap // 2)
    return is_halfway and (comparison.gain <= 0 or sum(map(any, comparison.gains)) < 3)


def detectable_gain(groups: int, trials: int | None) -> float | None:
    """The share of the points that is likely to be certified, if it is spread over the tasks.

    `trials` is None for an agent that always does the same."""
    if groups < FEWEST_GROUPS:
        return None
    if trials is None:
        return FEWEST_GROUPS / groups
    z = NormalDist().inv_cdf(1 - _LAST_ALPHA) + NormalDist().inv_cdf(POWER)
    return min(1, z * math.sqrt(_VARIANCE / (groups * trials)))


def outlook(groups: int, trials: int | None, episodes: int) -> str:
    if (gain := detectable_gain(groups, trials)) is None:
        return f"Validation has {groups} pairs or single tasks, which is too few to show any gain."
    opening = f"Validation has {groups} pairs or single tasks"
    if trials is None:
        return (
            f"{opening}, and takes {episodes} episodes. This model always does the same, so "
            f"an edit must mend {FEWEST_GROUPS} of them, and more if it breaks any."
        )
    return (
        f"{opening}. With up to {counted(trials, 'trial')} ({episodes} episodes), a gain of "
        f"{100 * gain:.0f} points is certified {POWER:.0%} of the time, if it is spread over many "
        f"of them. A gain in fewer than {FEWEST_GROUPS} needs more tasks, not more trials."
    )


class Certifier:
    """Validates in stages, and keeps back the budget that this will need."""

    def __init__(self, engine: Engine, tasks: Sequence[Task], max_trials: int | None) -> None:
        self._engine, self._run, self._budget = engine, engine.prober.run, engine.prober.budget
        self.validation = [task for task in tasks if task.split == "validation"]
        self._test = [task for task in tasks if task.split == "test"]
        self._first, self._max_trials = engine.config.trials, max_trials
        self._turns = 0.0
        """Model calls in a usual episode."""
        self._certified = False
        engine.on_candidate = self._hold_back_for_the_end

    def outlook(self) -> str:
        """What validation can show, within the budget as far as its costs are known."""
        tasks, trials = self.validation, self._cap_within_budget()
        groups = len({task.group for task in tasks})
        episodes = 2 * trials * len(tasks)
        return outlook(groups, None if self._engine.is_greedy else trials, episodes)

    async def certify(self, finalist: Candidate) -> PairedComparison:
        """Adds trials in stages until one decides. A second finalist would make this a search."""
        assert not self._certified, "a run certifies one finalist"
        self._certified, self._budget.held_back = True, 0
        if self._run.is_version_1:
            return replace(await self._validate(finalist, self._first), signs_only=True)
        planned, looks = self._looks(finalist)
        for number, look in enumerate(looks):
            try:
                comparison = await self._validate(finalist, look.trials)
            except OutOfBudgetError:
                if not number:
                    raise
                self._engine.is_spent = True
                break
            # If the trials all agree, the planned looks would see the same, and are one.
            merged = planned[number:] if comparison.is_repeatable else []
            comparison = replace(comparison, alpha=sum(each.alpha for each in merged) or look.alpha)
            is_insisted_on = self._max_trials is not None and self._max_trials > look.trials
            if comparison.significant or comparison.is_repeatable:
                break
            if not is_insisted_on and is_futile(comparison, planned[-1].trials):
                break
        return comparison

    def _looks(self, finalist: Candidate) -> tuple[list[Look], list[Look]]:
        """Those that were planned before any result was seen, and with them any bought since."""
        run, name = self._run, digest(finalist.harness.text)
        stored = [Look(*look) for look in run.looks(name)]
        if stored:
            looks = extended(stored, self._max_trials or 0)
        else:
            first = self._first
            tests = 2 * len(self._test) * first * self._turns
            looks = planned_looks(first, self._cap(self._budget.affordable - tests))
        run.add_looks(name, looks[len(stored) :])
        last = max(range(len(looks)), key=lambda number: looks[number].alpha)
        return looks[: last + 1], looks

    def _cap_within_budget(self) -> int:
        return self._cap((self._budget.calls + self._budget.affordable) / 2)

    def _cap(self, calls: float) -> int:
        """The most trials of each validation task, with so many model calls for them."""
        tasks, first = self.validation, self._first
        has_one_stage = self._engine.is_greedy or self._run.is_version_1
        wanted = first if has_one_stage else self._max_trials or usual_cap(tasks, first)
        trial = 2 * len(tasks) * self._turns  # Before the first probe, its cost is not known.
        return max(first, int(min(wanted, calls / trial))) if trial else wanted

    async def _validate(self, finalist: Candidate, trials: int) -> PairedComparison:
        """One after the other, so that the second finds the first's replies on record."""
        tasks, stage = self.validation, f", {trials} trials" if trials > 1 else ""
        start = self._engine.start
        before = await self._engine.evaluate(start, tasks, f"Validation{stage}, before", trials)
        after = await self._engine.evaluate(finalist, tasks, f"Validation{stage}, after", trials)
        return after.against(before)

    async def report(self, candidate: Candidate, label: str) -> Results:
        """On the test tasks, which decide nothing."""
        self._budget.held_back = 0
        return await self._engine.evaluate(candidate, self._test, label if self._test else None)

    def _hold_back_for_the_end(self, results: Results) -> None:
        """Two harnesses will each meet the held-out tasks, at about this many turns apiece.

        Further trials of the validation tasks get up to half of the whole budget."""
        turns = sum(len(list(episode.trace.completions)) for episode in results.episodes)
        self._turns = max(self._turns, turns / len(results.episodes))
        first, trials, budget = self._first, self._cap_within_budget(), self._budget
        episodes = len(self.validation) * trials + len(self._test) * first
        budget.held_back = max(budget.held_back, math.ceil(2 * episodes * self._turns))
