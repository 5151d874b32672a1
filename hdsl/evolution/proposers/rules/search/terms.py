"""Applies the language's functions to features, wherever the types allow it."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence

from hdsl.evolution.proposals import EditBuilder, format_access
from hdsl.evolution.proposers.rules.search.features import (
    DATE,
    Column,
    Columns,
    Feature,
    Row,
    is_id,
)
from hdsl.lang.expr.values import Unknown, frozen
from hdsl.lang.plan import Plan
from hdsl.lang.syntax.tree import format_name

_NUMERAL = re.compile(r"-?\d+\.\d+|-?[1-9]\d{0,5}|0")
_TOTALS = {"sum": "total", "max": "largest", "min": "smallest"}
_MOST_TERMS = 400


def with_terms(
    builder: EditBuilder,
    lets: Mapping[str, str],
    rows: Sequence[Row],
    fields: Columns,
    more: Iterable[Feature] = (),
) -> Columns:
    """The fields, and then terms, shortest first. One that behaves like another is dropped."""
    columns = dict(fields)
    behaviours = set(map(_behaviour, fields.values()))
    waiting = deque([*more, *(term for pair in fields.items() for term in _applied(*pair))])
    waiting += _spans(fields)
    while waiting and len(columns) < len(fields) + _MOST_TERMS:
        formula = builder.formula((term := waiting.popleft()).text, lets)
        values = ((row, group, formula.value(scope)) for row, (group, scope) in enumerate(rows))
        column = Column({row: (g, v) for row, g, v in values if not isinstance(v, Unknown)})
        if column.by_row and (behaviour := _behaviour(column)) not in behaviours:
            behaviours.add(behaviour)
            columns[term] = column
            waiting += _applied(term, column)
    return columns


def _behaviour(column: Column) -> int:
    return hash(tuple((row, frozen(value)) for row, (_, value) in column.by_row.items()))


def _applied(term: Feature, column: Column) -> Iterator[Feature]:
    def derived(text: str, words: str) -> Feature:
        return Feature(text, term.origin, words, is_derived=True)

    text, words = term.text, term.words
    if column.holding(list):
        yield derived(f"len({text})", f"the number of {words}")
        items = column.items()
        amounts = {text: words} if items.holding(int, float) and not is_id("", words) else {}
        for key, inner in items.fields().items():
            if inner.holding(int, float) and not is_id("", name := key.replace("_", " ")):
                amounts[f"{format_access('item', key)} for item in {text}"] = f"{name} in {words}"
        for listed, name in amounts.items():
            yield from (derived(f"{f}({listed})", f"the {w} {name}") for f, w in _TOTALS.items())
    if not (texts := [value for _, value in column.holding(str)]):
        return
    if is_date(column):
        yield derived(f"(now - time({text})) / 1d", f"the age of {words} in days")
    elif all(map(_NUMERAL.fullmatch, texts)) and not is_id("", words):
        yield derived(f"number({text})", words)
    elif all(value.startswith(("http://", "https://")) for value in texts):
        yield derived(f"host({text})", f"the host of {words}")
    elif all("@" in value and " " not in value for value in texts):
        yield derived(f"domain({text})", f"the domain of {words}")
    elif len(set(map(len, texts))) > _MOST_TERMS // 40:
        yield derived(f"len({text})", f"the length of {words}")


def _spans(fields: Columns) -> Iterator[Feature]:
    dates = [term for term, column in fields.items() if is_date(column)][:6]
    for place, start in enumerate(dates):
        for end in dates[place + 1 :]:
            text = f"(time({end.text}) - time({start.text})) / 1d"
            words = f"the days from {start.words} to {end.words}"
            yield Feature(text, end.origin, words, is_derived=True)


def over_history(plan: Plan, tool: str, columns: Columns) -> Iterator[Feature]:
    """Counts and totals over a tool's earlier calls: all, or those with the same argument."""
    given = {t: c for t, c in columns.items() if t.owner and t.owner.text == "args"}
    names = {t: t.text.removeprefix("args.") for t in given if t.text.startswith("args.")}
    queries = {format_name(tool): f"earlier {tool} calls"}
    for term in (term for term in names if given[term].holding(str)):
        query = f"{format_name(tool)}, {names[term]}={term.text}"
        queries[query] = f"earlier {tool} calls for this {term.words}"
    for query, words in queries.items():
        yield Feature(f"count({query})", "history", f"the number of {words}", is_derived=True)
        for term in (t for t in names if given[t].holding(int, float) and not is_id("", t.words)):
            text = f"sum(item.{term.text} for item in calls({query}))"
            yield Feature(text, "history", f"the total {term.words} of {words}", is_derived=True)
    for other in (name for name in plan.tools if name != tool):
        words = f"the number of earlier {other} calls"
        yield Feature(f"count({format_name(other)})", "history", words, is_derived=True)


def is_date(column: Column) -> bool:
    texts = column.holding(str)
    return bool(texts) and all(DATE.match(text) for _, text in texts)
