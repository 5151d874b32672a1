"""Reads tools from the syntax of Python modules, without running them."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from hdsl.core.python.injection import MCP_PACKAGES, Injection, injection_by
from hdsl.core.types import ToolSpec
from hdsl.lang.compiler.decorators import builds_tools, decorator_of, listed_as_tools
from hdsl.lang.compiler.docstrings import parameter_descriptions
from hdsl.lang.compiler.modules import Modules, imported
from hdsl.lang.compiler.type_schema import (
    Definition,
    Hints,
    Names,
    last_name,
    names_in,
    object_schema,
    unquoted,
)


@dataclass(frozen=True)
class ModuleTools:
    """What is known of a source's tools."""

    tools: dict[str, ToolSpec] = field(default_factory=dict)
    unread: set[str] = field(default_factory=set)
    """Those with a hint or a default that only running the module could tell."""
    refused: dict[str, str] = field(default_factory=dict)
    """Those that cannot work, each with why."""
    foreign: dict[str, str] = field(default_factory=dict)
    """Those that only their own framework can call, each with the parameter that it fills."""
    marked: list[str] = field(default_factory=list)
    """Those that a framework has been given. If there are any, the other functions are helpers."""
    renamed: dict[str, str] = field(default_factory=dict)
    is_partial: bool = False
    """Running the module would show more tools."""


@dataclass(frozen=True)
class Parameter:
    """A parameter of a Python function, as its source text gives it."""

    name: str
    hint: ast.expr | None
    default: ast.expr | None


def read_tools(modules: Modules) -> ModuleTools:
    entry, trees = modules.trees[modules.entry], list(reversed(modules.trees.values()))
    defined = {n.name: n for tree in trees for n in tree.body if isinstance(n, Definition)}
    imports = (a for node in entry.body if isinstance(node, ast.ImportFrom) for a in node.names)
    functions = {a.asname or a.name: defined[a.name] for a in imports if a.name in defined}
    functions |= {node.name: node for node in entry.body if isinstance(node, Definition)}
    packages = {name.partition(".")[0] for tree in trees for name in imported(tree, "")}
    names, listed = names_in(trees), listed_as_tools(entry)
    uses_mcp = "Context" not in names and not packages.isdisjoint(MCP_PACKAGES)
    reading = ModuleTools(is_partial=builds_tools(entry))
    # A marked function comes last, since its tool may take the name of a helper.
    for own, function in sorted(functions.items(), key=lambda item: bool(decorator_of(item[1]))):
        decorator = decorator_of(function)
        name = decorator.name if decorator and decorator.name != function.name else own
        if decorator or own in listed:
            reading.marked.append(name)
        if name != own:
            reading.renamed[name] = own
        for each in dict.fromkeys([name, own]):
            if each == name or each not in reading.renamed:
                _read_tool(reading, each, function, names, uses_mcp)
    return reading


def _read_tool(
    reading: ModuleTools, name: str, function: Definition, names: Names, uses_mcp: bool
) -> None:
    hints, decorator, shown = Hints(names), decorator_of(function), []
    for parameter in parameters_in(function):
        injection = _injection(parameter, hints, uses_mcp)
        if not injection:
            shown.append(parameter)
        elif injection == "unfillable" and not isinstance(parameter.default, ast.Constant):
            reading.refused[name] = unfillable(parameter.name)
        elif injection == "context" and not _carries_json(parameter.hint, names):
            reading.foreign[name] = parameter.name
    spec = describe(name, function, shown, hints)
    if decorator and decorator.description:
        spec = replace(spec, description=decorator.description)
    reading.tools[name] = spec
    if not hints.complete or (decorator and not decorator.is_readable):
        reading.unread.add(name)


def unfillable(parameter: str) -> str:
    help = "bind that in a function that returns the tools"
    return f"only its framework can fill `{parameter}`; {help}"


def parameters_in(function: Definition) -> list[Parameter]:
    signature = function.args
    positional = [*signature.posonlyargs, *signature.args]
    padding = [None] * (len(positional) - len(signature.defaults))
    defaults = [*padding, *signature.defaults, *signature.kw_defaults]
    pairs = zip([*positional, *signature.kwonlyargs], defaults, strict=True)
    return [Parameter(each.arg, unquoted(each.annotation), default) for each, default in pairs]


def describe(name: str, function: Definition, shown: list[Parameter], hints: Hints) -> ToolSpec:
    doc = ast.get_docstring(function) or ""
    described = parameter_descriptions(doc) if shown else {}
    properties, required = {}, []
    for parameter in shown:
        properties[parameter.name], is_required = hints.member(parameter.hint, parameter.default)
        if is_required:
            required.append(parameter.name)
        if parameter.name in described:
            properties[parameter.name].setdefault("description", described[parameter.name])
    return ToolSpec(name, doc, object_schema(properties, required, open=bool(function.args.kwarg)))


def _injection(parameter: Parameter, hints: Hints, uses_mcp: bool) -> Injection | None:
    heads = list(_heads(parameter.hint, hints.names, 0))
    if isinstance(parameter.default, ast.Call):
        heads.append(last_name(parameter.default.func))
    if found := injection_by(heads, uses_mcp=uses_mcp):
        return found
    return "state" if parameter.name == "state" and hints.may_be_mapping(parameter.hint) else None


def _heads(hint: ast.expr | None, names: Names, depth: int) -> Iterator[str]:
    """The names of its types and of its markers, through aliases."""
    match hint:
        case ast.BinOp(left, ast.BitOr(), right):
            parts = [left, right]
        case ast.Subscript(head, inner) if last_name(head) in ("Annotated", "Optional", "Union"):
            parts = inner.elts if isinstance(inner, ast.Tuple) else [inner]
        case ast.Subscript(head) | ast.Call(head):
            parts = [head]
        case ast.Name(name) if isinstance(alias := names.get(name), ast.expr) and depth < 16:
            parts = [alias]
        case _:
            parts = []
            yield last_name(hint)
    for part in parts:
        yield from _heads(part, names, depth + 1)


def _carries_json(context: ast.expr | None, names: Names) -> bool:
    """Whether the state can stand for the `T` of a `RunContext[T]`."""
    if not isinstance(context, ast.Subscript) or last_name(context.value) == "Context":
        return True
    carried = context.slice.elts[0] if isinstance(context.slice, ast.Tuple) else context.slice
    schema = (hints := Hints(names)).schema(carried)
    return hints.complete and schema.get("type", "object") in ("object", "null")
