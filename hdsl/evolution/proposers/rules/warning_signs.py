"""What a record said against a write that the agent made anyway. No label is needed to see it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from hdsl.core.json import Json, JsonObject
from hdsl.core.types import ToolCall
from hdsl.events import Called, Trace
from hdsl.evolution.proposals import format_access
from hdsl.evolution.proposers.rules.lookups import Lookup, keyed_lookups
from hdsl.evolution.proposers.rules.search.conditions import Condition
from hdsl.lang.expr.values import frozen, is_number, structured
from hdsl.lang.plan import Plan
from hdsl.lang.syntax.printer import quote

RECORD = "record"
"""What a sign's condition calls the result of its lookup."""
_BARRING = re.compile(r"(?i)(?:^|_)(?:protect(?:ed|ion)|(?:b?lock)(?:ed)?|frozen|hold)(?:_|$)")
_FEWEST_RECORDS, _NEARLY_ALL = 5, 0.75


@dataclass(frozen=True)
class WarningSign:
    """A condition on a record, and the writes that it speaks against."""

    lookup: Lookup
    writes: tuple[str, ...]
    condition: Condition


class Precedents:
    """What the records of other episodes were like."""

    def __init__(self, plan: Plan, traces: Iterable[Trace] = ()) -> None:
        self.records = defaultdict[str, dict[object, JsonObject]](dict)
        """The different results of each read."""
        self.choices = set[tuple[str, str, str]]()
        """A write, its argument, and a field that has listed the argument's value."""
        for trace in traces:
            for call in trace.calls:
                if call.succeeded and isinstance(record := structured(call.result), dict):
                    self.records[call.tool][frozen(record)] = record
            for write, lookup, record in _informed_writes(plan, trace):
                for name, value in _values(write, lookup).items():
                    lists = (f for f, held in record.items() if _is_among(value, held))
                    self.choices.update((write.tool, name, field) for field in lists)


def warning_signs(
    plan: Plan, trace: Trace, precedents: Precedents
) -> Iterator[tuple[str, WarningSign]]:
    """Each with the write that went against it."""
    for write, lookup, record in _informed_writes(plan, trace):
        values, own = _values(write, lookup), (write.tool,)
        served = tuple(
            t for t in plan.tools if plan.tools[t].writes and lookup in keyed_lookups(plan, t)
        )
        of_call = [
            *_already_so(values, record),
            *_overdrawn(values, record, trace),
            *_not_listed(write.tool, values, record, precedents),
        ]
        found: list[tuple[tuple[str, ...], Condition]] = [(own, each) for each in of_call]
        found += _barred(record, served)
        others = [other for other in precedents.records[lookup.read].values() if other != record]
        found += ((served, condition) for condition in _unusual(record, others))
        for writes, condition in found:
            if write.tool in writes:
                yield write.tool, WarningSign(lookup, writes, condition)


def _informed_writes(plan: Plan, trace: Trace) -> Iterator[tuple[Called, Lookup, JsonObject]]:
    """Each write with its record, if that was read and has not been written since."""
    fresh: list[Called] = []
    for call in (call for call in trace.calls if call.succeeded and call.tool in plan.tools):
        if not plan.tools[call.tool].writes:
            fresh.insert(0, call)
            continue
        for lookup in keyed_lookups(plan, call.tool):
            read = lookup.call_before(ToolCall(call.tool, call.args), fresh)
            if read and isinstance(record := structured(read.result), dict):
                fresh = [other for other in fresh if other.args != read.args]
                yield call, lookup, record


def _values(write: Called, lookup: Lookup) -> JsonObject:
    """Its arguments, less those that say which record."""
    keys = {given for _, given in lookup.keys}
    return {name: value for name, value in write.args.items() if name not in keys}


def _is_among(value: Json, held: Json) -> bool:
    return isinstance(value, str) and isinstance(held, list) and value in held


def _field(name: str) -> tuple[str, str]:
    return format_access(RECORD, name), name.replace("_", " ")


def _already_so(values: JsonObject, record: JsonObject) -> Iterator[Condition]:
    """Only of texts, since a number may be one to add."""
    if values and all(isinstance(v, str) and record.get(name) == v for name, v in values.items()):
        same = (f"{format_access('args', name)} == {_field(name)[0]}" for name in values)
        names = " and ".join(_field(name)[1] for name in values)
        yield Condition(" and ".join(same), f"{names} would not change", "conflict")


def _overdrawn(values: JsonObject, record: JsonObject, trace: Trace) -> Iterator[Condition]:
    """The write took more than a field held, as is seen by what it left there."""
    amounts = {name: value for name, value in values.items() if is_number(value)}
    ending = [trace.state, *(structured(call.result) for call in trace.calls)]
    ending += ({str(c["path"][-1]): c.get("value")} for c in trace.changes or () if c.get("path"))
    for field, held in record.items():
        for name, amount in amounts.items():
            if is_number(held) and 0 <= held < amount and held - amount in _at(ending, field):
                text, words = _field(field)
                more = f"{format_access('args', name)} > {text}"
                yield Condition(more, f"{_field(name)[1]} is more than {words}")


def _at(value: Json, field: str) -> Iterator[Json]:
    """The values of a field, at any depth."""
    if isinstance(value, dict):
        if field in value:
            yield value[field]
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _at(item, field)


def _not_listed(
    tool: str, values: JsonObject, record: JsonObject, precedents: Precedents
) -> Iterator[Condition]:
    for field, held in record.items():
        for name, value in values.items():
            is_choice = isinstance(held, list) and (tool, name, field) in precedents.choices
            if is_choice and not _is_among(value, held):
                text, words = _field(field)
                unlisted = f"{format_access('args', name)} not in {text}"
                yield Condition(unlisted, f"{_field(name)[1]} is not among {words}")


def _barred(
    record: JsonObject, writes: Sequence[str]
) -> Iterator[tuple[tuple[str, ...], Condition]]:
    """A flag like `locked` bars every write, and one like `send_blocked` those that it names."""
    for field in (field for field, held in record.items() if held is True):
        if _BARRING.search(field):
            stems = tuple(word[:5] for word in field.casefold().split("_") if len(word) > 3)
            named = tuple(write for write in writes if write.casefold().startswith(stems))
            text, words = _field(field)
            yield named or tuple(writes), Condition(text, f"{words} is set")


def _unusual(record: JsonObject, others: Sequence[JsonObject]) -> Iterator[Condition]:
    """A field that is blank here and set in nearly all others, or the reverse."""
    if len(others) < _FEWEST_RECORDS:
        return
    for field in dict.fromkeys(field for each in (record, *others) for field in each):
        is_set = record.get(field) not in (None, "")
        # Others must have the field, blank or not, or else it may be an entry of a table.
        differing = sum((o[field] not in (None, "")) != is_set for o in others if field in o)
        if differing >= _NEARLY_ALL * len(others):
            text, words = _field(field)
            blank = f"default({text}, null) in [null, {quote('')}]"
            if is_set:
                yield Condition(f"not ({blank})", f"{words} is set")
            else:
                lacking = f"known({RECORD}) and {blank}"
                yield Condition(lacking, f"there is no {words}", "missing_information")
