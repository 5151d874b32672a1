"""What an agent is offered each turn, and what the host lets it send to the model."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from hdsl.core.frames import AskModel, Turn
from hdsl.core.notation import format_signature
from hdsl.core.types import Example, Message, ToolCall, ToolSpec
from hdsl.events import Called, Permitted, UserSpoke
from hdsl.gate.policy import DONE
from hdsl.lang.expr.scope import Scope
from hdsl.lang.plan import BuiltinKind
from hdsl.memory.procedure import is_in
from hdsl.memory.retrieval import retriever_of
from hdsl.models.copying import copying
from hdsl.models.model import Choices, ModelRequest, with_section
from hdsl.runtime.episode import EpisodeState

_ROOMY = 4096
"""A cap that only the budget sets is sent below this, since servers refuse caps that are large."""
_FOR_SUBAGENTS: tuple[BuiltinKind, ...] = ("abstain", "load_skill", "review")


@dataclass
class AgentState:
    """What the host keeps of the built-in agent, or of one of its subagents."""

    subagent: str | None = None
    turns: int = 0
    overflowed: bool = False
    latest: tuple[ModelRequest, Message] | None = None
    """The request and the reply that its calls come from."""
    first_sections: tuple[str, ...] | None = None
    late_sections: tuple[str, ...] = ()
    """Those of the latest turn that the first lacked."""


def next_turn(episode: EpisodeState, caller: AgentState) -> Turn:
    episode.session.next_turn()
    texts = (episode.mask.authored(text).strip() for text in _sections(episode, caller))
    sections = tuple(filter(None, texts))
    if caller.first_sections is None:
        caller.first_sections = sections
    caller.late_sections = tuple(text for text in sections if text not in caller.first_sections)
    return Turn(sections, tuple(offer(episode, caller)))


def offer(episode: EpisodeState, caller: AgentState) -> dict[str, ToolSpec]:
    plan, done = episode.plan, episode.policy.is_done(episode.history)
    tools = [] if done else episode.policy.offered(episode.history)
    specs = {tool.name: tool.spec for tool in tools if may_call(episode, caller, tool.name)}
    aids = (aid for aid in plan.aids.values() if not done or aid.kind in ("abstain", "note"))
    return specs | {a.spec.name: a.spec for a in aids if may_call(episode, caller, a.spec.name)}


def may_call(episode: EpisodeState, caller: AgentState, name: str) -> bool:
    """Whether a tool or an aid is this agent's. The gate still has its say."""
    aid = episode.plan.aids.get(name)
    if caller.subagent:
        own = episode.plan.subagents[caller.subagent].tools
        return aid.kind in _FOR_SUBAGENTS if aid else name in own
    has_user = episode.setup.callbacks.user is not None or episode.setup.resume_log.playing
    return not aid or aid.kind != "ask_user" or has_user


def model_request(
    asked: AskModel, episode: EpisodeState, caller: AgentState, *, constrained: bool
) -> ModelRequest:
    """The agent picks messages and names tools. The host supplies everything else."""
    plan, policy, history = episode.plan, episode.policy, episode.session.next_turn()
    tools = tuple(spec for name, spec in offer(episode, caller).items() if name in asked.tools)
    cap, temperature, effort = reply_cap(episode), plan.model.temperature, plan.model.effort
    request = partial(ModelRequest, temperature=temperature, max_tokens=cap, effort=effort)
    if asked.purpose != "act":
        return request(_with_signatures(asked.messages, tools))
    examples = () if caller.subagent else tuple(nearest_examples(episode))
    acting = partial(request, asked.messages, tools=tools, examples=examples)
    if not constrained:
        return acting(late_sections=caller.late_sections)
    stuck = _stuck_on(episode)
    names = (tool.name for tool in tools if tool.name not in stuck)
    viable = tuple(name for name in names if policy.may_allow(history, name))
    if caller.subagent:
        return acting(choices=Choices(viable, True))
    if any(s.enforce and s.end == "answer" and is_in(s, history) for s in plan.memory.states):
        viable = ()
    may_speak = episode.setup.callbacks.user is not None or policy.may_allow(history, None)
    choices = Choices(viable, may_speak or not viable, plan.output)
    if plan.copies_arguments:
        choices = copying(choices, episode.masked_history)
    return acting(choices=choices)


def reply_cap(episode: EpisodeState) -> int | None:
    cap, room = episode.plan.model.max_tokens, episode.session.spent.reply_room()
    return room if room is not None and room < (cap or _ROOMY) else cap


def _stuck_on(episode: EpisodeState) -> set[str]:
    """The tools whose calls were denied, with nothing new since, though they had been made before.

    A small model would go on asking for those until its turns ran out."""
    asked, stuck = list[ToolCall](), set[str]()
    for event in episode.session.events:
        if isinstance(event, Called) and event.verdict == "denied":
            if ToolCall(event.tool, event.args) in asked:
                stuck.add(event.tool)
        elif isinstance(event, Called | UserSpoke | Permitted):
            stuck = set()
        if isinstance(event, Called):
            asked.append(ToolCall(event.tool, event.args))
    return stuck


def _sections(episode: EpisodeState, caller: AgentState) -> Iterator[str]:
    """Conditions read masked data too, or the choice of sections could spell a secret out."""
    plan, scope = episode.plan, Scope(episode.masked_history)
    if caller.subagent:
        yield plan.subagents[caller.subagent].prompt.text(scope)
        if episode.policy.is_done(episode.history):
            yield DONE
        return
    for section in plan.sections:
        if not section.when or section.when.truth(scope) is True:
            yield section.text.text(scope)
    if plan.output is not None:
        yield f"Your final answer is JSON alone, which fits this schema: {json.dumps(plan.output)}"
    yield from episode.memory.sections(scope.history)
    if episode.policy.is_done(episode.history):
        yield DONE


def nearest_examples(episode: EpisodeState) -> Iterator[Example]:
    """Examples and then worked repairs. The closest of each goes last, next to the request."""
    plan, mask, nearest = episode.plan, episode.mask, list[Example]()
    if plan.memory.repairs:
        nearest += episode.memory.worked_repairs(episode.masked_history)
    if plan.examples:
        retriever = retriever_of(tuple(example.request for example in plan.examples))
        request = next(iter(episode.masked_history.user_messages), "")
        nearest += (plan.examples[n] for n in retriever.nearest(request, plan.shots))
    for example in reversed(nearest):
        steps = tuple(ToolCall(step.tool, mask.value(step.args)) for step in example.steps)
        yield Example(mask.authored(example.request), steps, mask.authored(example.answer))


def _with_signatures(
    messages: tuple[Message, ...], tools: tuple[ToolSpec, ...]
) -> tuple[Message, ...]:
    if not tools:
        return messages
    lines = ["The tools that you will have:", *map(format_signature, tools)]
    return with_section(messages, "\n".join(lines))
