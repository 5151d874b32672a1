"""The compiled form of a harness: all that is needed to run it, and no syntax."""

import json
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, dataclass_transform, get_args

from hdsl.core.digests import digest
from hdsl.core.json import Json, JsonObject
from hdsl.core.json_schema import map_subschemas
from hdsl.core.types import OPTIONAL, Code, Example, Program, Reason, Strategy, ToolSpec
from hdsl.core.usage import Price, TokenUsage
from hdsl.lang.expr.evaluator import Formula
from hdsl.lang.expr.functions import is_consultation, named_tools
from hdsl.lang.syntax.expressions import Call, to_data, walk
from hdsl.lang.syntax.tree import TreePath

Effect = Literal["read", "write", "irreversible"]
EFFECTS: tuple[Effect, ...] = get_args(Effect)
"""From the weakest to the strongest."""

Phase = Literal["message", "offer", "before", "sampled", "after", "answer"]
"""When a rule is judged. An `offer` rule both hides its tool and denies calls to it. A `sampled`
one is judged last before a call, once the model has been asked again."""

Verdict = Literal["allow", "deny", "ask", "abstain", "stop"]
Mode = Literal["off", "always", "on_demand"]
Api = Literal["chat", "responses", "text", "messages"]
AgentKind = Literal["codex", "opencode", "mini"]
BuiltinKind = Literal[
    "abstain",
    "ask_user",
    "load_skill",
    "script",
    "subagent",
    "review",
    "track",
    "commit",
    "recall",
    "note",
]
META_ACTIONS: tuple[BuiltinKind, ...] = ("track", "commit", "recall", "note")
"""The built-in tools through which an agent uses its memory."""


@dataclass_transform(frozen_default=True, kw_only_default=True)
class PlanNode:
    """Makes each subclass a frozen dataclass. Importing pydantic would double `hdsl check`."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)


class Section(PlanNode):
    """A part of the system prompt, shown while `when` holds."""

    text: Formula
    when: Formula | None = None


class Tool(PlanNode):
    """A tool that the agent may call, with its schema and its effect."""

    name: str
    source: str
    description: str
    parameters: JsonObject
    effect: Effect
    external: bool = False
    simulate: Formula | None = None
    retries: int = 0
    backoff: float = 0
    read_only: Formula | None = field(default=None, metadata=OPTIONAL)
    """True of the calls that are reads, whatever `effect` says."""
    trusted: tuple[str, ...] = field(default=(), metadata=OPTIONAL)
    """The keys in its results whose values no outsider can choose freely."""

    @cached_property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self.parameters)

    @property
    def writes(self) -> bool:
        """Whether a call to it may be a write."""
        return self.effect != "read"

    @cached_property
    def has_defaults(self) -> bool:
        """False only if no part of its schema has one."""
        return '"default"' in json.dumps(self.parameters)

    @cached_property
    def as_read(self) -> "Tool":
        """As it is for a call of which `read_only` is true."""
        return replace(self, effect="read", read_only=None)

    @property
    def forms(self) -> tuple["Tool", ...]:
        """The tool with each effect that a call to it may have."""
        return (self, self.as_read) if self.read_only else (self,)

    @property
    def required(self) -> list[str]:
        """The names of the parameters that a call must give."""
        return list(self.parameters.get("required", ()))


class McpServer(PlanNode):
    """An MCP server, by its command or its URL."""

    command: tuple[str, ...]
    url: str | None
    env: tuple[str, ...]
    token: str | None


class RecordedCall(PlanNode):
    """A call that was made for real, and that a probe can replay."""

    tool: str
    args: JsonObject
    result: Json
    error: str | None


class ToolSource(PlanNode):
    """Where tools come from. With neither code nor a server, it only describes them."""

    name: str
    digest: str = ""
    file: str | None = None
    """From the harness's folder."""
    code: Code | None = None
    server: McpServer | None = None
    pins: dict[str, str] = field(default_factory=dict)
    """The fingerprint of each tool that the server had when it was locked."""
    recording: tuple[RecordedCall, ...] = ()
    yaml: bool = field(default=False, metadata=OPTIONAL)
    """Its tools' results are YAML text."""
    failure: Formula | None = field(default=None, metadata=OPTIONAL)
    """True of a result that reports an error."""

    @property
    def kind(self) -> str:
        """The field of its block that says where the tools are."""
        if self.server:
            return "url" if self.server.url else "mcp"
        return "python" if self.code else "schema"

    def root(self, folder: Path) -> Path:
        """Where the paths of its files start, given the harness's folder."""
        depth = self.code.entry.count("/") if self.code else 0
        return (folder / self.file).resolve().parents[depth] if self.file else folder


class BuiltinTool(PlanNode):
    """A tool that the harness itself provides. It reaches the world only through gated calls."""

    kind: BuiltinKind
    spec: ToolSpec


class Subagent(PlanNode):
    """A helper agent that the main one calls as a tool."""

    prompt: Formula
    tools: frozenset[str]
    strategy: Strategy
    turns: int | None


class Fact(PlanNode):
    """How a successful call to one of the `after` tools updates the belief store."""

    after: frozenset[str]
    when: Formula | None
    key: Formula
    value: Formula


class MemoryStoreSpec(PlanNode):
    """The settings that the belief, progress and experience stores share."""

    mode: Mode
    size: int


class Belief(MemoryStoreSpec):
    """The settings of the store of facts about the world."""

    facts: tuple[Fact, ...]


class Experience(MemoryStoreSpec):
    """The settings of the store of lessons that outlast an episode."""

    name: str
    recall: int
    when: Formula | None


class Repair(PlanNode):
    """A known failure, and how to recover from it."""

    name: str
    trigger: str
    failure: str
    recovery: str
    family: str | None
    confidence: float
    example: Example | None = field(default=None, metadata=OPTIONAL)
    """The recovery as worked steps, if it is not in words."""


class State(PlanNode):
    """A situation in an episode, and what the agent should do next in it."""

    name: str
    when: Formula
    moves: tuple[str, ...]
    """The tools to call next, or none if the episode is to end."""
    end: Literal["answer", "abstain"] | None
    advice: Formula
    family: str | None
    enforce: bool
    before: tuple[str, ...] = field(default=(), metadata=OPTIONAL)
    """If there are any, only a call to one of these tools can enter the state."""


class Sop(PlanNode):
    """The standard operating procedure by which `--method living` learns repairs and states."""

    text: str
    learns: tuple[str, ...]
    tools: frozenset[str] | None
    evidence: int
    enforce: bool
    stale: int
    families: dict[str, Formula]


class Memory(PlanNode):
    """All that a harness's `memory` block says about stores, repairs and states."""

    belief: Belief
    progress: MemoryStoreSpec
    experience: Experience
    repairs: tuple[Repair, ...]
    repairs_shown: int
    states: tuple[State, ...]
    states_shown: int
    sop: Sop


class Redaction(PlanNode):
    """Text or fields to mask before a model, script or plugin sees them."""

    path: TreePath
    pattern: str | None
    fields: frozenset[str]
    mask: str


class Rule(PlanNode):
    """The one form of guards, answer checks, limits, availability and abstention rules.

    With `require`, it objects unless that is true or `when` is false. Without, if `when` is true.
    """

    name: str
    path: TreePath
    moment: Phase
    action: Literal["deny", "ask", "abstain"]
    tools: frozenset[str] = frozenset()
    effects: frozenset[Effect] = frozenset()
    when: Formula | None = None
    require: Formula | None = None
    reason: Reason | None = None
    say: Formula | None = None
    samples: int = 0
    temperature: float | None = None

    @property
    def conditions(self) -> list[Formula]:
        """Its `when` and its `require`, where it has them."""
        return [formula for formula in (self.when, self.require) if formula]

    def covers(self, tool: Tool) -> bool:
        return tool.name in self.tools or tool.effect in self.effects

    def may_cover(self, tool: Tool) -> bool:
        """Whether it covers some of the tool's calls."""
        return any(map(self.covers, tool.forms))


class Budget(PlanNode):
    """What one episode may spend. None is no limit."""

    turns: int
    tokens: int | None
    calls: int | None
    writes: int | None
    time: float | None
    cost: float | None


class SandboxSpec(PlanNode):
    """What a sandbox holds, and its resource limits."""

    memory: int
    processes: int
    cpus: float
    disk: int
    tool_time: float
    image: str | None = None
    packages: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    always: bool = False
    has_shell: bool = field(default=False, metadata=OPTIONAL)
    """It runs commands, so one that is made from the host has the usual programs too."""
    folder: str | None = field(default=None, metadata=OPTIONAL)
    """The working folder of a task's image."""
    brings_python: bool = field(default=False, metadata=OPTIONAL)
    """The image has no Python that a guest can use."""
    mounts: tuple[tuple[str, str], ...] = field(default=(), metadata=OPTIONAL)
    """Folders of the host that it may read, each with its place there."""
    is_open: bool = field(default=False, metadata=OPTIONAL)
    """For a grader that may download: it has the network, runs as root, and is used once."""

    @cached_property
    def bare(self) -> "SandboxSpec":
        """The same limits without the tools' packages and files, for the agent's sandbox."""
        return replace(self, packages=(), programs=(), files=(), exclude=(), has_shell=False)


class ModelSettings(PlanNode):
    """The harness's default model, its sampling settings and its prices."""

    name: str | None
    api: Api
    temperature: float | None
    max_tokens: int | None
    effort: str | None
    input_price: float | None
    output_price: float | None
    cached_price: float | None = field(default=None, metadata=OPTIONAL)
    cache_write_price: float | None = field(default=None, metadata=OPTIONAL)

    @cached_property
    def price(self) -> Price | None:
        if self.input_price is None or self.output_price is None:
            return None
        return Price(self.input_price, self.output_price, self.cached_price, self.cache_write_price)

    def cost(self, usage: TokenUsage) -> float | None:
        return self.price.of(usage) if self.price else None


class OutsideAgentSpec(PlanNode):
    """An agent other than hdsl's own: a command, or a ready kind."""

    command: tuple[str, ...]
    kind: AgentKind | None


class Plan(PlanNode):
    """A compiled harness, ready to run."""

    version: Literal[1] = 1
    name: str
    is_library: bool
    sections: tuple[Section, ...]
    program: Program
    replan: Formula | None
    done: Formula | None
    sources: dict[str, ToolSource]
    tools: dict[str, Tool]
    task_tools: bool
    aids: dict[str, BuiltinTool]
    skills: dict[str, Formula]
    subagents: dict[str, Subagent]
    output: JsonObject | None
    examples: tuple[Example, ...]
    shots: int
    memory: Memory
    rules: tuple[Rule, ...]
    redactions: tuple[Redaction, ...]
    budget: Budget
    sandbox: SandboxSpec
    model: ModelSettings
    shadow_guards: tuple[Rule, ...] = field(default=(), metadata=OPTIONAL)
    """Those that say `otherwise: log`. They are no part of `rules`, since they stop nothing."""
    agent: OutsideAgentSpec | None = field(default=None, metadata=OPTIONAL)
    abstains_per_request: bool = field(default=False, metadata=OPTIONAL)
    """After an abstention, the user's next message takes the conversation up again."""
    copies_arguments: bool = field(default=False, metadata=OPTIONAL)

    @property
    def is_open(self) -> bool:
        """Whether its rules may meet other tools than these, or stronger versions of them."""
        return self.task_tools or self.is_library

    def to_json(self) -> str:
        return json.dumps(self, default=_plain, indent=1)

    def identity(self, *, with_sources: bool = True) -> str:
        """What stored runs and adapters know it by. Version 1 had no defaults that were read from
        Python's text, so those are left out."""
        tools = dict(self.tools)
        for name, tool in self.tools.items():
            source = self.sources.get(tool.source)
            if source and source.code and name not in source.pins:
                tools[name] = replace(tool, parameters=_without_defaults(tool.spec).parameters)
        builtins = dict(self.aids)
        for name, builtin in self.aids.items():
            if builtin.kind == "script":
                builtins[name] = replace(builtin, spec=_without_defaults(builtin.spec))
        sources = self.sources if with_sources else {}
        return replace(self, tools=tools, aids=builtins, sources=sources).to_json()

    @staticmethod
    def from_json(text: str) -> "Plan":
        """Raises `ValueError`."""
        from pydantic import TypeAdapter

        return TypeAdapter(Plan).validate_json(text)


def _plain(value: Any) -> Json:
    if isinstance(value, Formula):
        return to_data(value.expr)
    if isinstance(value, frozenset):
        return sorted(value)
    kept = (f.name for f in fields(value) if f.metadata != OPTIONAL or getattr(value, f.name))
    return {name: getattr(value, name) for name in kept}


def _without_defaults(tool: ToolSpec) -> ToolSpec:
    def bare(schema: JsonObject) -> JsonObject:
        return map_subschemas({key: schema[key] for key in schema if key != "default"}, bare)

    return replace(tool, parameters=bare(tool.parameters))


def fingerprint(tool: ToolSpec) -> str:
    return digest(json.dumps(vars(tool), sort_keys=True))


def consultations(rule: Rule) -> list[Call]:
    """Each `lookup` and `judge` in its conditions."""
    nodes = (node for formula in rule.conditions for node in walk(formula.expr))
    return list(filter(is_consultation, nodes))


def consulted(rule: Rule, function: Literal["lookup", "judge"]) -> list[tuple[str, Call]]:
    """The tool of each `lookup` in its conditions, or the question of each `judge`."""
    calls = (call for call in consultations(rule) if call.function == function)
    return [(name, call) for call in calls for name in named_tools(call.arguments[0]) or ()]
