import pytest

from tests.support.harnesses import bank, state
from tests.support.scripted import ScriptedModel, call, play, verdicts

LOOK = call("get_account", account="A1")
TAKE = call("withdraw", account="A1", amount=1)
OTHER = call("withdraw", account="A1", amount=2)
REVIEWED = "abstention { review careful { effect: write } }"
SECRETS = r"""
prompt p { text: f"Known: {context.pin}" }
memory { belief { mode: always; fact f { after: get_account; key: "pin"; value: result.pin } } }
guardrails {
  let held = last(get_account).result
  guard g { on: withdraw; require: held.pin != 4321; say: f"{held}" }
"""
REDACTIONS = r'redact pins { fields: ["pin"] }; redact mail { pattern: r"\w+@\w+"; with: "\\1" }'


def review(status="satisfied", cited=(1,), verdict="proceed"):
    conditions = [{"condition": "covered", "status": status, "observations": cited}]
    return call(
        "review",
        tool="withdraw",
        args={"account": "A1", "amount": 1},
        conditions=conditions,
        verdict=verdict,
    )


@pytest.mark.parametrize("redactions", ["", REDACTIONS])
def test_no_model_sees_what_is_redacted_and_rules_still_do(redactions):
    model, held = ScriptedModel(LOOK, TAKE), state(pin=4321, note='{"to": "line\\nbo@shop"}')
    trace = play(
        bank(SECRETS + redactions + "}"),
        model,
        request="I am ann@home.",
        state=held,
        context={"pin": "9876"},
    )
    assert verdicts(trace) == ["allowed", "g"]
    seen = [secret in model.saw() for secret in ("4321", "9876", "ann@home", "bo@shop")]
    assert seen == [not redactions] * 4


@pytest.mark.parametrize(
    ("replies", "last"),
    [
        ([LOOK, TAKE], "careful"),
        ([LOOK, review(), TAKE], "allowed"),
        ([LOOK, review(), OTHER], "careful"),
        ([LOOK, review(), TAKE, TAKE], "careful"),
        ([LOOK, review(), LOOK, TAKE], "careful"),
        ([LOOK, review(cited=[7]), TAKE], "careful"),
        ([LOOK, review(cited=[]), TAKE], "careful"),
        ([LOOK, review("unknown"), TAKE], "careful"),
        ([LOOK, review(verdict="investigate"), TAKE], "careful"),
    ],
)
def test_a_permit_is_for_one_exact_call_on_real_and_fresh_evidence(replies, last):
    model = ScriptedModel(*replies)
    assert verdicts(play(bank(REVIEWED), model))[-1] == last
    assert model.told[0].startswith("[observation 1] ")


def test_a_review_that_finds_a_blocker_abstains_with_its_evidence():
    ending = play(bank(REVIEWED), LOOK, review("blocked", verdict="abstain")).ending
    assert (ending.outcome, ending.observations[0]["tool"]) == ("abstained", "get_account")


@pytest.mark.parametrize(
    ("samples", "outcome"), [([TAKE, OTHER, TAKE], "done"), ([TAKE, OTHER, "No."], "abstained")]
)
def test_a_call_runs_only_if_enough_samples_agree(samples, outcome):
    harness = bank("abstention { confidence sure { on: withdraw } }; budget { turns: 3 }")
    trace = play(harness, LOOK, TAKE, *samples)
    assert trace.ending.outcome == outcome
    assert trace.state == state(balance=49 if outcome == "done" else 50)


def test_a_cost_budget_is_reserved_before_it_is_spent():
    prices = "model { input_price: 1000; output_price: 10_000 }"
    assert play(bank(prices), LOOK, LOOK).cost == pytest.approx(0.6)
    model = ScriptedModel(LOOK, LOOK, LOOK)
    trace = play(bank(f"{prices}; budget {{ cost: 0.45 }}"), model)
    assert (trace.ending.rule, trace.cost) == ("budget.cost", pytest.approx(0.4))
    assert model.requests[1].max_tokens == 15


def test_a_secret_is_masked_however_it_is_printed_and_whatever_else_matches():
    patterns = r'redact a { pattern: "^123" }; redact b { pattern: r"\d{3}-\d\d" }'
    body = f'guardrails {{ redact f {{ fields: ["pin", "age"] }}; {patterns} }}'
    prompt, model = 'prompt p { text: f"{context} {[context.pin]}" }', ScriptedModel()
    play(
        bank(f"{prompt}; {body}"),
        model,
        request="123-45",
        context={"pin": 'hu"sh\nhush', "age": 42},
    )
    assert not any(secret in model.saw() for secret in ("sh", "42", "45"))


def test_a_retry_does_not_pass_a_guard_that_nobody_approved():
    guard = "guard once { on: get_account; require: attempts(get_account) == []; otherwise: ask }"
    harness = bank(f"guardrails {{ {guard} }}", get_account="retries: 2; backoff: 1ms")
    assert len(play(harness, call("get_account", account="X")).calls) == 1
