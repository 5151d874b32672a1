"""Reads the fields of a block as the vocabulary describes them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from hdsl.compiler.checker import Checker, arguments_type, named_tools
from hdsl.compiler.report import Report
from hdsl.compiler.resolver import UNRESOLVED, Lets, Resolver
from hdsl.compiler.vocabulary import BlockSpec, FieldSpec, Shape
from hdsl.diagnostics import Span
from hdsl.expr import types as t
from hdsl.expr.evaluator import Formula
from hdsl.expr.functions import FUNCTIONS
from hdsl.expr.history import History
from hdsl.expr.scope import VARIABLES, Scope
from hdsl.expr.values import Unknown, is_number
from hdsl.syntax import expressions as ex
from hdsl.syntax.literals import DURATIONS, SIZES, unit_of
from hdsl.syntax.tree import Block, Field, TreePath
from hdsl.wire.data import Json, JsonObject
from hdsl.wire.messages import Step

_EVALUATED = {Shape.CONDITION: t.BOOLEAN, Shape.MESSAGE: t.TEXT, Shape.VALUE: t.ANY}
_UNITS: dict[Shape, dict[str, Any]] = {Shape.DURATION: DURATIONS, Shape.SIZE: SIZES}
_LOOKS_LIKE = {
    Shape.TEXT: "text in quotes",
    Shape.FILE: 'a file\'s path, like "tools.py"',
    Shape.FLAG: "true or false",
    Shape.COUNT: "a whole number",
    Shape.NUMBER: "a number",
    Shape.DURATION: "a duration, like 30s or 5m",
    Shape.SIZE: "a size, like 512MB",
}
_MAX_NUMBER = 2**53
_ALWAYS_VISIBLE = tuple(name for name, variable in VARIABLES.items() if variable.read)


@dataclass
class Context:
    """What the whole compilation shares."""

    report: Report
    schemas: dict[str, JsonObject] = field(default_factory=dict)
    """The parameters of each tool that has a block."""
    reads: dict[TreePath, set[TreePath]] = field(default_factory=dict)
    """The `let`s that each field reads."""


@dataclass(frozen=True)
class Fields:
    """A block on its way into the plan. A faulty field is reported, and reads as its default."""

    context: Context
    spec: BlockSpec
    lets: Lets

    @property
    def block(self) -> Block:
        return self.lets.block

    @property
    def path(self) -> TreePath:
        return self.lets.path

    def children(self, *kinds: str) -> Iterator["Fields"]:
        for block in self.block.body:
            if isinstance(block, Block) and block.kind in kinds:
                lets = Lets(block, (*self.path, block.name), self.lets)
                yield Fields(self.context, self.spec.blocks[block.kind], lets)

    def child(self, kind: str) -> "Fields":
        """The one block of a kind; an absent one is as good as an empty one."""
        absent = Lets(Block(kind, None, False, ()), (*self.path, kind), self.lets)
        return next(self.children(kind), Fields(self.context, self.spec.blocks[kind], absent))

    def has(self, name: str) -> bool:
        return isinstance(self.block.members.get(name), Field)

    def span(self, name: str) -> Span:
        written = self.block.members.get(name)
        return written.value.span if isinstance(written, Field) else self.block.name_span

    def all(self) -> dict[str, Any]:
        return {name: self.get(name) for name in self.spec.fields}

    def get(
        self, name: str, *, about: list[str] | None = None, hiding: tuple[str, ...] = ()
    ) -> Any:
        """`about` names the tools that `args` may belong to."""
        spec, written = self.spec.fields[name], self.block.members.get(name)
        if not isinstance(written, Field):
            return spec.default
        visible = [v for v in (*_ALWAYS_VISIBLE, *spec.sees) if v not in hiding]
        reader = _FieldReader(self.context, spec, self.lets, visible, about or [])
        errors = self.context.report.errors
        value = reader.read(written.value)
        self.context.reads[*self.path, name] = reader.resolver.read
        return value if self.context.report.errors == errors else spec.default


class _FieldReader:
    def __init__(
        self, context: Context, spec: FieldSpec, lets: Lets, visible: list[str], about: list[str]
    ) -> None:
        self._report, self._schemas = context.report, context.schemas
        self._spec, self._lets = spec, lets
        self._errors = context.report.errors
        self.resolver = Resolver(context.report, context.schemas, visible)
        variables = {name: VARIABLES[name].type for name in visible}
        variables["args"] = arguments_type([context.schemas[tool] for tool in about])
        self._checker = Checker(context.report, context.schemas, variables)

    def read(self, node: ex.Expr) -> Any:
        match self._spec.shape:
            case shape if shape in _EVALUATED:
                return self._formula(node, _EVALUATED[shape])
            case Shape.CHOICE | Shape.SOURCE:
                return self._word(node)
            case Shape.CHOICES:
                return self._words(node)
            case Shape.TOOLS:
                return self._tools(node)
            case Shape.STEPS:
                return self._steps(node)
        return self._setting(node)

    def _formula(self, node: ex.Expr, expected: t.Type) -> Formula | None:
        resolved = self.resolver.resolve(node, self._lets)
        self._checker.expect(resolved, expected, f"`{self._spec.name}`")
        return Formula(resolved) if self._report.errors == self._errors else None

    def _constant(self, node: ex.Expr) -> tuple[Json, set[str]]:
        """A value that is known now, and the units it is written in."""
        if not (formula := self._formula(node, t.ANY)):
            return None, set()
        parts = list(ex.walk(formula.expr))
        value = formula.value(Scope(History(0, {})))
        if any(map(_varies, parts)):
            message = f"`{self._spec.name}` is fixed, so it cannot depend on the episode"
            self._report.error(node.span, "not-constant", message)
        elif isinstance(value, Unknown):
            self._report.error(node.span, "type", value.why)
        return value, {unit_of(part) for part in parts if isinstance(part, ex.Constant)} - {""}

    def _setting(self, node: ex.Expr) -> Json:
        spec, (value, units) = self._spec, self._constant(node)
        if self._report.errors != self._errors:
            return None
        if not _fits(spec.shape, value) or not units <= _UNITS.get(spec.shape, {}).keys():
            self._wrong(node, _LOOKS_LIKE[spec.shape])
        elif is_number(value) and not spec.least <= value <= _MAX_NUMBER:
            self._wrong(
                node, "smaller" if value > _MAX_NUMBER else f"at least {spell(spec, spec.least)}"
            )
        elif spec.shape in (Shape.COUNT, Shape.SIZE):
            return int(value)
        return value

    def _wrong(self, node: ex.Expr, expected: str) -> None:
        self._report.error(node.span, "type", f"`{self._spec.name}` must be {expected}")

    def _word(self, node: ex.Expr) -> str | None:
        choices = self._spec.choices
        match node := self.resolver.follow(node, self._lets):
            case ex.Name(word) | ex.Constant(str(word)):
                pass
            case _:
                self._wrong(node, f"one of {', '.join(choices)}" if choices else "a name")
                return None
        if choices and word not in choices and node is not UNRESOLVED:
            self._report.unknown(node.span, self._spec.name, word, choices)
        return word

    def _words(self, node: ex.Expr) -> list[str | None]:
        node = self.resolver.follow(node, self._lets)
        if node == ex.ListOf(()):
            self._wrong(node, "a list of at least one")
        return [
            self._word(item) for item in (node.items if isinstance(node, ex.ListOf) else [node])
        ]

    def _tools(self, node: ex.Expr) -> list[str] | None:
        tools = named_tools(self.resolver.resolve(node, self._lets, naming_tools=True))
        if not tools and self._report.errors == self._errors:
            self._wrong(node, "a tool or a list of tools")
        return tools

    def _steps(self, node: ex.Expr) -> tuple[Step, ...]:
        steps = []
        for call in node.items if isinstance(node, ex.ListOf) else [node]:
            if not isinstance(call, ex.Call) or call.arguments:
                self._wrong(call, 'a list of calls with named arguments, like [find(id="A1")]')
            elif call.function not in self._schemas:
                self._report.unknown(call.span, "tool", call.function, self._schemas)
            else:
                steps.append(Step(call.function, self._step_arguments(call)))
        return tuple(steps)

    def _step_arguments(self, call: ex.Call) -> JsonObject:
        known = arguments_type([self._schemas[call.function]]).fields
        args = {}
        for keyword in call.keywords:
            if (name := ".".join(keyword.key)) not in (known or {}) and known is not None:
                self._report.unknown(keyword.span, "argument", name, known)
            args[name] = self._constant(keyword.value)[0]
        return args


def _varies(node: ex.Node) -> bool:
    if isinstance(node, ex.Call):
        return FUNCTIONS[node.function].query or node.function == "mentioned"
    return isinstance(node, ex.Name) and node.name in _ALWAYS_VISIBLE


def _fits(shape: Shape, value: Json) -> bool:
    if shape in (Shape.TEXT, Shape.FILE):
        return isinstance(value, str)
    if shape is Shape.FLAG:
        return isinstance(value, bool)
    return is_number(value) and (shape is not Shape.COUNT or value == int(value))


def spell(spec: FieldSpec, value: float) -> str:
    """A number as a field of that shape would have it written."""
    for unit, size in reversed(_UNITS.get(spec.shape, {}).items()):
        if value >= size and round(value / size, 6) % 1 == 0:
            return f"{round(value / size)}{unit}"
    return f"{value:g}"
