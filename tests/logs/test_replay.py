import json
from pathlib import Path

import pytest

from hdsl.api.logs import open_logs
from hdsl.core.errors import InputError
from hdsl.report.replaying import ReplayResult
from tests.support.harnesses import bank, bank_text
from tests.support.scripted import call, play, write_tasks

COVERED = """guardrails {
  guard covered { on: withdraw; require: args.amount <= last(get_account).result.balance }
  guard idle { on: notify; require: false }
}"""
FROZEN = """abstention {
  rule frozen { after: get_account; when: result.status == "frozen"; reason: conflict }
}"""


def exchange(*calls):
    """Each is a tool, its arguments and its result. As in real logs, their ids are alike."""
    asked = [
        {"id": "c", "function": {"name": tool, "arguments": json.dumps(args)}}
        for tool, args, _ in calls
    ]
    results = (
        {"role": "tool", "tool_call_id": "c", "content": r if isinstance(r, str) else json.dumps(r)}
        for *_, r in calls
    )
    return [{"role": "assistant", "content": None, "tool_calls": asked}, *results]


def look(result):
    return "get_account", {"account": "A"}, result


def take(amount):
    return "withdraw", {"account": "A", "amount": amount}, "ok"


def logs(harness, *episodes, **reading):
    return open_logs(write_tasks(Path("logs.jsonl"), episodes), harness.plan, now=0, **reading)


def blocked(harness, *episodes, **reading):
    return [
        (row.call, row.rule)
        for row in ReplayResult(harness.plan, logs(harness, *episodes, **reading)).blocked
    ]


def test_each_call_is_judged_on_the_history_as_recorded():
    messages = [*exchange(take(1)), *exchange(look({"balance": 5}), take(9), take(5))]
    assert blocked(bank(COVERED), {"messages": messages}) == [(0, "covered"), (2, "covered")]


def test_after_an_abstention_every_later_call_is_stopped():
    messages = exchange(take(1), look({"status": "frozen"}), take(1), look({}))
    assert blocked(bank(FROZEN), {"messages": messages}) == [(2, "frozen"), (3, "frozen")]


def test_a_failed_call_is_known_by_its_pattern():
    harness = bank("guardrails { guard g { on: withdraw; require: seen(get_account) } }")
    episodes = [{"messages": exchange(look(text), take(1))} for text in ("Error: no", "FAILED")]
    assert [len(blocked(harness, e)) for e in episodes] == [1, 0]
    assert [len(blocked(harness, e, error_pattern="^FAIL")) for e in episodes] == [0, 1]


@pytest.mark.parametrize(
    ("episode", "message"),
    [
        ({}, "`messages`"),
        ({"messages": [{}]}, "needs a `role`"),
        ({"messages": [], "now": "n/a"}, "`now`: 'n/a' is not an ISO time"),
        ({"messages": exchange(take(1)), "labels": {"1": "bad"}}, "below 1"),
    ],
)
def test_a_broken_log_is_named_by_its_line(episode, message):
    with pytest.raises(InputError, match=f"logs.jsonl:2: .*{message}"):
        blocked(bank(), {"messages": []}, episode)


@pytest.mark.parametrize(
    ("more", "table"),
    [({}, "Rule Stopped covered 1 Never"), ({"labels": {"0": "bad"}}, "Bad Good covered 1 1 0")],
)
def test_the_table_has_bad_and_good_only_for_labelled_logs(hdsl, project, more, table):
    Path("new.hdsl").write_text(bank_text(COVERED))
    write_tasks(Path("l.jsonl"), [{"messages": exchange(take(1)), **more}])
    assert table in " ".join(hdsl("replay", "new.hdsl", "l.jsonl").stdout.split())


def test_rates_idle_rules_two_harnesses_and_own_runs(hdsl, project):
    Path("new.hdsl").write_text(bank_text(COVERED))
    Path("old.hdsl").write_text(bank_text(COVERED.replace("<=", "<")))
    messages = exchange(look({"balance": 5}), take(9), take(5), take(1), ("\x1b[2J", {}, ""))
    write_tasks(
        Path("l.jsonl"),
        [{"id": "e", "messages": messages, "labels": {"1": "bad", "2": "bad", "3": "good"}}],
    )
    found = hdsl("replay", "new.hdsl", "l.jsonl", "--json").json
    assert (
        found["episodes"],
        found["catch_rate"],
        found["false_alarm_rate"],
        found["never_fired"],
    ) == (1, 0.5, 0, ["idle"])
    assert "\x1b" not in hdsl("replay", "new.hdsl", "l.jsonl").stdout
    differing = hdsl("replay", "new.hdsl", "l.jsonl", "--against", "old.hdsl", "--json").json
    assert (differing["blocked"], [row["call"] for row in differing["unblocked"]]) == ([], [2])
    play(bank(), call("withdraw", account="A1", amount=1))
    assert [
        row["rule"] for row in hdsl("replay", "new.hdsl", ".hdsl", "--json").json["blocked"]
    ] == ["covered"]
