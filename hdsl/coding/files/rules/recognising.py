"""Finds the guards that say no more than a permission rule can, whoever wrote them."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from hdsl.coding.files.rules import wildcards
from hdsl.coding.files.rules.permissions import Objection, Permission, Subject, everything, style_of
from hdsl.lang.expr.functions import named_tools
from hdsl.lang.plan import Rule
from hdsl.lang.syntax import expressions as ex
from hdsl.lang.syntax.printer import one_line
from hdsl.lang.syntax.tree import format_path

_SUBJECTS: dict[str, tuple[Subject, ...]] = {
    "shell": ("shell",),
    "read": ("read",),
    "edit": ("edit",),
    "search": ("search",),
    "fetch": ("fetch", "websearch"),
    "other": ("tool",),
}
_VALUES: dict[Subject, str] = {
    "shell": "args.command",
    "read": "args.path",
    "edit": "args.path",
    "fetch": "host(args.url)",
    "tool": "args.name",
}
_LISTS: dict[Subject, tuple[str, str]] = {
    "shell": ("commands(args)", "%s.text"),
    "read": ("paths_read(args)", "%s"),
    "edit": ("paths_written(args)", "%s"),
}
"""Where a call has several values: their list, and how a member gives its value."""
_ALONG_WITH: dict[Subject, set[str]] = {"read": {"search", "shell"}, "edit": {"patch", "shell"}}
_FETCHING: dict[str, Subject] = {"known(args.url)": "fetch", "not known(args.url)": "websearch"}

_UNSAYABLE = re.compile(r"\[|^!?\.?\.?$|^!?\.\./")
"""No agent's patterns have sets of characters, or say "inside the workspace"."""

_Choice = tuple[str, tuple[str, ...]]
"""A pattern, with its exceptions."""


class _TooRichError(Exception):
    """The condition says more than patterns can."""


def permissions_of(rule: Rule) -> tuple[list[Permission], bool]:
    """The rules that a guard implies, and whether they are all that it says."""
    assert rule.require
    verdict: Objection = "ask" if rule.action == "ask" else "deny"
    subjects = [subject for tool in _SUBJECTS if tool in rule.tools for subject in _SUBJECTS[tool]]
    terms = ex.operands(rule.require.expr, "and")
    match rule.when.expr if rule.when else None:
        case None:
            pass
        case when if only := _FETCHING.get(one_line(when)):
            subjects = [only] if only in subjects else []
        case when if terms == (ex.Constant(False),):
            terms = (ex.Unary("not", when),)
        case _:
            return [], False
    found, is_whole = list[Permission](), True
    for term in terms:
        covered = set[str]()
        for subject in subjects:
            try:
                choices = _PatternReader(subject).refused_by(term)
            except _TooRichError:
                continue
            origin = format_path(rule.path)
            found += (Permission(verdict, subject, *choice, origin) for choice in choices)
            covered |= {tool for tool in _SUBJECTS if subject in _SUBJECTS[tool]}
            covered |= _ALONG_WITH.get(subject, set())
        is_whole &= covered >= rule.tools and not rule.effects
    return found, is_whole


@dataclass(frozen=True)
class _PatternReader:
    """Reads a condition as the patterns of one subject."""

    subject: Subject
    member: str | None = None
    """Within a loop over the call's values, how the present one is written."""
    texts: Mapping[str, list[str]] = field(default_factory=dict)
    """What each other loop variable may be."""

    def refused_by(self, required: ex.Expr) -> list[_Choice]:
        match required:
            case ex.Constant(False):
                return [(everything(self.subject), ())]
            case ex.Unary("not", operand):
                return self._chosen_by(operand)
            case ex.Comparison(pair, ("!=" | "not in" as operator,)):
                return self._chosen_by(ex.Comparison(pair, ("==" if operator == "!=" else "in",)))
            case ex.Call("all", (ex.Comprehension(element, clauses),)) if not any(
                c.filters for c in clauses
            ):
                inner = self._inside(clauses)
                if inner.texts and not isinstance(element, ex.Unary):
                    raise _TooRichError
                return inner.refused_by(element)
        # That some command fits does not make the others fit.
        if not self.member and any(self._is_list(node) for node in ex.walk(required)):
            raise _TooRichError
        return [(everything(self.subject), self._plain(required))]

    def _chosen_by(self, test: ex.Expr) -> list[_Choice]:
        """What the test is true of."""
        match test:
            case ex.Logic("or", operands):
                return [choice for operand in operands for choice in self._chosen_by(operand)]
            case ex.Logic("and", (first, *rest)) if self.member or self.subject != "shell":
                if not self.member and any(self._is_list(node) for node in ex.walk(test)):
                    raise _TooRichError
                return self._without(self._chosen_by(first), rest)
            case ex.Call("any", (ex.Comprehension(element, clauses),)):
                inner = self._inside(clauses)
                filters = [each for clause in clauses for each in clause.filters]
                if filters and any(self._is_list(node) for node in ex.walk(element)):
                    raise _TooRichError
                return inner._without(inner._chosen_by(element), filters)
            case ex.Call("under", (value, given)) if self._is_value(value):
                return self._paths(self._texts(given))
        return [(pattern, ()) for pattern in self._patterns(test)]

    def _paths(self, patterns: list[str]) -> list[_Choice]:
        if style_of(self.subject) != "path" or any(map(_UNSAYABLE.search, patterns)):
            raise _TooRichError
        return [
            (
                "**" if pattern == "/" else pattern.removeprefix("./"),
                tuple(later[1:] for later in patterns[place:] if later.startswith("!")),
            )
            for place, pattern in enumerate(patterns)
            if not pattern.startswith("!")
        ]

    def _without(self, choices: list[_Choice], conditions: list[ex.Expr]) -> list[_Choice]:
        exceptions: list[str] = []
        for condition in conditions:
            match condition:
                case ex.Unary("not", test) if not any(map(self._is_list, ex.walk(test))):
                    exceptions += replace(self, texts={})._plain(test)
                case ex.Comparison((ex.Attribute(owner, "program"), given), ("in",)):
                    programs = {pattern.partition(" ")[0] for pattern, _ in choices}
                    is_redundant = programs <= set(self._literals(given))
                    if not (is_redundant and self._is_value(ex.Attribute(owner, "text"))):
                        raise _TooRichError
                case _:
                    raise _TooRichError
        return [(pattern, (*own, *exceptions)) for pattern, own in choices]

    def _plain(self, test: ex.Expr) -> tuple[str, ...]:
        choices = self._chosen_by(test)
        if any(exceptions for _, exceptions in choices):
            raise _TooRichError
        return tuple(pattern for pattern, _ in choices)

    def _is_list(self, node: ex.Node) -> bool:
        lists = ("runs", *(written.partition("(")[0] for written, _ in _LISTS.values()))
        return isinstance(node, ex.Call) and node.function in lists

    def _inside(self, clauses: tuple[ex.Clause, ...]) -> "_PatternReader":
        inner, (values, member) = self, _LISTS.get(self.subject, ("", ""))
        for clause in clauses:
            if one_line(clause.over) == values and not inner.member:
                inner = replace(inner, member=member % clause.variable)
            else:
                inner = replace(
                    inner, texts={**inner.texts, clause.variable: self._texts(clause.over)}
                )
        return inner

    def _patterns(self, test: ex.Expr) -> list[str]:
        style = style_of(self.subject)
        match test:
            case ex.Call("runs", (ex.Name("args"), given), ()) if self.subject == "shell":
                return list(map(_starting_with, self._texts(given)))
            case ex.Call("matches", (value, given)) if self._is_value(value):
                return [_from_regex(regex, style) for regex in self._texts(given)]
            case ex.Call("within", (value, given)) if self._is_value(value) and style == "path":
                return [_below(folder) for folder in self._literals(given)]
            case ex.Call("startswith", (value, given)) if self._is_value(value):
                return [text + everything(self.subject) for text in self._literals(given)]
            case ex.Call("endswith", (value, given)) if self._is_value(value):
                return [everything(self.subject) + text for text in self._literals(given)]
            case ex.Comparison((value, given), ("==",)) if self._is_value(value):
                return self._literals(given)
            case ex.Comparison((value, ex.ListOf() as given), ("in",)) if self._is_value(value):
                return self._literals(given)
        raise _TooRichError

    def _is_value(self, node: ex.Expr) -> bool:
        return one_line(node) == (self.member or _VALUES.get(self.subject))

    def _texts(self, node: ex.Expr) -> list[str]:
        match node:
            case ex.Constant(str(text)):
                return [text]
            case ex.Name(name) if name in self.texts:
                return self.texts[name]
            case ex.Binary() if texts := named_tools(node):
                return texts
            case ex.ListOf(items) if not any(isinstance(item, ex.ListOf) for item in items):
                return [text for item in items for text in self._texts(item)]
        raise _TooRichError

    def _literals(self, node: ex.Expr) -> list[str]:
        if not all(text and wildcards.is_literal(text) for text in self._texts(node)):
            raise _TooRichError
        return self._texts(node)


def _from_regex(regex: str, style: wildcards.Style) -> str:
    pattern = wildcards.from_regex(regex, style)
    if pattern is None or (style == "path" and _UNSAYABLE.search(pattern)):
        raise _TooRichError
    return pattern


def _below(folder: str) -> str:
    if (path := posixpath.normpath(folder)) == "." or path.startswith(".."):
        raise _TooRichError  # No pattern says "inside the workspace".
    return f"{path.rstrip('/')}/**"


def _starting_with(words: str) -> str:
    start = " ".join(words.split())
    rule = Permission("deny", "shell", start if start.endswith("*") else f"{start} *")
    if not rule.prefix:
        raise _TooRichError
    return rule.pattern
