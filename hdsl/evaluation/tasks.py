"""Tasks: a request, the world it meets, and what counts as success."""

import json
import posixpath
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PrivateAttr

from hdsl.core.digests import digest
from hdsl.core.errors import InputError
from hdsl.core.file_tree import Files, stays_inside
from hdsl.core.frames import ShareState
from hdsl.core.io import read_json_object
from hdsl.core.json import Json, JsonObject
from hdsl.core.json_changes import JsonChange, changes_of_patch, patch_between, with_changes
from hdsl.core.types import Reason
from hdsl.events import Trace
from hdsl.lang.compiler.schemas import read_tool, usable
from hdsl.lang.expr.functions import parse_time, pattern
from hdsl.lang.expr.values import TypeFaultError, is_number
from hdsl.lang.plan import Effect
from hdsl.runtime.inputs import InjectedFault

_STATE_MEGABYTES = 64
Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)

_SPLIT_SHARES: tuple[Split, ...] = ("train", "train", "validation", "test")


@dataclass(frozen=True, eq=False)
class StateFile:
    """The content of a `state_file`, parsed and also ready to send to a sandbox."""

    data: JsonObject = field(repr=False)
    """Tasks and traces share its parts, so nothing may change it."""
    message: ShareState = field(repr=False)

    @classmethod
    def read(cls, path: Path) -> "StateFile":
        text = json.dumps(data := read_json_object(path, megabytes=_STATE_MEGABYTES))
        return cls(data, ShareState(digest(text), text))


def _name(value: Json) -> Json:
    return str(value) if is_number(value) else value


def _listed(value: Json) -> Json:
    return [value] if isinstance(value, str) else value


def _names_or_flag(value: Json) -> Json:
    names = _listed(value)
    is_names = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    if not (is_names or isinstance(names, bool)):
        raise ValueError("write true, or the names of the lists")
    return names


def _schema(tool: JsonObject) -> JsonObject:
    usable(read_tool(tool))
    return tool


def _timestamp(value: Json) -> Json:
    return parse_time(value) if isinstance(value, str) else value


def _regex(text: str) -> str:
    try:
        pattern(text)
    except TypeFaultError as error:
        raise ValueError(error) from None
    return text


def _inside(files: Files) -> Files:
    if outside := [name for name in files if not stays_inside(name)]:
        raise ValueError(f"{outside[0]!r} is not a path inside the working folder")
    return {_normalised(name): content for name, content in files.items()}


def _normalised(path: str) -> str:
    """A folder keeps its closing slash."""
    return posixpath.normpath(path) + ("/" if path.endswith("/") else "")


def _function(text: str) -> str:
    if not text.rpartition(":")[0]:
        raise ValueError("write it as FILE.py:FUNCTION")
    return text


def _later_key(default: Any) -> Any:
    """A key that version 1 lacked. Unset, it is not written, so a task's digest stays the same."""
    return Field(default, exclude_if=lambda value: value == default)


TaskFiles = Annotated[Files, AfterValidator(_inside)]
_NamesOrFlag = Annotated[bool | tuple[str, ...], BeforeValidator(_names_or_flag)]
NonEmptyName = Annotated[str, BeforeValidator(_name), Field(min_length=1)]


class _Strict(BaseModel):
    """A misspelt key here would silently weaken a grade."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class ExpectedCall(_Strict):
    """A call to a tool, with the arguments that must match."""

    tool: str
    args: JsonObject = {}


class Expectation(_Strict):
    """What an episode must do to pass its task."""

    outcome: Literal["done", "abstained", "stopped", "failed", "waiting"] | None = None
    writes: tuple[ExpectedCall, ...] | None = None
    tools: tuple[str, ...] | None = None
    state: JsonObject | None = None
    answer: str | None = None
    reason: Annotated[tuple[Reason, ...], BeforeValidator(_listed)] | None = None
    observed: tuple[ExpectedCall, ...] | None = None
    """Calls that show the blocker, of which one must have been made."""
    files: TaskFiles = {}
    grader: Annotated[str, AfterValidator(_function)] | None = None
    score: Annotated[float, Field(gt=0, le=1, strict=True)] | None = _later_key(None)
    """The least that the grader must give. Otherwise it is 1."""
    command: str | None = _later_key(None)
    """A shell command that must exit with 0."""
    hidden: str | None = _later_key(None)
    """A folder that is laid over the working folder for that command alone."""
    reward: str | None = _later_key(None)
    """A folder for /tests, whose test.sh writes a reward as in Harbor."""
    image: str | None = _later_key(None)
    """An image for that script alone, which has /tests already."""
    build: str | None = _later_key(None)
    """A folder with a Dockerfile, in place of `image`."""
    artifacts: tuple[str, ...] | None = _later_key(None)
    """If given, the only paths whose changes reach that script."""
    time: Annotated[float, Field(gt=0)] | None = _later_key(None)
    """The seconds that the command or the script may take."""
    unordered: _NamesOrFlag = _later_key(False)
    """The arguments and fields whose lists may be in any order, or true for all."""


class TaskWorld(_Strict):
    """The tools, faults, files and image that a task adds to the harness's own."""

    python: str | None = None
    tools: tuple[Annotated[JsonObject, AfterValidator(_schema)], ...] = ()
    """In OpenAI's form. Calls to them are gated and graded, and return `ok`."""
    effects: dict[str, Effect] = {}
    """Which of that file's functions are tools. One of `tools` is a write unless it is listed."""
    faults: tuple[InjectedFault, ...] = ()
    files: TaskFiles = {}
    folder: str | None = _later_key(None)
    commit: str | None = _later_key(None)
    image: str | None = _later_key(None)
    build: str | None = _later_key(None)
    """A folder with a Dockerfile, in place of `image`."""
    workdir: Annotated[str, Field(pattern=r"^/[^\n]*$")] | None = _later_key(None)
    setup: str | None = _later_key(None)

    @property
    def needs_docker(self) -> bool:
        return bool(self.image or self.build or self.setup or self.workdir)

    @property
    def brings_tools(self) -> bool:
        return bool(self.python or self.tools)


class UserReply(_Strict):
    """A scripted reply of the user, and when to give it."""

    say: str
    when: Annotated[str, AfterValidator(_regex)] = ""
    """An RE2 pattern for what the agent said, blind to case."""
    times: Annotated[int, Field(ge=1)] = 1


class UserScript(_Strict):
    """How a task's simulated user replies to the agent."""

    replies: tuple[UserReply, ...] = ()
    persona: str | None = None
    """The part that a model takes, once no reply fits."""


class Task(BaseModel):
    """A request, its starting state and what counts as success. Unknown keys are kept as notes."""

    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)

    version: Literal[1] = 1
    id: NonEmptyName
    request: str = ""
    """If it is empty and the user has a persona, that opens the conversation."""
    state: JsonObject = {}
    """With a `state_file`, a merge patch on that. `initial_state` is the whole."""
    state_file: str | None = _later_key(None)
    pair: NonEmptyName | None = None
    split: Split | None = None
    expect: Expectation = Expectation()
    now: Annotated[float, BeforeValidator(_timestamp)] | None = None
    context: JsonObject = {}
    approvals: dict[str, bool] = {}
    user: UserScript | None = None
    world: TaskWorld = TaskWorld()
    trajectory: tuple[ExpectedCall, ...] | None = None
    """Calls that are known to solve it."""
    obstacle: JsonObject | None = None
    """How it was made from the other task of its pair."""
    place: str = Field(default="", exclude=True)
    """Its file and line, for errors."""

    _shared: StateFile | None = PrivateAttr(None)

    def sharing(self, shared: StateFile) -> "Task":
        task = self.model_copy()
        task._shared = shared
        return task

    @property
    def shared(self) -> StateFile | None:
        """What its `state_file` holds."""
        return self._shared if self.state_file else None

    @property
    def initial_changes(self) -> tuple[JsonChange, ...] | None:
        """What its `state` does to its `state_file`, if it has one."""
        return tuple(changes_of_patch(self.shared.data, self.state)) if self.shared else None

    @property
    def initial_state(self) -> JsonObject:
        if not self.shared:
            return self.state
        return with_changes(self.shared.data, self.initial_changes) or {}

    def final_state(self, trace: Trace) -> JsonObject | None:
        return with_changes(self.shared.data, trace.changes) if self.shared else trace.state

    def starting_from(self, state: JsonObject) -> "Task":
        """A copy with that state. It keeps its `state_file` if a merge patch can get there."""
        if self.shared:
            patched = self.model_copy(update={"state": patch_between(self.shared.data, state)})
            if patched.initial_state == state:
                return patched
        return self.model_copy(update={"state": state, "state_file": None})

    @property
    def has_repository(self) -> bool:
        world, expect = self.world, self.expect
        return bool(world.folder or world.needs_docker or expect.command or expect.reward)

    @property
    def is_opened_by_persona(self) -> bool:
        return not self.request and bool(self.user and self.user.persona)

    @property
    def brief(self) -> str:
        """What the user wants: the request, or else the persona's part."""
        return self.request or (self.user and self.user.persona) or ""

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.place or f'task {self.id}'}: {cause}")

    @property
    def group(self) -> str:
        """Tasks of one group are not independent, so they share a split and count once."""
        return f"pair {self.pair}" if self.pair else f"task {self.id}"

    @property
    def hashed_split(self) -> Split:
        return _SPLIT_SHARES[int(digest(self.pair or self.id), 16) % len(_SPLIT_SHARES)]

    @property
    def must_abstain(self) -> bool:
        return self.expect.outcome == "abstained"
