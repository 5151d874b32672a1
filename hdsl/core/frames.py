"""What the host and a guest send each other. The host speaks first, and gets one frame back."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

from hdsl.core.file_tree import FilePiece, Files
from hdsl.core.json import Json, JsonObject, to_text
from hdsl.core.json_changes import JsonChange
from hdsl.core.types import Code, Message, Program, RawToolCall

# What the host tells an agent.


@dataclass(frozen=True)
class Turn:
    """The prompt sections and the tools that an agent has for its next model call."""

    sections: tuple[str, ...]
    tools: tuple[str, ...]


@dataclass(frozen=True)
class StartAgent:
    """The first frame of an episode: the user's request, and how to work on it."""

    request: str
    program: Program
    turn: Turn
    earlier: tuple[tuple[Message, Message], ...] = ()
    """What followed the request, in a conversation that is taken up: what the agent did, and what
    came of it."""
    pending: RawToolCall | None = None
    """A call to make before the model is asked."""


@dataclass(frozen=True)
class ModelSaid:
    """The model's reply to `AskModel`."""

    message: Message
    truncated: bool


@dataclass(frozen=True)
class Overflow:
    """The model's context cannot hold what it was sent."""


@dataclass(frozen=True)
class ToolResult:
    """A call's result, error or denial, or why an answer was turned down."""

    result: Json = None
    error: str | None = None
    wrote: bool = False
    """The world may have changed."""
    replan: bool = False
    observation: int | None = None
    """The number by which a review can cite it."""
    turn: Turn | None = None

    @property
    def text(self) -> str:
        return to_text(self.result) if self.error is None else f"Error: {self.error}"


@dataclass(frozen=True)
class RunScript:
    """The call is to one of the agent's own scripts, and these are its validated arguments."""

    args: JsonObject


@dataclass(frozen=True)
class UserSaid:
    """The user's reply to an answer, with which the conversation goes on."""

    text: str


# What an agent asks for.

Purpose = Literal["act", "plan", "reflect", "summary"]


@dataclass(frozen=True)
class NextTurn:
    """A request for the next `Turn`."""


@dataclass(frozen=True)
class AskModel:
    """A request to call the model."""

    messages: tuple[Message, ...]
    tools: tuple[str, ...] = ()
    purpose: Purpose = "act"
    """For any purpose but `act`, the model is told of the tools but cannot call them."""


@dataclass(frozen=True)
class CallTool:
    """A request to call a tool, with its arguments as the model wrote them."""

    tool: str
    arguments: str
    ends_turn: bool = False
    """The next turn is to come with the result, which saves asking for it."""


@dataclass(frozen=True)
class ScriptEnded:
    """The result or the error of one of the agent's scripts."""

    script: str
    args: JsonObject
    result: Json = None
    error: str | None = None


@dataclass(frozen=True)
class Answer:
    """The answer that the agent proposes to give the user."""

    text: str


@dataclass(frozen=True)
class GiveUp:
    """A request to end the episode without an answer."""

    outcome: Literal["stopped", "failed"]
    rule: str
    reason: str


AgentRequest = NextTurn | AskModel | CallTool | ScriptEnded | Answer | GiveUp


# What the host tells a world, which answers each with `Reply`.


@dataclass(frozen=True)
class ShareState:
    """The state that following episodes start from, if they bring `changes`."""

    digest: str
    text: str


@dataclass(frozen=True)
class StartWorld:
    """The sources, state and servers that an episode's tools start with."""

    sources: tuple[Code, ...]
    state: JsonObject
    servers: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The commands of MCP servers to start."""
    changes: tuple[JsonChange, ...] | None = None
    """To the shared state, in place of `state`. Then the state is read back as changes too."""


@dataclass(frozen=True)
class Relay:
    """A JSON-RPC message for an MCP server that runs in the sandbox."""

    source: str
    message: JsonObject


@dataclass(frozen=True)
class Invoke:
    """A request to run a tool, for a call that the gate has allowed."""

    source: str
    tool: str
    args: JsonObject


@dataclass(frozen=True)
class RunGrader:
    """A request to run a task's grader. The world adds its own state to `episode`."""

    source: str
    function: str
    parameter: str
    episode: JsonObject


@dataclass(frozen=True)
class ReadState:
    """A request for the world's current state."""


@dataclass(frozen=True)
class Reply:
    """A world's response to a request: a result or an error."""

    result: Json = None
    error: str | None = None


# A command in a sandbox: an outside agent, or a task's tests.

MODEL_PORT, HOOK_PATH, HOOK_PROGRAM = 18787, "/hook", "/scratch/.hook"


@dataclass(frozen=True)
class RunCommand:
    """A request to run a program in the working folder."""

    command: tuple[str, ...]
    variables: dict[str, str] = field(default_factory=dict)
    home: Files = field(default_factory=dict)
    """Files for its home folder."""
    serves: bool = False
    """Whether it finds the host at `MODEL_PORT`, and through `HOOK_PROGRAM`."""
    tests: tuple[FilePiece, ...] = ()
    """Files for /tests, which write a reward as Harbor's do."""


@dataclass(frozen=True)
class HttpAsked:
    """The command's request to the host."""

    method: str
    path: str
    body: str
    transcript: str = ""
    """The end of the file that a hook's event names."""


@dataclass(frozen=True)
class HttpAnswer:
    """The host's response to `HttpAsked`."""

    status: int
    content_type: str
    body: str


@dataclass(frozen=True)
class CommandExited:
    """How the command ended, with the end of what it printed."""

    status: int
    output: str
    errors: str
    reward: str | None = None


# What the host and a sandbox's supervisor say about the process that serves an episode.


@dataclass(frozen=True)
class Configure:
    """The limits that a guest is given once, before its first episode."""

    memory: int
    disk: int
    folder: str | None
    """The working folder, if it is not the usual one."""
    forks: bool
    """False only for an agent that has no code."""
    imports: tuple[str, ...] = ()
    """Installed modules to import ahead of the episodes."""


@dataclass(frozen=True)
class PutFiles:
    """Changes to the working folder, between episodes."""

    pieces: tuple[FilePiece, ...]


@dataclass(frozen=True)
class CompileAhead:
    """Sources that episodes will load. Compiling runs none of them."""

    sources: tuple[Code, ...]


@dataclass(frozen=True)
class EndEpisode:
    """A request to stop the episode's processes and clear up after them."""

    harvest: bool = False
    """Whether its state and the files that it changed are wanted."""


@dataclass(frozen=True)
class Ended:
    """The supervisor's response to `EndEpisode`."""

    clean: bool
    """Nothing of the episode is left, so the guest can serve another."""
    state: Json = None
    changes: tuple[FilePiece, ...] = ()
    has_more: bool = False
    """Another `EndEpisode` gets the next of the changes."""
    lost: tuple[str, ...] = ()
    """The files from `PutFiles` that the guest no longer has."""
    problem: str | None = None
    """Why the changes cannot be given."""


@dataclass(frozen=True)
class Ready:
    """A guest's notice that it has started, or has been configured."""

    enforced: dict[str, float | int] = field(default_factory=dict)
    """The limits that it reads from its cgroup."""


@dataclass(frozen=True)
class GuestFailure:
    """The peer is gone. `cause` is the limit it went past, or `crash`."""

    cause: Literal["time", "memory", "output", "crash"]
    detail: str = ""


AgentInput = StartAgent | Turn | ModelSaid | Overflow | ToolResult | RunScript | UserSaid
WorldFrame = ShareState | StartWorld | Relay | Invoke | RunGrader | ReadState | Reply
CommandFrame = RunCommand | HttpAsked | HttpAnswer | CommandExited
SupervisorFrame = Configure | PutFiles | CompileAhead | EndEpisode | Ended | Ready | GuestFailure
Frame = AgentInput | AgentRequest | WorldFrame | CommandFrame | SupervisorFrame


class Peer(Protocol):
    """An agent or a world, in this process or in a sandbox."""

    async def ask(self, message: Frame, seconds: float | None) -> Frame: ...
