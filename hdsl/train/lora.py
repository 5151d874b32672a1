"""A model with a new LoRA adapter, and the one gradient step that SFT and GRPO both take."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

import peft
import safetensors.torch
import torch
from peft.helpers import disable_input_dtype_casting

from hdsl.core.errors import HdslError, InputError
from hdsl.core.io import make_folder, replacing, write_text
from hdsl.core.json import JsonObject
from hdsl.evaluation.model_io import Exchange
from hdsl.lang.compiler.harness import Harness
from hdsl.models.local import adapters
from hdsl.models.local.template import ChatTemplateError
from hdsl.train.config import CHECKPOINT
from hdsl.train.dataset import SampledTokens, Tokens, tokenized
from hdsl.train.guide import GrammarGuide
from hdsl.train.pretrained import fastest_dtype, trainable

RANK, ALPHA = 8, 16
_TOKENS_AT_ONCE, _MOST_PADDING = 2048, 256

WeightedSequence = tuple[Tokens, float]
"""A sequence, and how much more likely it should become: 1, or an advantage."""


@dataclass
class _Repeated:
    """A sequence, with how often it came and the sum of its weights."""

    tokens: Tokens
    weight: float = 0
    copies: int = 0


class LoraModel:
    """A language model with a LoRA adapter that can be trained, saved and checkpointed."""

    def __init__(self, name: str, seed: int) -> None:
        """`name` is a checkpoint, or an adapter to fold into its own."""
        self._source = source = trainable(name)
        self.tokenizer, self.form = source.tokenizer, source.form
        self._parent, self._base, self._device = source.adapter, source.base, source.device
        torch.manual_seed(seed % 2**63)
        self._dtype = fastest_dtype(source.device)
        model = source.network(self._dtype)
        if self._parent:
            model = model.merge_and_unload()
            vars(model).pop("peft_config", None)
        lora = peft.LoraConfig(
            r=RANK, lora_alpha=ALPHA, target_modules="all-linear", task_type="CAUSAL_LM"
        )
        self._model = peft.get_peft_model(model, lora).to(self._device).eval()
        self._trained = [weights for weights in self._model.parameters() if weights.requires_grad]
        self._optimizer = torch.optim.AdamW(self._trained, weight_decay=0)

    def tokenized(self, steps: Iterable[Exchange]) -> list[Tokens]:
        """To be learnt among all tokens, so that the policy keeps to the grammar by itself."""
        return [Tokens(each.ids, each.own) for each in self.sampled(steps)]

    def sampled(self, steps: Iterable[Exchange]) -> list[SampledTokens]:
        """To be learnt among the tokens that the grammar allowed, as they were chosen."""
        try:
            return tokenized(steps, self.tokenizer, self.form)
        except ChatTemplateError as error:
            raise InputError(f"{self._base}: {error}") from None

    def learn(
        self, weighted: Sequence[WeightedSequence], rate: float, kl_weight: float = 0
    ) -> tuple[float, float]:
        """One gradient step. Gives the loss and the KL from the starting policy, per own token."""
        total, loss, divergence = sum(sum(tokens.own) for tokens, _ in weighted), 0.0, 0.0
        for batch in _batches(_distinct(weighted)):
            sequences = [each.tokens for each in batch]
            log_probs = self.log_probabilities(sequences)
            per_token = [each for each in batch for _ in range(sum(each.tokens.own))]
            weights = log_probs.new_tensor([each.weight for each in per_token])
            part = -(weights * log_probs).sum() / total
            if kl_weight:
                with torch.no_grad(), self._model.disable_adapter():
                    reference = self.log_probabilities(sequences)
                log_ratio = (reference - log_probs).clamp(max=10)
                copies = log_probs.new_tensor([each.copies for each in per_token])
                kl = (copies * (log_ratio.exp() - log_ratio - 1)).sum() / total
                part, divergence = part + kl_weight * kl, divergence + kl.item()
            part.backward()
            loss += part.item()
        if not math.isfinite(rate * torch.nn.utils.clip_grad_norm_(self._trained, 1.0).item()):
            raise HdslError("training has diverged; lower --rate")
        self._optimizer.param_groups[0]["lr"] = rate
        self._optimizer.step()
        self._optimizer.zero_grad()
        return loss, divergence

    def log_likelihoods(self, episodes: Sequence[Sequence[Tokens]]) -> list[float]:
        """For each episode, of all the tokens that the policy wrote in it."""
        found: dict[str, float] = {}
        for batch in _batches(_distinct([(tokens, 0) for each in episodes for tokens in each])):
            sequences = [each.tokens for each in batch]
            with torch.no_grad():
                pieces = self.log_probabilities(sequences).split([sum(s.own) for s in sequences])
            found |= {repr(s): own.sum().item() for s, own in zip(sequences, pieces, strict=True)}
        return [sum(found[repr(tokens)] for tokens in each) for each in episodes]

    def log_probabilities(self, sequences: Sequence[Tokens]) -> Any:
        """Of the tokens that the policy wrote, in order. A shared prefix is read only once."""
        network = self._model.get_base_model()
        starts = zip(*(s.ids[: s.own.index(True) - 1] for s in sequences), strict=False)
        prefix = takewhile(lambda column: len(set(column)) == 1, starts)
        common = len(list(prefix)) if self._source.keeps_every_token else 0
        ids = self._padded([s.ids for s in sequences])
        own = self._padded([list(map(int, s.own)) for s in sequences])
        cache = None
        wanted = own[:, common + 1 :].bool()
        with self._mixed_precision():
            if common:
                cache = network.get_decoder()(input_ids=ids[:1, :common], use_cache=True).cache
                cache.batch_repeat_interleave(len(sequences))
            # The head sees only these positions. The network then caps or scales as it always does.
            head = network.get_output_embeddings()
            with head.register_forward_pre_hook(lambda _, states: states[0][wanted][None]):
                logits = network(input_ids=ids[:, common:-1], cache=cache).logits[0]
        logits, targets = logits.float(), ids[:, common + 1 :][wanted]
        if any(isinstance(tokens, SampledTokens) for tokens in sequences):
            barred = torch.cat([self._barred(tokens, logits.shape[1]) for tokens in sequences])
            logits = logits.masked_fill(barred.to(self._device), -torch.inf)
        return -torch.nn.functional.cross_entropy(logits, targets, reduction="none")

    def _barred(self, tokens: Tokens, width: int) -> Any:
        """For each token that the policy wrote, those that it could not have written there."""
        barred = torch.zeros(sum(tokens.own), width, dtype=torch.bool)
        for grammar, start, stop in tokens.grammars if isinstance(tokens, SampledTokens) else ():
            choices = self._guide.choices(grammar, tokens.ids[start:stop])
            for row, allowed in enumerate(choices, sum(tokens.own[:start])):
                barred[row] = True
                barred[row, : len(allowed)] = ~allowed[:width]
        return barred

    @cached_property
    def _guide(self) -> GrammarGuide:
        return GrammarGuide(self._source, self._model)

    @contextmanager
    def _mixed_precision(self) -> Iterator[None]:
        """The adapter is kept in float32, and multiplied in the frozen weights' type."""
        is_mixed = self._dtype != torch.float32
        with (
            torch.autocast(self._device, torch.bfloat16, enabled=is_mixed),
            disable_input_dtype_casting(self._model),
        ):
            yield

    def _padded(self, rows: list[list[int]]) -> Any:
        longest = max(map(len, rows))
        return torch.tensor([row + [0] * (longest - len(row)) for row in rows], device=self._device)

    def save(self, folder: Path, harness: Harness) -> None:
        """Two LoRAs side by side are one of their joint rank, so it needs only the base model."""
        weights = peft.get_peft_model_state_dict(self._model, save_embedding_layers=False)
        rank = RANK
        if self._parent:
            rank += self._parent.rank
            inherited = safetensors.torch.load_file(self._parent.folder / adapters.WEIGHTS)
            for name, old in inherited.items():
                weights[name] = torch.cat([old, weights[name].cpu()], dim=int("lora_B" in name))
        config = replace(
            self._model.peft_config["default"],
            r=rank,
            lora_alpha=rank * ALPHA // RANK,
            base_model_name_or_path=self._base,
            inference_mode=True,
        )
        file = folder / adapters.WEIGHTS
        _write(file, lambda draft: safetensors.torch.save_file(weights, draft, {"format": "pt"}))
        pairing = {
            "version": adapters.VERSION,
            "harness": adapters.fingerprint(harness.plan),
            "compact": self.form.is_compact,
        }
        write_text(folder / adapters.HARNESS, harness.text)
        write_text(folder / adapters.PAIRING, json.dumps(pairing) + "\n")
        config_text = json.dumps(config.to_dict(), indent=2, default=sorted)
        write_text(folder / adapters.CONFIG, config_text + "\n")

    def checkpoint(self, folder: Path, experiment: str, state: JsonObject) -> None:
        kept = {
            "version": adapters.VERSION,
            "experiment": experiment,
            "state": json.dumps(state),
            "weights": [weights.detach() for weights in self._trained],
            "optimizer": self._optimizer.state_dict(),
        }
        _write(folder / CHECKPOINT, lambda draft: torch.save(kept, draft))

    def restore(self, folder: Path, experiment: str) -> JsonObject:
        """The state that came with the checkpoint, which is empty if there is none."""
        if not (file := folder / CHECKPOINT).exists():
            return {}
        try:
            kept = torch.load(file, self._device, weights_only=True)
        except Exception as error:  # torch names no kind for a damaged file.
            raise InputError(f"{file}: cannot read it: {type(error).__name__}") from None
        if (kept["version"], kept["experiment"]) != (adapters.VERSION, experiment):
            message = f"{file}: it comes from other data or settings; train into a new folder"
            raise InputError(message)
        for weights, stored in zip(self._trained, kept["weights"], strict=True):
            weights.data.copy_(stored)
        self._optimizer.load_state_dict(kept["optimizer"])
        state: JsonObject = json.loads(kept["state"])
        return state


def _distinct(weighted: Sequence[WeightedSequence]) -> list[_Repeated]:
    """Rollouts of one task are often the same, and are then read only once."""
    found: dict[str, _Repeated] = {}
    for tokens, weight in weighted:
        same = found.setdefault(repr(tokens), _Repeated(tokens))
        same.weight += weight
        same.copies += 1
    return list(found.values())


def _batches(distinct: Sequence[_Repeated]) -> Iterator[list[_Repeated]]:
    """Of like lengths, so that little is padding."""
    batch: list[_Repeated] = []
    for item in sorted(distinct, key=lambda item: len(item.tokens.ids)):
        length = len(item.tokens.ids)
        padding = sum(length - len(each.tokens.ids) for each in batch)
        if batch and ((len(batch) + 1) * length > _TOKENS_AT_ONCE or padding > _MOST_PADDING):
            yield batch
            batch = []
        batch.append(item)
    if batch:
        yield batch


def _write(file: Path, write: Callable[[Path], None]) -> None:
    """In one step, so that an interruption leaves the last one whole."""
    make_folder(file.parent)
    try:
        with replacing(file) as draft:
            write(draft)
    except (OSError, RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(f"{file}: cannot write it: {error}") from None
