"""The host's side of an outside agent's requests."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from hdsl.coding.hooks.conversation import HookedConversation
from hdsl.coding.hooks.protocol import HookReplies, read_event
from hdsl.coding.tools import TOOL_TABLES
from hdsl.coding.tools.mapping import ToolMapping
from hdsl.core.errors import InputError
from hdsl.core.frames import HOOK_PATH, HttpAnswer, HttpAsked
from hdsl.core.json import Json, JsonObject, parse_json
from hdsl.core.types import EffectRecord
from hdsl.events import Note
from hdsl.gate.outcomes import enforce
from hdsl.lang.syntax.expressions import Constant
from hdsl.models.formats.common import MALFORMED
from hdsl.models.model import ModelRequest, with_section
from hdsl.outside.model_bridge import ModelBridge
from hdsl.proxy.conversations import OpenConversation
from hdsl.proxy.formats import WIRE_FORMATS
from hdsl.proxy.formats.protocol import WireFormat
from hdsl.proxy.handler import ProxyHandler
from hdsl.proxy.masking import masked_request
from hdsl.proxy.outgoing import observe
from hdsl.proxy.recognition import CONVERSATION_HEADER
from hdsl.proxy.transport import HttpRequest, ProxyError, encoded
from hdsl.runtime.external import ExternalEpisode
from hdsl.runtime.prompting import AgentState, next_turn
from hdsl.store.deliveries import Deliveries
from hdsl.store.runs import Store

_JSON, _EVENTS = "application/json", "text/event-stream"
_CODEX_RESULT_HEADER = re.compile(
    r"\A(?:Chunk ID: \w+\n)?(Exit code: \d+\n)?Wall time: [\d.]+ seconds\n"
)
"""Codex starts a result with these, so no reply after its first could be reused."""


class AgentConnection(Protocol):
    """Answers the requests of one episode's agent."""

    async def answer(self, asked: HttpAsked) -> HttpAnswer: ...

    def close(self) -> None:
        return


class EpisodeRecord:
    """The proxy's `ConversationRecord`, for an episode that its caller stores."""

    id = "episode"

    def __init__(self) -> None:
        self.effects: list[EffectRecord] = []
        """Those that the caller has yet to store."""

    def add_effect(self, call: EffectRecord) -> None:
        self.effects.append(call)

    def close(self) -> None:
        return


class ProxyConnection(AgentConnection):
    """For any command. The calls that the proxy sees are the episode's."""

    def __init__(
        self, episode: ExternalEpisode, bridge: ModelBridge, record: EpisodeRecord
    ) -> None:
        def warn(text: str) -> None:
            episode.session.record(Note(rule="model.proxy", text=text))

        self._store, self._bridge, context = Store(None), bridge, episode.setup.context
        self._handler = ProxyHandler(
            lambda *_: (episode, record), Deliveries(self._store), bridge, context, warn
        )

    async def answer(self, asked: HttpAsked) -> HttpAnswer:
        path, headers = asked.path.partition("?")[0], {CONVERSATION_HEADER: EpisodeRecord.id}
        response = await self._handler.handle(
            HttpRequest(asked.method, path, headers, asked.body.encode())
        )
        body = response.body
        whole = body if isinstance(body, bytes) else b"".join([chunk async for chunk in body])
        if self._bridge.failure:
            raise self._bridge.failure
        return HttpAnswer(response.status, response.headers["content-type"], whole.decode())

    def close(self) -> None:
        self._store.close()


class HookConnection(AgentConnection):
    """For a coding agent. Its hooks report its calls, so those in a reply are not counted again."""

    def __init__(
        self, episode: ExternalEpisode, bridge: ModelBridge, record: EpisodeRecord, kind: str
    ) -> None:
        self._episode, self._bridge, context = episode, bridge, episode.setup.context
        self._conversation, self._transcript = OpenConversation(episode, record), ""
        folders = Path(context["workspace"]), Path(context["home"])
        mapping = ToolMapping(TOOL_TABLES[kind], episode.plan, *folders, os.path.normpath)
        self._hooks = HookedConversation(
            episode, record.add_effect, mapping, HookReplies(kind), self._lines_about
        )

    async def answer(self, asked: HttpAsked) -> HttpAnswer:
        if asked.path == HOOK_PATH:
            return self._hook(asked)
        if not (wire := WIRE_FORMATS.get(asked.path.partition("?")[0])):
            return HttpAnswer(404, _JSON, "{}")
        try:
            body = parse_json(asked.body)
            request = self._request(wire, body)
        except (*MALFORMED, ProxyError) as error:
            refusal = ProxyError(400, "invalid_request", f"the request cannot be read: {error}")
            return HttpAnswer(400, _JSON, json.dumps(wire.error(refusal)))
        reply, replied = await self._bridge.complete(wire, body, request)
        with self._episode.step():
            enforce(self._episode.session.record(replied))
        if not body.get("stream"):
            return HttpAnswer(200, _JSON, encoded(reply).decode())
        frames = wire.relay(body, holds_text=True).finish(reply)
        return HttpAnswer(200, _EVENTS, b"".join(frames).decode())

    def _request(self, wire: WireFormat, body: JsonObject) -> ModelRequest:
        """The agent has the harness's fixed prompts in its own files. The rest are added here."""
        episode = self._episode
        with episode.step():
            enforce(episode.session.noted(episode.session.check_reply()))
            observe(self._conversation)
            always = (section.text.expr for section in episode.plan.sections if not section.when)
            fixed = (str(text.value) for text in always if isinstance(text, Constant))
            in_files = {episode.mask.authored(text).strip() for text in fixed}
            sections = next_turn(episode, AgentState()).sections
            more = "\n\n".join(text for text in sections if text not in in_files)
            request = self._bridge.read(wire, masked_request(body, episode.mask))
        messages = tuple(
            replace(m, text=_CODEX_RESULT_HEADER.sub(r"\1", m.text)) if m.role == "tool" else m
            for m in request.messages
        )
        return replace(request, messages=with_section(messages, more) if more else messages)

    def _hook(self, asked: HttpAsked) -> HttpAnswer:
        try:
            event = read_event(asked.body.encode())
        except InputError as error:
            return HttpAnswer(400, "text/plain", str(error))
        self._transcript = asked.transcript
        # The host has told the gate the request, and no agent may speak for the user.
        reply = {} if event.hook_event_name == "UserPromptSubmit" else self._hooks.take(event)
        return HttpAnswer(200, _JSON, json.dumps(reply) if reply else "")

    def _lines_about(self, transcript: str | None, id: str) -> Iterator[Json]:
        """From what the guest sent. A path that an agent names is never opened here."""
        for line in reversed(self._transcript.split("\n")):
            if id and f'"{id}"' in line:
                with suppress(ValueError):
                    yield parse_json(line)
