"""Writes a conversation as a `test` block."""

from hdsl.core.json import Json
from hdsl.core.types import ToolCall
from hdsl.lang.compiler.test_blocks import TestCase
from hdsl.lang.expr.functions import iso_time
from hdsl.lang.syntax import expressions as ex
from hdsl.lang.syntax.printer import literal, one_line
from hdsl.lang.syntax.tree import format_name, is_identifier


def as_test_block(name: str, conversation: TestCase) -> str:
    """It passes `hdsl test` for as long as the gate lets that conversation through."""
    given = {
        "now": conversation.now and iso_time(conversation.now),
        "context": conversation.context,
    }
    lines = [_field(key, value) for key, value in given.items() if value]
    for number, step in enumerate(conversation.steps, 1):
        fields = step.fields() | ({"call": step.call} if step.call else {})
        body = "; ".join(_field(key, value) for key, value in fields.items())
        lines.append(f"step s{number} {{ {body} }}")
    return "\n".join([f"test {format_name(name)} {{", *(f"  {line}" for line in lines), "}"])


def _field(name: str, value: Json) -> str:
    if isinstance(value, ToolCall) and not is_identifier(value.tool):
        value = {value.tool: value.args}
    if isinstance(value, ToolCall):
        arguments = (ex.Keyword((key,), literal(item)) for key, item in value.args.items())
        return f"{name}: {one_line(ex.Call(value.tool, (), tuple(arguments)))}"
    return f"{name}: {value if name == 'expect' else one_line(literal(value))}"
