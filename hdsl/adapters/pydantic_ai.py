"""The gate inside Pydantic AI."""

from collections.abc import Awaitable, Callable
from typing import Any

from pydantic_ai import FunctionToolset, ModelRetry, RunContext, Tool, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ToolFailed, ToolFailedError, ToolRetryError
from pydantic_ai.messages import ToolCallPart

from hdsl.api.gate import Conversation, call_through, visit_of
from hdsl.wire.data import JsonObject, to_text
from hdsl.wire.functions import as_json

__all__ = ["gated"]


def gated(conversation: Conversation) -> AbstractCapability[Any]:
    """A capability that puts a run's tools and output behind the conversation's gate."""
    return _Gated(conversation)


class _Gated(AbstractCapability[Any]):
    def __init__(self, conversation: Conversation) -> None:
        super().__init__()
        self._conversation, self._visit = conversation, visit_of(conversation)

    def get_toolset(self) -> FunctionToolset[Any] | None:
        if not (spec := self._visit.review):
            return None
        # The gate answers this call itself, so its function never runs.
        return FunctionToolset(
            [Tool.from_schema(dict, spec.name, spec.description, spec.parameters)]
        )

    async def prepare_tools(
        self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        offered = {spec.name for spec in self._visit.offered()}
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
        feedback, failure = await call_through(
            self._conversation, call.tool_name, args, lambda _: handler(args)
        )
        if isinstance(failure, ModelRetry | ToolRetryError):
            raise ModelRetry(self._visit.episode.mask.text(str(failure)))
        if isinstance(failure, ToolFailed | ToolFailedError):
            raise ToolFailed(self._visit.episode.mask.text(str(failure)))
        if failure:
            raise failure
        if feedback.error is not None:
            raise ToolFailed(feedback.error)
        return feedback.result

    async def after_output_process(
        self, ctx: RunContext[Any], *, output_context: Any, output: Any
    ) -> Any:
        if not ctx.partial_output and (
            objection := self._conversation.answer(to_text(as_json(output)))
        ):
            raise ModelRetry(objection)
        return output
