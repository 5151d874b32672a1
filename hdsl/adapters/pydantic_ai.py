"""The gate inside Pydantic AI."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from pydantic_ai import (
    ApprovalRequired,
    CallDeferred,
    FunctionToolset,
    ModelRetry,
    RunContext,
    Tool,
    ToolDefinition,
    ToolReturn,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ToolFailed, ToolFailedError, ToolRetryError
from pydantic_ai.messages import TextContent, ToolCallPart
from pydantic_ai.output import OutputContext

from hdsl.api.gate import Conversation, call_through, episode_of
from hdsl.core.errors import InputError
from hdsl.core.json import JsonObject, to_text
from hdsl.core.python.to_json import as_json
from hdsl.runtime.callback_dispatch import ControlFlowExceptions

__all__ = ["gated"]

_CONTROL_FLOW = ControlFlowExceptions(not_run=(ApprovalRequired,), unsettled=(CallDeferred,))


def gated(conversation: Conversation) -> AbstractCapability[Any]:
    """A capability that puts a run's tools and output behind the conversation's gate."""
    return _Gated(conversation)


class _Gated(AbstractCapability[Any]):
    def __init__(self, conversation: Conversation) -> None:
        super().__init__()
        self._conversation, self._episode = conversation, episode_of(conversation)

    def get_toolset(self) -> FunctionToolset[Any] | None:
        if not (spec := self._episode.review):
            return None
        # The gate answers this call itself, so its function never runs.
        review = Tool.from_schema(dict, spec.name, spec.description, spec.parameters)
        return FunctionToolset([review])

    async def prepare_tools(
        self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        offered = {spec.name for spec in self._episode.offered()}
        return [tool for tool in tool_defs if tool.name in offered]

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: JsonObject,
        handler: Callable[[JsonObject], Awaitable[Any]],
    ) -> Any:
        """It judges the arguments as pydantic has built them, since those are what runs."""
        returned: Any = None

        async def run(_: JsonObject) -> Any:
            nonlocal returned
            returned = await handler(args)
            return returned.return_value if isinstance(returned, ToolReturn) else returned

        talk = self._conversation
        result, failure = await call_through(talk, call.tool_name, args, run, _CONTROL_FLOW)
        if isinstance(failure, ModelRetry | ToolRetryError):
            raise ModelRetry(self._episode.mask.text(str(failure)))
        if isinstance(failure, ToolFailed | ToolFailedError):
            raise ToolFailed(self._episode.mask.text(str(failure)))
        if failure:
            raise failure
        if result.error is not None:
            raise ToolFailed(result.error)
        if isinstance(returned, ToolReturn):
            content = self._masked(returned.content)
            return replace(returned, return_value=result.result, content=content)
        return result.result

    def _masked(self, content: Any) -> Any:
        if isinstance(content, list | tuple):
            return list(map(self._masked, content))
        if isinstance(content, TextContent):
            return replace(content, content=self._masked(content.content))
        return self._episode.mask.text(content) if isinstance(content, str) else content

    async def before_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any
    ) -> Any:
        name, tool = output_context.function_name, output_context.tool_def
        names = {name, tool and tool.name}
        if output_context.has_function and (not name or names & self._episode.plan.tools.keys()):
            raise InputError(
                f"the output function `{name or '…'}` may be one of the harness's tools, "
                "and would bypass the gate; give it to the agent as a tool"
            )
        return output

    async def after_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any
    ) -> Any:
        if ctx.partial_output:
            return output
        if objection := self._conversation.answer(to_text(as_json(output))):
            raise ModelRetry(objection)
        return output
