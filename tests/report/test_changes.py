from pathlib import Path

import pytest

from hdsl.edit.diff import diff
from hdsl.report.changes import body, markdown, title
from tests.support.harnesses import bank, bank_text, build

A, B = (
    f"guard {name} {{ on: withdraw; require: args.amount > {n} }}" for n, name in enumerate("ab")
)


def test_the_order_of_guards_is_no_change_and_that_of_prompts_is():
    assert diff(bank(f"guardrails {{ {A}; {B} }}"), bank(f"guardrails {{ {B}; {A} }}")) == []
    one, two = 'prompt p { text: "1" }', 'prompt q { text: "2" }'
    assert [c.op for c in diff(bank(f"{one}; {two}"), bank(f"{two}; {one}"))] == ["move"]


def test_a_let_that_changes_blocks_has_moved():
    guard = "guard g { on: withdraw; require: args.amount < cap }"
    [change] = diff(
        bank(f"let cap = 5; guardrails {{ {guard} }}"),
        bank(f"guardrails {{ let cap = 5; {guard} }}"),
    )
    assert (change.op, change.to, change.authority) == ("move", ("guardrails", "cap"), "same")


@pytest.mark.parametrize("was", ["", "otherwise: ask"])
@pytest.mark.parametrize("now", ["otherwise: log", '# For a week.\notherwise:  "log" # Or two.\n'])
def test_a_guard_that_goes_into_shadow_mode_is_said_to_stop_no_calls(was, now):
    old, new = (
        bank(f"guardrails {{ guard g {{ on: withdraw; require: false\n{field} }} }}")
        for field in (was, now)
    )
    heading = "@@ guardrails.g no longer stops calls, and only logs them [looser] @@"
    assert heading in markdown(diff(old, new))
    assert title(diff(new, old)[0]).endswith(" guardrails.g.otherwise")


def test_prose_is_compared_by_words_and_code_has_its_own_heading():
    old = bank('prompt p { text: "Be very brief." }')
    new = bank('prompt p { text: "Be quite brief. ```<b>" }', 'script f { code: "def f(): pass" }')
    prose = next(change for change in diff(old, new) if change.topic == "prose")
    assert body(prose)[0][1].startswith('text: "Be [-very-]{+quite+} brief.')
    text = markdown(diff(old, new))
    assert text.index("### Code") < text.index("### Prose\n\n````diff")


@pytest.mark.usefixtures("project")
def test_it_follows_use_and_file():
    def version(limit, words):
        Path("words.md").write_text(words)
        guard = f"guardrails {{ guard g {{ on: withdraw; require: args.amount < {limit} }} }}"
        Path("lib.hdsl").write_text(f"hdsl 1; library rules {{ {guard} }}")
        return build(bank_text('use: ["lib.hdsl"]; prompt p { file: "words.md" }'), Path())

    rule, prose = diff(version(5, "Hi."), version(9, "Hello."))
    assert (rule.file, rule.authority, prose.topic, prose.new) == (
        "rules",
        "looser",
        "prose",
        "Hello.",
    )
    assert 5 <= rule.witness.to_json()["names"]["args"]["amount"] < 9
