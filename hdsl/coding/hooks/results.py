"""How a call went, as fields of `Called`: from a hook's event, or from the agent's transcript."""

import mmap
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from hdsl.coding.hooks.protocol import HookEvent
from hdsl.coding.tools.mapping import joined, shell_result
from hdsl.core.json import Json, JsonObject, parse_json, to_text

_EXIT = re.compile(r"(?:Error: )?Exit code (\d+)\n?(.*)", re.DOTALL)
_STILL_RUNNING = re.compile(r"^(Process|Script) running", re.MULTILINE)
_NOT_A_PLAIN_SUCCESS = ("interrupted", "backgroundTaskId", "returnCodeInterpretation")
_TAIL_BYTES = 16 << 20

TranscriptReader = Callable[[str | None, str], Iterable[Json]]
"""Given a transcript's path and a call's id, the lines about that call, latest first."""


def outcome_of(agent: str, tool: str, event: HookEvent, read: TranscriptReader) -> JsonObject:
    """A command that exits with an error is still a call that succeeded."""
    if event.hook_event_name == "PostToolUseFailure":
        return failure(tool, to_text(event.error or "it failed"))
    if tool != "shell":
        return _unwrapped(event.tool_response)
    if not isinstance(response := event.tool_response, dict):
        exit_code = _exit_code_in_transcript(event, read)
        return {"result": shell_result(to_text(response or ""), exit_code)}
    streams = (response.get(name) for name in ("output", "stdout", "stderr"))
    output, exit_code = "\n".join(map(to_text, filter(None, streams))), response.get("exit_code")
    if agent == "claude" and exit_code is None and not event.tool_input.get("run_in_background"):
        exit_code = claude_exit_code(response)
    return {"result": shell_result(output, exit_code)}


def claude_exit_code(response: JsonObject) -> int | None:
    """It reports any code but 0 as a failure."""
    return None if any(map(response.get, _NOT_A_PLAIN_SUCCESS)) else 0


def outcome_in_transcript(lines: Iterable[Json], id: str, tool: str) -> JsonObject | None:
    """For a call that ended with no event: it was refused, failed, or ran in the background."""
    for line in lines:
        match line:
            case {"payload": {"item": {"id": found, "exit_code": int(code)} as item}} if (
                found == id
            ):
                return {"result": shell_result(to_text(item.get("aggregated_output", "")), code)}
            case {"payload": {"call_id": found, "output": output}} if found == id:
                text = joined(output, "text") or to_text(output)
                if not _STILL_RUNNING.search(text):
                    return {"error": text}
            case {"message": {"content": [*blocks]}}:
                for block in blocks:
                    match block:
                        case {"tool_use_id": found, "is_error": True} if found == id:
                            return failure(tool, to_text(block.get("content", "it failed")))
    return None


def failure(tool: str, error: str) -> JsonObject:
    if tool == "shell" and (exited := _EXIT.fullmatch(error)):
        return {"result": shell_result(exited[2], int(exited[1]))}
    return {"error": error}


def _unwrapped(response: Json) -> JsonObject:
    """Rules read what an MCP tool returned, and not its envelope."""
    match response:
        case {"isError": True, "content": blocks}:
            return {"error": joined(blocks, "text") or "it failed"}
        case {"structuredContent": dict(data)}:
            return {"result": data}
        case {"content": [{"type": "text"}, *_] as blocks} | ([{"type": "text"}, *_] as blocks):
            return {"result": joined(blocks, "text")}
    return {"result": response}


def _exit_code_in_transcript(event: HookEvent, read: TranscriptReader) -> Json:
    """Codex writes its transcript in the background, so the line may be a moment late."""
    transcript, id = event.transcript_path, event.tool_use_id or ""
    for pause in (0, 0.01, 0.05, 0.2):
        time.sleep(pause)
        outcome = outcome_in_transcript(read(transcript, id), id, "shell")
        if outcome or not any(read(transcript, id)):
            break
    return (outcome or {}).get("result", {}).get("exit_code")


def lines_about(transcript: str | None, id: str) -> Iterator[Json]:
    """Those near its end that mention the id, latest first."""
    if not (transcript and id):
        return
    with suppress(OSError, ValueError):
        if not Path(transcript).is_file():
            return
        with Path(transcript).open("rb") as file:
            text = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        first, end = max(0, len(text) - _TAIL_BYTES), len(text)
        while (place := text.rfind(f'"{id}"'.encode(), first, end)) >= 0:
            text.seek(end := text.rfind(b"\n", 0, place) + 1)
            with suppress(ValueError):
                yield parse_json(text.readline())
