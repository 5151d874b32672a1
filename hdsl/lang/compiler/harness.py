"""Compiles a document."""

import gc
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hdsl.core.errors import Diagnostic, InvalidHarnessError
from hdsl.core.file_tree import stays_inside
from hdsl.core.io import read_source
from hdsl.core.json import JsonObject
from hdsl.core.types import Program
from hdsl.lang.compiler.actions import lower_tools
from hdsl.lang.compiler.builtin_tools import lower_builtin_tools
from hdsl.lang.compiler.code import read_plugin, read_script
from hdsl.lang.compiler.code_digests import code_digests
from hdsl.lang.compiler.fields import Fields
from hdsl.lang.compiler.file_edits import edited_texts
from hdsl.lang.compiler.libraries import assemble
from hdsl.lang.compiler.memory import lower_examples, lower_memory, lower_window
from hdsl.lang.compiler.resolver import Lets, check_shadowing
from hdsl.lang.compiler.rules import lower_redactions, lower_rules, lower_shadow_guards
from hdsl.lang.compiler.schemas import schema_problem
from hdsl.lang.compiler.skills import read_skill
from hdsl.lang.compiler.sources import read_sources
from hdsl.lang.compiler.test_blocks import TestCase, lower_tests
from hdsl.lang.compiler.values import FieldContext
from hdsl.lang.expr.evaluator import Formula
from hdsl.lang.plan import (
    Budget,
    ModelSettings,
    OutsideAgentSpec,
    Plan,
    SandboxSpec,
    Section,
    Subagent,
)
from hdsl.lang.syntax.expressions import Constant
from hdsl.lang.syntax.parser import parse
from hdsl.lang.syntax.tree import Block, Document, Let, TreePath
from hdsl.lang.vocabulary.limits import OUTSIDE_LIMITS


@dataclass(frozen=True)
class Harness:
    """A harness file after compiling: its syntax tree, its plan, its tests and its warnings."""

    document: Document
    folder: Path
    """What its file paths are relative to."""
    plan: Plan
    tests: tuple[TestCase, ...]
    invariants: Mapping[TreePath, Formula]
    reads: Mapping[TreePath, set[TreePath]]
    """The `let`s that each field reads."""
    warnings: tuple[Diagnostic, ...]
    libraries: tuple[Document, ...]
    included: Mapping[TreePath, str]
    """What each `file` field's file holds."""
    code: Mapping[TreePath, str]
    """A digest of all the user's code that each source, script file or plugin file may run."""

    @property
    def text(self) -> str:
        return self.document.source.text


@contextmanager
def collection_paused() -> Iterator[None]:
    """Parsing makes many objects and no cycles. Collecting would take more than linear time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@collection_paused()
def load_harness(path: Path, implied: Sequence[str] = ()) -> Harness:
    return compile_harness(parse(read_source(path)), path.parent, implied)


def compile_harness(document: Document, folder: Path, implied: Sequence[str] = ()) -> Harness:
    """Raises `InvalidHarnessError` with every problem it finds, in libraries too."""
    harness = assemble(document, folder, implied)
    plan, tests = _lower(harness, folder), tuple(lower_tests(harness))
    invariants = {i.path: i.get("holds") for i in harness.child("guardrails").children("invariant")}
    for part in harness.parts:
        _check_lets(part.lets, set().union(*part.context.reads.values()), part.context)
    libraries = tuple(part.context.document for part in harness.others)
    reads = {path: lets for part in harness.parts for path, lets in part.context.reads.items()}
    included = {p: text for part in harness.parts for p, text in part.context.included.items()}
    warnings, code = warnings_of(harness), code_digests(harness.child("action"), plan, folder)
    return Harness(
        document, folder, plan, tests, invariants, reads, warnings, libraries, included, code
    )


def warnings_of(harness: Fields) -> tuple[Diagnostic, ...]:
    """Raises `InvalidHarnessError` if there are errors too."""
    found = tuple(problem for part in harness.parts for problem in part.context.report.diagnostics)
    if any(part.context.report.errors for part in harness.parts):
        raise InvalidHarnessError(found)
    return found


def _lower(harness: Fields, folder: Path) -> Plan:
    action, memory_block, planning = map(harness.child, ("action", "memory", "planning"))
    sources, agent = read_sources(action, folder), _agent(harness.child("agent"))
    harness.context.edited = edited_texts(harness, folder)
    tools = lower_tools(action, sources)
    harness.context.task_tools = action.get("task_tools")
    memory = lower_memory(memory_block, harness.name)
    scripts = {block.name: read_script(block, folder) for block in action.children("script")}
    skills = {block.name: read_skill(block, folder) for block in action.children("skill")}
    descriptions = {name: description for name, (description, _) in skills.items()}
    script_specs = (spec for _, spec in scripts.values())
    builtins = lower_builtin_tools(harness, memory, script_specs, descriptions, tools)
    review_tool = next((name for name, tool in builtins.items() if tool.kind == "review"), "")
    program = Program(
        **{key: planning.get(key) for key in ("strategy", "reflections", "on_repeat", "repeats")},
        parallel=action.get("parallel"),
        window=lower_window(memory_block.child("context")),
        scripts={name: code for name, (code, _) in scripts.items()},
        plugins={block.name: read_plugin(block, folder) for block in action.children("plugin")},
    )
    prompts = harness.children("prompt")
    return Plan(
        name=harness.name,
        is_library=harness.context.is_library,
        sections=tuple(Section(text=p.text(folder), when=p.get("when")) for p in prompts),
        program=program,
        replan=planning.get("replan"),
        done=planning.get("done"),
        sources={name: found.source for name, found in sources.items() if found},
        tools=tools,
        task_tools=action.get("task_tools"),
        aids=builtins,
        skills={name: text for name, (_, text) in skills.items()},
        subagents={block.name: _subagent(block) for block in action.children("subagent")},
        output=_output(action),
        examples=tuple(lower_examples(memory_block)),
        shots=memory_block.get("shots"),
        memory=memory,
        rules=lower_rules(harness, tools, review_tool, memory.states),
        redactions=tuple(lower_redactions(harness.child("guardrails"))),
        budget=_budget(harness),
        sandbox=_sandbox(harness.child("sandbox"), agent, folder),
        agent=agent,
        model=_model(harness.child("model")),
        shadow_guards=lower_shadow_guards(harness, tools),
        abstains_per_request=harness.child("abstention").get("ends") == "request",
        copies_arguments=action.get("copy_arguments"),
    )


def _model(block: Fields) -> ModelSettings:
    if re.match("python:.*:", block.get("name") or ""):
        block.error("name", "type", "a harness cannot name a Python object; pass it as --model")
    return ModelSettings(**block.all())


def _subagent(block: Fields) -> Subagent:
    given = block.all()
    prompt, tools = given["prompt"] or Formula(Constant("")), frozenset(given["tools"] or ())
    return Subagent(prompt=prompt, tools=tools, strategy=given["strategy"], turns=given["turns"])


def _output(action: Fields) -> JsonObject | None:
    schema: JsonObject | None = action.get("output")
    if schema is not None and (problem := schema_problem(schema)):
        action.error("output", "schema", f"`output` is not a usable JSON Schema: {problem}")
    return schema


def _agent(block: Fields) -> OutsideAgentSpec | None:
    if block.has("command") and not block.get("command"):
        block.error("command", "type", 'a command needs a program, as in ["python3", "agent.py"]')
    return OutsideAgentSpec(**block.all()) if block.exists else None


def _sandbox(sandbox: Fields, agent: OutsideAgentSpec | None, folder: Path) -> SandboxSpec:
    given = sandbox.all()
    if agent:
        given |= {name: most for name, most in OUTSIDE_LIMITS.items() if not sandbox.has(name)}
        named = filter(partial(_is_file_in, folder), agent.command)
        given |= {"always": True, "has_shell": True, "files": (*given["files"], *named)}
    limits = SandboxSpec(**given)
    for file in limits.files:
        if file != "." and not stays_inside(file):
            sandbox.error("files", "type", f"{file} is outside the harness's folder")
    for program in limits.programs:
        if "/" in program:
            sandbox.error("programs", "type", f"`{program}` must be a bare name, like git")
    for package in limits.packages:
        if not _is_requirement(package):
            sandbox.error("packages", "type", f"`{package}` must be like pydantic or numpy>=2")
    return limits


def _is_file_in(folder: Path, word: str) -> bool:
    return stays_inside(word) and os.path.isfile(folder / word)  # noqa: PTH113 (never raises)


def _is_requirement(text: str) -> bool:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return Requirement(text).url is None
    except InvalidRequirement:
        return False


def _budget(harness: Fields) -> Budget:
    budget, model = harness.child("budget"), harness.child("model")
    priced = model.has("input_price") and model.has("output_price")
    if budget.has("cost") and not priced and not harness.context.is_library:
        help = "give `input_price` and `output_price` in `model`"
        budget.error("cost", "no-prices", "a cost budget cannot be enforced without prices", help)
    return Budget(**budget.all())


def _check_lets(lets: Lets, used: set[TreePath], context: FieldContext) -> None:
    for statement in lets.block.body:
        path = (*lets.path, statement.name)
        if isinstance(statement, Block):
            _check_lets(Lets(statement, path, lets), used, context)
        elif isinstance(statement, Let):
            check_shadowing(statement, lets, context.report)
            if path not in used and context.is_main and not context.report.errors:
                message = f"nothing reads `{statement.name}`"
                context.report.warn(statement.name_span, "unused", message)
