from contextlib import closing
from pathlib import Path

import pytest

from hdsl.events import Lesson
from hdsl.memory.experience import ExperienceEntry, ExperienceStore, consolidate
from hdsl.models.model import ModelError
from tests.support.harnesses import bank, bank_text, state
from tests.support.scripted import ScriptedModel, call, in_each_episode, play, probe, verdicts

LOOK = call("get_account", account="A1")
NOTE = call("note", kind="tip", text="Frozen accounts need a manager.")


def take(amount):
    return call("withdraw", account="A1", amount=amount)


def remembering(blocks, *replies, **given):
    model = ScriptedModel(*replies)
    return play(bank(f"memory {{ {blocks} }}"), model, **given), model


def stored():
    with closing(ExperienceStore(Path(".hdsl"), "bank")) as store:
        return store.entries()


@pytest.mark.parametrize("window", [1, 60, 150, 300])
def test_a_window_never_parts_a_call_from_its_result(window):
    _, model = remembering(f"context {{ window: {window} }}", *[[LOOK, take(1)]] * 12)
    for request in model.requests:
        assert request.messages[0].text == "Help."
        asked = [made.id for chat in request.messages for made in chat.calls]
        assert asked == [chat.call_id for chat in request.messages if chat.role == "tool"]
    assert len(model.saw(-1)) <= 4 * window + 100 and '"balance": 38' in model.saw(-1)
    assert '"balance": 49' not in model.saw(-1)


def test_what_leaves_the_window_is_summarised():
    steps = iter(range(1, 9))

    def policy(request):
        if not request.tools:
            return (
                "Took 1 first."
                if "1 first" in str(request) or '"amount": 1}' in request.messages[-1].text
                else "?"
            )
        return take(step) if (step := next(steps, 0)) else "Done."

    model = ScriptedModel(policy=policy)
    play(bank("memory { context { window: 100; overflow: summarise } }"), model)
    assert "Took 1 first." in model.saw(-1) and '"balance": 49' not in model.saw(-1)


def test_a_long_result_loses_its_middle_for_the_model_alone():
    trace, model = remembering("context { result_size: 40 }", LOOK, state=state(pad="x" * 999))
    assert len(model.told[0]) < 100 and len(trace.calls[0].result["pad"]) == 999


def test_an_overflow_is_compacted_once_and_then_stops():
    def full(request):
        raise ModelError("context", "too long")

    trace, model = remembering("context { window: 9999 }", LOOK, LOOK, LOOK, full)
    assert (trace.ending.outcome, len(model.told)) == ("done", 1)
    assert (
        remembering("context { window: 9999 }", LOOK, full, full)[0].ending.rule == "model.context"
    )


@pytest.mark.parametrize(
    ("mode", "tools", "shown"),
    [
        ("off", [], False),
        ("always", ["commit", "note"], True),
        ("on_demand", ["track", "commit", "recall", "note"], False),
    ],
)
def test_each_mode(mode, tools, shown):
    remembering("experience {}", NOTE)
    blocks = "; ".join(
        f"{kind} {{ mode: {mode} }}" for kind in ("belief", "progress", "experience")
    )
    replies = LOOK, call("commit", subgoal="Thaw it", status="open")
    _, model = remembering(blocks, *replies, request="My account is frozen.")
    assert model.offered(0)[4:-1] == tools
    prompt = model.requests[-1].messages[0].text
    assert [text in prompt for text in ('"balance": 50', "Thaw it", "manager")] == [shown] * 3


def test_belief_keeps_the_latest_and_is_bounded():
    fact = 'fact f { after: withdraw; key: f"after {args.amount}"; value: result.balance }'
    replies = take(1), take(2), take(1), take(3), call("track", query=""), call("track", query="3")
    _, model = remembering(f"belief {{ size: 2; {fact} }}", *replies)
    assert model.told[-2:] == ["- after 1: 46\n- after 3: 43", "- after 3: 43"]


def test_progress_makes_room_only_by_dropping_what_is_finished():
    steps = [("a", "open"), ("b", "open"), ("c", "open"), ("a", "done"), ("c", "open")]
    _, model = remembering(
        "progress { size: 2 }", *(call("commit", subgoal=g, status=s) for g, s in steps)
    )
    assert model.told[2].startswith("Error") and model.told[4] == "- [open] b\n- [open] c"


def test_experience_is_written_only_when_its_condition_holds():
    give_up = call("abstain", reason="ambiguous", say="?")
    remembering("experience {}", NOTE, give_up)
    assert stored() == []
    remembering('experience { when: outcome == "abstained" }', NOTE, give_up)
    _, model = remembering(
        "experience {}", call("recall", query="frozen"), call("recall", query="zebra")
    )
    assert model.told == ["- tip: Frozen accounts need a manager.", "No lesson matches."]
    assert stored() == [ExperienceEntry("tip", "Frozen accounts need a manager.", 1, 1)]


def test_a_probe_leaves_experience_alone_unless_it_learns_after_its_batch():
    harness, tasks = (
        bank("memory { experience {} }"),
        [{"id": n, "request": f"{n}"} for n in range(3)],
    )
    model = in_each_episode(NOTE, call("recall", query="frozen"))
    probe(tasks, model, harness)
    assert stored() == []
    probe(tasks, model, harness, learn=True, jobs=1)
    assert (model.told[-1], len(stored())) == ("No lesson matches.", 1)


def test_consolidation_merges_and_evicts_what_did_not_help():
    old = [
        ExperienceEntry("tip", "Ask before paying", 4, 4),
        ExperienceEntry("tip", "Shout", 9, 0),
        ExperienceEntry("tip", "The cap is 50", 1, 1),
    ]
    notes = Lesson(notes=(("tip", "The cap is 60"), ("skill", "Count twice")), recalled=("Shout",))
    assert consolidate(old, [(notes, False)], 3) == [
        old[0],
        ExperienceEntry("tip", "The cap is 60", 1, 1),
        ExperienceEntry("skill", "Count twice"),
    ]


def test_experience_goes_to_text_and_back(hdsl, project):
    (project / "bank.hdsl").write_text(bank_text("memory { experience {} }"))
    remembering("experience {}", NOTE)
    before = stored()
    hdsl("memory", "export", "bank.hdsl", "-o", "e.jsonl")
    (project / "bad.jsonl").write_text('{"kind": "tip"}')
    assert "bad.jsonl:1: `text`" in hdsl("memory", "import", "bank.hdsl", "bad.jsonl").stderr
    (project / "none.jsonl").write_text("")
    emptied = hdsl("memory", "import", "bank.hdsl", "none.jsonl", "--replace")
    assert stored() == [] and "none.jsonl holds no entries" in emptied.stderr
    hdsl("memory", "import", "bank.hdsl", "e.jsonl")
    assert stored() == before


def test_a_repair_is_shown_when_its_failure_occurs():
    repair = 'repair r { trigger: "LookupError"; recovery: "Ask for the number." }'
    _, model = remembering(repair, call("get_account", account="X"))
    assert "Ask for" not in model.saw(0) and "Ask for the number." in model.saw(1)


@pytest.mark.parametrize(("enforce", "second"), [("false", "allowed"), ("true", "unchecked")])
def test_a_state_suggests_or_enforces_the_way_out(enforce, second):
    when = "seen(withdraw) and not seen(get_account)"
    graph = f"graph {{ state unchecked {{ when: {when}; call: get_account; enforce: {enforce} }} }}"
    trace, model = remembering(graph, take(1), take(1), "Early.", LOOK)
    assert verdicts(trace)[:2] == ["allowed", second]
    assert "Call get_account next." in model.saw(1) and "next" not in model.saw(0)
    assert trace.ending.answer == ("Done." if enforce == "true" else "Early.")


def test_the_users_latest_words_stay_in_the_window():
    model = ScriptedModel("Hello.", LOOK, take(1), take(2))
    task = {"id": 1, "request": "Hi", "state": state(), "user": {"replies": [{"say": "Take 3."}]}}
    probe([task], model, bank("memory { context { window: 20 } }"))
    assert model.told[0] == "Take 3." and len(model.told) == 2


def test_a_worked_repair_is_shown_as_steps_with_its_own_family_nearest():
    blocks = """
    repair cash { trigger: "Take 5."; calls: [withdraw(account="B2", amount=5)]; family: "cash" }
    repair look { trigger: "Look, and take 7."; calls: [get_account(account="B2")]; answer: "9" }
    repair far { trigger: "Shut it."; calls: [close_account(account="B2")] }"""

    def shown(blocks):
        [request] = remembering(blocks, request="Look, and take 1.")[1].requests
        assert "Known failures" not in request.messages[0].text
        return [(example.steps[0].tool, example.answer) for example in request.examples]

    assert shown(blocks) == [("withdraw", "Done."), ("get_account", "9")]
    assert shown(blocks + "; sop { family cash { when: true } }") == shown(blocks)[::-1]


@pytest.mark.parametrize(
    ("move", "outcome"),
    [("end: abstain", "abstained"), ("end: answer", "done"), ("call: notify", "done")],
)
def test_a_state_with_before_judges_only_those_calls(move, outcome):
    replies = LOOK, take(1), take(9)
    assert verdicts(remembering("", *replies)[0]) == ["allowed"] * 3
    when = "before: withdraw; when: args.amount > 5; enforce: true"
    say = 'say: f"{args.amount} is too much."'
    trace, model = remembering(f"graph {{ state large {{ {when}; {move}; {say} }} }}", *replies)
    assert verdicts(trace) == ["allowed", "allowed", "large"]
    assert trace.ending.outcome == outcome
    assert "too much" not in model.saw(2)
    assert "9 is too much." in f"{trace.ending.answer} {model.saw()}"
