"""Turns an agent's request into the one that the model gets."""

from collections.abc import Callable, Iterator

from hdsl.core.json import Json, JsonObject
from hdsl.core.notation import format_call
from hdsl.core.tool_schema import wire_name
from hdsl.gate.policy import after_call_names
from hdsl.lang.expr.scope import Scope
from hdsl.lang.plan import BuiltinTool, Plan
from hdsl.models.formats.common import examples_section
from hdsl.models.model import ModelRequest
from hdsl.proxy.conversations import OpenConversation
from hdsl.proxy.formats.protocol import WireFormat
from hdsl.proxy.masking import masked_request
from hdsl.proxy.recognition import Recognised, split_tag
from hdsl.runtime.prompting import AgentState, nearest_examples, next_turn

_LARGEST_ADDED_CAP = 4096
"""A cap that only the budget sets is sent below this, since servers refuse caps that are large."""
_ID_FIELDS = ("id", "call_id", "tool_call_id", "tool_use_id")


def answered_here(plan: Plan) -> dict[str, BuiltinTool]:
    """The harness's own tools that need no agent, and so can join anyone's."""
    return {name: aid for name, aid in plan.aids.items() if aid.kind in ("review", "load_skill")}


def as_the_model_knows_it(wire: WireFormat, body: JsonObject, known: Recognised) -> JsonObject:
    """With the server's own ids, and with the rounds that the agent never saw put back.

    Without those, the model would forget a denial at once, and ask for the same call again."""
    items = body[wire.messages_field]
    for item in items:
        _untag(item, known.tags)
    for entry, delivery in reversed(known.replies):
        hidden = delivery.hidden
        if hidden and (hidden["api"], hidden["calls"]) == (wire.path, len(entry.message.calls)):
            items = [*items[: entry.start], *wire.joined(hidden["items"], items[entry.end :])]
    if wire.previous_field and known.previous and (hidden := known.previous.hidden):
        body, items = body | {wire.previous_field: hidden["id"]}, [*hidden["items"], *items]
        if hidden["id"] is None:  # The proxy gave that reply, and the server has none before it.
            del body[wire.previous_field]
    return body | {wire.messages_field: items}


def _untag(item: JsonObject, tags: set[str]) -> None:
    parts = item.get("tool_calls") or item.get("content")
    for holder in (item, *(parts if isinstance(parts, list) else ())):
        for field in _ID_FIELDS if isinstance(holder, dict) else ():
            if isinstance(id := holder.get(field), str) and (split := split_tag(id))[1] in tags:
                holder[field] = split[0]


def for_the_model(
    wire: WireFormat,
    asked: JsonObject,
    conversation: OpenConversation,
    on_undeclared: Callable[[str], None],
    *,
    examples: bool,
) -> JsonObject:
    """Call it inside a step. `on_undeclared` is told of each tool that the harness lacks."""
    episode = conversation.episode
    observe(conversation)
    turn = next_turn(episode, AgentState())
    body = dict(masked_request(asked, episode.mask))
    if prompt := "\n\n".join([*turn.sections, *_further_sections(conversation, examples)]):
        wire.add_prompt(body, prompt)
    if body.get("tools"):
        _offer(wire, body, conversation, set(turn.tools), on_undeclared)
    if not episode.policy.is_shadow and (room := episode.session.spent.reply_room()) is not None:
        _cap(wire, body, max(room, wire.least_cap(body)))
    return body


def cap_of(wire: WireFormat, body: JsonObject) -> int | None:
    return next((body[name] for name in wire.cap_fields if isinstance(body.get(name), int)), None)


def observe(conversation: OpenConversation) -> None:
    """From the history, so that any proxy gives the same guidance."""
    episode = conversation.episode
    if episode.plan.memory.belief.mode != "always" and not episode.plan.memory.repairs:
        return
    history = episode.masked_history
    for call in history.attempts(episode.plan.tools, {}):
        if call.certain and call.index not in conversation.observed:
            conversation.observed.add(call.index)
            episode.memory.observe(Scope(history, after_call_names(call)))


def _further_sections(conversation: OpenConversation, has_examples: bool) -> Iterator[str]:
    episode = conversation.episode
    if has_examples and (examples := tuple(nearest_examples(episode))):
        yield examples_section(ModelRequest((), examples=examples))
    if episode.review and (calls := episode.masked_history.attempts(episode.plan.tools, {})):
        lines = (f"[observation {c.index}] {format_call(c.tool, c.args)}" for c in calls)
        yield "\n".join(["A review cites the results of these calls by their numbers:", *lines])


def _offer(
    wire: WireFormat,
    body: JsonObject,
    conversation: OpenConversation,
    on_offer: set[str],
    on_undeclared: Callable[[str], None],
) -> None:
    plan, is_shadow = conversation.episode.plan, conversation.episode.policy.is_shadow
    declared, aids = {wire_name(name): name for name in plan.tools}, answered_here(plan)
    kept = set[str]()

    def keeps(name: str) -> bool:
        tool = name if name in plan.tools else declared.get(name)
        if tool is None:
            on_undeclared(name)
        if name not in aids and (is_shadow or tool in on_offer):
            kept.add(name)
        return name in kept

    own = [wire.tool(aid.spec) for name, aid in aids.items() if name in on_offer]
    body["tools"] = [*wire.keep_tools(body["tools"], keeps), *own]
    if not body["tools"]:
        for field in ("tools", "tool_choice", "parallel_tool_calls"):
            body.pop(field, None)
    elif not kept.issuperset(_names_in(body.get("tool_choice"))):
        del body["tool_choice"]  # The server would refuse a choice that is not on offer.


def _names_in(choice: Json) -> Iterator[str]:
    if isinstance(choice, dict) and isinstance(choice.get("name"), str):
        yield choice["name"]
    elif isinstance(choice, dict | list):
        for part in choice.values() if isinstance(choice, dict) else choice:
            yield from _names_in(part)


def _cap(wire: WireFormat, body: JsonObject, room: int) -> None:
    if room < (cap_of(wire, body) or _LARGEST_ADDED_CAP):
        given = [name for name in wire.cap_fields if body.get(name)]
        body |= dict.fromkeys(given or wire.cap_fields[:1], room)
