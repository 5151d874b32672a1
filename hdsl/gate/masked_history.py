"""A history as an agent may know it.

No search can find a secret once an expression has sliced it or changed its case. So whatever a
harness computes for a model to read is evaluated on a masked copy of the history, which does not
hold the secret at all. Only the conditions of rules read the original.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from hdsl.core.json import Json, JsonObject
from hdsl.core.types import ToolCall, ToolSpec
from hdsl.gate.redaction import Mask
from hdsl.lang.expr.history import Consultation, History, PastCall, TrustedFields
from hdsl.lang.expr.scope import Scope
from hdsl.lang.expr.values import Unknown
from hdsl.lang.plan import Redaction

_NO_MASK = Mask(())


class MaskingHistory(History):
    """The history of a harness that redacts. Its mask and its copy catch up when they are read."""

    def __init__(
        self,
        now: float,
        context: JsonObject,
        writes: Sequence[str],
        tools: Iterable[ToolSpec],
        trusted: TrustedFields,
        redactions: Sequence[Redaction],
    ) -> None:
        super().__init__(now, context, writes, tools, trusted)
        self._mask, self._unlearnt = Mask(redactions), list[Json]([context])
        self._copy = History(now, {}, writes, self.tools.values(), trusted)
        self._uncopied: list[PastCall | JsonObject] = []
        self._context_masked_at = -1

    def add_message(self, role: str, text: str, index: int | None = None) -> None:
        super().add_message(role, text, index)
        self._unlearnt.append(text)
        self._uncopied.append(self.messages[-1])

    def add_call(
        self,
        tool: str,
        args: JsonObject,
        result: Json,
        error: str | None,
        *,
        certain: bool = True,
        index: int | None = None,
        read_only: bool = False,
    ) -> PastCall:
        made = tool, args, result, error
        call = super().add_call(*made, certain=certain, index=index, read_only=read_only)
        self._unlearnt += [args, call.result, error]
        self._uncopied.append(call)
        return call

    def add_consultation(self, call: ToolCall, need: ToolCall | str, answer: Consultation) -> None:
        super().add_consultation(call, need, answer)
        self._unlearnt += answer

    @property
    def mask(self) -> Mask:
        self._mask.learn(self._unlearnt)
        self._unlearnt.clear()
        return self._mask

    @property
    def masked(self) -> History:
        mask, copy = self.mask, self._copy
        for entry in self._uncopied:
            if isinstance(entry, PastCall):
                call = masked_call(mask, entry)
                made = call.tool, call.args, call.result, call.error
                copy.add_call(
                    *made, certain=call.certain, index=call.index, read_only=call.read_only
                )
            else:
                copy.add_message(entry["role"], mask.text(entry["text"]), entry["index"])
        self._uncopied.clear()
        if self._context_masked_at != mask.learnt:
            copy.context, self._context_masked_at = mask.value(self.context), mask.learnt
        copy.running = {id: masked_call(mask, call) for id, call in self.running.items()}
        copy._consultations = {}
        consulted = (each for own in self._consultations.values() for each in own.values())
        for about, need, answer in consulted:
            need = need if isinstance(need, str) else replace(need, args=mask.value(need.args))
            about = replace(about, args=mask.value(about.args))
            copy.add_consultation(about, need, Consultation(*mask.value([*answer])))
        copy.now, copy.turn = self.now, self.turn
        copy.length, copy._permit = self.length, self._permit
        return copy


def mask_of(history: History) -> Mask:
    """It knows every secret that the history holds."""
    return history.mask if isinstance(history, MaskingHistory) else _NO_MASK


def masked_history(history: History) -> History:
    return history.masked if isinstance(history, MaskingHistory) else history


def masked_scope(scope: Scope) -> Scope:
    """The scope itself, if nothing is redacted."""
    if not (mask := mask_of(scope.history)):
        return scope
    names = scope.names.items()
    data = {n: value for n, value in names if n != "tool" and not isinstance(value, Unknown)}
    masked = dict(zip(data, mask.value(list(data.values())), strict=True))
    return Scope(masked_history(scope.history), {**scope.names, **masked})


def masked_call(mask: Mask, call: PastCall) -> PastCall:
    if not mask:
        return call
    args, result = mask.value([call.args, call.result])
    return replace(call, args=args, result=result, error=call.error and mask.text(call.error))
