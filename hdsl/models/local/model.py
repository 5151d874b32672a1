"""A model in this process: one prompt, one grammar and one reading, whichever engine runs it."""

import asyncio
import os
import random
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from hdsl.core.errors import InputError
from hdsl.core.types import Message
from hdsl.events import Completion
from hdsl.models.local.chat_form import REASONING, ChatForm
from hdsl.models.local.template import ChatTemplateError
from hdsl.models.model import Model, ModelError, ModelRequest, OnText

CONTEXT_SETTING = "HDSL_LOCAL_CONTEXT"
_USUAL_CONTEXT, _SMALL_CONTEXT = 32768, 8192
_SHORT_REPLY, _LONG_REPLY = 256, 4096


class PromptTooLongError(Exception):
    """A prompt leaves no room for a reply."""

    def __init__(self, tokens: int) -> None:
        self.tokens = tokens


class EngineError(Exception):
    """An engine could not go on with a prompt."""


@dataclass(frozen=True)
class Sampling:
    """How to continue a prompt."""

    most_tokens: int
    temperature: float
    seed: int
    stops: list[str]
    grammar: str | None = None


class Generation(NamedTuple):
    """A continuation, without the mark that stopped it."""

    text: str
    input_tokens: int
    output_tokens: int
    truncated: bool


OnProgress = Callable[[str], bool]
"""Is given the text so far, and says whether to go on."""


class TextEngine(Protocol):
    """Runs a network."""

    form: ChatForm
    context: int
    own_context: int

    def generate(self, prompt: str, sampling: Sampling, go_on: OnProgress) -> Generation: ...

    def close(self) -> None: ...


def context_for(own: int) -> int:
    """The memory that a context takes grows with it, so a very long one has to be asked for."""
    if not (given := os.environ.get(CONTEXT_SETTING)):
        return min(own or _SMALL_CONTEXT, _USUAL_CONTEXT)
    if not (given.isdecimal() and int(given)):
        raise InputError(
            f"{CONTEXT_SETTING} is `{given}`; it must be a number of tokens, like 65536"
        )
    return min(own or int(given), int(given))


class LocalModel(Model):
    """An open model that runs in this process, and can write only well-formed calls."""

    constrained = True
    slots = 1

    def __init__(self, name: str, engine: TextEngine, seed: int | None = None) -> None:
        self.name, self.engine, self._rng = name, engine, random.Random(seed)
        self._busy = threading.Lock()

    async def complete(self, request: ModelRequest) -> Completion:
        return await self._in_thread(request, lambda _: None)

    async def stream(self, request: ModelRequest, on_text: OnText) -> Completion:
        loop, transcript, sent = asyncio.get_running_loop(), self.engine.form.transcript(request), 0

        def pass_on(begun: str) -> None:
            nonlocal sent
            if fresh := transcript.words(self.engine.form.spoken(begun))[sent:]:
                sent += len(fresh)
                loop.call_soon_threadsafe(on_text, fresh)

        return await self._in_thread(request, pass_on)

    async def context_size(self) -> int:
        return self.engine.context

    async def close(self) -> None:
        with self._busy:
            self.engine.close()

    async def _in_thread(self, request: ModelRequest, show: OnText) -> Completion:
        abandoned = threading.Event()

        def go_on(begun: str) -> bool:
            if not abandoned.is_set():
                show(begun)
            return not abandoned.is_set()

        def reply() -> Completion:
            with self._busy:
                return self._reply(request, go_on)

        try:
            return await asyncio.to_thread(reply)
        except PromptTooLongError as error:
            raise ModelError("context", f"{self.name}: {self._too_long(error.tokens)}") from None
        except (ChatTemplateError, EngineError) as error:
            raise ModelError("rejected", f"{self.name}: {error}") from None
        finally:
            abandoned.set()

    def _reply(self, request: ModelRequest, go_on: OnProgress) -> Completion:
        engine, form = self.engine, self.engine.form
        transcript, thought = form.transcript(request), form.thought(request)
        prompt = form.prompt(request)
        usual = _LONG_REPLY if thought or engine.context > _SMALL_CONTEXT else _SHORT_REPLY
        seed = self._rng.getrandbits(31) if request.temperature else 0
        sampling = Sampling(request.max_tokens or usual, request.temperature or 0, seed, form.ends)
        reasoning = reply = Generation("", 0, 0, truncated=False)
        if thought:
            until_closed = replace(sampling, stops=[thought.closing])
            reasoning = engine.generate(prompt, until_closed, lambda _: go_on(""))
            prompt += reasoning.text + form.after_thought(thought)
        left = sampling.most_tokens - reasoning.output_tokens
        if not (truncated := reasoning.truncated or left < 1):
            sampling = replace(sampling, most_tokens=left, grammar=transcript.grammar())
            reply = engine.generate(prompt, sampling, go_on)
        try:
            message = transcript.read(form.spoken(reply.text))
            truncated |= reply.truncated and not (message.calls or form.is_compact)
        except ValueError:
            message, truncated = Message("assistant", reply.text), True
        return Completion(
            message=replace(message, echo={REASONING: reasoning.text} if thought else {}),
            input_tokens=reasoning.input_tokens or reply.input_tokens,
            output_tokens=reasoning.output_tokens + reply.output_tokens,
            truncated=truncated,
        )

    def _too_long(self, tokens: int) -> str:
        context, own = self.engine.context, self.engine.own_context
        said = f"the prompt has {tokens:,} tokens, and the context size is {context:,}"
        window = "set `memory.context.window` in the harness"
        if context < own:
            return f"{said}; raise {CONTEXT_SETTING}, up to {own:,}, or {window}"
        return f"{said}, which is the most that {CONTEXT_SETTING} can give this model; {window}"
