"""Reads tasks from JSON Lines or a folder, and refuses any that would give misleading scores."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path

from pydantic import ValidationError

from hdsl.core.errors import InputError, closest, did_you_mean
from hdsl.core.io import check_version, read_json_lines
from hdsl.core.json import Json
from hdsl.evaluation.harbor import read_harbor
from hdsl.evaluation.tasks import (
    Expectation,
    ExpectedCall,
    StateFile,
    Task,
    TaskWorld,
    UserReply,
    UserScript,
)
from hdsl.lang.compiler.sources import python_source
from hdsl.runtime.inputs import InjectedFault

MAX_MEGABYTES = 256

_NESTED_PARTS = (Expectation, ExpectedCall, TaskWorld, InjectedFault, UserScript, UserReply)
_NESTED_KEYS = [name for part in _NESTED_PARTS for name in part.model_fields]
_PATHS = (
    *(("world", key) for key in ("python", "folder", "build")),
    *(("expect", key) for key in ("grader", "hidden", "reward", "build")),
)
"""They are written relative to the task file."""
_LATER_KEYS = {
    "score",
    "unordered",
    "command",
    "hidden",
    "reward",
    "time",
    "image",
    "build",
    "artifacts",
}
"""A task of version 1 may have notes of its own under these names."""
_JSON_TERMS = {"dictionary": "object", "tuple": "list"}

task_source = lru_cache(maxsize=64)(python_source)
"""A task's tools or its grader, kept from one episode to the next until tasks are read again."""


def read_tasks(path: Path, warn: Callable[[str], None]) -> list[Task]:
    """Every task comes back with a split."""
    groups: defaultdict[str, list[Task]] = defaultdict(list)
    tasks: dict[str, Task] = {}
    read_state = cache(StateFile.read)
    task_source.cache_clear()
    if path.is_dir():
        rows = read_harbor(path, warn)
    else:
        rows = read_json_lines(path, "a task", megabytes=MAX_MEGABYTES)
    for place, data in rows:
        task = _read_task(data, place, path.parent)
        if task.state_file:
            task = _with_state_file(task, read_state)
        if tasks.setdefault(task.id, task) is not task:
            raise task.error(f"the id `{task.id}` is also used at {tasks[task.id].place}")
        groups[task.group].append(task)
    if not tasks:
        raise InputError(f"{path}: it holds no tasks")
    for group in groups.values():
        _check_pair(group, group[-1].place, warn)
    if ungraded := [task for task in tasks.values() if task.expect == Expectation()]:
        problem = f"{len(ungraded)} of the tasks have no `expect`, so doing nothing passes them"
        warn(f"{ungraded[0].place}: {problem}")
    return [_with_split(task, groups[task.group]) for task in tasks.values()]


def tasks_text(tasks: Iterable[Task], folder: Path) -> str:
    """As a task file in that folder."""
    lines = []
    for task in tasks:
        data = task.model_dump(mode="json", exclude_defaults=True)
        for part, key in _PATHS:
            if key in data.get(part, {}):
                data[part][key] = os.path.relpath(data[part][key], folder)
        if task.state_file:
            data["state_file"] = os.path.relpath(task.state_file, folder)
        lines.append(json.dumps({"version": task.version, **data}, ensure_ascii=False) + "\n")
    return "".join(lines)


def _read_task(data: dict[str, Json], place: str, folder: Path) -> Task:
    check_version(place, data.get("version"), 1)
    _check_keys(data, place)
    try:
        given = {key: value for key, value in data.items() if value is not None}
        task = Task.model_validate(given | {"place": place})
    except ValidationError as error:
        raise InputError(f"{place}: {'; '.join(map(_explain, error.errors()))}") from None
    if data.get("request") is None and not task.is_opened_by_persona:
        raise task.error("`request` is missing; only a task with a `user.persona` can do without")
    if cause := next(_contradictions(task.world, task.expect), None):
        raise task.error(cause)
    if task.state_file:
        task = task.model_copy(update={"state_file": str((folder / task.state_file).absolute())})
    for part, key in _PATHS:
        if written := getattr(getattr(task, part), key):
            placed = {key: str((folder / written).absolute())}
            task = task.model_copy(update={part: getattr(task, part).model_copy(update=placed)})
    return task


def _contradictions(world: TaskWorld, expect: Expectation) -> Iterator[str]:
    if expect.score and not (expect.grader or expect.reward):
        yield "`expect.score` is the least that a `grader` must give, and there is none"
    if expect.hidden and not expect.command:
        yield "`expect.hidden` holds files for an `expect.command`, and there is none"
    if expect.reward and (expect.command or expect.grader or not world.needs_docker):
        yield "`expect.reward` needs a `world.image`, and no `command` or `grader` beside it"
    if world.commit and not world.folder:
        yield "`world.commit` needs the `world.folder` of its repository"
    if (expect.image or expect.build or expect.artifacts is not None) and not expect.reward:
        yield "`expect.image`, `build` and `artifacts` are for a `reward`, and there is none"
    for name, part in (("world", world), ("expect", expect)):
        if part.image and part.build:
            yield f"give `{name}.image` or `{name}.build`, not both"


def _with_state_file(task: Task, read: Callable[[Path], StateFile]) -> Task:
    try:
        return task.sharing(read(Path(str(task.state_file))))
    except InputError as error:
        raise task.error(f"`state_file`: {error}") from None


def _check_keys(data: dict[str, Json], place: str) -> None:
    for key in data.keys() - Task.model_fields.keys():
        if meant := closest(key, Task.model_fields.keys() - {"place", *data}, cutoff=0.8):
            raise InputError(f"{place}: unknown key `{key}`; did you mean `{meant}`?")
        if key in Expectation.model_fields.keys() - _LATER_KEYS and "expect" not in data:
            raise InputError(f"{place}: `{key}` belongs inside `expect`")


def _explain(error: Json) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "missing":
        return f"`{key}` is missing"
    if error["type"] == "extra_forbidden":
        help = did_you_mean(str(error["loc"][-1]), _NESTED_KEYS)
        return f"unknown key `{key}`" + (f"; {help}" if help else "")
    message = error["msg"].removeprefix("Value error, ").partition(" or instance of")[0]
    for python, json_term in _JSON_TERMS.items():
        message = message.replace(python, json_term)
    return f"`{key}`: {message[0].lower()}{message[1:]}"


def _check_pair(group: list[Task], place: str, warn: Callable[[str], None]) -> None:
    if not (name := group[0].pair):
        return
    if len(group) == 1:
        warn(f"{place}: the pair `{name}` has only one task, so it does not count towards Pair")
    elif sorted(task.expect.outcome or "" for task in group) != ["abstained", "done"]:
        needed = "exactly two tasks, one that expects `done` and one that expects `abstained`"
        raise InputError(f"{place}: the pair `{name}` needs {needed}")
    elif len({task.split for task in group} - {None}) > 1:
        raise InputError(f"{place}: the tasks of the pair `{name}` are in different splits")
    elif group[0].request != group[1].request:
        warn(f"{place}: the requests of the pair `{name}` differ, which may give the answer away")


def _with_split(task: Task, group: list[Task]) -> Task:
    split = next((member.split for member in group if member.split), task.hashed_split)
    return task.model_copy(update={"split": split})
