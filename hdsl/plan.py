"""The compiled form of a harness: all that is needed to run it, and no syntax."""

import hashlib
from typing import Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from hdsl.expr.evaluator import Formula
from hdsl.syntax.expressions import from_data, to_data
from hdsl.syntax.tree import TreePath
from hdsl.wire.data import Json, JsonObject
from hdsl.wire.messages import Code, Example, Reason, ToolSpec

Effect = Literal["read", "write", "irreversible"]
EFFECTS: tuple[Effect, ...] = get_args(Effect)
"""From the weakest to the strongest."""

Moment = Literal["message", "offer", "before", "after", "answer"]
"""When a rule is judged. An `offer` rule both hides its tool and denies calls to it."""


def _formula(value: Json) -> Formula:
    return value if isinstance(value, Formula) else Formula(from_data(value))


Expression = Annotated[
    Formula, PlainValidator(_formula), PlainSerializer(lambda f: to_data(f.expr))
]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Section(Part):
    text: Expression
    when: Expression | None = None


class Tool(Part):
    name: str
    source: str
    description: str
    parameters: JsonObject
    effect: Effect
    external: bool = False
    simulate: Expression | None = None

    @property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self.parameters)

    @property
    def writes(self) -> bool:
        return self.effect != "read"


class Source(Part):
    name: str
    file: str
    """As the harness names it."""
    digest: str
    code: Code | None
    """None for a source that only describes its tools."""


class Rule(Part):
    """The one form of guards, answer checks, limits, availability and abstention rules.

    An `abstain` rule fires if `when` is true. Any other objects unless `when` is false or
    `require` is true.
    """

    name: str
    path: TreePath
    moment: Moment
    action: Literal["deny", "ask", "abstain"]
    tools: frozenset[str] = frozenset()
    effects: frozenset[Effect] = frozenset()
    when: Expression | None = None
    require: Expression | None = None
    reason: Reason | None = None
    say: Expression | None = None

    def covers(self, tool: Tool) -> bool:
        return tool.name in self.tools or tool.effect in self.effects


class Budget(Part):
    turns: int
    tokens: int | None
    calls: int | None
    writes: int | None
    time: float | None


class Limits(Part):
    memory: int
    processes: int
    cpus: float
    disk: int
    tool_time: float


class ModelSettings(Part):
    name: str | None
    temperature: float | None
    max_tokens: int | None


class Plan(Part):
    version: Literal[1] = 1
    name: str
    sections: tuple[Section, ...]
    strategy: Literal["react"]
    sources: dict[str, Source]
    tools: dict[str, Tool]
    task_tools: bool
    examples: tuple[Example, ...]
    shots: int
    rules: tuple[Rule, ...]
    budget: Budget
    sandbox: Limits
    model: ModelSettings


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
