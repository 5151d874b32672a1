import asyncio
import json
from pathlib import Path

import pytest

from hdsl.api.probe import run_probe
from hdsl.core.errors import InputError
from hdsl.core.types import Message
from hdsl.core.usage import Price
from hdsl.evaluation.tasks import Task
from hdsl.events import Completion
from hdsl.models.model import Model
from hdsl.store.budget import BudgetTracker, OutOfBudgetError, RunBudget
from hdsl.store.runs import Store
from tests.support.harnesses import bank, bank_text
from tests.support.scripted import settings, write_tasks

PRICES = "model { input_price: 100; output_price: 1000 }"
TASKS = [Task(id=number, request=f"Task {number}.") for number in range(40)]


class Metered(Model):
    """A scripted model that writes up to its cap, and keeps its own bill."""

    name, constrained, slots = "metered", False, 8

    def __init__(self):
        self.calls = self.tokens = self.cost = 0

    async def complete(self, request):
        written = min(500, request.max_tokens or 500)
        self.calls, self.tokens, self.cost = (
            self.calls + 1,
            self.tokens + 300 + written,
            self.cost + 0.03 + written / 1000,
        )
        await asyncio.sleep(0.1)
        return Completion(
            message=Message("assistant", "Done."),
            input_tokens=300,
            output_tokens=written,
            truncated=written < 500,
        )


def probe(model, harness=None, tasks=TASKS, **given):
    chosen = settings(model, sandbox="jail", **({"jobs": 8} | given))
    return asyncio.run(run_probe([harness or bank(PRICES)], tasks, chosen))


LIMITS = {"calls": "max_model_calls", "tokens": "max_tokens", "cost": "max_cost"}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "limit"), [("calls", 11), ("tokens", 20_000), ("cost", 12)])
def test_no_budget_is_exceeded_and_a_resumed_run_pays_for_nothing_twice(name, limit):
    first = probe(model := Metered(), **{LIMITS[name]: limit})
    results = first.arms[0].results
    assert first.cut_short and 0.7 * limit < getattr(model, name) <= limit
    assert 0 < len(results.scored) < 40 and results.metrics["success"] == 1
    again = probe(model, resume=True, **{LIMITS[name]: limit})
    assert again.cut_short and getattr(model, name) <= limit
    whole = probe(model, resume=True)
    assert (whole.cut_short, len(whole.arms[0].results.scored)) == (None, 40)
    assert getattr(model, name) > limit
    assert (whole.summary.model_calls, whole.summary.tokens) == (model.calls, model.tokens)
    assert model.calls <= 40 + 2 * (name != "calls")


def test_time_is_a_budget_too():
    probed = probe(Metered(), max_time=1, jobs=1)
    assert probed.cut_short and len(probed.arms[0].results.episodes) < 11


@pytest.mark.parametrize(
    ("limits", "price", "told"),
    [
        (RunBudget(cost=0.5), Price(input=1), "0.5 in cost"),  # Its replies are free.
        (RunBudget(tokens=1_234_567), Price(), "1234567 tokens"),
    ],
)
def test_a_prompt_past_the_budget_names_the_limit(limits, price, told):
    budget = BudgetTracker(limits, Store(None).begin("probe", {}))
    with pytest.raises(OutOfBudgetError, match=f"the budget of {told} cannot"):
        asyncio.run(budget.reserve(2_000_000, None, price))


def test_money_needs_prices():
    with pytest.raises(InputError, match="--price"):
        probe(Metered(), bank(), max_cost=1)


@pytest.mark.slow
def test_resume_never_mixes_experiments():
    probe(Metered(), max_model_calls=1)
    with pytest.raises(InputError, match="differ from it: harness"):
        probe(Metered(), bank(PRICES + "# edited"), resume=True)
    with pytest.raises(InputError, match="differ from it: tasks"):
        probe(Metered(), tasks=TASKS[1:], resume=True)


@pytest.mark.slow
@pytest.mark.usefixtures("project")
def test_a_dry_run_estimates_and_calls_nothing(hdsl, server):
    Path("bank.hdsl").write_text(bank_text(PRICES))
    write_tasks(
        Path("t.jsonl"),
        [json.loads(task.model_dump_json(include={"id", "request"})) for task in TASKS],
    )
    flags = "--tasks", "t.jsonl", "--model", "m", "--base-url", server.url, "--trials", 2
    estimate = hdsl("probe", "bank.hdsl", *flags, "--dry-run", "--json").json
    assert (
        estimate["planned"],
        estimate["likely"]["calls"],
        estimate["at_all_turns"]["calls"],
    ) == (80, 200, 2400)
    assert 0 < estimate["likely"]["cost"] < estimate["at_all_turns"]["cost"]
    assert server.requests == [] and not Path(".hdsl").exists()
