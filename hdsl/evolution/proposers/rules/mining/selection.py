"""Which findings hold up well enough to be enforced, and which are only worth watching."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from hdsl.evolution.proposers.rules.mining.evidence import ToolEvidence, stopped_by
from hdsl.evolution.proposers.rules.mining.habits import LOOKS_FIRST
from hdsl.evolution.proposers.rules.mining.writes import Basis
from hdsl.evolution.proposers.rules.search.space import FoundCondition, bits

PRECISION = 0.9
_SIGNIFICANCE = 0.002
_FEWEST_GROUPS = 3
_MOST_RULES_FOR_A_TOOL = 4
_HABIT_PRECISION, _HABIT_GROUPS = 0.85, 2
_EXCEPTIONS = 0.02
"""The share of good writes that may break a habit."""
_SHUFFLES, _MOST_AS_GOOD = 300, 2
"""So that labels which mean nothing pass one time in a hundred."""
_FEWEST_WRITES = 10


@dataclass
class Selection:
    """The findings for one tool, from the writes that were `seen`."""

    evidence: ToolEvidence
    seen: int
    enforced: list[FoundCondition] = field(default_factory=list)
    watched: list[FoundCondition] = field(default_factory=list)

    @property
    def left(self) -> int:
        """The writes that nothing stops yet."""
        return self.seen & ~stopped_by(self.enforced)

    def groups(self, finding: FoundCondition) -> int:
        return len(self.evidence.support(finding.holds & self.left & self.evidence.bad))


def choose(tools: Sequence[ToolEvidence], held_out: Sequence[str], basis: Basis) -> list[Selection]:
    selections = [Selection(e, ~sum(e.groups.get(group, 0) for group in held_out)) for e in tools]
    for selection in selections:
        _add_significant(selection)
    established = [finding for selection in selections for finding in selection.enforced]
    for selection in selections:
        _add_shared(selection, established)
    _add_habits(selections)
    for selection in selections if basis != "labels" else ():
        (selection.enforced if basis == "habit" else selection.watched).extend(
            _unbroken_habits(selection)
        )
    return selections


def _add_significant(selection: Selection) -> None:
    """Each must pass Fisher's test, after correcting for all the conditions as short as it is.

    The group that speaks most for it is left out, since one odd task can make many bad writes."""
    evidence = selection.evidence
    while evidence.space and len(selection.enforced) < _MOST_RULES_FOR_A_TOOL:
        distinct, ranked = selection.left & evidence.distinct, []
        for each in evidence.space.search(
            evidence.bad & distinct, evidence.good & distinct, PRECISION
        ):
            if evidence.tally(each.holds, selection.left).precision >= PRECISION:
                rest = distinct & ~evidence.chief_group(each.holds & distinct)
                chance = math.log(evidence.tally(each.holds, rest).chance) + each.charge
                ranked.append((chance, each))
        ranked.sort(key=lambda found: found[0])
        passing = (each for chance, each in ranked if chance <= math.log(_SIGNIFICANCE))
        if not (best := next((f for f in passing if selection.groups(f) >= _FEWEST_GROUPS), None)):
            likely = (each for chance, each in ranked if chance < 0)
            selection.watched += [f for f in likely if selection.groups(f) >= _HABIT_GROUPS][:1]
            return
        selection.enforced.append(best)


def _add_shared(selection: Selection, established: Sequence[FoundCondition]) -> None:
    """What is established for one tool needs less to extend to another."""
    for finding in established:
        here = replace(finding, holds=selection.evidence.enumeration.holds(finding.condition))
        if selection.evidence.tally(here.holds, selection.left).precision >= PRECISION:
            selection.enforced.append(here)


def _add_habits(selections: Sequence[Selection]) -> None:
    """One habit stops too few writes to be significant, so all are tested together."""
    labels = [(c.evidence.bad & c.left, c.evidence.good & c.left) for c in selections]
    found = [
        list(_telling_habits(c.evidence, *own)) for c, own in zip(selections, labels, strict=True)
    ]
    hold_up = any(found) and _beat_shuffles(selections, labels)
    for selection, habits in zip(selections, found, strict=True):
        for habit in habits:
            counts = selection.evidence.tally(habit.holds, selection.left)
            is_kept = hold_up and counts.good_stopped <= _EXCEPTIONS * counts.good
            if counts.bad_stopped:
                (selection.enforced if is_kept else selection.watched).append(habit)


def _telling_habits(evidence: ToolEvidence, bad: int, good: int) -> Iterator[FoundCondition]:
    """Those that mostly bad writes break, in several groups. The most telling come first."""
    habits = (habit for listed in evidence.habits.values() for habit in listed)
    for habit in sorted(habits, key=lambda habit: -_gain(habit.holds, bad, good)):
        hits, broken = (habit.holds & bad).bit_count(), (habit.holds & (bad | good)).bit_count()
        is_precise = hits and hits >= _HABIT_PRECISION * broken
        if is_precise and len(evidence.support(habit.holds & bad)) >= _HABIT_GROUPS:
            yield habit


def _gain(holds: int, bad: int, good: int) -> int:
    return (holds & bad).bit_count() - 3 * (holds & good).bit_count()


def _beat_shuffles(selections: Sequence[Selection], labels: Sequence[tuple[int, int]]) -> bool:
    def total_gain(labelling: Sequence[tuple[int, int]]) -> int:
        by_tool = zip(selections, labelling, strict=True)
        return sum(_gain(stopped_by(_telling_habits(c.evidence, *own)), *own) for c, own in by_tool)

    real, as_good, rng = total_gain(labels), 0, random.Random(0)
    pool = [True] * sum(bad.bit_count() for bad, _ in labels)
    pool += [False] * sum(good.bit_count() for _, good in labels)
    for _ in range(_SHUFFLES):
        rng.shuffle(pool)
        drawn, shuffled = iter(pool), []
        for rows in (bad | good for bad, good in labels):
            bad = bits(rows >> row & 1 and next(drawn) for row in range(rows.bit_length()))
            shuffled.append((bad, rows & ~bad))
        if (as_good := as_good + (total_gain(shuffled) >= real)) > _MOST_AS_GOOD:
            return False
    return True


def _unbroken_habits(selection: Selection) -> Iterator[FoundCondition]:
    """Reads that came before every write that is not known to be bad."""
    evidence, usual = selection.evidence, selection.seen & selection.evidence.good
    if usual.bit_count() >= _FEWEST_WRITES and len(evidence.support(usual)) >= _FEWEST_GROUPS:
        chosen = [each.condition for each in (*selection.enforced, *selection.watched)]
        unbroken = (habit for habit in evidence.habits[LOOKS_FIRST] if not habit.holds & usual)
        yield from [habit for habit in unbroken if habit.condition not in chosen]
