"""An episode's calls to its model, each within the budget."""

from dataclasses import replace

from hdsl.core import frames
from hdsl.core.types import Message, ToolCall
from hdsl.events import Completion, Ending, ModelReplied, Note
from hdsl.gate.arguments import read_arguments
from hdsl.gate.outcomes import EpisodeOver, enforce, out_of_time
from hdsl.lang.expr.values import frozen
from hdsl.lang.plan import Rule
from hdsl.models.cut_offs import CutOffs
from hdsl.models.metered import ModelClient, OnDelta
from hdsl.models.model import ModelError, ModelRequest
from hdsl.runtime.episode import EpisodeState
from hdsl.runtime.failures import overflowed
from hdsl.runtime.judging import answer_in, question_messages
from hdsl.runtime.prompting import AgentState, model_request, reply_cap

_NOTICEABLE = 2000
"""Characters by which a prompt must grow before its count of tokens has to."""
_CUT_SHORT = (
    "the dialogue grew but the server counted no more of it, so it may be dropping the start; "
    "raise its context size, or set `memory.context.window`"
)


class ModelCaller:
    """Asks the model for one episode, and charges each reply to it."""

    def __init__(self, episode: EpisodeState, model: ModelClient) -> None:
        self._episode, self._model = episode, model
        self._name: str = getattr(model, "name", "")  # A stand-in has none.
        self._cut_offs = CutOffs()
        self._longest = (0, 0)
        """The characters of the longest prompt so far, and the tokens that the server saw in it."""

    async def ask(
        self, asked: frames.AskModel, caller: AgentState
    ) -> frames.ModelSaid | frames.Overflow:
        episode = self._episode
        self._check_budget()
        caller.turns += 1
        request = model_request(asked, episode, caller, constrained=self._model.constrained)
        with episode.tracer.chat(self._name):
            is_live = asked.purpose == "act" and not (caller.subagent or self._holds_words)
            on_delta = episode.setup.callbacks.on_delta if is_live else None
            reply = await self._complete(request, episode.setup.sample, on_delta)
            self._cut_offs.add(reply.completion, request.max_tokens)
            completion = self._settle(reply, asked.purpose, caller)
        if completion.refused:
            reason = f"the model refused: {episode.session.parting_words(completion.message.text)}"
            raise EpisodeOver(Ending(outcome="stopped", rule="model.refusal", reason=reason))
        if completion.overflow:
            if caller.overflowed or not episode.plan.program.window.tokens:
                raise EpisodeOver(overflowed(completion.overflow, episode.plan))
            caller.overflowed = asked.purpose == "act"
            return frames.Overflow()
        if asked.purpose == "act":
            caller.latest, caller.overflowed = (request, completion.message), False
            self._check_usage(request, completion)
        return frames.ModelSaid(completion.message, completion.truncated)

    async def agreement(self, rule: Rule, caller: AgentState) -> float:
        """The share of further samples that make the same calls as the latest reply."""
        if not caller.latest:
            return 0
        (request, reply), agreeing = caller.latest, 0
        usual = request.temperature or (1 if self._model.constrained else None)
        temperature = usual if rule.temperature is None else rule.temperature
        request = replace(request, temperature=temperature)
        for number in range(rule.samples):
            enforce(self._episode.session.spent.before_reply(as_turn=False))
            sample = self._episode.setup.sample
            with self._episode.tracer.chat(self._name):
                drawn = await self._complete(request, sample and f"{sample}/{number}")
                completion = self._settle(drawn, "confidence", caller)
            agreeing += _calls(completion.message) == _calls(reply)
        return agreeing / rule.samples

    async def judge(self, question: str, call: ToolCall, caller: AgentState) -> bool | None:
        episode, settings = self._episode, self._episode.plan.model
        enforce(episode.session.spent.before_reply(as_turn=False))
        messages = question_messages(question, call, episode.masked_history, episode.mask)
        cap = reply_cap(episode)
        request = ModelRequest(messages, (), (), settings.temperature, cap, settings.effort)
        with episode.tracer.chat(self._name):
            reply = await self._complete(request, episode.setup.sample)
            return answer_in(self._settle(reply, "judge", caller).message)

    @property
    def _holds_words(self) -> bool:
        """Whether a check, a plugin or the agent's own review may yet change or reject them."""
        program = self._episode.plan.program
        may_change = bool(program.plugins) or program.strategy == "reflect"
        return may_change or self._episode.policy.judges_answers

    def _check_budget(self) -> None:
        """If the turns went on replies that were cut off, more turns would not help."""
        decision = self._episode.session.spent.before_reply(as_turn=True)
        if decision and decision.rule == "budget.turns" and self._cut_offs.are_most:
            reason = f"it ran out of turns, since {self._cut_offs}"
            raise EpisodeOver(Ending(outcome="stopped", rule="model.max_tokens", reason=reason))
        enforce(decision)

    async def _complete(
        self, request: ModelRequest, sample: str | None, on_delta: OnDelta | None = None
    ) -> ModelReplied:
        episode, left = self._episode, self._episode.timer.left
        if recorded := episode.setup.resume_log.take(ModelReplied):
            return recorded
        try:
            with episode.timer.paused():
                return await self._model.ask(request, sample, left, on_delta)
        except TimeoutError:
            episode.timer.charge(left or 0)
            raise EpisodeOver(out_of_time(episode.plan)) from None
        except ModelError as error:
            if error.failure != "context":
                raise
            nothing = Completion(message=Message("assistant", ""), overflow=str(error))
            return ModelReplied(completion=nothing, reused=False)

    def _settle(self, reply: ModelReplied, purpose: str, caller: AgentState) -> Completion:
        episode = self._episode
        episode.timer.charge(reply.completion.seconds)
        if (reply.purpose, reply.agent) != (purpose, caller.subagent):
            reply = reply.model_copy(update={"purpose": purpose, "agent": caller.subagent})
        with episode.atomic():
            enforce(episode.session.record(reply))
        return reply.completion

    def _check_usage(self, request: ModelRequest, completion: Completion) -> None:
        if completion.estimated:
            return
        cap, written = request.max_tokens, completion.output_tokens
        if cap is not None and written > cap:
            message = f"the server wrote {written} tokens, past the cap of {cap}"
            self._episode.session.record(Note(rule="model.max_tokens", text=message))
        size, (longest, counted) = sum(len(chat.text) for chat in request.messages), self._longest
        if size > longest + _NOTICEABLE:
            if completion.input_tokens <= counted:
                self._episode.session.record(Note(rule="model.context", text=_CUT_SHORT))
            self._longest = size, completion.input_tokens


def _calls(reply: Message) -> set[object]:
    return {(call.tool, frozen(read_arguments(call.arguments, {}))) for call in reply.calls}
