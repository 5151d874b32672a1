"""Lowers `memory`."""

from collections.abc import Iterator
from typing import Any

from hdsl.compiler.fields import Fields
from hdsl.expr.evaluator import Formula
from hdsl.plan import Belief, Experience, Fact, Memory, Repair, Section, Shelf
from hdsl.syntax import expressions as ex
from hdsl.wire.terms import Example, Window


def lower_memory(memory: Fields, harness_name: str) -> Memory:
    belief, experience = memory.child("belief"), _shelf(memory.child("experience"))
    states = memory.child("graph").children("state")
    repairs = (repair.all() for repair in memory.children("repair"))
    return Memory(
        belief=Belief(**_shelf(belief), facts=tuple(_facts(belief))),
        progress=Shelf(**_shelf(memory.child("progress"))),
        experience=Experience(name=experience.pop("name") or harness_name, **experience),
        repairs=tuple(Repair(**r) for r in repairs if None not in (r["trigger"], r["recovery"])),
        repairs_shown=memory.get("repairs"),
        states=tuple(Section(text=advice(state), when=state.get("when")) for state in states),
    )


def lower_examples(memory: Fields) -> Iterator[Example]:
    for example in memory.children("example"):
        yield Example(example.get("request") or "", example.get("calls"), example.get("answer"))


def lower_window(context: Fields) -> Window:
    summarise = context.get("overflow") == "summarise"
    if summarise and not context.has("window"):
        context.warn("overflow", "unused", "`overflow` is used only with `window`")
    return Window(context.get("window"), summarise, context.get("result_size"))


def advice(state: Fields) -> Formula:
    call = f"Call {' or '.join(state.get('call') or ())} next."
    say = state.get("say")
    return Formula(
        ex.Template((ex.Placeholder(say.expr), f" {call}")) if say else ex.Constant(call)
    )


def _shelf(block: Fields) -> dict[str, Any]:
    return block.all() | ({} if block.exists else {"mode": "off"})


def _facts(belief: Fields) -> Iterator[Fact]:
    for fact in belief.children("fact"):
        given = fact.all(about=fact.get("after"))
        if given["after"] and given["key"] and given["value"]:
            yield Fact(after=frozenset(given.pop("after")), **given)
