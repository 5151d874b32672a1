"""Shared states, lists in any order, scores and personas."""

import copy
import json
import pickle
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsl.core.errors import InputError
from hdsl.core.json_changes import changes_between, with_changes
from hdsl.core.python.to_json import as_json
from hdsl.environments import shared_state
from hdsl.evaluation.graders import find_grader
from hdsl.evaluation.task_file import read_tasks, tasks_text
from hdsl.evaluation.task_worlds import harness_for
from hdsl.store.runs import Store
from tests.support.harnesses import bank, build
from tests.support.scripted import ScriptedModel, call, in_each_episode, probe, write_tasks

ACCOUNTS = {f"A{n}": {"status": "open", "balance": 50} for n in range(5000)}


def sharing(id, patch=None, **expect):
    return {"id": id, "request": "Go.", "state_file": "bank.json", "state": patch, "expect": expect}


@pytest.mark.slow
def test_a_shared_state_is_patched_kept_apart_and_stored_as_changes(sandbox):
    Path("bank.json").write_text(json.dumps({"accounts": ACCOUNTS}))
    Path("other.json").write_text(json.dumps({"accounts": {"A1": {"balance": 7}}}))
    Path("g.py").write_text(
        "def whole(episode):\n    accounts = episode['state']['accounts']\n"
        "    return (len(accounts), accounts['A1']['balance']) == (4999, 5)"
    )
    patch = {"accounts": {"A1": {"balance": 10}, "A2": None}}
    tasks = [
        sharing("patched", patch, grader="g.py:whole"),
        sharing("other", state={"accounts": {"A1": {"balance": 2}}}) | {"state_file": "other.json"},
        sharing("plain", state={"accounts": {"A1": {"balance": 45}, "A2": {"balance": 50}}}),
        sharing("wrong", state={"accounts": {"A1": {"balance": 50}}}),
    ]
    model = in_each_episode(call("withdraw", account="A1", amount=5))
    results = probe(tasks, model, sandbox=sandbox, jobs=1, trials=2)
    assert [episode.passed for episode in results.episodes] == [True, True, True, False] * 2
    assert results.episodes[2].trace.changes == (
        {"path": ["accounts", "A1", "balance"], "value": 45},
    )
    [(longest,)] = Store(Path(".hdsl")).query("SELECT max(length(trace)) FROM episodes")
    assert longest < 2000


def test_a_simulated_tool_sees_a_shared_state():
    Path("bank.json").write_text(json.dumps({"accounts": ACCOUNTS}))
    text = bank().text.replace('"pretended"', "state.accounts.A1.balance + len(state.accounts)")
    calls = call("withdraw", account="A1", amount=5), call("notify", to="a", text="b")
    [episode] = probe([sharing(1, outcome="done")], in_each_episode(*calls), build(text)).episodes
    assert episode.trace.calls[1].result == 5045


def test_a_state_file_is_read_once_and_written_back_as_a_patch():
    Path("bank.json").write_text('\ufeff{"a": {"b": 1, "c": null}}')
    first, second = read_tasks(write_tasks(Path("t.jsonl"), [sharing(1), sharing(2)]), print)
    assert first.shared is second.shared
    Path("out").mkdir()
    wanted = [{"a": {"b": 2, "c": None}}, {"a": {"b": None}}]
    tasks = [task.starting_from(state) for task, state in zip((first, second), wanted, strict=True)]
    Path("out/t.jsonl").write_text(tasks_text(tasks, Path("out")))
    again = read_tasks(Path("out/t.jsonl"), print)
    assert [task.initial_state for task in again] == wanted
    assert (again[0].state, again[1].state_file) == ({"a": {"b": 2}}, None)
    Path("bank.json").write_text("[]")
    with pytest.raises(InputError, match=r"t.jsonl:1: `state_file`: .*one JSON object"):
        read_tasks(Path("t.jsonl"), print)


def bump(record):
    record["n"] += 1


ACTS = [
    lambda s, k: bump(s["table"].get(f"k{k}", {"n": 0})),
    lambda s, k: s["table"].pop(f"k{k}", None),
    lambda s, k: s["table"].setdefault(k, {"n": 0, "none": None}),
    lambda s, k: s["table"].update(new={"n": k}),
    lambda s, k: bump(list(s["table"].values())[k]),
    lambda s, k: bump(list(dict(s["table"]).values())[k]),
    lambda s, k: bump(list({**s["table"]}.values())[k]),
    lambda s, k: bump(list(({} | s["table"]).values())[k]),
    lambda s, k: bump(list(copy.copy(s["table"]).values())[k]),
    lambda s, k: s.update(table={key: row for key, row in s["table"].items() if key != f"k{k}"}),
    lambda s, k: s.update(
        twin=copy.deepcopy(s["rows"]), again=pickle.loads(pickle.dumps(s["rows"]))
    ),
    lambda s, k: bump(s["rows"][-k]),
    lambda s, k: bump(s["rows"][k:][0]),
    lambda s, k: bump(next(reversed(s["rows"]))),
    lambda s, k: bump(([] + s["rows"])[k]),
    lambda s, k: bump(sorted(s["rows"], key=lambda row: row["n"])[k]),
    lambda s, k: s["rows"].append({"n": k}),
    lambda s, k: s["rows"].insert(k, {"n": -1}),
    lambda s, k: s["rows"].pop(k),
    lambda s, k: s["rows"].sort(key=lambda row: -row["n"]),
    lambda s, k: s.__setitem__("flag", True if k else (1, 2)),
]


@pytest.mark.slow
@settings(max_examples=400)
@given(st.lists(st.tuples(st.sampled_from(ACTS), st.integers(0, 3)), max_size=5))
def test_no_way_of_changing_a_shared_state_goes_unseen(steps):
    rows = [{"n": n, "pad": "x" * 4000} for n in range(10)]
    text = json.dumps(
        {"table": {f"k{n}": row for n, row in enumerate(rows)}, "rows": rows, "flag": 1}
    )
    plain, tracked, base = json.loads(text), shared_state.tracked(text), json.loads(text)
    assert type(dict.get(tracked, "rows")) is shared_state.TrackedList
    for act, key in steps:
        act(plain, key)
        act(tracked, key)
    final = with_changes(base, list(tracked.changes()))
    assert list(changes_between(as_json(plain), final)) == [] and base == json.loads(text)


def test_changes_that_do_not_fit_give_no_state():
    assert with_changes({"a": 1}, [{"path": ["a", "b"], "value": 1}]) is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("unordered", "passes"), [(None, []), ("ids", ["write"]), (True, ["write", "state"])]
)
def test_lists_in_any_order(unordered, passes):
    Path("t.py").write_text(
        "def f(state, ids: list, n: int = 1): state['rows'] = [{'id': i} for i in ids]"
    )
    action = 'action { source s { python: "t.py" }; tool f { effect: write } }'
    expectations = {
        "write": {"writes": [{"tool": "f", "args": {"ids": [1, 1, 2], "n": 1}}]},
        "other counts": {"writes": [{"tool": "f", "args": {"ids": [1, 2, 2]}}]},
        "state": {"state": {"rows": [{}, {"id": 1}, {"id": 2}]}},
        "other state": {"state": {"rows": [{}, {"id": 2}, {"id": 2}]}},
    }
    order = {"unordered": unordered} if unordered else {}
    tasks = [{"id": id, "request": "Go.", "expect": e | order} for id, e in expectations.items()]
    harness = build(f"hdsl 1; harness h {{ {action} }}", Path())
    results = probe(tasks, in_each_episode(call("f", ids=[2, 1, 1])), harness)
    assert [episode.task.id for episode in results.episodes if episode.passed] == passes


@pytest.mark.slow
def test_a_grader_may_give_a_score():
    Path("g.py").write_text("def score(episode): return episode['state']['score']")
    rows = [(1, {}), (0.5, {}), (0.5, {"score": 0.5}), (0.9, {"answer": "never"}), (2, {})]
    tasks = [
        {
            "id": n,
            "request": "Go.",
            "state": {"score": s},
            "expect": {"grader": "g.py:score", **more},
        }
        for n, (s, more) in enumerate(rows)
    ]
    results = probe(tasks, in_each_episode())
    grades = [(True, 1), (False, 0.5), (True, 0.5), (False, 0), (None, None)]
    assert [(episode.passed, episode.grade.score) for episode in results.episodes] == grades
    assert (results.metrics["success"], results.metrics["score"]) == (0.5, 0.5)
    stored = {slot.task: grade.score for slot, grade in Store(Path(".hdsl")).find(None).episodes()}
    assert stored["1"] == 0.5


def test_a_persona_opens_the_conversation():
    user = ScriptedModel("Close A1, please.", "[END]")
    user.name = "scripted user"
    script = {"persona": "You want to leave.", "replies": [{"when": "sure", "say": "Yes."}]}
    task = {"id": 1, "user": script, "expect": {"outcome": "done"}}
    [episode] = probe([task], agent := ScriptedModel("Are you sure?"), user_model=user).episodes
    assert (episode.trace.request, agent.told) == ("Close A1, please.", ["Yes."])
    assert "leave" in user.saw(0) and "leave" not in agent.saw()
    with pytest.raises(InputError, match="`request` is missing"):
        read_tasks(write_tasks(Path("t.jsonl"), [{"id": 1}]), print)


def test_a_tasks_python_is_read_again_with_its_task_file():
    world = {"python": "own.py", "effects": {"check": "read"}}
    line = {"id": "a", "request": "Go.", "world": world, "expect": {"grader": "own.py:check"}}
    Path("tasks.jsonl").write_text(json.dumps(line))
    for doc in ("Before.", "After."):
        Path("own.py").write_text(f"def check(episode): {doc!r}")
        [task] = read_tasks(Path("tasks.jsonl"), print)
        assert find_grader(task)[0].tools["check"].description == doc
        fitted = harness_for(task, bank(action="task_tools: true"))
        assert fitted.plan.tools["check"].description == doc
