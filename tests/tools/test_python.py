import asyncio
from pathlib import Path

from hdsl.api.sources import lock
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
    assert asyncio.run(lock(document(TEXT), Path())) == {"s": ["fetch"]}
    assert harness().warnings == ()
    trace = play(harness(), call("fetch", method="GET"), call("fetch", method="GRAB"))
    assert (trace.calls[0].result, trace.calls[1].rule) == ("GET", "invalid-arguments")
    Path("t.py").write_text(TOOLS + "# changed")
    assert [warning.code for warning in build(TEXT, Path()).warnings] == ["stale-lock"]
