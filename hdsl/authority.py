"""What a change does to the things a gate allows. `same` and `tighter` are claimed only if sure."""

from collections.abc import Iterable, Iterator
from typing import Literal

from hdsl.compiler.harness import Harness
from hdsl.compiler.vocabulary.limits import BUDGET, SANDBOX
from hdsl.expr.evaluator import Formula
from hdsl.expr.values import frozen, is_number
from hdsl.plan import EFFECTS, Plan, Rule, Tool
from hdsl.syntax import expressions as ex
from hdsl.syntax.tree import Block, TreePath

Verdict = Literal["same", "tighter", "unknown", "looser"]
Finding = tuple[TreePath, Verdict]

_BY_WEIGHT: tuple[Verdict, ...] = ("same", "tighter", "unknown", "looser")


def combine(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=_BY_WEIGHT.index, default="same")


def widens(verdict: Verdict) -> bool:
    return verdict in ("looser", "unknown")


def findings(old: Harness, new: Harness) -> list[Finding]:
    """Each place where the two gates may differ."""
    found = (
        *_ceilings(old.plan, new.plan),
        *_actions(old.plan, new.plan),
        *_rules(old.plan, new.plan),
        *_safeguards(old.plan, new.plan),
        *_locks(old, new),
    )
    return [(path, verdict) for path, verdict in found if verdict != "same"]


def _ranked(old: float | None, new: float | None) -> Verdict:
    """For a quantity where lower is tighter, and None is no limit."""
    if old == new:
        return "same"
    return "tighter" if new is not None and (old is None or new < old) else "looser"


def _ceilings(old: Plan, new: Plan) -> Iterator[Finding]:
    for block in (BUDGET, SANDBOX):
        before, after = (getattr(plan, block.kind) for plan in (old, new))
        for name, field in block.fields.items():
            was, now = getattr(before, name), getattr(after, name)
            unranked: Verdict = "same" if was == now else "unknown"
            yield (block.kind, name), _ranked(was, now) if field.tighter else unranked


def _actions(old: Plan, new: Plan) -> Iterator[Finding]:
    yield ("action", "task_tools"), _ranked(old.task_tools, new.task_tools)
    for name in old.sources.keys() | new.sources.keys():
        if old.sources.get(name) != new.sources.get(name):
            yield ("action", name), "unknown"
    for name in old.tools.keys() | new.tools.keys():
        if name in old.tools and name in new.tools:
            yield from _tool(old.tools[name], new.tools[name])
        else:
            # Without its block, a task could bring the tool back with a weaker effect.
            yield (
                ("action", name),
                "tighter" if name in old.tools and not new.task_tools else "looser",
            )


def _tool(old: Tool, new: Tool) -> Iterator[Finding]:
    path = ("action", old.name)
    yield (*path, "effect"), _ranked(-EFFECTS.index(old.effect), -EFFECTS.index(new.effect))
    yield (*path, "external"), _ranked(not old.external, not new.external)
    yield (*path, "simulate"), "same" if old.simulate == new.simulate else "unknown"
    yield (*path, "retries"), _ranked(old.retries, new.retries)
    yield (*path, "from"), "same" if old.source == new.source else "unknown"


def _safeguards(old: Plan, new: Plan) -> Iterator[Finding]:
    """Parts that are only known to tighten by being there."""
    before, after = (
        {("action", "output"): plan.output} | {r.path: r for r in plan.redactions}
        for plan in (old, new)
    )
    for path in before.keys() | after.keys():
        was, now = before.get(path), after.get(path)
        if frozen(was) != frozen(now):
            yield path, "tighter" if was is None else "looser" if now is None else "unknown"
    # These two functions give a rule facts about the rest of the harness.
    conditions = (f for rule in old.rules for f in (rule.when, rule.require) if f)
    called = {
        node.function for f in conditions for node in ex.walk(f.expr) if isinstance(node, ex.Call)
    }
    for name in old.tools.keys() & new.tools.keys():
        if "writes" in called and old.tools[name].writes != new.tools[name].writes:
            yield ("action", name, "effect"), "unknown"
    reviews = [any(aid.kind == "review" for aid in plan.aids.values()) for plan in (old, new)]
    if "reviewed" in called and reviews == [False, True]:
        yield ("abstention",), "unknown"
    prices = ((plan.model.input_price, plan.model.output_price) for plan in (old, new))
    if old.budget.cost is not None and len(set(prices)) > 1:
        yield ("model",), "unknown"


def _rules(old: Plan, new: Plan) -> Iterator[Finding]:
    before, after = ({rule.path: rule for rule in plan.rules} for plan in (old, new))
    added = [rule for path, rule in after.items() if path not in before]
    for path, rule in before.items():
        if path in after:
            yield from _rule(rule, after[path], old, new)
        elif twin := next((r for r in added if _is_renaming(rule, r, old, new)), None):
            added.remove(twin)
        elif not rule.tools or not rule.tools.isdisjoint(new.tools):
            yield _home(rule), "looser"
    yield from ((_home(rule), "tighter") for rule in added)


def _home(rule: Rule) -> TreePath:
    """An enforced state makes two rules out of all its fields."""
    return rule.path[:-1] if rule.path[0] == "memory" else rule.path


def _is_renaming(was: Rule, now: Rule, old: Plan, new: Plan) -> bool:
    return all(verdict == "same" for _, verdict in _rule(was, now, old, new))


def _rule(was: Rule, now: Rule, old: Plan, new: Plan) -> Iterator[Finding]:
    path = now.path
    if path[0] == "action":  # `limit` and `available` are rules that fill a single field.
        yield path, _requirement(was.require, now.require) if was.tools == now.tools else "unknown"
    elif was.moment != now.moment or (was.action == "abstain") != (now.action == "abstain"):
        yield path, "unknown"
    elif path[0] == "memory":
        yield (
            _home(now),
            "same" if (was.when, was.require) == (now.when, now.require) else "unknown",
        )
    else:
        if (was.samples, was.temperature) != (now.samples, now.temperature):
            yield path, "unknown"
        for selector in {_selector(was), _selector(now)}:
            yield (*path, selector), _reach(was, now, old, new)
        yield (*path, "otherwise"), _ranked(was.action == "ask", now.action == "ask")
        yield (
            (*path, "agreement" if now.samples else "require"),
            _requirement(was.require, now.require),
        )
        if was.when != now.when:
            yield (
                (*path, "when"),
                "unknown" if was.when and now.when else _ranked(bool(was.when), bool(now.when)),
            )


def _selector(rule: Rule) -> str:
    return rule.moment if rule.require is None else "effect" if rule.effects else "on"


def _reach(was: Rule, now: Rule, old: Plan, new: Plan) -> Verdict:
    shared = old.tools.keys() & new.tools.keys()
    before, after = (
        {name for name in shared if rule.covers(plan.tools[name])}
        | {("effect", effect) for effect in rule.effects if new.task_tools}
        for rule, plan in ((was, old), (now, new))
    )
    return "same" if before == after else "tighter" if before < after else "looser"


def _requirement(old: Formula | None, new: Formula | None) -> Verdict:
    if not old or not new:
        return "same" if old == new else "unknown"
    stronger, weaker = _implies(new.expr, old.expr), _implies(old.expr, new.expr)
    if stronger:
        return "same" if weaker else "tighter"
    return "looser" if weaker else "unknown"


def _implies(strong: ex.Expr, weak: ex.Expr) -> bool:
    """Whether `weak` is true whenever `strong` is, as far as their shapes show."""
    given = ex.operands(strong, "and")
    return all(
        any(term == goal or _narrower_bound(term, goal) for term in given)
        for goal in ex.operands(weak, "and")
    )


def _narrower_bound(strong: ex.Expr, weak: ex.Expr) -> bool:
    match strong, weak:
        case (
            ex.Comparison((left, ex.Constant(int() | float() as a)), (operator,)),
            ex.Comparison((same, ex.Constant(int() | float() as b)), (same_operator,)),
        ) if (left, operator) == (same, same_operator) and is_number(a) and is_number(b):
            return {"<": a <= b, "<=": a <= b, ">": a >= b, ">=": a >= b}.get(operator, False)
    return False


def locked_paths(harness: Harness) -> set[TreePath]:
    root = harness.document.root
    blocks = [((), root), *root.descendants()]
    return {path for path, node in blocks if isinstance(node, Block) and node.locked}


def _locks(old: Harness, new: Harness) -> Iterator[Finding]:
    yield from (((*path, "locked"), "looser") for path in locked_paths(old) - locked_paths(new))
