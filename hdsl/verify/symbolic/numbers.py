"""Arithmetic. Whole numbers are exact, and a float is the exact result, rounded.

Overflow is left out, since an evaluation that overflows makes its rule object.
"""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import permutations

from hdsl.verify.symbolic import sequences
from hdsl.verify.symbolic.problem import Priority, Problem
from hdsl.verify.symbolic.sequences import Item, Seq
from hdsl.verify.symbolic.terms import (
    FALSE,
    ONE,
    ZERO,
    Term,
    always,
    apply,
    choose,
    literal,
    real,
    same,
    term,
)
from hdsl.verify.symbolic.values import amount, is_a, is_numeric, is_whole, make, only_if, whole

_EXACT = 2**53
"""Every whole number up to this is a float."""
_LARGEST = 10**30
"""A larger factor makes ordinary numbers overflow, so nothing is claimed of it."""
_BITS = 10
_MOST_ROUNDED, _MOST_CONSTANTS = 40, 24


def calculate(problem: Problem, symbol: str, left: Term, right: Term, otherwise: Term) -> Term:
    """For numeric operands. `otherwise` stands for what is not modelled."""
    are_whole, divisor = is_whole(left) & is_whole(right), whole(right)
    if symbol in ("//", "%"):
        if divisor.op != "literal" or divisor.value == 0:
            return otherwise
        sign, size = (1 if divisor.value > 0 else -1), literal(abs(divisor.value))
        floor = term("div", "Int", whole(left) * sign, size)
        result = floor if symbol == "//" else whole(left) - floor * divisor
        return choose(are_whole, make("integer", result), otherwise)
    if symbol == "**":
        return otherwise
    a, b = (
        choose(are_whole & literal(symbol == "/"), amount(v), _as_float(problem, v))
        for v in (left, right)
    )
    inexact = make("float", _rounded(problem, _exactly(problem, symbol, a, b)))
    if symbol == "/":
        return only_if(~same(amount(right), 0), inexact)
    if are_whole is FALSE:
        return inexact
    return choose(
        are_whole, make("integer", _exactly(problem, symbol, whole(left), divisor)), inexact
    )


def negated(value: Term) -> Term:
    return choose(is_whole(value), make("integer", -whole(value)), make("float", -amount(value)))


def as_number(value: Term) -> Term:
    return choose(is_a(value, "boolean"), make("integer", whole(value)), value)


def add_up(problem: Problem, seq: Seq) -> Term:
    """From left to right."""
    result = make("integer", 0)
    for part in seq:
        if isinstance(part, Item):
            added = part.value
            if part.times is not ONE:
                added = calculate(problem, "*", added, make("integer", part.times), added)
            result = choose(part.present, calculate(problem, "+", result, added, added), result)
        else:
            result = _add_segment(problem, result, [part])
    return only_if(sequences.roughly_every(problem, seq, is_numeric), result)


def _add_segment(problem: Problem, start: Term, segment: Seq) -> Term:
    exact = whole(start) + sequences.total(problem, segment, lambda item: whole(item.value))
    inexact = apply("sum", "Real", start, sequences.identity(problem, segment))

    def sign() -> Term:
        none_below = sequences.roughly_every(problem, segment, lambda value: amount(value) >= 0)
        return (none_below & (amount(start) >= 0)).implies(inexact >= 0)

    are_whole = is_whole(start) & sequences.roughly_every(problem, segment, is_whole)
    result = choose(are_whole, make("integer", exact), make("float", problem.define(inexact, sign)))
    return choose(sequences.roughly_every(problem, segment, lambda _: FALSE), start, result)


def _exactly(problem: Problem, symbol: str, left: Term, right: Term) -> Term:
    if symbol in "+-":
        return left + right if symbol == "+" else left - right
    if symbol == "*":
        return product(problem, left, right)
    if _is_factor(right) and right.value != 0:
        return left * (1 / Fraction(right.value))
    quotient = apply("quotient", "Real", left, right)
    is_exact = same(right, 0) | same(product(problem, quotient, right), left)
    problem.prefer(Priority.BUILDABLE, is_exact)
    return quotient


def _is_factor(number: Term) -> bool:
    is_literal = number.op == "literal"
    return is_literal and (number.value == 0 or 1 / _LARGEST < abs(number.value) < _LARGEST)


def product(problem: Problem, left: Term, right: Term) -> Term:
    """The solver gets nothing nonlinear, on which it does not keep to its limit of work."""
    if _is_factor(left) or _is_factor(right):
        return right * left if _is_factor(left) else left * right
    result = apply("product", left.sort, left, right)

    def is_small_multiple(of: Term, factor: Term) -> Term:
        bits = [(apply(("bit", n), "Bool", factor), 2**n) for n in range(_BITS)]
        spelt = sum((choose(bit, worth, 0) for bit, worth in bits), start=ZERO)
        multiple = sum((choose(bit, of * worth, 0) for bit, worth in bits), start=ZERO)
        return same(factor, spelt) & same(result, multiple)

    def facts() -> Term:
        if problem.limits:
            is_small = is_small_multiple(left, right) | is_small_multiple(right, left)
            problem.prefer(Priority.BUILDABLE, is_small)
        is_positive = ((left >= 0) & (right >= 0)).implies(result >= 0)
        return same(result, apply("product", left.sort, right, left)) & is_positive

    return problem.define(result, facts)


def _rounded(problem: Problem, exact: Term) -> Term:
    if exact.op == "literal" and abs(exact.value) < _LARGEST:
        return literal(Fraction(float(exact.value)))
    return exact if problem.limits else apply("round", "Real", real(exact))


def _as_float(problem: Problem, value: Term) -> Term:
    exact = amount(value)
    if problem.limits or exact.op == "literal":
        return _rounded(problem, exact)
    converted = apply("as float", "Real", value)
    is_exact = is_a(value, "float") | ((exact <= _EXACT) & (exact >= -_EXACT))
    rounded = same(converted, _rounded(problem, exact))
    return problem.define(converted, lambda: rounded & is_exact.implies(same(converted, exact)))


def rounding_lemmas(used: Sequence[Term]) -> Iterator[Term]:
    """Rounding keeps order, and is known exactly around each constant."""
    rounded = [t for t in used if t.op == "apply" and t.value == "round"][:_MOST_ROUNDED]
    numbers = (t.value for t in used if t.op == "literal" and t.sort == "Real")
    constants = [*dict.fromkeys(float(n) for n in numbers if abs(n) < _EXACT)][:_MOST_CONSTANTS]
    for low, high in permutations(rounded, 2):
        yield always((low.args[0] <= high.args[0]).implies(low <= high))
    for result in rounded:
        for constant in constants:
            yield from map(always, _around(constant, result.args[0], result))


def _around(constant: float, exact: Term, result: Term) -> Iterator[Term]:
    if constant == 0:  # Its neighbours have a thousand digits, which slow the solver down.
        yield (exact <= 0).implies(result <= 0) & (exact >= 0).implies(result >= 0)
        return
    for direction in (-math.inf, math.inf):
        low, high = sorted(map(Fraction, (constant, math.nextafter(constant, direction))))
        middle = (low + high) / 2
        goes_down = exact <= middle if float(middle) == low else exact < middle
        yield choose(goes_down, result <= low, result >= high)
    size, error = abs(Fraction(constant)), Fraction(math.ulp(constant)) / 2
    is_close = (result - exact <= error) & (exact - result <= error)
    yield ((exact <= size) & (exact >= -size)).implies(is_close)
