"""One conversation of a coding agent and its subagents, as its hooks report it."""

from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile

from hdsl.coding.hooks.protocol import HookEvent, HookReplies
from hdsl.coding.hooks.results import (
    TranscriptReader,
    lines_about,
    outcome_in_transcript,
    outcome_of,
)
from hdsl.coding.tools.mapping import ToolMapping
from hdsl.core.json import JsonObject
from hdsl.core.types import EffectRecord, ToolCall
from hdsl.events import AnswerProposed, Approval, Called, Dispatched, UserSpoke
from hdsl.gate.decisions import ALLOW, Decision
from hdsl.gate.outcomes import EpisodeOver, explanation
from hdsl.lang.expr.functions import UNSETTLED
from hdsl.runtime.external import ExternalEpisode, attempted_write

_NO_RESULT = "the agent reported no result"
_CANNOT_ASK = "Nobody can be asked from here, so leave this call to the user."
_WAIT = "Try again once the calls that are still running have finished."
_FILE_TOOLS, _FILE_TOOL_SECONDS = ("read", "search", "edit", "patch"), 10
_MOST_LOOKUPS = 8
_MOST_REJECTIONS = 8


class HookedConversation:
    """Takes each event to the episode, and gives the hook's reply. An empty one objects to nothing.

    A call is under way as `ID#N`, since an agent's ids may repeat or be missing."""

    def __init__(
        self,
        episode: ExternalEpisode,
        add_effect: Callable[[EffectRecord], None],
        mapping: ToolMapping,
        replies: HookReplies,
        read_transcript: TranscriptReader = lines_about,
    ) -> None:
        self._episode, self._session, self._add_effect = episode, episode.session, add_effect
        self._mapping, self._replies, self._read = mapping, replies, read_transcript
        self._asked = set[str | None]()
        self._transcripts: dict[str, str | None] = {}
        """Of each call that is under way. A subagent has one of its own."""

    def take(self, event: HookEvent) -> JsonObject:
        with self._episode.step():
            match event.hook_event_name:
                case "PreToolUse":
                    return self._before_call(event)
                case "PostToolUse" | "PostToolUseFailure":
                    return self._after_call(event)
                case "UserPromptSubmit" if event.is_from_the_user:
                    return self._on_prompt(event)
                case "Stop" if not event.agent_id:
                    return self._on_stop(event)
        return {}

    def _before_call(self, event: HookEvent) -> JsonObject:
        episode, call, id = self._episode, self._call_of(event), self._new_id(event)
        self._settle_unreported(event)
        decision, advice = episode.check(id, call), ""
        if decision.verdict == "ask":
            if self._replies.may_ask(event):
                self._asked.add(event.tool_use_id)
                return self._replies.ask(decision.say)
            refusal = Approval(**vars(call), granted=False, guards=decision.rules)
            decision, advice = episode.answer_question(id, refusal), f" {_CANNOT_ASK}"
        if UNSETTLED in decision.say and self._session.under_way:
            advice += f" {_WAIT}"
        self._note_write(call, decision)
        if decision.ends_episode:
            return self._replies.end(event, decision.say)
        if decision.verdict == "deny":
            return self._replies.deny(f"{episode.denial(decision).error}{advice}")
        self._transcripts[id] = event.transcript_path
        return {}

    def _after_call(self, event: HookEvent) -> JsonObject:
        episode, call = self._episode, self._call_of(event)
        outcome = outcome_of(self._replies.agent, call.tool, event, self._read)
        id = self._under_way(event, call)
        if not id and self._was_given_up(call):
            id = self._dispatch(event, call)
            if call.tool == "shell":  # It must not vouch for what was done while it ran.
                outcome.get("result", {}).pop("exit_code", None)
        try:
            if id := id or self._admit_after_all(event, call):
                self._report(id, outcome)
        except EpisodeOver as over:
            return self._replies.end(event, explanation(over.ending))
        masked = episode.mask.value(event.tool_response)
        return {} if masked == event.tool_response else self._replies.mask(masked)

    def _on_prompt(self, event: HookEvent) -> JsonObject:
        self._settle_unreported(event, all_of_them=True)
        try:
            self._episode.hear(event.prompt)
        except EpisodeOver as over:
            return self._replies.block(explanation(over.ending))
        return {}

    def _on_stop(self, event: HookEvent) -> JsonObject:
        self._settle_unreported(event, all_of_them=True)
        try:
            objection = self._episode.judge_answer(event.last_assistant_message or "")
        except EpisodeOver as over:
            return self._replies.tell_user(f"The harness ended this: {explanation(over.ending)}")
        if not objection:
            return {}
        if self._rejections() > _MOST_REJECTIONS:  # Codex would try for ever.
            return self._replies.tell_user(f"The agent stopped all the same. {objection}")
        return self._replies.block(objection)

    def _settle_unreported(self, event: HookEvent, *, all_of_them: bool = False) -> None:
        """A call with no result makes the history unknown, and some results never come."""
        calls = list(self._session.under_way.values())
        for age, call in enumerate(reversed(calls)):
            use_id, outcome = _use_id(call.id), None
            is_lost = all_of_them or use_id == event.tool_use_id or self._is_overdue(call)
            if is_lost or age < _MOST_LOOKUPS:
                transcript = self._transcripts.get(call.id, event.transcript_path)
                outcome = outcome_in_transcript(self._read(transcript, use_id), use_id, call.tool)
            if outcome or is_lost:
                with suppress(EpisodeOver):  # The event's own step meets the ending.
                    self._report(call.id, outcome or {"error": _NO_RESULT})

    def _is_overdue(self, call: Dispatched) -> bool:
        is_quick = call.tool in _FILE_TOOLS
        timeout = _FILE_TOOL_SECONDS if is_quick else self._episode.plan.sandbox.tool_time
        return self._episode.history.now - (call.at or 0) > timeout

    def _under_way(self, event: HookEvent, call: ToolCall) -> str | None:
        """Another hook may have rewritten the arguments, so they count only if there is no id."""
        for each in self._session.under_way.values():
            is_same = event.tool_use_id or (each.tool, each.args) == (call.tool, call.args)
            if is_same and _use_id(each.id) == (event.tool_use_id or ""):
                return each.id
        return None

    def _was_given_up(self, call: ToolCall) -> bool:
        for past in reversed(self._session.events):
            if isinstance(past, Called) and (past.tool, past.args) == (call.tool, call.args):
                return past.error == _NO_RESULT
        return False

    def _admit_after_all(self, event: HookEvent, call: ToolCall) -> str | None:
        """A result is the only sign that the user said yes, or of a call made before the gate was
        up. That of a denied call is ignored, and so is one that the transcript gave already."""
        decision = self._session.check_call(call.tool, call.args)
        known_ids = map(_use_id, self._session.dispatch_ids)
        is_new = not event.tool_use_id or event.tool_use_id not in known_ids
        if decision.verdict == "ask" and self._replies.may_ask(event):
            self._session.record(Approval(**vars(call), granted=True, guards=decision.rules))
        elif event.tool_use_id not in self._asked and not (is_new and decision.verdict == "allow"):
            return None
        self._asked.discard(event.tool_use_id)
        self._note_write(call, ALLOW)
        return self._dispatch(event, call)

    def _dispatch(self, event: HookEvent, call: ToolCall) -> str:
        self._session.admit(id := self._new_id(event), call, ALLOW, None)
        return id

    def _report(self, id: str, outcome: JsonObject) -> None:
        self._transcripts.pop(id, None)
        self._episode.report(id, **outcome)

    def _note_write(self, call: ToolCall, decision: Decision) -> None:
        if effect := attempted_write(self._episode, call, decision):
            self._add_effect(effect)

    def _rejections(self) -> int:
        """Since the user's latest message."""
        latest = takewhile(lambda e: not isinstance(e, UserSpoke), reversed(self._session.events))
        return sum(isinstance(e, AnswerProposed) and bool(e.rejected_by) for e in latest)

    def _call_of(self, event: HookEvent) -> ToolCall:
        return self._mapping.judged(event.tool_name, event.tool_input, event.cwd or "")

    def _new_id(self, event: HookEvent) -> str:
        return f"{event.tool_use_id or ''}#{len(self._session.dispatch_ids)}"


def _use_id(id: str) -> str:
    return id.rpartition("#")[0]
