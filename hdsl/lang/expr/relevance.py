"""How well a call matches what the user said, for rules that apply to any tool."""

import math
import re
from collections.abc import Iterator
from decimal import Decimal

from hdsl.core.json import Json, JsonObject
from hdsl.core.types import ToolSpec

_STEM = 5
_WORD = r"[\u2e80-\u9fff]|[A-Z]?[^\W\d_A-Z\u2e80-\u9fff]+|[A-Z]+(?![a-z])"
"""Slow to compile, so that waits for its first use."""
_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?(?:[eE][-+]?\d+)?")
_QUANTITY = re.compile(
    rf"((?<![\w-])-)?({_NUMBER.pattern})(?: ?(%|(?:percent|thousand|million|billion)\b)|(k)\b)?",
    re.IGNORECASE,
)
_EXPONENTS = {"%": -2, "percent": -2, "k": 3, "thousand": 3, "million": 6, "billion": 9}
_UNITS = "zero one two three four five six seven eight nine ten eleven twelve"
_NUMBER_WORDS = {word: n for n, word in enumerate(_UNITS.split())} | {"once": 1, "twice": 2}
_FILLERS = "the and for with from that this given get its their are using based specific specified"


def fit(tool: ToolSpec, said: str) -> float:
    """The mean, over its name, description and parameters, of the share of words that were said."""
    parts = [tool.name, tool.description, " ".join(tool.parameters.get("properties", {}))]
    heard = stems(said)
    shares = [len(words & heard) / len(words) for words in map(stems, parts) if words]
    return sum(shares) / len(shares) if shares else 0


def grounding(tool: ToolSpec, args: JsonObject, said: str) -> float:
    """Flags and choices count as grounded, since nobody spells those."""
    schemas, text = tool.parameters.get("properties", {}), said.casefold()
    numbers = {float(found.replace(",", "")) for found in _NUMBER.findall(said)}

    def is_said(value: Json) -> bool:
        if isinstance(value, str):
            return bool(value.strip()) and value.casefold() in text
        return isinstance(value, bool) or (value is not None and abs(value) in numbers)

    required = tool.parameters.get("required", ())
    free = [name for name in required if "enum" not in _as_object(schemas.get(name))]
    grounded = sum(all(map(is_said, leaves(args.get(name)))) for name in free)
    return grounded / len(free) if free else 1


def numbers_given(tool: ToolSpec, said: str) -> float:
    wanted = required_numbers(tool.parameters)
    return min(1, len(quantities(said)) / wanted) if wanted else 1


def required_numbers(schema: Json) -> int:
    """How many numbers a value of this schema holds at the least. A list counts as one item."""
    schema = _as_object(schema)
    if "enum" in schema:
        return 0
    if schema.get("type") == "array":
        return required_numbers(schema.get("items"))
    fields = _as_object(schema.get("properties"))
    inner = (form for name, form in fields.items() if name in schema.get("required", ()))
    return 1 if schema.get("type") in ("integer", "number") else sum(map(required_numbers, inner))


def quantities(said: str) -> list[list[float]]:
    """Each number in the text, with its readings: "5%" may be 5 or 0.05."""
    found = []
    for sign, digits, word, letter in _QUANTITY.findall(said):
        if math.isfinite(plain := float(sign + digits.replace(",", ""))):
            exponent = _EXPONENTS.get((word or letter).casefold(), 0)
            scaled = float(Decimal(repr(plain)).scaleb(exponent))
            found.append([scaled] if word and exponent > 0 else [scaled, plain])
    words = (word.casefold() for word in re.findall(_WORD, said))
    return found + [[_NUMBER_WORDS[word]] for word in words if word in _NUMBER_WORDS]


def _as_object(schema: Json) -> JsonObject:
    return schema if isinstance(schema, dict) else {}


def stems(text: str) -> set[str]:
    words = (word.casefold() for word in re.findall(_WORD, text))
    kept = (word for word in words if len(word) > 2 or not word.isascii())
    return {word[:_STEM] for word in kept if word not in _FILLERS.split()}


def leaves(value: Json) -> Iterator[Json]:
    if not isinstance(value, dict | list):
        yield value
        return
    for item in value.values() if isinstance(value, dict) else value:
        yield from leaves(item)
