"""Finds the Python that a source names, with the user's modules that it imports. None is run."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from hdsl.core.errors import InputError
from hdsl.core.io import read_text

_DOTTED = re.compile(r"(?!\d)\w+(\.(?!\d)\w+)*")


@dataclass(frozen=True)
class Reference:
    """`FILE.py` or `package.module`, either of them with `:NAME`."""

    place: str
    member: str | None

    @classmethod
    def parse(cls, text: str) -> "Reference":
        place, colon, member = text.rpartition(":")
        return cls(place, member) if colon and member.isidentifier() else cls(text, None)

    def dotted_name(self, folder: Path) -> str | None:
        """None if it names a file."""
        name = Path(self.place).name
        is_file = name.lower().endswith(".py") or (folder / self.place).is_file()
        return name if not is_file and _DOTTED.fullmatch(name) else None


@dataclass(frozen=True)
class Modules:
    """The Python files of a source: its entry, and the user's modules that it imports."""

    root: Path
    """The folder that imports start from."""
    entry: str
    name: str | None
    """What the entry must be imported as, if it needs its package."""
    texts: dict[str, str]
    trees: dict[str, ast.Module]
    """Both are by path from `root`, the entry first."""


def parse_python(text: str, place: str) -> ast.Module:
    try:
        return ast.parse(text)
    except SyntaxError as error:
        raise InputError(f"{place}:{error.lineno}: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError):
        raise InputError(f"{place}: Python cannot parse it") from None


def read_file(path: Path) -> Modules:
    """A file stands alone, unless it imports from a package that it lies in."""
    alone = _collect_modules(path.parent, path.name, None)
    imports = (n for n in ast.walk(alone.trees[path.name]) if isinstance(n, ast.ImportFrom))
    levels = max((node.level for node in imports), default=0)
    folders, packages = path.absolute().parents, 0
    while packages < len(folders) - 1 and (folders[packages] / "__init__.py").is_file():
        packages += 1
    named = {name.partition(".")[0] for name in imported(alone.trees[path.name], "")}
    needs_package = packages and folders[packages - 1].name in named - top_level_names(alone.texts)
    if not (levels or needs_package):
        return alone
    root = folders[min(max(levels, packages), len(folders) - 1)]
    entry = path.absolute().relative_to(root)
    return _collect_modules(root, entry.as_posix(), _module_name(entry))


def top_level_names(files: Iterable[str]) -> set[str]:
    """The top-level names by which the files can be imported."""
    return {file.partition("/")[0].removesuffix(".py") for file in files}


def read_module(name: str, folder: Path) -> Modules | None:
    """None unless it is the user's own: beside the harness, under `src`, or installed editable."""
    stem = name.replace(".", "/")
    for root in (folder, folder / "src", *_editable_roots(name.partition(".")[0])):
        for entry in (f"{stem}/__init__.py", f"{stem}.py"):
            if (root / entry).is_file():
                return _collect_modules(root, entry, name)
    return None


def _editable_roots(package: str) -> list[Path]:
    """Where an editable install of the package lives. Finding it imports nothing."""
    try:
        spec = find_spec(package)
    except ValueError:
        return []
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    roots = [Path(place).parent for place in places if place and Path(place).exists()]
    return [root for root in roots if not any(root.glob("*.dist-info"))]


def _module_name(entry: Path) -> str:
    return ".".join(entry.with_suffix("").parts).removesuffix(".__init__")


def _collect_modules(root: Path, entry: str, name: str | None) -> Modules:
    modules = Modules(root, entry, name, {}, {})

    def add(file: str) -> None:
        modules.texts[file] = read_text(root / file)
        modules.trees[file] = parse_python(modules.texts[file], str(root / file))
        package = ".".join(file.split("/")[:-1])
        for dotted in (*imported(modules.trees[file], package), package):
            for found in files_of(dotted):
                if found not in modules.texts and (root / found).is_file():
                    add(found)

    add(entry)
    return modules


def files_of(dotted: str) -> list[str]:
    """The files that importing `dotted` could run, from its outermost package inwards."""
    parts = dotted.split(".") if dotted else []
    stems = ("/".join(parts[: depth + 1]) for depth in range(len(parts)))
    return [file for stem in stems for file in (f"{stem}.py", f"{stem}/__init__.py")]


def imported(tree: ast.AST, package: str) -> list[str]:
    """The dotted names that it imports. The last part of one may be a member and no module."""
    return [_absolute(name, package) for node in ast.walk(tree) for name in imports_of(node)]


def imports_of(node: ast.AST) -> list[str]:
    """Those of one statement, as it writes them: a relative one starts with dots."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        start = "." * node.level + (f"{node.module}." if node.module else "")
        return [start + alias.name for alias in node.names]
    return []


def _absolute(name: str, package: str) -> str:
    level = len(name) - len(name.lstrip("."))
    base = package.rsplit(".", level - 1)[0] if level else ""
    return f"{base}.{name[level:]}".removeprefix(".")
