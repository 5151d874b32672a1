import asyncio
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from hdsl.api.project import lock_sources
from hdsl.core.python.functions import load_module
from hdsl.gate.arguments import Validator
from tests.support.harnesses import build, document
from tests.support.scripted import call, play, verdicts

MODELS = """
import enum
from dataclasses import dataclass
from pydantic import BaseModel, Field

class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"

@dataclass
class Address:
    city: str
    floor: int = 0

class Line(BaseModel):
    sku: str = Field(description="Which item")
    count: int = Field(1, ge=1)
"""
TOOLS = """
from __future__ import annotations
import datetime, http
from parcel_models import Address, Line, Speed

async def ship(
    lines: list[Line], to: Address, speed: Speed | None = None, on: datetime.date | None = None
):
    return [lines[0].count, to.floor, speed and speed.name, on and on.year]

def fetch(method: http.HTTPMethod):
    return method.name
"""
TEXT = """hdsl 1; harness h {
  action { source s { python: "t.py" }; tool ship { effect: write }; tool fetch { effect: read } }
  guardrails { guard g { on: ship; require: args.to.city != "Nowhere" } }
}"""


def harness():
    Path("parcel_models.py").write_text(MODELS)
    Path("t.py").write_text(TOOLS)
    return build(TEXT, Path())


def test_nested_typed_arguments_are_read_statically_and_built():
    order = {"lines": [{"sku": "a"}], "to": {"city": "Oslo"}}
    trace = play(
        harness(),
        call("ship", **order, speed="fast", on="2030-01-02"),
        call("ship", **order | {"to": '{"city": "Oslo", "floor": 2}'}, speed=None),
        call("ship", **order, speed="warp"),
        call("ship", **order | {"lines": [{"sku": "a", "count": 0}]}),
        call("ship", **order | {"to": {"city": "Nowhere"}}),
    )
    assert [made.result for made in trace.calls[:2]] == [[1, 0, "FAST", 2030], [1, 2, None, None]]
    assert verdicts(trace)[2:] == ["invalid-arguments", "invalid-arguments", "g"]


def test_a_hint_that_cannot_be_read_comes_from_the_lock():
    assert [warning.code for warning in harness().warnings] == ["unread-hint"]
    assert asyncio.run(lock_sources(document(TEXT), Path())) == {"s": ["fetch"]}
    assert harness().warnings == ()
    trace = play(harness(), call("fetch", method="GET"), call("fetch", method="GRAB"))
    assert (trace.calls[0].result, trace.calls[1].rule) == ("GET", "invalid-arguments")
    Path("t.py").write_text(TOOLS + "# changed")
    assert [warning.code for warning in build(TEXT, Path()).warnings] == ["stale-lock"]


def one_tool(folder, code, rest=""):
    folder.mkdir(exist_ok=True)
    (folder / "t.py").write_text(code)
    action = 'action { source s { python: "t.py" }; tool f { effect: read } }'
    return build(f"hdsl 1; harness h {{ {action}; {rest} }}", folder)


def test_two_sources_keep_their_own_siblings(tmp_path):
    for name in "aba":
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "sibling_db.py").write_text(f"NAME = {name!r}")
        harness = one_tool(tmp_path / name, "import sibling_db\ndef f(): return sibling_db.NAME")
        assert play(harness, call("f")).calls[0].result == name


def test_an_odd_result_keeps_its_structure(tmp_path):
    code = """import datetime
def f(sizes: dict[int, str]):
    loop = []
    loop.append(loop)
    yield {datetime.date(2030, 1, 2): float("nan"), "loop": loop, "keys": list(sizes)}
"""
    [made] = play(one_tool(tmp_path, code), call("f", sizes={"1": "a"})).calls
    assert made.result == [{"2030-01-02": None, "loop": ["…"], "keys": [1]}]


def test_a_model_with_an_alias_is_left_to_pydantic():
    def line(built):
        return built.plan.tools["ship"].parameters["properties"]["lines"]["items"]

    assert line(harness())["required"] == ["sku"]
    Path("parcel_models.py").write_text(MODELS.replace("description=", "alias="))
    assert line(build(TEXT, Path())) == {}


def test_classes_that_inherit_from_each_other_are_read():
    Path("tools.py").write_text("class A(B): ...\nclass B(A): ...\ndef f(state: A): ...\n")
    text = 'hdsl 1; harness h { action { source s { python: "tools.py" } } }'
    assert build(text, Path()).plan.sources["s"].code


HINTS = """
from typing import Annotated, NotRequired, Optional, Required
from pydantic import BaseModel, Field
from typing_extensions import TypedDict
MOST = 2
class Form(%s):
    x: %s
def f(form: Form): ...
"""
VALUES = [None, 0, 3, "", "a", "abc", [], ["a"], ["a"] * 3, {}, {"a": 1, "b": 2, "c": 3}]


@pytest.mark.filterwarnings("ignore:`max_items` is deprecated")
@pytest.mark.parametrize(
    ("bases", "field"),
    [
        ("TypedDict, total=False", "int"),
        ("TypedDict, total=False", "Required[int]"),
        ("TypedDict, total=False", "'Required[int]'"),
        ("TypedDict, total=False", "Annotated[Required[int], Field(ge=1)]"),
        ("TypedDict", "'NotRequired[int]'"),
        ("TypedDict", "Annotated[NotRequired[int], Field(ge=1)]"),
        ("BaseModel", "Optional[list[str]] = Field(max_length=2)"),
        ("BaseModel", "list[str] | None = Field(None, min_length=1)"),
        ("BaseModel", "Annotated[list[str] | None, Field(max_length=2)] = None"),
        ("BaseModel", "Annotated[int | None, Field(ge=1)] | str"),
        ("BaseModel", "'Annotated[int, Field(1, le=2)]'"),
        ("BaseModel", "int | None = Field(None, ge=1)"),
        ("BaseModel", "str | None = Field(None, pattern='^a$')"),
        ("BaseModel", "str | list[str] = Field(max_length=2)"),
        ("BaseModel", "dict[str, int] = Field(max_length=2)"),
        ("BaseModel", "list[str] = Field(max_items=2)"),
        ("BaseModel", "int = Field(le=MOST, ge=None)"),
    ],
)
def test_a_field_takes_what_pydantic_takes(tmp_path, bases, field):
    built = one_tool(tmp_path, code := HINTS % (bases, field))
    ours = Validator(built.plan.tools["f"].parameters["properties"]["form"])
    theirs = TypeAdapter(load_module("hinted_form", code, "t.py").Form).validator
    assert built.warnings == ()
    for form in [{}, *({"x": value} for value in VALUES)]:
        assert (ours.problem(form) is None) == theirs.isinstance_python(form), form


@pytest.mark.parametrize("field", ["Field(le=MOST * 2)", "Field(le=EITHER.most)", "EITHER.most"])
def test_a_bound_or_default_that_cannot_be_read_is_warned_of(tmp_path, field):
    code = HINTS % ("BaseModel", f"int = {field}") + "EITHER = A if MOST else B"
    built = one_tool(tmp_path, code)
    assert [warning.code for warning in built.warnings] == ["unread-hint"]
