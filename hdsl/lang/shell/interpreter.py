"""Follows a command's control flow through every branch."""

from collections.abc import Callable
from dataclasses import replace

from hdsl.lang.shell import tree
from hdsl.lang.shell.jumps import Jumps
from hdsl.lang.shell.simple_commands import SimpleCommands
from hdsl.lang.shell.state import Exit, ShellState, merged
from hdsl.lang.shell.trace import ShellTrace, StandardInput
from hdsl.lang.shell.tree import ShellNode, UnreadableError
from hdsl.lang.shell.words import NO_TEXT, ShellWord, joined, uncertain

MAX_DEPTH = 80


class ShellInterpreter:
    """Adds to a trace whatever a command may run, even in a branch that is never taken."""

    def __init__(self, trace: ShellTrace) -> None:
        self._trace, self._jumps, self._depth = trace, Jumps(), 0
        self.commands = SimpleCommands(trace, self._jumps, self.run)

    def run(self, node: ShellNode, state: ShellState, stdin: StandardInput) -> Exit:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise UnreadableError(f"the command nests more than {MAX_DEPTH} levels deep")
        done = self._run(node, state, stdin)
        self._trace.spend(1 + len(done.output.text) // 1000)
        self._depth -= 1
        return done

    def _run(self, node: ShellNode, state: ShellState, stdin: StandardInput) -> Exit:
        match node:
            case tree.SimpleCommand():
                return self.commands.run(node, state, stdin)
            case tree.CommandList():
                return self._list(node, state, stdin)
            case tree.AndOr():
                return self._and_or(node, state, stdin)
            case tree.Pipeline():
                return self._pipeline(node, state, stdin)
            case tree.Enclosed():
                return self._enclosed(node, state, stdin)
            case tree.IfElse():
                test = self.run(node.condition, state, stdin)
                then = self.run(node.then, test.ok, stdin)
                otherwise = self.run(node.otherwise, test.failed, stdin)
                output = uncertain(test.output, then.output, otherwise.output)
                ok, failed = merged(then.ok, otherwise.ok), merged(then.failed, otherwise.failed)
                return Exit(ok, failed, output)
            case tree.ForLoop():
                return self._jumps.catching("break", lambda: self._for(node, state, stdin))
            case tree.WhileLoop():
                return self._jumps.catching("break", lambda: self._while(node, state, stdin))
            case tree.ShellFunction():
                state = replace(state, functions={**state.functions, node.name: node.body})
                return Exit(state, state.unreached())

    def _list(self, node: tree.CommandList, state: ShellState, stdin: StandardInput) -> Exit:
        done, stopped, outputs = Exit(state, state.unreached()), state.unreached(), []
        for item in node.items:
            done = self.run(item, state, stdin)
            outputs.append(done.output)
            if "errexit" in state.options and not _is_tested(item):
                state, stopped = done.ok, merged(done.failed, stopped)
            else:
                state = done.either
        return Exit(done.ok, merged(done.failed, stopped), joined(outputs))

    def _and_or(self, node: tree.AndOr, state: ShellState, stdin: StandardInput) -> Exit:
        ok, failed, output = self.run(node.first, state, stdin)
        for operator, command in node.rest:
            done = self.run(command, ok if operator == "&&" else failed, stdin)
            if operator == "&&":
                ok, failed = done.ok, merged(failed, done.failed)
                output = joined([output, done.output])
            else:
                ok, failed = merged(ok, done.ok), done.failed
                output = uncertain(output, done.output) if done.output.text else output
        return Exit(ok, failed, output)

    def _pipeline(self, node: tree.Pipeline, state: ShellState, stdin: StandardInput) -> Exit:
        if len(node.stages) == 1:
            done = self.run(node.stages[0], state, stdin)
        else:
            done, succeeded = Exit(state, state), state.succeeded
            for stage in node.stages:
                start = len(self._trace.invocations)
                done = self.commands.in_subshell(stage, state, stdin)
                ran = (each.program.text for each in self._trace.invocations[start:])
                stdin = StandardInput(done.output, (*stdin.piped_from, *filter(None, ran)))
                succeeded |= done.ok.succeeded
                self._trace.spend(len(stdin.piped_from) // 10)
            if "pipefail" in state.options:
                done = Exit(replace(state, succeeded=succeeded), state, done.output)
        return Exit(done.failed, done.ok, done.output) if node.negated else done

    def _enclosed(self, node: tree.Enclosed, state: ShellState, stdin: StandardInput) -> Exit:
        def body(fed: StandardInput) -> Exit:
            run = self.run if node.kind == "group" else self.commands.in_subshell
            return run(node.body, state, fed)

        done = self.commands.redirected(node.redirects, state, stdin, body)
        return Exit(state, state, done.output) if node.kind == "background" else done

    def _for(self, node: tree.ForLoop, state: ShellState, stdin: StandardInput) -> Exit:
        before, output = state.succeeded, NO_TEXT
        for word in self.commands.expander(state, stdin).arguments(node.words):

            def turn(start: ShellState, word: ShellWord = word) -> Exit:
                start = start.assigned(node.name, replace(word, splits=False))
                return self._turn(node.body, start, stdin)

            done = _repeated(turn, state) if word.splits else turn(state)
            state, output = done.either, joined([output, done.output])
        state = replace(state, succeeded=before)
        return Exit(state, state, output)

    def _while(self, node: tree.WhileLoop, state: ShellState, stdin: StandardInput) -> Exit:
        output = NO_TEXT
        for line in stdin.text.lines() or [stdin.text]:  # What `read` would get in each turn.

            def turn(start: ShellState, line: ShellWord = line) -> Exit:
                test = self.run(node.condition, start, replace(stdin, text=line))
                done = self._turn(node.body, test.ok, stdin)
                return Exit(done.either, test.failed, done.output)

            done = _repeated(turn, state)
            state, output = done.either, joined([output, done.output])
        return Exit(state, state, output)

    def _turn(self, body: ShellNode, state: ShellState, stdin: StandardInput) -> Exit:
        return self._jumps.catching("continue", lambda: self.run(body, state, stdin))


def _repeated(turn: Callable[[ShellState], Exit], state: ShellState) -> Exit:
    """Any number of turns. Each can only make less known, so this ends."""
    while True:
        done = turn(state)
        if (after := merged(state, done.either)) == state:
            return Exit(state, state, uncertain(done.output))
        state = after


def _is_tested(node: ShellNode) -> bool:
    """`set -e` goes on after these fail."""
    return isinstance(node, tree.AndOr) or (isinstance(node, tree.Pipeline) and node.negated)
