"""Compiles a document."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from hdsl.compiler.actions import lower_tools, read_sources
from hdsl.compiler.fields import Context, Fields
from hdsl.compiler.report import Report
from hdsl.compiler.resolver import Lets, check_shadowing
from hdsl.compiler.rules import lower_rules
from hdsl.compiler.structure import check_structure
from hdsl.compiler.vocabulary import HARNESS
from hdsl.diagnostics import Diagnostic, InputError, InvalidHarnessError, read_source
from hdsl.expr.evaluator import Formula
from hdsl.plan import Budget, Limits, ModelSettings, Plan, Section
from hdsl.syntax.expressions import Constant
from hdsl.syntax.parser import parse
from hdsl.syntax.tree import Block, Document, Let, TreePath
from hdsl.wire.messages import Example


@dataclass(frozen=True)
class Harness:
    document: Document
    folder: Path
    """What its file paths are relative to."""
    plan: Plan
    reads: Mapping[TreePath, set[TreePath]]
    """The `let`s that each field reads."""
    warnings: tuple[Diagnostic, ...]

    @property
    def text(self) -> str:
        return self.document.source.text


def load_harness(path: Path) -> Harness:
    return compile_harness(parse(read_source(path)), path.parent)


def compile_harness(document: Document, folder: Path) -> Harness:
    """Raises `InvalidHarnessError` with every problem it finds."""
    report = Report(document.source)
    check_structure(document.root, report)
    if document.root.kind != HARNESS.kind:
        raise InvalidHarnessError(report.diagnostics)
    harness = Fields(Context(report), HARNESS, Lets(document.root, ()))
    plan = _lower(harness, folder)
    _check_lets(harness.lets, set().union(*harness.context.reads.values()), report)
    if report.errors:
        raise InvalidHarnessError(report.diagnostics)
    return Harness(document, folder, plan, harness.context.reads, tuple(report.diagnostics))


def _lower(harness: Fields, folder: Path) -> Plan:
    action, memory = harness.child("action"), harness.child("memory")
    offers = read_sources(action, folder)
    tools = lower_tools(action, offers)
    return Plan(
        name=harness.block.name,
        sections=tuple(_sections(harness, folder)),
        strategy=harness.child("planning").get("strategy"),
        sources={name: offer.source for name, offer in offers.items() if offer},
        tools=tools,
        task_tools=action.get("task_tools"),
        examples=tuple(map(_example, memory.children("example"))),
        shots=memory.get("shots"),
        rules=lower_rules(harness, tools),
        budget=Budget(**harness.child("budget").all()),
        sandbox=Limits(**harness.child("sandbox").all()),
        model=ModelSettings(**harness.child("model").all()),
    )


def _sections(harness: Fields, folder: Path) -> Iterator[Section]:
    for prompt in harness.children("prompt"):
        text, file, when = prompt.get("text"), prompt.get("file"), prompt.get("when")
        try:
            if file is not None:
                written = read_source(folder / file).text
                text = Formula(Constant(written.removeprefix("\ufeff").replace("\r\n", "\n")))
        except InputError as error:
            harness.context.report.error(prompt.span("file"), "source", str(error))
        if text:
            yield Section(text=text, when=when)


def _example(example: Fields) -> Example:
    return Example(example.get("request") or "", example.get("calls"), example.get("answer"))


def _check_lets(lets: Lets, used: set[TreePath], report: Report) -> None:
    for statement in lets.block.body:
        path = (*lets.path, statement.name)
        if isinstance(statement, Block):
            _check_lets(Lets(statement, path, lets), used, report)
        elif isinstance(statement, Let):
            check_shadowing(statement, lets, report)
            if path not in used and not report.errors:
                report.warn(statement.name_span, "unused", f"nothing reads `{statement.name}`")
