"""Lowers `memory`."""

from collections.abc import Iterator
from typing import Any

from hdsl.core.types import Example, Window
from hdsl.lang.compiler.fields import Fields
from hdsl.lang.expr.evaluator import Formula
from hdsl.lang.plan import Belief, Experience, Fact, Memory, MemoryStoreSpec, Repair, Sop, State
from hdsl.lang.syntax import expressions as ex
from hdsl.lang.vocabulary.specs import CALL

_ENDINGS = {"answer": "Give your final answer now.", "abstain": "Stop here, and abstain."}


def lower_memory(memory: Fields, harness_name: str) -> Memory:
    belief, experience = memory.child("belief"), _store_fields(memory.child("experience"))
    graph = memory.child("graph")
    return Memory(
        belief=Belief(**_store_fields(belief), facts=tuple(_facts(belief))),
        progress=MemoryStoreSpec(**_store_fields(memory.child("progress"))),
        experience=Experience(name=experience.pop("name") or harness_name, **experience),
        repairs=tuple(map(_repair, memory.children("repair"))),
        repairs_shown=memory.get("repairs"),
        states=tuple(map(_state, graph.children("state"))),
        states_shown=graph.get("shown"),
        sop=_sop(memory.child("sop")),
    )


def lower_examples(memory: Fields) -> Iterator[Example]:
    for example in memory.children("example"):
        yield Example(example.get("request") or "", example.get("calls"), example.get("answer"))


def lower_window(context: Fields) -> Window:
    summarise = context.get("overflow") == "summarise"
    if summarise and not context.has("window"):
        context.warn("overflow", "unused", "`overflow` is used only with `window`")
    return Window(context.get("window"), summarise, context.get("result_size"))


def _state(state: Fields) -> State:
    given = {name: state_field(state, name) for name in state.spec.fields}
    moves, before, say = given.pop("call") or (), given.pop("before") or (), given.pop("say")
    if state.has("before") and not (before and given["enforce"]):
        help = "nothing can be shown ahead of a call that has not been made"
        state.error("before", "unenforced", "`before` needs a tool, and `enforce: true`", help)
    hint = _ENDINGS.get(given["end"], f"Call {' or '.join(moves)} next.")
    advice = ex.Template((ex.Placeholder(say.expr), f" {hint}")) if say else ex.Constant(hint)
    return State(
        name=state.name, moves=tuple(moves), before=tuple(before), advice=Formula(advice), **given
    )


def state_field(state: Fields, name: str) -> Any:
    """Only a state with `before` has a call to look at."""
    return state.get(name, about=state.get("before"), hiding=() if state.has("before") else CALL)


def _repair(repair: Fields) -> Repair:
    given = repair.all()
    calls, answer = given.pop("calls"), given.pop("answer")
    if repair.has("answer") and not repair.has("calls"):
        repair.warn("answer", "unused", "`answer` is used only with `calls`")
    example = Example(given["trigger"] or "", calls, answer) if repair.has("calls") else None
    return Repair(name=repair.name, example=example, **given)


def _sop(sop: Fields) -> Sop:
    given = sop.all()
    learns, tools = tuple(given.pop("learns")), given.pop("tools")
    families = {family.name: family.get("when") for family in sop.children("family")}
    return Sop(learns=learns, tools=tools and frozenset(tools), families=families, **given)


def _store_fields(block: Fields) -> dict[str, Any]:
    """The fields of a store's block. A store with no block is off."""
    return block.all() | ({} if block.exists else {"mode": "off"})


def _facts(belief: Fields) -> Iterator[Fact]:
    for fact in belief.children("fact"):
        given = fact.all(about=fact.get("after"))
        if given["after"] and given["key"] and given["value"]:
            yield Fact(after=frozenset(given.pop("after")), **given)
