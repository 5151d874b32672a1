"""Where a command's words go, and how it ends."""

import functools
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

import click

from hdsl.api import Diagnostic, HdslError, Json, JsonObject, Progress, plain
from hdsl.cli.help import Command

if TYPE_CHECKING:
    from hdsl.api.display import TextDelta

_INTERRUPTED = 130


def _write(stream: TextIO, text: str, *, ends_line: bool = True, **style: Any) -> None:
    encodable = plain(text).encode(stream.encoding, "backslashreplace").decode(stream.encoding)
    coloured = style and not os.environ.get("NO_COLOR")
    click.echo(click.style(encodable, **style) if coloured else encodable, stream, ends_line)


def _pieces(data: Json) -> Iterator[str]:
    """JSON in which a list may be a generator, so that a long one is never all in memory."""
    if isinstance(data, dict) and data:
        for number, (key, value) in enumerate(data.items()):
            yield f"{', ' if number else '{'}{json.dumps(key)}: "
            yield from _pieces(value)
        yield "}"
    elif isinstance(data, list | Iterator):
        yield "["
        for number, item in enumerate(data):
            yield "," if number else ""
            yield "\n" if isinstance(item, dict) else ""
            yield from [json.dumps(item)] if isinstance(data, Iterator) else _pieces(item)
        yield "]"
    else:
        yield json.dumps(data, default=os.fspath)


class Output(Progress):
    """Results go to standard output, as text or as one JSON document. All else goes to error."""

    def __init__(self, as_json: bool) -> None:
        self._as_json, self._results = as_json, sys.stdout
        self._live: TextIO | None = None
        """Where a line of arriving words is open."""
        self._arrived = ""

    def arriving(self, delta: "TextDelta") -> None:
        """Shows words at once. They may prove to be no answer, so a pipe gets them on error."""
        if delta.first:
            self._end_live_line()
            self._arrived = ""
        is_result = self._results.isatty() and not self._as_json
        self._live = self._results if is_result else sys.stderr
        self._arrived += delta.text
        _write(self._live, delta.text, ends_line=False, **({} if is_result else {"dim": True}))

    def answer(self, text: str) -> None:
        """Prints it, without the part that was streamed to the terminal already."""
        arrived, self._arrived = self._arrived, ""
        if self._live is self._results and text.startswith(arrived):
            self._live, text = None, text.removeprefix(arrived)
        elif self._results.isatty() and text.strip() == arrived.strip():
            return self._end_live_line()
        return self.line(text)

    def line(self, text: str = "", **style: Any) -> None:
        self._end_live_line()
        if not self._as_json:
            _write(self._results, text, **style)

    def document(self, data: JsonObject) -> None:
        if self._as_json:
            self._results.writelines(_pieces(data))
            print(file=self._results, flush=True)

    def aside(self, text: str, **style: Any) -> None:
        self._end_live_line()
        _write(sys.stderr, text, **style)

    def info(self, text: str) -> None:
        self.aside(text)

    def warn(self, text: str) -> None:
        self.aside(f"warning: {text}", fg="yellow")

    @contextmanager
    def counting(self, label: str, total: int) -> Iterator[Callable[[], None]]:
        """A live bar on a terminal. What stays behind, there and in a log, is one line."""
        from rich import console, progress

        started, hidden = time.monotonic(), not sys.stderr.isatty()
        name = progress.TextColumn("{task.description}", markup=False)
        count, left = progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
        columns, stderr = (name, progress.BarColumn(), count, left), console.Console(stderr=True)
        with progress.Progress(*columns, console=stderr, transient=True, disable=hidden) as bar:
            task = bar.add_task(plain(label), total=total)
            yield lambda: bar.advance(task)
        seconds = round(time.monotonic() - started)  # Results that were known already take none.
        took = f" in {seconds}s" if seconds else ""
        self.info(f"{label}: {bar.tasks[0].completed:.0f} done{took}")

    def problems(self, diagnostics: Iterable[Diagnostic]) -> None:
        for diagnostic in diagnostics:
            headline, _, excerpt = diagnostic.render().partition("\n")
            self.aside(headline, fg="red" if diagnostic.severity == "error" else "yellow")
            self.aside(f"{excerpt}\n")

    def error(self, error: HdslError) -> None:
        if error.diagnostics:
            self.problems(error.diagnostics)
        else:
            self.aside(f"error: {error}", fg="red")

    def _end_live_line(self) -> None:
        if live := self._live:
            self._live = None
            _write(live, "")

    def divert_prints(self) -> None:
        """From here on, what tools and libraries print goes to standard error."""
        encoding = self._results.encoding
        self._results = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding=encoding)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def wire(self) -> TextIO:
        """Standard output, for a protocol alone."""
        self.divert_prints()
        return open(self._results.fileno(), "w", encoding="utf-8", closefd=False)


def command(function: Callable[..., int | None]) -> Command:
    """A command takes an `Output` first, and returns its exit status, or nothing for 0."""
    made = plain_command(function, diverting=True)
    as_json = click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON document.")
    made.params.append(as_json)
    return made


def plain_command(function: Callable[..., int | None], *, diverting: bool = False) -> Command:
    """For one that has no JSON to print."""

    @functools.wraps(function)
    def guarded(as_json: bool = False, **arguments: Any) -> None:
        output = Output(as_json)
        if diverting:
            output.divert_prints()
        try:
            status = function(output, **arguments)
        except HdslError as error:
            output.error(error)
            found = [diagnostic.to_json() for diagnostic in error.diagnostics]
            output.document({"error": str(error), "diagnostics": found})
            status = error.exit_status
        except KeyboardInterrupt:
            output.aside("Interrupted.")
            status = _INTERRUPTED
        sys.exit(status)

    return click.command(cls=Command)(guarded)
