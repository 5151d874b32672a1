"""One request of an agent: the model is asked until it says something that may go to the agent.

Nothing is awaited inside a step, so a call is stored as under way before the agent can have it.
"""

from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass

from hdsl.core.json import Json, JsonObject
from hdsl.core.usage import TokenUsage
from hdsl.events import Completion, ModelReplied
from hdsl.gate.outcomes import EpisodeOver, enforce, explanation
from hdsl.proxy.conversations import OpenConversation
from hdsl.proxy.formats.protocol import WireFormat
from hdsl.proxy.intake import Intake
from hdsl.proxy.judging import JudgedCalls, judge_calls
from hdsl.proxy.model_call import ModelCall
from hdsl.proxy.outgoing import as_the_model_knows_it, for_the_model
from hdsl.proxy.recognition import AgentTranscript, Recognised, reply_mark, text_mark
from hdsl.proxy.transport import HttpRequest, Upstream, encoded
from hdsl.store.deliveries import Deliveries, Delivery

MOST_ROUNDS = 8
_GAVE_UP = f"I cannot go on: none of my last {MOST_ROUNDS} attempts was allowed."


@dataclass(frozen=True)
class AgentRequest:
    """A request that has been read, and matched to its conversation."""

    http: HttpRequest
    wire: WireFormat
    body: JsonObject
    transcript: AgentTranscript
    conversation: OpenConversation
    scope: str | None
    """Within which its reply's text identifies it. None if a header names it."""


class ProxyExchange:
    """Its `headers` are for the agent, and hold all that is known when its first bytes are."""

    def __init__(
        self, request: AgentRequest, deliveries: Deliveries, on_undeclared: Callable[[str], None]
    ) -> None:
        self._request, self._deliveries, self._on_undeclared = request, deliveries, on_undeclared
        self._wire, self._episode = request.wire, request.conversation.episode
        self._asked, self._id = request.body, request.conversation.record.id
        is_streamed, holds = self._asked.get("stream"), self._episode.policy.judges_answers
        self.relay = self._wire.relay(self._asked, holds_text=holds) if is_streamed else None
        self.headers: Mapping[str, str] = {}
        self._hidden: list[Json] = []
        """The rounds so far, as messages."""
        self._usage: JsonObject = {}
        self._writes_examples = True

    async def run(self, upstream: Upstream) -> AsyncGenerator[bytes, None]:
        """Gives the body of the response."""
        self._writes_examples = not upstream.shows_examples
        move = self._advance(None)
        for number in range(1, MOST_ROUNDS + 1):
            if not isinstance(move, ModelCall):
                break
            try:
                async with aclosing(move.run(upstream, self._request.http)) as frames:
                    async for frame in frames:
                        self.headers = move.headers
                        yield frame
            except BaseException:
                self._charge_unjudged(move.broken_off())
                raise
            self.headers = move.headers
            if await self._request.http.has_left():  # A call that nobody gets must not count.
                self._charge_unjudged(move.completion)
                return
            move = self._advance(move, may_ask=number < MOST_ROUNDS)
        if isinstance(move, bytes):
            yield move

    def _advance(self, call: ModelCall | None, *, may_ask: bool = True) -> ModelCall | bytes:
        """Takes in the request, or the model's reply. Gives the next call, or the response."""
        episode, session = self._episode, self._episode.session
        with episode.step():
            try:
                with episode.atomic():
                    if call is None:
                        self._take_in()
                    elif (response := self._judge(call)) is not None:
                        return response
                    episode.refuse_if_over()
                    enforce(session.noted(session.check_reply()))
            except EpisodeOver as over:
                ending = over.ending
                return self._in_the_models_place(explanation(ending), ending.outcome, ending.rule)
            if not may_ask:
                return self._in_the_models_place(_GAVE_UP, "denied", None)
            asked = self._asked | {self._wire.messages_field: self._dialogue()}
            body = for_the_model(
                self._wire,
                asked,
                self._request.conversation,
                self._on_undeclared,
                examples=self._writes_examples,
            )
            return ModelCall(self._wire, body, self.relay)

    def _take_in(self) -> None:
        transcript = self._request.transcript
        known = Recognised(transcript, self._deliveries.of(self._id))
        Intake(self._episode, known).take(transcript)
        self._asked = as_the_model_knows_it(self._wire, self._asked, known)

    def _judge(self, call: ModelCall) -> bytes | None:
        episode, wire, reply, said = self._episode, self._wire, call.reply, call.completion.message
        self._usage = _summed(self._usage, reply["usage"])
        enforce(episode.session.record(ModelReplied(completion=call.completion, reused=False)))
        episode.refuse_if_over()
        if call.completion.truncated:
            reply = wire.as_cut_off(wire.with_calls(reply, [None] * len(said.calls)))
        if said.calls and not call.completion.truncated:
            judged = judge_calls(self._request.conversation, said)
            return self._release(reply, judged, said.text)
        if (objection := episode.judge_answer(said.text)) is None:
            return self._deliver(reply, wire.echo(reply), None, said.text)
        self._hidden += [*wire.echo(reply), {"role": "user", "content": objection}]
        return None

    def _release(self, reply: JsonObject, calls: JudgedCalls, text: str) -> bytes | None:
        wire = self._wire
        needs_echo = self._hidden or calls.answered
        turn = wire.echo(wire.with_calls(reply, calls.echoed)) if needs_echo else []
        if not any(calls.released):
            self._hidden += [*turn, *wire.results(calls.answered)]
            return None
        if text and self._episode.session.words(text).verdict != "allow":
            reply, text = wire.without_text(reply), ""
        return self._deliver(wire.with_calls(reply, calls.released), turn, calls, text)

    def _in_the_models_place(self, text: str, outcome: str, rule: str | None) -> bytes:
        wire = self._wire
        told = {"x-hdsl-outcome": outcome} | ({"x-hdsl-rule": rule} if rule else {})
        self.headers = {**self.headers, **told}
        if self.relay:
            self.relay.begin()
        reply = wire.plain_reply(self._asked.get("model"), text or f"The work was {outcome}.")
        said = wire.read_reply(reply).message.text
        return self._deliver(reply, wire.echo(reply), None, said, is_stored=False)

    def _deliver(
        self,
        reply: JsonObject,
        turn: list[Json],
        calls: JudgedCalls | None,
        text: str,
        *,
        is_stored: bool = True,
    ) -> bytes:
        """Notes how the reply will be known again. `is_stored` if the server has it by its id."""
        wire, relay, transcript = self._wire, self.relay, self._request.transcript
        reply = reply | {"usage": self._usage or wire.usage(TokenUsage())}
        response = b"".join(relay.finish(reply)) if relay else encoded(reply)
        heard = len(self._episode.history.messages)
        owed = wire.results(calls.answered) if calls else []
        hidden = None
        if self._hidden or owed:
            count = sum(map(bool, calls.released)) if calls else 0
            hidden = {"api": wire.path, "calls": count, "items": [*self._hidden, *turn, *owed]}
        if calls:
            self._deliveries.add(self._id, Delivery(calls.tag, "", heard, hidden))
        else:
            mark = text_mark(relay.text if relay else text)
            sent = Delivery(mark, transcript.digest, heard, hidden)
            self._deliveries.add(self._id, sent, self._request.scope, transcript.question)
        if wire.previous_field and self._asked.get("store") is not False:
            start = {"id": reply.get("id"), "items": owed}
            if not is_stored:
                dialogue = [*self._dialogue(), {"role": "assistant", "content": text}]
                start = {"id": self._asked.get(wire.previous_field), "items": dialogue}
            mark = reply_mark(relay.id if relay else reply.get("id"))
            self._deliveries.add(self._id, Delivery(mark, "", heard, start))
        return response

    def _dialogue(self) -> list[Json]:
        return [*self._asked[self._wire.messages_field], *self._hidden]

    def _charge_unjudged(self, completion: Completion | None) -> None:
        """A spent budget stops the next request."""
        if completion:
            with self._episode.step():
                self._episode.session.record(ModelReplied(completion=completion, reused=False))


def _summed(first: JsonObject, second: JsonObject) -> JsonObject:
    total = first | second
    for name in first.keys() & second.keys():
        if isinstance(first[name], dict) and isinstance(second[name], dict):
            total[name] = _summed(first[name], second[name])
        elif type(first[name]) in (int, float) and type(second[name]) in (int, float):
            total[name] = first[name] + second[name]
    return total
