"""All the conditions that were enumerated for some rows, and the search among their conjunctions.

Among many conditions, some always fit. So each is charged for all those that are no longer than
it is, and a long one has to fit better than a short one to be chosen.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdsl.evolution.proposers.rules.search.conditions import Condition, conjunction

_LONGEST_CONJUNCTION = 3
_BEAM = 12
_PLAIN = 7.0
"""Half of the beam is kept for conditions that are charged no more than this."""

Words = NDArray[np.uint64]


class Batch(NamedTuple):
    """Some conditions: where each holds, what each costs, and how to get one by its place."""

    holds: NDArray[np.bool_]
    costs: NDArray[np.int64]
    condition: Callable[[int], Condition]


@dataclass(frozen=True)
class FoundCondition:
    """A condition that the search has picked out."""

    condition: Condition
    holds: int
    """A bit for each row."""
    charge: float
    """The logarithm of how many conditions as short as this were tried."""


class _Conjunction(NamedTuple):
    score: float
    parts: tuple[int, ...]
    hits: int
    misses: int


class ConditionSpace:
    """Of the conditions that hold on the same rows, it keeps the cheapest."""

    def __init__(self, batches: Iterable[Batch], rows: int) -> None:
        self._words = -(-rows // 64) or 1
        self._makers, packed, costs = [], [np.zeros((0, self._words), np.uint64)], [np.zeros(0)]
        for batch in batches:
            self._makers.append(batch.condition)
            packed.append(self._packed(batch.holds))
            costs.append(batch.costs.astype(float))
        self._starts = list(accumulate(map(len, costs)))
        holds, cost = np.concatenate(packed), np.concatenate(costs)
        counts = np.bitwise_count(holds).sum(axis=1)
        order = np.argsort(cost, kind="stable")
        order = order[(counts[order] > 0) & (counts[order] < rows)]
        _, firsts = np.unique(_fingerprints(holds)[order], return_index=True)
        self._places = order[np.sort(firsts)]
        self._holds = np.ascontiguousarray(holds[self._places].T)
        cost = cost[self._places]
        self._charges = np.log(np.searchsorted(cost, cost, side="right"))

    def search(self, wanted: int, unwanted: int, precision: float) -> Iterator[FoundCondition]:
        """The best few that hold on `wanted` rows, with that share of those that they hold on."""
        masks = self._mask(wanted), self._mask(unwanted)
        beam, found = [_Conjunction(0, (), 0, 0)], list[_Conjunction]()
        for _ in range(_LONGEST_CONJUNCTION):
            longer: dict[tuple[int, int], _Conjunction] = {}
            for start in beam:
                precise, promising = self._extensions(start, *masks, precision)
                found += precise
                for each in promising:
                    key = each.hits, each.misses
                    longer[key] = max(each, longer.get(key, each))
            if beam[0].parts:
                beam = sorted(longer.values(), reverse=True)[:_BEAM]
            else:
                beam = list(longer.values())
            if not beam:
                break
        distinct = {frozenset(each.parts): each for each in sorted(found, reverse=True)}
        return map(self._finding, list(distinct.values())[:_BEAM])

    def shortest(self, wanted: int, unwanted: int, count: int) -> Iterator[FoundCondition]:
        """Single conditions that hold on some `wanted` row and on no `unwanted` one."""
        hits, misses = self._counts(self._mask(wanted)), self._counts(self._mask(unwanted))
        for place in np.flatnonzero((hits > 0) & (misses == 0))[:count]:
            yield self._finding(_Conjunction(0, (int(place),), 0, 0))

    def _extensions(
        self, start: _Conjunction, wanted: Words, unwanted: Words, precision: float
    ) -> tuple[list[_Conjunction], list[_Conjunction]]:
        """With one more condition: the best that are precise, and the best to add another to."""
        within = reduce(np.bitwise_and, (self._holds[:, p] for p in start.parts), wanted | unwanted)
        hits, misses = self._counts(wanted & within), self._counts(unwanted & within)
        places = np.flatnonzero(hits > 1)
        if start.parts:
            places = places[misses[places] < start.misses]
        hits, misses, charges = hits[places], misses[places], self._charges[places]
        totals = int(np.bitwise_count(wanted).sum()), int(np.bitwise_count(unwanted).sum())
        scores = _evidence(hits, misses, *totals) - charges - self._charge(start.parts)

        def best(among: NDArray[np.bool_], count: int) -> list[_Conjunction]:
            chosen = np.flatnonzero(among)
            if len(chosen) > count:
                chosen = chosen[scores[chosen] >= np.partition(scores[chosen], -count)[-count]]
            return [
                _Conjunction(scores[n], (*start.parts, places[n]), hits[n], misses[n])
                for n in chosen[np.argsort(-scores[chosen], kind="stable")[:count]]
            ]

        promising = best((misses > 0) & (charges <= _PLAIN), _BEAM // 2)
        promising += best((misses > 0) & (charges > _PLAIN), _BEAM // 2)
        return best(hits >= precision * (hits + misses), _BEAM // 2), promising

    def _counts(self, mask: Words) -> NDArray[np.int32]:
        counts = np.zeros(self._holds.shape[1], np.int32)
        for word in np.flatnonzero(mask):
            counts += np.bitwise_count(self._holds[word] & mask[word])
        return counts

    def _charge(self, parts: Sequence[int]) -> float:
        return float(sum(self._charges[part] for part in parts))

    def _finding(self, found: _Conjunction) -> FoundCondition:
        parts = sorted(found.parts)
        holds = reduce(np.bitwise_and, (self._holds[:, part] for part in parts))
        condition = reduce(conjunction, map(self._condition, parts))
        return FoundCondition(
            condition, int.from_bytes(holds.tobytes(), "little"), self._charge(parts)
        )

    def _condition(self, part: int) -> Condition:
        batch = bisect_right(self._starts, place := int(self._places[part])) - 1
        return self._makers[batch](place - self._starts[batch])

    def _packed(self, holds: NDArray[np.bool_]) -> Words:
        packed = np.zeros((len(holds), 8 * self._words), np.uint8)
        packed[:, : -(-holds.shape[1] // 8)] = np.packbits(holds, axis=1, bitorder="little")
        return packed.view(np.uint64)

    def _mask(self, rows: int) -> Words:
        return np.frombuffer(rows.to_bytes(8 * self._words, "little"), np.uint64)


def _fingerprints(holds: Words) -> Words:
    mixed = np.zeros(len(holds), np.uint64)
    for word in holds.T:
        mixed = (mixed ^ word) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return mixed


def _evidence(
    hits: NDArray[np.int32], misses: NDArray[np.int32], wanted: int, unwanted: int
) -> NDArray[np.float64]:
    """The log-likelihood ratio of each split. It is negative if the split points the wrong way."""
    counts = np.arange(wanted + unwanted + 1)
    entropy = counts * np.log(np.maximum(counts, 1))
    cells = entropy[hits] + entropy[misses] + entropy[wanted - hits] + entropy[unwanted - misses]
    sides = entropy[hits + misses] + entropy[wanted + unwanted - hits - misses]
    ratio = cells - sides - entropy[wanted] - entropy[unwanted] + entropy[-1]
    signed: NDArray[np.float64] = np.where(hits * unwanted > misses * wanted, ratio, -ratio)
    return signed


def bits(truths: Iterable[object]) -> int:
    return sum(1 << place for place, truth in enumerate(truths) if truth)
