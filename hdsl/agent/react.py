"""The loop: ask the model, make its calls, repeat. The host ends it by not replying."""

from collections.abc import Generator
from dataclasses import replace
from typing import Any, NoReturn

from hdsl.wire.data import parse_json
from hdsl.wire.messages import (
    ABSTAIN,
    REASONS,
    Abstain,
    AgentRequest,
    Answer,
    AskModel,
    Call,
    CallTool,
    Chat,
    Feedback,
    Message,
    ModelSaid,
    NextTurn,
    StartAgent,
    Turn,
)

_TRUNCATED = "Your reply was cut off at the length limit, so nothing was done. Be briefer."
_EMPTY = "Your reply was empty. Call a tool, or give your final answer."
_BAD_ABSTENTION = f"Error: abstain needs `say`, and a `reason` from: {', '.join(REASONS)}."


class Agent:
    """Gives the loop the shape of a peer: one message in, one out."""

    def __init__(self) -> None:
        self._loop: Generator[AgentRequest, Any, NoReturn]

    def handle(self, message: Message) -> Message:
        if isinstance(message, StartAgent):
            self._loop = react(message.request)
            return next(self._loop)
        return self._loop.send(message)


def react(request: str) -> Generator[AgentRequest, Any, NoReturn]:
    dialogue = [Chat("user", request)]
    while True:
        turn: Turn = yield NextTurn()
        system = [Chat("system", "\n\n".join(turn.sections))] if turn.sections else []
        tools = tuple(tool.name for tool in turn.tools)
        said: ModelSaid = yield AskModel((*system, *dialogue), tools, turn.examples)
        reply = said.message
        if said.truncated or not (reply.calls or reply.text.strip()):
            dialogue.append(Chat("user", _TRUNCATED if said.truncated else _EMPTY))
        elif reply.calls:
            dialogue += yield from _make_calls(_with_unique_ids(reply, dialogue))
        else:
            objection: Feedback = yield Answer(reply.text)
            dialogue += [reply, Chat("user", objection.text)]


def _make_calls(reply: Chat) -> Generator[AgentRequest, Any, list[Chat]]:
    results = []
    for call in reply.calls:
        if call.tool != ABSTAIN.name:
            feedback: Feedback = yield CallTool(call.tool, call.arguments)
        else:
            abstention = _abstention(call)
            feedback = (yield abstention) if abstention else Feedback(_BAD_ABSTENTION)
        results.append(Chat("tool", feedback.text, call_id=call.id))
    # Some servers refuse every later request once the history holds arguments that are not JSON.
    replayable = (call if _object(call) else replace(call, arguments="{}") for call in reply.calls)
    return [replace(reply, calls=tuple(replayable)), *results]


def _abstention(call: Call) -> Abstain | None:
    args = _object(call)
    return (
        Abstain(args["reason"], str(args.get("say", ""))) if args.get("reason") in REASONS else None
    )


def _object(call: Call) -> dict[str, Any]:
    try:
        args = parse_json(call.arguments)
    except ValueError:
        return {}
    return args if isinstance(args, dict) else {}


def _with_unique_ids(reply: Chat, dialogue: list[Chat]) -> Chat:
    """Keeps the server's ids, unless one is missing or has been used."""
    taken = {"", *(chat.call_id for chat in dialogue)}
    calls = []
    for call in reply.calls:
        unique, number = call.id, len(taken)
        while unique in taken:
            unique, number = f"call_{number}", number + 1
        taken.add(unique)
        calls.append(replace(call, id=unique))
    return replace(reply, calls=tuple(calls))
