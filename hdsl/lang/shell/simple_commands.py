"""Runs one command's words: a function, a builtin or a program, and whatever that starts."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from hdsl.lang.shell.builtins import BUILTINS, DECLARATIONS
from hdsl.lang.shell.effects import note_effects
from hdsl.lang.shell.expansion import Expander
from hdsl.lang.shell.jumps import JUMPS, Jumps
from hdsl.lang.shell.parser import parse_script
from hdsl.lang.shell.programs import behaviour_of
from hdsl.lang.shell.programs.behaviour import Impact, Launch, ProgramCall
from hdsl.lang.shell.redirections import Redirections
from hdsl.lang.shell.state import ARGUMENTS, Exit, ShellState
from hdsl.lang.shell.trace import Invocation, ShellTrace, StandardInput
from hdsl.lang.shell.tree import Redirect, ShellNode, SimpleCommand, Substitution
from hdsl.lang.shell.words import HOLE, LOCAL_TEXT, Origin, ShellWord, joined

RunNode = Callable[[ShellNode, ShellState, StandardInput], Exit]

_SHEBANG = re.compile(r"#!\s*(?:\S*/env\s+)?(\S+)")


class SimpleCommands:
    """The half of the interpreter that makes invocations. `run_node` is the other half."""

    def __init__(self, trace: ShellTrace, jumps: Jumps, run_node: RunNode) -> None:
        self._trace, self._jumps, self._run_node = trace, jumps, run_node

    def run(self, node: SimpleCommand, state: ShellState, stdin: StandardInput) -> Exit:
        expander = self.expander(state, stdin)
        words = expander.arguments(node.words)
        opened = Redirections(node.redirects, expander, stdin, self._trace)
        outside, name = expander.state, words[0].text if words else ""
        for assignment in node.assignments:
            values = {assignment.name: expander.assigned(assignment)}
            if name == "export" or (words and name not in DECLARATIONS):
                expander.state = expander.state.exporting(values)
            else:
                expander.state = expander.state.assigned(assignment.name, *values[assignment.name])
        state = expander.state
        if not words:
            if node.redirects:
                self._trace.invocations.append(opened.invocation)
            return opened.finish(Exit(state, state, opened.stdin.text))  # As in `$(<file)`.
        done = self._start(words, state, opened.stdin, opened.invocation)
        if node.assignments and name not in DECLARATIONS:
            names = [assignment.name for assignment in node.assignments]
            done = done.changed(lambda end: end.restored(names, outside))
        return opened.finish(done)

    def redirected(
        self,
        redirects: Sequence[Redirect],
        state: ShellState,
        stdin: StandardInput,
        body: Callable[[StandardInput], Exit],
    ) -> Exit:
        opened = Redirections(redirects, self.expander(state, stdin), stdin, self._trace)
        if redirects:
            self._trace.invocations.append(opened.invocation)
        return opened.finish(body(opened.stdin))

    def in_subshell(self, node: ShellNode, state: ShellState, stdin: StandardInput) -> Exit:
        done = self._jumps.catching("exit", lambda: self._run_node(node, state, stdin))
        return done.seen_from(state)

    def expander(self, state: ShellState, stdin: StandardInput) -> Expander:
        def substitute(part: Substitution, current: ShellState) -> ShellWord:
            output = self.in_subshell(part.body, current, stdin).output
            if part.sign == "$":
                return output.with_text(output.text.rstrip("\n"))
            return self._trace.pipe(output)

        return Expander(state, substitute, self._trace.spend)

    def _start(
        self, words: Sequence[ShellWord], state: ShellState, stdin: StandardInput, run: Invocation
    ) -> Exit:
        first, *args = words
        may_be_several = first.splits and HOLE in first.text.rpartition("/")[2]
        run.program = first if may_be_several else first.basename
        run.args, index = tuple(args), len(self._trace.invocations)
        self._trace.invocations.append(run)
        self._trace.spend(len(words))
        if first.text in state.functions:
            return self._call(first.text, args, state, stdin)
        if first.text in JUMPS:
            return self._jumps.take(first.text, args, state)
        if first.text in BUILTINS:
            return BUILTINS[first.text](state, args, stdin.text)
        done = self._program(first, run, state, stdin)
        return done._replace(ok=replace(done.ok, succeeded=done.ok.succeeded | {index}))

    def _call(
        self, name: str, args: Sequence[ShellWord], state: ShellState, stdin: StandardInput
    ) -> Exit:
        body, inner = state.functions[name], state.assigned(ARGUMENTS, *args)
        done = self._jumps.catching("return", lambda: self._run_node(body, inner, stdin))
        return done.changed(lambda end: end.restored([ARGUMENTS], state))

    def _program(
        self, path: ShellWord, run: Invocation, state: ShellState, stdin: StandardInput
    ) -> Exit:
        def text_of(file: ShellWord) -> ShellWord:
            if file.text in ("-", "/dev/stdin", "/dev/fd/0"):
                return stdin.text
            return joined(map(self._trace.text_of, state.paths([file])))

        name, args = run.program.text, run.args
        own_text = text_of(path) if "/" in path.text else LOCAL_TEXT
        run.runs_download = path.is_download or self._trace.was_installed(name)
        if own_text.origin is not Origin.LOCAL_SCRIPT and not run.is_unknown:
            # This command wrote the program, so what runs is its text.
            shebang = _SHEBANG.match(own_text.text)
            name, args = shebang[1].rpartition("/")[2] if shebang else "sh", (path, *args)
        call = ProgramCall(name, args, stdin.text, state.folder, self._trace.folders, text_of)
        behaviour = behaviour_of(call)
        output = note_effects(run, behaviour, call, state, self._trace)
        if behaviour.assigns:
            state = state.forgetting([behaviour.assigns])
        done = Exit(state, state, output)
        for launch in behaviour.launches:
            inner = self._launch(launch, run, state, stdin)
            ends = inner if launch.decides_status else done
            done = Exit(ends.ok, ends.failed, joined([done.output, inner.output]))
        return done

    def _launch(
        self, launch: Launch, parent: Invocation, state: ShellState, stdin: StandardInput
    ) -> Exit:
        inner = state.moved_to(launch.folder) if launch.folder else state
        inner = inner.exporting({name: (value,) for name, value in launch.variables.items()})
        stdin = stdin if launch.shares_input else StandardInput(piped_from=stdin.piped_from)
        if launch.script is None:
            if not launch.words:
                return Exit(state, state)
            run = Invocation(folder=inner.folder, piped_from=stdin.piped_from)
            # `command git` goes around a function named `git`.
            done = self._start(launch.words, replace(inner, functions={}), stdin, run)
            if not launch.in_this_shell:
                return done.seen_from(state)
            return done.changed(lambda end: replace(end, functions=state.functions))
        parent.runs_download |= launch.script.is_download
        text = launch.script.text
        if launch.script.origin is not Origin.OTHER and HOLE in text:
            parent.impact = Impact.UNKNOWN
            text = re.sub(rf"(?m)^{HOLE}+$", "", text)  # A file's lines are an unknown program's.
        self._trace.spend(len(text) // 100)
        script = parse_script(text)
        if launch.in_this_shell:
            return self._run_node(script, inner, stdin)
        inner = inner.for_child(launch.options).assigned(ARGUMENTS, *launch.words)
        if launch.name:
            inner = inner.assigned("0", launch.name)
        return self.in_subshell(script, inner, stdin).seen_from(state)
