"""The scripted agent behind the golden runs."""

import re

from tests.support.scripted import call

STATE = {"loans": {"L1": {"status": "open", "days_left": 3}}}


def next_step(request, results):
    """Renews at once, and looks only when a denial tells it to. None is the final answer."""
    loan, days = re.search(r"(L\d+) by (\d+)", request).groups()
    if results and "denied" in results[-1] and "get_loan" in results[-1]:
        return "get_loan", {"loan_id": loan}
    if not results or (len(results) == 2 and "denied" in results[0]):
        return "renew_loan", {"loan_id": loan, "days": int(days)}
    return None


def librarian(request):
    asked = next(chat.text for chat in request.messages if chat.role == "user")
    step = next_step(asked, [chat.text for chat in request.messages if chat.role == "tool"])
    return call(step[0], **step[1]) if step else "Done."


def tiny_network(folder):
    """Random weights under the small model's tokenizer."""
    import torch
    import transformers

    small = "HuggingFaceTB/SmolLM2-135M-Instruct"
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 8}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1}
    config = transformers.AutoConfig.from_pretrained(small, **sizes, **heads)
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(small).save_pretrained(folder)
