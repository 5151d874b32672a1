"""Scripted models. They stand in for a model in tests, and say nothing about quality."""

import asyncio
import json
from pathlib import Path

from hdsl.api import episodes
from hdsl.api.settings import Settings
from hdsl.events import Completion
from hdsl.runtime.scene import Company
from hdsl.wire.messages import Call, Chat
from tests.support import harnesses


def call(tool, /, **args):
    return Call("", tool, json.dumps(args))


def as_chat(reply):
    """A reply is a text, a call, or a list of calls."""
    if isinstance(reply, str):
        return Chat("assistant", reply)
    return Chat("assistant", "", tuple(reply) if isinstance(reply, list) else (reply,))


class ScriptedModel:
    """Gives its replies in order, starting again in each episode. One may be a function."""

    name, constrained, slots = "scripted", False, 8

    def __init__(self, *replies, policy=None):
        self.requests = []
        self._replies, self._policy = replies, policy

    async def complete(self, request):
        self.requests.append(request)
        turn = sum(chat.role == "assistant" for chat in request.messages)
        reply = self._policy or (self._replies[turn] if turn < len(self._replies) else "Done.")
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, Completion):
            return reply
        return Completion(message=as_chat(reply), input_tokens=100, output_tokens=10)

    async def close(self):
        pass

    @property
    def told(self):
        """What the last request shows of tool results and objections."""
        return [chat.text for chat in self.requests[-1].messages[1:] if chat.role != "assistant"]


def settings(model, **given):
    return Settings(model=model, store=Path(".hdsl"), **({"sandbox": None} | given))


def play(
    harness, *replies, request="Help.", state=None, context=None, approver=None, user=None, **given
):
    """One episode's trace. `replies` may be a single model."""
    is_model = replies and hasattr(replies[0], "complete")
    model = given.pop("model", None) or (replies[0] if is_model else ScriptedModel(*replies))
    state = harnesses.state() if state is None else state
    company, chosen = Company(approver, user), settings(model, **given)
    return asyncio.run(episodes.run(harness, request, state, context or {}, company, chosen))[1]


def verdicts(trace):
    return [made.rule or made.verdict for made in trace.calls]
