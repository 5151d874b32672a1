"""Serves an agent's requests, and carries out what the gate decides about each."""

from dataclasses import replace

from hdsl.agent.react import Agent
from hdsl.diagnostics import InfrastructureError
from hdsl.events import AnswerProposed, Called, Ending, Event, Trace, UserSpoke
from hdsl.expr.history import History
from hdsl.gate import budget
from hdsl.gate.arguments import read_arguments
from hdsl.gate.decisions import ALLOW, Decision
from hdsl.gate.gate import Gate
from hdsl.models.journal import JournalledModel
from hdsl.models.model import ModelError
from hdsl.runtime.clock import Clock
from hdsl.runtime.endings import EpisodeOver, enforce, lost, out_of_time
from hdsl.runtime.scene import Question, Scene
from hdsl.runtime.turns import model_request, next_turn
from hdsl.runtime.world import World
from hdsl.wire import messages as wire
from hdsl.wire.data import Json, to_text

_MOST_REQUESTS_PER_TURN = 1000
_THINKING_SECONDS = 60


class AgentInProcess:
    def __init__(self) -> None:
        self._agent = Agent()

    async def ask(self, message: wire.Message, seconds: float | None) -> wire.Message:
        return self._agent.handle(message)


class Driver:
    """One episode."""

    def __init__(
        self, gate: Gate, scene: Scene, agent: wire.Peer, world: World, model: JournalledModel
    ) -> None:
        self._gate, self._plan, self._scene = gate, gate.plan, scene
        self._agent, self._world, self._model = agent, world, model
        self._history = History(scene.now, scene.context)
        self._clock = Clock(gate.plan.budget.time)
        self._spent = budget.Spending()
        self._events: list[Event] = []
        self._requests_this_turn = 0

    async def run(self) -> Trace:
        state = None
        try:
            ending = await self._play()
            state = await self._world.state()
        except InfrastructureError as error:
            ending = Ending(outcome="error", reason=str(error))
        return Trace(
            now=self._scene.now,
            context=self._scene.context,
            events=tuple(self._events),
            ending=ending,
            state=state,
            seconds=self._clock.elapsed,
        )

    async def _play(self) -> Ending:
        with self._clock.paused():
            if stillborn := await self._world.start():
                return stillborn
        try:
            self._hear(self._scene.request)
            message: wire.Message = wire.StartAgent(self._scene.request)
            while True:
                message = await self._serve(await self._agent.ask(message, _THINKING_SECONDS))
        except EpisodeOver as over:
            return over.ending

    async def _serve(self, request: wire.Message) -> wire.Message:
        self._requests_this_turn += 1
        if self._clock.left == 0:
            raise EpisodeOver(out_of_time(self._plan))
        if self._requests_this_turn > _MOST_REQUESTS_PER_TURN:
            raise EpisodeOver(
                Ending(outcome="failed", reason="the agent made too many requests in one turn")
            )
        match request:
            case wire.NextTurn():
                self._history.turn = self._spent.turns + 1
                return next_turn(self._gate, self._history)
            case wire.AskModel():
                return await self._ask_model(request)
            case wire.CallTool():
                return await self._call(request)
            case wire.Answer(text):
                return self._answer(text)
            case wire.Abstain(reason, say):
                raise EpisodeOver(Ending(outcome="abstained", answer=say, reason=reason))
        raise EpisodeOver(lost("the agent", request, self._plan))

    def _hear(self, text: str) -> None:
        self._events.append(UserSpoke(text=text))
        self._history.add_message("user", text)
        enforce(self._noted(self._gate.on_message(self._history)))

    async def _ask_model(self, asked: wire.AskModel) -> wire.ModelSaid:
        limits = self._plan.budget
        enforce(budget.before_turn(limits, self._spent))
        self._history.turn, self._requests_this_turn = self._spent.turns + 1, 0
        room, constrained = self._spent.reply_room(limits), self._model.model.constrained
        request = model_request(asked, self._gate, self._history, room, constrained=constrained)
        left = self._clock.left
        try:
            with self._clock.paused():
                reply = await self._model.ask(request, self._scene.sample, left)
        except TimeoutError:
            self._clock.charge(left or 0)
            raise EpisodeOver(out_of_time(self._plan)) from None
        except ModelError as error:
            if error.failure != "context":
                raise
            raise EpisodeOver(
                Ending(outcome="stopped", reason=str(error), rule="model.context")
            ) from None
        self._events.append(reply)
        self._clock.charge(reply.completion.seconds)
        self._spent.charge(reply.completion)
        enforce(budget.after_turn(limits, self._spent))
        return wire.ModelSaid(reply.completion.message, reply.completion.truncated)

    async def _call(self, request: wire.CallTool) -> wire.Feedback:
        name, tool = request.tool, self._plan.tools.get(request.tool)
        args = read_arguments(request.arguments, tool.parameters if tool else {})
        decision = self._noted(self._gate.before_call(self._history, name, args))
        if decision.verdict == "ask":
            decision = await self._seek_approval(name, args, decision)
        if decision.verdict != "allow" or not tool:
            return self._refuse(name, args, decision)
        called, ending = await self._world.call(tool, args, self._history, self._clock)
        self._events.append(called)
        if ending:
            raise EpisodeOver(ending)
        past = self._history.add_call(name, args, called.result, called.error)
        enforce(self._noted(self._gate.after_call(self._history, past)))
        return wire.Feedback(
            to_text(called.result) if called.succeeded else f"Error: {called.error}"
        )

    async def _seek_approval(self, name: str, args: Json, decision: Decision) -> Decision:
        if not self._scene.approver:
            return decision
        with self._clock.paused():
            approved = await self._scene.approver(
                Question(name, args, decision.rules, decision.say)
            )
        return (
            ALLOW
            if approved
            else replace(decision, verdict="deny", say=f"{decision.say} It was not approved.")
        )

    def _refuse(self, name: str, args: Json, decision: Decision) -> wire.Feedback:
        self._events.append(
            Called(tool=name, args=args, verdict="denied", rule=decision.rule, error=decision.say)
        )
        enforce(decision)
        if decision.verdict == "ask":
            raise EpisodeOver(Ending(outcome="waiting", reason=decision.say, rule=decision.rule))
        return wire.Feedback(
            f"Error: the call was denied by {', '.join(decision.rules)}. {decision.say}"
        )

    def _answer(self, text: str) -> wire.Feedback:
        decision = self._noted(self._gate.on_answer(self._history, text))
        self._events.append(AnswerProposed(text=text, rejected_by=decision.rule))
        if decision.verdict == "allow":
            raise EpisodeOver(Ending(outcome="done", answer=text))
        return wire.Feedback(f"Your answer was not accepted. {decision.say}")

    def _noted(self, decision: Decision) -> Decision:
        self._events += decision.notes
        return decision
