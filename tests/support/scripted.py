"""Scripted models. They stand in for a model in tests, and say nothing about quality."""

import asyncio
import json
from pathlib import Path

from hdsl.api import episodes
from hdsl.api.probe import run_probe
from hdsl.api.settings import Settings
from hdsl.core.types import Message, RawToolCall
from hdsl.evaluation.task_file import read_tasks
from hdsl.events import Completion
from hdsl.runtime.inputs import EpisodeCallbacks
from tests.support import harnesses


def call(tool, /, **args):
    return RawToolCall("", tool, json.dumps(args))


def as_chat(reply):
    """A reply is a text, a call, or a list of calls."""
    if isinstance(reply, str):
        return Message("assistant", reply)
    return Message("assistant", "", tuple(reply) if isinstance(reply, list) else (reply,))


class ScriptedModel:
    """Gives its replies in order, or follows a policy. A reply may be a function of the request."""

    name, constrained, slots = "scripted", False, 8

    def __init__(self, *replies, policy=None):
        self.requests = []
        self._replies, self._policy = iter(replies), policy

    async def complete(self, request):
        self.requests.append(request)
        reply = self._policy or next(self._replies, "Done.")
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, Completion):
            return reply
        return Completion(message=as_chat(reply), input_tokens=100, output_tokens=10)

    async def close(self):
        pass

    @property
    def told(self):
        """What the last request shows of tool results and objections."""
        return [c.text for c in self.requests[-1].messages if c.role in ("user", "tool")][1:]

    def saw(self, number=None):
        """The text of one request, or of all."""
        requests = self.requests if number is None else [self.requests[number]]
        return "\n".join(chat.text for request in requests for chat in request.messages)

    def offered(self, number):
        return [tool.name for tool in self.requests[number].tools]


def in_each_episode(*replies):
    def policy(request):
        turn = sum(chat.role == "assistant" for chat in request.messages)
        return replies[turn] if turn < len(replies) else "Done."

    return ScriptedModel(policy=policy)


def probe(tasks, model, harness=None, learn=False, trials=1, **given):
    listed = read_tasks(write_tasks(Path("tasks.jsonl"), tasks), print)
    chosen = settings(model, **({"sandbox": "jail"} | given))
    probing = run_probe(
        [harness or harnesses.bank()], listed, chosen, trials=trials, learning=learn
    )
    return asyncio.run(probing).arms[0].results


def write_tasks(path, tasks):
    path.write_text("".join(json.dumps(task) + "\n" for task in tasks))
    return path


def settings(model, **given):
    # Each job starts two guests, and with an instant model that is much of a test's time.
    jobs = min(2, getattr(model, "slots", 0)) or None
    return Settings(model=model, store=Path(".hdsl"), **({"sandbox": None, "jobs": jobs} | given))


def play(
    harness, *replies, request="Help.", state=None, context=None, approver=None, user=None, **given
):
    """One episode's trace. `replies` may be a single model."""
    is_model = replies and hasattr(replies[0], "complete")
    model = given.pop("model", None) or (replies[0] if is_model else ScriptedModel(*replies))
    state = harnesses.state() if state is None else state
    callbacks, chosen = EpisodeCallbacks(approver, user), settings(model, **given)
    spec = episodes.EpisodeSpec(harness, callbacks, chosen)
    return asyncio.run(episodes.run(spec, request, state, context or {})).trace


def verdicts(trace):
    return [made.rule or made.verdict for made in trace.calls]
