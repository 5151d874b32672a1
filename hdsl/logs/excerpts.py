"""An episode for a model to read: whole steps, the decisive ones first, and the gaps marked."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from hdsl.core.json import Json, to_text
from hdsl.core.notation import format_value
from hdsl.core.text import clipped
from hdsl.events import Aided, Called, Trace
from hdsl.gate.replay import rule_against
from hdsl.lang.expr.relevance import leaves
from hdsl.lang.plan import Plan
from hdsl.logs.masking import TraceMask
from hdsl.logs.transcript import transcript

CORE, DECISIVE, USEFUL, OTHER = range(4)
"""How much a step tells of why its episode ended as it did."""

LONGEST_STEP = 20_000
_DECISIVE_CALLS, _SOURCES, _SHORTEST_VALUE = 4, 4, 3


@dataclass(frozen=True)
class Detail:
    """How much of an episode is shown."""

    allowance: int = 0
    """Further steps are added while the episode stays within so many characters."""
    rank: int = DECISIVE
    """Steps of this rank or a lower one are shown in any case."""
    longest: int = LONGEST_STEP


WHOLE_STEPS = (Detail(12_000), Detail(6_000), Detail())
LAST_RESORTS = (Detail(rank=CORE), Detail(longest=400), *(Detail(0, CORE, n) for n in (600, 200)))


@dataclass(frozen=True)
class Excerpt:
    """The masked steps of one episode, each with its rank. They are numbered from 1."""

    steps: tuple[tuple[str, int], ...]

    def with_steps(self, lines: Iterable[str], rank: int) -> "Excerpt":
        return replace(self, steps=(*self.steps, *((_one_line(line), rank) for line in lines)))

    def text(self, detail: Detail = WHOLE_STEPS[0]) -> str:
        chosen, size = set[int](), 0
        for place in sorted(range(len(self.steps)), key=lambda place: self.steps[place][1]):
            line, rank = self.steps[place]
            if rank <= detail.rank or size + len(line) <= detail.allowance:
                chosen.add(place)
                size += min(len(line), detail.longest)
        return self.text_of(chosen, detail.longest)

    def text_of(self, places: Collection[int], longest: int | None) -> str:
        lines = []
        for is_shown, group in groupby(range(len(self.steps)), key=places.__contains__):
            run = list(group)
            if is_shown:
                lines += [self._step(place, longest) for place in run]
            elif len(run) == 1:
                lines.append(f"[step {run[0] + 1} left out]")
            else:
                lines.append(f"[steps {run[0] + 1} to {run[-1] + 1} left out]")
        return "\n".join(lines)

    def _step(self, place: int, longest: int | None) -> str:
        line = self.steps[place][0]
        if longest is None or len(line) <= longest:
            return line
        return f"{_one_line(clipped(line, longest))} [step {place + 1} is cut]"


def excerpt(
    plan: Plan,
    trace: Trace,
    mask: TraceMask | None = None,
    suspects: Sequence[Called] = (),
    *,
    anonymous: bool = False,
) -> Excerpt:
    """`suspects` are calls known to be wrong. With `anonymous`, only what reached the world or the
    user is kept."""
    if anonymous:
        seen = (e for e in trace.events if e.type in ("user", "agent", "answer", "call"))
        events = tuple(event for event in seen if rule_against(event) is None)
        ending = trace.ending.model_copy(update={"rule": None})
        mask = mask or TraceMask(plan.redactions)
        mask.learn_traces([trace])
        trace = trace.model_copy(update={"events": events, "ending": ending})
    decisive = _decisive_calls(plan, _calls(trace), suspects)
    trace = (mask or TraceMask(plan.redactions)).trace(trace)
    steps = [("context", format_value(trace.context))] if trace.context else []
    steps += [(kind, text) for kind, text in transcript(trace) if kind != "note"]
    ranks = _ranks(steps, _calls(trace), decisive)
    lines = (_one_line(f"{kind}: {text}") for kind, text in steps)
    return Excerpt(tuple(zip(lines, ranks, strict=True)))


def _one_line(text: str) -> str:
    """So that no text can pass for a further step."""
    return " ".join(text.splitlines()).strip()


def _calls(trace: Trace) -> list[Called | Aided]:
    return [event for event in trace.events if isinstance(event, Called | Aided)]


def _decisive_calls(
    plan: Plan, calls: Sequence[Called | Aided], suspects: Sequence[Called]
) -> list[int]:
    """The suspects, the first call that failed, the writes and the last call, in that order."""
    made = {place: call for place, call in enumerate(calls) if isinstance(call, Called)}
    wrong = [place for place, call in made.items() if call in suspects]
    failed = [place for place, call in made.items() if not call.succeeded]
    writing = {name for name, tool in plan.tools.items() if tool.writes}
    writes = [place for place, call in made.items() if call.tool in writing]
    return list(dict.fromkeys([*wrong, *failed[:1], *writes, *list(made)[-1:]]))[:_DECISIVE_CALLS]


def _ranks(
    steps: Sequence[tuple[str, str]], calls: Sequence[Called | Aided], decisive: Sequence[int]
) -> list[int]:
    """A decisive call brings its result, the exchange before it, and its arguments' sources."""
    ranks = [USEFUL if kind in ("user", "call", "denied", "error") else OTHER for kind, _ in steps]

    def places(*kinds: str, before: int = len(steps)) -> list[int]:
        return [place for place in range(before) if steps[place][0] in kinds]

    def promote(found: Iterable[int], rank: int) -> None:
        for place in found:
            ranks[place] = min(ranks[place], rank)

    call_places = places("call")
    for number in decisive:
        place = call_places[number]
        promote([place, place + 1], CORE if number == decisive[0] else DECISIVE)
        promote(places("user", before=place)[-1:] + places("agent", before=place)[-1:], DECISIVE)
        earlier, sources = places("result", "user", "lookup", before=place), dict[int, None]()
        for value in _values(calls[number].args):
            sources |= dict.fromkeys([each for each in earlier if value in steps[each][1]][-1:])
        for source in list(sources)[:_SOURCES]:
            promote([source - 1, source] if steps[source][0] == "result" else [source], DECISIVE)
    promote([*places("context"), *places("agent")[-1:], *places("user")[-1:]], DECISIVE)
    promote([*places("user")[:1], len(steps) - 1], CORE)
    return ranks


def _values(args: Json) -> Iterator[str]:
    texts = (to_text(leaf) for leaf in leaves(args) if not isinstance(leaf, bool | None))
    return (text for text in texts if len(text) >= _SHORTEST_VALUE)
