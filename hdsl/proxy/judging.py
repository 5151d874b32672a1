"""What the gate says to one reply of the model: its words, and each of its calls."""

import secrets
from dataclasses import dataclass, field, replace

from hdsl.core.frames import ToolResult
from hdsl.core.json import to_text
from hdsl.core.types import Message, RawToolCall, ToolCall
from hdsl.events import Approval
from hdsl.gate.arguments import as_dispatched, read_arguments
from hdsl.gate.outcomes import EpisodeOver, explanation
from hdsl.gate.permits import review
from hdsl.lang.expr.scope import Scope
from hdsl.lang.plan import BuiltinTool
from hdsl.proxy.conversations import OpenConversation
from hdsl.proxy.formats.protocol import FREE_TEXT, AnsweredCall
from hdsl.proxy.intake import read_call
from hdsl.proxy.outgoing import answered_here
from hdsl.proxy.recognition import new_tag, tagged
from hdsl.runtime.external import ExternalEpisode, attempted_write

_NOBODY = "Nobody here can approve it."


@dataclass
class JudgedCalls:
    """The calls of one reply, sorted into those for the agent and those for the model."""

    tag: str = field(default_factory=new_tag)
    echoed: list[RawToolCall] = field(default_factory=list)
    """Each as the model is shown it again."""
    released: list[RawToolCall | None] = field(default_factory=list)
    """Each as the agent gets it, if it does."""
    answered: list[AnsweredCall] = field(default_factory=list)
    """The others, with what the model is told."""


def judge_calls(conversation: OpenConversation, reply: Message) -> JudgedCalls:
    """One after another, so that each counts against the next. Call it inside a step."""
    episode, judged = conversation.episode, JudgedCalls()
    aids = answered_here(episode.plan)
    for written in _with_distinct_ids(reply.calls):
        call = read_call(episode, written)
        # Some servers fail every later request once a history holds arguments that are not JSON.
        is_readable = isinstance(call.args, dict) and written.arguments.strip()
        judged.echoed.append(written if is_readable else replace(written, arguments="{}"))
        if aid := aids.get(written.tool):
            outcome: RawToolCall | ToolResult = _answer(episode, aid, written.arguments)
        else:
            outcome = _judge(
                conversation, replace(written, id=tagged(written.id, judged.tag)), call
            )
        if isinstance(outcome, ToolResult):
            judged.answered.append((written, outcome))
        judged.released.append(outcome if isinstance(outcome, RawToolCall) else None)
    return judged


def _with_distinct_ids(calls: tuple[RawToolCall, ...]) -> list[RawToolCall]:
    distinct: dict[str, RawToolCall] = {}
    for call in calls:
        id = call.id if call.id and call.id not in distinct else f"call_{secrets.token_hex(8)}"
        distinct[id] = replace(call, id=id)
    return list(distinct.values())


def _judge(
    conversation: OpenConversation, written: RawToolCall, call: ToolCall
) -> RawToolCall | ToolResult:
    episode = conversation.episode
    decision = episode.check(written.id, call)
    if decision.verdict == "ask":
        refusal = Approval(**vars(call), granted=False, guards=decision.rules)
        decision = episode.answer_question(written.id, refusal)
        decision = replace(decision, say=f"{decision.say} {_NOBODY}")
    if effect := attempted_write(episode, call, decision):
        conversation.record.add_effect(effect)
    if episode.policy.is_shadow:
        return written
    if decision.verdict != "allow":
        return episode.denial(decision) if decision.rules else ToolResult(error=decision.say)
    if written.echo == FREE_TEXT:
        return written
    # Written anew, so that no parser can find in the text what the gate did not, like a second key.
    args = as_dispatched(call.args, episode.tool(call.tool))
    return replace(written, arguments=to_text(args))


def _answer(episode: ExternalEpisode, aid: BuiltinTool, arguments: str) -> ToolResult:
    args = read_arguments(arguments, aid.spec.parameters)
    try:
        with episode.step():
            episode.refuse_if_over()
            given = episode.builtin_arguments(aid.spec, args)
            if aid.kind == "review":
                result = ToolResult(review(episode.session, **given))
            else:
                skill = episode.plan.skills[given["name"]]
                result = ToolResult(skill.text(Scope(episode.masked_history)))
    except ValueError as error:
        result = ToolResult(error=str(error))
    except EpisodeOver as over:
        return ToolResult(error=explanation(over.ending))
    return episode.record_builtin(aid.spec.name, args, result)
