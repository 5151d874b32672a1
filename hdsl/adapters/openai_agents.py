"""The gate inside the OpenAI Agents SDK."""

import copy
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from agents import (
    Agent,
    AgentsException,
    FunctionTool,
    GuardrailFunctionOutput,
    Handoff,
    OutputGuardrail,
    RunContextWrapper,
)
from agents.tool import (
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from hdsl.api.gate import Conversation, Halted, call_through, visit_of
from hdsl.api.given import settled
from hdsl.diagnostics import InputError
from hdsl.wire.data import to_text
from hdsl.wire.functions import as_json
from hdsl.wire.terms import ToolSpec

__all__ = ["gated"]

Context = TypeVar("Context")


class _Halted(Halted, AgentsException):
    """The SDK would wrap an exception that is not one of its own."""


@contextmanager
def _halting() -> Iterator[None]:
    try:
        yield
    except Halted as halt:
        raise _Halted(halt._ending) from None


def gated(agent: Agent[Context], conversation: Conversation) -> Agent[Context]:
    """A copy of the agent, and of each that it hands off to, behind the conversation's gate."""
    return _Gating(conversation).agent(agent)


class _Gating:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation, self._visit = conversation, visit_of(conversation)
        self._copies: dict[int, Agent[Any]] = {}

    def agent(self, agent: Agent[Any]) -> Agent[Any]:
        if id(agent) in self._copies:  # Handoffs may go round in a circle.
            return self._copies[id(agent)]
        tools = [self._tool(tool) for tool in agent.tools if isinstance(tool, FunctionTool)]
        if agent.mcp_servers or len(tools) < len(agent.tools):
            raise InputError(
                f"`{agent.name}` has hosted tools or MCP servers, whose calls would pass the gate "
                "by; use function tools, or reach a server through `hdsl serve`"
            )
        made = self._copies[id(agent)] = agent.clone(
            tools=[*tools, *map(self._review, filter(None, [self._visit.review]))],
            output_guardrails=[*agent.output_guardrails, OutputGuardrail(self._judge, "hdsl")],
        )
        made.handoffs = list(map(self._handoff, agent.handoffs))
        return made

    def _handoff(self, target: Agent[Any] | Handoff[Any, Any]) -> Agent[Any] | Handoff[Any, Any]:
        if isinstance(target, Agent):
            return self.agent(target)

        async def hand_off(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
            return self.agent(await target.on_invoke_handoff(context, arguments))

        return replace(target, on_invoke_handoff=hand_off)

    def _tool(self, tool: FunctionTool) -> FunctionTool:
        # As it is, it would turn a failure into text, which the gate would take for a result.
        raising = set_function_tool_failure_error_function(copy.copy(tool), None)

        async def invoke(context: ToolContext[Any], arguments: str) -> Any:
            with _halting():
                feedback, failure = await call_through(
                    self._conversation,
                    tool.name,
                    arguments,
                    lambda args: raising.on_invoke_tool(context, json.dumps(args)),
                )
            if not failure:
                return feedback.result if feedback.error is None else feedback.text
            told = await maybe_invoke_function_tool_failure_error_function(
                function_tool=tool, context=context, error=failure
            )
            if told is None:
                raise failure
            return self._visit.episode.mask.text(told)

        async def is_enabled(context: RunContextWrapper[Any], agent: Any) -> bool:
            own = tool.is_enabled
            is_offered = any(spec.name == tool.name for spec in self._visit.offered())
            return is_offered and (await settled(own(context, agent)) if callable(own) else own)

        made = copy.copy(tool)
        made.on_invoke_tool, made.is_enabled = invoke, is_enabled
        return made

    def _review(self, spec: ToolSpec) -> FunctionTool:
        async def invoke(_: ToolContext[Any], arguments: str) -> str:
            with _halting():
                return await self._conversation.acall(spec.name, arguments)

        return FunctionTool(
            spec.name, spec.description, spec.parameters, invoke, strict_json_schema=False
        )

    def _judge(
        self, _: RunContextWrapper[Any], __: Agent[Any], output: Any
    ) -> GuardrailFunctionOutput:
        objection = self._conversation.answer(to_text(as_json(output)))
        return GuardrailFunctionOutput(objection, tripwire_triggered=objection is not None)
