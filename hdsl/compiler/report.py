"""Collects diagnostics, so that one run reports every problem."""

from collections.abc import Iterable

from hdsl.diagnostics import Diagnostic, Source, Span, did_you_mean


class Report:
    def __init__(self, source: Source) -> None:
        self.source = source
        # A `let` is checked at each use, and its problems must be told once.
        self._found: dict[tuple[Span, str], Diagnostic] = {}
        self.errors = 0

    def error(self, span: Span, code: str, message: str, help: str | None = None) -> None:
        self.errors += 1
        self._found.setdefault((span, code), Diagnostic(self.source, span, code, message, help))

    def warn(self, span: Span, code: str, message: str, help: str | None = None) -> None:
        self._found[span, code] = Diagnostic(self.source, span, code, message, help, "warning")

    def unknown(self, span: Span, noun: str, name: str, known: Iterable[str]) -> None:
        self.error(span, f"unknown-{noun}", f"unknown {noun} `{name}`", did_you_mean(name, known))

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [self._found[key] for key in sorted(self._found)]
