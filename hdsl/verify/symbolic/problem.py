"""One question for the solver, while it is being put together."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum, auto

from hdsl.verify.symbolic import terms
from hdsl.verify.symbolic.terms import Sort, Term

Body = Callable[[Term], Term]
"""A term for each whole number."""

_MOST_WORK = 100_000


class TooMuchWorkError(Exception):
    """The question takes too much work to write down, or to answer."""


@dataclass(frozen=True)
class Limits:
    """How large a conversation a search looks for."""

    events: int
    items: int
    """In each list."""
    repeats: bool = False
    """Each event, and the last item of a list, may stand for many that are the same."""


class Priority(IntEnum):
    """Of a soft constraint on a search's solution. The solver gives the lowest up first."""

    PLAIN = auto()
    """Short lists, and whole numbers."""
    TERSE = auto()
    """Only the first event mentions anything, and none is repeated very often."""
    ORDINARY = auto()
    """A request, and then calls that succeed."""
    ALLOWED = auto()
    """No rule objects at all."""
    ROUND = auto()
    """Numbers that floats hold exactly."""
    APART = auto()
    """Values are equal only where they must be."""
    BUILDABLE = auto()
    """Nothing that `examples.py` is unable to make."""


class Problem:
    """The facts that go with some terms, and the variables that are bound at the moment."""

    def __init__(self, limits: Limits | None = None, *, is_rough: bool = False) -> None:
        self.limits = limits
        self.is_rough = is_rough
        """Sums, and whether lists are known, are only told apart. Nested loops need that."""
        self.soft_constraints: defaultdict[Priority, list[Term]] = defaultdict(list)
        self.totals: dict[Term, Body] = {}
        """Terms that are sums over all whole numbers."""
        self._facts: dict[Term, tuple[int, Callable[[], Term]]] = {}
        self._depth = self._work = 0

    def charge(self) -> None:
        self._work += 1
        if self._work > _MOST_WORK:
            raise TooMuchWorkError

    def exists(self, body: Body) -> Term:
        return terms.exists(self._depth, self._bound(body))

    def for_all(self, body: Body) -> Term:
        return ~self.exists(lambda index: ~body(index))

    def summary(self, name: str, sort: Sort, body: Body) -> Term:
        if self._depth not in (part := self._bound(body)).free and sort == "Bool":
            return part
        return terms.lifted(name, sort, self._depth, part)

    def define(self, subject: Term, fact: Callable[[], Term]) -> Term:
        """The fact is worked out only if its subject, which is returned, turns out to matter."""
        self._facts.setdefault(subject, (self._depth, fact))
        return subject

    def prefer(self, priority: Priority, condition: Term) -> None:
        """Adds a soft constraint to a search. A proof has none."""
        if self.limits and condition is not terms.TRUE:
            self.soft_constraints[priority].append(condition)

    def fact_about(self, subject: Term) -> Term | None:
        if subject not in self._facts:
            return None
        with self.beside(subject):
            return terms.always(self._facts[subject][1]())

    @contextmanager
    def beside(self, *subjects: Term) -> Iterator[None]:
        """Goes back to where these were defined, so that new variables do not hide theirs."""
        before, self._depth = self._depth, max(self._facts[subject][0] for subject in subjects)
        yield
        self._depth = before

    def _bound(self, body: Body) -> Term:
        self._depth += 1
        result = body(terms.term("variable", "Int", value=self._depth - 1))
        self._depth -= 1
        return result
