"""Reads the files that a caller names."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

from hdsl.core.errors import InputError
from hdsl.core.io import read_json_object
from hdsl.core.json import JsonObject
from hdsl.core.progress import Progress
from hdsl.lang.compiler.harness import Harness, load_harness
from hdsl.lang.plan import Plan
from hdsl.lang.syntax.tree import TreePath, parse_path
from hdsl.store.folder import STORE as STORE

AnyPath: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Compiled:
    """What a module from `hdsl compile --to python` holds."""

    text: str
    folder: Path

    @cached_property
    def plan(self) -> Plan:
        try:
            return Plan.from_json(self.text)
        except (ValueError, LookupError, TypeError):
            raise InputError("this plan is damaged, or was compiled by a newer hdsl") from None


Runnable: TypeAlias = Harness | Compiled


def runnable(harness: AnyPath | Compiled) -> Runnable:
    return harness if isinstance(harness, Compiled) else load_harness(Path(harness).absolute())


def load(file: AnyPath, progress: Progress) -> Harness:
    harness = load_harness(Path(file))
    progress.problems(warning for warning in harness.warnings if warning.code != "inactive")
    return harness


def read_object(path: Path | None) -> JsonObject:
    return {} if path is None else read_json_object(path, megabytes=64)


def check_absent(file: Path) -> None:
    if file.exists():
        raise InputError(f"{file}: it exists already; name another file with -o")


def refuse_libraries(plans: Sequence[Plan]) -> None:
    if library := next((plan for plan in plans if plan.is_library), None):
        raise InputError(f"`{library.name}` is a library; run a harness that uses it")


def parse_paths(given: Sequence[str]) -> list[TreePath]:
    """Paths in a harness, such as `budget.turns`."""
    return [*map(parse_path, [given] if isinstance(given, str) else given)]
