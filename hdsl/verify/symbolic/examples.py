"""Turns a search's solution into a conversation, as best it can. The real gate then checks it."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any

from hdsl.core.errors import NOWHERE
from hdsl.core.json import Json, JsonObject, to_text
from hdsl.core.json_schema import sole_form
from hdsl.core.types import ToolCall
from hdsl.lang.compiler.test_blocks import TestCase, TestStep
from hdsl.lang.expr.values import Unknown, Value, is_number
from hdsl.lang.plan import Plan
from hdsl.verify.symbolic.automata import TextTest
from hdsl.verify.symbolic.example_texts import agreement, example_text, text_that_passes
from hdsl.verify.symbolic.solver import Solution
from hdsl.verify.symbolic.texts import PartTest, is_modelled, is_text_function
from hdsl.verify.symbolic.z3_terms import SolvedValue

_PLAIN: JsonObject = {"boolean": False, "null": None}
_DEEPEST, _LONGEST = 12, 100_000
_LAST_TEXT = "\U0010ffff"


def example(solution: Solution, plan: Plan, events: int) -> TestCase | None:
    try:
        return _ExampleBuilder(solution, plan).conversation(events)
    except (RecursionError, OverflowError):  # Something in it holds itself, or is too large.
        return None


class _ExampleBuilder:
    def __init__(self, solution: Solution, plan: Plan) -> None:
        self._plan, self._solution, self._texts = plan, solution, dict(solution.texts)
        self._tables: defaultdict[Hashable, dict[Any, dict[Any, Any]]] = defaultdict(dict)
        """By function, by its first argument, and by its others."""
        for term, value in solution.values.items():
            if term.op == "apply":
                first, *others = [solution.values[arg] for arg in term.args] or [None]
                self._tables[term.value].setdefault(first, {})[tuple(others)] = value
        self._begun: set[Fraction] = set()

    def conversation(self, events: int) -> TestCase:
        steps = [step for event in range(events) for step in self._steps(event)]
        context = self._json(self._get("context", None), {"type": "object"}, {})
        return TestCase("", int(self._get("now", None) or 0), context, tuple(steps))

    def _get(self, function: Hashable, first: Any) -> Any:
        return self._all(function, first).get(())

    def _all(self, function: Hashable, first: Any) -> dict[Any, Any]:
        return self._tables[function].get(first, {})

    def _steps(self, event: int) -> Iterator[TestStep]:
        said = [
            self._json(x, {}, {}) for (x,), is_said in self._all("says", event).items() if is_said
        ]
        mentions = " ".join(
            to_text(value) for value in said if is_number(value) or isinstance(value, str)
        )
        step, place = TestStep("", NOWHERE), self._get("text", event)
        text = "" if place is None else self._text(place)
        if self._get("is call", event) and self._plan.tools:
            step = self._call(event, mentions, text)
        elif self._get("is user's", event) is False:
            output = self._get("output", event)
            if self._plan.output is not None or (output and output.kind != "unknown"):
                schema = self._plan.output or {}
                text = to_text([self._json(output, schema, schema)])[1:-1]
            step = replace(step, answer=text or ("" if place is not None else "Done."))
        elif mentions and place is not None and not self._can_add(place, f" {mentions}"):
            yield replace(step, user=mentions)
            step = replace(step, user=text)
        else:
            step = replace(step, user=" ".join(filter(None, (text, mentions))))
        yield from [step] * int(self._get("times", event) or 1)

    def _can_add(self, place: Fraction, more: str) -> bool:
        wanted = self._wanted(place)
        is_constant = place in self._solution.texts
        return not is_constant and agreement(self._text(place) + more, wanted) == len(wanted)

    def _call(self, event: int, mentions: str, error: str) -> TestStep:
        name = self._texts.get(self._get("tool", event), "")
        tool = self._plan.tools.get(name) or next(iter(self._plan.tools.values()))
        args = self._json(
            self._get("args", event), {"type": "object"} | tool.parameters, tool.parameters
        )
        permits = (rest for table in self._tables["reviewed"].values() for rest in table.items())
        is_reviewed = any(about[-1] == event and permit.payload for about, permit in permits)
        share = self._get("agreement", event)
        step = TestStep("", NOWHERE, ToolCall(tool.name, args), reviewed=is_reviewed)
        asked = (rest for table in self._tables["judge"].values() for rest in table.items())
        answers = (
            said.payload for about, said in asked if about[-1] == event and said.kind == "boolean"
        )
        step = replace(
            step, judged=next(answers, None), agreement=1 if share is None else float(share)
        )
        if self._get("has failed", event):
            return replace(step, error=error or "It failed.")
        given = self._get("result", event)
        result = None if given is None else self._json(given, {}, {})
        if mentions and (result is None or isinstance(result, dict)):
            result = {**(result or {}), "note": mentions}
            vouched = (x for (x,), does in self._all("vouches", event).items() if does)
            if tool.trusted and (values := [self._json(x, {}, {}) for x in vouched]):
                result[tool.trusted[0]] = values
        return replace(step, result=result)

    def _json(
        self, value: SolvedValue | None, schema: Json, root: JsonObject, depth: int = 0
    ) -> Json:
        """With whatever else the schema requires. None is a value that no rule reads."""
        if depth > _DEEPEST:
            raise RecursionError
        form = sole_form(schema, root)
        kind = value.kind if value and value.kind != "unknown" else None
        if kind == "object" or (not kind and form.get("type") == "object"):
            known = {
                key: v for (key,), v in self._all("field", value).items() if v.kind != "unknown"
            }
            options = form.get("oneOf") or form.get("anyOf") or [{}]
            required = [*_required(form), *_required(options[0])]
            fields = dict.fromkeys(required) | {self._text(key): v for key, v in known.items()}
            schemas = form.get("properties", {})
            return {k: self._json(v, schemas.get(k), root, depth + 1) for k, v in fields.items()}
        if kind == "list" or (not kind and form.get("type") == "array"):
            return self._list(value, form, root, depth)
        if not value or not kind:
            return _sample(form)
        if kind == "text":
            return self._text(value.payload)
        if kind == "integer":
            return int(value.payload)
        return float(value.payload) if kind == "float" else value.payload

    def _list(
        self, value: SolvedValue | None, form: JsonObject, root: JsonObject, depth: int
    ) -> Json:
        size, items = self._get("size", value), list[Json]()
        if (size := form.get("minItems", 0) if size is None else int(size)) > _LONGEST:
            raise OverflowError
        for index in range(size):
            item = self._all("item", value).get((index,))
            if item is None and form.get("uniqueItems"):
                items.append(_sample(sole_form(form.get("items"), root), index))
                continue
            is_repeat = items and item is None
            items.append(
                items[-1] if is_repeat else self._json(item, form.get("items"), root, depth + 1)
            )
        return items

    def _text(self, place: Fraction) -> str:
        if place not in self._texts:
            if place in self._begun:
                raise RecursionError
            self._begun.add(place)
            wanted, between = self._wanted(place), None
            if wanted.get("characters", 0) > _LONGEST:
                raise OverflowError
            if self._solution.is_ordered:
                below = (text for other, text in self._texts.items() if other < place)
                above = (text for other, text in self._texts.items() if other > place)
                between = max(below, default=""), min(above, default=_LAST_TEXT)
            taken = {"", *self._texts.values()}
            self._texts[place] = example_text(wanted, f"x{len(self._begun)}", taken, between)
            if (lowered := self._get("lower", place)) is not None:
                self._texts.setdefault(lowered, self._texts[place].lower())
        return self._texts[place]

    def _wanted(self, place: Fraction) -> dict[Hashable, Value]:
        wanted: dict[Hashable, Value] = {}
        for function in filter(is_text_function, list(self._tables)):
            result = self._get(function, place)
            if isinstance(result, bool):
                wanted[function] = result
            elif function == "characters" and result is not None:
                wanted[function] = int(result)
            elif isinstance(result, Fraction) and result != place:
                if function != "lower" or result in self._texts:
                    wanted[function] = self._text(result)
            elif isinstance(result, SolvedValue) and result != ("text", place):
                is_unknown = result.kind == "unknown"
                wanted[function] = Unknown("") if is_unknown else self._json(result, {}, {})
        for where in PartTest:
            for (part,), is_there in self._all(where, place).items():
                if part != place and is_modelled(pattern := where.pattern(self._text(part))):
                    wanted[TextTest(pattern)] = is_there
        return wanted


def _required(schema: Json) -> list[str]:
    required = schema.get("required") if isinstance(schema, dict) else None
    return required if isinstance(required, list) else []


def _sample(form: JsonObject, number: int = 0) -> Json:
    """A value that is likely to fit, and another for each `number`."""
    if options := form.get("enum") or ([form["const"]] if "const" in form else []):
        return options[number % len(options)]
    if form.get("type") in ("integer", "number"):
        bound = {word: value for word, value in form.items() if is_number(value)}
        least = bound.get("minimum", bound.get("exclusiveMinimum", -math.inf) + 1)
        step = bound.get("multipleOf", 1)
        return min(
            (math.ceil(max(1, least) / step) + number) * step, bound.get("maximum", math.inf)
        )
    if isinstance(pattern := form.get("pattern"), str) and is_modelled(pattern):
        return text_that_passes({TextTest(pattern): True}).ljust(form.get("minLength", 0), "x")
    return _PLAIN.get(str(form.get("type")), "x" * (form.get("minLength", 1) + number))
