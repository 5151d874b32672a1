"""Answers a request in any API with the episode's own model.

So an outside agent's replies are budgeted, recorded and reused like any others, and the model's
server need not speak the agent's API. Images and settings of the agent's are left out.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import replace

from hdsl.core.json import JsonObject, parse_json, to_text
from hdsl.core.types import Message, RawToolCall, ToolSpec
from hdsl.events import ModelReplied
from hdsl.gate.outcomes import EpisodeOver, out_of_time
from hdsl.lang.compiler.schemas import record
from hdsl.models.metered import ModelClient
from hdsl.models.model import ModelError, ModelRequest
from hdsl.proxy.formats import WIRE_FORMATS
from hdsl.proxy.formats.protocol import FREE_TEXT, WireFormat
from hdsl.proxy.outgoing import cap_of
from hdsl.proxy.transport import HttpRequest, ProxyError, Upstream, UpstreamResponse, encoded
from hdsl.runtime.external import ExternalEpisode
from hdsl.runtime.failures import overflowed
from hdsl.runtime.prompting import nearest_examples, reply_cap

_FREE_TEXT = record(input={"type": "string", "description": "The whole input, as plain text"})
"""Not every server has tools that take free text, so such a tool gets this one argument."""


class ModelBridge(Upstream):
    """One episode's way to its model."""

    shows_examples = True

    def __init__(self, episode: ExternalEpisode, model: ModelClient) -> None:
        self._episode, self._model = episode, model
        self._said: dict[str, Message] = {}
        """By the id of its first call. It may have reasoning that the server wants back."""
        self.failure: Exception | None = None
        """What `send` could not raise, since the proxy would tell only the agent."""
        self.latest_text = ""

    @asynccontextmanager
    async def send(self, request: HttpRequest) -> AsyncIterator[UpstreamResponse]:
        async def chunks() -> AsyncIterator[bytes]:
            yield encoded(reply)

        if not (wire := WIRE_FORMATS.get(f"/v1{request.path}")):
            raise ProxyError(404, "unknown_path", "a sandbox has one model, and no list of them")
        asked = self.read(wire, body := parse_json(request.body))
        try:
            reply, _ = await self.complete(wire, body, asked)
        except Exception as error:
            self.failure = error
            raise ProxyError(503, "no_model", "the episode is over") from None
        yield UpstreamResponse(200, {}, chunks())

    def read(self, wire: WireFormat, body: JsonObject) -> ModelRequest:
        """Raises one of `MALFORMED`, or `ProxyError`."""
        if body.get(wire.previous_field or ""):
            raise ProxyError(400, "no_history", "a sandbox keeps no replies; send the whole input")
        episode, prompt = self._episode, wire.system_prompt(body)
        said = [self._as_it_was(e.message) for e in wire.transcript(body[wire.messages_field])]
        caps = filter(None, (reply_cap(episode), cap_of(wire, body)))
        return ModelRequest(
            messages=(Message("system", prompt), *said) if prompt else tuple(said),
            tools=tuple(_with_arguments(wire.offered(body))),
            examples=tuple(nearest_examples(episode)),
            temperature=episode.plan.model.temperature,
            max_tokens=min(caps, default=None),
            effort=episode.plan.model.effort,
        )

    async def complete(
        self, wire: WireFormat, body: JsonObject, request: ModelRequest
    ) -> tuple[JsonObject, ModelReplied]:
        replied = await self._ask(request)
        completion = replied.completion
        free = {tool.name for tool in wire.offered(body) if not tool.parameters}
        # Ids that depend on the place alone let a later episode reuse the next reply too.
        stem = f"call_{len(self._said)}"
        calls = tuple(replace(c, id=f"{stem}x{n}") for n, c in enumerate(completion.message.calls))
        if calls:
            self._said[calls[0].id] = replace(completion.message, calls=calls)
        self.latest_text = completion.message.text
        written = [
            _as_free_text(call) if call.tool in free else replace(call, echo={}) for call in calls
        ]
        reply = wire.with_new_calls(
            wire.plain_reply(body.get("model"), self.latest_text), written, body
        )
        reply |= {"usage": wire.usage(completion.usage)}
        return wire.as_cut_off(reply) if completion.truncated else reply, replied

    async def _ask(self, request: ModelRequest) -> ModelReplied:
        episode = self._episode
        try:
            replied = await self._model.ask(request, episode.setup.sample, episode.seconds_left)
        except TimeoutError:
            raise EpisodeOver(out_of_time(episode.plan)) from None
        except ModelError as error:
            if error.failure != "context":
                raise
            raise EpisodeOver(overflowed(str(error), episode.plan)) from None
        episode.charge(replied.completion.seconds)
        return replied

    def _as_it_was(self, message: Message) -> Message:
        if not message.calls:
            return message
        own = self._said.get(message.calls[0].id, Message("assistant", ""))
        echoes = {call.id: call.echo for call in own.calls}
        calls = (
            replace(_as_arguments(call), echo=echoes.get(call.id, {})) for call in message.calls
        )
        return replace(message, calls=tuple(calls), echo=own.echo)


def _with_arguments(tools: list[ToolSpec]) -> Iterator[ToolSpec]:
    return (tool if tool.parameters else replace(tool, parameters=_FREE_TEXT) for tool in tools)


def _as_arguments(call: RawToolCall) -> RawToolCall:
    is_free = call.echo == FREE_TEXT
    return replace(call, arguments=to_text({"input": call.arguments})) if is_free else call


def _as_free_text(call: RawToolCall) -> RawToolCall:
    try:
        text = to_text(parse_json(call.arguments)["input"])
    except (ValueError, LookupError, TypeError):
        text = call.arguments
    return replace(call, arguments=text, echo=FREE_TEXT)
