"""The evaluator again, on terms. It must give what `lang/expr/evaluator.py` gives, or say less."""

import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise

from hdsl.lang.syntax import expressions as ex
from hdsl.verify.symbolic import functions, numbers, sequences
from hdsl.verify.symbolic.history import SymbolicHistory
from hdsl.verify.symbolic.problem import Priority
from hdsl.verify.symbolic.sequences import Item, Seq
from hdsl.verify.symbolic.terms import FALSE, TRUE, ZERO, Term, all_of, any_of, apply, choose
from hdsl.verify.symbolic.values import (
    UNKNOWN,
    amount,
    constant,
    constant_of,
    holds,
    is_a,
    is_constant,
    is_known,
    is_number,
    is_numeric,
    is_whole,
    make,
    only_if,
    payload,
    three_valued,
    whole,
)

Bound = Mapping[str, Term]

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPPOSITES = {"!=": "==", "not in": "in"}


class Encoder:
    """Turns expressions into terms, at one moment of a conversation."""

    def __init__(self, history: SymbolicHistory, names: Bound, *, is_before: bool) -> None:
        """`is_before` is whether the next move is being judged, and not what has just happened."""
        self.history, self._names, self._is_before = history, names, is_before
        self._problem, self._containers = history.world.problem, history.world.containers

    def value(self, node: ex.Expr, bound: Bound) -> Term:
        self._problem.charge()

        def each(*nodes: ex.Expr) -> list[Term]:
            return [self.value(part, bound) for part in nodes]

        match node:
            case ex.Constant(scalar):
                return constant(scalar)
            case ex.Name(name):
                return bound[name] if name in bound else self._variable(name)
            case ex.Attribute(owner, name):
                return self._index(self.value(owner, bound), constant(name))
            case ex.Index(owner, key):
                return self._index(*each(owner, key))
            case ex.Slice(owner, start, stop, step):
                bounds = (part or ex.Constant(None) for part in (start, stop, step))
                return self._slice(*each(owner, *bounds))
            case ex.ListOf(items):
                return self._containers.list_of([Item(TRUE, item) for item in each(*items)])
            case ex.ObjectOf(entries):
                return self._object(
                    each(*(e.key for e in entries)), each(*(e.value for e in entries))
                )
            case ex.Template(parts):
                shown = [part for part in parts if isinstance(part, ex.Placeholder)]
                blank = (p if isinstance(p, str) else (p.conversion, p.spec) for p in parts)
                return make(
                    "text", apply(("f-string", *blank), "Text", *each(*(p.value for p in shown)))
                )
            case ex.Unary(sign, operand):
                return _unary(sign, self.value(operand, bound))
            case ex.Binary(left, symbol, right):
                return self._arithmetic(symbol, *each(left, right))
            case ex.Logic(word, operands):
                return connect(word, each(*operands))
            case ex.Comparison(operands, symbols):
                links = zip(symbols, pairwise(each(*operands)), strict=True)
                return connect("and", [self._compare(symbol, *pair) for symbol, pair in links])
            case ex.Conditional(then, condition, otherwise):
                test, first, second = each(condition, then, otherwise)
                return choose(holds(test), first, only_if(holds(test, False), second))
            case ex.Call():
                return functions.call(self.history, node, lambda part: self.value(part, bound))
            case ex.Comprehension(element, clauses):
                is_decided, elements = self._loop(element, clauses, bound)
                return only_if(is_decided, self._containers.list_of(elements))
        raise TypeError(f"{type(node).__name__} is not an expression")

    def _variable(self, name: str) -> Term:
        read: dict[str, Callable[[], Term]] = {
            "request": lambda: self.history.user_message(last=False),
            "user_said": lambda: self.history.user_message(last=True),
            "messages": self.history.dialogue,
            "context": self.history.world.context,
            "turn": self._turn,
            "now": self._now,
        }
        return read[name]() if name in read else self._names.get(name, UNKNOWN)

    def _turn(self) -> Term:
        if self._problem.limits:
            turn = self.history.moves() + int(self._is_before)
            return make("integer", choose(turn < 1, 1, turn))
        turn = apply(("turn", self._is_before), "Int", self.history.length)
        return make("integer", self._problem.define(turn, lambda: turn >= 1))

    def _now(self) -> Term:
        if self._problem.limits:
            seconds = apply("now", "Int")
            self._problem.prefer(Priority.BUILDABLE, functions.is_a_date(seconds))
            return make("integer", seconds)
        name = "now, before" if self._is_before else "now, after"
        return self.history.world.given(name, self.history.length, fact=is_number)

    def _index(self, owner: Term, key: Term) -> Term:
        found = UNKNOWN
        if (is_name := is_a(key, "text")) is not FALSE:
            found = only_if(is_name, self._containers.field(owner, payload(key, "text")))
        if (is_place := is_whole(key) & is_a(owner, "list", "text")) is not FALSE:
            found = choose(is_place, self._containers.at(owner, whole(key)), found)
        return found

    def _slice(self, owner: Term, start: Term, stop: Term, step: Term) -> Term:
        otherwise = _not_modelled("slice", owner, start, stop, step)
        are_plain = all_of(is_a(bound, "integer", "null") for bound in (start, stop))
        if (is_plain := is_a(owner, "list") & are_plain & is_a(step, "null")) is FALSE:
            return otherwise
        self._problem.prefer(Priority.BUILDABLE, ~is_a(owner, "text"))
        first = choose(is_a(start, "null"), ZERO, whole(start))
        past = choose(is_a(stop, "null"), self._containers.length(owner), whole(stop))
        sliced = self._containers.sliced(owner, first, past)
        return choose(is_plain, sliced, only_if(is_a(owner, "list", "text") & ~is_plain, otherwise))

    def _object(self, keys: list[Term], fields: list[Term]) -> Term:
        if not all(is_constant(key) and key.value == "text" for key in keys):
            return _not_modelled("object", *keys, *fields)
        named = dict(zip((str(constant_of(key)) for key in keys), fields, strict=True))
        return only_if(all_of(map(is_known, fields)), self._containers.object_of(named))

    def _arithmetic(self, symbol: str, left: Term, right: Term) -> Term:
        containers, otherwise = self._containers, _not_modelled(symbol, left, right)
        are_texts, are_lists = (is_a(left, kind) & is_a(right, kind) for kind in ("text", "list"))
        found = UNKNOWN
        if symbol == "+":
            joined = apply("joined", "Text", payload(left, "text"), payload(right, "text"))
            found = only_if(are_texts, make("text", joined))
            if are_lists is not FALSE:
                both = containers.list_of([*containers.items(left), *containers.items(right)])
                found = choose(are_lists, both, found)
        elif symbol == "*":
            for repeated, times in ((left, right), (right, left)):
                is_repeated = is_a(repeated, "text", "list") & is_whole(times)
                self._problem.prefer(Priority.BUILDABLE, ~is_repeated)
                found = choose(is_repeated & is_a(otherwise, "text", "list"), otherwise, found)
        if (are_numeric := is_numeric(left) & is_numeric(right)) is FALSE:
            return found
        return choose(
            are_numeric, numbers.calculate(self._problem, symbol, left, right, otherwise), found
        )

    def _compare(self, symbol: str, left: Term, right: Term) -> Term:
        if symbol in _OPPOSITES:
            return _unary("not", self._compare(_OPPOSITES[symbol], left, right))
        if (are_known := is_known(left) & is_known(right)) is FALSE:
            return UNKNOWN
        if symbol == "==":
            return only_if(are_known, make("boolean", self._containers.equal(left, right)))
        if symbol == "in":
            return only_if(are_known, self._containers.contains(right, left))
        order = _ORDERS[symbol]
        are_texts, are_lists = (is_a(left, kind) & is_a(right, kind) for kind in ("text", "list"))
        self._problem.prefer(Priority.BUILDABLE, ~are_lists)
        self._problem.prefer(Priority.PLAIN, ~are_texts)
        of_lists = apply(symbol, "Value", left, right)
        of_texts = make("boolean", order(payload(left, "text"), payload(right, "text")))
        found = choose(
            are_texts, of_texts, only_if(are_lists & is_a(of_lists, "boolean"), of_lists)
        )
        of_numbers = make("boolean", order(amount(left), amount(right)))
        return choose(is_numeric(left) & is_numeric(right), of_numbers, found)

    def _loop(
        self, element: ex.Expr, clauses: Sequence[ex.Clause], bound: Bound
    ) -> tuple[Term, Seq]:
        """Whether it is known which elements a comprehension has, and those."""
        if not clauses:
            return TRUE, [Item(TRUE, self.value(element, bound))]
        over = self.value((clause := clauses[0]).over, bound)

        @cache
        def for_each(value: Term) -> tuple[Term, Seq]:
            inner = {**bound, clause.variable: value}
            kept = connect("and", [self.value(test, inner) for test in clause.filters])
            is_decided, items = self._loop(element, clauses[1:], inner)
            is_kept = holds(kept)
            is_settled = holds(kept, False) | (is_kept & is_decided)
            return is_settled, sequences.where(items, lambda _: is_kept)

        def from_item(outer: Item) -> Seq:
            def placed(inner: Item) -> Seq:
                times = numbers.product(self._problem, outer.times, inner.times)
                return [replace(inner, present=outer.present & inner.present, times=times)]

            return sequences.flat_map(for_each(outer.value)[1], placed)

        source = self._containers.items(over)
        has_items = self._containers.has_items(over) | is_a(over, "text", "object")
        are_decided = sequences.every(self._problem, source, lambda value: for_each(value)[0])
        return has_items & are_decided, sequences.flat_map(source, from_item)


def connect(word: str, parts: Sequence[Term]) -> Term:
    join, dual = (all_of, any_of) if word == "and" else (any_of, all_of)
    return three_valued(join(map(holds, parts)), dual(holds(part, False) for part in parts))


def _unary(sign: str, value: Term) -> Term:
    if sign == "not":
        return three_valued(holds(value, False), holds(value))
    return only_if(
        is_numeric(value), numbers.negated(value) if sign == "-" else numbers.as_number(value)
    )


def _not_modelled(name: Hashable, *operands: Term) -> Term:
    return only_if(all_of(map(is_known, operands)), apply(name, "Value", *operands))
