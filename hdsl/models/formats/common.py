"""What the ways of talking to a server have in common."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from hdsl.core.json import Json, JsonObject, to_text
from hdsl.core.notation import format_example
from hdsl.core.tool_schema import wire_name
from hdsl.core.types import Message, RawToolCall
from hdsl.core.usage import TokenUsage, read_usage
from hdsl.events import Completion
from hdsl.models.formats.streams import ReplyStream
from hdsl.models.model import ModelRequest

_EXAMPLES = (
    "These solved requests show how the work is done. None of them is part of this conversation."
)
CHARACTERS_PER_TOKEN = 4
"""For an estimate, where no server has counted."""

MALFORMED = (LookupError, TypeError, AttributeError, ValueError)
"""What reading JSON of the wrong shape raises."""


@dataclass(frozen=True)
class ApiFormat:
    """One HTTP API for models: its path, how to write a request and how to read a reply."""

    path: str
    write: Callable[[ModelRequest], JsonObject]
    read: Callable[[JsonObject, ModelRequest], Completion]
    """Raises one of `MALFORMED` for what is no reply."""
    stream: Callable[[], ReplyStream]
    words_so_far: Callable[[str], str] = str
    """The part of a reply's beginning that is surely for the user."""


def read_call(
    id: Json, function: JsonObject, request: ModelRequest, echo: JsonObject
) -> RawToolCall:
    name = str(function.get("name") or "")
    tool = next((tool.name for tool in request.tools if wire_name(tool.name) == name), name)
    return RawToolCall(str(id or ""), tool, arguments_of(function.get("arguments")), echo)


def arguments_of(written: Json) -> str:
    """Servers give them as text, as an object, or not at all."""
    return "" if written is None else to_text(written)


def split_prompt(request: ModelRequest) -> tuple[str, str]:
    """The part of the system prompt that has stayed the same since the first turn, and the rest."""
    steady = "".join(f"{m.text}\n\n" for m in request.messages if m.role == "system")
    steady, late = f"\n\n{steady}", list[str]()
    for section in request.late_sections:
        if (paragraph := f"\n\n{section}\n\n") in steady:  # A plugin may have changed it.
            steady = steady.replace(paragraph, "\n\n", 1)
            late.append(section)
    return steady[2:-2], "\n\n".join(late)


def examples_section(request: ModelRequest) -> str:
    """They go in the system prompt, or a model could take them for things that it did."""
    if not request.examples:
        return ""
    return "\n\n".join([_EXAMPLES, *map(format_example, request.examples)])


def with_whole_prompt(request: ModelRequest, *further: str) -> tuple[Message, ...]:
    """The messages, after one system prompt in which whatever changes from turn to turn is last."""
    if not (request.examples or request.late_sections or further):
        return request.messages
    steady, late = split_prompt(request)
    prompt = "\n\n".join(filter(None, [steady, examples_section(request), *further, late]))
    return (Message("system", prompt), *(m for m in request.messages if m.role != "system"))


def completion(
    message: Message, request: ModelRequest, reported: Json, *, cut_off: bool, refused: bool
) -> Completion:
    """`reported` is the server's `usage`."""
    usage = read_usage(reported)
    if estimated := not usage.total:
        sizes = (len(json.dumps(each, default=vars)) for each in (request, message))
        usage = TokenUsage(*(size // CHARACTERS_PER_TOKEN for size in sizes))
    # Some servers report a reply that hit the cap as complete.
    at_cap = not estimated and request.max_tokens is not None and usage.output >= request.max_tokens
    truncated = cut_off or at_cap
    return Completion.of(message, usage, estimated=estimated, truncated=truncated, refused=refused)
