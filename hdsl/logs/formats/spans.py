"""Spans by OpenTelemetry's GenAI conventions."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from hdsl.core.json import Json, JsonObject
from hdsl.gate.replay import Log
from hdsl.lang.expr.values import structured
from hdsl.logs.builder import EpisodeBuilder, objects, reading
from hdsl.logs.documents import read_documents
from hdsl.logs.formats.base import JsonReader
from hdsl.logs.formats.content import kind_of_part, result_of
from hdsl.logs.formats.messages import read_message
from hdsl.logs.formats.span_files import LoggedSpan, holds_spans, spans_in
from hdsl.logs.reader import LogDefaults

_MODEL_CALLS = ("chat", "generate_content", "text_completion")
_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"


class SpanReader(JsonReader):
    """The spans of one `gen_ai.conversation.id`, or else of one trace, are an episode."""

    def fits(self, data: Json) -> bool:
        return holds_spans(data)

    def read(self, path: Path, defaults: LogDefaults) -> Iterator[Log]:
        spans: list[LoggedSpan] = []
        for place, data in read_documents(path):
            with reading(place):
                spans += spans_in(data)
        named = {s.trace: id for s in spans if (id := s.attributes.get("gen_ai.conversation.id"))}
        episodes = defaultdict(list)
        distinct = {(s.trace, s.id, s.start): s for s in spans}  # An export may be sent again.
        for span in sorted(distinct.values(), key=lambda span: span.start):
            if any(name.startswith("gen_ai.") for name in span.attributes):
                id = span.attributes.get("gen_ai.conversation.id") or named.get(span.trace)
                episodes[str(id or span.trace)].append(span)
        for id, own in episodes.items():
            with reading(f"{path}: the conversation {id}"):
                yield _episode(id, own, EpisodeBuilder(defaults))


def _episode(id: str, spans: list[LoggedSpan], episode: EpisodeBuilder) -> Log:
    is_first = True
    for span in spans:
        operation = span.attributes.get("gen_ai.operation.name")
        if operation == "execute_tool" or "gen_ai.tool.name" in span.attributes:
            _read_tool(span, episode)
        elif operation in (None, *_MODEL_CALLS) and not span.error:  # A failed one is sent again.
            _read_model_call(span, episode, is_first)
            is_first = False
    return episode.log({"now": spans[0].start or None}, id)


def _read_model_call(span: LoggedSpan, episode: EpisodeBuilder, is_first: bool) -> None:
    """Each request repeats the conversation, so only what follows the model's last reply is new."""
    told = {key: structured(span.attributes.get(key)) for key in (_INPUT, _OUTPUT)}
    sent, replies = objects(told, _INPUT), objects(told, _OUTPUT)
    if not (sent or replies):
        episode.skip("a model call whose messages were not recorded")
    places = [] if is_first else [n for n, m in enumerate(sent, 1) if m.get("role") == "assistant"]
    for message in [*sent[max(places, default=0) :], *replies[:1]]:
        parts = [p for p in objects(message, "parts") if is_first or _is_news(p, episode)]
        if parts or "parts" not in message:
            read_message(message | {"parts": parts, "now": span.start or None}, episode)


def _is_news(part: JsonObject, episode: EpisodeBuilder) -> bool:
    """A tool's own span may have given its result already."""
    is_result = kind_of_part(part) == "tool_call_response"
    return not is_result or part.get("id") in [id for id, _ in episode.waiting()]


def _read_tool(span: LoggedSpan, episode: EpisodeBuilder) -> None:
    about = {key.removeprefix("gen_ai.tool."): value for key, value in span.attributes.items()}
    id, tool = about.get("call.id"), about.get("name")
    if (id, tool) not in episode.waiting():
        if alike := [other for other, name in episode.waiting() if name == tool]:
            id = alike[0]
        elif "call.arguments" in about:
            episode.at = span.start or None
            episode.call(id, tool, about["call.arguments"])
        else:
            episode.skip("a call whose arguments were not recorded")
            return
    if span.error:
        episode.result(id, about.get("call.result") or span.error, is_error=True)
    elif "call.result" in about:
        episode.result(id, result_of(structured(about["call.result"])))
