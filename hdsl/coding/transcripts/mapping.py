"""A coding agent's logged calls, as those of `hdsl:coding_tools`."""

import posixpath
from dataclasses import replace
from pathlib import Path

from hdsl.coding.tools import TOOL_TABLES, swe_agent
from hdsl.coding.tools.mapping import SOURCE, ToolMapping, shell_result
from hdsl.coding.transcripts.swe_agent_commands import COMMANDS
from hdsl.core.json import to_text
from hdsl.events import Called
from hdsl.gate.arguments import read_arguments
from hdsl.gate.replay import Log
from hdsl.lang.expr.values import structured
from hdsl.lang.plan import Plan

_TABLES = {**TOOL_TABLES, "swe-agent": {**swe_agent.TOOLS, **COMMANDS}}
_ANY_AGENT = {
    name: read
    for table in reversed([*TOOL_TABLES.values(), swe_agent.TOOLS])
    for name, read in table.items()
}
"""Without SWE-agent's `COMMANDS`, which rely on its reader for a `path`."""
_HOME = Path("/home/user")


def with_coding_tools(log: Log, plan: Plan) -> Log:
    """A log that does not name its agent may have the harness's own names already."""
    if SOURCE not in plan.sources:
        return log
    workspace = Path(log.workspace if isinstance(log.workspace, str) else "/workspace")
    table = _TABLES.get(log.agent or "", _ANY_AGENT)
    mapping, events = ToolMapping(table, plan, workspace, _HOME, posixpath.normpath), []
    for event in log.events:
        if isinstance(event, Called) and (log.agent or event.tool not in plan.tools):
            event = _mapped(event, mapping)
        events.append(event)
    return replace(log, events=events)


def _mapped(called: Called, mapping: ToolMapping) -> Called:
    call, result = (
        mapping.judged(called.tool, read_arguments(to_text(called.args), {})),
        called.result,
    )
    match structured(result):
        case {"output": _}:
            pass
        case _ if call.tool == "shell" and called.succeeded:
            result = shell_result(to_text(result))
    return called.model_copy(update={"tool": call.tool, "args": call.args, "result": result})
