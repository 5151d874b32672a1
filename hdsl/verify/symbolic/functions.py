"""The language's functions, on terms. Of one that is not here, only its type is known."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from hdsl.lang.expr.functions import FUNCTIONS, WRITES, named_tools
from hdsl.lang.expr.history import Key
from hdsl.lang.expr.paths import folder_patterns
from hdsl.lang.expr.types import Type
from hdsl.lang.plan import EFFECTS
from hdsl.lang.syntax import expressions as ex
from hdsl.verify.checks import DISPATCHED
from hdsl.verify.symbolic import numbers, sequences, shell, texts
from hdsl.verify.symbolic.history import SymbolicHistory, World
from hdsl.verify.symbolic.problem import Body, Priority
from hdsl.verify.symbolic.sequences import Item
from hdsl.verify.symbolic.terms import FALSE, TRUE, Term, all_of, apply, choose, same
from hdsl.verify.symbolic.values import (
    UNKNOWN,
    amount,
    constant,
    holds,
    is_a,
    is_constant,
    is_known,
    is_numeric,
    kinds_of,
    make,
    only_if,
    payload,
    three_valued,
)

Evaluate = Callable[[ex.Expr], Term]

_EFFECTS_LISTED = {"tools": EFFECTS, "writes": EFFECTS[1:]}
_LONGEST_RANGE = 64
_YEAR_2100 = 4_102_444_800


def call(history: SymbolicHistory, node: ex.Call, evaluate: Evaluate) -> Term:
    world, name = history.world, node.function
    asked = history.without_read_only_calls if node.arguments[:1] == (WRITES,) else history
    if name == DISPATCHED:
        return make("integer", asked.dispatched(_tools(world, node.arguments[0], evaluate)[1]))
    if split := shell.one_pattern_at_a_time(node):
        return evaluate(split)
    function, keys = FUNCTIONS[name], {k.key: evaluate(k.value) for k in node.keywords}
    are_known = all_of(map(is_known, keys.values()))
    if name == "lookup":
        return only_if(are_known, _looked_up(history, node, keys, evaluate))
    if function.query:
        are_tools, is_meant = _tools(world, node.arguments[0], evaluate)
        return only_if(are_tools & are_known, asked.query(name, is_meant, keys))
    given = list(map(evaluate, node.arguments))
    if not function.sees_unknown:
        typed = map(_fits, given, function.parameters)
        are_known = all_of([are_known, *typed, *map(is_known, given[len(function.parameters) :])])
    if are_known is FALSE:
        return UNKNOWN
    if name == "mentioned":
        [by] = [by for k in node.keywords for by in named_tools(k.value) or ()] or ["anyone"]
        return only_if(are_known, make("boolean", history.mentions(given[0], by)))
    if (found := _modelled(world, name, given)) is None:
        found = _typed(history, name, [*given, *keys.values()])
    return only_if(are_known, found)


def _looked_up(
    history: SymbolicHistory, node: ex.Call, keys: Mapping[Key, Term], evaluate: Evaluate
) -> Term:
    """The tool may give anything. In an example, it gives what the agent last read."""
    named = sorted(keys)
    tool = evaluate(node.arguments[0])
    found = history.world.given(
        f"lookup {named}", tool, *(keys[key] for key in named), history.length, fact=lambda _: TRUE
    )
    read = evaluate(ex.Attribute(replace(node, function="last"), "result"))
    history.world.problem.prefer(Priority.BUILDABLE, same(found, read))
    return found


def is_a_date(seconds: Term) -> Term:
    return (seconds > 0) & (seconds <= _YEAR_2100)


def _fits(value: Term, expected: Type) -> Term:
    return is_a(value, *kinds_of(expected))


def _tools(world: World, node: ex.Expr, evaluate: Evaluate) -> tuple[Term, Body]:
    """Whether a query's first argument is fit to name tools, and a test for those that it does."""
    if (names := named_tools(node)) is not None:
        return TRUE, lambda tool: world.is_named(tool, names)
    if isinstance(node, ex.Call) and node.function in _EFFECTS_LISTED:
        return TRUE, lambda tool: world.has_effect(tool, _EFFECTS_LISTED[node.function])
    items = world.containers.items(value := evaluate(node))
    are_scalars = sequences.every(world.problem, items, lambda item: ~is_a(item, "list", "object"))

    def is_meant(tool: Term) -> Term:
        is_listed = holds(world.containers.contains(value, make("text", tool)))
        return choose(is_a(value, "text"), same(tool, payload(value, "text")), is_listed)

    return is_a(value, "text") | (is_a(value, "list") & are_scalars), is_meant


def _modelled(world: World, name: str, given: list[Term]) -> Term | None:
    """For arguments of the right types."""
    problem, containers = world.problem, world.containers
    match name, given:
        case "known", [value]:
            return make("boolean", is_known(value))
        case "default", [value, fallback]:
            return choose(is_known(value), value, fallback)
        case "len", [value]:
            return make("integer", containers.length(value))
        case "abs", [value]:
            return choose(amount(value) < 0, numbers.negated(value), numbers.as_number(value))
        case "sum", [value]:
            return numbers.add_up(problem, containers.items(value))
        case "any" | "all", [value]:
            items, decisive = containers.items(value), name == "any"
            is_decided = sequences.some(problem, items, lambda item: holds(item, decisive))
            is_not = sequences.every(problem, items, lambda item: holds(item, not decisive))
            found = (
                three_valued(is_decided, is_not) if decisive else three_valued(is_not, is_decided)
            )
            return only_if(containers.has_items(value), found)
        case "min" | "max", _:
            listed = containers.list_of([Item(TRUE, value) for value in given])
            return _extreme(world, name, given[0] if len(given) == 1 else listed)
        case "range", _ if all(is_constant(value) and value.value == "integer" for value in given):
            bounds = [value.args[0].value for value in given]
            if 0 not in bounds[2:] and not range(*bounds)[_LONGEST_RANGE:]:
                return containers.list_of([Item(TRUE, constant(n)) for n in range(*bounds)])
        case "tools" | "writes", [] if not world.is_open:
            tools = (t for t in world.plan.tools.values() if t.effect in _EFFECTS_LISTED[name])
            return containers.list_of([Item(TRUE, constant(tool.name)) for tool in tools])
    return _of_texts(world, name, given)


def _of_texts(world: World, name: str, given: list[Term]) -> Term | None:
    problem = world.problem
    match name, [payload(value, "text") for value in given]:
        case "lower", [text]:
            return make("text", texts.applied("lower", "Text", text))
        case "startswith", [text, part]:
            return make("boolean", texts.has_part(problem, text, part, texts.PartTest.START))
        case "endswith", [text, part]:
            return make("boolean", texts.has_part(problem, text, part, texts.PartTest.END))
        case "matches", [text, part] if part.op == "literal" and texts.is_modelled(part.value):
            return make("boolean", texts.matches(text, part.value))
        case "within", [text, folder] if folder.op == "literal":
            if all(map(texts.is_modelled, folder_patterns(folder.value))):
                return texts.within(problem, text, folder.value)
        case _, [text] if name in texts.READERS:
            found = texts.read(problem, name, text)
            if name == "time" and text.op != "literal":
                seconds = apply("seconds", "Int", text)
                is_plain = same(amount(found), seconds) & is_a_date(seconds)
                problem.prefer(Priority.ROUND, is_known(found).implies(is_plain))
            return choose(is_a(given[0], "text"), found, given[0])
    return None


def _extreme(world: World, name: str, listed: Term) -> Term:
    problem, items = world.problem, world.containers.items(listed)
    found = apply(name, "Value", listed)

    def is_not_past(item: Term) -> Term:
        return amount(item) <= amount(found) if name == "max" else amount(item) >= amount(found)

    def facts() -> Term:
        are_numeric = is_a(listed, "list") & sequences.every(problem, items, is_numeric)
        problem.prefer(Priority.BUILDABLE, is_known(found).implies(are_numeric))
        is_among = sequences.some(problem, items, lambda item: same(item, found))
        is_right = is_among & sequences.every(problem, items, is_not_past)
        return are_numeric.implies(
            choose(sequences.some(problem, items), is_right, ~is_known(found))
        )

    return problem.define(found, facts)


def _typed(history: SymbolicHistory, name: str, given: list[Term]) -> Term:
    function, world = FUNCTIONS[name], history.world
    found = apply(name, "Value", *given, *([history.length] if function.reads_history else []))

    def facts() -> Term:
        if name == "reviewed":
            can_review = any(tool.kind == "review" for tool in world.plan.aids.values())
            world.problem.prefer(Priority.BUILDABLE, TRUE if can_review else ~holds(found))
            return is_a(found, "boolean")
        return ~is_known(found) | _fits(found, function.returns)

    return world.problem.define(found, facts)
