"""Whether a rule is sure to deny a call before its arguments, or an answer's text, are known."""

from functools import lru_cache

from hdsl.lang.expr.evaluator import Formula
from hdsl.lang.expr.functions import is_consultation, named_tools
from hdsl.lang.expr.scope import Scope
from hdsl.lang.plan import Plan, Rule
from hdsl.lang.syntax import expressions as ex

_OPEN = (ex.Name("args"), ex.Name("answer"), ex.Name("output"))


def sure_to_deny(rule: Rule, scope: Scope) -> bool:
    if rule.action != "deny" or not rule.require:
        return False
    if rule.when and (_is_open(rule.when.expr) or rule.when.truth(scope) is False):
        return False
    return any(_cannot_hold(term, scope) for term in _terms(rule.require))


def reads_answer(rule: Rule) -> bool:
    """Whether it is a check on the words of an answer, and not just on what came before."""
    return rule.moment == "answer" and any(_is_open(each.expr) for each in rule.conditions)


def is_detour(plan: Plan, name: str | None) -> bool:
    """Whether the rule of that name rests on a lookup or a reply, which an agent can go and get."""
    if moves := next((state.moves for state in plan.memory.states if state.name == name), None):
        return not any(tool.writes for tool in plan.tools.values() if tool.name in moves)
    requirements = (rule.require for rule in plan.rules if rule.name == name and rule.require)
    nodes = [node for require in requirements for node in ex.walk(require.expr)]
    if ex.Name("messages") in nodes or ex.Name("user_said") in nodes:
        return True
    queries = (n for n in nodes if isinstance(n, ex.Call) and n.function in ("seen", "last"))
    named = (tool for query in queries for tool in named_tools(query.arguments[0]) or ())
    return any(tool in plan.tools and not plan.tools[tool].writes for tool in named)


@lru_cache(maxsize=1024)
def _terms(require: Formula) -> list[Formula]:
    return [Formula(term) for term in ex.operands(require.expr, "and")]


def _is_open(expr: ex.Expr) -> bool:
    return any(node in _OPEN or is_consultation(node) for node in ex.walk(expr))


def _cannot_hold(term: Formula, scope: Scope) -> bool:
    if not _is_open(term.expr):
        return term.truth(scope) is not True
    return _asks_in_vain(term.expr, "seen", scope) or _surely_unknown(term.expr, scope)


def _asks_in_vain(node: ex.Node, function: str, scope: Scope) -> bool:
    if not isinstance(node, ex.Call) or node.function != function:
        return False
    tools = named_tools(node.arguments[0])
    return tools is not None and all(call.error for call in scope.history.attempts(tools, {}))


def _surely_unknown(node: ex.Node, scope: Scope) -> bool:
    """Follows only the operators through which an unknown always spreads."""
    spreads = isinstance(node, ex.Attribute | ex.Index | ex.Unary | ex.Binary)
    if spreads or (isinstance(node, ex.Comparison) and len(node.operators) == 1):
        return any(_surely_unknown(child, scope) for child in ex.children(node))
    return _asks_in_vain(node, "last", scope)
