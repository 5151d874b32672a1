"""Finds the tools in a module or an object. Standard library only: it runs in the sandbox.

A framework's tool is unwrapped to its function, so that a failure raises and does not become text.
"""

import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from hdsl.core.python.functions import Inject, call_with, innermost

_FUNCTION_HOLDERS = ("__wrapped__", "func", "coroutine", "function", "fn", "_run")
_REGISTRIES: dict[str, Callable[[Any], Any]] = {
    "agents.agent.Agent": lambda agent: agent.tools,
    "pydantic_ai.agent.Agent": lambda agent: list(agent.toolsets),
    "pydantic_ai.toolsets.function.FunctionToolset": lambda toolset: toolset.tools,
    "mcp.server.mcpserver.server.MCPServer": lambda server: server._tool_manager.list_tools(),
    "mcp.server.fastmcp.server.FastMCP": lambda server: server._tool_manager.list_tools(),
    "langchain_core.tools.base.BaseToolkit": lambda toolkit: toolkit.get_tools(),
}
"""How to list the tools of each framework's container, whose own methods are not tools."""
_BASE_MODULES = ("builtins", "abc", "typing", "pydantic")
"""What a class inherits from these is no tool."""


@dataclass(frozen=True)
class FoundTool:
    """A tool that was found in Python code: its name, and the function to call."""

    name: str
    function: Callable[..., Any]
    wrapper: Any = None
    """The framework's object, which may describe it."""


def function_of(tool: Any) -> Callable[..., Any]:
    found = _unwrapped(tool)
    return found.function if found else tool


def tools_of_module(module: ModuleType) -> dict[str, FoundTool]:
    """The module's framework tools. Its plain functions are looked up by name instead."""
    members = vars(module).values()
    held = (member for member in members if _unwrapped(member) or _registry_of(member))
    return {tool.name: tool for member in held for tool in _tools_in(member)}


def tools_of_member(member: Any, inject: Inject) -> dict[str, FoundTool]:
    """A class or a function is called, and the tools are in what it gives."""
    if inspect.isclass(member) or inspect.isroutine(member) or isinstance(member, partial):
        member = call_with(member, {}, inject)
        if inspect.isclass(member):
            member = call_with(member, {}, inject)
    tools: dict[str, FoundTool] = {}
    for tool in _tools_in(member):
        if tools.setdefault(tool.name, tool).function != tool.function:
            raise ValueError(f"two of its tools are called `{tool.name}`")
    return tools


def _tools_in(holder: Any) -> Iterator[FoundTool]:
    if found := _unwrapped(holder):
        yield found
    elif registry := _registry_of(holder):
        yield from _tools_in(registry(holder))
    elif isinstance(holder, Mapping):
        for name, tool in holder.items():
            yield FoundTool(str(name), function_of(tool), tool if _unwrapped(tool) else None)
    elif isinstance(holder, list | tuple | set | Iterator):
        for item in holder:
            yield from _tools_in(item)
    elif inspect.isroutine(holder) or isinstance(holder, partial):
        yield FoundTool(getattr(holder, "__name__", None) or innermost(holder).__name__, holder)
    elif inspect.isclass(holder):
        raise TypeError(f"the class {holder.__name__} is listed as a tool; list an instance of it")
    elif inspect.isawaitable(holder):
        raise TypeError("a function that returns the tools cannot be async")
    else:
        yield from _public_methods(holder)


def _public_methods(instance: Any) -> Iterator[FoundTool]:
    """No property is evaluated."""
    kinds = [k for k in type(instance).__mro__ if k.__module__.split(".")[0] not in _BASE_MODULES]
    own = getattr(instance, "__dict__", {})
    members = {name: member for kind in reversed(kinds) for name, member in vars(kind).items()}
    for name, member in (members | own).items():
        if name.startswith("_") or name == "model_post_init":
            continue
        if found := _unwrapped(member):
            takes_self = name not in own and "self" in inspect.signature(found.function).parameters
            function = partial(found.function, instance) if takes_self else found.function
            yield FoundTool(found.name, function, member)
        elif inspect.isfunction(inspect.unwrap(member)) or isinstance(member, partial):
            yield FoundTool(name, getattr(instance, name))
        elif inspect.ismethod(member):
            yield FoundTool(name, member)


def _registry_of(holder: Any) -> Callable[[Any], Any] | None:
    names = (f"{kind.__module__}.{kind.__name__}" for kind in type(holder).__mro__)
    return next((_REGISTRIES[name] for name in names if name in _REGISTRIES), None)


def _unwrapped(tool: Any) -> FoundTool | None:
    """A framework's tool has a name and a description, and holds a function."""
    if isinstance(tool, (FunctionType, type, ModuleType)) or inspect.isroutine(tool):
        return None
    if any(inspect.getattr_static(tool, key, ...) is ... for key in ("name", "description")):
        return None
    held = (getattr(tool, holder, None) for holder in _FUNCTION_HOLDERS)
    function = next(filter(callable, held), None)
    if not function and hasattr(tool, "on_invoke_tool"):
        function = _through_its_handler(tool)
    return FoundTool(tool.name, function, tool) if function else None


def _through_its_handler(tool: Any) -> Callable[..., Any]:
    """For a `FunctionTool` of the Agents SDK that was made by hand."""

    def invoke(_context: "RunContextWrapper", /, **args: Any) -> Any:  # type: ignore[name-defined]  # noqa: F821
        return tool.on_invoke_tool(_context, json.dumps(args))

    return invoke
