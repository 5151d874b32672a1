"""Spans as files hold them: in OTLP's JSON, or as the Python SDK prints them."""

from collections.abc import Iterator
from typing import NamedTuple

from hdsl.core.json import Json, JsonObject
from hdsl.logs.builder import given, objects, time_of

_FAILED = (2, "STATUS_CODE_ERROR", "ERROR")


class LoggedSpan(NamedTuple):
    trace: str
    id: str
    start: float
    attributes: JsonObject
    """With those of its events, where some libraries keep the messages."""
    error: str | None


def holds_spans(data: Json) -> bool:
    match data:
        case {"resourceSpans": _} | {"spanId": _} | {"context": {"span_id": _}, "attributes": _}:
            return True
    return False


def spans_in(data: Json) -> Iterator[LoggedSpan]:
    if not holds_spans(data):
        raise ValueError("it is not a span, though the file begins with one")
    if "resourceSpans" not in data:
        yield _span(data)
    for resource in objects(data, "resourceSpans"):
        for scope in objects(resource, "scopeSpans"):
            yield from map(_span, objects(scope, "spans"))


def _span(data: JsonObject) -> LoggedSpan:
    attributes: JsonObject = {}
    for holder in (*objects(data, "events"), data):
        own = holder.get("attributes")
        attributes |= own if isinstance(own, dict) else _by_key(objects(holder, "attributes"))
    status, error = given(data, "status", dict, {}), None
    if status.get("code", status.get("status_code")) in _FAILED or "error.type" in attributes:
        error = str(status.get("message") or status.get("description") or "it failed")
    context = given(data, "context", dict, {})
    trace = data.get("traceId", context.get("trace_id"))
    id = data.get("spanId", context.get("span_id"))
    start = time_of(data, "start_time") or int(given(data, "startTimeUnixNano", str | int, 0)) / 1e9
    return LoggedSpan(str(trace), str(id), start, attributes, error)


def _by_key(pairs: list[JsonObject]) -> JsonObject:
    return {str(pair.get("key")): _value(pair.get("value")) for pair in pairs}


def _value(typed: Json) -> Json:
    match typed:
        case {"kvlistValue": dict(inner)}:
            return _by_key(objects(inner, "values"))
        case {"arrayValue": dict(inner)}:
            return list(map(_value, objects(inner, "values")))
        case {"intValue": str(digits)}:
            return int(digits)
    return next(iter(typed.values()), None) if isinstance(typed, dict) else typed
