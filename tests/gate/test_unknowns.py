"""The user hears of a rule that did not fire because its condition was unknown."""

import json
from pathlib import Path

import pytest

import hdsl as api
from hdsl.events import Called
from hdsl.gate.policy import Policy
from hdsl.gate.session import GateSession
from tests.support.harnesses import bank, bank_text, state
from tests.support.scripted import call, in_each_episode, probe
from tests.support.server import calling, completion

pytestmark = pytest.mark.usefixtures("project")

RULES = """
abstention {
  rule rich { after: get_account; when: number(result.balance) > 99; reason: high_risk }
}
guardrails { guard sure { on: withdraw; require: context.sure; otherwise: ask } }
"""
LOOK = call("get_account", account="A1")


def look_up(gate, *balances):
    def get_account(account):
        return {"balance": balances[int(account)]}

    with gate.conversation({"get_account": get_account, "withdraw": print}) as conversation:
        for number in range(len(balances) + 2):
            conversation.call("get_account", {"account": str(number)})
        conversation.call("withdraw", {"account": "0", "amount": 1})


@pytest.fixture(autouse=True)
def _harness(project):
    Path("bank.hdsl").write_text(bank_text(RULES))


def test_a_gate_logs_each_cause_once_and_without_its_values(caplog):
    gate = api.Gate("bank.hdsl")
    for _ in range(2):
        look_up(gate, 5, "secret one", "secret two", [])
    assert {record.name for record in caplog.records} == {"hdsl"}
    assert [message.split(": ")[-1] for message in caplog.messages] == [
        "…",
        "needs a number or text, not list",
        "the call failed",
    ]
    assert all("`rich`" in message for message in caplog.messages)


def test_failed_calls_and_missing_lookups_share_one_line(caplog):
    when = "result.balance > last(withdraw, account=args.account).args.amount"
    rule = f"rule r {{ after: get_account; when: {when}; reason: high_risk }}"
    Path("bank.hdsl").write_text(bank_text(f"abstention {{ {rule} }}"))
    look_up(api.Gate("bank.hdsl"), 5, 6)
    [message] = caplog.messages
    assert message.endswith("no successful call to withdraw")


FROZEN = """abstention { rule frozen {
  before: withdraw; when: last(get_account, account=args.account).result.status == "frozen"
  reason: precondition
} }
guardrails { guard looked { on: withdraw; require: seen(get_account) } }
"""


def test_a_missing_lookup_is_told_only_once_a_call_gets_past_the_rule(caplog):
    Path("bank.hdsl").write_text(bank_text(FROZEN))
    talk, take = api.Gate("bank.hdsl").conversation(), {"account": "A1", "amount": 1}
    assert talk.check("withdraw", take).verdict == "deny"
    talk.record(talk.check("get_account", {"account": "A2"}), result={"status": "open"})
    assert not caplog.messages and any(event.type == "note" for event in talk.events)
    assert talk.check("withdraw", take).verdict == "allow"  # Its result may never come here.
    assert caplog.messages[0].endswith("no successful call to get_account")


@pytest.mark.parametrize(("account", "warnings"), [("A1", 0), ("A2", 1)])
def test_an_agent_that_is_sent_to_look_is_told_of_only_if_it_looks_elsewhere(
    account, warnings, caplog
):
    Path("bank.hdsl").write_text(bank_text(FROZEN))
    take = call("withdraw", account=account, amount=1)
    api.Agent("bank.hdsl", model=in_each_episode(take, LOOK, take)).run("Go.", state=state())
    assert len(caplog.messages) == warnings


@pytest.mark.parametrize(
    ("when", "causes"),
    [
        ("attempts(get_account)[-1].error != null", []),
        ("attempts(get_account)[-1].result.balanse < 0", ["there is no field `balanse`"]),
        ('attempts(get_account, account="B")[-1].error != null', ["there is no item -1"]),
    ],
)
def test_a_state_may_wait_for_the_first_call(when, causes, caplog):
    stop = f"state stop {{ when: {when}; end: abstain; enforce: true }}"
    Path("bank.hdsl").write_text(bank_text(f"memory {{ graph {{ {stop} }} }}"))
    api.Agent("bank.hdsl", model=in_each_episode(LOOK)).run("Go.", state=state())
    assert [message.split(": ")[-1] for message in caplog.messages] == causes


def test_an_agent_and_a_probe_warn_once_for_all_their_episodes(caplog):
    agent = api.Agent("bank.hdsl", model=in_each_episode(LOOK))
    assert (agent.run("Go.", state=state()).outcome, caplog.messages) == ("done", [])
    for balance in ("much", "more"):
        assert agent.run("Go.", state=state(balance=balance)).outcome == "done"
    assert len(caplog.messages) == 1
    task = {"request": "Go.", "state": state(balance="much"), "expect": {"outcome": "done"}}
    probe([task | {"id": id} for id in "ab"], in_each_episode(LOOK), bank(RULES))
    assert sum("`rich`" in message for message in caplog.messages) == 2


@pytest.mark.slow
def test_run_resume_and_replay_say_so(hdsl, server):
    Path("state.json").write_text(json.dumps(state(balance="much")))
    look, take = calling("get_account", account="A1"), calling("withdraw", account="A1", amount=1)
    server.replies = [look, look, take, completion("Done.")]
    model = "--model", "m", "--base-url", server.url, "--json"
    ran = hdsl("run", "bank.hdsl", "Go.", "--state", "state.json", *model)
    resumed = hdsl("resume", "bank.hdsl", ran.json["id"], "--deny", *model)
    assert [done.stderr.count("warning: the rule `rich`") for done in (ran, resumed)] == [1, 1]
    assert hdsl("replay", "bank.hdsl", ran.json["id"], "--json").json["unknown"] == {"rich": 2}
    assert "did not fire: rich (2)" in hdsl("replay", "bank.hdsl", ran.json["id"]).stdout


@pytest.mark.parametrize("first", ["len(range(2_000_000)) < 0", "args.amount * 1e308 < 0"])
def test_a_rule_that_passes_a_limit_stops_the_episode(first):
    def verdict(when):
        rule = (
            f"abstention {{ rule large {{ before: withdraw; when: {when}; reason: high_risk }} }}"
        )
        session = GateSession(Policy(bank(rule).plan), 0, {})
        return session.check_call("withdraw", {"account": "A1", "amount": 50})

    assert verdict("args.amount > 100").verdict == "allow"
    stopped = verdict(f"{first} or args.amount > 100")
    assert (stopped.verdict, stopped.rules) == ("stop", ("large",))
    assert "could not be judged" in stopped.say


def test_one_sure_call_is_seen_beside_one_that_was_cut_off():
    guard = "guardrails { guard looked { on: withdraw; require: seen(get_account) } }"
    session, verdicts = GateSession(Policy(bank(guard).plan), 0, {}), []
    for outcome in ({"error": "cut off", "certain": False}, {}):
        session.record(Called(tool="get_account", args={}, verdict="allowed", **outcome))
        verdicts.append(session.check_call("withdraw", {"account": "A1", "amount": 1}).verdict)
    assert verdicts == ["deny", "allow"]
