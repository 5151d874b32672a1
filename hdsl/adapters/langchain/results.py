"""What a LangChain tool gives, as the gate reads it and as the model may see it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langchain_core.tools import BaseTool
from langgraph.types import Command

from hdsl.core.json import Json, parse_json
from hdsl.gate.redaction import Mask

Rewrite = Callable[[BaseMessage], BaseMessage]
SOURCE = "lc_source"
"""LangChain's mark on a message in the user's role that the user did not write."""


def reply_in(output: Any, call_id: str | None) -> ToolMessage | None:
    match output:
        case ToolMessage() if output.tool_call_id == call_id:
            return output
        case list():
            return next(filter(None, (reply_in(part, call_id) for part in output)), None)
        case Command(update={"messages": given}):
            return reply_in(_as_messages(given), call_id)
    return None


def result_in(reply: ToolMessage, tool: BaseTool | None) -> Json:
    """LangChain has turned the tool's value into text, and rules need it back."""
    blocks = reply.content
    if isinstance(blocks, list) and not (len(blocks) == 1 and _is_text_block(blocks[0])):
        return blocks
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    returns_text = getattr(function, "__annotations__", {}).get("return") in (str, "str")
    with suppress(ValueError):
        value = parse_json(str(reply.text))
        if isinstance(value, dict | list) or not returns_text:
            return value
    return str(reply.text)


def masked(message: BaseMessage, mask: Mask) -> BaseMessage:
    def block(part: Any) -> Any:
        if _is_text_block(part):
            return part | {"text": mask.text(part["text"])}
        return mask.value(part)

    if not mask:
        return message
    content = message.content
    hidden = mask.text(content) if isinstance(content, str) else list(map(block, content))
    return message.model_copy(update={"content": hidden})


def from_tool(message: BaseMessage) -> BaseMessage:
    """So that a tool cannot put words in the user's mouth."""
    if not isinstance(message, HumanMessage):
        return message
    marks = {SOURCE: "tool"} | message.additional_kwargs
    return message.model_copy(update={"additional_kwargs": marks})


def rewritten(output: Any, rewrite: Rewrite) -> Any:
    """A message, a command or a list of those, with each message in it rewritten."""
    match output:
        case BaseMessage():
            return rewrite(output)
        case list():
            return [rewritten(part, rewrite) for part in output]
        case Command(update={"messages": given, **others}):
            messages = rewritten(_as_messages(given), rewrite)
            return replace(output, update={**others, "messages": messages})
    return output


def _as_messages(given: Any) -> list[BaseMessage]:
    return convert_to_messages(given if isinstance(given, list) else [given])


def _is_text_block(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") == "text" and "text" in part
