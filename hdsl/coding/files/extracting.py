"""The part of a harness that an agent's own files can say."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from hdsl.coding.files.names import name_of
from hdsl.coding.files.rules.recognising import permissions_of
from hdsl.coding.files.setup import (
    TOOLS,
    AgentSetup,
    AgentSkill,
    AgentSubagent,
    Instruction,
    ServerEntry,
)
from hdsl.core.resources import bundled
from hdsl.lang.compiler.fields import Fields
from hdsl.lang.compiler.file_edits import edited_texts
from hdsl.lang.compiler.harness import Harness
from hdsl.lang.compiler.libraries import assemble
from hdsl.lang.compiler.skills import read_skill
from hdsl.lang.expr.evaluator import Formula
from hdsl.lang.syntax.expressions import Constant, Template
from hdsl.lang.syntax.tree import Block, Field, Statement, TreePath, format_path
from hdsl.lang.vocabulary import HARNESS

_READ_BLOCKS = ("source", "tool", "skill", "subagent", "guard")
_CLAIMS = ("invariant",)
"""They are proved of the rules, and do nothing while an agent works."""
_ABOUT_PROBES = ("agent", "sandbox")
_ENFORCED_BUDGETS = (("budget", "calls"), ("budget", "writes"), ("budget", "time"))
_BUILT_IN_ONLY = "only hdsl's own agent has this"
_COMPUTED = "its text is computed, and the agent's files are fixed"


def extract(harness: Harness, needs_hooks: str) -> AgentSetup:
    """`needs_hooks` is what to say of a rule that only the gate can enforce."""
    root, setup = assemble(harness.document, harness.folder), AgentSetup()
    root.context.schemas.update({name: t.parameters for name, t in harness.plan.tools.items()})
    root.context.edited = edited_texts(root, harness.folder)
    action = root.child("action")
    _prompts(root, harness, setup)
    _skills(action, harness, setup)
    _subagents(action, harness, setup)
    _servers(action, harness, setup)
    _guards(root.child("guardrails"), harness, setup, needs_hooks)
    if root.child("budget").has("turns"):
        setup.turns = harness.plan.budget.turns
    for path in _the_rest(root):
        is_enforced = path[0] in ("abstention", "guardrails") or path in _ENFORCED_BUDGETS
        setup.leave(format_path(path), needs_hooks if is_enforced else _BUILT_IN_ONLY)
    return setup


def _the_rest(root: Fields) -> Iterator[TreePath]:
    """Each field and block that no agent's files have a place for."""
    for kind, spec in HARNESS.blocks.items():
        if spec.named or kind in _ABOUT_PROBES:
            continue
        for part in _users(root.child(kind).parts):
            yield from ((kind, each.name) for each in part.block.body if _is_left(kind, each))


def _is_left(parent: str, statement: Statement) -> bool:
    if isinstance(statement, Block):
        return statement.kind not in (*_READ_BLOCKS, *_CLAIMS)
    return isinstance(statement, Field) and (parent, statement.name) != ("budget", "turns")


def _is_bundled(block: Fields) -> bool:
    """What the coding library says is never copied into a project's files."""
    return Path(block.context.document.source.name).is_relative_to(bundled("harnesses/libraries"))


def _users(blocks: Iterable[Fields]) -> list[Fields]:
    return [block for block in blocks if not _is_bundled(block)]


def _fixed(formula: Formula) -> str | None:
    match formula.expr:
        case Constant(str(text)):
            return text
        case Template(parts) if all(isinstance(part, str) for part in parts):
            return "".join(map(str, parts))
    return None


def _file(block: Fields, harness: Harness) -> Path | None:
    """Links are followed for the folder only, so that a skill's other files stay beside it."""
    if not block.has("file"):
        return None
    path: Path = harness.folder / block.get("file")
    return Path(os.path.realpath(path.parent)) / path.name


def _prompts(root: Fields, harness: Harness, setup: AgentSetup) -> None:
    for block, section in zip(root.children("prompt"), harness.plan.sections, strict=True):
        if _is_bundled(block):
            continue
        if section.when:
            setup.leave(format_path(block.path), "it has a `when`, and the agent's files have none")
        elif (text := _fixed(section.text)) is None:
            setup.leave(format_path(block.path), _COMPUTED)
        else:
            file = _file(block, harness)
            setup.instructions.append(Instruction(block.name, text, file and file.resolve()))


def _skills(action: Fields, harness: Harness, setup: AgentSetup) -> None:
    for block in _users(action.children("skill")):
        description, formula = read_skill(block, harness.folder)
        if (text := _fixed(formula)) is None:
            setup.leave(format_path(block.path), _COMPUTED)
        else:
            name = name_of(block.name, "skill")
            file, whole = _file(block, harness), harness.included.get((*block.path, "file"))
            setup.skills[name] = AgentSkill(name, description.strip(), text, file, whole=whole)


def _subagents(action: Fields, harness: Harness, setup: AgentSetup) -> None:
    for block in _users(action.children("subagent")):
        name, planned = name_of(block.name, "subagent"), harness.plan.subagents[block.name]
        if (text := _fixed(planned.prompt)) is None:
            setup.leave(format_path(block.path), _COMPUTED)
            continue
        if own := sorted(set(planned.tools) - set(TOOLS)):
            setup.leave(format_path(block.path), f"its file cannot name {', '.join(own)}")
        tools, description = frozenset(planned.tools) & set(TOOLS), block.get("description").strip()
        setup.subagents[name] = AgentSubagent(name, description, text, tools, planned.turns)


def _servers(action: Fields, harness: Harness, setup: AgentSetup) -> None:
    for block in _users(action.children("source")):
        name, place = name_of(block.name, "source"), format_path(block.path)
        if not (server := harness.plan.sources[block.name].server):
            setup.leave(place, "it is no MCP server; `hdsl serve` can offer its tools as one")
            continue
        setup.servers[name] = ServerEntry(
            name, server.command, server.url, server.env, server.token
        )
        if any(tool.source == block.name for tool in harness.plan.tools.values()):
            setup.leave(place, "the agent gets all its tools, not only those with a `tool` block")


def _guards(guardrails: Fields, harness: Harness, setup: AgentSetup, needs_hooks: str) -> None:
    guards, rules = list(guardrails.children("guard")), {r.path: r for r in harness.plan.rules}
    for block in _users(guards):
        rule = rules.get(block.path)  # A guard that only logs is not among them.
        permissions, is_whole = permissions_of(rule) if rule else ([], False)
        setup.permissions += permissions
        if not is_whole:
            place = format_path(block.path)
            setup.leave(f"{place}, in part" if permissions else place, needs_hooks)
    for path in (path for path in rules if path[0] == "action"):  # Limits and availability.
        setup.leave(format_path(path), needs_hooks)
    if any(map(_is_bundled, guards)):
        setup.leave("the coding library", needs_hooks)
