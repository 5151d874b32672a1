"""Writes permission rules as guards. `recognising` reads them back."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from hdsl.coding.files.names import claim_numbered
from hdsl.coding.files.rules import wildcards
from hdsl.coding.files.rules.permissions import Objection, Permission, Subject, style_of
from hdsl.lang.syntax.printer import quote

_Form = Literal["total", "prefix", "line", "pattern"]


class _Terms(NamedTuple):
    """How a guard speaks of one subject."""

    noun: str
    tools: str
    value: str
    """What a pattern is matched with."""
    clause: str = ""
    """Where that value comes from, if a call has several."""
    when: str = ""
    more_tools: str = ""
    """Further ways to reach a particular path."""


_TERMS: dict[Subject, _Terms] = {
    "shell": _Terms("commands", "shell", "command.text", "for command in commands(args)"),
    "read": _Terms("reads", "read", "path", "for path in paths_read(args)", "", ", search, shell"),
    "edit": _Terms(
        "edits", "edit, patch", "path", "for path in paths_written(args)", "", ", shell"
    ),
    "search": _Terms("searches", "search", "args.path"),
    "fetch": _Terms("fetches", "fetch", "host(args.url)", when="known(args.url)"),
    "websearch": _Terms("web_searches", "fetch", "args.query", when="not known(args.url)"),
    "tool": _Terms("tools", "other", "args.name"),
}
_ACTS: dict[Subject, str] = {
    "shell": "this command",
    "read": "reading that file",
    "edit": "changing that file",
    "search": "this search",
    "fetch": "fetching that page",
    "websearch": "searching the web",
    "tool": "this tool",
}
_WHOLE_LINE = _Terms("command_lines", "shell", "args.command")


def guard_blocks(rules: Sequence[Permission], taken: set[str]) -> Iterator[str]:
    """Rules that differ only in their pattern share a guard."""
    groups: dict[tuple[Objection, Subject, _Form, tuple[str, ...]], list[Permission]] = {}
    for rule in sorted(dict.fromkeys(rules), key=lambda rule: rule.verdict == "ask"):
        key = (rule.verdict, rule.subject, _form(rule), rule.exceptions)
        groups.setdefault(key, []).append(rule)
    for (verdict, subject, form, _), group in groups.items():
        terms = _WHOLE_LINE if form == "line" else _TERMS[subject]
        tools = terms.tools + (terms.more_tools if form != "total" else "")
        noun = "command_patterns" if (subject, form) == ("shell", "pattern") else terms.noun
        verb = "deny" if verdict == "deny" else "ask_before"
        name = f"{verb}_all_{noun}" if form == "total" else f"{verb}_{noun}"
        say = f"{'do not allow' if verdict == 'deny' else 'ask for approval of'} {_ACTS[subject]}."
        if noun == "command_patterns":
            say += " If it has variables, write their values out."
        lines = [
            f"guard {claim_numbered(name, taken)} {{",
            f"on: [{tools}]" if "," in tools else f"on: {tools}",
            terms.when and f"when: {terms.when}",
            *_requirement(group, form, terms),
            "otherwise: ask" if verdict == "ask" else "",
            f'say: "The project\'s permission rules {say}"',
            "}",
        ]
        yield "\n".join(filter(None, lines))


def _of_their_programs(group: list[Permission]) -> str:
    """Without this filter, an unknown argument of any other program would deny the call."""
    programs = dict.fromkeys(rule.program for rule in group)
    return "" if None in programs else f" if command.program in {_list(map(str, programs))}"


def _form(rule: Permission) -> _Form:
    if rule.is_total:
        return "total"
    if rule.subject == "shell" and re.search(r"[|&;<>]", rule.pattern):
        return "line"  # Such as `curl * | sh`, which is no one command.
    return "prefix" if rule.prefix else "pattern"


def _requirement(group: list[Permission], form: _Form, terms: _Terms) -> Iterator[str]:
    style, exceptions = style_of(group[0].subject), group[0].exceptions
    excepted = f"any(matches({terms.value}, exception) for exception in exceptions)"
    if form == "prefix":
        yield f"require: not runs(args, {_list(str(rule.prefix) for rule in group)})"
        return
    if style == "path" and (form != "total" or exceptions):
        paths = [*("/" if r.is_total else r.pattern for r in group), *(f"!{e}" for e in exceptions)]
        yield f"require: not any(under(path, {_list(paths)}) {terms.clause})"
        return
    if form != "total":
        yield f"let patterns = {_regexes((rule.pattern for rule in group), style)}"
    if exceptions:
        yield f"let exceptions = {_regexes(exceptions, style)}"
    if form == "total":
        allowed = f"all({excepted} {terms.clause})" if terms.clause else excepted
        yield f"require: {allowed if exceptions else 'false'}"
    else:
        unless = f" if not {excepted}" if exceptions else ""
        clause = terms.clause + (_of_their_programs(group) if terms is _TERMS["shell"] else "")
        fitting = f"matches({terms.value}, pattern) {clause} for pattern in patterns{unless}"
        yield f"require: not any({fitting})"


def _list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(quote, texts))}]"


def _regexes(patterns: Iterable[str], style: wildcards.Style) -> str:
    regexes = (wildcards.to_regex(pattern, style) for pattern in patterns)
    return f"[{', '.join(map(_raw, regexes))}]"


def _raw(text: str) -> str:
    return f'r"{text}"' if "\\" in text and '"' not in text and text.isprintable() else quote(text)
