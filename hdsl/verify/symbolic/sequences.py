"""The items of a list, or the events of a history, when nobody knows how many there are."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import permutations

from hdsl.verify.symbolic.problem import Body, Problem
from hdsl.verify.symbolic.terms import FALSE, ONE, ZERO, Term, all_of, always, any_of, apply, choose

_MOST_TOTALS = 12


@dataclass(frozen=True, eq=False)
class Item:
    """One value, which is there only under a condition."""

    present: Term
    value: Term
    times: Term = ONE


class Segment:
    """The items at each whole number in turn. Only a proof has these."""

    def __init__(self, at: Callable[[Term], "Seq"]) -> None:
        self.at = cache(at)


Seq = Sequence[Item | Segment]


def finite(seq: Seq) -> list[Item] | None:
    items = [part for part in seq if isinstance(part, Item)]
    return items if len(items) == len(seq) else None


def flat_map(seq: Seq, change: Callable[[Item], Seq]) -> Seq:
    def changed_at(segment: Segment, index: Term) -> Seq:
        return flat_map(segment.at(index), change)

    parts: list[Item | Segment] = []
    for part in seq:
        parts += [Segment(partial(changed_at, part))] if isinstance(part, Segment) else change(part)
    return parts


def where(seq: Seq, test: Body) -> Seq:
    def kept(item: Item) -> Seq:
        present = item.present & test(item.value)
        return [] if present is FALSE else [replace(item, present=present)]

    return flat_map(seq, kept)


def mapped(seq: Seq, change: Body) -> Seq:
    return flat_map(seq, lambda item: [replace(item, value=change(item.value))])


def some(problem: Problem, seq: Seq, test: Body | None = None) -> Term:
    def within(part: Item | Segment) -> Term:
        if isinstance(part, Segment):
            return problem.exists(lambda index: some(problem, part.at(index), test))
        return part.present if test is None else part.present & test(part.value)

    return any_of(map(within, seq))


def every(problem: Problem, seq: Seq, test: Body) -> Term:
    return ~some(problem, seq, lambda value: ~test(value))


def roughly_every(problem: Problem, seq: Seq, test: Body) -> Term:
    """For a side condition, which a rough proof only needs to recognise when it meets it again."""
    if not problem.is_rough:
        return every(problem, seq, test)

    def within(part: Item | Segment) -> Term:
        if isinstance(part, Item):
            return part.present.implies(test(part.value))
        return problem.summary("all", "Bool", lambda i: roughly_every(problem, part.at(i), test))

    return all_of(map(within, seq))


def identity(problem: Problem, seq: Seq) -> Term:
    """A number that is the same for sequences that are made in the same way of the same things."""

    def of(part: Item | Segment) -> Term:
        if isinstance(part, Segment):
            return problem.summary(
                "segment", "Int", lambda index: identity(problem, part.at(index))
            )
        return apply("item of a sequence", "Int", part.present, part.value, part.times)

    return apply("sequence", "Int", *map(of, seq))


def end(problem: Problem, seq: Seq, otherwise: Term, *, last: bool) -> Term:
    """The last value or the first."""
    found = otherwise
    for part in seq if last else reversed(seq):
        if isinstance(part, Item):
            found = choose(part.present, part.value, found)
        else:
            found = end(problem, part.at(_end_of(problem, part, last)), found, last=last)
    return found


def _end_of(problem: Problem, segment: Segment, last: bool) -> Term:
    def is_used(index: Term) -> Term:
        return some(problem, segment.at(index))

    def is_not_past(index: Term) -> Term:
        return is_used(index).implies(is_used(place) & (index <= place if last else index >= place))

    place = problem.summary("last" if last else "first", "Int", is_used)
    return problem.define(place, lambda: problem.for_all(is_not_past))


def count(problem: Problem, seq: Seq) -> Term:
    return total(problem, seq, lambda item: item.times)


def total(problem: Problem, seq: Seq, weight: Callable[[Item], Term]) -> Term:
    """Of whole numbers."""

    def of(part: Item | Segment) -> Term:
        if isinstance(part, Item):
            return choose(part.present, weight(part), 0)

        def at(index: Term) -> Term:
            return total(problem, part.at(index), weight)

        result = problem.summary("total", "Int", at)
        if problem.is_rough:
            return result
        problem.totals[result] = at
        return problem.define(result, lambda: _signs(problem, result, at))

    return sum(map(of, seq), start=ZERO)


def _signs(problem: Problem, result: Term, at: Body) -> Term:
    none_below = problem.for_all(lambda i: at(i) >= 0)
    none_above = problem.for_all(lambda i: at(i) <= 0)
    covers_each = (result >= 0) & problem.for_all(lambda i: result >= at(i))
    return none_below.implies(covers_each) & none_above.implies(result <= 0)


def total_lemmas(problem: Problem, used: Sequence[Term]) -> Iterator[Term]:
    """A total is at most another if each of its parts is."""

    def lemma(low: Term, high: Term) -> Term:
        with problem.beside(low, high):
            partwise = problem.for_all(lambda i: problem.totals[low](i) <= problem.totals[high](i))
        return always(partwise.implies(low <= high))

    totals = [term for term in used if term in problem.totals][:_MOST_TOTALS]
    return (lemma(*pair) for pair in permutations(totals, 2))
