"""The prover against the real gate."""

import os
import random
from collections import Counter

import pytest

from hdsl.core.errors import NOWHERE
from hdsl.core.types import ToolCall
from hdsl.edit.diff import authority, diff
from hdsl.gate.policy import Policy
from hdsl.lang.compiler import test_blocks
from hdsl.verify.symbolic import solver
from hdsl.verify.witnesses import decide
from tests.support.harnesses import bank

PAIRS = int(os.environ.get("HDSL_PROOF_PAIRS", 150))
LAXITY = ("abstain", "deny", "ask", "allow")
HELD = "last(get_account, account=args.account).result"
NUMBERS = [
    "args.amount",
    f"{HELD}.balance",
    "count(withdraw)",
    "context.cap",
    f"default({HELD}.balance, 0)",
    "args.amount + 1",
    "-args.amount",
    "len(args.account)",
]
TESTS = [
    "seen(get_account, account=args.account)",
    f'{HELD}.status == "open"',
    'args.account in ["A", "B"]',
    "context.vip",
    f"known({HELD}.balance)",
    'args.account < "B"',
    "mentioned(args.account)",
]


def condition(rng, depth=2):
    if depth and rng.random() < 0.45:
        shape = rng.choice(["({}) and ({})", "({}) or ({})", "not ({})", "({}) if ({}) else ({})"])
        return shape.format(*(condition(rng, depth - 1) for _ in range(3)))
    if rng.random() < 0.35:
        return rng.choice(TESTS)
    other = rng.choice(["0", "1", "2", "2.5", "0", "1", rng.choice(NUMBERS)])
    return f"{rng.choice(NUMBERS)} {rng.choice(['<', '<=', '>', '>=', '==', '!='])} {other}"


def rule(rng):
    return {
        "require": condition(rng),
        "when": rng.random() < 0.3 and condition(rng, 1),
        "action": rng.choice(["deny", "deny", "deny", "ask", "abstain"]),
    }


def edited(rng, rules):
    name, new = rng.choice(sorted(rules)), rule(rng)
    was = rules[name]
    changes = [
        {"require": f"({was['require']}) {rng.choice(['and', 'or'])} ({new['require']})"},
        {"require": was["require"].replace(*rng.choice([("1", "2"), ("<", ">"), ("0", "1")]), 1)},
        {"require": f"not (not ({was['require']}))"},
        {"require": new["require"]},
        {"when": not was["when"] and condition(rng, 1)},
        {"action": new["action"]},
    ]
    return rng.choice(
        [
            *({**rules, name: was | c} for c in changes),
            rules | {"added": new},
            {n: r for n, r in rules.items() if n != name},
        ]
    )


def harness(rules):
    guards, stops = [], []
    for name, r in rules.items():
        if r["action"] == "abstain":
            stops.append(
                f"rule {name} {{ before: withdraw; when: not ({r['require']}); reason: conflict }}"
            )
        else:
            when = f"when: {r['when']};" if r["when"] else ""
            guards.append(
                f"guard {name} "
                f"{{ on: withdraw; {when} require: {r['require']}; otherwise: {r['action']} }}"
            )
    return bank(f"guardrails {{ {'; '.join(guards)} }}; abstention {{ {'; '.join(stops)} }}")


def situation(rng):
    odd = [-1, 0, 1, 1.5, 2, 3, True, False, None, "2", [1]]

    def record(**choices):
        return {key: rng.choice(values) for key, values in choices.items() if rng.random() < 0.85}

    looks = [
        (
            "get_account",
            {"account": rng.choice("AB")},
            record(balance=odd, status=["open", "shut", 1]),
        )
        for _ in range(rng.randrange(3))
    ]
    takes = [("withdraw", {"account": "A", "amount": 1}, None)] * rng.randrange(4)
    args = {
        "account": rng.choice(["A", "B", "CC", ""]),
        "amount": rng.choice([-2, -1, 0, 0.5, 1, 2, 2.5, 3]),
    }
    calls = [*looks, *takes, ("withdraw", args, None)]
    steps = [test_blocks.TestStep("", NOWHERE, ToolCall(t, a), result=r) for t, a, r in calls]
    request = test_blocks.TestStep("", NOWHERE, user=rng.choice("AB"))
    return test_blocks.TestCase("", 0, record(cap=odd, vip=odd[5:9]), (request, *steps))


def laxities(gates, conversation):
    return [LAXITY.index(decide(gate, "before", conversation).verdict) for gate in gates]


@pytest.mark.slow
def test_the_prover_is_sound_and_decides_most_single_edits():
    rng, verdicts = random.Random(0), Counter()
    for _ in range(PAIRS):
        rules = {f"r{n}": rule(rng) for n in range(rng.randint(1, 3))}
        old, new = harness(rules), harness(edited(rng, rules))
        if not (changes := diff(old, new)):
            continue
        verdicts[verdict := authority(changes)] += 1
        gates = Policy(old.plan), Policy(new.plan)
        for witness in (change.witness for change in changes if change.witness):
            verdicts["witnesses"] += 1
            before, after = laxities(gates, witness.conversation)
            assert (LAXITY[before], LAXITY[after]) == (witness.old, witness.new)
            assert after > before or witness.unasked
        for tried in (situation(rng) for _ in range(60) if verdict in ("same", "tighter")):
            before, after = laxities(gates, tried)
            assert after == before if verdict == "same" else after <= before, (old.text, new.text)
    print(dict(verdicts))
    assert min(verdicts[kind] for kind in ("same", "tighter", "looser", "witnesses")) > PAIRS / 20
    assert verdicts["unknown"] <= 0.1 * (verdicts.total() - verdicts["witnesses"])


def guarded(*requirements):
    guards = (
        f"guard g{n} {{ on: withdraw; require: {text} }}" for n, text in enumerate(requirements)
    )
    return bank(f"guardrails {{ {'; '.join(guards)} }}")


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (["args.amount <= 100"], ["args.amount <= 50"], "tighter"),
        (
            ["args.amount > 0 and seen(get_account)"],
            ["seen(get_account)", "args.amount > 0"],
            "same",
        ),
        (["context.x <= 100"], ["not (context.x > 100)"], "same"),
        (["context.x <= 100"], ["context.x <= 100 or context.x > 100 or true"], "looser"),
        (["context.x == 1 or context.x != 1"], ["true"], "looser"),
        (["count(withdraw) == 0"], ["not seen(withdraw)"], "same"),
        (["args.amount <= 1", "args.amount <= 9"], ["args.amount <= 1"], "same"),
        (['matches(args.account, "a+")'], ['matches(args.account, "aa*")'], "same"),
    ],
)
def test_verdicts(old, new, verdict):
    assert authority(diff(guarded(*old), guarded(*new))) == verdict


def test_a_witness_has_the_history_that_it_needs():
    [change] = diff(
        guarded(f"args.amount < {HELD}.balance"), guarded(f"args.amount <= {HELD}.balance")
    )
    witness = change.witness.to_json()
    [(tool, _, result)] = witness["earlier"]
    assert (tool, result["balance"]) == ("get_account", witness["names"]["args"]["amount"])


def test_only_the_change_that_loosens_is_blamed():
    changes = diff(
        guarded("args.amount <= 9", "args.amount > 0"),
        guarded("args.amount <= 5", "args.amount > -5"),
    )
    assert [change.authority for change in changes] == ["tighter", "looser"]


def test_a_solver_that_gives_up_is_unknown(monkeypatch):
    monkeypatch.setattr(solver, "WORK", 1)
    assert (
        authority(diff(guarded("args.amount <= 12.5"), guarded("args.amount <= 6.5"))) == "unknown"
    )


def test_check_can_prove_a_guard_dead(hdsl, project):
    requirements = [
        "args.amount > 5 and args.amount < 3",
        "args.amount > 0 or args.amount <= 0",
        "args.amount > 0",
    ]
    (project / "bank.hdsl").write_text(guarded(*requirements).text)
    assert hdsl("check", "bank.hdsl", "--json").json["diagnostics"] == []
    found = hdsl("check", "bank.hdsl", "--prove", "--json").json["diagnostics"]
    assert [problem["message"] for problem in found] == [
        "`g0` can never pass",
        "`g1` can never object",
    ]


def test_a_proof_is_not_reused_once_a_tool_has_trusted_fields():
    def verdict(trusted):
        old, new = (
            bank(
                "guardrails { guard g { on: withdraw; "
                f'require: mentioned(args.account, by="{by}") }} }}',
                get_account=f"trusted: {trusted}",
            )
            for by in ("user", "trusted")
        )
        return authority(diff(old, new))

    assert [verdict("[]"), verdict('["owner"]')] == ["same", "looser"]
