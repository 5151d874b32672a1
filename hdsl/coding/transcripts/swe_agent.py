"""The `.traj` files of SWE-agent.

A file tells its run twice. `history` has the task and the function calls, but wraps each result
in a prompt, and may lack the last step. `trajectory` has every step with its bare result, even
those that SWE-agent turned down, but has each call only as text.
"""

import re
from collections.abc import Iterator

from hdsl.coding.transcripts.swe_agent_commands import ON_THE_OPEN_FILE, call_in
from hdsl.core.json import Json, JsonObject, to_text
from hdsl.gate.replay import Log
from hdsl.lang.expr.values import structured
from hdsl.logs.builder import EpisodeBuilder, given, objects
from hdsl.logs.formats.base import EpisodeReader
from hdsl.logs.formats.content import result_of
from hdsl.logs.formats.messages import read_message
from hdsl.logs.reader import LogDefaults

_PROMPT = re.compile(
    r"\n\(Open file: (?P<open_file>.*)\)\n\(Current directory: (?P<working_dir>.*)\)\nbash-\$\s*\Z"
)
_GAVE_UP = ("", "exit_cost", "exit_context", "exit_error", "exit_format", "exit_api")
"""The actions that SWE-agent logs in the model's place when it stops a run."""
_EDIT_UNDONE = "Your proposed edit has introduced new syntax error"


class SweAgentReader(EpisodeReader):
    """The attempts at one task are a group."""

    def fits(self, data: Json) -> bool:
        match data:
            case {"history": _} | {"attempts": [{"history": _}, *_]}:
                return "messages" not in data
        return False

    def episodes(self, data: JsonObject, name: str, defaults: LogDefaults) -> Iterator[Log]:
        attempts = objects(data, "attempts")
        for number, attempt in enumerate(attempts):
            about = {"id": f"{name}/{number}", "group": name}
            yield _Trajectory(attempt, defaults).log(about, name)
        if not attempts:  # Otherwise the rest of the file repeats the best of them.
            yield _Trajectory(data, defaults).log(data, name)


class _Trajectory:
    """Goes through `history`, and takes each step of `trajectory` as it comes to its reply."""

    def __init__(self, data: JsonObject, defaults: LogDefaults) -> None:
        self._history = [each for each in objects(data, "history") if not each.get("is_demo")]
        self._steps = list(objects(data, "trajectory"))
        self._episode = EpisodeBuilder(defaults)
        self._workspace: Json = None
        self._open_file: Json = None

    def log(self, about: JsonObject, name: str) -> Log:
        has_begun, step = False, None
        for message in self._history:
            if message.get("role") == "assistant":
                has_begun, step = True, self._step_of(message)
                self._read_reply(message)
            elif message.get("role") in ("user", "tool") and has_begun:
                self._read_observation(message, step)
            else:
                self._without_prompt(message)
                read_message(message, self._episode)
        if step:
            self._finish(step)
        for step in self._steps:
            if self._call_in_text(step):
                self._finish(step)
        return self._episode.log(about, name, agent="swe-agent", workspace=self._workspace)

    def _step_of(self, reply: JsonObject) -> JsonObject | None:
        """Any steps before it are those after which SWE-agent asked the model again."""
        place = next((n for n, step in enumerate(self._steps) if _is_same(step, reply)), None)
        if place is None:
            return None
        *turned_down, step = self._steps[: place + 1]
        del self._steps[: place + 1]
        for each in turned_down:
            if self._call_in_text(each):
                self._episode.result(None, each.get("observation") or "it was not run", True)
            else:
                self._episode.skip("a reply that SWE-agent could not parse")
        self._note(structured(step.get("state")))
        return step

    def _read_reply(self, reply: JsonObject) -> None:
        self._episode.end_reply()
        if calls := objects(reply, "tool_calls"):
            for call in calls:
                function = given(call, "function", dict, {})
                self._call(call.get("id"), function.get("name"), function.get("arguments"))
        elif "action" in reply:
            self._call_in_text(reply)
        else:
            read_message(reply, self._episode)

    def _read_observation(self, message: JsonObject, step: JsonObject | None) -> None:
        text = self._without_prompt(message)
        ids = given(message, "tool_call_ids", list, [])
        if ids or self._episode.waiting():
            self._result(ids[0] if ids else None, step.pop("observation", text) if step else text)

    def _finish(self, step: JsonObject) -> None:
        if "observation" in step and self._episode.waiting():
            self._result(None, step["observation"])

    def _call_in_text(self, step: JsonObject) -> bool:
        action = _action(step)
        if action in _GAVE_UP:
            return False
        self._episode.end_reply()
        self._note(structured(step.get("state")))
        self._call(None, *call_in(action))
        return True

    def _call(self, id: Json, tool: Json, args: Json) -> None:
        if tool in ON_THE_OPEN_FILE and self._open_file and isinstance(structured(args), dict):
            args = {"path": self._open_file} | structured(args)
        self._episode.call(id, tool, args)

    def _result(self, id: Json, text: Json) -> None:
        self._episode.result(id, text, to_text(text).startswith(_EDIT_UNDONE) or None)

    def _without_prompt(self, message: JsonObject) -> str:
        """Takes note of what the prompt shows."""
        text = to_text(result_of(message.get("content")))
        if not (prompt := _PROMPT.search(text)):
            return text
        self._note(prompt.groupdict())
        return text[: prompt.start()]

    def _note(self, state: Json) -> None:
        if isinstance(state, dict):
            self._workspace = self._workspace or state.get("working_dir")
            open_file = state.get("open_file", self._open_file)
            self._open_file = None if open_file == "n/a" else open_file


def _action(step: JsonObject) -> str:
    return str(given(step, "action", str, "")).strip()


def _is_same(step: JsonObject, reply: JsonObject) -> bool:
    """Neither a stop nor a reply that could not be parsed has an action."""
    if _action(step) or _action(reply):
        return _action(step) == _action(reply)
    return step.get("response") == reply.get("content")
