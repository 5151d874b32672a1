"""Edits that matter because of what a condition reads: tools, permits, results or secrets."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from hdsl.lang.expr.evaluator import Formula
from hdsl.lang.expr.functions import FUNCTIONS
from hdsl.lang.plan import Plan, Rule, consulted
from hdsl.lang.syntax import expressions as ex
from hdsl.verify.checks import checks, conditions_of, earlier_read_only, nodes_of, reported_at
from hdsl.verify.verdicts import Finding

_BY_TRUSTED = ex.Keyword(("by",), ex.Constant("trusted"))


def indirect_findings(old: Plan, new: Plan) -> Iterator[Finding]:
    """Rules are compared as if both plans had the new tools. These are where that is not enough."""
    if old.tools != new.tools or list(old.tools) != list(new.tools):
        yield from _through_tools(old, new)
    yield from _through_permits(old, new)
    yield from _through_trust(old, new)
    yield from _through_lookups(old, new)
    if masked := {field for redaction in old.redactions for field in redaction.fields}:
        yield from _through_verdicts(old, new, masked)


def _through_tools(old: Plan, new: Plan) -> Iterator[Finding]:
    nodes = nodes_of([old.done, *conditions_of(old.rules)])
    calls = [node for node in nodes if isinstance(node, ex.Call)]
    called = {call.function for call in calls}
    # A query of all tools finds the same calls whichever other tools there are.
    queried = {id(call.arguments[0]) for call in calls if FUNCTIONS[call.function].query}
    listed = {call.function for call in calls if id(call) not in queried}
    readers = listed & {"tools", "writes", "fit", "grounding"}
    for name, tool in old.tools.items():
        if not (changed := new.tools.get(name)):
            yield from _read_by(("action", name), readers)
            continue
        if any(rule.covers(tool) and not rule.covers(changed) for rule in old.rules):
            yield Finding(("action", name, "effect"), "unknown", why="a rule no longer covers it")
        if tool.writes != changed.writes:
            yield from _read_by(("action", name, "effect"), called & {"writes"})
        if tool.description != changed.description:
            yield from _read_by(("action", name, "guidance"), called & {"fit"})
    old_order = [name for name in old.tools if name in new.tools]
    if old_order != [name for name in new.tools if name in old.tools]:
        yield from _read_by(("action",), listed & {"tools", "writes"})


def _through_permits(old: Plan, new: Plan) -> Iterator[Finding]:
    """One `review` tool serves every rule, and wants a condition for each of all their checks."""
    before, after = _conditions_for_a_permit(old), _conditions_for_a_permit(new)
    if after >= before or not (readers := _reading_permits(old)):
        return
    for rule in (*readers, *_reading_permits(new)):
        if rule.path[0] == "abstention" and rule.require and before < math.inf:
            yield Finding((*rule.path, "checks"), "looser")
        else:
            yield Finding(rule.path, "unknown", why="a permit from `review` is easier to get")


def _through_trust(old: Plan, new: Plan) -> Iterator[Finding]:
    """More trusted fields make more values `mentioned`, which a rule may want or refuse."""
    rules = [check.rule for check in checks(old)]
    everywhere = [old.done, *(tool.simulate for tool in old.tools.values()), *conditions_of(rules)]
    uses = sum(map(_is_about_trust, nodes_of(everywhere)))
    wanted = sum(_wanted_trust(rule.require.expr) for rule in rules if rule.require)
    for name, tool in old.tools.items():
        was, now = set(tool.trusted), set(new.tools.get(name, tool).trusted)
        if was == now or not (uses or old.is_library):
            continue
        if wanted < uses or old.is_library:
            yield from _read_by(("action", name, "trusted"), {"mentioned"})
        else:
            yield Finding(("action", name, "trusted"), "tighter" if now < was else "looser")


def _is_about_trust(node: ex.Node) -> bool:
    return (
        isinstance(node, ex.Call) and node.function == "mentioned" and _BY_TRUSTED in node.keywords
    )


def _wanted_trust(condition: ex.Expr) -> int:
    """How many such `mentioned`s can only help the condition to be true."""
    match condition:
        case ex.Logic(_, parts) | ex.Call("any" | "all", (ex.ListOf(parts),)):
            return sum(map(_wanted_trust, parts))
        case ex.Call("any" | "all", (ex.Comprehension(element),)):
            return _wanted_trust(element)
    return _is_about_trust(condition)


def _through_lookups(old: Plan, new: Plan) -> Iterator[Finding]:
    """No rule stops the gate's own reads, so one may show the agent what it could not read."""
    before = [replace(rule, name="", path=()) for rule in (*old.rules, *old.shadow_guards)]
    for rule in (*new.rules, *new.shadow_guards):
        reads = sorted({name for name, _ in consulted(rule, "lookup")})
        if not reads or replace(rule, name="", path=()) in before:
            continue
        for name in reads:
            if (tool := old.tools.get(name)) and any(each.may_cover(tool) for each in old.rules):
                why = f"it looks up `{name}`, which a rule may keep the agent from reading"
                yield Finding(rule.path, "unknown", why=why)


def _conditions_for_a_permit(plan: Plan) -> float:
    schemas = (tool.spec.parameters for tool in plan.aids.values() if tool.kind == "review")
    return next((schema["properties"]["conditions"]["minItems"] for schema in schemas), math.inf)


def _reading_permits(plan: Plan) -> list[Rule]:
    def is_permit(node: ex.Node) -> bool:
        return isinstance(node, ex.Call) and node.function == "reviewed"

    rules = (check.rule for check in checks(plan))
    return [rule for rule in rules if any(map(is_permit, nodes_of(rule.conditions)))]


def _read_by(path: tuple[str, ...], functions: set[str]) -> Iterator[Finding]:
    if functions:
        yield Finding(path, "unknown", why=f"a rule reads it through `{min(functions)}`")


def _through_verdicts(old: Plan, new: Plan, masked: set[str]) -> Iterator[Finding]:
    """By allowing or denying, a rule tells the agent something of each value that it reads."""
    read_before = _fields_read(conditions_of(check.rule for check in checks(old)))
    readers = [(reported_at(check.rule), check.rule.conditions) for check in checks(new)]
    for name in earlier_read_only(old, new):
        if condition := new.tools[name].read_only:
            readers.append((("action", name, "read_only"), [condition]))
    for path, conditions in readers:
        if fields := (_fields_read(conditions) & masked) - read_before:
            why = f"its verdicts may give the masked `{min(fields)}` away"
            yield Finding(path, "unknown", why=why)


def _fields_read(formulas: Iterable[Formula]) -> set[str]:
    found = set[str]()
    for node in nodes_of(formulas):
        match node:
            case ex.Attribute(owner, name) | ex.Index(owner, ex.Constant(str(name))):
                if owner != ex.Name("args"):
                    found.add(name)
            case ex.Keyword(key):
                found.update(key[1:])
    return found
