"""Quick fixes. Each is a title, and the file's whole text after it."""

from collections.abc import Iterator
from contextlib import suppress

from hdsl.diagnostics import Diagnostic, HdslError, InvalidHarnessError, Source, Span
from hdsl.edit.layout import indent_at
from hdsl.edit.operators import Add, Edit, Remove, Set
from hdsl.lsp.draft import Draft
from hdsl.syntax.parser import parse
from hdsl.syntax.tree import Block, Field, Let, spell_name

Fix = tuple[str, str]

_OTHER_LANGUAGES = {
    "&&": ["and"],
    "||": ["or"],
    "!": ["not "],
    "=": ["==", ":"],
    "//": ["#"],
    "is not": ["!="],
    "is": ["=="],
}


def fixes(draft: Draft, problem: Diagnostic) -> Iterator[Fix]:
    if problem.suggestion:
        span, name = problem.suggestion
        yield f"Change to `{name}`", _with(draft, span, name)
    if problem.code == "syntax":
        yield from (fix for fix in _of_syntax(draft, problem) if _gets_further(fix[1], problem))
    else:
        for title, edit in _edits(draft, problem):
            with suppress(HdslError):
                yield title, edit.apply(parse(draft.source))[0].source.text
        yield from _missing_fields(draft, problem)


def _with(draft: Draft, span: Span, text: str) -> str:
    return draft.source.text[: span.start] + text + draft.source.text[span.end :]


def _of_syntax(draft: Draft, problem: Diagnostic) -> Iterator[Fix]:
    text, (start, _) = draft.source.text, problem.span
    if written := next((word for word in _OTHER_LANGUAGES if text.startswith(word, start)), None):
        for meant in _OTHER_LANGUAGES[written]:
            begin = len(text[:start].rstrip(" ")) if meant == ":" else start
            yield (
                f"Change to `{meant.strip()}`",
                _with(draft, Span(begin, start + len(written)), meant),
            )
    document = draft.document
    blocks = [document.root, *(block for _, block in document.root.descendants())]
    for block in reversed(blocks) if text.startswith("{", start) else ():
        if isinstance(block, Block) and block.span.end == block.inside.end:
            end = len(text[: block.span.end].rstrip())
            indent = indent_at(document, block.span.start)
            yield (
                f"Close `{block.name}`",
                _with(draft, Span(end, end), f"{document.newline}{indent}}}"),
            )


def _gets_further(text: str, problem: Diagnostic) -> bool:
    try:
        return bool(parse(Source("", text)))
    except InvalidHarnessError as error:
        return all(abs(other.span.start - problem.span.start) > 1 for other in error.diagnostics)


def _edits(draft: Draft, problem: Diagnostic) -> Iterator[tuple[str, Edit]]:
    if not (place := draft.place(problem.span.start)):
        return
    name = draft.source[problem.span].partition("(")[0].strip("\"'")
    if problem.code in ("unknown-tool", "unknown-name") and name in draft.offered:
        block = f"tool {spell_name(name)} {{ effect: irreversible }}"
        yield f"Add a block for `{name}`", Add(("action",), block)
    elif problem.code == "not-idempotent":
        yield "Declare it idempotent", Set((*place.lets.path, "idempotent"), "true")
    if problem.code in ("unused", "unknown-field", "conflicting-fields") and isinstance(
        place.statement, Let | Field
    ):
        yield f"Remove `{place.statement.name}`", Remove(place.path)


def _missing_fields(draft: Draft, problem: Diagnostic) -> Iterator[Fix]:
    """The value is the author's to choose, so a field that has no choices is left unfinished."""
    place = draft.place(problem.span.start)
    if (
        problem.code != "missing-field"
        or not place
        or not isinstance(block := place.statement, Block)
    ):
        return
    spec, hole = place.within(block).spec, "__value__"
    rivals = spec.one_of if block.members.keys().isdisjoint(spec.one_of) else ()
    for name, field in spec.fields.items():
        if name in rivals or (field.required and name not in block.members):
            for choice in field.choices or [""]:
                edited = Set((*place.path, name), hole).apply(parse(draft.source))[0].source.text
                yield f"Add `{name}: {choice or '…'}`", edited.replace(hole, choice)
