"""Any conversation: a numbered row of events, each a call or a message."""

from collections.abc import Callable, Collection, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

from hdsl.lang.expr.evaluator import Formula
from hdsl.lang.expr.history import Key
from hdsl.lang.plan import EFFECTS, Effect, Plan, Rule
from hdsl.verify.symbolic import sequences
from hdsl.verify.symbolic.containers import MOST_REPEATS, Containers
from hdsl.verify.symbolic.problem import Body, Priority, Problem
from hdsl.verify.symbolic.schemas import SchemaFacts
from hdsl.verify.symbolic.sequences import Item, Segment, Seq
from hdsl.verify.symbolic.terms import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Term,
    all_of,
    any_of,
    apply,
    choose,
    literal,
    same,
)
from hdsl.verify.symbolic.values import (
    NULL,
    UNKNOWN,
    constant,
    is_a,
    is_known,
    make,
    only_if,
    three_valued,
)

ReadOnly = Mapping[str, Formula | None]
"""The `read_only` of some tools, by name."""
CallTest = Callable[["World", Formula, Term], Term]
"""Whether a condition on `args` is true of a call."""


class World:
    """The tools, the context, and what each event is. `examples.py` reads these back by name."""

    def __init__(self, problem: Problem, plan: Plan, is_true_of: CallTest) -> None:
        self.problem, self.plan, self.containers = problem, plan, Containers(problem)
        self.is_open = plan.is_open and not problem.limits
        """A search keeps to the tools that the real gate has."""
        self._named: dict[str, None] = {}
        self._is_true_of = is_true_of
        self._read_only: ReadOnly = {tool.name: tool.read_only for tool in plan.tools.values()}

    def with_read_only(self, changed: ReadOnly) -> "World":
        """The same events, of which other calls are reads."""
        other = copy(self)
        other._read_only = {**self._read_only, **changed}
        return other

    def is_named(self, tool: Term, names: Collection[str]) -> Term:
        self._named |= dict.fromkeys(names := sorted(names))
        return any_of(same(tool, name) for name in names)

    def has_effect(self, tool: Term, effects: Collection[Effect]) -> Term:
        tools = self.plan.tools.values()
        if not self.is_open:
            return self.is_named(tool, [t.name for t in tools if t.effect in effects])
        strength = apply("effect", "Int", tool)
        least = (same(tool, t.name).implies(strength >= EFFECTS.index(t.effect)) for t in tools)
        facts = (strength >= 0) & (strength < len(EFFECTS)) & all_of(least)
        self.problem.define(strength, lambda: facts)
        return any_of(same(strength, n) for n, effect in enumerate(EFFECTS) if effect in effects)

    def is_read_only(self, call: Term) -> Term:
        tool = self.tool(call)
        declared = any_of(
            self.is_named(tool, [name]) & self._is_true_of(self, condition, call)
            for name, condition in self._read_only.items()
            if condition
        )
        if not self.is_open:
            return declared
        if self.plan.is_library:  # A harness may give one to any tool that is not said to write.
            writing = [each.name for each in self.plan.tools.values() if each.writes]
            declared |= ~self.is_named(tool, writing)
        # A harness may narrow a library's condition, and a task's stand-in has none.
        return declared & apply("is left a read", "Bool", call)

    def covers(self, rule: Rule, event: Term) -> Term:
        tool = self.tool(event)
        by_effect = self.has_effect(tool, rule.effects) if rule.effects else FALSE
        if rule.effects and rule.effects != set(EFFECTS):
            is_read = self.is_read_only(event)
            by_effect = by_effect | is_read if "read" in rule.effects else by_effect & ~is_read
        return self.is_named(tool, rule.tools) | by_effect

    def given(self, name: str, *about: Term, fact: Body = is_known) -> Term:
        """A value that comes from outside."""
        value = apply(name, "Value", *about)

        def facts() -> Term:
            self.containers.keep_apart(value, NULL, f"{name} {[part.value for part in about]}")
            return fact(value)

        return self.problem.define(value, facts)

    def context(self) -> Term:
        return self.given("context", fact=lambda value: is_a(value, "object"))

    def is_call(self, event: Term) -> Term:
        return apply("is call", "Bool", event)

    def is_users(self, message: Term) -> Term:
        return apply("is user's", "Bool", message)

    def text(self, message: Term) -> Term:
        return make("text", apply("text", "Text", message))

    def tool(self, call: Term) -> Term:
        tool = apply("tool", "Text", call)
        is_real = TRUE if self.is_open else any_of(same(tool, name) for name in self.plan.tools)
        return self.problem.define(tool, lambda: self.is_call(call).implies(is_real))

    def args(self, call: Term) -> Term:
        def fit(args: Term) -> Term:
            facts = [is_a(args, "object")]
            for name in () if self.is_open else list(self._named):
                if tool := self.plan.tools.get(name):
                    fits = SchemaFacts(self.containers, tool.parameters).fits(args, tool.parameters)
                    facts.append(same(self.tool(call), name).implies(fits))
            return all_of(facts)

        return self.given("args", call, fact=fit)

    def result(self, call: Term) -> Term:
        return self.given("result", call)

    def vouches(self, call: Term, value: Term) -> Term:
        """Whether a value that the result has is the whole of a trusted field."""
        trusting = [tool.name for tool in self.plan.tools.values() if tool.trusted]
        may = TRUE if self.is_open else self.is_named(self.tool(call), trusting)
        return may & apply("vouches", "Bool", call, value)

    def has_failed(self, call: Term) -> Term:
        return apply("has failed", "Bool", call)

    def error(self, call: Term) -> Term:
        return choose(self.has_failed(call), self.text(call), NULL)

    def is_uncertain(self, call: Term) -> Term:
        return FALSE if self.problem.limits else apply("is uncertain", "Bool", call)

    def times(self, event: Term) -> Term:
        if not (self.problem.limits and self.problem.limits.repeats):
            return ONE
        times = apply("times", "Int", event)
        self.problem.prefer(Priority.PLAIN, times <= 8)
        self.problem.prefer(Priority.TERSE, times <= 128)
        return self.problem.define(times, lambda: (times >= 1) & (times <= MOST_REPEATS))

    def call_record(self, call: Term, *, with_error: bool) -> Term:
        fields = {"tool": make("text", self.tool(call)), "args": self.args(call)}
        fields |= {"result": self.result(call), "index": make("integer", call)}
        return self.containers.object_of(
            fields | ({"error": self.error(call)} if with_error else {})
        )

    def message_record(self, message: Term) -> Term:
        role = make("text", choose(self.is_users(message), "user", "assistant"))
        fields = {"role": role, "text": self.text(message), "index": make("integer", message)}
        return self.containers.object_of(fields)

    def call_names(self, call: Term) -> dict[str, Term]:
        return {"tool": make("text", self.tool(call)), "args": self.args(call)}

    def outcome_names(self, call: Term) -> dict[str, Term]:
        result = only_if(~self.has_failed(call), self.result(call))
        return self.call_names(call) | {"result": result, "error": self.error(call)}

    def answer_names(self, message: Term) -> dict[str, Term]:
        output = self.given("output", message, fact=lambda _: TRUE)
        return {"answer": self.text(message), "output": output}

    def any_history(self, length: Term) -> "SymbolicHistory":
        """For a proof. A call that is still running has a negative number."""

        def call_at(event: Term) -> Seq:
            has_begun = (event >= 0) | self.is_uncertain(event)
            return [Item(self.is_call(event) & has_begun & (event < length), event)]

        return SymbolicHistory(self, length, [Segment(call_at)], self.any_messages(length))

    def any_messages(self, length: Term) -> Seq:
        return [Segment(lambda e: [Item(~self.is_call(e) & (e >= 0) & (e < length), e)])]

    def short_history(self, length: int) -> "SymbolicHistory":
        """For a search. The plainest has a request, and then calls that succeed."""
        history = SymbolicHistory(self)
        for event in map(literal, range(length)):
            is_request = self.is_users(event) if event is ZERO else FALSE
            is_plain = choose(self.is_call(event), ~self.has_failed(event), is_request)
            self.problem.prefer(Priority.ORDINARY, is_plain)
            history = history.after(self.times(event))
        return history


@dataclass(frozen=True, eq=False)
class SymbolicHistory:
    """The numbers of the events so far."""

    world: World
    length: Term = ZERO
    calls: Seq = ()
    messages: Seq = ()
    _answers: dict[object, Term] = field(default_factory=dict, init=False)

    def after(self, times: Term = ONE) -> "SymbolicHistory":
        """With the next event, whatever it is."""
        event, is_call = self.length, self.world.is_call(self.length)
        calls = [*self.calls, Item(is_call & (times > 0), event, times)]
        messages = [*self.messages, Item(~is_call & (times > 0), event, times)]
        return SymbolicHistory(self.world, event + 1, calls, messages)

    def with_read_only(self, changed: ReadOnly) -> "SymbolicHistory":
        return replace(self, world=self.world.with_read_only(changed)) if changed else self

    @cached_property
    def without_read_only_calls(self) -> "SymbolicHistory":
        calls = sequences.where(self.calls, lambda call: ~self.world.is_read_only(call))
        return replace(self, calls=calls)

    def user_message(self, *, last: bool) -> Term:
        spoken = sequences.mapped(
            sequences.where(self.messages, self.world.is_users), self.world.text
        )
        return sequences.end(self.world.problem, spoken, UNKNOWN, last=last)

    def dialogue(self) -> Term:
        return self.world.containers.list_of(
            sequences.mapped(self.messages, self.world.message_record)
        )

    def moves(self) -> Term:
        """How many calls and answers there have been."""
        answers = sequences.where(self.messages, lambda message: ~self.world.is_users(message))
        return sequences.count(self.world.problem, [*self.calls, *answers])

    def mentions(self, value: Term, by: str) -> Term:
        world = self.world

        def counts(call: Term) -> Term:
            if by == "anyone":
                return ~world.has_failed(call)
            return ~world.has_failed(call) & world.vouches(call, value)

        sources = list(sequences.where(self.messages, world.is_users))
        if by != "user":
            sources += sequences.where(self.calls, counts)

        def says(event: Term) -> Term:
            said = apply("says", "Bool", event, value)
            world.problem.prefer(Priority.TERSE, said.implies(same(event, 0)))
            return said

        return sequences.some(world.problem, sources, says) & ~same(value, constant(""))

    def dispatched(self, is_meant: Body) -> Term:
        meant = sequences.where(self.calls, lambda call: is_meant(self.world.tool(call)))
        return sequences.count(self.world.problem, meant)

    def query(self, function: str, is_meant: Body, keys: Mapping[Key, Term]) -> Term:
        """`calls`, `attempts`, `last`, `count` or `seen`, for keys that are known."""
        question = function, is_meant(apply("any tool", "Text")), *keys.items()
        if question not in self._answers:
            self._answers[question] = self._query(function, is_meant, keys)
        return self._answers[question]

    def _query(self, function: str, is_meant: Body, keys: Mapping[Key, Term]) -> Term:
        world, problem, failed_too = self.world, self.world.problem, function == "attempts"

        def matches(call: Term, checked: Callable[[Key], bool]) -> Term:
            fits = (self._has(call, key, value) for key, value in keys.items() if checked(key))
            return all_of([is_meant(world.tool(call)), *fits])

        def is_doubt(call: Term) -> Term:
            return world.is_uncertain(call) & matches(call, lambda key: len(key) == 1)

        def is_found(call: Term) -> Term:
            counts = TRUE if failed_too else ~world.has_failed(call)
            return counts & ~world.is_uncertain(call) & matches(call, lambda _: True)

        found = sequences.where(self.calls, is_found)
        is_certain = sequences.roughly_every(problem, self.calls, lambda call: ~is_doubt(call))
        records = sequences.mapped(
            found, lambda call: world.call_record(call, with_error=failed_too)
        )
        if function == "seen":
            return three_valued(sequences.some(problem, found), is_certain)
        if function == "count":
            answer = make("integer", sequences.count(problem, found))
        elif function == "last":
            answer = sequences.end(problem, records, UNKNOWN, last=True)
        else:
            answer = world.containers.list_of(records)
        return only_if(is_certain, answer)

    def _has(self, call: Term, key: Key, wanted: Term) -> Term:
        containers = self.world.containers
        value = self.world.result(call) if len(key) > 1 else self.world.args(call)
        for name in key[1:] or key:
            value = containers.field(value, literal(name))
        return is_known(value) & containers.equal(value, wanted)
