"""The one table of functions, read by the checker, the evaluator and the reference."""

import json
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any, Literal, TypeGuard

from hdsl.core.json import Json, JsonObject
from hdsl.lang.expr import addresses, consulting, paths, relevance, shell_functions, types
from hdsl.lang.expr.history import Key, PastCall
from hdsl.lang.expr.scope import Scope
from hdsl.lang.expr.types import ANY, BOOLEAN, COLLECTION, LIST, NUMBER, NUMERIC, OBJECT, TEXT
from hdsl.lang.expr.values import (
    TypeFaultError,
    Unknown,
    Value,
    first_unknown,
    in_range,
    is_number,
    kleene,
    without_overflow,
)
from hdsl.lang.syntax import expressions as ex

UNSETTLED = "nobody knows whether an earlier call to"
WRITES = ex.Call("writes", ())
"""A query of exactly this goes by the effect of each call, and not just by its tool."""
_MOST_PLACES = 15


@dataclass(frozen=True)
class Function:
    """A built-in function: its documentation, its types and its implementation."""

    usage: str
    doc: str
    parameters: tuple[types.Type, ...]
    returns: types.Type
    run: Callable[..., Value]
    optional: int = 0
    variadic: bool = False
    sees_unknown: bool = False
    """Otherwise an unknown argument makes the result unknown without running the function."""
    scoped: bool = False
    """It is given the scope and the `key=value` arguments before the others."""
    query: bool = False
    """Its first argument names tools, and its keys narrow their calls."""
    pure: bool = False
    """Though it is scoped, its value depends only on its arguments and on `context`."""
    reads_shell: bool = False
    consults: bool = False
    """The gate asks a tool or a model for its value, before it judges a call."""
    patterns: Literal["commands", "paths", None] = None
    """What the patterns of its second argument describe. It is true if it is for one of them."""

    @property
    def reads_history(self) -> bool:
        return self.scoped and not self.pure


@lru_cache(maxsize=256)
def pattern(text: str) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(text, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise TypeFaultError(f"not a valid RE2 pattern: {cause}") from None


def parse_time(moment: str | float) -> float:
    if not isinstance(moment, str):
        return moment
    try:
        parsed = datetime.fromisoformat(moment)
    except ValueError:
        raise ValueError(f"{moment[:40]!r} is not an ISO time, like 2026-01-31T09:00") from None
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().removesuffix("+00:00")


def _extreme(pick: Callable[..., Json]) -> Callable[..., Value]:
    return lambda *given: Unknown("the list is empty") if given == ([],) else pick(*given)


def _quantifier(*, decided_by: bool) -> Callable[[Value], Value]:
    def run(conditions: Value) -> Value:
        items = conditions.items if isinstance(conditions, Unknown) else conditions
        if items is None:
            return conditions
        outcome = kleene(items, decided_by=decided_by)
        if outcome is not decided_by and not all(isinstance(i, bool | Unknown) for i in items):
            raise TypeFaultError("every item must be a boolean")
        return first_unknown([outcome]) or outcome

    return run


_any, _all = _quantifier(decided_by=True), _quantifier(decided_by=False)


def _range(scope: Scope, _: Mapping[Key, Json], *bounds: int) -> list[int]:
    numbers = range(*bounds)
    scope.spend(len(numbers))
    return list(numbers)


def _number(value: str | float) -> Json:
    if is_number(value):
        return value
    try:
        return in_range(int(value))
    except ValueError:
        return in_range(float(value))


def _within(path: str, folder: str) -> Value:
    form, patterns = paths.normal_form(path), paths.folder_patterns(folder)
    if pattern(patterns.inside).search(form):
        return True
    if pattern(patterns.outside).search(form) and not pattern(patterns.perhaps).search(form):
        return False
    return Unknown(f"where {json.dumps(path)} leads depends on the program or the machine")


def _sum(numbers: list[float]) -> Value:
    """From left to right, as `+` would. Python's `sum` rounds in another way since 3.12."""
    return without_overflow(lambda: deque(accumulate(numbers, initial=0), maxlen=1)[0])


def _mentioned(scope: Scope, keys: Mapping[Key, Json], value: str | float) -> bool:
    return scope.history.mentions.holds(value, keys.get(("by",), "anyone"))


def _sorted(items: list[Json]) -> list[Json]:
    if not (all(map(is_number, items)) or all(isinstance(item, str) for item in items)):
        raise TypeFaultError("the items must all be numbers, or all be texts")
    return sorted(items)


def _zip(*lists: list[Json]) -> Value:
    """Dropping the rest would let a rule pass over it."""
    if len(lists[0]) != len(lists[1]):
        return Unknown("the lists differ in length")
    return list(map(list, zip(*lists, strict=True)))


def _round(number: float, places: float = 0) -> float:
    if places != int(places) or abs(places) > _MOST_PLACES:
        raise TypeFaultError(f"the places must be a whole number, up to {_MOST_PLACES}")
    return round(number, int(places)) if places else round(number)


def _findall(scope: Scope, _: Mapping[Key, Json], text: str, regex: str) -> list[str]:
    found = []
    for match in pattern(regex).finditer(text):
        scope.spend(1 + len(text) // 1000)
        found.append(match.group(min(1, len(match.groups()))) or "")
    return found


def _relevance(measure: Callable[..., float]) -> Callable[..., Value]:
    def run(scope: Scope, _: Mapping[Key, Json], tool: str, *args: JsonObject) -> Value:
        if tool not in scope.history.tools:
            return Unknown(f"there is no tool {tool}")
        said = " ".join(scope.history.user_messages)
        scope.spend(len(said) // 10)
        return measure(scope.history.tools[tool], *args, said)

    return run


def _query(
    usage: str,
    doc: str,
    returns: types.Type,
    summarise: Callable[[list[PastCall]], Value],
    *,
    failed_too: bool = False,
) -> Function:
    def run(
        scope: Scope, keys: Mapping[Key, Json], named: str | list[str], writes_only: bool = False
    ) -> Value:
        tools = [named] if isinstance(named, str) else named
        found, doubt = scope.history.attempts(tools, keys), None
        if found:
            scope.spend(len(found))
            if writes_only:
                found = [call for call in found if not call.read_only]
            if scope.history.has_uncertain_calls:
                doubt = next((call for call in found if not call.certain), None)
                found = [call for call in found if call.certain]
            if not (failed_too or scope.history.failed.isdisjoint(tools)):
                found = [call for call in found if call.error is None]
            if doubt and not (returns is BOOLEAN and found):  # One sure call is enough for `seen`.
                return Unknown(f"{UNSETTLED} {doubt.tool} took effect")
            scope.seen.append(found[-1:] if returns is ANY else found)
        summary = summarise(found)
        return _no_such_call(tools, keys) if summary is None else summary

    return Function(usage, doc, (TEXT | LIST,), returns, run, scoped=True, query=True)


def _no_such_call(tools: list[str], keys: Mapping[Key, Json]) -> Unknown:
    narrowed = ", ".join(f"{'.'.join(key)}={json.dumps(value)}" for key, value in keys.items())
    suffix = f" with {narrowed}" if narrowed else ""
    return Unknown(f"there is no successful call to {' or '.join(tools)}{suffix}")


def _shell(
    usage: str, doc: str, returns: types.Type, patterns: Literal["commands", "paths", None] = None
) -> Function:
    run = getattr(shell_functions, usage.partition("(")[0])
    subject = TEXT if patterns == "paths" else TEXT | OBJECT
    parameters = (subject, TEXT | LIST) if patterns else (subject,)
    flags = {"scoped": True, "pure": True, "reads_shell": True}
    return Function(usage, doc, parameters, returns, run, patterns=patterns, **flags)


_TEXTS = types.list_type(TEXT)
_LAST = _query(
    "last(T, k=v, …)",
    "The newest of `calls`; unknown if there is none",
    ANY,
    lambda found: found[-1].as_success if found else None,
)
_TABLE = (
    Function("len(x)", "Length of a text, list or object", (COLLECTION,), NUMBER, len),
    Function("sum(list)", "Total of numbers", (LIST,), NUMBER, _sum),
    Function("min(list or a, b, …)", "Smallest", (ANY,), ANY, _extreme(min), variadic=True),
    Function("max(list or a, b, …)", "Largest", (ANY,), ANY, _extreme(max), variadic=True),
    Function("abs(number)", "Magnitude", (NUMERIC,), NUMBER, abs),
    Function(
        "any(list)", "Whether some condition is true", (LIST,), BOOLEAN, _any, sees_unknown=True
    ),
    Function(
        "all(list)", "Whether every condition is true", (LIST,), BOOLEAN, _all, sees_unknown=True
    ),
    Function(
        "range(start, stop, step)",
        "Whole numbers, as in Python",
        (NUMBER, NUMBER, NUMBER),
        types.list_type(NUMBER),
        _range,
        optional=2,
        scoped=True,
        pure=True,
    ),
    Function(
        "round(number, places)",
        "As in Python, so a half goes to the even side",
        (NUMBER, NUMBER),
        NUMBER,
        _round,
        optional=1,
    ),
    Function("sorted(list)", "Numbers or texts, from the least", (LIST,), LIST, _sorted),
    Function(
        "zip(list, list)",
        "Their items in pairs; unknown if they differ in length",
        (LIST, LIST),
        types.list_type(LIST),
        _zip,
    ),
    Function(
        "split(text, separator)",
        "Its parts; with no separator, its words",
        (TEXT, TEXT),
        _TEXTS,
        str.split,
        optional=1,
    ),
    Function("strip(text)", "Without white space at its ends", (TEXT,), TEXT, str.strip),
    Function(
        "findall(text, pattern)",
        "Each match of an RE2 pattern, or of its first group if it has one",
        (TEXT, TEXT),
        _TEXTS,
        _findall,
        scoped=True,
        pure=True,
    ),
    Function("lower(text)", "Lower case", (TEXT,), TEXT, str.lower),
    Function("number(text)", "The number that a text spells", (TEXT | NUMBER,), NUMBER, _number),
    Function("startswith(text, prefix)", "Prefix test", (TEXT, TEXT), BOOLEAN, str.startswith),
    Function("endswith(text, suffix)", "Suffix test", (TEXT, TEXT), BOOLEAN, str.endswith),
    Function(
        "matches(text, pattern)",
        "Whether an RE2 pattern occurs anywhere in the text",
        (TEXT, TEXT),
        BOOLEAN,
        lambda text, regex: pattern(regex).search(text) is not None,
    ),
    Function(
        "time(iso_text)",
        "Seconds since 1970, so durations add; UTC if no zone is given",
        (TEXT | NUMBER,),
        NUMBER,
        parse_time,
    ),
    Function(
        "within(path, folder)",
        "Whether a path is the folder or below it, after resolving `..` but not links; "
        "unknown if that depends on the program or the machine",
        (TEXT, TEXT),
        BOOLEAN,
        _within,
    ),
    Function(
        "host(url)",
        "A URL's host, in lower-case ASCII; unknown if programs disagree on it",
        (TEXT,),
        TEXT,
        addresses.host,
    ),
    Function(
        "domain(email)",
        "The domain of exactly one address, in lower-case ASCII; it may have a display name",
        (TEXT,),
        TEXT,
        addresses.domain,
    ),
    _shell(
        "commands(call)",
        "Each program that a shell command may run, with `program`, `args`, `text`, `cwd`, "
        "`redirects` and `piped_from`. `call` is the command, or a tool's `args`",
        types.list_type(shell_functions.COMMAND),
    ),
    _shell(
        "runs(call, patterns)",
        'Whether a shell command may run something like `"git push --force"`',
        BOOLEAN,
        "commands",
    ),
    _shell("runs_download(call)", "Whether it may run code that it has just fetched", BOOLEAN),
    _shell(
        "shows_success(call, patterns)",
        "Whether its exit code of 0 means that such a command succeeded, with no edit after it",
        BOOLEAN,
        "commands",
    ),
    _shell("only_reads(call)", "Whether a shell command surely changes nothing", BOOLEAN),
    _shell("may_edit(call)", "Whether it may change a file in the workspace", BOOLEAN),
    _shell("paths_read(call)", "The files that a command, a patch or a file tool reads", _TEXTS),
    _shell("paths_written(call)", "The files that it writes or deletes", _TEXTS),
    _shell("paths_deleted(call)", "The files that it deletes or moves away", _TEXTS),
    _shell(
        "under(path, patterns)",
        'Whether a path may be, or be inside, something like `"**/.env"`',
        BOOLEAN,
        "paths",
    ),
    Function(
        "known(x)",
        "Whether `x` is anything but unknown",
        (ANY,),
        BOOLEAN,
        lambda value: not isinstance(value, Unknown),
        sees_unknown=True,
    ),
    Function(
        "default(x, y)",
        "`x`, or `y` if `x` is unknown",
        (ANY, ANY),
        ANY,
        lambda value, fallback: fallback if isinstance(value, Unknown) else value,
        sees_unknown=True,
    ),
    Function(
        "mentioned(x)",
        "Whether `x` appeared, as a whole value or token, in a user message or in a result that "
        'did not merely echo its arguments; `by="user"` counts user messages alone, and '
        '`by="trusted"` those and the whole values of `trusted` fields',
        (TEXT | NUMBER,),
        BOOLEAN,
        _mentioned,
        scoped=True,
    ),
    Function(
        "writes()",
        "The tools that are not reads. A query of exactly this leaves out their `read_only` calls",
        (),
        _TEXTS,
        lambda scope, _: scope.history.writes,
        scoped=True,
    ),
    Function(
        "tools()",
        "The names of all the tools",
        (),
        _TEXTS,
        lambda scope, _: list(scope.history.tools),
        scoped=True,
    ),
    Function(
        "fit(tool)",
        "From 0 to 1, how much of a tool's name, description and parameters the user has said",
        (TEXT,),
        NUMBER,
        _relevance(relevance.fit),
        scoped=True,
    ),
    Function(
        "grounding(tool, args)",
        "From 0 to 1, the share of the required arguments whose values the user has said",
        (TEXT, OBJECT),
        NUMBER,
        _relevance(relevance.grounding),
        scoped=True,
    ),
    Function(
        "numbers_given(tool)",
        "From 0 to 1, how many numbers the user has said, as a share of those that a tool requires",
        (TEXT,),
        NUMBER,
        _relevance(relevance.numbers_given),
        scoped=True,
    ),
    Function(
        "reviewed(tool, args)",
        "Whether that call holds a permit from `review`",
        (TEXT, OBJECT),
        BOOLEAN,
        lambda scope, _, *call: scope.history.is_permitted(*call),
        scoped=True,
    ),
    _query(
        "calls(T, k=v, …)",
        "Successful earlier calls, oldest first, each with `tool`, `args`, `result` and `index`",
        LIST,
        lambda found: [call.as_success for call in found],
    ),
    _query(
        "attempts(T, k=v, …)",
        "Like `calls`, with the failed ones too, each with `error`",
        LIST,
        lambda found: [call.as_attempt for call in found],
        failed_too=True,
    ),
    _LAST,
    _query("count(T, k=v, …)", "How many `calls` there are", NUMBER, len),
    _query("seen(T, k=v, …)", "Whether there are any `calls`", BOOLEAN, bool),
    Function(
        "lookup(T, k=v, …)",
        "The result of a read that the gate makes itself, before it judges a call; where it cannot "
        "run tools, that of the newest such call",
        (TEXT,),
        ANY,
        partial(consulting.lookup, _LAST.run),
        scoped=True,
        query=True,
        consults=True,
    ),
    Function(
        "judge(question)",
        "A model's yes or no to a fixed question about the conversation and the call; unknown "
        "unless hdsl runs the agent",
        (TEXT,),
        BOOLEAN,
        consulting.judge,
        scoped=True,
        consults=True,
    ),
)
FUNCTIONS = {function.usage.partition("(")[0]: function for function in _TABLE}


def is_consultation(node: ex.Node) -> TypeGuard[ex.Call]:
    return (
        isinstance(node, ex.Call)
        and node.function in FUNCTIONS
        and FUNCTIONS[node.function].consults
    )


def named_tools(node: ex.Expr) -> list[str] | None:
    """The tools, or other texts, that an expression names, if that is known before it runs."""
    match node:
        case ex.Constant(str(name)):
            return [name]
        case ex.ListOf(parts):
            groups = [named_tools(part) for part in parts]
        case ex.Binary(ex.ListOf() | ex.Binary() as left, "+", ex.ListOf() as right):
            groups = [named_tools(left), named_tools(right)]
        case _:
            return None
    return None if None in groups else [name for group in groups for name in group or ()]
