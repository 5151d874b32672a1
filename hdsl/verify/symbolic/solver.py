"""Puts a problem to Z3."""

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache
from itertools import chain, takewhile
from typing import Any, NamedTuple

import z3

from hdsl.verify.symbolic.numbers import rounding_lemmas
from hdsl.verify.symbolic.problem import Problem, TooMuchWorkError
from hdsl.verify.symbolic.sequences import total_lemmas
from hdsl.verify.symbolic.terms import FALSE, Term, all_of, same, subterms, without_quantifiers
from hdsl.verify.symbolic.texts import text_lemmas
from hdsl.verify.symbolic.values import is_a
from hdsl.verify.symbolic.z3_terms import Translation

WORK = 1_000_000
"""The solver's own count of steps, which unlike a clock gives every machine the same verdict."""
_SEARCH_WORK = 5
"""How many times that a search may take. Its steps are much quicker."""
_MANY_QUANTIFIERS = 30
_MOST_GUESSES = 2
"""Rounds in which the solver guesses where to apply a claim about all items. More seldom help."""
_MOST_FACT_TERMS = 3000
"""A proof leaves further facts out, which can only make it fail."""


class Solution(NamedTuple):
    """The value of each function's application in a search, and of its arguments."""

    values: dict[Term, Any]
    texts: dict[Fraction, str]
    """The constants, by their places. Every other place is some other text."""
    is_ordered: bool
    """Whether the order of the texts matters."""


def is_impossible(problem: Problem, goal: Term) -> bool:
    if goal is FALSE:
        return True
    # In a large goal, most quantifiers stand on both sides, and what they say does not matter.
    is_large = sum(term.op == "exists" for term in subterms([goal], set())) > _MANY_QUANTIFIERS
    if is_large and _is_unsatisfiable(without_quantifiers(goal), WORK):
        return True
    claims = _Claims(problem, goal, _MOST_FACT_TERMS)
    claims.add(total_lemmas(problem, claims.terms))
    claims.add(rounding_lemmas(claims.terms))
    return _is_unsatisfiable(claims.whole(), WORK)


def solve(problem: Problem, goal: Term) -> Solution | None:
    """With as many of the soft constraints as can be met. Raises `TooMuchWorkError`."""
    if goal is FALSE:
        return None
    whole = _Claims(problem, goal, math.inf).whole()
    soft = tuple(all_of(terms) for _, terms in sorted(problem.soft_constraints.items()))
    return _solution(whole, soft, _SEARCH_WORK * WORK)


def another(solution: Solution) -> Term:
    """That some value is of another kind than it was, or some test goes the other way."""
    applied = [(term, value) for term, value in solution.values.items() if term.op == "apply"]
    kinds = (is_a(term, value.kind) for term, value in applied if term.sort == "Value")
    return ~all_of([*kinds, *(same(term, value) for term, value in applied if term.sort == "Bool")])


class _Claims:
    """A goal with the facts about its terms, about the terms of those facts, and so on."""

    def __init__(self, problem: Problem, goal: Term, room: float) -> None:
        self._problem, self._claims, self._seen = problem, [goal], set[Term]()
        self.terms = list(subterms([goal], self._seen))
        self._most, self._defined = len(self.terms) + room, 0
        self.add([])

    def add(self, facts: Iterable[Term | None]) -> None:
        while True:
            for fact in takewhile(lambda _: len(self.terms) <= self._most, facts):
                if fact is not None:
                    self._claims.append(fact)
                    self.terms += subterms([fact], self._seen)
            self.terms += subterms(chain(*self._problem.soft_constraints.values()), self._seen)
            if not (fresh := self.terms[self._defined :]):
                return
            facts, self._defined = map(self._problem.fact_about, fresh), len(self.terms)

    def whole(self) -> Term:
        return all_of([*self._claims, *text_lemmas(self._problem, self.terms)])


def _solver(translation: Translation, claim: Term, work: int) -> Any:
    solver = z3.SimpleSolver(ctx=translation.context)
    solver.set("rlimit", work, "mbqi.max_iterations", _MOST_GUESSES)
    solver.add(translation.claim(claim))
    return solver


@lru_cache(maxsize=256)
def _is_unsatisfiable(claim: Term, work: int) -> bool:
    return bool(_solver(Translation([claim]), claim, work).check() == z3.unsat)


@lru_cache(maxsize=128)
def _solution(claim: Term, soft: tuple[Term, ...], work: int) -> Solution | None:
    solver = _solver(translation := Translation([claim, *soft]), claim, work)
    switches = [z3.Bool(f"soft{rank}", translation.context) for rank in range(len(soft))]
    solver.add(*map(z3.Implies, switches, map(translation.claim, soft)))
    while (outcome := solver.check(*switches)) == z3.unsat:
        if not (to_blame := {switch.get_id() for switch in solver.unsat_core()}):
            return None
        del switches[next(n for n, switch in enumerate(switches) if switch.get_id() in to_blame)]
    if outcome != z3.sat:
        raise TooMuchWorkError
    model, used = solver.model(), translation.terms
    shown = dict.fromkeys(part for t in used if t.op == "apply" for part in (t, *t.args))
    return Solution(
        {term: translation.read(model, term) for term in shown},
        {place: text for text, place in translation.places.items()},
        any(term.op in ("<", "<=") and term.args[0].sort == "Text" for term in used),
    )
