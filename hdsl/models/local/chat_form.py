"""The text that a model is given and the text that it writes, for running and training alike."""

from hdsl.core.types import Message
from hdsl.models.local.native import NativeTranscript
from hdsl.models.local.template import ChatTemplate, Thought
from hdsl.models.local.tool_format import MARK, find_tool_format
from hdsl.models.local.transcript import Transcript
from hdsl.models.model import ModelRequest

REASONING = "reasoning_content"
"""The key of a thought in a message's `echo`."""


class ChatForm:
    """A chat template with its own tool-call format, or else with hdsl's compact one."""

    def __init__(self, template: ChatTemplate, compact: bool = False) -> None:
        self.template = template
        self._calls = None if compact else find_tool_format(template)
        self.is_compact = self._calls is None
        self.ends = [template.end, *([self._calls.end] if self._calls else [])]
        thought = "".join(template.thought or ())
        call_marks = self._calls.marks if self._calls else []
        self.marks = MARK.findall(template.lead + thought) + call_marks
        """The special tokens that are part of a reply's text."""

    def transcript(self, request: ModelRequest) -> Transcript | NativeTranscript:
        if self._calls:
            return NativeTranscript(request, self._calls, self.template.lead)
        return Transcript(request)

    def thought(self, request: ModelRequest) -> Thought | None:
        """A model thinks only if the harness asks for an effort."""
        return None if request.effort in (None, "none", "minimal") else self.template.thought

    def prompt(self, request: ModelRequest) -> str:
        transcript, effort = self.transcript(request), self.thought(request) and request.effort
        prompt = self.template.prompt(transcript.messages(), transcript.tools(), effort or None)
        return prompt if effort else prompt + self._lead

    def after_thought(self, thought: Thought) -> str:
        return thought.closing + thought.gap + self._lead

    def spoken(self, begun: str) -> str:
        """A reply, less a thought that the model has begun it with unasked."""
        if not (thought := self.template.thought):
            return begun
        opening, text = thought.opening.strip(), begun.lstrip()
        if text.startswith(opening):
            return text.partition(thought.closing)[2].lstrip()
        return "" if opening.startswith(text) else begun

    def reply(self, request: ModelRequest, said: Message, truncated: bool) -> str:
        """What the model writes after `prompt` to say this."""
        end = self._calls.end if self._calls and said.calls else self.template.end
        text = said.text if truncated else self.transcript(request).write(said) + end
        if not (thought := self.thought(request)):
            return text
        return str(said.echo.get(REASONING, "")) + (text and self.after_thought(thought) + text)

    @property
    def _lead(self) -> str:
        """A compact call stands where an answer's words do."""
        return self.template.lead if self.is_compact else ""
