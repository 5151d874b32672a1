"""All that touches OpenTelemetry, which is not imported unless something has set it up."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer, TracerProvider

Attributes = Mapping[str, Any]
_OPT_IN = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_IS_ASKED_FOR = "OTEL_PYTHON_TRACER_PROVIDER" in os.environ


def configured_tracer() -> "Tracer | None":
    if "opentelemetry.trace" not in sys.modules and not _IS_ASKED_FOR:
        return None
    return _tracer_of(_api().get_tracer_provider())


def records_content() -> bool:
    return os.environ.get(_OPT_IN, "").lower() in ("true", "span_only", "span_and_event")


def known(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if value not in (None, "", ())}


def start(tracer: "Tracer", name: str, attributes: Attributes, since: float | None) -> "Span":
    kinds, is_chat = _api().SpanKind, attributes.get("gen_ai.operation.name") == "chat"
    return tracer.start_span(
        name.strip(),
        kind=kinds.CLIENT if is_chat else kinds.INTERNAL,
        attributes=known(attributes),
        start_time=None if since is None else int(since * 1e9),
    )


@contextmanager
def current(span: "Span") -> Iterator[None]:
    """An exception is not recorded, since its text has not been masked."""
    with _api().use_span(span, record_exception=False, set_status_on_exception=False):
        yield


def fail(span: "Span", kind: str, text: str | None = None) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(_api().StatusCode.ERROR, text)


@cache
def _api() -> Any:
    from opentelemetry import trace

    return trace


@cache
def _tracer_of(provider: "TracerProvider") -> "Tracer | None":
    is_idle = isinstance(provider, _api().ProxyTracerProvider | _api().NoOpTracerProvider)
    return None if is_idle else provider.get_tracer("hdsl")
