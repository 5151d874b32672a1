"""Transformers as an engine, for the checkpoints that hdsl does not convert for llama.cpp."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import torch

from hdsl.models.local.model import (
    EngineError,
    Generation,
    OnProgress,
    PromptTooLongError,
    Sampling,
    context_for,
)
from hdsl.train.guide import GrammarGuide
from hdsl.train.pretrained import Pretrained


class TorchEngine:
    """Runs a checkpoint, with or without an adapter."""

    def __init__(self, name: str) -> None:
        self._source = source = Pretrained(name)
        self.form = source.form
        self.own_context: int = getattr(source.config, "max_position_embeddings", 0)
        self.context = context_for(self.own_context)
        # Many processors are slow at half precision.
        dtype = torch.float32 if source.device == "cpu" else "auto"
        self._network = source.network(dtype).to(source.device).eval()
        self._guide = GrammarGuide(source, self._network)
        self._vocabulary = self._guide.vocabulary
        self._unwritten = set(self._vocabulary.special_token_ids)
        self._cache: Any = None
        self._cached: list[int] = []

    def generate(self, prompt: str, sampling: Sampling, go_on: OnProgress) -> Generation:
        ids = self._vocabulary(prompt)
        if len(ids) >= self.context:
            raise PromptTooLongError(len(ids))
        most, written, text = min(sampling.most_tokens, self.context - len(ids)), b"", ""
        try:
            for count, token in zip(range(1, most + 1), self._sample(ids, sampling), strict=False):
                if token in self._guide.ends:
                    return Generation(text, len(ids), count, truncated=False)
                written += b"" if token in self._unwritten else self._vocabulary.tokens[token]
                text = written.decode(errors="ignore")
                if stop := next((each for each in sampling.stops if each and each in text), None):
                    return Generation(text.partition(stop)[0], len(ids), count, truncated=False)
                if not go_on(text):
                    break
        except RuntimeError as error:  # Such as memory running out.
            self._cache, self._cached = None, []
            raise EngineError(str(error).partition("\n")[0]) from None
        return Generation(text, len(ids), most, truncated=True)

    def close(self) -> None:
        del self._network, self._cache

    def _sample(self, prompt: list[int], sampling: Sampling) -> Iterator[int]:
        rng, matcher = torch.Generator().manual_seed(sampling.seed), None
        if sampling.grammar:
            matcher = self._guide.matcher(sampling.grammar)
        unread = prompt[self._rewind(prompt) :]
        while True:
            logits = self._read(unread)[: len(self._vocabulary.tokens)]
            if matcher:
                allowed = self._guide.allowed(matcher)[: len(logits)]
                logits = logits.masked_fill(~allowed, -torch.inf)
            if sampling.temperature:
                probabilities = (logits / sampling.temperature).softmax(-1)
                token = int(torch.multinomial(probabilities, 1, generator=rng))
            else:
                token = int(logits.argmax())
            yield token
            if matcher:
                matcher.consume_token(token)
            unread = [token]

    def _rewind(self, prompt: list[int]) -> int:
        """Keeps what the last request had in common with this one, and says how long that is."""
        pairs = zip(self._cached, prompt[:-1], strict=False)
        kept = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        if not (kept and self._source.keeps_every_token):
            self._cache, kept = None, 0
        elif kept < len(self._cached):
            self._cache.crop(kept - len(self._cached))
        del self._cached[kept:]
        return kept

    def _read(self, ids: list[int]) -> Any:
        given = torch.tensor([ids], device=self._source.device)
        with torch.no_grad():
            output = self._network(
                input_ids=given, cache=self._cache, use_cache=True, logits_to_keep=1
            )
        self._cache, self._cached = output.cache, self._cached + ids
        return output.logits[0, -1].float().cpu()
