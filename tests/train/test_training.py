"""Training. Most tests use a tiny network with random weights; one uses the real small model."""

import asyncio
import json
import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from hdsl.api import backends
from hdsl.api.context import experience_of
from hdsl.api.evolve import run_search
from hdsl.api.settings import Settings
from hdsl.api.train import run_grpo, run_sft, stored_successes
from hdsl.core.errors import InputError
from hdsl.core.progress import Progress
from hdsl.evaluation.task_file import read_tasks
from hdsl.evolution.config import SearchConfig
from hdsl.models.local.adapters import find_adapter, fingerprint
from hdsl.models.local.transcript import Transcript
from hdsl.report.html_report import report
from hdsl.store.budget import OutOfBudgetError
from hdsl.store.runs import Store
from hdsl.train.config import GRPO, SFT
from hdsl.train.dataset import SampledTokens, Tokens
from hdsl.train.reward import odds
from tests.support.evolving import advisor, edit
from tests.support.harnesses import bank
from tests.support.scripted import ScriptedModel, call, in_each_episode, probe, write_tasks

torch, peft, transformers = map(pytest.importorskip, ("torch", "peft", "transformers"))
pytestmark = [pytest.mark.weights, pytest.mark.xdist_group("torch")]

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHORT = "budget { turns: 3 }\nmodel { max_tokens: 24 }"
LOOK = call("get_account", account="Q7")


@pytest.fixture(autouse=True)
def _one_thread(monkeypatch):
    monkeypatch.setattr("hdsl.models.local.engine._MOST_THREADS", 1)
    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _exact(monkeypatch):
    monkeypatch.setattr("hdsl.train.lora.fastest_dtype", lambda _: torch.float32)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder, tokenizer = (
        tmp_path_factory.mktemp("tiny"),
        transformers.AutoTokenizer.from_pretrained(SMALL),
    )
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.AutoConfig.from_pretrained(
        SMALL, **sizes, **heads, head_dim=32, initializer_range=0.2
    )
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def policy(name):
    from hdsl.train.lora import LoraModel

    return LoraModel(str(name), 0)


def taught(harness):
    """The steps of a scripted teacher's episodes, which are also stored."""
    tasks = [
        {"id": n, "split": "train", "request": f"Look, {n}.", "expect": {"outcome": "done"}}
        for n in range(4)
    ]
    probe(tasks, in_each_episode(LOOK), harness)
    return stored_successes(harness, Settings())


def sft(harness, model, folder, resume=False, **given):
    chosen = Settings(f"local:{model}", resume=resume)
    return asyncio.run(run_sft(harness, chosen, replace(SFT, **given), Path(folder)))


def test_loss_falls_on_the_policys_own_tokens_alone(tiny):
    learner, steps = policy(tiny), taught(bank(SHORT))[0]
    [whole] = learner.tokenized(steps)
    own = learner.tokenizer.decode(
        [id for id, is_own in zip(whole.ids, whole.own, strict=True) if is_own]
    )
    assert own == 'get_account(account="Q7")<|im_end|>finish(answer="Done.")<|im_end|>'
    apart = [learner.tokenized([step])[0] for step in steps]
    logits = transformers.AutoModelForCausalLM.from_pretrained(tiny, dtype=torch.float32)(
        torch.tensor([whole.ids])
    ).logits
    plain = logits[0, :-1].log_softmax(-1)[range(len(whole.ids) - 1), whole.ids[1:]][whole.own[1:]]
    for sequences in ([whole], apart):
        assert torch.allclose(learner.log_probabilities(sequences), plain, atol=1e-3)


def test_a_step_moves_probability_to_the_better_rollout_and_kl_holds_it_back(tiny):
    better, worse = (Tokens([5, 6, 7, last], [False] * 3 + [True]) for last in (8, 9))

    def change(kl, steps):
        learner = policy(tiny)
        before = learner.log_probabilities([better, worse])
        for _ in range(steps):
            learner.learn([(better, 1), (worse, -1)], 1e-3, kl)
        return (learner.log_probabilities([better, worse]) - before).tolist()

    up, down = change(0.01, 1)
    assert down < 0 < up
    assert change(20, 12)[0] < change(0, 12)[0] / 2


def sampled(learner, prompt, reply, grammar='root ::= "A" | "B"'):
    asked, said = learner.tokenizer.encode(prompt), learner.tokenizer.encode(reply + "<|im_end|>")
    own = [False] * len(asked) + [True] * len(said)
    return SampledTokens(asked + said, own, [(grammar, len(asked), len(own))])


def test_a_rollouts_chance_is_among_the_replies_that_its_grammar_allows(tiny):
    learner = policy(tiny)
    a, b, stray = (sampled(learner, "Pick one.", reply) for reply in "ABC")
    first, end, second, _ = learner.log_probabilities([a, b]).exp().tolist()
    assert (first + second, end) == pytest.approx((1, 1), abs=1e-3)
    free = learner.log_probabilities([Tokens(stray.ids, stray.own)])
    assert torch.equal(learner.log_probabilities([stray]), free)
    [step] = learner.sampled(steps := taught(bank(SHORT))[0])
    among_all = learner.log_probabilities(learner.tokenized(steps))
    assert (learner.log_probabilities([step]) > among_all).all()


def test_the_gradient_against_a_mistake_grows_with_its_chance():
    for lead in (0.0, 9.0):
        logits = torch.tensor([lead, 0], requires_grad=True)
        chance = logits.log_softmax(0)[0]
        (odds(chance.item()) * chance).backward()
        assert logits.grad[0].item() == pytest.approx(chance.exp().item(), abs=0.01)


def test_rollouts_that_are_the_same_are_read_once_and_count_in_full(tiny):
    better, worse = (Tokens([5, 6, 7, last], [False] * 3 + [True]) for last in (8, 9))
    learner = policy(tiny)
    up, down = learner.log_probabilities([better, worse]).tolist()
    assert learner.log_likelihoods([[better], [worse, better]]) == pytest.approx([up, down + up])
    loss, _ = learner.learn([(better, 1), (worse, -1), (better, 1)], 1e-3)
    assert loss == pytest.approx((down - 2 * up) / 3, rel=0.01)


@pytest.mark.slow
def test_bfloat16_learns_as_float32_does_and_keeps_the_adapter_in_float32(tiny, monkeypatch):
    from safetensors.torch import load_file

    taught(harness := bank(SHORT))
    exact = sft(harness, tiny, "exact", epochs=3, rate=0.01).losses
    monkeypatch.setattr("hdsl.train.lora.fastest_dtype", lambda _: torch.bfloat16)
    mixed = sft(harness, tiny, "mixed", epochs=3, rate=0.01).losses
    assert mixed != exact and mixed == pytest.approx(exact, rel=0.02)
    sft(harness, "mixed", "child", epochs=1)
    assert {w.dtype for w in load_file("child/adapter_model.safetensors").values()} == {
        torch.float32
    }


@pytest.mark.slow
def test_an_interrupted_run_resumes_to_the_same_weights(tiny, monkeypatch):
    from hdsl.train.lora import LoraModel

    taught(harness := bank(SHORT))
    whole, learn, steps = (
        sft(harness, tiny, "whole", epochs=3, batch=1),
        LoraModel.learn,
        iter(range(11)),
    )
    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(LoraModel, "learn", lambda *given: (next(steps), learn(*given))[1])
        sft(harness, tiny, "cut", epochs=3, batch=1)
    with pytest.raises(InputError, match="--resume"):
        sft(harness, tiny, "cut", epochs=3, batch=1)
    with pytest.raises(InputError, match="other data or settings"):
        sft(harness, tiny, "cut", resume=True, epochs=4, batch=1)
    assert sft(harness, tiny, "cut", resume=True, epochs=3, batch=1) == whole
    assert (
        len({Path(name, "adapter_model.safetensors").read_bytes() for name in ("cut", "whole")})
        == 1
    )


@pytest.mark.slow
def test_a_child_adapter_holds_its_parent_and_loads_in_plain_peft(tiny):
    steps = taught(harness := bank(SHORT))[0]
    sft(harness, tiny, "parent", rate=0.01)
    child = policy("parent")
    [tokens] = child.tokenized(steps)
    child.learn([(tokens, 1)], 0.01)
    child.save(Path("child"), harness)
    base = transformers.AutoModelForCausalLM.from_pretrained(tiny, dtype=torch.float32)
    loaded = peft.PeftModel.from_pretrained(base, Path("child").absolute())
    chances = loaded(torch.tensor([tokens.ids])).logits[0, :-1].log_softmax(-1)
    chances = chances[range(len(tokens.ids) - 1), tokens.ids[1:]][tokens.own[1:]]
    assert torch.allclose(chances, child.log_probabilities([tokens]), atol=1e-3)
    assert json.loads(Path("child/adapter_config.json").read_text())["r"] == 16


@pytest.mark.slow
def test_real_weights_learn_and_the_engine_agrees_with_torch():
    steps = taught(harness := bank(SHORT))[0]
    losses = sft(harness, SMALL, "tuned", epochs=4, rate=3e-3).losses
    assert losses[-1] < losses[0] / 2

    def engine_says(name):
        """The probability of each token of its own greedy reply."""
        model = backends.open_model(f"local:{name}", Settings(), "chat")
        body = {
            "messages": Transcript(steps[0].request).messages(),
            "temperature": 0,
            "max_tokens": 8,
        }
        reply = model.engine._server.handle_chat_completions(body | {"logprobs": True})
        return reply["choices"][0]["logprobs"]["content"]

    said, trained = engine_says("tuned"), policy("tuned")
    [first] = trained.tokenized(steps[:1])
    start = first.own.index(True)
    tokens = Tokens(
        first.ids[:start] + [t["id"] for t in said], first.own[:start] + [True] * len(said)
    )
    assert trained.log_probabilities([tokens]).tolist() == pytest.approx(
        [t["logprob"] for t in said], abs=0.2
    )
    assert [t["id"] for t in said] != [t["id"] for t in engine_says(SMALL)]


@pytest.mark.slow
def test_grpo_learns_from_rollouts_resumes_and_reports(tiny, monkeypatch):
    """The engine is scripted here: it says A, or else leaves a note and says B."""
    rng, served = random.Random(0), []

    def toss(asked):
        assert asked.temperature == 1
        if asked.messages[-1].role == "tool":
            return "B"
        return rng.choice(["A", call("note", kind="tip", text="Say B.")])

    def open_local(name, progress, seed=None):
        served.append(name)
        return ScriptedModel(policy=toss)

    monkeypatch.setattr(backends, "open_local", open_local)
    harness = bank(SHORT + "\nmemory { experience {} }")
    tasks = [
        {"id": s, "split": s, "request": "Pick.", "expect": {"answer": "B"}}
        for s in ("train", "test")
    ]
    listed, config = (
        read_tasks(write_tasks(Path("t.jsonl"), tasks), print),
        replace(GRPO, updates=3, rate=1e-3),
    )

    def run(**given):
        chosen = Settings(f"local:{tiny}", sandbox="jail", **given)
        return asyncio.run(run_grpo(harness, listed, chosen, config, Path("better")))

    for calls in (2, 18):
        with pytest.raises(OutOfBudgetError):
            run(max_model_calls=calls, resume=calls > 2)
    history, summary = run(resume=True)
    assert served.count("local:better") == 5, "an update that was cut short is served twice"
    assert [(each["update"], each["entries"]) for each in history] == [(1, 1), (2, 1), (3, 1)]
    assert "Say B." in Path("better/experience.jsonl").read_text()
    assert experience_of(harness.plan, Settings()) == []
    stored = Store(Path(".hdsl")).find(summary.run)
    assert {slot.task for slot, _ in stored.episodes()} == {"train"}
    assert report(stored).count("<polyline") == 8
    passing = stored_successes(harness, Settings())[0]
    before, after = (
        p.log_probabilities(p.tokenized(passing)).sum() for p in map(policy, (tiny, "better"))
    )
    assert after > before + 1


@pytest.mark.slow
def test_grpo_moves_off_a_mistake_that_every_rollout_makes(tiny, monkeypatch):
    """The engine is scripted here: it always says 1, so the rewards tie."""
    monkeypatch.setattr(backends, "open_local", lambda *_: ScriptedModel(policy=lambda _: "1"))
    harness = bank(SHORT)
    task = {"id": 1, "split": "train", "request": "Pick.", "expect": {"answer": "1"}}
    probe([task], ScriptedModel(policy=lambda _: "1"), harness)
    [steps] = stored_successes(harness, Settings())
    monkeypatch.setattr(
        "hdsl.train.lora.LoraModel.log_likelihoods", lambda _, given: [-0.01] * len(given)
    )
    listed = read_tasks(write_tasks(Path("t.jsonl"), [task | {"expect": {"answer": "2"}}]), print)
    chosen, config = (
        Settings(f"local:{tiny}", sandbox="jail"),
        replace(GRPO, updates=1, group=2, rate=1e-3),
    )
    asyncio.run(run_grpo(harness, listed, chosen, config, Path("better")))
    before, after = (
        p.log_probabilities(p.sampled(steps)).sum() for p in map(policy, (tiny, "better"))
    )
    assert after < before - 0.1


@pytest.mark.slow
def test_an_adapter_warns_under_another_harness_and_must_be_whole(tiny):
    taught(harness := bank(SHORT))
    sft(harness, tiny, "a", epochs=1)
    progress, warnings = Progress(), []
    progress.warn = warnings.append
    backends.warn_adapter_mismatch("local:a", [bank("# A comment.\n" + SHORT).plan], progress)
    assert not warnings
    probe(
        [{"id": 1, "request": "Hi."}], "local:a", bank(SHORT.replace("3", "1")), progress=progress
    )
    assert "trained under another harness" in warnings[0]
    for file, text, message in [
        ("hdsl.json", '{"version": 2}', "newer hdsl"),
        ("adapter_config.json", "{}", "not a plain LoRA"),
        ("adapter_model.safetensors", "rubbish", "cannot convert"),
    ]:
        shutil.copytree("a", "b", dirs_exist_ok=True)
        Path("b", file).write_text(text)
        with pytest.raises(InputError, match=message):
            backends.open_model("local:b", Settings(), "chat")


@pytest.mark.slow
def test_forge_trains_an_adapter_for_its_leader_and_keeps_the_pair(tiny, monkeypatch):
    """The engine is scripted here: one task in two passes, until there is an adapter."""

    def open_local(name, progress, seed=None):
        is_trained = find_adapter(name.removeprefix("local:"))
        model = ScriptedModel(
            policy=lambda asked: "B" if is_trained or "0" in asked.messages[-1].text else "A"
        )
        model.name = name
        return model

    monkeypatch.setattr(backends, "open_local", open_local)
    tasks = [
        {
            "id": f"{split}{n}",
            "split": split,
            "request": f"Pick {n % 2}.",
            "expect": {"answer": "B"},
        }
        for split, size in {"train": 4, "validation": 10, "test": 2}.items()
        for n in range(size)
    ]
    blame = {"faults": [{"failure": 1, "part": "planning", "cause": "Scripted."}]}
    proposer = advisor(propose=[edit("prompt", "idle", text="Try.")], attribute=blame)
    chosen = Settings(f"local:{tiny}", sandbox="jail", proposer_model=proposer)
    listed, search = (
        read_tasks(write_tasks(Path("t.jsonl"), tasks), print),
        SearchConfig("forge", "model", method_options={"align": True}),
    )
    evolution = asyncio.run(run_search(bank(SHORT), listed, chosen, search, Path("new.adapter")))[0]
    assert (
        evolution.improved
        and Path("new.adapter/harness.hdsl").read_text() == evolution.harness.text
    )
    assert find_adapter("new.adapter").harness == fingerprint(evolution.harness.plan)
    crossed = {
        name: [r.metrics["success"] for r in both] for name, both in evolution.transfers.items()
    }
    assert crossed == {"no adapter": [0.5, 0.5], "the adapter": [1, 1]}
