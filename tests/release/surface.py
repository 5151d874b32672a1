"""What programs rely on: the Python API, the commands' flags, and the fields of their JSON."""

import dataclasses
import inspect
import json
import os
import subprocess
import sys
from importlib import import_module

import click

import hdsl
from hdsl import events
from hdsl.cli import hdsl as command_line
from tests.release.policy import next_step
from tests.support.server import ScriptedServer, calling, completion

_PLAYING = "--model scripted --sandbox jail"
COMMANDS = [
    "init desk.py -o drafted.hdsl",
    "check --prove desk.hdsl missing.hdsl",
    "fmt --check desk.hdsl",
    "test desk.hdsl",
    "lock desk.hdsl",
    "compile desk.hdsl --to python",
    "diff evolved.hdsl drafted.hdsl",
    "merge desk.hdsl desk.hdsl evolved.hdsl",
    "replay evolved.hdsl log.jsonl",
    "induce desk.hdsl log.jsonl -o induced.hdsl",
    "memory export desk.hdsl",
    "memory import desk.hdsl experience.jsonl",
    "run desk.hdsl L1_by_3 --state state.json --model scripted",
    f"improve desk.hdsl L1_by_3 --state state.json {_PLAYING}",
    f"probe evolved.hdsl --against desk.hdsl --tasks tasks.jsonl --split test {_PLAYING}",
    f"probe desk.hdsl --tasks tasks.jsonl --dry-run {_PLAYING}",
    f"evolve desk.hdsl --tasks tasks.jsonl -o new.hdsl --dry-run {_PLAYING}",
    f"evolve desk.hdsl --tasks tasks.jsonl -o new.hdsl {_PLAYING}",
    "runs",
    "show",
    "effects",
    "report -o report.html",
    "apply desk.hdsl patch.json",
    "blame desk.hdsl",
    "revert desk.hdsl patch.json",
    "world new made --harness desk.hdsl --state state.json --count 2 --sandbox jail",
    "world pair desk.hdsl --tasks made/tasks.jsonl -o pairs.jsonl --sandbox jail",
]
_USERS_OWN = ("args", "state", "result", "names", "changed")


def python_api():
    """Each public name, with its parameters in order."""
    found = {}
    for adapter in ("openai_agents", "pydantic_ai"):
        module = import_module(f"hdsl.adapters.{adapter}")
        found |= {
            f"{adapter}.{name}": _parameters(getattr(module, name)) for name in module.__all__
        }
    for name in hdsl.__all__:
        owner = getattr(hdsl, name)
        is_made_by_users = name in ("Agent", "Gate") or dataclasses.is_dataclass(owner)
        found[name] = _parameters(owner) if is_made_by_users else []
        members = (member for member in vars(owner) if not member.startswith("_"))
        found |= {f"{name}.{member}": _parameters(getattr(owner, member)) for member in members}
    for name, event in vars(events).items():
        if inspect.isclass(event) and "type" in getattr(event, "model_fields", ()):
            found[f"events.{name}"] = [event.model_fields["type"].default, *event.model_fields]
    return found


def _parameters(member):
    return list(inspect.signature(member).parameters) if callable(member) else []


def flags(command=command_line, path="hdsl"):
    found = {path: []}
    for parameter in command.params:
        if isinstance(parameter, click.Option):
            choices = getattr(parameter.type, "choices", ())
            found[path] += [*parameter.opts, *(f"{parameter.opts[-1]}={each}" for each in choices)]
    for name, inner in getattr(command, "commands", {}).items():
        found |= flags(inner, f"{path} {name}")
    return found


def json_fields():
    """Runs each command in the working folder."""
    server, found = ScriptedServer(), {}
    server.replies = [_librarian]
    for command in COMMANDS:
        words = [word.replace("_", " ") for word in command.split()]
        done = subprocess.run(
            [sys.executable, "-m", "hdsl", *words, "--json"],
            env=os.environ | {"OPENAI_BASE_URL": server.url},
            capture_output=True,
            text=True,
        )
        assert done.stdout, done.stderr
        found[command] = sorted(set(_paths(json.loads(done.stdout), "")))
    server.close()
    return found


def _librarian(sent):
    request, *results = (m["content"] for m in sent["messages"] if m["role"] in ("user", "tool"))
    step = next_step(request, results)
    return calling(step[0], **step[1]) if step else completion("Done.")


def _paths(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _paths(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            if key not in _USERS_OWN:
                yield from _paths(item, f"{path}.{key}")
