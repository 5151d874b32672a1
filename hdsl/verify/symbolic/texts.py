"""Tests and functions of texts. To the solver a text is only a place in the order of all texts."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from enum import Enum
from itertools import combinations

from hdsl.lang.expr import paths
from hdsl.lang.expr.functions import FUNCTIONS
from hdsl.lang.expr.functions import pattern as compiled
from hdsl.lang.expr.values import TypeFaultError, Unknown, Value
from hdsl.verify.symbolic.automata import TextTest, outcomes
from hdsl.verify.symbolic.patterns import parse_pattern
from hdsl.verify.symbolic.problem import Priority, Problem
from hdsl.verify.symbolic.terms import Sort, Term, all_of, always, any_of, apply, literal, same
from hdsl.verify.symbolic.values import UNKNOWN, Kind, constant, is_a, three_valued

READERS: dict[str, tuple[Kind, ...]] = {
    "time": ("float",),
    "number": ("integer", "float"),
    "host": ("text",),
    "domain": ("text",),
}
"""The functions that read a value out of a text, and the kinds that they give."""

_PLAIN_PATH = r"^(\./(\.\./)*|/|~/)(\.?[^./\x00-\x20][^/\x00-\x1f]*/)*$"
_OWN: dict[Hashable, Callable[[str], Value]] = {
    "lower": str.lower,
    "characters": len,
    "normal form": paths.normal_form,
}
_MOST_TOGETHER, _MOST_WITH_CONSTANTS, _MOST_IN_PAIRS, _MOST_FACTS = 7, 30, 200, 20_000


class PartTest(Enum):
    """Where one text is looked for in another."""

    ANYWHERE, START, END = "{}", "^{}", "{}$"

    def pattern(self, part: str) -> str:
        return self.value.format(re.escape(part))


def is_text_function(name: Hashable) -> bool:
    return isinstance(name, TextTest) or name in _OWN or name in READERS


def result_of(function: Hashable, text: str) -> Value:
    if isinstance(function, TextTest):
        return function.passes(text)
    try:
        return (_OWN.get(function) or FUNCTIONS[str(function)].run)(text)
    except (TypeFaultError, ValueError, ArithmeticError) as error:
        return Unknown(str(error))


def applied(function: Hashable, sort: Sort, text: Term) -> Term:
    if text.op != "literal":
        return apply(function, sort, text)
    result = result_of(function, text.value)
    if sort != "Value":
        return literal(result)
    return UNKNOWN if isinstance(result, Unknown) else constant(result)


def is_modelled(pattern: str) -> bool:
    try:
        return bool(compiled(pattern) and parse_pattern(pattern))
    except TypeFaultError:
        return False


def matches(text: Term, pattern: str) -> Term:
    if text.op == "apply" and text.value == "lower":
        return applied(TextTest(pattern, lowered=True), "Bool", text.args[0])
    return applied(TextTest(pattern), "Bool", text)


def has_part(problem: Problem, text: Term, part: Term, where: PartTest) -> Term:
    if part.op == "literal" and is_modelled(pattern := where.pattern(part.value)):
        return matches(text, pattern)
    found = apply(where, "Bool", text, part)
    problem.prefer(Priority.PLAIN, found.implies(same(text, part)))
    return problem.define(found, lambda: same(text, part).implies(found))


def length(problem: Problem, text: Term) -> Term:
    if (size := applied("characters", "Int", text)).op != "literal":
        problem.define(size, lambda: (size >= 0) & same(same(size, 0), same(text, "")))
    return size


def read(problem: Problem, function: str, text: Term) -> Term:
    if (result := applied(function, "Value", text)).op == "apply":
        problem.define(result, lambda: is_a(result, "unknown", *READERS[function]))
    return result


def within(problem: Problem, path: Term, folder: str) -> Term:
    form = applied("normal form", "Text", path)
    inside, perhaps, outside = (matches(form, p) for p in paths.folder_patterns(folder))
    problem.prefer(Priority.BUILDABLE, matches(form, _PLAIN_PATH))
    for start in ("^/", "^~"):
        problem.prefer(Priority.BUILDABLE, same(matches(form, start), matches(path, start)))
    return three_valued(inside, outside & ~perhaps)


def text_lemmas(problem: Problem, used: Sequence[Term]) -> Iterator[Term]:
    """What the functions give for the constants, and which tests can pass together."""
    uses = [t for t in used if t.op == "apply" and is_text_function(t.value)]
    functions = {use.value: use.sort for use in uses}
    constants = [t for t in used if t.op == "literal" and t.sort == "Text"]
    if len(functions) * len(constants) <= _MOST_FACTS:
        for function, sort in functions.items():
            for text in constants:
                yield same(apply(function, sort, text), applied(function, sort, text))
    for text, tests in _tests_by_text(used).items():
        yield from map(always, _possible(tests))
        # A search gives equal values where it can, and one text is seldom fit for two uses.
        problem.prefer(Priority.APART, same(apply("use", "Text", text), repr(list(tests))))
    for use in uses:
        if use.value in READERS:
            is_its_own = same(apply("reader", "Text", use.args[0]), use.value)
            problem.prefer(Priority.APART, is_a(use, "unknown") | is_its_own)


def is_exactly(text: str, lowered: bool = False) -> TextTest:
    return TextTest(f"^{re.escape(text)}$", lowered)


def _tests_by_text(used: Sequence[Term]) -> dict[Term, dict[TextTest, Term]]:
    found: defaultdict[Term, dict[TextTest, Term]] = defaultdict(dict)
    for use in used:
        if isinstance(use.value, TextTest):
            found[use.args[0]][use.value] = use
    # Two texts may turn out to be one, so where there are few tests, each text takes them all.
    if len(tests := {test: None for own in found.values() for test in own}) <= _MOST_TOGETHER:
        for text, own in found.items():
            own |= {test: apply(test, "Bool", text) for test in tests}
    compared = (t for t in used if t.op == "=" and t.args[0].sort == "Text")
    for use in (use for use in compared if use.args[1].op == "literal"):
        text, other = use.args
        is_lowered = text.op == "apply" and text.value == "lower"
        test = is_exactly(other.value, is_lowered)
        if (is_lowered or text in found) and is_modelled(test.pattern):
            found[text.args[0] if is_lowered else text][test] = use
    return found


def _possible(tests: dict[TextTest, Term]) -> Iterator[Term]:
    def among(chosen: tuple[TextTest, ...]) -> Term | None:
        if (ways := outcomes(chosen)) is None:
            return None
        return any_of(all_of(map(same, map(tests.__getitem__, chosen), way)) for way in ways)

    is_few = sum(use.op == "apply" for use in tests.values()) <= _MOST_TOGETHER
    is_small = is_few and len(tests) <= _MOST_WITH_CONSTANTS
    if is_small and (lemma := among(tuple(sorted(tests)))) is not None:
        yield lemma
        return
    # One test can imply another only if the other passes its example.
    chosen = sorted(tests)[:_MOST_IN_PAIRS]
    examples = {test: (outcomes((test,)) or {}).get((True,), "") for test in chosen}
    for first, second in combinations(chosen, 2):
        is_related = first.passes(examples[second]) or second.passes(examples[first])
        if is_related and (lemma := among((first, second))) is not None:
            yield lemma
