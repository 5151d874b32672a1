"""Reads tools from a Python file's syntax, without running it."""

import ast
import re
from dataclasses import dataclass
from pathlib import Path

from hdsl.diagnostics import InputError, read_source
from hdsl.wire.data import Json, JsonObject
from hdsl.wire.messages import Code, ToolSpec

_SCALARS = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
_LISTS = {"list", "List", "Sequence", "Iterable", "Collection"}
_OBJECTS = {"dict", "Dict", "Mapping", "MutableMapping"}
_ARGUMENT_DOC = re.compile(r"^[ \t]*(?::param +)?(\w+)(?: \([^)\n]*\))?: +(.+)$", re.MULTILINE)

Definition = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class PythonTools:
    code: Code
    tools: dict[str, ToolSpec]


def read_python(name: str, path: Path) -> PythonTools:
    text, module = _parse(path)
    files = {path.name: text}
    _gather_siblings(path.parent, module, files)
    aliases = {
        target.id: node.value
        for node in module.body
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    definitions = (node for node in module.body if isinstance(node, Definition))
    tools = {node.name: _describe(node, aliases) for node in definitions}
    return PythonTools(Code(name, path.name, files), tools)


def _parse(path: Path) -> tuple[str, ast.Module]:
    text = read_source(path).text.removeprefix("\ufeff").replace("\r\n", "\n")
    try:
        return text, ast.parse(text, path.name)
    except SyntaxError as error:
        raise InputError(f"{path}:{error.lineno}: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError):
        raise InputError(f"{path}: Python cannot parse it") from None


def _gather_siblings(
    folder: Path, module: ast.Module, files: dict[str, str], package: str = ""
) -> None:
    """Adds the modules beside the entry file that it imports, directly or not."""
    for dotted in _imported(module, package):
        parts = dotted.split(".")
        for stem in ("/".join(parts[:depth]) for depth in range(1, len(parts) + 1)):
            for file in (f"{stem}.py", f"{stem}/__init__.py"):
                if file not in files and (folder / file).is_file():
                    files[file], sibling = _parse(folder / file)
                    _gather_siblings(folder, sibling, files, ".".join(file.split("/")[:-1]))


def _imported(module: ast.Module, package: str) -> list[str]:
    names = []
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package.rsplit(".", node.level - 1)[0] if node.level else ""
            names += [".".join(filter(None, (base, node.module, a.name))) for a in node.names]
    return names


def _describe(function: Definition, aliases: dict[str, ast.expr]) -> ToolSpec:
    doc = ast.get_docstring(function) or ""
    described = dict(_ARGUMENT_DOC.findall(doc))
    signature = function.args
    positional = [*signature.posonlyargs, *signature.args]
    padding = [None] * (len(positional) - len(signature.defaults))
    defaults = [*padding, *signature.defaults, *signature.kw_defaults]
    properties, required = {}, []
    for parameter, default in zip([*positional, *signature.kwonlyargs], defaults, strict=True):
        if (name := parameter.arg) == "state":
            continue
        properties[name] = _schema(parameter.annotation, aliases)
        if name in described:
            properties[name].setdefault("description", described[name])
        if default is None:
            required.append(name)
        elif isinstance(default, ast.Constant) and default.value is None:
            properties[name] = _nullable(properties[name])
    parameters = {"type": "object", "properties": properties, "required": required}
    return ToolSpec(
        function.name, doc, parameters | {"additionalProperties": bool(signature.kwarg)}
    )


def _nullable(schema: JsonObject) -> JsonObject:
    if "type" not in schema:
        return schema
    note = {"description": schema.pop("description")} if "description" in schema else {}
    return {"anyOf": [schema, {"type": "null"}], **note}


def _schema(hint: ast.expr | None, aliases: dict[str, ast.expr]) -> JsonObject:
    """A hint that has no JSON form, or cannot be read statically, accepts any value."""
    match hint:
        case ast.Constant(None):
            return {"type": "null"}
        case ast.Constant(str(quoted)):
            try:
                return _schema(ast.parse(quoted, mode="eval").body, aliases)
            except (SyntaxError, ValueError):
                return {}
        case ast.BinOp(left, ast.BitOr(), right):
            return _generic("Union", [left, right], aliases)
        case ast.Name(name) if name in aliases:
            return _schema(aliases[name], {k: v for k, v in aliases.items() if k != name})
        case ast.Name(name) | ast.Attribute(attr=name):
            return _generic(name, [], aliases)
        case ast.Subscript(ast.Name(name) | ast.Attribute(attr=name), inner):
            return _generic(name, inner.elts if isinstance(inner, ast.Tuple) else [inner], aliases)
    return {}


def _generic(name: str, members: list[ast.expr], aliases: dict[str, ast.expr]) -> JsonObject:
    constants: list[Json] = [node.value for node in members if isinstance(node, ast.Constant)]
    if name == "Literal" and constants and len(constants) == len(members):
        kinds = {_SCALARS.get(type(value).__name__) for value in constants}
        return ({"type": kinds.pop()} if len(kinds) == 1 and None not in kinds else {}) | {
            "enum": constants
        }
    if name in _SCALARS:
        return {"type": _SCALARS[name]}
    first, last = (_schema(members[n] if members else None, aliases) for n in (0, -1))
    if name in _LISTS:
        return {"type": "array", "items": first}
    if name in _OBJECTS:
        return {"type": "object", "properties": {}, "additionalProperties": last or True}
    if name == "Optional":
        return _nullable(first)
    if name == "Annotated":
        notes = " ".join(text for text in constants if isinstance(text, str))
        return first | {"description": notes} if notes else first
    if name == "Union":
        options = [_schema(member, aliases) for member in members]
        flat = [option for schema in options for option in schema.get("anyOf", [schema])]
        return {"anyOf": flat} if flat and all(flat) else {}
    return {}
