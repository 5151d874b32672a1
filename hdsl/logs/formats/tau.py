"""The results of Sierra's τ²-bench, and of τ-bench before it."""

from collections.abc import Iterator
from itertools import starmap

from hdsl.core.json import Json, JsonObject
from hdsl.gate.replay import Log
from hdsl.lang.expr.values import is_number
from hdsl.logs.builder import EpisodeBuilder, given, objects
from hdsl.logs.formats.base import EpisodeReader
from hdsl.logs.formats.messages import read_messages
from hdsl.logs.reader import LogDefaults


class TauReader(EpisodeReader):
    """The runs of one task are a group."""

    def fits(self, data: Json) -> bool:
        match data:
            case (
                {"simulations": _}
                | {"task_id": _, "traj": _}
                | {"termination_reason": _, "reward_info": _}
                | {"termination_reason": _, "task_id": _, "ticks": _}
                | {"info": {"environment_info": _}, "tasks": _}
            ):
                return True
        return False

    def episodes(self, data: JsonObject, name: str, defaults: LogDefaults) -> Iterator[Log]:
        if "tasks" in data and "simulations" not in data:
            return  # Its simulations have a file each, in a folder beside it.
        for run in objects(data, "simulations") if "simulations" in data else [data]:
            episode, task = EpisodeBuilder(defaults), run.get("task_id")
            if ticks := objects(run, "ticks"):
                messages = list(_in_turns(ticks))
            else:
                messages = objects(run, "traj") or objects(run, "messages")
            read_messages(_of_the_agent(messages), episode)
            reward = given(run, "reward_info", dict, run).get("reward")
            about = {"group": task, "passed": reward > 1 - 1e-6 if is_number(reward) else None}
            yield episode.log(about | run, f"{task}/{run.get('trial', 0)}")


def _of_the_agent(messages: list[JsonObject]) -> Iterator[JsonObject]:
    """In some domains the user has tools too, whose calls the agent neither makes nor sees."""
    for message in messages:
        if "tool_messages" in message:
            yield from _of_the_agent(objects(message, "tool_messages"))
        elif message.get("role") == "tool" and message.get("requestor") != "user":
            yield {"tool_call_id": message.get("id"), "is_error": message.get("error")} | message
        elif message.get("role") == "assistant" or not (
            message.get("tool_calls") or message.get("requestor")
        ):
            yield message


def _in_turns(ticks: list[JsonObject]) -> Iterator[JsonObject]:
    """A voice call is logged a fraction of a second at a time, and both sides may speak at once.

    A turn ends where its speaker falls silent, or where the agent makes a call."""
    speaking: dict[str, list[JsonObject]] = {}
    for tick in ticks:
        for role, key in (("user", "user_chunk"), ("assistant", "agent_chunk")):
            chunk = given(tick, key, dict, {})
            if chunk.get("content"):
                speaking.setdefault(role, []).append(chunk)
            elif role in speaking and not chunk.get("contains_speech"):
                yield _turn(role, speaking.pop(role))
        if calls := objects(tick, "agent_tool_calls"):
            yield from starmap(_turn, speaking.items())
            speaking.clear()
            yield {"role": "assistant", "tool_calls": calls}
        yield from objects(tick, "agent_tool_results")
    yield from starmap(_turn, speaking.items())


def _turn(role: str, chunks: list[JsonObject]) -> JsonObject:
    """A chunk may end within a word, so only a new utterance gets a space before it."""
    text, before = "", list[Json]()
    for chunk in chunks:
        ids = given(chunk, "utterance_ids", list, [])
        if before and ids and not any(id in before for id in ids):
            text += " "
        text, before = text + given(chunk, "content", str, ""), ids
    return {"role": role, "content": text}
