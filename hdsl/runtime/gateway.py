"""One conversation with an MCP client: its calls, and the gate's questions to its user."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from hdsl.core.digests import digest
from hdsl.core.errors import HdslError
from hdsl.core.frames import ToolResult
from hdsl.core.json import JsonObject, encodable, to_text
from hdsl.core.notation import format_call
from hdsl.core.types import ToolSpec
from hdsl.events import Called, Ending, UserSpoke
from hdsl.gate.outcomes import EpisodeOver, explanation
from hdsl.lang.expr.history import History
from hdsl.lang.plan import Plan, Tool
from hdsl.lang.syntax import expressions as ex
from hdsl.runtime.environment import ToolEnvironment
from hdsl.runtime.external import ExternalEpisode
from hdsl.runtime.inputs import Question
from hdsl.runtime.timer import Timer

_USER_KEY = "hdsl/user"
"""In a call's `_meta`, which the client's program writes and its model cannot."""
_NOTHING_TO_FILL_IN = {"type": "object", "properties": {}}
_DIALOGUE = {"request", "user_said", "messages", "mentioned", "fit", "grounding"}

McpContext = ServerRequestContext[Any]


class _UnansweredError(Exception):
    """The client is to ask its user, and then make the call again."""

    def __init__(self, key: str, question: str) -> None:
        form = types.ElicitRequestFormParams(message=question, requested_schema=_NOTHING_TO_FILL_IN)
        requests: Any = {key: types.ElicitRequest(params=form)}
        self.result = types.InputRequiredResult(input_requests=requests)


def dialogue_warning(plan: Plan) -> str | None:
    """For a session that starts with no request."""
    if not (deaf := list(_reading_dialogue(plan))):
        return None
    return (
        f"{', '.join(deaf)} would read the user's words, which MCP does not carry; "
        f"give them with --request, or as `{_USER_KEY}` in a call's `_meta`"
    )


def _reading_dialogue(plan: Plan) -> Iterator[str]:
    for rule in plan.rules:
        nodes = (node for condition in rule.conditions for node in ex.walk(condition.expr))
        words = (n.name if isinstance(n, ex.Name) else getattr(n, "function", "") for n in nodes)
        if rule.moment != "answer" and not _DIALOGUE.isdisjoint(words):
            yield rule.name


class _Shielded:
    """A call that its client gives up on may still take effect, and must be counted."""

    def __init__(self, world: ToolEnvironment) -> None:
        self._world, self.record_effect, self.wait = world, world.record_effect, world.wait

    async def call(
        self, tool: Tool, args: JsonObject, history: History, timer: Timer
    ) -> tuple[Called, Ending | None]:
        with anyio.CancelScope(shield=True):
            called, ending = await self._world.call(tool, args, history, timer)
        return called, ending


class Gateway:
    """Answers an MCP client, and puts the gate's questions to that client's user."""

    def __init__(self, request: str | None) -> None:
        """`request` is the user's first message, unless the conversation has one already."""
        self._turn, self._request = asyncio.Lock(), request
        self._serving: tuple[McpContext, types.CallToolRequestParams]
        self.has_been_called = False

    def attach(self, episode: ExternalEpisode, world: ToolEnvironment) -> None:
        """Apart from `__init__`, since the episode is made with `approve`."""
        self.episode, self._world = episode, _Shielded(world)

    async def approve(self, question: Question) -> bool:
        context, params = self._serving
        able = context.session.client_capabilities
        if not (able and able.elicitation):
            return False
        text = f"{question.say}\nAllow {format_call(question.tool, question.args)}?"
        if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            try:
                asked = context.session.elicit_form(text, _NOTHING_TO_FILL_IN, context.request_id)
                return (await asked).action == "accept"
            except MCPError:
                return False
        key = digest(str(question))
        if key not in (answers := params.input_responses or {}):
            raise _UnansweredError(key, text)
        return getattr(answers[key], "action", None) == "accept"

    def tools(self) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(self._described, self.episode.offered())))

    def _described(self, spec: ToolSpec) -> types.Tool:
        effect = tool.effect if (tool := self.episode.plan.tools.get(spec.name)) else "read"
        return types.Tool(
            name=spec.name,
            description=spec.description,
            input_schema=spec.parameters,
            annotations=types.ToolAnnotations(
                read_only_hint=effect == "read", destructive_hint=effect == "irreversible"
            ),
        )

    async def call(
        self,
        context: McpContext,
        params: types.CallToolRequestParams,
        announce: Callable[[McpContext], Awaitable[None]],
    ) -> types.CallToolResult | types.InputRequiredResult:
        """`announce` is called if that changes which tools are on offer."""
        async with self._turn:
            self._serving, offered = (context, params), self.episode.offered()
            self.has_been_called = True
            try:
                result = await self._through(params)
            except _UnansweredError as unanswered:
                return unanswered.result
            except HdslError as error:
                result = ToolResult(error=self.episode.mask.text(str(error)))
            if self.episode.offered() != offered:
                with anyio.CancelScope(shield=True):
                    await announce(context)
        return tool_result(result)

    async def _through(self, params: types.CallToolRequestParams) -> ToolResult:
        episode, said = self.episode, dict(params.meta or {}).get(_USER_KEY)
        request, self._request = self._request, None
        try:
            if request and not any(isinstance(e, UserSpoke) for e in episode.session.events):
                episode.hear(encodable(request))
            if isinstance(said, str) and not params.input_responses:
                episode.hear(encodable(said))
            arguments = encodable(to_text(params.arguments or {}))
            return await episode.call(params.name, arguments, self._world)
        except EpisodeOver as over:
            rule = f" ({over.ending.rule})" if over.ending.rule else ""
            ended = f"{over.ending.outcome}{rule}: {explanation(over.ending)}"
            return ToolResult(error=f"{ended}\nNo more calls will be made.")


def tool_result(result: ToolResult) -> types.CallToolResult:
    text = to_text(result.result) if result.error is None else result.error
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=text)],
        is_error=result.error is not None,
        structured_content=result.result if isinstance(result.result, dict) else None,
    )
