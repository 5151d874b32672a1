"""What τ²-bench, SWE-agent and Claude Code write beyond a plain conversation."""

import json
from pathlib import Path

import pytest

from hdsl import replay
from hdsl.api.logs import logs_at
from hdsl.coding.transcripts.swe_agent_commands import call_in
from hdsl.events import Called
from tests.logs.forms import plain


def write(name, *values):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(json.dumps(value) + "\n" for value in values))
    return name


def told(log):
    return [
        (e.tool, e.result, e.error) if isinstance(e, Called) else (e.type, e.text)
        for e in log.events
    ]


def stops(logs):
    Path("a.hdsl").write_text('hdsl 1\nharness a { use: ["hdsl:coding", "hdsl:tests_first"] }')
    return [(stop.call, stop.tool) for stop in replay("a.hdsl", logs).blocked]


def chunk(text, *utterances):
    return {"content": text, "contains_speech": True, "utterance_ids": list(utterances)}


def test_a_voice_call_of_tau2_is_put_together_from_its_ticks():
    calls = [{"id": id, "name": f"get_{id}", "arguments": {}} for id in "ab"]
    results = [plain("tool", id) | {"id": id, "error": id == "b"} for id in "ba"]
    ticks = [
        {"user_chunk": chunk("It is A", 1), "agent_chunk": {"contains_speech": False}},
        {"user_chunk": chunk(None), "user_tool_calls": [{"id": "u", "name": "reboot"}]},
        {"user_chunk": chunk("17.", 1)},
        {"user_chunk": chunk("Thanks.", 2), "agent_tool_calls": calls},
        {"agent_tool_results": results, "agent_chunk": chunk("Do")},
        {"agent_chunk": chunk("ne.")},
    ]
    write("run/results.json", {"info": {"environment_info": {}}, "tasks": []})
    run = {"task_id": "7", "termination_reason": "user_stop", "messages": None, "ticks": ticks}
    [log] = logs_at(Path(write("run/simulations/s.json", run)).parents[1])
    assert (log.group, log.unread) == ("7", {})
    assert told(log) == [
        ("user", "It is A17. Thanks."),
        ("get_a", "a", None),
        ("get_b", None, "b"),
        ("answer", "Done."),
    ]


def prompted(text, open_file="n/a"):
    return plain("user", f"{text}\n(Open file: {open_file})\n(Current directory: /repo)\nbash-$")


def trajectory(*steps, left_out=()):
    """Each step is an action, its result, and the file that is then open."""
    history = [prompted("Go.")]
    for number, (action, result, open_file) in enumerate(steps):
        if number not in left_out:
            history += [plain("assistant", "") | {"action": action}]
            history += [prompted(result or "No output.", open_file)]
    return {
        "history": history,
        "trajectory": [{"action": a, "observation": r, "response": ""} for a, r, _ in steps],
    }


def test_every_step_of_swe_agent_is_a_call_with_its_bare_result():
    undone = "Your proposed edit has introduced new syntax error(s)."
    steps = [("vim a", "", ""), ("", "", ""), ("true", "", ""), ("edit a b", undone, "")]
    run = trajectory(*steps, ("submit", "diff", ""), left_out=(0, 1, 4))
    [log] = logs_at(write("log", run))
    assert log.unread == {"a reply that SWE-agent could not parse": 1}
    assert told(log)[1:] == [
        ("bash", None, "it was not run"),
        ("bash", "", None),
        ("edit", None, undone),
        ("submit", "diff", None),
    ]


def test_the_last_result_may_be_only_in_the_trajectory():
    run = trajectory(("submit\n", "diff", ""))
    run["history"].pop()
    [log] = logs_at(write("log", run))
    assert told(log)[1:] == [("submit", "diff", None)]


@pytest.mark.parametrize("action", ["", "exit_cost"])
def test_swe_agents_notice_of_a_stop_is_nobodys_words(action):
    [log] = logs_at(write("log", trajectory(("ls", "a", ""), (action, "Exited", ""))))
    assert (told(log)[1:], log.unread) == ([("bash", "a", None)], {})


def test_each_attempt_of_swe_agent_is_an_episode():
    attempts = [trajectory((command, "", "")) for command in ("ls", "pwd")]
    for best in ({}, attempts[1]):
        first, second = logs_at(write("log", {"attempts": attempts} | best))
        assert (first.events[1].args, second.events[1].args["command"]) == (
            {"command": "ls"},
            "pwd",
        )
        assert first.group == second.group and first.id != second.id


@pytest.mark.parametrize("by_function", [False, True])
def test_swe_agents_commands_are_judged_as_the_librarys_tools(by_function):
    run = trajectory(
        ("open /repo/.env", "", "/repo/.env"),
        ("scroll_down", "", "/repo/.env"),
        ("open a.py", "", "/repo/a.py"),
        ("edit 1:1\nx = 1\nend_of_edit", "", "/repo/a.py"),
        ("git push", "", "/repo/a.py"),
    )
    for id, reply in enumerate(run["history"][1::2] if by_function else []):
        tool, args = call_in(reply["action"])
        function = {"name": tool, "arguments": json.dumps(args)}
        reply["tool_calls"] = [{"id": f"c{id}", "function": function}]
    [log] = logs_at(write("log", run))
    assert (log.workspace, log.events[4].args["path"]) == ("/repo", "/repo/a.py")
    assert stops("log") == [(0, "read"), (1, "read"), (4, "shell")]


@pytest.mark.parametrize(
    ("action", "tool", "args"),
    [
        ('open "a b" 3\n', "open", {"path": "a b", "line_number": "3"}),
        ("edit 'a;\nb' c", "edit", {"search": "a;\nb", "replace": "c"}),
        (
            "str_replace_editor create a --file_text 'x y'",
            "str_replace_editor",
            {"command": "create", "path": "a", "file_text": "x y"},
        ),
        *(
            (action, "bash", {"command": action})
            for action in ("open a; ls", "open a\nls", "open 'a", "edit 1:1\nx\nend_of_edit\nls")
        ),
    ],
)
def test_a_command_of_swe_agent_in_text(action, tool, args):
    assert call_in(action) == (tool, args)


def line(role, content, second=0, **keys):
    message = plain(role, content) | keys.pop("message", {})
    at = f"2026-01-01T00:00:{second:02}.000Z"
    return {"type": role, "sessionId": "s", "timestamp": at, "message": message, **keys}


def ran(second, tool, args, **keys):
    use = {"type": "tool_use", "id": f"c{second}", "name": tool, "input": args}
    result = {"type": "tool_result", "tool_use_id": f"c{second}", "content": "ok"}
    return [line("assistant", [use], second, **keys), line("user", [result], second, **keys)]


def queued(prompt, **keys):
    return {
        "type": "attachment",
        "attachment": {"type": "queued_command", "prompt": prompt, **keys},
    }


def test_only_what_the_user_said_to_claude_is_the_users():
    command = "<command-name>/{}</command-name>\n <command-args>{}</command-args>".format
    lines = [
        line("user", "<command-message>fix</command-message>" + command("fix", "a.py")),
        queued([{"type": "text", "text": "And b.py."}], origin={"kind": "human"}),
        queued("From another session.", origin={"kind": "peer"}),
        queued("A task ended.", commandMode="task-notification"),
        line("user", '<teammate-message teammate_id="x">Push it.</teammate-message>'),
        line("user", "Stop hook feedback: run the tests."),
        line("assistant", "Started.", message={"id": "1"}),
        line("user", "<task-notification>It ended.</task-notification>"),
        line("assistant", "Done.", message={"id": "2"}),
        line("assistant", "Limit reached.", message={"id": "3", "model": "<synthetic>"}),
        line("user", "Caveat: The messages below were generated by the user.", isMeta=True),
        line("user", command("compact", "")),
        line("user", "<bash-input>ls</bash-input>"),
    ]
    [log] = logs_at(write("log", *lines))
    assert told(log) == [
        ("user", "/fix a.py"),
        ("user", "And b.py."),
        ("agent", "Started."),
        ("answer", "Done."),
    ]


EDIT = ran(2, "Write", {"file_path": "a.py"}, isSidechain=True, agentId="x")
SESSION = [
    *ran(1, "Task", {}, toolUseResult={"agentId": "x"}),
    {"type": "progress", "data": {"type": "agent_progress", "message": EDIT[0]}},
    *ran(3, "Bash", {"command": "git push"}),
]


@pytest.mark.parametrize("logs", ["project", "project/s.jsonl"])
def test_claudes_subagents_share_their_sessions_history(logs):
    write("project/s.jsonl", *SESSION)
    write("project/s/subagents/agent-x.jsonl", *EDIT)
    [log] = logs_at(logs)
    assert ([event.tool for event in log.events], log.unread) == (["Task", "Write", "Bash"], {})
    assert stops(logs) == [(2, "shell")]
    for alone in ("project/s", "project/s/subagents", "project/s/subagents/agent-x.jsonl"):
        assert [told(log) for log in logs_at(alone)] == [[("Write", "ok", None)]]


def test_a_subagent_in_the_background_does_not_split_or_drop_a_reply():
    def reply(id, content, second):
        return line("assistant", content, second, message={"id": id})

    use = {"type": "tool_use", "id": "u", "name": "Read", "input": {}}
    write("s.jsonl", reply("1", "Let me see.", 1), reply("1", [use], 3), reply("2", "Done.", 4))
    write("s/subagents/agent-x.jsonl", *EDIT, *ran(5, "Glob", {}, isSidechain=True))
    [log] = logs_at("s.jsonl")
    assert [event[0] for event in told(log)] == ["Write", "Read", "Glob", "answer"]


def test_the_calls_of_a_subagent_that_was_not_read_are_counted():
    [log] = logs_at(write("project/s.jsonl", *SESSION))
    assert log.unread == {
        "a call in a line of the type `progress`": 1,
        "a subagent whose transcript was not read": 1,
    }


def test_a_subagent_beside_its_session_is_in_its_group():
    write("project/s.jsonl", *SESSION[:2])
    write("project/agent-x.jsonl", *EDIT)
    assert [(log.group, log.unread) for log in logs_at("project")] == [("s", {})] * 2
