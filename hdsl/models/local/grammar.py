"""Compiles tools to a GBNF grammar, under which a model can write only a well-formed call."""

import re
from collections.abc import Callable, Iterable

from hdsl.core.json import Json, JsonObject
from hdsl.core.notation import format_value
from hdsl.core.types import ToolSpec

_SCALARS = r"""
integer ::= "-"? ("0" | [1-9] [0-9]{0,14})
number ::= integer ("." [0-9]{1,8})?
boolean ::= "true" | "false"
null ::= "null"
"""
_KINDS = ("string", "integer", "number", "boolean", "null", "object")
_NESTING = re.compile(r"^(?:\w+-)?(?:array|object|value) ::= .*\n", re.MULTILINE)


class ValueSyntax:
    """How a model writes values: as JSON, unless a subclass says otherwise."""

    prefix = ""
    """Of its rules' names."""
    comma = ", "
    string_rule = r'''"\"" ([^"\\\x00-\x1f] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* "\""'''
    key_rule = 'string ": "'

    def key(self, name: str) -> str:
        return f"{format_value(name)}: "

    def write(self, value: Json) -> str:
        return format_value(value)

    def as_json(self, text: str) -> str:
        return text

    def grammar(self, root: str) -> str:
        return f"root ::= {root}\n{JSON.rules()}{self.rules() if self.prefix else ''}"

    def rules(self) -> str:
        own, comma, value = self.prefix, literal(self.comma), f"{self.prefix}value"
        pair = f"{self.key_rule} {value}"
        return (
            f"{own}string ::= {self.string_rule}"
            + ("\n" if own else _SCALARS)
            + f'{own}array ::= "[" ({value} ({comma} {value})*)? "]"\n'
            f'{own}object ::= "{{" ({pair} ({comma} {pair})*)? "}}"\n'
            f"{value} ::= {own}string | number | boolean | null | {own}array | {own}object\n"
        )

    def rule(self, schema: Json) -> str:
        if not isinstance(schema, dict):
            return f"{self.prefix}value"
        if "enum" in schema or "const" in schema:
            options = schema.get("enum", [schema.get("const")])
            return either(literal(self.write(option)) for option in options)
        if alternatives := schema.get("anyOf") or schema.get("oneOf"):
            return either(map(self.rule, alternatives))
        kind = schema.get("type")
        if isinstance(kind, list):
            return either(self.rule(schema | {"type": one}) for one in kind)
        if kind == "array":
            item = self.rule(schema.get("items"))
            return f'("[" ({item} ({literal(self.comma)} {item})*)? "]")'
        if kind == "object" and schema.get("properties"):
            return self.object_rule(schema)
        name = str(kind) if kind in _KINDS else "value"
        return self.prefix + name if name in ("string", "object", "value") else name

    def object_rule(self, schema: JsonObject) -> str:
        return f'("{{" {members(schema, self.key, self.rule, self.comma)} "}}")'


JSON = ValueSyntax()


def call_grammar(tools: Iterable[ToolSpec]) -> str:
    return JSON.grammar(" | ".join(map(_call, tools)))


def _call(tool: ToolSpec) -> str:
    arguments = members(tool.parameters, lambda name: f"{name}=", JSON.rule, JSON.comma)
    return f'{literal(tool.name + "(")} {arguments} ")"'


def members(
    schema: JsonObject, label: Callable[[str], str], rule: Callable[[Json], str], comma: str
) -> str:
    """The required ones in order, and then any of the optional ones in order."""
    rules = {
        name: f"{literal(label(name))} {rule(inner)}"
        for name, inner in schema.get("properties", {}).items()
    }
    required = [rules.pop(name) for name in list(rules) if name in schema.get("required", ())]
    optional, between = list(rules.values()), literal(comma)

    def followed(first: str, rest: list[str]) -> str:
        return " ".join([first, *(f"({between} {member})?" for member in rest)])

    if required or not optional:
        return followed(f" {between} ".join(required), optional)
    return either(followed(first, optional[n + 1 :]) for n, first in enumerate(optional)) + "?"


def literal(text: str) -> str:
    return '"' + re.sub(r'["\\\x00-\x1f]', lambda match: f"\\x{ord(match[0]):02x}", text) + '"'


def either(options: Iterable[str]) -> str:
    return f"({' | '.join(options)})"


def text_without(mark: str) -> str:
    """For a mark whose first character does not come again in it."""
    first, starts = _other_than(mark[0]), [mark[:n] for n in range(1, len(mark))]
    if not starts:
        return f"{first}*"
    begun = either(map(literal, starts))
    broken = (f"{literal(start)} {_other_than(mark[0] + mark[len(start)])}" for start in starts)
    return f"({first} | {begun}* {either(broken)})* {begun}*"


def text_not_starting(mark: str) -> str:
    starts = (f"{literal(mark[:n])} {_other_than(mark[n])}" for n in range(1, len(mark)))
    return f"{either([_other_than(mark[0]), *starts])} {text_without(chr(0))}"


def _other_than(characters: str) -> str:
    codes = map(ord, characters)
    return "[^" + "".join(f"\\x{n:02x}" if n < 128 else chr(n) for n in codes) + "]"


def without_recursion(grammar: str, depth: int = 6) -> str:
    """Values that no schema describes nest only so deep, which makes the language regular."""
    nesting, levels = "".join(_NESTING.findall(grammar)), []
    for level in range(depth):
        own, inner = "-in" * level, "-in" * (level + 1)
        rules = re.sub(r"\b(array|object|value(?= ::=))", rf"\1{own}", nesting)
        levels.append(re.sub(r"\bvalue\b(?!-| ::=)", f"value{inner}", rules))
    deepest = (
        f"{own}value{'-in' * depth} ::= {own}string | number | boolean | null\n"
        for own in re.findall(r"^(\S*)value ::=", nesting, re.MULTILINE)
    )
    return "".join([_NESTING.sub("", grammar), *levels, *deepest])
