"""Digests of the user's code that a harness may run, so that `diff` sees it change. None is run.

A plan holds the modules that go into a sandbox. Outside one, Python can reach more, so this errs
towards taking a file in: one too many makes a verdict `unknown`, and one too few makes it wrong.
"""

import ast
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from hdsl.core.digests import digest
from hdsl.lang.compiler.fields import Fields
from hdsl.lang.compiler.modules import files_of, imports_of
from hdsl.lang.compiler.type_schema import last_name
from hdsl.lang.plan import Plan
from hdsl.lang.syntax.tree import TreePath

_CODE_SUFFIXES = (".py", ".pyw", ".pyz", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".jar")
_LOADERS = {"import_module", "__import__", "run_module", "resolve_name"}
_MOST_JOINS = 3
"""How many texts may be joined into one folder, as in `here / "vendor" / "lib"`."""
_MODULE = re.compile(r"\.*[\w-]+(\.[\w-]+)*")
_PATH = re.compile(r"[\w./ -]{1,200}")
_WORD = re.compile(r"""[^\s"'=:;&|]+""")


def code_digests(action: Fields, plan: Plan, folder: Path) -> dict[TreePath, str]:
    """For each source, and each script or plugin that is in a file."""
    folder, digests = folder.resolve(), dict[TreePath, str]()
    for name, source in plan.sources.items():
        files = _CodeFiles(folder)
        if source.code:
            files.add_root(root := source.root(folder))
            files.add(root / file for file in source.code.files)
        elif source.server:
            files.add_command(source.server.command)
        digests["action", name, source.kind] = files.digest()
    for block in (*action.children("script"), *action.children("plugin")):
        if file := block.get("file"):
            files = _CodeFiles(folder)
            files.add_script(folder / file)
            digests[*block.path, "file"] = files.digest()
    return digests


@dataclass(frozen=True)
class _References:
    """What one Python file says about other code."""

    modules: frozenset[str] = frozenset()
    """Dotted names. Leading dots make one relative, and `*` stands for a package's modules."""
    files: frozenset[str] = frozenset()
    folders: frozenset[str] = frozenset()
    """Those that it may put on the import path."""


class _CodeFiles:
    """The files that can be reached from some first ones."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._roots = folder, {folder, folder / "src"}
        self._found: dict[Path, str] = {}
        self._modules: set[str] = set()
        """Absolute names, which any of the roots may hold."""
        self._waiting: list[Path] = []

    def add(self, files: Iterable[Path]) -> None:
        self._waiting += files

    def add_root(self, root: Path) -> None:
        if os.path.isdir(root) and (root := root.resolve()) not in self._roots:  # noqa: PTH112
            self._roots.add(root)
            self.add(file for name in self._modules for file in _module_files(root, name))

    def add_script(self, file: Path) -> None:
        if _is_file(file):
            self.add_root(file.resolve().parent)
            self.add([file])

    def add_command(self, command: Sequence[str]) -> None:
        """An argument may be a script, a module, a folder to start in, or a line for a shell."""
        words = [*command, *(word for argument in command for word in _WORD.findall(argument))]
        places = [self._folder, *(self._folder / word for word in words)]
        for place in dict.fromkeys(filter(os.path.isdir, places)):
            self.add_root(place)
            if place != self._folder or "." in words:
                self.add_script(place / "__main__.py")
            for word in words:
                # An absolute path with no suffix is an installed program, such as Python itself.
                is_program = not word.startswith("/") and _start_of(place / word) == b"#!"
                if is_program or word.endswith(_CODE_SUFFIXES):
                    self.add_script(place / word)
        for before, word in zip(["", *words], words, strict=False):
            name = word.removeprefix("-m")
            if (before == "-m" or name != word) and _MODULE.fullmatch(name):
                self._add_module(f"{name}.__main__", self._folder)
            elif before == "-c":
                self._follow(_mentions(word.encode()), self._folder)
            elif (target := re.fullmatch(r"([\w.]+):\w+", word)) and ".py:" not in word:
                self._add_module(target[1], self._folder)

    def digest(self) -> str:
        while self._waiting:
            file = self._waiting.pop()
            if not _is_file(file) or (file := file.parent.resolve() / file.name) in self._found:
                continue
            with suppress(OSError):
                content = file.read_bytes()
                self._found[file] = hashlib.sha256(content).hexdigest()
                self._follow(_mentions(content), file.parent)
        named = {os.path.relpath(file, self._folder): own for file, own in self._found.items()}
        return digest(json.dumps(named, sort_keys=True))

    def _follow(self, mentions: _References, home: Path) -> None:
        places = {home, home.parent, self._folder}
        for _ in range(_MOST_JOINS):
            joined = (place / name for name in mentions.folders for place in places)
            places = {place.resolve() for place in filter(os.path.isdir, joined)}
            for place in places:
                self.add_root(place)
        for file in (place / name for name in mentions.files for place in (home, *self._roots)):
            self.add_script(file)
        for name in mentions.modules:
            self._add_module(name, home)

    def _add_module(self, name: str, home: Path) -> None:
        if level := len(name) - len(name.lstrip(".")):
            package = home.joinpath(*[".."] * (level - 1))
            self.add([package / "__init__.py", *_module_files(package, name[level:])])
        elif name not in self._modules:
            self._modules.add(name)
            self.add(file for root in self._roots for file in _module_files(root, name))


def _module_files(root: Path, name: str) -> Iterator[Path]:
    package, _, last = name.rpartition(".")
    yield from (root / file for file in files_of(package if last == "*" else name))
    if last == "*":
        with suppress(OSError):
            for pattern in ("*.py", "*/__init__.py"):
                yield from root.joinpath(*package.split(".")).glob(pattern)


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (`Path.is_file` raises if a name is too long)


def _start_of(file: Path) -> bytes:
    if _is_file(file):
        with suppress(OSError), file.open("rb") as opened:
            return opened.read(2)
    return b""


@lru_cache(maxsize=512)
def _mentions(content: bytes) -> _References:
    try:
        nodes = list(ast.walk(ast.parse(content)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return _References()
    texts = {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}
    paths = set(filter(_PATH.fullmatch, texts))
    modules = {name for node in nodes for name in imports_of(node)}
    if not _LOADERS.isdisjoint(map(_name_of, nodes)):
        modules.update(_loaded_by_name(nodes, texts))
    files = frozenset(path for path in paths if path.endswith(_CODE_SUFFIXES))
    sets_path = "sys.path" in modules or any(map(_is_import_path, nodes))
    folders = {".", *paths} if sets_path or files else set()
    return _References(frozenset(modules), files, frozenset(folders - {"/"}))


def _loaded_by_name(nodes: Sequence[ast.AST], texts: set[str]) -> Iterator[str]:
    """A name may reach `import_module` through a variable, so any text in the file may be one."""
    names = {name for text in texts if _MODULE.fullmatch(name := text.partition(":")[0])}
    yield from names
    for call in nodes:
        if isinstance(call, ast.Call) and _name_of(call.func) in _LOADERS:
            given = (n.value for n in ast.walk(call) if isinstance(n, ast.Constant))
            own = {text.strip(".") for text in given if isinstance(text, str)}
            own = set(filter(_MODULE.fullmatch, own))
            # As in `import_module(".fees", "shop")` and `__import__("shop", fromlist=["fees"])`.
            yield from (f"{package}.{name}" for package in own for name in own)
            first = next(iter([*call.args, *(keyword.value for keyword in call.keywords)]), None)
            if not isinstance(first, ast.Constant):
                yield from (f"{package}.*" for package in own or [""])


def _name_of(node: ast.AST) -> str:
    return node.name if isinstance(node, ast.alias) else last_name(node)


def _is_import_path(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute) and node.attr == "path":
        return _name_of(node.value) == "sys"
    return _name_of(node) == "addsitedir"
