"""The values that a rule could look at, each with the expression that reaches it."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from hdsl.core.json import Json, JsonObject
from hdsl.evolution.proposals import EditBuilder, format_access
from hdsl.lang.expr.scope import Scope
from hdsl.lang.expr.values import Unknown
from hdsl.lang.syntax.printer import quote

DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DEEPEST = 4
_WIDEST = 40
_FEWEST_GROUPS = 2
"""A value that fewer groups have shown is a one-off."""
_MOST_CATEGORIES = 6

Row = tuple[str, Scope]
"""A point at which a rule could be judged, after the group that it belongs to."""
Kind = TypeVar("Kind", bound=Hashable)


@dataclass(frozen=True)
class Feature:
    """An expression for one value that a rule could read, such as `account.balance`."""

    text: str
    origin: Literal["args", "result", "context", "history"]
    words: str
    """What to call it in a sentence."""
    owner: "Feature | None" = None
    key: str | None = None
    """The expression for its key within `owner`."""
    is_derived: bool = False
    """It is worked out by a function, and not just read."""

    @property
    def root(self) -> "Feature":
        return self.owner.root if self.owner else self


@dataclass
class Column:
    """A feature's value in each row that has one, with that row's group."""

    by_row: dict[int, tuple[str, Json]] = field(default_factory=dict)

    @property
    def values(self) -> Iterable[tuple[str, Json]]:
        return self.by_row.values()

    def holding(self, *kinds: type) -> list[tuple[str, Json]]:
        return [(group, value) for group, value in self.values if type(value) in kinds]

    def items(self) -> "Column":
        """Those of its lists."""
        pairs = ((group, item) for group, listed in self.holding(list) for item in listed)
        return Column(dict(enumerate(pairs)))

    def fields(self) -> dict[str, "Column"]:
        """Those of its objects."""
        found = defaultdict[str, Column](Column)
        for row, (group, value) in enumerate(self.holding(dict)):
            for key, inner in list(value.items())[:_WIDEST]:
                found[key].by_row[row] = group, inner
        return dict(list(found.items())[:_WIDEST])


Columns = Mapping[Feature, Column]


def tabulate(builder: EditBuilder, lets: Mapping[str, str], rows: Sequence[Row]) -> Columns:
    """Every field that a rule with these `let`s could read."""
    roots = [Feature("args", "args", "the call"), Feature("context", "context", "the context")]
    roots += [Feature(name, "result", name.replace("_", " ")) for name in (*lets, "result")]
    formulas = {root: builder.formula(root.text, lets) for root in roots}
    columns: defaultdict[Feature, Column] = defaultdict(Column)
    for row, (group, scope) in enumerate(rows):
        for root, formula in formulas.items():
            if root.text == "result" and "result" not in scope.names:
                continue
            if not isinstance(whole := formula.value(scope), Unknown):
                for term, value in _parts(root, whole, scope.names["args"], 0):
                    columns[term].by_row[row] = group, value
    return _without_entries_of_tables(columns)


def _parts(
    term: Feature, value: Json, args: JsonObject, depth: int
) -> Iterator[tuple[Feature, Json]]:
    yield term, value
    if not isinstance(value, dict) or depth == _DEEPEST:
        return
    for key, item in list(value.items())[:_WIDEST]:
        # A key that the call itself names is reached through that argument, never by its value.
        naming = next((name for name, given in args.items() if given == key), None)
        if naming and term.origin != "args":
            index = format_access("args", naming)
            inner = Feature(f"{term.text}[{index}]", term.origin, term.words, term, index)
        else:
            words = key.replace("_", " ")
            inner = Feature(format_access(term.text, key), term.origin, words, term, quote(key))
        yield from _parts(inner, item, args, depth + 1)


def _without_entries_of_tables(columns: Columns) -> Columns:
    """A key that looks like an id is a field only if it recurs as a category would."""
    keys = defaultdict[Feature, list[tuple[str, Feature]]](list)
    for term, column in columns.items():
        if term.owner:
            keys[term.owner] += ((group, term) for group, _ in column.values)
    fields = {term for listed in keys.values() for term in recurring(listed)}
    kept: dict[Feature, Column] = {}
    for term, column in columns.items():
        is_entry = term.owner and term.owner.owner and is_id(term.words, "") and term not in fields
        if not term.owner or (term.owner in kept and not is_entry):
            kept[term] = column
    return kept


def recurring(values: Iterable[tuple[str, Kind]]) -> list[Kind]:
    """The categories among some values, the commonest first. An id seldom leaves its group."""
    groups = defaultdict(set)
    for group, value in values:
        groups[value].add(group)
    singles = sum(len(seen) < _FEWEST_GROUPS for seen in groups.values())
    fewest = _FEWEST_GROUPS
    if len(groups) > _MOST_CATEGORIES and singles > len(groups) / 2:
        fewest = 1 + len(set().union(*groups.values())) // 2  # Among ids, only the usual one.
    usual = (value for value, seen in groups.items() if len(seen) >= fewest)
    return sorted(usual, key=lambda value: -len(groups[value]))


def is_id_argument(name: str, value: Json) -> bool:
    """A date is left out, since it is worked out as often as it is copied."""
    is_word = isinstance(value, str) and " " not in value and not DATE.match(value)
    return is_word and is_id(value, name.replace("_", " "))


def is_id(value: str, field_words: str) -> bool:
    """A guess by its look or its field, for where there is no recurrence to go by."""
    named_so = field_words.lower().split()[-1:] in (["id"], ["ids"], ["name"], ["email"], ["ref"])
    return named_so or len(value) > 40 or any(c.isdigit() or c == "@" for c in value)
