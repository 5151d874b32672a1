"""Makes a few cheap calls to a model, to see whether what an agent needs works there."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Literal

from hdsl.api.backends import open_model
from hdsl.api.settings import Settings, read_settings
from hdsl.core.notation import format_value
from hdsl.core.text import clipped
from hdsl.core.types import Message, ToolSpec
from hdsl.core.usage import Price
from hdsl.events import Completion, TextDelta
from hdsl.gate.arguments import read_arguments
from hdsl.lang.compiler.schemas import record
from hdsl.models.metered import MeteredModel
from hdsl.models.model import Choices, ModelError, ModelRequest
from hdsl.store.budget import BudgetTracker, RunBudget
from hdsl.store.runs import Store

Verdict = Literal["works", "broken", "unproven"]
Finding = tuple[Verdict, str]

_ROOMY_CAP, _TIGHT_CAP = 2048, 16
"""The first leaves room for reasoning. The second is the lowest that Responses takes."""
_TOOL = ToolSpec("get_code", "Gives the code of a door.", record(door={"type": "string"}))
_ASK_FOR_CALL = 'Call get_code for the door "north", and then tell me the code.'
_ASK_FOR_WORDS = "Count from one to twelve, in words."
_ASK_FOR_MORE = "Count from 1 to 100, with every number on a line of its own."
_NO_ROOM = f"its reply was cut off at {_ROOMY_CAP} tokens"


@dataclass(frozen=True)
class ModelCheck:
    """What came of trying one feature."""

    check: str
    verdict: Verdict
    """Unproven if the model did not give the feature a chance to show."""
    detail: str


@dataclass(frozen=True)
class ModelReport:
    """The checks of one model, and what they took."""

    model: str
    checks: list[ModelCheck]
    context_size: int | None
    model_calls: int
    tokens: int


def check_model(**options: Any) -> ModelReport:
    """Raises `ModelError` if the model cannot be reached, or refuses the key."""
    return asyncio.run(_check(read_settings(options)))


async def _check(settings: Settings) -> ModelReport:
    model = open_model(settings.model, settings, "chat")
    try:
        with closing(Store(None)) as store:
            budget = BudgetTracker(RunBudget(), run := store.begin("doctor", {}))
            checker = _ModelChecker(MeteredModel(model, run, budget, Price(), settings.progress))
            checks = await checker.run_all()
            size = await model.context_size() or None
            return ModelReport(model.name, checks, size, budget.calls, budget.tokens)
    finally:
        await model.close()


class _ModelChecker:
    def __init__(self, model: MeteredModel) -> None:
        self._model, self._replies = model, list[Completion]()

    async def run_all(self) -> list[ModelCheck]:
        checks: dict[str, Callable[[], Awaitable[Finding]]] = {
            "tool calls": self._tool_calls,
            "streaming": self._streaming,
            "reply cap": self._reply_cap,
            "usage": self._usage,
        }
        found = []
        for name, check in checks.items():
            try:
                found.append(ModelCheck(name, *await check()))
            except ModelError as error:
                if error.failure in ("fatal", "unreachable"):
                    raise
                found.append(ModelCheck(name, "broken", str(error)))
        return found

    async def _tool_calls(self) -> Finding:
        request = self._request(_ASK_FOR_CALL, (_TOOL,))
        if (reply := await self._ask(request)).truncated:
            return "unproven", _NO_ROOM
        if not (calls := reply.message.calls):
            said = format_value(clipped(reply.message.text, 80))
            return "broken", f"it made no call, and said {said}; try --api text"
        arguments = read_arguments(calls[0].arguments, _TOOL.parameters)
        if calls[0].tool != _TOOL.name or not (isinstance(arguments, dict) and "door" in arguments):
            return "broken", f"its call was {calls[0].tool} {clipped(calls[0].arguments, 80)}"
        call = replace(calls[0], id=calls[0].id or "call_1")
        result = Message("tool", "The code is 7194.", call_id=call.id)
        messages = (*request.messages, replace(reply.message, calls=(call,)), result)
        answering = replace(request, messages=messages, choices=self._choices(()))
        if "7194" not in (await self._ask(answering)).message.text:
            return "unproven", "it made the call, but its answer did not have the result"
        return "works", "it made a call, and answered from the result"

    async def _streaming(self) -> Finding:
        pieces: list[TextDelta] = []
        reply = await self._ask(self._request(_ASK_FOR_WORDS), pieces.append)
        if len(pieces) > 1:
            return "works", f"its reply came in {len(pieces)} pieces"
        if len(reply.message.text.split()) < 2:
            return "unproven", _NO_ROOM if reply.truncated else "it said too little to tell"
        return "broken", "its reply came whole, so words will be shown only at the end"

    async def _reply_cap(self) -> Finding:
        reply = await self._ask(replace(self._request(_ASK_FOR_MORE), max_tokens=_TIGHT_CAP))
        if not reply.estimated and reply.output_tokens > _TIGHT_CAP + 1:
            wrote = f"it wrote {reply.output_tokens} tokens under a cap of {_TIGHT_CAP}"
            return "broken", f"{wrote}, so budgets of tokens and cost can overshoot"
        if not reply.truncated:
            return "unproven", "it stopped before the cap, or does not say that it was cut off"
        if reply.message.text.strip():
            return "works", f"it stopped at {_TIGHT_CAP} tokens"
        advice = "leave `model.max_tokens` out or set it high"
        return "works", f"reasoning counts against it, so {advice}"

    async def _usage(self) -> Finding:
        if not self._replies:
            return "unproven", "no call got a reply"
        if missing := sum(reply.estimated for reply in self._replies):
            lack = f"{missing} of {len(self._replies)} replies had no count of tokens"
            return "broken", f"{lack}, so hdsl estimates them"
        return "works", "every reply came with its count of tokens"

    def _request(self, text: str, tools: tuple[ToolSpec, ...] = ()) -> ModelRequest:
        choices = self._choices(tools)
        return ModelRequest((Message("user", text),), tools, max_tokens=_ROOMY_CAP, choices=choices)

    def _choices(self, tools: tuple[ToolSpec, ...]) -> Choices | None:
        names = tuple(tool.name for tool in tools)
        return Choices(names, not names) if self._model.constrained else None

    async def _ask(
        self, request: ModelRequest, on_delta: Callable[[TextDelta], None] | None = None
    ) -> Completion:
        self._replies.append((await self._model.ask(request, None, None, on_delta)).completion)
        return self._replies[-1]
