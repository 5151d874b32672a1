"""Which read tells of the thing that a write changes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from hdsl.expr.values import equal
from hdsl.induce.cases import Case
from hdsl.induce.proposals import spell_field
from hdsl.plan import Plan, Tool
from hdsl.syntax.tree import spell_name
from hdsl.wire.messages import Step

_FEWEST_WITNESSES = 2
_FILLER_WORDS = {"id", "to", "from", "name", "number", "no", "new"}


@dataclass(frozen=True)
class Lookup:
    read: str
    keys: tuple[tuple[str, str], ...]
    """Each parameter of the read, with the argument of the write that fills it."""

    @property
    def query(self) -> str:
        """The arguments of `seen` or `last` that find this read, for the call being judged."""
        keys = (f"{spell_name(own)}={spell_field('args', given)}" for own, given in self.keys)
        return ", ".join([spell_name(self.read), *keys])

    def step_before(self, write: Step) -> Step | None:
        if all(given in write.args for _, given in self.keys):
            return Step(self.read, {own: write.args[given] for own, given in self.keys})
        return None


Lookups = dict[Lookup, list[str]]
"""Each lookup, with the writes that it serves."""


def find_lookups(plan: Plan, cases: Sequence[Case]) -> Lookups:
    lookups: Lookups = defaultdict(list)
    tools = plan.tools.values()
    for read, write in product((t for t in tools if not t.writes), (t for t in tools if t.writes)):
        fillers = [
            [(own, given) for given in _fillers(read, own, write, cases)] for own in _required(read)
        ]
        for keys in product(*fillers):
            if len({given for _, given in keys}) == len(keys):
                lookups[Lookup(read.name, keys)].append(write.name)
    return dict(lookups)


def _required(tool: Tool) -> list[str]:
    return list(tool.parameters.get("required", ()))


def _fillers(read: Tool, own: str, write: Tool, cases: Sequence[Case]) -> list[str]:
    """By the same name, or else by a shared word, or by values that were seen to agree."""
    if own in _required(write):
        return [own]
    witnesses = defaultdict(set)
    for case in cases:
        for given in _agreeing(case, read.name, own, write.name):
            witnesses[given].add(case.task.group)
    return [
        given
        for given in _required(write)
        if len(witnesses[given]) >= _FEWEST_WITNESSES
        or (_words(own) & _words(given) and _type(read, own) == _type(write, given))
    ]


def _agreeing(case: Case, read: str, own: str, write: str) -> Iterator[str]:
    calls = [call for episode in case.episodes for call in episode.trace.calls]
    looked_up = [call.args.get(own) for call in calls if call.tool == read and call.succeeded]
    for step in case.intended or ():
        for given, value in step.args.items():
            if step.tool == write and any(equal(value, key) for key in looked_up):
                yield given


def _words(name: str) -> set[str]:
    return set(name.lower().split("_")) - _FILLER_WORDS


def _type(tool: Tool, parameter: str) -> object:
    schema = tool.parameters.get("properties", {}).get(parameter)
    return schema.get("type") if isinstance(schema, dict) else None
