"""The transcripts of Claude Code, and what it prints with `--output-format stream-json`."""

import re
from collections.abc import Iterator
from pathlib import Path

from hdsl.coding.hooks.results import claude_exit_code, failure
from hdsl.coding.tools.mapping import shell_result
from hdsl.coding.transcripts.claude_subagents import (
    is_read_with_its_session,
    lies_beside,
    lines_of_session,
)
from hdsl.core.json import Json, JsonObject, to_text
from hdsl.gate.replay import Log
from hdsl.logs.builder import EpisodeBuilder, given, reading, time_of
from hdsl.logs.formats.base import JsonReader
from hdsl.logs.formats.content import kind_of_part, result_of
from hdsl.logs.formats.messages import texts_among
from hdsl.logs.reader import LogDefaults

_OPENINGS = ("summary", "file-history-snapshot", "queue-operation")
_NOT_DIALOGUE = (
    *("isMeta", "isSidechain", "isCompactSummary", "isApiErrorMessage"),
    *("parent_tool_use_id", "scheduledTaskId"),
)
_NOT_SAID_TO_CLAUDE = re.compile(
    r"\s*(<(system-reminder|local-command-|bash-(input|std)|task-notification|teammate-message|ide_"
    r"|session-start-hook|tick>|goal>)|\[Request interrupted|Stop hook feedback)"
)
_BEFORE_A_LOCAL_COMMAND = re.compile(r"(<local-command-caveat>)?Caveat: The messages below")
_SLASH_COMMAND = re.compile(r"<command-(name|args)>(.*?)</command-\1>", re.DOTALL)


class ClaudeReader(JsonReader):
    """A session and its subagents are one episode, as they are under the hooks."""

    def fits(self, data: Json) -> bool:
        if not isinstance(data, dict) or "type" not in data or "messages" in data:
            return False
        return "sessionId" in data or "session_id" in data or data["type"] in _OPENINGS

    def read(self, path: Path, defaults: LogDefaults) -> Iterator[Log]:
        if is_read_with_its_session(path, depth=defaults.prefix.count("/")):
            return
        session = _Session(episode := EpisodeBuilder(defaults))
        for place, line in lines_of_session(path):
            with reading(place):
                session.take(line)
        session.end_reply()
        for id, kind in session.calls_elsewhere.items():
            if id not in session.calls:
                episode.skip(f"a call in a line of the type `{kind}`")
        for agent in session.subagents_started - session.subagents_read:
            if not (defaults.prefix and lies_beside(path, agent)):
                episode.skip("a subagent whose transcript was not read")
        yield episode.log({"group": session.id}, path.stem, agent="claude", workspace=session.cwd)


class _Session:
    """Takes the lines of a transcript into an episode."""

    def __init__(self, episode: EpisodeBuilder) -> None:
        self._episode, self._seen = episode, set[str]()
        self._reply_id: Json = None
        self._words: list[str] = []
        """Of the reply under way. They wait here, as a subagent's calls may come between."""
        self._is_local = False
        """Whether the next line is a command that Claude Code handles without the model."""
        self.id: Json = None
        self.cwd: Json = None
        self.calls = set[str]()
        self.calls_elsewhere: dict[str, str] = {}
        """By id, the type of a line that is no message but shows the call, such as `progress`."""
        self.subagents_started, self.subagents_read = set[str](), set[str]()

    def take(self, line: Json) -> None:
        if not (isinstance(line, dict) and "type" in line):
            self._episode.skip_line(line)
            return
        self.id, self.cwd = self.id or line.get("sessionId"), self.cwd or line.get("cwd")
        if uuid := given(line, "uuid", str, None):
            if uuid in self._seen:  # Resuming may write one again.
                return
            self._seen.add(uuid)
        match line:
            case {"type": "user" | "assistant", "message": dict(message)}:
                self._read_message(line, message)
            case {"attachment": {"type": "queued_command", "prompt": prompt} as queued}:
                # What the user types while the agent works has no line of the type `user`.
                if queued.get("commandMode", "prompt") == "prompt":
                    self._read_message(line | queued | {"type": "user"}, {"content": prompt})
            case _:
                self.calls_elsewhere |= dict.fromkeys(_calls_within(line), to_text(line["type"]))

    def end_reply(self) -> None:
        self._episode.agent("".join(self._words))
        self._episode.end_reply()
        self._words = []

    def _read_message(self, line: JsonObject, message: JsonObject) -> None:
        """Each block of a reply has a line of its own."""
        episode, content = self._episode, message.get("content")
        episode.at = time_of(line, "timestamp")
        self.calls.update(_calls_within(content))
        details = line.get("toolUseResult", line.get("tool_use_result"))
        if isinstance(details, dict) and "agentId" in details:
            self.subagents_started.add(to_text(details["agentId"]))
        if "agentId" in line:
            self.subagents_read.add(to_text(line["agentId"]))
        parts: list[Json] = content if isinstance(content, list) else [content]
        others = []
        for part in parts:
            if kind_of_part(part) == "tool_result":
                _read_result(part, details, episode)
            else:
                others.append(part)
        if line["type"] == "user":
            self._read_prompt(line, list(texts_among(others, episode)))
        else:
            self._read_reply(line, message, others)

    def _read_reply(self, line: JsonObject, message: JsonObject, parts: list[Json]) -> None:
        is_said = _is_dialogue(line) and message.get("model") != "<synthetic>"
        if is_said and message.get("id") != self._reply_id:
            self._reply_id = message.get("id")
            self.end_reply()
        texts = list(texts_among(parts, self._episode))
        if is_said:
            self._words = [] if list(_calls_within(parts)) else [*self._words, *texts]

    def _read_prompt(self, line: JsonObject, texts: list[str]) -> None:
        said = "".join(text for text in texts if not _NOT_SAID_TO_CLAUDE.match(text))
        if said.startswith("<command-"):
            typed = " ".join(text for _, text in _SLASH_COMMAND.findall(said)).strip()
            said = "" if self._is_local else typed
        if said and _is_dialogue(line):
            self.end_reply()
            self._episode.user(said)
        self._is_local = any(map(_BEFORE_A_LOCAL_COMMAND.match, texts))


def _is_dialogue(line: JsonObject) -> bool:
    match line:
        case {"origin": {"kind": sender}} if sender != "human":
            return False
    return not any(map(line.get, _NOT_DIALOGUE))


def _calls_within(value: Json) -> Iterator[str]:
    """The ids of the `tool_use` blocks at any depth."""
    pending = [value]
    while pending:
        match pending.pop():
            case {"type": "tool_use"} as block:
                yield to_text(block.get("id"))
            case dict(inner):
                pending.extend(inner.values())
            case list(inner):
                pending.extend(inner)


def _read_result(block: JsonObject, details: Json, episode: EpisodeBuilder) -> None:
    id, value = block.get("tool_use_id"), result_of(block.get("content"))
    is_error = bool(block.get("is_error"))
    if (id, "Bash") in episode.waiting() and not is_error:
        value = shell_result(
            to_text(value), claude_exit_code(details if isinstance(details, dict) else {})
        )
    elif (id, "Bash") in episode.waiting() and (
        exited := failure("shell", to_text(value)).get("result")
    ):
        value, is_error = exited, False
    episode.result(id, value, is_error)
