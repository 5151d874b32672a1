"""What the redirections of one command read and write."""

from collections.abc import Iterable
from dataclasses import replace

from hdsl.lang.shell.expansion import Expander
from hdsl.lang.shell.state import Exit
from hdsl.lang.shell.trace import Invocation, ShellTrace, StandardInput, files_among
from hdsl.lang.shell.tree import Redirect
from hdsl.lang.shell.words import NO_TEXT, ShellWord, joined


class Redirections:
    """They are opened before the command runs, and `finish` sends its output where it goes."""

    def __init__(
        self,
        redirects: Iterable[Redirect],
        expander: Expander,
        stdin: StandardInput,
        trace: ShellTrace,
    ) -> None:
        self.stdin, self._trace = stdin, trace
        self.invocation = Invocation(folder=expander.state.folder, piped_from=stdin.piped_from)
        """It has the files, and as yet no program."""
        self._output_files: list[str] | None = None
        self._appends = False
        for redirect in redirects:
            self._open(redirect, expander)

    def finish(self, done: Exit) -> Exit:
        if self._output_files is None:
            return done
        for path in self._output_files:
            earlier = [self._trace.text_of(path), ShellWord("\n")] if self._appends else []
            self._trace.store([path], joined([*earlier, done.output]))
        return done._replace(output=NO_TEXT)

    def _open(self, redirect: Redirect, expander: Expander) -> None:
        operator, descriptor = redirect.operator, redirect.descriptor
        if operator in ("<<", "<<<"):
            self.stdin = StandardInput(expander.value(redirect.target))
            return
        targets = expander.arguments([redirect.target])
        are_descriptors = all(t.text.rstrip("-").isdigit() or t.text == "-" for t in targets)
        if operator.endswith("&") and are_descriptors:
            return  # It copies or closes a descriptor.
        paths = expander.state.paths(targets)
        self.invocation.redirects += ((descriptor + operator, path) for path in paths)
        if operator.startswith("<"):
            self.invocation.reads += files_among(paths)
            text = joined(map(self._trace.text_of, paths))
            self.stdin = replace(self.stdin, text=text) if descriptor in ("", "0") else self.stdin
        if ">" in operator:
            self.invocation.writes += files_among(paths)
            if descriptor in ("", "1"):
                self._output_files, self._appends = paths, operator.endswith(">>")
