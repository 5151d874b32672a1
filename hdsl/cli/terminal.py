"""Progress and questions, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from hdsl.cli.output import Output, plain
from hdsl.models.notation import spell_call
from hdsl.probe.progress import Progress
from hdsl.runtime.scene import Question


class Terminal(Progress):
    def __init__(self, output: Output) -> None:
        self._output = output

    def tell(self, text: str) -> None:
        self._output.aside(text)

    def warn(self, text: str) -> None:
        self._output.aside(f"warning: {text}", fg="yellow")

    @contextmanager
    def counting(self, label: str, total: int) -> Iterator[Callable[[], None]]:
        """A live bar on a terminal. What stays behind, there and in a log, is one line."""
        from rich import progress as rich
        from rich.console import Console

        started = time.monotonic()
        columns = (
            rich.TextColumn("{task.description}", markup=False),
            rich.BarColumn(),
            rich.MofNCompleteColumn(),
            rich.TimeRemainingColumn(),
        )
        hidden = not sys.stderr.isatty()
        with rich.Progress(
            *columns, console=Console(stderr=True), transient=True, disable=hidden
        ) as bar:
            task = bar.add_task(plain(label), total=total)
            yield lambda: bar.advance(task)
        self.tell(f"{label}: {total} episodes in {time.monotonic() - started:.0f}s")


async def ask_at_terminal(question: Question) -> bool:
    prompt = f"{question.say}\nAllow {spell_call(question.tool, question.args)}?"
    try:
        return click.confirm(plain(prompt), err=True)
    except click.Abort:
        return False
