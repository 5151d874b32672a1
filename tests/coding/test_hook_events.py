"""What the gate answers to each event. Claude Code's events are as its documentation gives them."""

import json
import shutil
from pathlib import Path

import pytest

from hdsl import replay
from hdsl.coding.tools import TOOL_TABLES
from hdsl.core.errors import HdslError
from hdsl.lang.compiler.aliases import ALIASES
from tests.coding.hooked import GUARDS, after, bash, before, denial, event, failed, write_harness

QUIET = {"stdout": "", "stderr": "", "interrupted": False, "isImage": False}
CHECK = "test -e ready"


@pytest.fixture
def claude(gate):
    write_harness()
    return gate()


def run(send, command, response=QUIET, **fields):
    call = bash(command, **fields)
    assert send(call) == {}
    return send(after(call, response))


def may_release(send, **fields):
    if denial(send(call := bash("release", **fields))):
        return False
    return send(after(call, QUIET)) == {}


def test_a_denial_names_its_guard_and_any_other_call_gets_no_reply(claude):
    assert "no_forbidden. Not that." in denial(claude(bash("touch forbidden")))
    others = [bash("ls"), before("TodoWrite", {"todos": []}), before("mcp__db__query", {"q": 1})]
    assert [claude(each) for each in (*others, event("SessionStart"))] == [{}] * 4


def test_history_spans_subagents_and_restarts_but_not_conversations(claude, gate):
    assert not may_release(claude)
    run(claude, CHECK, agent_id="a1", agent_type="Explore")
    assert may_release(claude) and may_release(claude, agent_id="a2") and may_release(gate())
    assert not may_release(claude, session_id="s2")


@pytest.mark.parametrize(
    "result",
    [
        lambda call: failed(call, "Exit code 1\nno such file"),
        lambda call: failed(call, "The command timed out"),
        lambda call: after(call, QUIET | {"interrupted": True}),
        lambda call: after(call, QUIET | {"backgroundTaskId": "b1"}),
        lambda call: event("Stop"),
    ],
)
def test_a_command_that_is_not_known_to_have_passed_vouches_for_nothing(claude, result):
    claude(call := bash(CHECK))
    claude(result(call))
    assert not may_release(claude)
    run(claude, CHECK)
    assert may_release(claude)


def test_a_rule_over_history_waits_for_a_call_that_is_still_running(claude):
    run(claude, CHECK)
    claude(running := bash("make"))
    assert "Try again once" in denial(claude(bash("release")))
    claude(after(running, QUIET))
    assert may_release(claude)


def test_a_result_counts_if_its_call_was_never_seen_but_not_if_it_was_denied(gate):
    write_harness(GUARDS + 'guard here { on: shell; require: args.cwd == "." }')
    claude = gate()
    elsewhere = bash(CHECK, cwd="/")
    assert denial(claude(elsewhere))
    claude(after(elsewhere, QUIET))
    assert not may_release(claude)
    claude(after(bash(CHECK), QUIET))
    assert may_release(claude)


@pytest.mark.parametrize("code", [0, 3])
def test_codex_gives_an_exit_code_only_in_its_transcript(gate, code):
    write_harness()
    codex, transcript = gate("codex"), Path("rollout.jsonl").absolute()
    codex(call := bash(CHECK, transcript_path=str(transcript)))
    item = {"type": "CommandExecution", "id": call["tool_use_id"], "exit_code": code}
    transcript.write_text(json.dumps({"type": "event_msg", "payload": {"item": item}}) + "\n")
    codex(after(call, ""))
    assert may_release(codex) == (code == 0)


def test_claude_code_asks_and_a_result_shows_that_the_user_agreed(gate):
    write_harness(GUARDS + "guard once { on: shell; require: not seen(shell) }")
    claude = gate()
    for call in (bash("doubtful"), bash("doubtful")):  # The user turns the first one down.
        said = claude(call)["hookSpecificOutput"]
        assert (said["permissionDecision"], said["permissionDecisionReason"]) == ("ask", "Sure?")
    claude(after(call, QUIET))
    assert "once" in denial(claude(bash("ls")))


@pytest.mark.parametrize(
    ("agent", "tool", "mode"),
    [
        ("codex", "Bash", "default"),
        ("opencode", "bash", None),
        ("mini", "bash", None),
        ("claude", "Bash", "bypassPermissions"),
        ("claude", "Bash", "dontAsk"),
    ],
)
def test_ask_is_a_denial_where_nobody_would_be_asked(gate, agent, tool, mode):
    write_harness()
    reply = gate(agent)(before(tool, {"command": "doubtful"}, permission_mode=mode))
    assert "Sure?" in denial(reply) and "leave this call to the user" in denial(reply)


def test_only_what_the_user_typed_is_the_users(gate):
    write_harness('guard named { on: fetch; require: mentioned(args.query, by="user") }')
    claude, search = gate(), before("WebSearch", {"query": "otters"})
    claude(event("UserPromptSubmit", prompt="otters", agent_id="a1"))
    claude(event("UserPromptSubmit", prompt="<task-notification>otters</task-notification>"))
    assert denial(claude(search))
    claude(event("UserPromptSubmit", prompt="Look up otters."))
    assert not denial(claude(search))


def test_a_masked_result_keeps_its_shape(claude):
    assert run(claude, "cat pin", QUIET | {"stdout": "none"}) == {}
    said = run(claude, "cat pin", QUIET | {"stdout": "It is PIN-42."})["hookSpecificOutput"]
    assert said["updatedToolOutput"] == QUIET | {"stdout": "It is [redacted]."}


def test_an_answer_check_refuses_to_finish_but_not_for_ever(gate):
    write_harness('answer polite { require: "please" in answer; say: "Be polite." }')
    claude = gate()
    assert claude(event("Stop", last_assistant_message="Done, please.")) == {}
    replies = [claude(event("Stop", last_assistant_message="Done.")) for _ in range(9)]
    assert [reply.get("decision") for reply in replies] == ["block"] * 8 + [None]
    assert "Be polite." in replies[0]["reason"] and "Be polite." in replies[8]["systemMessage"]


def test_a_spent_budget_ends_the_work(gate):
    write_harness(more="budget { calls: 1 }")
    claude = gate()
    run(claude, "ls")
    assert "budget.calls" in denial(reply := claude(bash("ls"))) and reply["continue"] is False
    assert claude(event("UserPromptSubmit", prompt="Go on."))["decision"] == "block"


def test_a_path_is_judged_by_where_it_leads(gate, workspace):
    write_harness('guard src { on: edit; require: within(args.path, "src") }')
    claude = gate()
    Path("src").mkdir()
    Path("src/out").symlink_to(Path.home())
    paths = ("src/a.py", "src/../a.py", "src/out/a.py")
    edits = (before("Write", {"file_path": f"{workspace}/{p}", "content": ""}) for p in paths)
    assert [bool(denial(claude(edit))) for edit in edits] == [False, True, True]


@pytest.mark.parametrize("library", [None, "hdsl:coding"])
@pytest.mark.parametrize(("agent", "tool"), [("codex", "Bash"), ("opencode", "bash")])
def test_a_rule_may_use_an_agents_name_for_a_tool_without_declaring_it(gate, library, agent, tool):
    write_harness(
        'guard look { on: Bash; require: args.command == "ls" or seen(Bash) }', "", library
    )
    send = gate(agent)
    assert "look" in denial(send(before(tool, {"command": "make"})))
    assert send(call := before(tool, {"command": "ls"})) == {}
    assert send(after(call, "a.py")) == send(before(tool, {"command": "make"})) == {}


def test_the_aliases_are_the_agents_tools_as_their_calls_are_judged():
    calls = [(name, make({})) for table in TOOL_TABLES.values() for name, make in table.items()]
    judged = {(name, call.tool) for name, call in calls if call and call.tool != name}
    assert judged == set(ALIASES.items())


def test_a_declared_tool_of_a_server_keeps_its_name_and_arguments(gate):
    Path("tools.json").write_text('[{"name": "drop", "parameters": {"type": "object"}}]')
    action = 'action { source db { schema: "tools.json" }; tool drop { effect: irreversible } }'
    guard = 'guard g { on: drop; require: args.table != "users" and seen(Bash, command="backup") }'
    write_harness(guard, action, library=None)
    claude = gate()
    assert denial(claude(before("mcp__db__drop", {"table": "logs"})))
    claude(call := bash("backup"))
    claude(after(call, QUIET))
    assert denial(claude(before("mcp__db__drop", {"table": "users"})))
    assert claude(before("mcp__db__drop", {"table": "logs"})) == {}


def test_a_change_to_the_harness_or_its_context_counts_at_once(gate):
    write_harness("guard open { on: shell; require: context.open }")
    (context := Path("facts.json")).write_text('{"open": false}')
    claude = gate(context=context)
    assert denial(claude(bash("ls")))
    context.write_text('{"open": true}')
    assert denial(claude(bash("ls"))) and not denial(claude(bash("ls", session_id="s2")))
    write_harness("")
    assert not denial(claude(bash("ls")))


def test_the_store_can_be_named_replayed_pruned_and_deleted(gate, hdsl):
    write_harness()
    claude = gate(store=Path("kept"))
    run(claude, CHECK)
    claude(bash("touch forbidden"))
    [blocked] = replay("agent.hdsl", "kept").blocked
    assert blocked.rule == "no_forbidden"
    assert hdsl("prune", "claude-s1", "--store", "kept").returncode == 0
    with pytest.raises(HdslError, match="claude-s1"):
        claude(bash("ls"))
    assert not may_release(claude)
    run(claude, CHECK)
    assert may_release(claude)
    shutil.rmtree("kept")
    assert not may_release(claude) and Path("kept/store.db").exists()


def test_shadow_mode_stops_nothing(gate):
    write_harness()
    claude = gate(shadow=True)
    commands = ("touch forbidden", "touch doubtful", "rm agent.hdsl")
    assert [claude(bash(command)) for command in commands] == [{}] * 3
