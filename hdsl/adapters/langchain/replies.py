"""The model's side of the gate: what it hears, what it is offered, and what it may answer."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.tools import BaseTool

from hdsl.adapters.langchain.results import SOURCE, masked
from hdsl.adapters.langchain.threads import ThreadConversations
from hdsl.api.gate import Conversation, Halted, episode_of, recorder_of
from hdsl.api.validation import maybe_await
from hdsl.core.errors import InputError
from hdsl.core.json import encodable, to_text
from hdsl.core.python.to_json import as_json
from hdsl.core.tool_schema import wire_name
from hdsl.core.usage import TokenUsage
from hdsl.events import Ending
from hdsl.gate.outcomes import EpisodeOver

ModelHandler = Callable[[ModelRequest[Any]], Any]
ATTEMPTS = 4
_NO_ANSWER = Ending(outcome="failed", reason="I cannot give an answer that meets my rules.")


def hear(threads: ThreadConversations, messages: Sequence[BaseMessage]) -> None:
    """Takes in the user's messages that have had no reply, each once."""
    if threads.is_in_tool:
        return
    conversation = threads.current()
    episode, recorder = episode_of(conversation), recorder_of(conversation)
    latest = takewhile(lambda one: not isinstance(one, AIMessage | ToolMessage), reversed(messages))
    for message in reversed([*latest]):
        if not isinstance(message, HumanMessage) or SOURCE in message.additional_kwargs:
            continue
        if message.id is None:
            raise InputError("a user's message needs an `id`, as `add_messages` gives it one")
        # An ending is kept with the conversation, where the model's turn finds it.
        with suppress(EpisodeOver), episode.atomic():
            if not recorder.notes(kind := f"heard {message.id}"):
                recorder.note(kind, {})
                episode.hear(encodable(str(message.text)))


async def reply(
    threads: ThreadConversations, request: ModelRequest[Any], handler: ModelHandler
) -> ModelResponse[Any]:
    """An answer that is turned down goes back to the model, and never joins the graph's state."""
    conversation, is_for_user = threads.current(), not threads.is_in_tool
    try:
        for _ in range(ATTEMPTS):
            response = await _ask(conversation, _as_allowed(conversation, request), handler)
            if not is_for_user or (answer := _answer_in(response)) is None:
                return response
            if not (objection := conversation.answer(answer)):
                break
            sent_back = [*request.messages, *response.result, HumanMessage(objection)]
            request = request.override(messages=sent_back)  # type: ignore[arg-type]
        else:
            response = _halted_reply(Halted(_NO_ANSWER))
    except Halted as halt:
        response = _halted_reply(halt)
    threads.finish()
    return response


async def _ask(
    conversation: Conversation, request: ModelRequest[Any], handler: ModelHandler
) -> ModelResponse[Any]:
    tracer, model = episode_of(conversation).tracer, request.model
    with tracer.chat(str(getattr(model, "model_name", None) or getattr(model, "model", ""))):
        response: ModelResponse[Any] = await maybe_await(handler(request))
        if usage := getattr(response.result[0], "usage_metadata", None):
            tracer.used(TokenUsage(usage["input_tokens"], usage["output_tokens"]))
    return response


def _as_allowed(conversation: Conversation, request: ModelRequest[Any]) -> ModelRequest[Any]:
    episode, names = episode_of(conversation), list(map(_name_of, request.tools))
    with episode.step():
        if episode.ending and episode.is_over:
            raise Halted(episode.ending)
        offered = {name for spec in episode.offered() for name in (spec.name, wire_name(spec.name))}
        tools = [
            tool
            for tool, name in zip(request.tools, names, strict=True)
            if name in offered or episode.policy.is_shadow
        ]
        # A secret may have become known since a message was written.
        messages: list[Any] = [
            message if isinstance(message, AIMessage) else masked(message, episode.mask)
            for message in request.messages
        ]
    return request.override(tools=tools, messages=messages)


def _name_of(tool: BaseTool | dict[str, Any]) -> str:
    if isinstance(tool, BaseTool):
        return tool.name
    if tool.get("type") == "function":
        return str(tool.get("function", tool)["name"])
    name = tool.get("name") or tool.get("type") or next(iter(tool), "")
    raise InputError(f"the provider runs the tool `{name}`, so its calls would bypass the gate")


def _answer_in(response: ModelResponse[Any]) -> str | None:
    if response.structured_response is not None:
        return to_text(as_json(response.structured_response))
    said = response.result[0]
    return None if getattr(said, "tool_calls", None) else str(said.text)


def _halted_reply(halt: Halted) -> ModelResponse[Any]:
    why = {"outcome": halt.outcome, "reason": halt.reason, "rule": halt.rule}
    return ModelResponse([AIMessage(str(halt), response_metadata={"hdsl": why})])
