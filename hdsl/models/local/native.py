"""A conversation as a model with a tool-call format of its own was trained to see it."""

import json
from collections.abc import Iterator

from hdsl.core.json import JsonObject
from hdsl.core.tool_schema import wire_name, write_chat_tool
from hdsl.core.types import Message, RawToolCall
from hdsl.gate.arguments import read_arguments
from hdsl.models.formats.common import with_whole_prompt
from hdsl.models.local.grammar import JSON, either, literal, text_not_starting, text_without
from hdsl.models.local.tool_format import ToolFormat
from hdsl.models.model import Choices, ModelRequest


class NativeTranscript:
    """A request in the model's own terms. A reply is an answer, or one call."""

    def __init__(self, request: ModelRequest, calls: ToolFormat, lead: str) -> None:
        self._request, self._calls, self._lead = request, calls, lead
        self._tools = {wire_name(tool.name): tool for tool in request.tools}
        self._choices = request.choices or Choices(tuple(t.name for t in request.tools), True)

    def messages(self) -> list[JsonObject]:
        return list(self._messages())

    def _messages(self) -> Iterator[JsonObject]:
        """Some templates match a result to its call by an id of nine characters."""
        waiting, count = list[JsonObject](), 0
        for message in with_whole_prompt(self._request):
            data: JsonObject = {"role": message.role, "content": message.text}
            if message.calls:
                made = enumerate(message.calls, count)
                data["tool_calls"] = [_as_template_call(call, n) for n, call in made]
                waiting, count = list(data["tool_calls"]), count + len(message.calls)
            elif message.role == "tool" and waiting:
                call = waiting.pop(0)
                data |= {"tool_call_id": call["id"], "name": call["function"]["name"]}
            yield data

    def tools(self) -> list[JsonObject]:
        return list(map(write_chat_tool, self._request.tools))

    def grammar(self) -> str:
        form, choices = self._calls, self._choices
        allowed = ((name, tool) for name, tool in self._tools.items() if tool.name in choices.tools)
        calls = [form.rule(name, choices.form(tool).parameters) for name, tool in allowed]
        if calls and not choices.answer:
            return form.arguments.syntax.grammar(either(calls))
        lead = f"{literal(self._lead)} " if self._lead else ""
        if choices.output:
            root = either([*calls, lead + JSON.rule(choices.output)])
        elif not self._tools or self._lead.strip():
            root = either([*calls, lead + text_without("\0")])
        elif form.gap is None:
            root = either([*calls, lead + text_not_starting(form.opening)])
        else:
            root = text_without(form.opening) + (f" {either(calls)}?" if calls else "")
        return form.arguments.syntax.grammar(root)

    def read(self, reply: str) -> Message:
        """Raises `ValueError` for a call that was cut off."""
        words, call = self._split(reply)
        if not call:
            return Message("assistant", words.strip())
        try:
            name, args = self._calls.read(call, {n: t.parameters for n, t in self._tools.items()})
        except ValueError:
            if not self._choices.output:
                raise
            json.loads(reply)  # A typed answer may begin as a call does.
            return Message("assistant", reply)
        made = RawToolCall("", self._tools[name].name, json.dumps(args))
        return Message("assistant", words.strip(), (made,))

    def write(self, reply: Message) -> str:
        """The inverse of `read`."""
        if not reply.calls:
            return self._lead + reply.text
        gap = self._calls.gap
        words = reply.text + gap if reply.text and gap is not None else ""
        made = (self._calls.write(wire_name(call.tool), _arguments(call)) for call in reply.calls)
        return words + "\n".join(made)

    def words(self, begun: str) -> str:
        """As much of an unfinished reply as is sure to be for the user."""
        if self._choices.output or self._lead.startswith(begun):
            return ""
        words, opening = self._split(begun)[0], self._calls.opening
        starts = (opening[:n] for n in range(len(opening), -1, -1))
        return words.removesuffix(next(filter(words.endswith, starts))).strip()

    def _split(self, reply: str) -> tuple[str, str]:
        """Its words, and its call."""
        opening = self._calls.opening
        if not self._tools or (self._lead.strip() and reply.startswith(self._lead)):
            return reply.removeprefix(self._lead), ""
        if self._calls.gap is None:
            return ("", reply) if reply.lstrip().startswith(opening) else (reply, "")
        words, found, rest = reply.partition(opening)
        return words, found + rest


def _as_template_call(call: RawToolCall, number: int) -> JsonObject:
    function = {"name": wire_name(call.tool), "arguments": _arguments(call)}
    return {"id": f"call{number:05}", "type": "function", "function": function}


def _arguments(call: RawToolCall) -> JsonObject:
    return args if isinstance(args := read_arguments(call.arguments, {}), dict) else {}
