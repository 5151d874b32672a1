"""Every block and field, described once. The checker, authority, edits and reference read this."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Literal

from hdsl.plan import EFFECTS
from hdsl.syntax.tree import Block, Document, Field, TreePath
from hdsl.wire.data import Json
from hdsl.wire.messages import REASONS


class Shape(Enum):
    """What a field holds. The first three are evaluated in each episode; the rest are fixed."""

    CONDITION = "condition"
    MESSAGE = "text or f-string"
    VALUE = "expression"
    TEXT = "text"
    FILE = "file path"
    FLAG = "true or false"
    COUNT = "whole number"
    NUMBER = "number"
    DURATION = "duration"
    SIZE = "size"
    CHOICE = "choice"
    CHOICES = "choice or list"
    TOOLS = "tool or list"
    SOURCE = "source"
    STEPS = "list of calls"


@dataclass(frozen=True)
class FieldSpec:
    name: str
    shape: Shape
    doc: str
    default: Json = None
    required: bool = False
    choices: tuple[str, ...] = ()
    least: float = 0
    sees: tuple[str, ...] = ()
    """The variables it has beyond those of the history."""
    evolvable: bool = True
    tighter: Literal["lower"] | None = None


@dataclass(frozen=True)
class BlockSpec:
    kind: str
    doc: str
    holds: tuple["FieldSpec | BlockSpec", ...]
    named: bool = False
    evolvable: bool = True
    one_of: tuple[str, ...] = ()
    """Exactly one of these fields must be given."""
    at_most_one_of: tuple[str, ...] = ()

    @cached_property
    def fields(self) -> dict[str, FieldSpec]:
        return {spec.name: spec for spec in self.holds if isinstance(spec, FieldSpec)}

    @cached_property
    def blocks(self) -> dict[str, "BlockSpec"]:
        return {spec.kind: spec for spec in self.holds if isinstance(spec, BlockSpec)}

    def descendants(self) -> Iterable["BlockSpec"]:
        for spec in self.blocks.values():
            yield spec
            yield from spec.descendants()


def _ceiling(
    name: str, shape: Shape, doc: str, default: Json = None, least: float = 0
) -> FieldSpec:
    return FieldSpec(name, shape, doc, default, least=least, tighter="lower")


_CALL = ("args", "tool")
_OUTCOME = (*_CALL, "result", "error")
_KB, _MB = 1 << 10, 1 << 20

PROMPT = BlockSpec(
    "prompt",
    "A section of the system prompt. Sections join in file order.",
    (
        FieldSpec("text", Shape.MESSAGE, "The section, evaluated each turn"),
        FieldSpec("file", Shape.FILE, "A file that holds the section", evolvable=False),
        FieldSpec("when", Shape.CONDITION, "The section is shown only while this is true"),
    ),
    named=True,
    one_of=("text", "file"),
)
PLANNING = BlockSpec(
    "planning",
    "How the agent works.",
    (
        FieldSpec(
            "strategy",
            Shape.CHOICE,
            "Ask the model, make its calls, repeat",
            "react",
            choices=("react",),
        ),
    ),
)
SOURCE = BlockSpec(
    "source",
    "Where tools come from.",
    (
        FieldSpec("python", Shape.FILE, "A module whose functions are the tools"),
        FieldSpec(
            "schema", Shape.FILE, "An OpenAI tool list; its tools can be gated and simulated"
        ),
    ),
    named=True,
    evolvable=False,
    one_of=("python", "schema"),
)
TOOL = BlockSpec(
    "tool",
    "Lets the agent call one tool of a source.",
    (
        FieldSpec(
            "effect",
            Shape.CHOICE,
            "What a call does to the world",
            required=True,
            choices=EFFECTS,
            evolvable=False,
        ),
        FieldSpec(
            "external",
            Shape.FLAG,
            "It touches the real world, so it never runs in a sandbox",
            False,
            evolvable=False,
        ),
        FieldSpec(
            "simulate",
            Shape.VALUE,
            "The result of an external tool in a sandbox",
            sees=(*_CALL, "state"),
            evolvable=False,
        ),
        FieldSpec("guidance", Shape.TEXT, "Added to the tool's description"),
        _ceiling("limit", Shape.COUNT, "Calls past this many, failed ones included, are denied"),
        FieldSpec(
            "available", Shape.CONDITION, "The tool is hidden and denied unless this is true"
        ),
        FieldSpec("from", Shape.SOURCE, "Which source, if several have the tool", evolvable=False),
    ),
    named=True,
)
ACTION = BlockSpec(
    "action",
    "What the agent can do.",
    (
        FieldSpec(
            "task_tools", Shape.FLAG, "A task may bring tools of its own", False, evolvable=False
        ),
        SOURCE,
        TOOL,
    ),
)
EXAMPLE = BlockSpec(
    "example",
    "A solved request, shown to the model when a new one resembles it.",
    (
        FieldSpec("request", Shape.TEXT, "What the user asked", required=True),
        FieldSpec("calls", Shape.STEPS, 'The calls that solved it, like `[find(id="A1")]`', ()),
        FieldSpec("answer", Shape.TEXT, "The final answer", "Done."),
    ),
    named=True,
)
MEMORY = BlockSpec(
    "memory",
    "What the agent is reminded of.",
    (
        FieldSpec("shots", Shape.COUNT, "How many of the most similar examples are shown", 2),
        EXAMPLE,
    ),
)
GUARD = BlockSpec(
    "guard",
    "A condition on calls.",
    (
        FieldSpec("on", Shape.TOOLS, "The tools it guards"),
        FieldSpec(
            "effect", Shape.CHOICES, "Guards every tool with such an effect", choices=EFFECTS
        ),
        FieldSpec(
            "when", Shape.CONDITION, "The guard is skipped only if this is false", sees=_CALL
        ),
        FieldSpec(
            "require",
            Shape.CONDITION,
            "The call runs only if this is true",
            required=True,
            sees=_CALL,
        ),
        FieldSpec(
            "otherwise",
            Shape.CHOICE,
            "Deny the call, or ask a person",
            "deny",
            choices=("deny", "ask"),
        ),
        FieldSpec("say", Shape.MESSAGE, "What the agent is told", sees=_CALL),
    ),
    named=True,
    one_of=("on", "effect"),
)
ANSWER = BlockSpec(
    "answer",
    "A condition on the final answer.",
    (
        FieldSpec(
            "when", Shape.CONDITION, "The check is skipped only if this is false", sees=("answer",)
        ),
        FieldSpec(
            "require",
            Shape.CONDITION,
            "The answer stands only if this is true",
            required=True,
            sees=("answer",),
        ),
        FieldSpec("say", Shape.MESSAGE, "What the agent is told", sees=("answer",)),
    ),
    named=True,
)
RULE = BlockSpec(
    "rule",
    "Ends the episode as `abstained`. With neither `after` nor `before`, it is judged on each "
    "user message.",
    (
        FieldSpec("after", Shape.TOOLS, "Judged after each call to these, failed ones too"),
        FieldSpec("before", Shape.TOOLS, "Judged before each call to these, ahead of guards"),
        FieldSpec(
            "when", Shape.CONDITION, "It fires only if this is true", required=True, sees=_OUTCOME
        ),
        FieldSpec("reason", Shape.CHOICE, "Why the agent stops", required=True, choices=REASONS),
        FieldSpec("say", Shape.MESSAGE, "What the user is told", sees=_OUTCOME),
    ),
    named=True,
    at_most_one_of=("after", "before"),
)
BUDGET = BlockSpec(
    "budget",
    "What one episode may spend. Going past any of it stops the episode.",
    (
        _ceiling("turns", Shape.COUNT, "Model calls", 30),
        _ceiling("tokens", Shape.COUNT, "Input and output tokens, over all turns"),
        _ceiling("calls", Shape.COUNT, "Dispatched tool calls"),
        _ceiling("writes", Shape.COUNT, "Dispatched calls that are not reads"),
        _ceiling("time", Shape.DURATION, "Elapsed time"),
    ),
)
SANDBOX = BlockSpec(
    "sandbox",
    "Limits on the agent's sandbox and on the world's, each.",
    (
        _ceiling("memory", Shape.SIZE, "Memory", 512 * _MB, least=32 * _MB),
        _ceiling("processes", Shape.COUNT, "Processes and threads", 64, least=1),
        _ceiling("cpus", Shape.NUMBER, "Processor cores", 1, least=0.1),
        _ceiling("disk", Shape.SIZE, "Scratch space", 64 * _MB, least=64 * _KB),
        _ceiling(
            "tool_time", Shape.DURATION, "One tool call, in a sandbox or not", 300, least=0.01
        ),
    ),
    evolvable=False,
)
MODEL = BlockSpec(
    "model",
    "Default model settings. Only those given are sent.",
    (
        FieldSpec("name", Shape.TEXT, "The model, unless `--model` names another"),
        FieldSpec("temperature", Shape.NUMBER, "Sampling temperature"),
        FieldSpec("max_tokens", Shape.COUNT, "The longest reply", least=1),
    ),
    evolvable=False,
)
HARNESS = BlockSpec(
    "harness",
    "An agent and its gate.",
    (
        PROMPT,
        PLANNING,
        ACTION,
        MEMORY,
        BlockSpec("guardrails", "What the agent may not do.", (GUARD, ANSWER)),
        BlockSpec("abstention", "When the agent must give up.", (RULE,)),
        BUDGET,
        SANDBOX,
        MODEL,
    ),
    named=True,
)

RESERVED = {"library": "libraries", "use": "libraries", "mcp": "MCP sources", "url": "MCP sources"}
"""Words of the language that this release cannot compile, and what they would stand for."""


def specs_along(document: Document, path: TreePath) -> list[BlockSpec | FieldSpec]:
    """What describes each statement on the way down `path`, in a document that compiles."""
    specs: list[BlockSpec | FieldSpec] = []
    holder = HARNESS
    for depth, name in enumerate(path, 1):
        node = document.find(path[:depth])
        if isinstance(node, Block):
            specs.append(holder := holder.blocks[node.kind])
        elif isinstance(node, Field):
            specs.append(holder.fields[name])
    return specs
