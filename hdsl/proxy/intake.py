"""Tells the gate what is new in a request.

The store is the truth, and a transcript only adds to it. So one that was trimmed, summarised or
sent twice takes nothing back, and counts nothing twice.
"""

from collections import Counter
from contextlib import suppress

from hdsl.core.digests import digest
from hdsl.core.json import to_text
from hdsl.core.tool_schema import wire_name
from hdsl.core.types import Message, RawToolCall, ToolCall
from hdsl.events import AgentSpoke, Dispatched
from hdsl.gate.outcomes import EpisodeOver
from hdsl.lang.expr.values import equal
from hdsl.proxy.formats.protocol import FREE_TEXT, TranscriptEntry
from hdsl.proxy.recognition import AgentTranscript, Recognised
from hdsl.runtime.external import ExternalEpisode


def read_call(episode: ExternalEpisode, written: RawToolCall) -> ToolCall:
    """A free text is the argument that the tool requires, or else `input`."""
    name, tools = written.tool, episode.plan.tools
    if name not in tools:
        name = next((tool for tool in tools if wire_name(tool) == name), name)
    if written.echo == FREE_TEXT:
        return ToolCall(name, {next(iter(episode.tool(name).required), "input"): written.arguments})
    return episode.read_call(name, written.arguments)


class Intake:
    """Takes in one transcript. Use it inside a step."""

    def __init__(self, episode: ExternalEpisode, recognised: Recognised) -> None:
        self._episode, self._first_new = episode, recognised.first_new
        self._heard = episode.history.messages[recognised.heard :]
        """What an earlier attempt at this request may have brought."""
        self._logged: dict[str, list[str]] = {}
        """By their ids in the transcript, the gate's ids of the calls that it never judged."""
        self._repeats = Counter[str]()

    def take(self, transcript: AgentTranscript) -> None:
        entries = [each.entry for each in transcript.entries]
        for place, entry in enumerate(entries):
            message = entry.message
            # Results count even after an ending, and a later message may take the work up again.
            with suppress(EpisodeOver):
                if message.role == "tool":
                    self._report(entry)
                elif place < self._first_new:
                    continue
                elif message.calls:
                    self._log_calls(message)
                elif message.role == "user" or entry is not entries[-1]:  # That is a prefill.
                    self._hear(message)

    def _report(self, entry: TranscriptEntry) -> None:
        id, text = entry.message.call_id, entry.message.text
        if logged := self._logged.get(id):
            id = logged.pop(0)
        if id in self._episode.session.under_way:
            has_failed = entry.is_error or text.startswith("Error")
            self._episode.report(id, **{"error" if has_failed else "result": text})

    def _hear(self, message: Message) -> None:
        for place, heard in enumerate(self._heard):
            if heard["role"] == message.role and heard["text"].split() == message.text.split():
                del self._heard[: place + 1]
                return
        if message.role == "user":
            self._episode.hear(message.text)
        elif message.text:
            self._episode.session.record(AgentSpoke(text=message.text))

    def _log_calls(self, message: Message) -> None:
        """They were made without the proxy, so they are history, and not for it to judge."""
        session, self._logged = self._episode.session, {}
        for written in message.calls:
            call = read_call(self._episode, written)
            same = digest(to_text([written.id, call.tool, call.args]))
            self._repeats[same] += 1
            id = f"logged-{same}-{self._repeats[same]}"
            self._logged.setdefault(written.id, []).append(id)
            if id not in session.dispatch_ids and isinstance(call.args, dict):
                self._withdraw_duplicate(call)
                session.record(Dispatched(id=id, tool=call.tool, args=call.args))

    def _withdraw_duplicate(self, call: ToolCall) -> None:
        """An agent that makes up ids of its own reports an allowed call as an unknown one."""
        as_judged = self._episode.policy.as_judged
        for id, allowed in self._episode.session.under_way.items():
            if allowed.tool != call.tool or id.startswith("logged-"):
                continue
            if equal(as_judged(call.tool, allowed.args), as_judged(call.tool, call.args)):
                self._episode.withdraw(id)
                return
