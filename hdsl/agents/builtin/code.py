"""A harness's own Python: plugins, and scripts that act through the gate."""

import json
from collections.abc import Callable, Generator, Mapping
from dataclasses import replace
from typing import Any

from hdsl.agents.builtin.dialogue import arguments_of
from hdsl.core.frames import AgentRequest, CallTool, ScriptEnded, ToolResult
from hdsl.core.json import Json, JsonObject
from hdsl.core.python.functions import call_with, describe, load_module
from hdsl.core.python.injection import NOT_INJECTED
from hdsl.core.python.to_json import as_json
from hdsl.core.types import Message, RawToolCall


class ToolError(Exception):
    """What a script gets for a call that failed or was denied."""


class Plugins:
    """A harness's plugin hooks. They see plain data, and run before the gate judges a call."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self._modules = [
            load_module(f"hdsl_plugin_{n}", code, f"plugin {n}") for n, code in sources.items()
        ]

    def before_model(self, messages: tuple[Message, ...]) -> tuple[Message, ...]:
        if not self._modules:
            return messages
        return tuple(map(_from_json, self._run("before_model", list(map(_to_json, messages)))))

    def after_model(self, reply: Message) -> Message:
        return _from_json(self._run("after_model", _to_json(reply))) if self._modules else reply

    def before_call(self, call: RawToolCall) -> RawToolCall:
        if not self._modules or (args := arguments_of(call)) is None:
            return call
        return replace(call, arguments=json.dumps(self._run("before_call", call.tool, args)))

    def after_call(self, call: RawToolCall, text: str) -> str:
        args = arguments_of(call) if self._modules else None
        return str(self._run("after_call", call.tool, args or {}, text))

    def before_answer(self, text: str) -> str:
        return str(self._run("before_answer", text))

    def _run(self, hook: str, *arguments: Json) -> Json:
        *fixed, value = arguments
        for module in self._modules:
            if hasattr(module, hook) and (new := getattr(module, hook)(*fixed, value)) is not None:
                value = as_json(new)
        return value


def _to_json(message: Message) -> JsonObject:
    return vars(message) | {"calls": [dict(vars(call)) for call in message.calls]}


def _from_json(data: JsonObject) -> Message:
    calls = tuple(RawToolCall(**{"id": ""} | call) for call in data.get("calls", ()))
    return replace(Message(**data), calls=calls)


class _Tools:
    """A script's `tools`. Each call blocks the script's thread until the host has answered."""

    def __init__(self, ask: Callable[[CallTool], ToolResult | None]) -> None:
        self.__ask = ask

    def __getitem__(self, tool: str) -> Callable[..., Json]:
        def call(**args: Json) -> Json:
            if not (reply := self.__ask(CallTool(tool, json.dumps(as_json(args))))):
                raise SystemExit
            if reply.error is not None:
                raise ToolError(reply.error)
            return reply.result

        return call

    __getattr__ = __getitem__


def run_script(name: str, code: str, args: JsonObject) -> Generator[AgentRequest, Any, ToolResult]:
    import threading  # Here, since it slows every fork of a sandbox that has imported it.
    from queue import SimpleQueue

    requests: SimpleQueue[CallTool | ScriptEnded] = SimpleQueue()
    replies: SimpleQueue[ToolResult | None] = SimpleQueue()
    one_at_a_time = threading.Lock()

    def ask(request: CallTool) -> ToolResult | None:
        with one_at_a_time:
            requests.put(request)
            return replies.get()

    def inject(parameter: str, hint: Any) -> Any:
        return _Tools(ask) if parameter == "tools" else NOT_INJECTED

    def work() -> None:
        try:
            function = getattr(load_module(f"hdsl_script_{name}", code, f"script {name}"), name)
            result = call_with(function, args, inject)
            requests.put(ScriptEnded(name, args, as_json(result)))
        except BaseException as error:
            requests.put(ScriptEnded(name, args, error=describe(error)))

    threading.Thread(target=work, daemon=True).start()
    wrote = replan = False
    try:
        while isinstance(request := requests.get(), CallTool):
            reply = yield request
            if not isinstance(reply, ToolResult):
                reply = ToolResult(error="a script cannot call a script")
            wrote, replan = wrote or reply.wrote, replan or reply.replan
            replies.put(reply)
    finally:
        replies.put(None)  # The episode may end while the script waits.
    ended: ToolResult = yield request
    return replace(ended, wrote=wrote, replan=replan)
