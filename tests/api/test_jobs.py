"""The public functions behind `check`, `diff`, `replay`, `probe` and `evolve`."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

import hdsl
from tests.support.harnesses import bank_text
from tests.support.pairs import hasty, pair_tasks
from tests.support.scripted import ScriptedModel, write_tasks

pytestmark = pytest.mark.usefixtures("project")
LOOK_FIRST = "guardrails { guard look { on: withdraw; require: seen(get_account) } }"


@pytest.fixture
def running():
    write_tasks(Path("tasks.jsonl"), pair_tasks())
    Path("strict.hdsl").write_text(bank_text(LOOK_FIRST))
    return {"model": ScriptedModel(policy=hasty), "sandbox": "jail"}


def test_check():
    Path("wrong.hdsl").write_text(bank_text("budget { truns: 3 }"))
    assert hdsl.check("bank.hdsl").ok and not hdsl.check("missing.hdsl").ok
    found = hdsl.check(Path("wrong.hdsl"))
    [problem] = found.diagnostics
    assert (found.ok, problem.severity, problem.code) == (False, "error", "unknown-field")
    assert "truns" in Path("wrong.hdsl").read_text().splitlines()[problem.line - 1]


def test_diff(running):
    looser = hdsl.diff(Path("strict.hdsl"), "bank.hdsl")
    assert (looser.authority, looser.may_be_looser) == ("looser", True)
    assert [(change.op, change.path[0]) for change in looser.changes] == [("remove", "guardrails")]
    assert not hdsl.diff("strict.hdsl", "bank.hdsl", may_loosen=["guardrails"]).may_be_looser
    assert hdsl.diff("bank.hdsl", "strict.hdsl").authority == "tighter"


def test_probe_and_replay(running):
    probed = hdsl.probe("bank.hdsl", "tasks.jsonl", split="test", trials=2, **running)
    assert (probed.metrics["act"], probed.metrics["abstain"], len(probed.episodes)) == (1, 0, 12)
    assert probed.episodes[0].trace.calls[0].tool == "withdraw"
    replayed = hdsl.replay("strict.hdsl", probed.summary.run)
    assert (replayed.episodes, len(replayed.blocked), replayed.rules["look"]["stopped"]) == (
        12,
        12,
        12,
    )
    pairs = [(a.episode, b.episode) for a in replayed.blocked for b in replayed.blocked]
    assert len(set(pairs)) == 144


@pytest.mark.parametrize("no_store", [{"store": None}, {"ephemeral": True}])
def test_a_probe_with_no_store_keeps_its_traces(running, no_store):
    options = {"against": "strict.hdsl", "split": "test", **no_store}
    probed = hdsl.probe("bank.hdsl", "tasks.jsonl", **options, **running)
    verdicts = [{e.trace.calls[0].verdict for e in arm.results.episodes} for arm in probed.arms]
    assert verdicts == [{"allowed"}, {"denied"}]
    assert len([*probed.to_json()["episodes"]]) == 6
    assert not Path(".hdsl").exists()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["refine", "harness2"])
def test_an_evolution_with_no_store_leaves_only_its_patch(running, method):
    before = set(Path().iterdir())
    options = {"method": method, "store": None, "patch": "edits.json"}
    result = hdsl.evolve("bank.hdsl", "tasks.jsonl", **options, **running)
    assert result.finalist.edits and result.finalist_patch is None
    assert set(Path().iterdir()) - before == {Path("edits.json")}
    assert all(e.trace.calls for e in (*result.before.episodes, *result.after.episodes))


@pytest.mark.slow
def test_evolve_writes_only_where_it_is_told(running):
    result = hdsl.evolve(
        "bank.hdsl", "tasks.jsonl", store="elsewhere", output="new.hdsl", **running
    )
    assert result.improved and result.after.metrics["pair"] > result.before.metrics["pair"]
    assert Path("new.hdsl").read_text() == result.text != bank_text()
    assert result.finalist_patch.is_relative_to("elsewhere") and not Path(".hdsl").exists()


@pytest.mark.slow
def test_a_job_runs_inside_an_event_loop(running):
    async def notebook():
        return hdsl.probe("bank.hdsl", "tasks.jsonl", split="test", **running)

    assert asyncio.run(notebook()).metrics["act"] == 1


@pytest.mark.parametrize(
    ("job", "options", "words"),
    [
        (hdsl.probe, {"max_token": 5}, "did you mean `max_tokens`"),
        (hdsl.probe, {"jobs": 0}, "`jobs` cannot be 0"),
        (hdsl.probe, {"trials": 0}, "`trials` is a whole number from 1"),
        (hdsl.evolve, {"rounds": "some"}, "`rounds` cannot be 'some'"),
        (hdsl.evolve, {"output": "no/new.hdsl"}, "cannot write it"),
        (hdsl.evolve, {"method": "hera", "method_options": {"batch": -1}}, "`batch` cannot be -1"),
    ],
)
def test_a_wrong_option_is_refused_before_anything_is_spent(running, job, options, words):
    with pytest.raises(hdsl.HdslError, match=words):
        job("bank.hdsl", "tasks.jsonl", **running, **options)
    assert running["model"].requests == []


def test_a_function_keeps_its_name_once_every_module_is_imported():
    import hdsl.extensions

    assert all(callable(getattr(hdsl, name)) for name in hdsl.__all__)


def test_the_gate_loads_no_agent_model_sandbox_or_probe():
    program = """import sys, hdsl
with hdsl.Gate("bank.hdsl").conversation({"get_account": lambda account: 1}) as talk:
    talk.hear("Look."), talk.call("get_account", {"account": "A1"}), talk.answer("One.")
print(*(name.split(".")[1] for name in sys.modules if name.startswith("hdsl.")))"""
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "gate" in loaded
    assert loaded.isdisjoint({"agents", "models", "sandbox", "evaluation", "evolution", "memory"})
