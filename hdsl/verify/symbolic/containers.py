"""What is inside lists and objects: those that a rule builds, and those that it is given."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache

from hdsl.verify.symbolic import sequences, texts
from hdsl.verify.symbolic.problem import Priority, Problem
from hdsl.verify.symbolic.sequences import Item, Segment, Seq
from hdsl.verify.symbolic.terms import (
    FALSE,
    TRUE,
    ZERO,
    Operand,
    Term,
    all_of,
    apply,
    choose,
    literal,
    same,
)
from hdsl.verify.symbolic.values import (
    UNKNOWN,
    by_cases,
    constant,
    equal,
    is_a,
    is_known,
    make,
    only_if,
    payload,
)

MOST_REPEATS = 1000
_SHORT_SLICE = 8


class Containers:
    """A built list is known by its items, and a given one by `item(list, index)` and `size(list)`.

    A given text or object has those too: its characters, and its keys."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.keys_read: dict[str, None] = {}
        self._lists: dict[Term, Seq] = {}
        self._objects: dict[Term, Mapping[str, Term]] = {}
        self.items = cache(self._items)
        self.length = cache(self._length)
        self.field = cache(self._field)
        self.equal = cache(self._equal)

    def list_of(self, seq: Seq) -> Term:
        """With an unknown item it is unknown, though `any`, `all` and `for` still see the rest."""
        self._lists[name := sequences.identity(self.problem, seq)] = seq
        is_whole = sequences.roughly_every(self.problem, seq, is_known)
        return choose(is_whole, make("list", name), make("unknown", name))

    def object_of(self, fields: Mapping[str, Term]) -> Term:
        self._objects[name := apply(("object", *fields), "Int", *fields.values())] = fields
        return make("object", name)

    def has_items(self, value: Term) -> Term:
        """Whether it is a list, or one that is unknown only in part."""

        def test(case: Term) -> Term:
            is_partial = case.op == "make" and case.value == "unknown" and bool(case.args)
            return TRUE if is_partial else is_a(case, "list")

        return by_cases(value, "has items", test)

    def _is_built(self, value: Term) -> bool:
        if "is built" not in value.derived:
            if value.op == "ite":
                is_built = any(map(self._is_built, value.args[1:]))
            else:
                is_container = value.op == "make" and value.value in ("unknown", "list", "object")
                is_built = is_container and bool(value.args)
            value.derived["is built"] = literal(is_built)
        return value.derived["is built"] is TRUE

    def _items(self, value: Term) -> Seq:
        """They mean nothing unless the value has some."""
        if not self._is_built(value):
            can_have_some = is_a(value, "text", "list", "object") is not FALSE
            return self._by_index(value) if can_have_some else []
        if value.op == "make" and value.value == "object":
            return [Item(TRUE, constant(key)) for key in self._objects[value.args[0]]]
        if value.op == "make":
            return self._lists[value.args[0]]
        test, *branches = value.args
        then, otherwise = map(self.items, branches)
        if then is otherwise or not all(self._is_built(b) or self.items(b) for b in branches):
            return then or otherwise
        return [
            *sequences.where(then, lambda _: test),
            *sequences.where(otherwise, lambda _: ~test),
        ]

    def _by_index(self, value: Term) -> Seq:
        size = self.length(value)
        if not (limits := self.problem.limits):
            return [Segment(lambda i: [Item((i >= 0) & (i < size), self._item(value, i))])]
        self.problem.prefer(Priority.BUILDABLE, ~is_a(value, "text", "object"))
        items = [Item(size > n, self._item(value, literal(n))) for n in range(limits.items)]
        if limits.repeats:
            items[-1] = replace(items[-1], times=size - (limits.items - 1))
        else:
            is_short = is_a(value, "list").implies(size <= limits.items)
            self.problem.prefer(Priority.BUILDABLE, is_short)
        return items

    def _length(self, value: Term) -> Term:
        if self._is_built(value):
            return sequences.count(self.problem, self.items(value))
        problem, size = self.problem, apply("size", "Int", value)

        def facts() -> Term:
            problem.prefer(Priority.BUILDABLE, size <= 100 * MOST_REPEATS)
            problem.prefer(Priority.PLAIN, size <= 2)
            # Naming the first item makes the solver try what is claimed of all items on it.
            return (size >= 0) & is_known(self._item(value, ZERO))

        problem.totals[size] = lambda index: choose((index >= 0) & (index < size), 1, 0)
        characters = texts.length(problem, payload(value, "text"))
        return choose(is_a(value, "text"), characters, problem.define(size, facts))

    def _item(self, owner: Term, index: Term) -> Term:
        item = apply("item", "Value", owner, index)

        def facts() -> Term:
            self.keep_apart(item, owner, "")
            if not self._is_built(owner):
                return is_known(item)
            is_among = sequences.some(self.problem, self.items(owner), lambda v: same(v, item))
            is_inside = is_a(owner, "list") & (index >= 0) & (index < self.length(owner))
            return is_known(item) & is_inside.implies(is_among)

        return self.problem.define(item, facts)

    def keep_apart(self, value: Term, owner: Term, key: Operand) -> None:
        """So that a solution is a tree, and no two places share a container by chance."""
        if self.problem.limits:
            is_below = apply("depth", "Int", value) > apply("depth", "Int", owner)
            is_owned = same(apply("owner", "Value", value), owner)
            is_placed = is_below & is_owned & same(apply("key", "Text", value), key)
            self.problem.prefer(Priority.APART, is_a(value, "list", "object").implies(is_placed))
            is_round = same(payload(value, "float") * 4, apply("quarters", "Int", value))
            self.problem.prefer(Priority.ROUND, is_a(value, "float").implies(is_round))
            self.problem.prefer(Priority.PLAIN, ~is_a(value, "float", "boolean"))

    def _field(self, owner: Term, key: Term) -> Term:
        """Unknown if the owner is no object, or lacks it."""
        if owner.op == "ite" and self._is_built(owner):
            test, then, otherwise = owner.args
            return choose(test, self.field(then, key), self.field(otherwise, key))
        if is_a(owner, "object") is FALSE:
            return UNKNOWN
        if self._is_built(owner):
            found = UNKNOWN
            for name, value in self._objects[owner.args[0]].items():
                found = choose(same(key, name), value, found)
            return found
        if key.op == "literal":
            self.keys_read[key.value] = None
        field = apply("field", "Value", owner, key)

        def facts() -> Term:
            self.keep_apart(field, owner, key)
            return is_known(field).implies(is_a(owner, "object"))

        return self.problem.define(field, facts)

    def at(self, owner: Term, index: Term) -> Term:
        """For a list or a text. A negative index counts from the end."""
        seq = self.items(owner)
        if self._is_built(owner) and index.op == "literal" and index.value in (0, -1):
            return sequences.end(self.problem, seq, UNKNOWN, last=index.value == -1)
        size = self.length(owner)
        index = choose(index < 0, index + size, index)
        if (items := sequences.finite(seq)) is None:
            return only_if((index >= 0) & (index < size), self._item(owner, index))
        found = UNKNOWN
        for place, item in _placed(items):
            is_here = item.present & (place <= index) & (index < place + item.times)
            found = choose(is_here, item.value, found)
        return found

    def sliced(self, owner: Term, start: Term, stop: Term) -> Term:
        """For a list, and bounds that may be negative."""
        size = self.length(owner)
        start, stop = (choose(bound < 0, bound + size, bound) for bound in (start, stop))
        if (items := sequences.finite(self.items(owner))) is not None:
            kept = (
                replace(i, present=i.present & (at >= start) & (at < stop))
                for at, i in _placed(items)
            )
            return self.list_of([item for item in kept if item.present is not FALSE])

        def at(index: Term) -> Seq:
            is_kept = (index >= 0) & (index < size) & (index >= start) & (index < stop)
            return [Item(is_kept, self._item(owner, index))]

        if stop.op == "literal" and stop.value <= _SHORT_SLICE:
            return self.list_of(
                [item for index in range(stop.value) for item in at(literal(index))]
            )
        return self.list_of([Segment(at)])

    def _equal(self, left: Term, right: Term) -> Term:
        are_lists = is_a(left, "list") & is_a(right, "list")
        built = (self.items(side) for side in (left, right) if self._is_built(side))
        sizes = [len(seq) for seq in built if sequences.finite(seq) is not None]
        if are_lists is FALSE or not sizes or left is right:
            # Two containers that the search tells apart may be built alike.
            if self.problem.limits:
                are_alike = are_lists | (is_a(left, "object") & is_a(right, "object"))
                are_one = same(left, right) & equal(left, right)
                self.problem.prefer(Priority.BUILDABLE, are_alike.implies(are_one))
            return equal(left, right)
        self.problem.charge()
        size, places = self.length(left), map(literal, range(min(sizes)))
        pairs = (
            (at < size).implies(self.equal(self.at(left, at), self.at(right, at))) for at in places
        )
        return choose(are_lists, same(size, self.length(right)) & all_of(pairs), equal(left, right))

    def contains(self, container: Term, member: Term) -> Term:
        """For known values. Unknown where `in` is not defined on them."""
        found, text, is_text = UNKNOWN, payload(member, "text"), is_a(member, "text")
        if (is_list := is_a(container, "list")) is not FALSE:
            among = sequences.some(
                self.problem, self.items(container), lambda v: self.equal(member, v)
            )
            found = only_if(is_list, make("boolean", among))
        if (is_key := is_a(container, "object") & ~is_a(member, "list", "object")) is not FALSE:
            has_key = is_text & is_known(self.field(container, text))
            found = choose(is_key, make("boolean", has_key), found)
        if (are_texts := is_a(container, "text") & is_text) is not FALSE:
            has_part = texts.has_part(
                self.problem, payload(container, "text"), text, texts.PartTest.ANYWHERE
            )
            found = choose(are_texts, make("boolean", has_part), found)
        return found


def _placed(items: list[Item]) -> Iterator[tuple[Term, Item]]:
    place = ZERO
    for item in items:
        yield place, item
        place += choose(item.present, item.times, 0)
