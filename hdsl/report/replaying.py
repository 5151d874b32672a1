"""What a gate would have stopped in many logs, in memory that does not grow with them."""

import json
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hdsl.core.json import JsonObject
from hdsl.core.text import counted, share
from hdsl.events import Called
from hdsl.gate.decisions import Decision
from hdsl.gate.policy import Policy
from hdsl.gate.replay import Judged, Log, judge, stopped_among
from hdsl.lang.plan import Plan

_LABELS = {True: "good", False: "bad"}
_KINDS_SHOWN = 8


class Stop(NamedTuple):
    """A call or an answer that would not have gone through."""

    episode: str
    call: int | None
    """Its number. None is an answer."""
    rule: str | None
    rules: list[str]
    verdict: str
    tool: str | None
    say: str
    label: str | None


class Stops:
    """A list of them, on disk."""

    def __init__(self) -> None:
        self._length, self._file = 0, tempfile.TemporaryFile("w+", encoding="utf-8")  # noqa: SIM115

    def append(self, stop: Stop) -> None:
        self._length += 1
        self._file.write(json.dumps(stop) + "\n")

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Stop]:
        self._file.seek(0)
        while line := self._file.readline():
            place = self._file.tell()
            yield Stop(*json.loads(line))
            self._file.seek(place)  # Another loop may have moved it.


class ReplayResult:
    """With `other`, it keeps only what the two gates decide differently."""

    def __init__(self, plan: Plan, logs: Iterable[Log], other: Plan | None = None) -> None:
        self.episodes, self.blocked, self.answers, self.unblocked = 0, Stops(), Stops(), Stops()
        self.calls, self.unread = 0, Counter[str]()
        """How many parts of each kind were not understood."""
        self.shadowed = Stops()
        """The calls that a guard with `otherwise: log` objects to."""
        self.labelled, self.stopped = Counter[str](), Counter[str]()
        self.rules: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._plan, self._fired = plan, set[str]()
        self.unknown = Counter[str]()
        """How often each abstention rule met an unknown and did not fire."""
        self._open_rules = {rule.name for rule in plan.rules if rule.require is None}
        own, baseline = Policy(plan), other and Policy(other)
        for log in logs:
            judged = list(judge(own, log))
            self._count_unknowns(judged)
            other_stops = _stops(log, judge(baseline, log)) if baseline else {}
            self._add(log, _stops(log, judged), other_stops)
            self._add_shadowed(log, judged)
        self.catch_rate, self.false_alarm_rate = self._rate("bad"), self._rate("good")

    @property
    def never_fired(self) -> list[str]:
        """Among those that a log can show: samples are not in one."""
        rules = (*self._plan.rules, *self._plan.shadow_guards)
        names = (rule.name for rule in rules if rule.moment != "sampled")
        return [name for name in dict.fromkeys(names) if name not in self._fired]

    @property
    def extent(self) -> str:
        read = f"Read {counted(self.calls, 'call')} in {counted(self.episodes, 'episode')}."
        return f"{read} {not_understood(self.unread)}".rstrip()

    @property
    def verdict(self) -> str:
        bad, good = (share(self.stopped[label], self.labelled[label]) for label in ("bad", "good"))
        return f"It stops {bad} bad calls, and {good} good ones." if self.labelled else ""

    def to_json(self) -> JsonObject:
        labelled = {k: {"calls": n, "stopped": self.stopped[k]} for k, n in self.labelled.items()}
        lists = {"blocked": self.blocked, "answers": self.answers, "unblocked": self.unblocked}
        lists["shadowed"] = self.shadowed
        return {
            "episodes": self.episodes,
            "calls": self.calls,
            "unread": self.unread,
            "labelled": labelled,
            "catch_rate": self.catch_rate,
            "false_alarm_rate": self.false_alarm_rate,
            "rules": self.rules,
            "never_fired": self.never_fired,
            "unknown": self.unknown,
            **{name: map(Stop._asdict, stops) for name, stops in lists.items()},
        }

    def _count_unknowns(self, episode: Iterable[Judged]) -> None:
        for decision in (each for judged in episode for each in (judged.before, judged.after)):
            noted = {note.rule for note in decision.notes if note.rule in self._open_rules}
            self.unknown.update(sorted(noted.difference(decision.rules)))

    def _rate(self, label: str) -> float | None:
        return self.stopped[label] / self.labelled[label] if self.labelled[label] else None

    def _add(self, log: Log, own: dict[int, Stop], other: dict[int, Stop]) -> None:
        self.episodes += 1
        self.calls += sum(isinstance(event, Called) for event in log.events)
        self.unread.update(log.unread)
        self.labelled.update(_LABELS[good] for good in log.labels.values())
        for place, stop in own.items():
            if stop.label:
                self.stopped[stop.label] += 1
            self._fired.update(stop.rules)
            if place not in other or other[place].verdict != stop.verdict:
                self._list(stop, self.answers if stop.call is None else self.blocked)
        for place in sorted(other.keys() - own.keys()):
            self.unblocked.append(other[place])

    def _add_shadowed(self, log: Log, episode: Iterable[Judged]) -> None:
        for judged in episode:
            for objection in judged.before.shadowed:
                decision = Decision(objection.verdict, objection.rules, objection.text)
                self._list(_stop(log, judged, decision), self.shadowed)
                self._fired.update(objection.rules)

    def _list(self, stop: Stop, stops: Stops) -> None:
        stops.append(stop)
        for rule in stop.rules:
            self.rules[rule].update(["stopped", stop.label] if stop.label else ["stopped"])


def not_understood(unread: Counter[str]) -> str:
    kinds = ", ".join(f"{what} ({count})" for what, count in unread.most_common(_KINDS_SHOWN))
    return f"Did not understand {counted(unread.total(), 'part')}: {kinds}." if unread else ""


def _stops(log: Log, episode: Iterable[Judged]) -> dict[int, Stop]:
    """By the position of the event."""
    return {judged.place: _stop(log, judged, why) for judged, why in stopped_among(episode)}


def _stop(log: Log, judged: Judged, decision: Decision) -> Stop:
    tool = judged.event.tool if isinstance(judged.event, Called) else None
    is_good = None if judged.call is None else log.labels.get(judged.call)
    label = None if is_good is None else _LABELS[is_good]
    why = decision.rule, [*decision.rules], decision.verdict
    return Stop(log.id, judged.call, *why, tool, decision.say, label)
