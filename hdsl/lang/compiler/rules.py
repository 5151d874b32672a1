"""Lowers everything that the gate enforces to the one form of `Rule`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from hdsl.lang.compiler.fields import Fields
from hdsl.lang.compiler.memory import state_field
from hdsl.lang.expr.evaluator import Formula
from hdsl.lang.expr.functions import pattern
from hdsl.lang.expr.values import TypeFaultError
from hdsl.lang.plan import EFFECTS, Phase, Redaction, Rule, State, Tool, consulted
from hdsl.lang.syntax import expressions as ex
from hdsl.lang.syntax.printer import literal
from hdsl.lang.syntax.tree import format_path

_HIDDEN_VARIABLES: dict[Phase, tuple[str, ...]] = {
    "after": (),
    "before": ("result", "error"),
    "message": ("args", "tool", "result", "error"),
}


def lower_rules(
    harness: Fields, tools: Mapping[str, Tool], review_tool: str, states: Sequence[State]
) -> tuple[Rule, ...]:
    action, guardrails, abstention = map(harness.child, ("action", "guardrails", "abstention"))
    closed = _closed(harness, tools)
    graph = zip(harness.child("memory").child("graph").children("state"), states, strict=True)
    guards = guardrails.children("guard")
    return (
        *(_checked(rule, _abstention(rule), tools) for rule in abstention.children("rule")),
        *(r for tool in action.children("tool") if tool.name in tools for r in _tool_rules(tool)),
        *(_checked(g, _guard(g, closed), tools) for g in guards if not _logs(g)),
        *(_review(review, closed, review_tool) for review in abstention.children("review")),
        *(_confidence(check, closed) for check in abstention.children("confidence")),
        *(rule for block, state in graph if state.enforce for rule in _enforced(block, state)),
        *map(_answer_check, guardrails.children("answer")),
    )


def lower_shadow_guards(harness: Fields, tools: Mapping[str, Tool]) -> tuple[Rule, ...]:
    guards = filter(_logs, harness.child("guardrails").children("guard"))
    rules = (_checked(guard, _guard(guard, _closed(harness, tools)), tools) for guard in guards)
    return tuple(replace(rule, action="deny") for rule in rules)


def _checked(block: Fields, rule: Rule, tools: Mapping[str, Tool]) -> Rule:
    """Each of its lookups must be a read that could be made."""
    for name, lookup in consulted(rule, "lookup"):
        if not (tool := tools.get(name)):
            continue
        given = [keyword.key[0] for keyword in lookup.keywords]
        if tool.writes and not tool.read_only:
            block.error(None, "not-a-read", f"it looks up `{name}`, which is not a read")
        elif lacking := [parameter for parameter in tool.required if parameter not in given]:
            block.error(None, "arguments", f"its lookup of `{name}` needs `{lacking[0]}`")
    return rule


def _logs(guard: Fields) -> bool:
    return bool(guard.get("otherwise") == "log")


def _closed(harness: Fields, tools: Mapping[str, Tool]) -> Mapping[str, Tool] | None:
    return None if harness.child("action").get("task_tools") else tools


def lower_redactions(guardrails: Fields) -> Iterator[Redaction]:
    for block in guardrails.children("redact"):
        given = block.all()
        try:
            if given["pattern"] is not None and pattern(given["pattern"]).search(""):
                block.error(
                    "pattern", "pattern", "it matches empty text, so it would match everywhere"
                )
        except TypeFaultError as error:
            block.error("pattern", "pattern", str(error))
        fields, mask = frozenset(given["fields"]), given["with"]
        yield Redaction(path=block.path, pattern=given["pattern"], fields=fields, mask=mask)


def _named(rule: Fields, field: str) -> list[str]:
    named: list[str] = rule.get(field) or []
    if named and not rule.context.is_main and rule.context.schemas.keys().isdisjoint(named):
        message = f"`{rule.name}` is inactive: the harness has no {' or '.join(named)}"
        rule.warn(field, "inactive", message)
    return named


def _abstention(rule: Fields) -> Rule:
    phase: Phase = "message"
    if rule.has("after") or rule.has("before"):
        phase = "after" if rule.has("after") else "before"
    about = _named(rule, "after") or _named(rule, "before")
    return Rule(
        name=rule.name,
        path=rule.path,
        moment=phase,
        action="abstain",
        tools=frozenset(about),
        effects=frozenset(EFFECTS if phase != "message" and rule.get(phase) == [] else ()),
        when=rule.get("when", about=about, hiding=_HIDDEN_VARIABLES[phase]),
        reason=rule.get("reason"),
        say=rule.get("say", about=about, hiding=_HIDDEN_VARIABLES[phase]),
    )


def _tool_rules(tool: Fields) -> Iterator[Rule]:
    name = tool.name

    def denial(field: str, phase: Phase, require: Formula, say: str) -> Rule:
        path = (*tool.path, field)
        return Rule(
            name=format_path(path),
            path=path,
            moment=phase,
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


def _covering(block: Fields, tools: Mapping[str, Tool] | None) -> tuple[Rule, dict[str, Any]]:
    """A rule over the calls that `on` or `effect` selects, and the block's fields.

    `tools` is None where a task may add more, so that `args` could be anything. A library
    cannot know either.
    """
    named, effects = _named(block, "on"), block.get("effect") or []
    if block.context.is_library:
        tools = None
    forms = (form for tool in (tools or {}).values() for form in tool.forms)
    about = named or list(dict.fromkeys(form.name for form in forms if form.effect in effects))
    if effects and tools and not about:
        message = f"no tool has this effect, so `{block.name}` never applies"
        block.warn("effect", "never-applies", message)
    given = block.all(about)
    rule = Rule(
        name=block.name,
        path=block.path,
        moment="before",
        action="deny",
        tools=frozenset(named),
        effects=frozenset(effects),
        when=given["when"],
        say=given.get("say"),
    )
    return rule, given


def _guard(guard: Fields, tools: Mapping[str, Tool] | None) -> Rule:
    rule, given = _covering(guard, tools)
    return replace(rule, action=given["otherwise"], require=given["require"])


def _review(review: Fields, tools: Mapping[str, Tool] | None, review_tool: str) -> Rule:
    permitted = ex.Call("reviewed", (ex.Name("tool"), ex.Name("args")))
    say = ex.Constant(f"Call {review_tool} on this exact call, and then make it at once.")
    return replace(_covering(review, tools)[0], require=Formula(permitted), say=Formula(say))


def _confidence(check: Fields, tools: Mapping[str, Tool] | None) -> Rule:
    rule, given = _covering(check, tools)
    enough = ex.Comparison((ex.Name("agreement"), ex.Constant(given["agreement"])), (">=",))
    say = rule.say or Formula(ex.Constant("I am not sure enough of what is wanted."))
    sampling = {key: given[key] for key in ("reason", "samples", "temperature")}
    rule = replace(rule, moment="sampled", action="abstain")
    return replace(rule, require=Formula(enough), say=say, **sampling)


def _enforced(block: Fields, state: State) -> Iterator[Rule]:
    is_next_move = ex.Comparison((ex.Name("tool"), literal(list(state.moves))), ("in",))
    calls = Rule(
        name=state.name,
        path=(*block.path, "call"),
        moment="before",
        action="deny",
        tools=frozenset(state.before),
        effects=frozenset(() if state.before else EFFECTS),
        when=state.when,
        require=Formula(is_next_move),
        say=state.advice,
    )
    enforce = (*block.path, "enforce")
    if state.end == "abstain":
        say = state_field(block, "say")
        stop = replace(calls, action="abstain", require=None, reason="precondition", say=say)
        if state.before:
            yield stop
        else:
            yield replace(stop, moment="after")
            yield replace(stop, path=enforce, moment="message", effects=frozenset())
        return
    yield calls
    if state.end != "answer" and not state.before:
        never = Formula(ex.Constant(False))
        yield replace(calls, path=enforce, moment="answer", effects=frozenset(), require=never)


def _answer_check(check: Fields) -> Rule:
    return Rule(name=check.name, path=check.path, moment="answer", action="deny", **check.all())
