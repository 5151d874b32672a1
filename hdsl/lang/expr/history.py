"""What has really happened in an episode, indexed for the questions that rules ask."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

from hdsl.core.json import Json, JsonObject
from hdsl.core.types import ToolCall, ToolSpec
from hdsl.lang.expr.mentions import Mentions
from hdsl.lang.expr.values import frozen, structured

Key = tuple[str, ...]
"""An argument's name, or `result` and the fields below it."""

TrustedFields = Mapping[str, Collection[str]]
"""By tool."""

_ABSENT = object()


@dataclass
class PastCall:
    """A tool call that was dispatched, with its result or its error. It never changes."""

    index: int
    tool: str
    args: JsonObject
    result: Json
    error: str | None
    certain: bool
    """False if nobody knows whether the call took effect."""
    read_only: bool = False
    """It is a read, though its tool is one that writes."""

    def __post_init__(self) -> None:
        made = {"tool": self.tool, "args": self.args, "result": self.result, "index": self.index}
        self.as_success: JsonObject = made
        """As `calls` gives it. A total reads every call's, and a property would be far slower."""

    @cached_property
    def as_attempt(self) -> JsonObject:
        """As `attempts` gives it."""
        return self.to_json()

    def to_json(self) -> JsonObject:
        made = {"tool": self.tool, "args": self.args, "result": self.result}
        return made | {"error": self.error, "index": self.index}

    def at(self, key: Key) -> Hashable:
        name, *fields = key
        value = self.result if fields else self.args.get(name, _ABSENT)
        for part in fields:
            value = value.get(part, _ABSENT) if isinstance(value, dict) else _ABSENT
        return frozen(value)

    def matches(self, keys: Mapping[Key, Hashable]) -> bool:
        """A result that nobody saw could match anything."""
        return all(
            self.at(key) == wanted or (len(key) > 1 and not self.certain)
            for key, wanted in keys.items()
        )


class Consultation(NamedTuple):
    """What a tool gave to a `lookup`, or a model to a `judge`."""

    value: Json
    error: str | None = None


_Consulted = tuple[ToolCall, ToolCall | str, Consultation]


def _key(asked: ToolCall | str) -> Hashable:
    return asked if isinstance(asked, str) else (asked.tool, frozen(asked.args))


def _frozen(keys: Mapping[Key, Json]) -> dict[Key, Hashable]:
    return {key: frozen(value) for key, value in keys.items()}


@dataclass
class _CallIndex:
    covered: int = 0
    calls: defaultdict[Hashable, list[PastCall]] = field(default_factory=lambda: defaultdict(list))


class History:
    """The messages and tool calls of an episode so far, as rules see them."""

    def __init__(
        self,
        now: float,
        context: JsonObject,
        writes: Sequence[str] = (),
        tools: Iterable[ToolSpec] = (),
        trusted: TrustedFields | None = None,
    ) -> None:
        """`writes` names the tools that are not reads."""
        self.trusted = trusted or {}
        self.now, self.context, self.writes = now, context, list(writes)
        self.tools = {tool.name: tool for tool in tools}
        self.turn = 0
        self.messages: list[JsonObject] = []
        self.user_messages: list[str] = []
        self.mentions = Mentions()
        self.dispatched: Counter[str] = Counter()
        self.failed = set[str]()
        """The tools that have given an error."""
        self._read_only_calls = 0
        self.running: dict[str, PastCall] = {}
        """The calls that have no result yet, by their ids. Rules see them as uncertain."""
        self.length = 0
        self.memos: dict[Hashable, Any] = {}
        """What expressions have worked out of the calls so far, to go on from."""
        self._is_in_order = True
        self._permit: Hashable = None
        self._consultations: dict[Hashable, dict[Hashable, _Consulted]] = {}
        self._certain: defaultdict[str, list[PastCall]] = defaultdict(list)
        self._uncertain: list[PastCall] = []
        self._indexes: defaultdict[tuple[str, Key], _CallIndex] = defaultdict(_CallIndex)

    @property
    def dispatched_writes(self) -> int:
        return sum(self.dispatched[tool] for tool in self.writes) - self._read_only_calls

    def add_message(self, role: str, text: str, index: int | None = None) -> None:
        index = self._next_index() if index is None else index
        self.messages.append({"role": role, "text": text, "index": index})
        if role == "user":
            self.user_messages.append(text)
            self.mentions.add_message(text)
            self._consultations.clear()

    def start_call(self, id: str, tool: str, args: JsonObject, *, read_only: bool = False) -> None:
        """It takes its place now, so that calls stand in the order in which they were allowed."""
        call = PastCall(self._next_index(), tool, args, None, "running", False, read_only)
        self.running[id] = call
        self._count(call, 1)

    def drop_call(self, id: str) -> int:
        """Takes a running call out, and gives its index."""
        call = self.running.pop(id)
        self._count(call, -1)
        if call.index == self.length - 1:
            self.length -= 1
        return call.index

    def add_call(
        self,
        tool: str,
        args: JsonObject,
        result: Json,
        error: str | None,
        *,
        certain: bool = True,
        index: int | None = None,
        read_only: bool = False,
    ) -> PastCall:
        index = self.length if index is None else index
        call = PastCall(index, tool, args, structured(result), error, certain, read_only)
        calls = self._certain[tool] if certain else self._uncertain
        if calls and calls[-1].index > index:  # It overlapped one that finished first.
            self._is_in_order = False
        calls.append(call)
        self._count(call, 1)
        self.length, self._permit = max(self.length, index + 1), None
        if error is None:
            self.mentions.add_result(call.result, args, self.trusted.get(tool, ()))
        else:
            self.failed.add(tool)
        return call

    @contextmanager
    def without_running_calls(self) -> Iterator[None]:
        running, self.running = self.running, {}
        try:
            yield
        finally:
            self.running = running

    def permit(self, tool: str, args: JsonObject) -> None:
        self._permit = self.length, tool, frozen(args)

    def is_permitted(self, tool: str, args: JsonObject) -> bool:
        """Anything new makes a permit lapse, the permitted call included."""
        return self._permit == (self.length, tool, frozen(args))

    def add_consultation(self, call: ToolCall, need: ToolCall | str, answer: Consultation) -> None:
        """It serves that call alone, so that a guard which looks something up changes no other."""
        self._consultations.setdefault(_key(call), {})[_key(need)] = call, need, answer

    def consultation(self, call: ToolCall, need: ToolCall | str) -> Consultation | None:
        found = self._consultations.get(_key(call), {}).get(_key(need))
        return found and found[2]

    def forget_consultations(self, call: ToolCall) -> None:
        self._consultations.pop(_key(call), None)

    @property
    def has_uncertain_calls(self) -> bool:
        return bool(self._uncertain or self.running)

    def attempts(self, tools: Iterable[str], keys: Mapping[Key, Json]) -> list[PastCall]:
        """Every dispatched call that matches, oldest first."""
        names, found = set(tools), list[PastCall]()
        for tool in names:
            if tool in self._certain:
                found += self._matching(tool, keys) if keys else self._certain[tool]
        if self._uncertain or self.running:
            wanted, uncertain = _frozen(keys), (*self._uncertain, *self.running.values())
            found += (call for call in uncertain if call.tool in names and call.matches(wanted))
        elif len(names) == 1 and self._is_in_order:
            return found
        return sorted(found, key=attrgetter("index"))

    def _matching(self, tool: str, keys: Mapping[Key, Json]) -> Sequence[PastCall]:
        if len(keys) == 1:
            [(key, value)] = keys.items()
            return self._bucket(tool, key, value)
        wanted, buckets = _frozen(keys), (self._bucket(tool, *item) for item in keys.items())
        return [call for call in min(buckets, key=len) if call.matches(wanted)]

    def _bucket(self, tool: str, key: Key, value: Json) -> Sequence[PastCall]:
        index, calls = self._indexes[tool, key], self._certain[tool]
        while index.covered < len(calls):
            index.calls[calls[index.covered].at(key)].append(calls[index.covered])
            index.covered += 1
        return index.calls.get(frozen(value), ())

    def _count(self, call: PastCall, times: int) -> None:
        self.dispatched[call.tool] += times
        if call.read_only:
            self._read_only_calls += times

    def _next_index(self) -> int:
        self.length += 1
        return self.length - 1
