"""A model's own way to write a tool call, learnt from how its chat template renders one."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from hdsl.core.json import Json, JsonObject
from hdsl.models.local.grammar import JSON, ValueSyntax, either, literal, members, text_without
from hdsl.models.local.template import ASKED, SAID, ChatTemplate, ChatTemplateError

MARK = re.compile(r"<[^<>\s]+>|\[[A-Z_]+\]")
"""What may be a special token."""
_CALL_ENDS = ("<|call|>", "<|tool_response>", "<|eom_id|>")
_QUOTE = '<|"|>'
_NAME, _ID = "qname", "call00000"
_STRINGS = {"qa": "Qfirst", "qb": "Qsecond"}
_MIXED = {"qa": "Some words", "qb": 7, "qc": [1, "two"]}


class BareKeySyntax(ValueSyntax):
    """Gemma 4's values: keys are bare, and a token of its own stands around a string."""

    prefix, comma = "bare-", ","
    string_rule = f"{literal(_QUOTE)} {text_without(_QUOTE)} {literal(_QUOTE)}"
    key_rule = '[a-zA-Z0-9_]+ ":"'

    def key(self, name: str) -> str:
        return f"{name}:"

    def write(self, value: Json) -> str:
        if isinstance(value, dict):
            return "{" + ",".join(f"{k}:{self.write(v)}" for k, v in value.items()) + "}"
        if isinstance(value, list):
            return f"[{','.join(map(self.write, value))}]"
        return f"{_QUOTE}{value}{_QUOTE}" if isinstance(value, str) else json.dumps(value)

    def as_json(self, text: str) -> str:
        return "".join(
            json.dumps(part) if n % 2 else re.sub(r"(?<=[{,])([^{}\[\],:]+):", r'"\1":', part)
            for n, part in enumerate(text.split(_QUOTE))
        )


@dataclass(frozen=True)
class ObjectArguments:
    """Arguments as one object, between two fixed texts."""

    before: str
    after: str
    syntax: ValueSyntax

    def write(self, args: JsonObject) -> str:
        return self.before + self.syntax.write(args) + self.after

    def read(self, text: str, schema: JsonObject) -> Json:
        return json.loads(self.syntax.as_json(_between(text, self.before, self.after)))

    def rule(self, schema: JsonObject) -> str:
        return f"{literal(self.before)} {self.syntax.object_rule(schema)} {literal(self.after)}"


@dataclass(frozen=True)
class TaggedArguments:
    """Each argument between tags, with a string as it is and any other value as JSON."""

    before: str
    equals: str
    comma: str
    after: str
    empty: str
    syntax: ValueSyntax = JSON

    def write(self, args: JsonObject) -> str:
        given = (name + self.equals + _bare(value) for name, value in args.items())
        return self.before + self.comma.join(given) + self.after if args else self.empty

    def read(self, text: str, schema: JsonObject) -> Json:
        if text == self.empty:
            return {}
        pairs = _between(text, self.before, self.after).split(self.comma)
        given, types = dict(p.split(self.equals, 1) for p in pairs), schema.get("properties", {})
        return {name: _typed(value, types.get(name)) for name, value in given.items()}

    def rule(self, schema: JsonObject) -> str:
        given = members(schema, lambda name: name + self.equals, self._value_rule, self.comma)
        if not given:
            return either([literal(self.empty)])
        before, after = literal(self.before), literal(self.after)
        if schema.get("required"):
            return either([f"{before} {given} {after}"])
        return either([f"{before} {given.removesuffix('?')} {after}", literal(self.empty)])

    def _value_rule(self, schema: Json) -> str:
        if isinstance(schema, dict) and "enum" in schema:
            return either(literal(_bare(option)) for option in schema["enum"])
        if _kinds(schema) & {"string", None}:
            closing = MARK.search(self.comma)
            return text_without(closing[0] if closing else self.comma)
        return JSON.rule(schema)


@dataclass(frozen=True)
class ToolFormat:
    """A call is `head`, the tool's name, its arguments, and `end`, which stops the model."""

    head: str
    arguments: ObjectArguments | TaggedArguments
    end: str
    gap: str | None = None
    """What parts words from a call that follows them. None if a call stands alone."""

    @property
    def opening(self) -> str:
        """The start of a call, by which it is told from words."""
        mark = MARK.match(head := self.head.lstrip())
        return mark[0] if mark else head[:2]

    @property
    def marks(self) -> list[str]:
        return MARK.findall(self.write(_NAME, _MIXED))

    def write(self, name: str, args: JsonObject) -> str:
        return self.head + name + self.arguments.write(args)

    def rule(self, name: str, schema: JsonObject) -> str:
        return f"{literal(self.head + name)} {self.arguments.rule(schema)}"

    def read(self, text: str, schemas: dict[str, JsonObject]) -> tuple[str, JsonObject]:
        """Raises `ValueError` for what is not a whole call to one of these tools."""
        for name, schema in schemas.items():
            with suppress(ValueError):
                rest = _between(text.strip(), self.head.lstrip() + name, "")
                if isinstance(args := self.arguments.read(rest, schema), dict):
                    return name, args
        raise ValueError("not a call")


def find_tool_format(template: ChatTemplate) -> ToolFormat | None:
    """None unless the template shows tools and results, and writes calls just as we then would."""
    with suppress(ChatTemplateError, ValueError):
        result = {"role": "tool", "content": SAID, "tool_call_id": _ID, "name": _NAME}
        shown = template.prompt([*ASKED, _calling(_MIXED), result], _tools())
        if "Qpurpose" not in shown or SAID not in shown:
            return None
        text, end = _rendered(template, _MIXED)
        head = text.partition(_NAME)[0]
        for arguments in _candidates(template):
            found = ToolFormat(head, arguments, end)
            if head.strip() and found.write(_NAME, _MIXED) == text:
                return replace(found, gap=_gap(template, head))
    return None


def _gap(template: ChatTemplate, head: str) -> str | None:
    if template.lead.strip() or not MARK.match(head.lstrip()):
        return None
    spoken = template.continuation(_calling({}) | {"content": SAID}, _tools()) or ""
    found = re.search(rf"{SAID}(\s*?){re.escape(head)}", spoken)
    return found[1] if found else ""


def _candidates(template: ChatTemplate) -> Iterator[ObjectArguments | TaggedArguments]:
    text = _rendered(template, _STRINGS)[0].partition(_NAME)[2]
    for syntax in (JSON, BareKeySyntax()):
        before, found, after = text.partition(syntax.write(_STRINGS))
        if found:
            yield ObjectArguments(before, after, syntax)
    before, equals, comma, _, after = re.split("qa|Qfirst|qb|Qsecond", text)
    empty = _rendered(template, {})[0].partition(_NAME)[2]
    yield TaggedArguments(before, equals, comma, after, empty)


def _rendered(template: ChatTemplate, args: JsonObject) -> tuple[str, str]:
    """A call, and the token that ends it."""
    text = (template.continuation(_calling(args), _tools()) or "").rstrip()
    end = next(filter(text.endswith, (*_CALL_ENDS, template.end)), template.end)
    return text.removesuffix(end).rstrip(), end


def _calling(args: JsonObject) -> JsonObject:
    call = {"id": _ID, "type": "function", "function": {"name": _NAME, "arguments": args}}
    return {"role": "assistant", "content": "", "tool_calls": [call]}


def _tools() -> list[JsonObject]:
    schema = {"type": "object", "properties": {"qa": {"type": "string", "description": ""}}}
    function = {"name": _NAME, "description": "Qpurpose", "parameters": schema}
    return [{"type": "function", "function": function}]


def _between(text: str, before: str, after: str) -> str:
    if not (text.startswith(before) and text.endswith(after)):
        raise ValueError("not a call")
    return text.removeprefix(before).removesuffix(after)


def _bare(value: Json) -> str:
    return value if isinstance(value, str) else JSON.write(value)


def _kinds(schema: Json) -> set[str | None]:
    """None stands for any."""
    if not isinstance(schema, dict):
        return {None}
    if alternatives := schema.get("anyOf") or schema.get("oneOf"):
        return {kind for each in alternatives for kind in _kinds(each)}
    return set(kind) if isinstance(kind := schema.get("type"), list) else {kind}


def _typed(text: str, schema: Json) -> Json:
    """Only the schema tells the string 7 from the number."""
    kinds = _kinds(schema)
    if isinstance(schema, dict) and text in schema.get("enum", ()):
        return text
    if kinds <= {"string", "null"}:
        return None if text == "null" and "null" in kinds else text
    try:
        return json.loads(text)
    except ValueError:
        return text
