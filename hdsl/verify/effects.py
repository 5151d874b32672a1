"""What a change to a tool's `read_only` does to authority.

It has no direction of its own. A call that becomes a read escapes the rules on writes, meets those
on reads, and no longer satisfies `seen(writes())`. So each old rule that goes by effect is
compared, under the old conditions, with the new gate.
"""

from collections.abc import Iterator

from hdsl.lang.expr.functions import FUNCTIONS, WRITES
from hdsl.lang.plan import EFFECTS, Plan, Rule
from hdsl.lang.syntax import expressions as ex
from hdsl.lang.syntax.tree import TreePath
from hdsl.verify.checks import Check, budget_checks, checks, earlier_read_only, nodes_of
from hdsl.verify.verdicts import Finding

REPEAT_LAXITY = {"stop": 0, "skip": 1, "replan": 1}
"""The other values of `on_repeat` let a repeated call through."""


def read_only_findings(old: Plan, new: Plan) -> Iterator[Finding]:
    if not (earlier := earlier_read_only(old, new)):
        return
    from hdsl.verify.proofs import may_become_a_read

    changed: list[TreePath] = []
    for name, was in earlier.items():
        path: TreePath = ("action", name, "read_only")
        now = new.tools[name].read_only
        if more := may_become_a_read(new, name, was, now):
            yield from _of_more_reads(old, path)
        if fewer := may_become_a_read(new, name, now, was):
            yield from _of_fewer_reads(old, path)
        if more or fewer:
            changed.append(path)
    if not changed:
        return
    for path in changed:
        yield from _through_simulations(old, path)
    if finding := _through_rules(old, new):
        yield from (finding._replace(path=path) for path in changed)


def _of_more_reads(old: Plan, path: TreePath) -> Iterator[Finding]:
    if old.is_library:  # Its effect is a minimum, for rules that it does not know.
        yield Finding(path, "looser")
    if any(map(_holds_writes_back, old.rules)):
        why = "unlike a write, a read does not wait for a result that may make a rule abstain"
        yield Finding(path, "unknown", why=why)
    if old.program.on_repeat in REPEAT_LAXITY:
        yield Finding(path, "tighter")


def _of_fewer_reads(old: Plan, path: TreePath) -> Iterator[Finding]:
    if old.is_library:
        yield Finding(path, "tighter")
    if old.program.on_repeat in REPEAT_LAXITY:  # After a write, any call may be made again.
        yield Finding(path, "looser")


def _holds_writes_back(rule: Rule) -> bool:
    """Where calls overlap, a write waits for the results that such a rule reads."""
    if rule.action != "abstain" or rule.moment in ("message", "sampled"):
        return False
    calls = (node for node in nodes_of([rule.when]) if isinstance(node, ex.Call))
    return rule.moment == "after" or any(FUNCTIONS[call.function].query for call in calls)


def _through_simulations(old: Plan, path: TreePath) -> Iterator[Finding]:
    if WRITES in nodes_of(tool.simulate for tool in old.tools.values()):
        yield Finding(path, "unknown", why="a `simulate` reads it through `writes`")


def _through_rules(old: Plan, new: Plan) -> Finding | None:
    """The weightiest, at the path of the rule that it is about."""
    from hdsl.verify.coverage import Coverage

    coverage, successors = Coverage(old, new), _by_place(new)
    doubt = None
    for place, was in _by_place(old).items():
        # Only if the conditions alone lose something does it matter what else has changed.
        if _goes_by_effect(was.rule) and not coverage.covers([was], was):
            loss = coverage.loss(was, successors.get(place))
            if loss and loss.verdict == "looser":
                return loss
            doubt = doubt or loss
    if doubt:
        return doubt
    # This only tells `same` from `tighter`, so it attempts no proof about the history.
    backwards = Coverage(new, old)
    for now in (check for check in successors.values() if _goes_by_effect(check.rule)):
        if _reads_writes(now.rule) or not backwards.covers([now], now):
            return Finding(now.rule.path, "tighter")
    return None


def _by_place(plan: Plan) -> dict[object, Check]:
    every = (*checks(plan), *budget_checks(plan))
    return {(check.rule.path, check.moment): check for check in every}


def _goes_by_effect(rule: Rule) -> bool:
    return 0 < len(rule.effects) < len(EFFECTS) or _reads_writes(rule)


def _reads_writes(rule: Rule) -> bool:
    return WRITES in nodes_of(rule.conditions)
