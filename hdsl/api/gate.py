"""The gate alone, for an agent that another loop or framework runs."""

import asyncio
import inspect
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from hdsl.api.concurrency import TurnQueue, at_once
from hdsl.api.external import ExternalEpisodes
from hdsl.api.loading import STORE, AnyPath, Compiled, runnable
from hdsl.api.recording import ConversationRecorder
from hdsl.api.validation import Approve, approver, as_object, maybe_await
from hdsl.core.errors import HdslError, InputError
from hdsl.core.frames import ToolResult
from hdsl.core.json import Json, JsonObject, encodable, to_text
from hdsl.core.python.functions import call_with, describe
from hdsl.core.python.injection import Injector
from hdsl.core.python.to_json import as_json
from hdsl.core.tool_schema import wire_name, write_chat_tool
from hdsl.core.types import ToolCall
from hdsl.environments.discovery import function_of
from hdsl.events import Approval, Called, Ending, Event
from hdsl.gate.arguments import as_dispatched
from hdsl.gate.decisions import Decision
from hdsl.gate.outcomes import EpisodeOver, explanation
from hdsl.lang.plan import Plan, Tool, Verdict
from hdsl.runtime.callback_dispatch import (
    NO_CONTROL_FLOW,
    CallbackDispatcher,
    ControlFlowExceptions,
    ToolCallback,
)
from hdsl.runtime.external import ExternalEpisode, attempted_write
from hdsl.runtime.inputs import Approver
from hdsl.runtime.tool_calls import PATIENCE, new_call_id
from hdsl.store.conversations import read_saved

_NESTED: ContextVar[Mapping["Conversation", TurnQueue]] = ContextVar("nested")
"""A tool may run an agent of its own. Its calls take turns among themselves, within that call."""


class Halted(HdslError):  # noqa: N818 (abstaining is no error)
    """The conversation is over: a rule abstained, or a limit was reached."""

    def __init__(self, ending: Ending) -> None:
        super().__init__(explanation(ending))
        self.outcome, self.reason, self.rule = ending.outcome, ending.reason, ending.rule
        self._ending = ending

    def __reduce__(self) -> tuple[type, tuple[Ending]]:
        return Halted, (self._ending,)


@dataclass(frozen=True)
class CallDecision:
    """What the gate says to one call. It can be pickled, and its `id` is enough to `record`."""

    verdict: Verdict
    id: str
    tool: str
    args: Json
    """Those to run the tool with: as they were judged, with its defaults spelt out."""
    rules: tuple[str, ...]
    say: str
    text: str | None
    """For the model, if the call is denied."""

    @property
    def rule(self) -> str | None:
        return self.rules[0] if self.rules else None


class Gate:
    """A harness's rules and limits, ready for any number of conversations."""

    def __init__(
        self,
        harness: AnyPath | Compiled,
        *,
        store: AnyPath | None = STORE,
        log: AnyPath | None = None,
        masked: bool = False,
        shadow: bool = False,
    ) -> None:
        self._harness = runnable(harness)
        folder, file = (None if p is None else Path(p).absolute() for p in (store, log))
        self._episodes = ExternalEpisodes(
            self._harness, "gate", folder, file, masked=masked, shadow=shadow
        )

    def conversation(
        self,
        functions: Mapping[str, Callable[..., Any]] | None = None,
        *,
        id: str | None = None,
        saved: JsonObject | str | None = None,
        state: JsonObject | None = None,
        context: JsonObject | None = None,
        approve: Approve | None = None,
    ) -> "Conversation":
        """With an `id` that the store has, or what `export` gave, it takes that one up again."""
        episode, recorder = self._episodes.open(
            None if context is None else as_object(context, "context"),
            id=id,
            saved=None if saved is None else read_saved(saved),
            approver=approver(approve or (lambda _: False)),
        )
        return Conversation(episode, recorder, functions or {}, Injector(state))


class _Step:
    """Stands around each thing that a conversation is asked to do."""

    def __init__(self, recorder: ConversationRecorder, inject: Injector) -> None:
        self._recorder, self._inject = recorder, inject

    def __enter__(self) -> None:
        if not self._recorder.is_open:
            raise InputError("the conversation is closed")

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._inject.write_back()
        if isinstance(error, EpisodeOver):
            raise Halted(error.ending) from None


class Conversation:
    """One history, with its own counts and limits. `Gate.conversation` makes it."""

    def __init__(
        self,
        episode: ExternalEpisode,
        recorder: ConversationRecorder,
        functions: Mapping[str, Callable[..., Any]],
        inject: Injector,
    ) -> None:
        self._recorder, self._episode = recorder, episode
        self._functions, self._inject = functions, inject
        self._names = {wire_name(name): name for name in self._episode.plan.tools}
        self._outermost, self._step = TurnQueue(PATIENCE), _Step(recorder, inject)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._episode.leave()
        self._recorder.close()

    @property
    def id(self) -> str:
        return self._recorder.shared_id()

    @property
    def events(self) -> tuple[Event, ...]:
        with self._episode.step():
            return tuple(self._episode.session.events)

    def export(self) -> JsonObject:
        """All of it as JSON data, for `Gate.conversation(saved=…)`."""
        with self._episode.step():
            return self._recorder.export()

    @property
    def tools(self) -> list[Any]:
        """Those on offer now, for Chat Completions."""
        return [write_chat_tool(t) for t in self._episode.offered()]

    def hear(self, text: str) -> str:
        """Takes in a message from the user, and gives it as the model may see it."""
        with self._turns.in_thread(), self._step:
            return self._episode.hear(_text(text))

    def answer(self, text: str | None) -> str | None:
        """Judges what the agent would tell the user. Gives the objection, if there is one."""
        with self._turns.in_thread(), self._step:
            return self._episode.judge_answer(_text(text or ""))

    def call(self, tool: str, arguments: str | JsonObject) -> str:
        """Runs the function if the gate allows it, and gives the text for the model."""
        if inspect.iscoroutinefunction(self._functions.get(self._names.get(tool, tool))):
            raise InputError(f"the function for `{tool}` is async; use `acall`")
        dispatcher = CallbackDispatcher(self._function(tool), self._recorder.record_effect, _sleep)
        with self._turns.in_thread():
            return at_once(self._through(tool, arguments, dispatcher)).text

    async def acall(self, tool: str, arguments: str | JsonObject) -> str:
        """A function that is not async runs on a thread, so that the event loop goes on."""
        function = self._function(tool, in_thread=True)
        return (await call_through(self, tool, arguments, function))[0].text

    def check(self, tool: str, arguments: str | JsonObject) -> CallDecision:
        """Judges a call, and runs nothing. An allowed one counts from now on, as under way."""
        episode, id = self._episode, new_call_id()
        call = episode.read_call(self._names.get(tool, tool), _written(arguments))
        with self._step:
            return self._decided(id, call, episode.check(id, call))

    def approve(self, asked: CallDecision, approved: bool = True) -> CallDecision:
        """Gives a person's answer to a decision of `ask`, and judges the call again."""
        if not isinstance(approved, bool):
            raise TypeError(f"`approved` must be True or False, not {approved!r}")
        if asked.verdict != "ask":
            raise InputError(f"only `ask` can be answered, and this decision is `{asked.verdict}`")
        call, id = ToolCall(asked.tool, asked.args), asked.id
        approval = Approval(**vars(call), granted=approved, guards=asked.rules)
        with self._step:
            return self._decided(id, call, self._episode.answer_question(id, approval))

    def record(
        self, decision: CallDecision | str, *, result: object = None, error: object = None
    ) -> str:
        """Reports how an allowed call went, and gives the text for the model."""
        if error is not None and result is not None:
            raise InputError("a call has a `result` or an `error`, and not both")
        if isinstance(error, BaseException):
            error = describe(error)
        told = None if error is None else encodable(to_text(as_json(error)))
        with self._step:
            return self._episode.report(_id_of(decision), result=as_json(result), error=told).text

    def withdraw(self, decision: CallDecision | str) -> None:
        """Reports that an allowed call was not made after all, so that it no longer counts."""
        with self._step:
            self._episode.withdraw(_id_of(decision))

    def _decided(self, id: str, call: ToolCall, decision: Decision) -> CallDecision:
        tool, args, verdict = self._episode.tool(call.tool), call.args, decision.verdict
        if verdict == "allow":
            args = as_json(as_dispatched(args, tool))  # The caller's to change.
        if effect := attempted_write(self._episode, call, decision):
            self._recorder.add_effect(effect)
        text = self._episode.denial(decision).text if verdict == "deny" else None
        return CallDecision(verdict, id, call.tool, args, decision.rules, decision.say, text)

    @property
    def _turns(self) -> TurnQueue:
        return _NESTED.get({}).get(self, self._outermost)

    def _function(self, tool: str, *, in_thread: bool = False) -> ToolCallback:
        name = self._names.get(tool, tool)
        if name in self._episode.plan.tools and name not in self._functions:
            raise InputError(f"the conversation was given no function for `{name}`")
        function = function_of(self._functions.get(name))

        async def run(args: JsonObject) -> Any:
            if function is None:  # Shadow mode lets it get this far.
                raise LookupError(f"there is no tool `{name}`")
            if in_thread and not inspect.iscoroutinefunction(function):
                given = await asyncio.to_thread(call_with, function, args, self._inject)
                return await maybe_await(given)
            return await maybe_await(call_with(function, args, self._inject))

        return run

    async def _through(
        self,
        tool: str,
        arguments: str | JsonObject,
        dispatcher: CallbackDispatcher,
        approver: Approver | None = None,
    ) -> ToolResult:
        name, written = self._names.get(tool, tool), _written(arguments)
        token = _NESTED.set({**_NESTED.get({}), self: TurnQueue(PATIENCE)})
        try:
            with self._step:
                reader = partial(self._read, blocks=dispatcher.sleep is _sleep)
                return await self._episode.call(name, written, dispatcher, approver, reader)
        finally:
            _NESTED.reset(token)
            if dispatcher.interruption:
                raise dispatcher.interruption

    async def _read(self, tool: Tool, args: JsonObject, *, blocks: bool) -> Called | None:
        function = self._functions.get(tool.name)
        if function is None or (blocks and inspect.iscoroutinefunction(function)):
            return None
        made = partial(Called, tool=tool.name, args=args, verdict="allowed")
        try:
            return made(result=as_json(await self._function(tool.name, in_thread=not blocks)(args)))
        except Exception as error:
            return made(error=describe(error))


async def call_through(
    conversation: Conversation,
    tool: str,
    arguments: str | JsonObject,
    function: ToolCallback,
    control_flow: ControlFlowExceptions = NO_CONTROL_FLOW,
    approver: Approver | None = None,
    *,
    blocks: bool = False,
) -> tuple[ToolResult, Exception | None]:
    """For adapters: also gives what the function raised. If it `blocks`, it can run `at_once`."""
    recorder, plan = conversation._recorder, conversation._episode.plan
    sleep, turns = _sleep if blocks else asyncio.sleep, conversation._turns
    dispatcher = CallbackDispatcher(function, recorder.record_effect, sleep, control_flow)
    with turns.in_thread() if blocks else nullcontext():
        async with nullcontext() if blocks else turns.in_task():
            result = await conversation._through(tool, arguments, dispatcher, approver)
    # A framework may print more of an object than its JSON shows, so a mask rules the object out.
    is_unmasked = result.error is None and not plan.redactions
    if is_unmasked and result.result == as_json(dispatcher.result):
        result = replace(result, result=dispatcher.result)
    return result, dispatcher.failure


def episode_of(conversation: Conversation) -> ExternalEpisode:
    """For adapters."""
    return conversation._episode


def recorder_of(conversation: Conversation) -> ConversationRecorder:
    """For adapters."""
    return conversation._recorder


def plan_of(gate: Gate | Conversation) -> Plan:
    """For adapters."""
    return gate._harness.plan if isinstance(gate, Gate) else gate._episode.plan


def _id_of(decision: CallDecision | str) -> str:
    if isinstance(decision, str):
        return decision
    if decision.verdict != "allow":
        raise InputError(f"the call to `{decision.tool}` was not allowed, so it has no result")
    return decision.id


def _written(arguments: str | JsonObject) -> str:
    return encodable(arguments if type(arguments) is str else to_text(as_json(arguments)))


def _text(given: object) -> str:
    if not isinstance(given, str):
        raise InputError(f"a message is given as text, not as {type(given).__name__}")
    return encodable(given)


async def _sleep(seconds: float) -> None:
    time.sleep(seconds)
