import pytest

import hdsl

TOOLS = """
from agents import RunContextWrapper, function_tool
from pydantic_ai import RunContext

@function_tool
def look(ctx: RunContextWrapper[dict], account: str): ...
def pay(ctx: "RunContext[dict]", account: str, amount: int): ...
"""


@pytest.fixture
def gate(tmp_path):
    def make(body="", pay="", **options):
        (tmp_path / "tools.py").write_text(TOOLS)
        (tmp_path / "h.hdsl").write_text(
            'hdsl 1; harness h { action { source s { python: "tools.py" }; '
            f"tool look {{ effect: read }}; tool pay {{ effect: write; {pay} }} }}; {body} }}"
        )
        return hdsl.Gate("h.hdsl", **options)

    return make
