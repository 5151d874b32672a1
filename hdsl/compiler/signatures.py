"""Reads tools from a Python file's syntax, without running it."""

import ast
import re
from dataclasses import dataclass
from pathlib import Path

from hdsl.compiler.hints import Hints, names_in, record
from hdsl.diagnostics import InputError, read_text
from hdsl.wire.terms import Code, ToolSpec

_ARGUMENT_DOC = re.compile(r"^[ \t]*(?::param +)?(\w+)(?: \([^)\n]*\))?: +(.+)$", re.MULTILINE)

_RUN_CONTEXT = re.compile(r"\W*(\w+\.)*(RunContext|RunContextWrapper|ToolContext)\b")

Definition = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class PythonTools:
    code: Code
    tools: dict[str, ToolSpec]
    unread: frozenset[str]


def read_python(name: str, path: Path) -> PythonTools:
    files = {path.name: _parse(path)}
    entry = files[path.name][1]
    _gather_siblings(path.parent, entry, files)
    modules = [module for _, module in reversed(files.values())]  # The entry's names win.
    defined = {n.name: n for module in modules for n in module.body if isinstance(n, Definition)}
    imports = (a for node in entry.body if isinstance(node, ast.ImportFrom) for a in node.names)
    functions = {a.asname or a.name: defined[a.name] for a in imports if a.name in defined}
    functions |= {node.name: node for node in entry.body if isinstance(node, Definition)}
    names = names_in(modules)
    hints = {tool: Hints(names) for tool in functions}
    tools = {tool: describe(tool, node, hints[tool], "state") for tool, node in functions.items()}
    code = Code(name, path.name, {file: text for file, (text, _) in files.items()})
    return PythonTools(code, tools, frozenset(t for t in tools if not hints[t].complete))


def parse_python(text: str, place: str) -> ast.Module:
    try:
        return ast.parse(text)
    except SyntaxError as error:
        raise InputError(f"{place}:{error.lineno}: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError):
        raise InputError(f"{place}: Python cannot parse it") from None


def _parse(path: Path) -> tuple[str, ast.Module]:
    text = read_text(path)
    return text, parse_python(text, str(path))


def _gather_siblings(
    folder: Path, module: ast.Module, files: dict[str, tuple[str, ast.Module]], package: str = ""
) -> None:
    """Adds the modules beside the entry file that it imports, directly or not."""
    for dotted in _imported(module, package):
        parts = dotted.split(".")
        for stem in ("/".join(parts[:depth]) for depth in range(1, len(parts) + 1)):
            for file in (f"{stem}.py", f"{stem}/__init__.py"):
                if file not in files and (folder / file).is_file():
                    files[file] = _parse(folder / file)
                    _gather_siblings(folder, files[file][1], files, ".".join(file.split("/")[:-1]))


def _imported(module: ast.Module, package: str) -> list[str]:
    names = []
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package.rsplit(".", node.level - 1)[0] if node.level else ""
            names += [".".join(filter(None, (base, node.module, a.name))) for a in node.names]
    return names


def describe(name: str, function: Definition, hints: Hints, hidden: str) -> ToolSpec:
    doc = ast.get_docstring(function) or ""
    described = dict(_ARGUMENT_DOC.findall(doc))
    signature = function.args
    positional = [*signature.posonlyargs, *signature.args]
    padding = [None] * (len(positional) - len(signature.defaults))
    defaults = [*padding, *signature.defaults, *signature.kw_defaults]
    properties, required = {}, []
    for parameter, default in zip([*positional, *signature.kwonlyargs], defaults, strict=True):
        if (key := parameter.arg) != hidden and not _is_run_context(parameter.annotation):
            properties[key], needed = hints.member(parameter.annotation, default)
            required += [key] * needed
            if key in described:
                properties[key].setdefault("description", described[key])
    return ToolSpec(name, doc, record(properties, required, open=bool(signature.kwarg)))


def _is_run_context(hint: ast.expr | None) -> bool:
    """Other frameworks fill such a parameter themselves."""
    return hint is not None and _RUN_CONTEXT.match(ast.unparse(hint)) is not None
