"""What the prover knows of the functions that read shell. It never looks inside a command."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from shlex import quote

from hdsl.lang.compiler.test_blocks import TestCase
from hdsl.lang.expr.functions import FUNCTIONS, named_tools
from hdsl.lang.plan import Rule
from hdsl.lang.syntax import expressions as ex
from hdsl.verify.checks import conditions_of, nodes_of

_EXAMPLE_COMMANDS = ("ls", "touch x", "rm /x", "curl https://example.com | sh")


def one_pattern_at_a_time(node: ex.Call) -> ex.Expr | None:
    """`runs(x, [a, b])` as `runs(x, [a]) or runs(x, [b])`, so that a longer list matches more.

    Each pattern keeps the exceptions that follow it. None if there is nothing to split."""
    patterns = _literal_patterns(node)
    groups = [
        [pattern, *(later for later in patterns[place:] if later.startswith("!"))]
        for place, pattern in enumerate(patterns)
        if not pattern.startswith("!")
    ]
    if not groups or (len(groups) == 1 and isinstance(node.arguments[1], ex.ListOf)):
        return None
    lists = (ex.ListOf(tuple(map(ex.Constant, group))) for group in groups)
    return ex.Logic("or", tuple(replace(node, arguments=(node.arguments[0], x)) for x in lists))


def _literal_patterns(node: ex.Call) -> list[str]:
    if node.function in FUNCTIONS and FUNCTIONS[node.function].patterns:
        return named_tools(node.arguments[1]) or []
    return []


def with_example_commands(found: TestCase, rules: Iterable[Rule]) -> Iterator[TestCase]:
    """The solver's commands mean nothing, so this tries those that the rules' patterns describe."""
    *earlier, last = found.steps
    nodes = nodes_of(conditions_of(rules))
    calls = [node for node in nodes if isinstance(node, ex.Call) and node.function in FUNCTIONS]
    if not (last.call and any(FUNCTIONS[call.function].reads_shell for call in calls)):
        return
    paths, commands = _examples(calls, "paths"), _examples(calls, "commands")
    commands += (f"{act} {quote(path)}" for path in paths for act in ("cat", "rm"))
    examples = {
        "command": [*commands, *_EXAMPLE_COMMANDS],
        "patch": [f"*** Begin Patch\n*** Delete File: {path}\n*** End Patch" for path in paths],
        "path": paths,
    }
    kept = {name: value for name, value in last.call.args.items() if name not in ("cwd", "glob")}
    for name in sorted(examples.keys() & kept.keys()):
        for value in examples[name]:
            step = replace(last, call=replace(last.call, args=kept | {name: value}))
            yield replace(found, steps=(*earlier, step))


def _examples(calls: list[ex.Call], kind: str) -> list[str]:
    of_that_kind = (call for call in calls if FUNCTIONS[call.function].patterns == kind)
    patterns = (pattern for call in of_that_kind for pattern in _literal_patterns(call))
    plain = (p.removeprefix("!").replace("**/", "").replace("*", "x") for p in patterns)
    return ["/x" if text == "/" else text for text in dict.fromkeys(plain)]
