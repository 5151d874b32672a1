"""Lowers everything that the gate enforces to the one form of `Rule`."""

from collections.abc import Iterator, Mapping

from hdsl.compiler.fields import Fields
from hdsl.expr.evaluator import Formula
from hdsl.plan import Moment, Rule, Tool
from hdsl.syntax import expressions as ex
from hdsl.syntax.tree import spell_path

_UNSEEN: dict[Moment, tuple[str, ...]] = {
    "after": (),
    "before": ("result", "error"),
    "message": ("args", "tool", "result", "error"),
}


def lower_rules(harness: Fields, tools: Mapping[str, Tool]) -> tuple[Rule, ...]:
    action, guardrails = harness.child("action"), harness.child("guardrails")
    closed = None if action.get("task_tools") else tools
    return (
        *map(_abstention, harness.child("abstention").children("rule")),
        *(rule for tool in action.children("tool") for rule in _tool_rules(tool)),
        *(_guard(guard, closed) for guard in guardrails.children("guard")),
        *map(_answer_check, guardrails.children("answer")),
    )


def _abstention(rule: Fields) -> Rule:
    moment: Moment = "after" if rule.has("after") else "before" if rule.has("before") else "message"
    about = rule.get("after") or rule.get("before") or []
    return Rule(
        name=rule.block.name,
        path=rule.path,
        moment=moment,
        action="abstain",
        tools=frozenset(about),
        when=rule.get("when", about=about, hiding=_UNSEEN[moment]),
        reason=rule.get("reason"),
        say=rule.get("say", about=about, hiding=_UNSEEN[moment]),
    )


def _tool_rules(tool: Fields) -> Iterator[Rule]:
    name = tool.block.name

    def denial(field: str, moment: Moment, require: Formula, say: str) -> Rule:
        path = (*tool.path, field)
        return Rule(
            name=spell_path(path),
            path=path,
            moment=moment,
            action="deny",
            tools=frozenset([name]),
            require=require,
            say=Formula(ex.Constant(say)),
        )

    if available := tool.get("available"):
        yield denial("available", "offer", available, f"{name} is not available now.")
    if (limit := tool.get("limit")) is not None:
        used = ex.Call("len", (ex.Call("attempts", (ex.Constant(name),)),))
        below = Formula(ex.Comparison((used, ex.Constant(limit)), ("<",)))
        yield denial("limit", "before", below, f"{name} has reached its limit of {limit}.")


def _guard(guard: Fields, tools: Mapping[str, Tool] | None) -> Rule:
    """`tools` is None where a task may add more, so that `args` could be anything."""
    named, effects = guard.get("on") or [], guard.get("effect") or []
    about = named or [tool.name for tool in (tools or {}).values() if tool.effect in effects]
    if effects and tools and not about:
        message = "no tool has this effect, so the guard never applies"
        guard.context.report.warn(guard.span("effect"), "unused", message)
    return Rule(
        name=guard.block.name,
        path=guard.path,
        moment="before",
        action=guard.get("otherwise"),
        tools=frozenset(named),
        effects=frozenset(effects),
        when=guard.get("when", about=about),
        require=guard.get("require", about=about),
        say=guard.get("say", about=about),
    )


def _answer_check(check: Fields) -> Rule:
    return Rule(
        name=check.block.name, path=check.path, moment="answer", action="deny", **check.all()
    )
