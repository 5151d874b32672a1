"""What the agent is offered each turn, and what the host lets it send to the model."""

from functools import lru_cache

from hdsl.expr.history import History
from hdsl.expr.scope import Scope
from hdsl.gate.gate import Gate
from hdsl.memory.retrieval import Retriever
from hdsl.models.model import Choices, ModelRequest
from hdsl.wire.messages import ABSTAIN, AskModel, ToolSpec, Turn

_ROOMY = 4096
"""A cap that only the budget sets is sent below this, since servers refuse caps that are large."""

_retriever = lru_cache(maxsize=64)(Retriever)


def next_turn(gate: Gate, history: History) -> Turn:
    plan, scope = gate.plan, Scope(history)
    shown = (s for s in plan.sections if not s.when or s.when.truth(scope) is True)
    sections = tuple(filter(None, (section.text.text(scope).strip() for section in shown)))
    retriever = _retriever(tuple(example.request for example in plan.examples))
    nearest = retriever.nearest(history.user_messages[0], plan.shots)
    # The closest example goes last, next to the request.
    return Turn(sections, _offer(gate, history), tuple(plan.examples[n] for n in reversed(nearest)))


def model_request(
    asked: AskModel, gate: Gate, history: History, room: int | None, *, constrained: bool
) -> ModelRequest:
    """The agent picks messages and names tools. The host supplies everything else."""
    tools = tuple(tool for tool in _offer(gate, history) if tool.name in asked.tools)
    cap = gate.plan.model.max_tokens
    if room is not None and room < (cap or _ROOMY):
        cap = room
    choices = None
    if constrained:
        viable = tuple(tool.name for tool in tools if gate.may_allow(history, tool.name))
        choices = Choices(viable, gate.may_allow(history, None))
    return ModelRequest(
        asked.messages, tools, asked.examples, gate.plan.model.temperature, cap, choices
    )


def _offer(gate: Gate, history: History) -> tuple[ToolSpec, ...]:
    return (*(tool.spec for tool in gate.offered(history)), ABSTAIN)
