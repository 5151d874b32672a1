"""Whether the new gate still objects to all that one old rule did.

Asking this of each old rule alone means that no edit can hide behind another. The question starts
with the rule's new version, and takes in other rules only when the real gate shows that they
matter, so a harness with many rules takes no longer for each.
"""

from collections.abc import Sequence
from dataclasses import replace

from hdsl.gate.decisions import Decision
from hdsl.gate.policy import Policy
from hdsl.lang.compiler.test_blocks import TestCase
from hdsl.lang.plan import Plan, Rule, Verdict
from hdsl.lang.syntax import expressions as ex
from hdsl.lang.syntax.printer import one_line
from hdsl.lang.syntax.tree import TreePath
from hdsl.verify.checks import Check, budget_checks, checks, earlier_read_only, overlap
from hdsl.verify.proofs import is_covered, uncovered
from hdsl.verify.symbolic.objections import costly_parts
from hdsl.verify.verdicts import Finding, Witness
from hdsl.verify.witnesses import decide, shortened

_ROUNDS, _MOST_RULES = 12, 40
_LARGE = 500
"""Parts of expressions. A search through more can take many seconds."""
_LONGEST_QUOTE = 90


class Coverage:
    """Compares the rules of an old plan, one at a time, with the whole of a new one."""

    def __init__(self, old: Plan, new: Plan) -> None:
        self._old, self._new = old, Policy(new)
        self._read_only = earlier_read_only(old, new)
        self._old_rules = {rule.path: rule for rule in old.rules}
        self._checks = [*checks(new), *budget_checks(new)]
        self._by_name: dict[str, list[Check]] = {}
        for check in self._checks:
            self._by_name.setdefault(check.rule.name, []).append(check)
        self._helpful: list[Check] = []
        """The rules that were taken in last. They often settle the next question too."""
        self._has_witness = False

    def loss(self, was: Check, now: Check | None) -> Finding | None:
        """None if it is proved that nothing is lost."""
        own = [now] if now and now.can_replace(was) else []
        if self.covers(own, was):
            return None
        cover = [*own, *(c for c in self._helpful if c not in own and self._can_help(c, was))]
        if cover != own and self.covers(cover, was):
            return None
        tried = len(cover)
        weaker = [now.rule] if now and not own and now.moment == was.moment else []
        for _ in range(_ROUNDS):
            if self._has_witness and _size([was, *cover]) > _LARGE:
                break  # One shared `let` can change many large rules, and one example is enough.
            found = self._search(was, cover, weaker)
            if isinstance(found, Witness):
                self._has_witness = True
                return Finding(was.rule.path, "looser", found)
            if not found:
                break
            cover, self._helpful = [*cover, *found], found
        others = (check for check in self._checks if self._can_help(check, was))
        for chosen in (cover, [*dict.fromkeys([*cover, *others])][:_MOST_RULES]):
            if len(chosen) > tried and self.covers(chosen, was):
                return None
            tried = len(chosen)
        return Finding(was.rule.path, "unknown", why=self._doubt(was.rule, now and now.rule, own))

    def covers(self, chosen: Sequence[Check], was: Check) -> bool:
        """Whether it is proved that these object under the new plan to all that `was` did."""
        return is_covered(self._new.plan, was.rule, _rules(chosen), self._read_only)

    def _can_help(self, check: Check, was: Check) -> bool:
        return check.can_replace(was) and overlap(self._new.plan, check.rule, was.rule)

    def _search(self, was: Check, cover: list[Check], weaker: list[Rule]) -> Witness | list[Check]:
        """A confirmed witness, or else other rules that stand in the way of one."""
        budget = replace(self._old.budget, calls=None)
        if was.rule.path != ("budget", "writes"):
            budget = replace(budget, writes=None)
        alone = Policy(replace(self._old, rules=self._old_at(was.rule.path), budget=budget))

        def is_objected_to(conversation: TestCase) -> bool:
            return was.rule.name in decide(alone, was.moment, conversation).rules

        def is_witness(found: TestCase) -> bool:
            return is_objected_to(found) and _is_laxer(decide(self._new, was.moment, found), was)

        candidates = uncovered(self._new.plan, was.rule, _rules(cover), weaker, self._read_only)
        for found in filter(is_objected_to, candidates):
            if _is_laxer(decision := decide(self._new, was.moment, found), was):
                if (short := shortened(self._new, found, is_witness)) is not found:
                    decision = decide(self._new, was.moment, short)
                return self._witness(was, short, decision.verdict)
            named = (check for name in decision.rules for check in self._by_name.get(name, ()))
            if others := [c for c in named if c.can_replace(was) and c not in cover]:
                # Among many rules that differ by a constant, the middle one halves what is left.
                return [*dict.fromkeys([others[0], others[len(others) // 2], others[-1]])]
        return []

    def _old_at(self, path: TreePath) -> tuple[Rule, ...]:
        return (self._old_rules[path],) if path in self._old_rules else ()

    def _witness(self, was: Check, conversation: TestCase, new: Verdict) -> Witness:
        """Beside a rule that objects, only stricter ones can change the old gate's verdict."""
        stricter = (r for r in self._old.rules if r.action not in (was.rule.action, "ask"))
        gate = Policy(replace(self._old, rules=(*self._old_at(was.rule.path), *stricter)))
        old = decide(gate, was.moment, conversation).verdict
        return Witness(
            was.moment, conversation, old, new, was.rule.name if old == new == "ask" else None
        )

    def _doubt(self, was: Rule, now: Rule | None, own: list[Check]) -> str:
        if is_covered(self._new.plan, was, _rules(own), self._read_only, counts_steps=False):
            costly = _quoted([part for each in was.conditions for part in costly_parts(each.expr)])
            return f"the old rule also objects when it runs out of steps in {costly}"
        before, after = _atoms(was), _atoms(now) if now else []
        gone, new = [c for c in before if c not in after], [c for c in after if c not in before]
        if gone and new:
            return f"the prover cannot compare {_quoted(new)} with {_quoted(gone)}"
        return f"the prover cannot tell when {_quoted(gone or new or before)} holds"


def _rules(chosen: Sequence[Check]) -> list[Rule]:
    return [check.rule for check in chosen]


def _size(chosen: Sequence[Check]) -> int:
    return sum(1 for rule in _rules(chosen) for part in _atoms(rule) for _ in ex.walk(part))


def _is_laxer(decision: Decision, was: Check) -> bool:
    if decision.verdict == "ask":
        return was.rule.action != "ask" or was.rule.name not in decision.rules
    if decision.verdict == "deny":
        is_by_a_rule = decision.rule not in ("invalid-arguments", "unknown-tool")
        return is_by_a_rule and was.rule.action == "abstain" and was.rule.moment != "sampled"
    return decision.verdict == "allow"


def _atoms(rule: Rule) -> list[ex.Node]:
    """The parts that `and`, `or` and `not` join."""

    def parts(node: ex.Node) -> list[ex.Node]:
        if isinstance(node, ex.Logic) or (isinstance(node, ex.Unary) and node.operator == "not"):
            return [part for child in ex.children(node) for part in parts(child)]
        return [node]

    return [part for formula in rule.conditions for part in parts(formula.expr)]


def _quoted(nodes: Sequence[ex.Node]) -> str:
    texts = dict.fromkeys(map(one_line, nodes))
    cut = (text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}…" for text in texts)
    return " and ".join(f"`{text}`" for text in [*cut][:3])
