"""A proposal, and the means to write one."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from hdsl.edit.operators import Add, Edit
from hdsl.syntax.printer import quote
from hdsl.syntax.tree import Document, TreePath, is_identifier, spell_name


@dataclass(frozen=True)
class Proposal:
    path: TreePath
    """A later proposal for the same path replaces an earlier one."""
    edit: Edit
    why: str


def new_block(section: str, kind: str, name: str, fields: Mapping[str, str], why: str) -> Proposal:
    """A key of `fields` is a field's name or `let NAME`, and its value is source text."""
    lines = (f"{key}{' =' if key.startswith('let ') else ':'} {v}" for key, v in fields.items())
    text = "\n".join([f"{kind} {spell_name(name)} {{", *lines, "}"])
    return Proposal((section, name), Add((section,), text), why)


class Names:
    """Hands out block names that are not in use."""

    def __init__(self, document: Document) -> None:
        self._taken = {path[-1] for path, _ in document.root.descendants() if len(path) <= 2}

    def fresh(self, *words: str) -> str:
        stem = "_".join(re.findall(r"[^\W_]+", " ".join(words).lower()))[:48].strip("_")
        name, number = stem, 1
        while name in self._taken or not name:
            number += 1
            name = f"{stem or 'rule'}_{number}"
        self._taken.add(name)
        return name


def spell_tools(tools: Iterable[str]) -> str:
    names = list(map(spell_name, tools))
    return names[0] if len(names) == 1 else f"[{', '.join(names)}]"


def spell_field(owner: str, key: str) -> str:
    return f"{owner}.{key}" if is_identifier(key) else f"{owner}[{quote(key)}]"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
