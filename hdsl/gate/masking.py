"""Masks what a harness redacts, on everything that goes to an agent."""

import re
from collections.abc import Sequence

from hdsl.expr.functions import pattern
from hdsl.expr.values import is_number, structured
from hdsl.plan import Redaction
from hdsl.wire.data import Json, to_text

_SHORTEST_SECRET = 3


class Mask:
    """One episode's. It remembers what masked fields held, since a message may quote that."""

    def __init__(self, redactions: Sequence[Redaction]) -> None:
        self._patterns = [(pattern(r.pattern), r.mask) for r in redactions if r.pattern is not None]
        self._fields = {field: r.mask for r in redactions for field in r.fields}
        self._secrets: dict[str, str] = {}

    def text(self, text: str) -> str:
        for secret in sorted((s for s in self._secrets if s in text), key=len, reverse=True):
            whole = rf"(?<![0-9A-Za-z]){re.escape(secret)}(?![0-9A-Za-z])"
            text = self._secrets[secret].join(re.split(whole, text))
        for regex, mask in self._patterns:
            text = regex.sub(lambda _, mask=mask: mask, text)
        return text

    def value(self, value: Json) -> Json:
        if not (self._patterns or self._fields):
            return value
        self._learn(value, None)
        return self._masked(value)

    def _learn(self, value: Json, mask: str | None) -> None:
        if isinstance(inner := structured(value), dict):
            for key, item in inner.items():
                self._learn(item, self._fields.get(key, mask))
        elif isinstance(inner, list):
            for item in inner:
                self._learn(item, mask)
        elif (
            mask is not None
            and (isinstance(value, str) or is_number(value))
            and len(text := to_text(value)) >= _SHORTEST_SECRET
        ):
            self._secrets[text] = mask

    def _masked(self, value: Json) -> Json:
        """Part by part, since JSON's escapes could hide a match from a pattern."""
        if isinstance(value, dict):
            return {
                self.text(k): self._fields[k] if k in self._fields else self._masked(v)
                for k, v in value.items()
            }
        if isinstance(value, list):
            return list(map(self._masked, value))
        if isinstance(inner := structured(value), dict | list):
            return to_text(self._masked(inner))
        masked = self.text(text := to_text(value))
        return value if masked == text else masked
