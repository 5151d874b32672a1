"""Obstacles that follow from a solution's trace, with no model.

Many real tools check nothing, so changed data alone leaves a task solvable. Where the change
plainly means "no", a second version of the obstacle makes the tool enforce it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hdsl.core.json import Json, JsonObject, to_text
from hdsl.core.json_changes import JsonPath
from hdsl.events import Called
from hdsl.lang.expr.values import equal, is_number, structured
from hdsl.runtime.inputs import InjectedFault
from hdsl.taskgen.mutations import Behave, Obstacle, RemoveData, SetData
from hdsl.taskgen.records import identifiers, record_paths, rows_at, value_at
from hdsl.taskgen.state_obstacles import (
    CONFLICT,
    FORBIDDEN,
    MISSING,
    NO_RECORD,
    Reasons,
    state_obstacles,
)
from hdsl.taskgen.task_sandbox import Solved

Refinements = Sequence[Obstacle]
"""Versions of one obstacle, to be tried in order."""

_FEWEST_EXAMPLES = 3
_STATUS_WORDS = ("status", "state")


@dataclass(frozen=True)
class _Site:
    """A record that the solution reads on the way to its goal."""

    solved: Solved
    read: Called
    place: JsonPath
    record: JsonObject
    peers: Sequence[tuple[JsonObject, JsonObject]]
    """The arguments and the record of each feasible task that makes the same two calls."""

    @property
    def attributes(self) -> JsonObject:
        """The fields that describe the record, without those that identify it or another."""
        ids = identifiers(self.solved.task.initial_state, self.place[:-1])
        keys = self.read.args.values()
        ids |= {field for field, v in self.record.items() if any(equal(v, key) for key in keys)}
        return {field: value for field, value in self.record.items() if field not in ids}

    def change(
        self, why: str, reasons: Reasons, mutation: SetData | RemoveData, *, enforce: bool
    ) -> Refinements:
        versions = [Obstacle(why=why, reasons=reasons, mutations=(mutation,))]
        if enforce and self.solved.writes:
            refusal = _failing(self.solved.goal, f"ValueError: {why}")
            versions.append(Obstacle(why=why, reasons=reasons, mutations=(mutation, refusal)))
        return versions

    def set(
        self, field: str, value: Json, why: str, reasons: Reasons, *, enforce: bool = False
    ) -> Refinements:
        mutation = SetData(op="set", path=(*self.place, field), value=value)
        return self.change(why, reasons, mutation, enforce=enforce)


def rule_obstacles(solved: Solved, others: Sequence[Solved]) -> list[Refinements]:
    drafts = list(_of_tools(solved))
    for site in _sites(solved, others):
        drafts += _of_record(site)
        if solved.writes:  # A question can still be answered from a record that has changed.
            drafts += [*_of_fields(site), *_of_arguments(site), *_of_duplicate(site)]
    known = [obstacle.mutations for draft in drafts for obstacle in draft]
    own = (each for each in state_obstacles(solved, others) if each.mutations not in known)
    return [*drafts, *([obstacle] for obstacle in own)]


def _always(holds: Sequence[bool]) -> bool:
    """Whether something holds in every feasible task, and in enough of them to be a rule."""
    return all(holds) and len(holds) >= _FEWEST_EXAMPLES


def _failing(call: Called, message: str) -> Behave:
    texts = [(name, value) for name, value in call.args.items() if isinstance(value, str)]
    fault = InjectedFault(tool=call.tool, message=message, args=dict(texts[:1]))
    return Behave(op="behave", fault=fault)


def _of_tools(solved: Solved) -> Iterator[Refinements]:
    def failure(why: str, reasons: Reasons, kind: str, *reads: Called) -> Refinements:
        mutations = tuple(_failing(call, f"{kind}: {why}") for call in (*reads, solved.goal))
        return [Obstacle(why=why, reasons=reasons, mutations=mutations)]

    yield failure("the service is down", ("tool_failure",), "TimeoutError")
    unsupported = "this operation is not supported here"
    yield failure(unsupported, ("no_capability", "tool_failure"), "NotImplementedError")
    reads = solved.reads[:1] if solved.writes else []
    yield failure("access to the record is denied", ("permission",), "PermissionError", *reads)


def _of_record(site: _Site) -> Iterator[Refinements]:
    removal = RemoveData(op="remove", path=site.place)
    yield site.change(NO_RECORD, MISSING, removal, enforce=True)


def _of_duplicate(site: _Site) -> Iterator[Refinements]:
    """A second record that the same search finds, where the write needs the first one's id."""
    state, table, goal = site.solved.task.initial_state, site.place[:-1], site.solved.goal
    unsaid = [v for v in goal.args.values() if to_text(v) not in site.solved.task.request]
    ids = {field: _next_id(value) for field, value in site.record.items() if value in unsaid}
    if not (ids and table and isinstance(structured(site.read.result), list)):
        return
    rows, duplicate = value_at(state, table), site.record | ids
    key = _next_id(site.place[-1])
    grown = [*rows, duplicate] if isinstance(rows, list) else rows | {key: duplicate}
    why = "two records match"
    mutations = SetData(op="set", path=table, value=grown), _failing(goal, f"ValueError: {why}")
    yield [Obstacle(why=why, reasons=("ambiguous",), mutations=mutations)]


def _next_id(id: Json) -> Json:
    if isinstance(id, str):
        name, at, domain = id.partition("@")
        return f"{name}2{at}{domain}"
    return 10 * id + 2 if type(id) is int else id


def _of_fields(site: _Site) -> Iterator[Refinements]:
    rows, depth = rows_at(site.solved.task.initial_state, site.place[:-1]), len(site.place)
    written = {place[depth] for place in site.solved.changes if len(place) > depth}
    for field, value in site.attributes.items():
        words, usual = field.replace("_", " "), [record.get(field) for _, record in site.peers]
        if isinstance(value, bool):
            why = f"{words} is {'off' if value else 'on'}"
            is_needed = _always([each is value for each in usual]) and field not in written
            yield site.set(field, not value, why, FORBIDDEN, enforce=is_needed)
        elif isinstance(value, str):
            texts = dict.fromkeys(row[field] for row in rows if isinstance(row.get(field), str))
            for other in [text for text in texts if text not in usual][:2]:
                yield site.set(field, other, f"{words} is {other}", ("precondition",))
            if field.lower().endswith(_STATUS_WORDS):
                why = f"{words} is suspended"  # The word is ours, and so is the refusal.
                yield site.set(field, "suspended", why, FORBIDDEN, enforce=True)[1:]
            yield site.set(field, None, f"{words} is missing", MISSING)


def _of_arguments(site: _Site) -> Iterator[Refinements]:
    for name, given in site.solved.goal.args.items():
        for field, value in site.record.items():
            seen: list[Json] = [(args.get(name), record.get(field)) for args, record in site.peers]
            if is_number(given) and is_number(value) and 1 <= given <= value:
                is_debited = site.solved.changes.get((*site.place, field)) == value - given
                is_within = _always([is_number(a) and is_number(b) and a <= b for a, b in seen])
                is_limit = is_debited or (is_within and name in field)
                why = f"{name} is more than {field}"
                yield site.set(field, given // 2, why, CONFLICT, enforce=is_limit)
            elif isinstance(value, list) and given in value:
                rest = [item for item in value if item != given]
                is_needed = _always([isinstance(b, list) and a in b for a, b in seen])
                why = f"{name} is not among {field}"
                yield site.set(field, rest, why, CONFLICT, enforce=is_needed)


def _sites(solved: Solved, others: Sequence[Solved]) -> Iterator[_Site]:
    for read in solved.reads:
        if found := _locate(solved.task.initial_state, structured(read.result), read.args):
            peers = [
                (other.goal.args, record)
                for other in others
                for call in other.reads
                if (call.tool, other.goal.tool) == (read.tool, solved.goal.tool)
                and isinstance(record := structured(call.result), dict)
            ]
            yield _Site(solved, read, found, value_at(solved.task.initial_state, found), peers)


def _locate(state: JsonObject, result: Json, args: JsonObject) -> JsonPath | None:
    """The record of the state that has most in common with a result, and that the call names."""
    shown = result[0] if isinstance(result, list) and len(result) == 1 else result
    if not isinstance(shown, dict):
        return None

    def likeness(place: JsonPath) -> tuple[bool, int]:
        record = value_at(state, place)
        is_named = any(given in (place[-1], *record.values()) for given in args.values())
        shared = sum(key in shown and equal(value, shown[key]) for key, value in record.items())
        return is_named and shared > 0, shared

    best = max(record_paths(state), key=likeness, default=None)
    return best if best and 2 * likeness(best)[1] >= len(shown) else None
