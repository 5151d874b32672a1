"""A checkpoint as transformers reads it. What can be refused is, before its weights are fetched."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import peft
import safetensors
import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    logging,
)

from hdsl.core.errors import InputError
from hdsl.models.local.adapters import find_adapter
from hdsl.models.local.chat_form import ChatForm
from hdsl.models.local.template import ChatTemplate, ChatTemplateError

_UNREADABLE = (OSError, ValueError, RuntimeError, ImportError, safetensors.SafetensorError)


class Pretrained:
    """The small files of a checkpoint, or of an adapter and its base."""

    def __init__(self, name: str) -> None:
        logging.disable_progress_bar()
        self._name, self.adapter = name, find_adapter(name)
        self.base = self.adapter.base if self.adapter else _absolute_name(name)
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        if name.endswith(".gguf"):
            raise InputError(f"{name}: a GGUF file cannot be trained; name its checkpoint")
        with self._reading():
            config = AutoConfig.from_pretrained(self.base, trust_remote_code=False)
            if type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING:
                raise ValueError(f"`{config.model_type}` is not a model that writes text")
            self.config = config.get_text_config()
            self.tokenizer = AutoTokenizer.from_pretrained(self.base, trust_remote_code=False)
            if not self.tokenizer.chat_template:
                raise InputError(
                    f"{name}: it has no chat template; name an instruction-tuned model"
                )
            bos, eos = self.tokenizer.bos_token or "", self.tokenizer.eos_token or ""
            template = ChatTemplate(self.tokenizer.get_chat_template(), bos, eos)
        self.form = ChatForm(template, bool(self.adapter and self.adapter.is_compact))

    @property
    def keeps_every_token(self) -> bool:
        """Only then can its cache be cut back and shared. A window or a running state forgets."""
        if kinds := getattr(self.config, "layer_types", None):
            return set(kinds) == {"full_attention"}
        return not getattr(self.config, "sliding_window", None)

    def network(self, dtype: Any) -> Any:
        """With its adapter, if it has one, still apart from the weights."""
        with self._reading():
            model = AutoModelForCausalLM.from_pretrained(self.base, dtype=dtype)
            if self.adapter:
                model = peft.PeftModel.from_pretrained(model, self.adapter.folder)
        return model

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (*_UNREADABLE, ChatTemplateError) as error:
            cause = str(error).partition("\n")[0]
            message = f"{self._name}: it is not a checkpoint that can be run or trained: {cause}"
            raise InputError(message) from None


def fastest_dtype(device: str) -> Any:
    """bfloat16 where the device has instructions for it. Elsewhere it is slower than float32."""
    if device == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu._is_amx_tile_supported()
    return torch.bfloat16 if is_native else torch.float32


def trainable(name: str) -> Pretrained:
    if (found := Pretrained(name)).adapter and not found.adapter.harness:
        raise InputError(f"{name}: training goes on only from an adapter that hdsl trained")
    return found


def _absolute_name(name: str) -> str:
    """A name that still finds the model from another folder."""
    return str(path.resolve()) if (path := Path(name).expanduser()).exists() else name
