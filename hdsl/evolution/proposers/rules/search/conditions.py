"""The conditions that each type of value allows, apart from comparisons of numbers."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations, permutations

from hdsl.core.json import Json
from hdsl.core.types import Reason
from hdsl.evolution.proposals import format_access
from hdsl.evolution.proposers.rules.search.features import (
    Column,
    Columns,
    Feature,
    is_id,
    recurring,
)
from hdsl.evolution.proposers.rules.search.phrasing import as_clause, compared_with, one_of
from hdsl.evolution.proposers.rules.search.terms import is_date
from hdsl.lang.syntax import expressions as ex
from hdsl.lang.syntax.parser import parse_expression
from hdsl.lang.syntax.printer import one_line, quote

_MOST_CATEGORIES = 20
_LONGEST_CATEGORY = 40
_UNNAMED_WORDS = {"a", "are", "is", "the", "there"}
_ORDER_IN_TIME = {">": "is after", ">=": "is not before"}


@dataclass(frozen=True)
class Condition:
    """An expression that a rule might test, with its wording and its abstention reason."""

    text: str
    words: str
    """The same in plain words, for a rule's name."""
    reason: Reason = "precondition"
    prior_cost: int = 0
    """Of two that fit equally, the one that claims less about unseen values is safer."""
    freedom: int = 0
    """How many of its parts could be tuned to fit, such as a threshold or an `and`."""
    phrased: str | None = None
    """How a message says it, where `words` with an article would read badly."""

    @property
    def clause(self) -> str:
        """For a message, as in "I cannot do this, because …"."""
        return self.phrased or as_clause(self.words)

    @property
    def name(self) -> str:
        return " ".join(word for word in self.words.split() if word not in _UNNAMED_WORDS)


def on_facts(columns: Columns) -> Iterator[Condition]:
    """Conditions on results and the context, and on how the arguments compare with them."""
    given = {value for t, c in columns.items() if t.origin == "args" for _, value in c.holding(str)}
    for term, column in columns.items():
        if term.origin != "args":
            if not term.is_derived:
                yield from (*_presence(term, column), *_sizes(term, column))
            # One whose values are all arguments of the calls says which record it is.
            if not (texts := _texts(column)) or not texts <= given or column.holding(list):
                yield from _categories(term, column)
            yield from _members(term, column)
    yield from _in_time(columns)
    yield from _agreements(columns)


def on_arguments(columns: Columns) -> Iterator[Condition]:
    """Constants in arguments fit almost anything, so these cost more."""
    for term, column in columns.items():
        if term.origin == "args":
            blanks = () if term.is_derived else _presence(term, column)
            for each in (*_categories(term, column), *_members(term, column), *blanks):
                yield replace(each, prior_cost=each.prior_cost + 4, freedom=1)


def conjunction(first: Condition, second: Condition) -> Condition:
    terms = (t for each in (first, second) for t in ex.operands(parse_expression(each.text), "and"))
    text, words = one_line(ex.Logic("and", tuple(terms))), f"{first.words} and {second.words}"
    prior_cost, freedom = first.prior_cost + second.prior_cost, 1 + first.freedom + second.freedom
    clause = f"{first.clause} and {second.clause}"
    return Condition(text, words, first.reason, prior_cost, freedom, clause)


def size_of(text: str) -> int:
    return len(_nodes(text))


@lru_cache(maxsize=4096)
def _nodes(text: str) -> list[ex.Node]:
    return list(ex.walk(parse_expression(text)))


def cost_of(condition: Condition, lets: Mapping[str, str]) -> tuple[int, dict[str, str]]:
    """Its size plus its prior cost, and the `let`s that it needs."""
    nodes = _nodes(condition.text)
    used = {name: text for name, text in lets.items() if ex.Name(name) in nodes}
    return len(nodes) + len(used) + condition.prior_cost, used


def on_errors(errors: Iterable[str], text_arguments: Iterable[str]) -> Iterator[Condition]:
    def failed(also: str, how: str, cost: int) -> Condition:
        return Condition(f"error != null{also}", f"the call failed{how}", "tool_failure", cost)

    yield failed("", "", 0)
    for kind in {error.partition(":")[0] for error in errors if re.match(r"[A-Za-z]+:", error)}:
        yield failed(f" and startswith(error, {quote(kind)})", f" with {kind}", 1)
    for name in text_arguments:
        yield failed(f" and mentioned({format_access('args', name)})", "", 2)
    for tries in (2, 3):
        yield failed(f" and len(attempts(tool)) >= {tries}", f" {tries} times", tries)


def _presence(term: Feature, column: Column) -> Iterator[Condition]:
    lacking = f"there is no {term.words}"
    if term.owner and term.key and not term.key.startswith("args"):
        yield Condition(f"{term.key} not in {term.owner.text}", lacking, "missing_information")
    for blank, literal in ((None, "null"), ("", '""')):
        if any(value == blank for _, value in column.values):
            yield Condition(f"{term.text} == {literal}", lacking, "missing_information")
    if term.owner:
        absent = f"default({term.text}, null) == null and known({term.owner.text})"
        yield Condition(absent, lacking, "missing_information", 1)
        if column.holding(type(None)):
            yield Condition(f"{term.text} != null", f"{term.words} is set", prior_cost=1)
        yield Condition(f"known({term.text})", f"{term.words} is set", prior_cost=3)


def _categories(term: Feature, column: Column) -> Iterator[Condition]:
    text, words = term.text, term.words
    if column.holding(bool):
        yield Condition(text, f"{words} is set")
        yield Condition(f"not {text}", f"{words} is not set")
    common = _common(column)
    for value in common:
        yield Condition(f"{text} == {quote(value)}", f"{words} is {value}")
        yield Condition(f"{text} != {quote(value)}", f"{words} is not {value}", prior_cost=2)
    levels = recurring(column.holding(int))
    if not term.is_derived and not is_id("", words) and len(levels) <= 8:
        for level in levels:
            yield Condition(f"{text} == {level}", f"{words} is {level}", prior_cost=6, freedom=1)
    for a, b in combinations(common[:8], 2):
        yield Condition(f"{text} in [{quote(a)}, {quote(b)}]", f"{words} is {a} or {b}")


def _common(column: Column) -> list[str]:
    usual = () if is_date(column) else recurring(column.holding(str))
    return sorted([v for v in usual if 0 < len(v) <= _LONGEST_CATEGORY][:_MOST_CATEGORIES])


def _sizes(term: Feature, column: Column) -> Iterator[Condition]:
    if column.holding(int, float) and not is_id("", term.words):
        yield Condition(f"{term.text} <= 0", f"{term.words} is used up")
        yield Condition(f"{term.text} < 0", f"{term.words} is negative", prior_cost=1)
        yield Condition(f"{term.text} > 0", f"{term.words} is above zero", prior_cost=1)
    if column.holding(list):
        size = f"len({term.text})"
        yield Condition(f"{size} == 0", f"there is no {term.words}", "missing_information")
        yield Condition(f"{size} > 0", f"{term.words} is not empty", prior_cost=3)
        yield Condition(f"{size} > 1", f"{term.words} has several entries", "ambiguous", 3)
    if is_date(column):
        yield Condition(f"time({term.text}) < now", f"{term.words} has passed")
        yield Condition(f"time({term.text}) > now", f"{term.words} is still to come")


def _members(term: Feature, column: Column) -> Iterator[Condition]:
    for value in _common(items := column.items()):
        quoted = quote(value)
        yield Condition(f"{quoted} in {term.text}", f"{term.words} has {value}")
        yield Condition(f"{quoted} not in {term.text}", f"{term.words} lacks {value}", prior_cost=3)
    for key, values in items.fields().items():
        inner = Feature(format_access("item", key), term.origin, key.replace("_", " "))
        for each in _categories(inner, values):
            text = f"any({each.text} for item in {term.text})"
            yield Condition(
                text,
                f"in {term.words}, {each.words}",
                prior_cost=each.prior_cost,
                freedom=each.freedom,
            )


def _in_time(columns: Columns) -> Iterator[Condition]:
    for left, right in permutations((t for t, column in columns.items() if is_date(column)), 2):
        for symbol, wording in _ORDER_IN_TIME.items():
            words = f"{left.words} {wording} {right.words}"
            cost = (symbol == ">=") + (left.origin == right.origin)
            freedom = left.origin == right.origin == "args"
            clause = f"{as_clause(left.words)} {wording} {compared_with(right.words, left.words)}"
            text = f"{left.text} {symbol} {right.text}"
            yield Condition(text, words, "conflict", cost, freedom, clause)


def _agreements(columns: Columns) -> Iterator[Condition]:
    """Compares what was read with a value from elsewhere, if the two have ever been equal."""
    columns = {term: column for term, column in columns.items() if not term.is_derived}
    facts = [(term, _texts(column)) for term, column in columns.items() if term.origin == "result"]
    for given, column in columns.items():
        reason: Reason = "permission" if given.origin == "context" else "conflict"
        asked = {value for _, value in column.holding(str, int)}
        for fact in (fact for fact, values in facts if values & asked and fact != given):
            forms = {"in": "is among", "not in": "is not among"}
            if not columns[fact].holding(list, dict):
                forms = {"==": "is the same as", "!=": "differs from"}
            for symbol, wording in forms.items():
                recorded = "the one on record" if fact.words == given.words else fact.words
                words = f"{given.words} {wording} {recorded}"
                other = f"{wording} {compared_with(fact.words, given.words)}"
                if symbol.endswith("in"):
                    other = f"{wording.removesuffix(' among')} {one_of(fact.words)}"
                text, cost = f"{given.text} {symbol} {fact.text}", 2 * (fact.root == given.root)
                yield Condition(
                    text, words, reason, cost, phrased=f"{as_clause(given.words)} {other}"
                )


def _texts(column: Column) -> set[Json]:
    inside = (item for _, whole in column.holding(list, dict) for item in whole)
    values = (*inside, *(value for _, value in column.values))
    return {value for value in values if type(value) in (str, int)}
