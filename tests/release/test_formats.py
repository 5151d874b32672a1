"""What the release stored opens whole."""

import asyncio
import json
import runpy
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from hdsl.api import episodes
from hdsl.api.chats import answer_waiting
from hdsl.api.evolve import run_search
from hdsl.api.probe import run_probe
from hdsl.api.settings import Settings
from hdsl.api.train import run_sft
from hdsl.core.errors import HdslError
from hdsl.core.progress import Progress
from hdsl.evaluation.task_file import read_tasks
from hdsl.evolution.config import SearchConfig
from hdsl.lang.compiler.harness import load_harness
from hdsl.models.local.adapters import find_adapter
from hdsl.runtime.inputs import EpisodeCallbacks
from hdsl.sandbox.jail import Jail
from hdsl.store.runs import Store
from hdsl.train.config import SFT
from tests.release.policy import STATE, librarian, tiny_network
from tests.support.scripted import ScriptedModel, call, play, settings, verdicts
from tests.support.server import calling, completion


def desk():
    return load_harness(Path("desk.hdsl"))


def tasks():
    return read_tasks(Path("tasks.jsonl"), pytest.fail)


def stored(command):
    return [run for run in Store(Path(".hdsl")).runs() if run.summary()["command"] == command]


def resuming(model):
    """A run names its sandbox's contents, which depend on the machine's Python."""
    image = json.dumps([Jail(Progress()).contents(desk().plan.sandbox)])
    with closing(sqlite3.connect(".hdsl/store.db")) as db, db:
        db.execute("UPDATE runs SET settings = json_set(settings, '$.image', json(?))", [image])
    return settings(model, sandbox="jail", resume=True)


def test_a_harness_with_its_lock_and_recording():
    assert desk().warnings == ()
    calls = call("fetch", method="GRAB"), call("send_notice", to="ann"), call("fetch", method="GET")
    trace = play(desk(), *calls, sandbox="jail")
    assert verdicts(trace) == ["invalid-arguments", "allowed", "allowed"]
    assert [made.result for made in trace.calls[1:]] == ["sent", "GET"]


@pytest.mark.parametrize("name", ["hdsl.lock", "recording.jsonl"])
def test_a_lock_or_a_recording_as_windows_saves_it(name):
    plan, text = desk().plan, Path(name).read_text()
    Path(name).write_text(f"\n{text}\n", encoding="utf-8-sig", newline="\r\n")
    assert desk().plan == plan


@pytest.mark.parametrize(
    ("name", "key", "message"),
    [
        ("hdsl.lock", '"digest"', r"hdsl.lock: it is damaged \(it lacks the key 'digest'"),
        ("recording.jsonl", '"result"', "recording.jsonl:1: it needs .* `result`"),
    ],
)
def test_a_misspelt_key_in_a_lock_or_a_recording_is_named(name, key, message):
    Path(name).write_text(Path(name).read_text().replace(key, key.title()))
    with pytest.raises(HdslError, match=message):
        desk()


def test_a_recorded_call_with_no_result_gave_null():
    Path("recording.jsonl").write_text('{"tool": "notify", "args": {}}')
    recorded = [call for source in desk().plan.sources.values() for call in source.recording]
    assert {(call.tool, call.result, call.error) for call in recorded} == {("notify", None, None)}


def test_a_compiled_module(server):
    server.replies = [
        *(calling("renew_loan", loan_id="L1", days=days) for days in (10, 21)),
        completion("Done."),
    ]
    agent = runpy.run_path("compiled.py")["Agent"](model="scripted", base_url=server.url)
    result = agent.run("Renew L1.", state=STATE)
    assert [made.rule for made in result.calls] == [None, "short"]
    assert result.state["loans"]["L1"]["days_left"] == 13


def test_a_log(hdsl):
    [blocked] = hdsl("replay", "desk.hdsl", "log.jsonl", "--json").json["blocked"]
    assert (blocked["call"], blocked["rule"]) == (1, "short")


def test_a_patch(hdsl):
    assert hdsl("apply", "desk.hdsl", "patch.json", "--json").json["changes"]
    assert hdsl("diff", "desk.hdsl", "evolved.hdsl", "--json").json["changes"] == []


def test_experience(hdsl):
    exported = Path("experience.jsonl").read_text()
    assert hdsl("memory", "export", "desk.hdsl").stdout == exported
    Path(".hdsl/memory.db").unlink()
    hdsl("memory", "import", "desk.hdsl", "experience.jsonl")
    assert hdsl("memory", "export", "desk.hdsl").stdout == exported


def test_every_stored_trace_reads_back_as_it_was_written(hdsl):
    store = Store(Path(".hdsl"))
    written = [json.loads(text) for (text,) in store.query("SELECT trace FROM episodes")]
    read = [run.trace(slot) for run in reversed(store.runs()) for slot, _ in run.episodes()]
    assert len(written) > 30
    assert [trace.model_dump(mode="json", exclude_unset=True) for trace in read] == written
    assert hdsl("report", "-o", "report.html").returncode == 0


def test_a_waiting_episode_goes_on():
    waiting, model = stored("run")[0], ScriptedModel("Done.")
    _, trace, _ = asyncio.run(
        answer_waiting(
            episodes.EpisodeSpec(desk(), EpisodeCallbacks(), settings(model)), waiting.id, True
        )
    )
    assert (trace.ending.outcome, len(model.requests)) == ("done", 1)
    assert trace.state["loans"]["L1"]["days_left"] == 3 + 2 + 20


def test_a_probe_resumes():
    [run], model = stored("probe"), ScriptedModel(policy=librarian)
    probed = asyncio.run(run_probe([desk()], tasks()[:4], resuming(model)))
    assert (probed.summary.run, len(probed.arms[0].results.scored)) == (run.id, 4)
    assert len(model.requests) <= 4, "of the 8 that the whole probe takes"


def test_an_evolution_resumes_with_its_finalist_and_its_sign_test():
    [run], model = stored("evolve"), ScriptedModel(policy=librarian)
    evolution, summary = asyncio.run(run_search(desk(), tasks(), resuming(model), SearchConfig()))
    assert (summary.run, evolution.harness.text) == (run.id, Path("evolved.hdsl").read_text())
    assert (evolution.validation.wins, evolution.validation.p_value) == (5, 1 / 32)
    assert {request.messages[1].text for request in model.requests} == {"Renew L7 by 8."}
    assert all(why for _, why in evolution.edits)


def test_an_adapter_is_still_paired_with_its_harness():
    from hdsl.api.backends import warn_adapter_mismatch

    progress, warnings = Progress(), []
    progress.warn = warnings.append
    for file in ("desk.hdsl", "evolved.hdsl"):
        warn_adapter_mismatch("local:adapter", [load_harness(Path(file)).plan], progress)
        assert len(warnings) == (file == "evolved.hdsl")
    assert find_adapter("adapter").rank == 8


@pytest.mark.weights
@pytest.mark.xdist_group("torch")
def test_training_goes_on_from_a_checkpoint_and_from_an_adapter():
    torch = pytest.importorskip("torch")
    tiny_network("tiny")
    earlier = json.loads(torch.load("unfinished/checkpoint.pt")["state"])["losses"]
    config, chosen = replace(SFT, epochs=3, batch=1), Settings("local:tiny", resume=True)
    losses = asyncio.run(run_sft(desk(), chosen, config, Path("unfinished"))).losses
    assert earlier and losses[: len(earlier)] == earlier
    asyncio.run(run_sft(desk(), Settings("local:adapter"), config, Path("further")))
    assert find_adapter("further").rank == 16
