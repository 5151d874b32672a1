"""Judges messages, calls, results and answers."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property

from hdsl.core.errors import did_you_mean
from hdsl.core.json import Json, JsonObject
from hdsl.core.types import ToolCall
from hdsl.events import Note, Shadowed
from hdsl.gate import budget
from hdsl.gate.arguments import Validator, read_output, with_defaults
from hdsl.gate.decisions import ALLOW, Decision
from hdsl.gate.effects import as_called
from hdsl.gate.masked_history import mask_of, masked_call, masked_scope
from hdsl.gate.partial_eval import sure_to_deny
from hdsl.gate.words import words_check
from hdsl.lang.expr.history import History, PastCall
from hdsl.lang.expr.scope import Scope
from hdsl.lang.expr.values import Unknown, Value, first_unknown
from hdsl.lang.plan import Effect, Phase, Plan, Rule, Tool, consultations

DONE = "The work is done. Give your final answer."
_MASKED_DOUBT = "it depends on a masked value"
_PRECEDENCE = ("abstain", "stop", "deny", "ask")


_RuleIndex = dict[tuple[Phase] | tuple[Phase, str, Effect], list[Rule]]
"""Those about a call go by its tool's name and its own effect."""


class Policy:
    """A plan's rules, indexed by when they are judged. It only reads the history it is given.

    In shadow mode it offers and allows everything, and a decision says what it would have been."""

    def __init__(self, plan: Plan, *, shadow: bool = False) -> None:
        self.plan, self.is_shadow = plan, shadow
        self._validators: dict[str, Validator] = {}
        self._rules = _indexed(plan, plan.rules)
        self._shadow_guards = _indexed(plan, plan.shadow_guards)
        self._consulting = {r.path for r in (*plan.rules, *plan.shadow_guards) if consultations(r)}
        self.consults = bool(self._consulting)
        """Whether any rule asks for a read or for a model's answer."""

    def enforced(self, decision: Decision, tool: str | None = None) -> Decision:
        """What is carried out of it."""
        if not self.is_shadow or decision.verdict == "allow":
            return decision
        shadowed = (*decision.shadowed, *_as_shadowed(decision, tool))
        return replace(ALLOW, notes=decision.notes, shadowed=shadowed)

    def as_judged(self, name: str, args: JsonObject) -> JsonObject:
        """The arguments that rules see, in a call and in the history."""
        tool = self.plan.tools.get(name)
        return with_defaults(args, tool.parameters) if tool and tool.has_defaults else args

    def offered(self, history: History) -> list[Tool]:
        return [tool for name, tool in self.plan.tools.items() if self.offers(history, name)]

    def offers(self, history: History, name: str) -> bool:
        if self.is_shadow:
            return True
        if not (tool := self.plan.tools.get(name)):
            return False
        rules = self._about("offer", tool)
        return not rules or _judge(rules, history, {}).verdict == "allow"

    def may_allow(self, history: History, tool: str | None) -> bool:
        """False only if no call to `tool` (or, for None, no answer) could pass now."""

        def may_pass(rules: list[Rule]) -> bool:
            return not any(sure_to_deny(rule, Scope(history, {"tool": tool})) for rule in rules)

        if self.is_shadow:
            return True
        if not tool:
            return may_pass(self._at("answer"))
        known = self.plan.tools.get(tool)
        return not known or any(may_pass(self._about("before", form)) for form in known.forms)

    def on_message(self, history: History) -> Decision:
        return _judge(self._at("message"), history, {})

    def is_done(self, history: History) -> bool:
        if self.plan.done is None:
            return False
        return self.plan.done.truth(scope := Scope(history)) is True or scope.is_past_limit

    def out_of_role(self, history: History, name: str, subagent: str | None) -> Decision | None:
        """Denies a subagent the tools that are not its own, and every agent any once it is done."""
        if (role := self.plan.subagents.get(subagent or "")) and name not in role.tools:
            return Decision("deny", (f"action.{subagent}.tools",), "It is not one of your tools.")
        return Decision("deny", ("planning.done",), DONE) if self.is_done(history) else None

    def before_call(self, history: History, name: str, args: Json) -> Decision:
        if not (tool := self.plan.tools.get(name)):
            hint = did_you_mean(name, (tool.name for tool in self.offered(history)))
            say = f"There is no tool `{name}`; {hint or 'use one on offer'}"
            return Decision("deny", ("unknown-tool",), say)
        if problem := self.argument_error(name, args):
            problem = mask_of(history).quoting(args, problem)
            return Decision("deny", ("invalid-arguments",), f"Invalid arguments: {problem}")
        tool = as_called(tool, args, history.context)
        rules = self._about("offer", tool) + self._about("before", tool)
        names = {"tool": name, "args": self.as_judged(name, args)}
        decision = _judge(rules, history, names)
        may_run = decision.verdict in ("allow", "ask")
        if may_run and (stop := budget.before_call(self.plan, history, tool)):
            decision = replace(stop, notes=decision.notes)
        if guards := self._shadow_guards.get(("before", name, tool.effect)):
            watched = (_judge([guard], history, names) for guard in guards)
            shadowed = tuple(event for each in watched for event in _as_shadowed(each, name))
            return replace(decision, shadowed=shadowed)
        return decision

    def needs(self, history: History, call: ToolCall) -> list[ToolCall | str]:
        if call.tool not in self.plan.tools or self.argument_error(call.tool, call.args):
            return []
        tool = as_called(self.plan.tools[call.tool], call.args, history.context)
        shadowed = self._shadow_guards.get(("before", tool.name, tool.effect), [])
        scope = Scope(history, {"tool": tool.name, "args": self.as_judged(tool.name, call.args)})
        for rule in (*self._about("before", tool), *self._about("sampled", tool), *shadowed):
            if rule.path in self._consulting:
                _objects(rule, scope)
        return scope.needs

    def argument_error(self, name: str, args: Json) -> str | None:
        """What is wrong with the arguments of a call to a tool or an aid."""
        if name not in self._validators:
            tool = self.plan.tools.get(name) or self.plan.aids[name].spec
            self._validators[name] = Validator(tool.parameters)
        return self._validators[name].arguments_problem(args)

    def needs_samples(self, history: History, call: ToolCall) -> list[Rule]:
        if not (tool := self.plan.tools.get(call.tool)):
            return []
        if not (rules := self._about("sampled", as_called(tool, call.args, history.context))):
            return []
        scope = Scope(history, {"tool": call.tool, "args": self.as_judged(call.tool, call.args)})
        return [rule for rule in rules if not rule.when or rule.when.truth(scope) is not False]

    def on_samples(
        self, history: History, rule: Rule, call: ToolCall, agreement: float
    ) -> Decision:
        args = self.as_judged(call.tool, call.args)
        names = {"tool": call.tool, "args": args, "agreement": agreement}
        return self.enforced(_judge([rule], history, names), call.tool)

    def judges_result_of(self, tool: str) -> bool:
        return bool(self._after(tool))

    def after_call(self, history: History, call: PastCall) -> Decision:
        rules = self._after(call.tool)
        return _judge(rules, history, after_call_names(call), call) if rules else ALLOW

    @property
    def judges_answers(self) -> bool:
        """Whether words must be held back from the user until they have been checked."""
        return (self.plan.output is not None or bool(self._at("answer"))) and not self.is_shadow

    def on_answer(self, history: History, text: str) -> Decision:
        output, schema = read_output(text), self.plan.output
        if schema is not None:
            is_unread = isinstance(output, Unknown)
            problem = output.why if is_unread else Validator(schema).problem(output)
            if problem:
                problem = mask_of(history).quoting(text if is_unread else output, problem)
                say = f"It must be JSON that fits the schema: {problem}"
                return Decision("deny", ("action.output",), say)
        return _judge(self._at("answer"), history, {"answer": text, "output": output})

    def on_words(self, history: History, text: str) -> Decision:
        """For what the model tells the user apart from a final answer."""
        if not self._words_checks:
            return ALLOW
        return _judge(self._words_checks, history, {"answer": text, "output": read_output(text)})

    @cached_property
    def _words_checks(self) -> list[Rule]:
        return list(filter(None, map(words_check, self._at("answer"))))

    def _at(self, moment: Phase) -> list[Rule]:
        return self._rules.get((moment,), [])

    def _about(self, moment: Phase, tool: Tool) -> list[Rule]:
        return self._rules.get((moment, tool.name, tool.effect), [])

    def _after(self, name: str) -> list[Rule]:
        """No such rule is chosen by effect."""
        return self._about("after", tool) if (tool := self.plan.tools.get(name)) else []


def _indexed(plan: Plan, rules: Iterable[Rule]) -> _RuleIndex:
    index: _RuleIndex = {}
    forms = [form for tool in plan.tools.values() for form in tool.forms]
    for rule in rules:
        if rule.moment in ("message", "answer"):
            index.setdefault((rule.moment,), []).append(rule)
            continue
        for tool in filter(rule.covers, forms):
            index.setdefault((rule.moment, tool.name, tool.effect), []).append(rule)
    return index


def _as_shadowed(decision: Decision, tool: str | None) -> tuple[Shadowed, ...]:
    if decision.verdict == "allow":
        return ()
    return (Shadowed(verdict=decision.verdict, rules=decision.rules, text=decision.say, tool=tool),)


def after_call_names(call: PastCall) -> dict[str, Value]:
    result = call.result if call.error is None else Unknown("the call failed")
    return {"tool": call.tool, "args": call.args, "result": result, "error": call.error}


def _judge(
    rules: Iterable[Rule],
    history: History,
    names: Mapping[str, Value],
    latest: PastCall | None = None,
) -> Decision:
    """Evaluates every rule, and then lets the weightiest kind of objection decide."""
    objections: list[Decision] = []
    notes: list[Note] = []
    for rule in rules:
        objects, unknown = _objects(rule, scope := Scope(history, names))
        if not (objects or unknown or scope.faults):
            continue
        if latest:
            scope.seen.append([latest])
        if (unknown or scope.faults) and mask_of(history):
            unknown = _mask_doubts(rule, scope, unknown)
        if objects:
            objections.append(_objection(rule, scope, unknown))
        elif scope.is_past_limit and not rule.require:  # Otherwise a large input turns it off.
            say = f"the rule `{rule.name}` could not be judged: {scope.faults[-1]}"
            objections.append(Decision("stop", (rule.name,), say))
        if scope.faults or unknown:
            doubts = dict.fromkeys([*scope.faults, *([unknown.why] if unknown else [])])
            notes += (Note(rule=rule.name, text=text) for text in doubts)
    if not (objections or notes):
        return ALLOW
    for verdict in _PRECEDENCE:
        if chosen := [objection for objection in objections if objection.verdict == verdict]:
            # The first abstention in the file speaks for the episode; guards speak together.
            chosen = chosen[:1] if verdict == "abstain" else sorted(chosen, key=lambda d: d.rules)
            names_given = tuple(name for objection in chosen for name in objection.rules)
            say = "\n".join(objection.say for objection in chosen)
            return replace(chosen[0], rules=names_given, say=say, notes=tuple(notes))
    return replace(ALLOW, notes=tuple(notes))


def _objects(rule: Rule, scope: Scope) -> tuple[bool, Unknown | None]:
    applies = rule.when.truth(scope) if rule.when else True
    if rule.require is None or applies is False:
        return applies is True, applies if isinstance(applies, Unknown) else None
    if (holds := rule.require.truth(scope)) is True and applies is True:
        return False, None
    return holds is not True, first_unknown((holds, applies))


def _mask_doubts(rule: Rule, scope: Scope, unknown: Unknown | None) -> Unknown | None:
    """Reasons quote values, so only those are given that the masked data gives too."""
    _, again = _objects(rule, masked := masked_scope(scope))
    scope.faults = [fault if fault in masked.faults else _MASKED_DOUBT for fault in scope.faults]
    is_true = again and (again.why in scope.faults or again.why not in masked.faults)
    return unknown and (again if is_true else Unknown(_MASKED_DOUBT))


def _objection(rule: Rule, scope: Scope, unknown: Unknown | None) -> Decision:
    mask = mask_of(scope.history)
    if rule.action == "abstain":
        read = tuple(masked_call(mask, call).to_json() for call in scope.observed)
        say = rule.say.text(masked_scope(scope)) if rule.say else f"I cannot do this ({rule.name})."
        return Decision("abstain", (rule.name,), mask.authored(say), rule.reason, read)
    if rule.say:
        say = rule.say.text(masked_scope(scope))
    else:
        say = f"{rule.name} requires {rule.require!r}."
    doubt = f" (Unknown: {unknown.why}.)" if unknown else ""
    return Decision(rule.action, (rule.name,), mask.authored(say + doubt))
