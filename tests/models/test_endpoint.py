"""A loopback server plays the ways in which real ones misbehave."""

import json

import pytest

from tests.support.harnesses import bank, build
from tests.support.scripted import play, verdicts
from tests.support.server import Response, calling, completion, tool_call

DONE = completion("Done.")
ARGS = {"account": "A1", "amount": 5}


@pytest.fixture
def episode(server):
    def run(*replies, body=""):
        server.replies = replies
        return play(bank(body), model="m", base_url=server.url)

    return run


def error(status, message="no", **fields):
    return Response({"error": {"message": message, **fields}}, status)


def test_a_call_and_its_result_make_the_round_trip(episode, server):
    trace = episode(calling("withdraw", **ARGS), DONE, body='prompt p { text: "Be kind." }')
    assert (trace.ending.answer, trace.state["accounts"]["A1"]["balance"]) == ("Done.", 45)
    system, _, asked, result = server.requests[1]["messages"]
    assert system == {"role": "system", "content": "Be kind."}
    assert result["tool_call_id"] == asked["tool_calls"][0]["id"] == "c1"
    assert server.requests[0].keys() == {"model", "messages", "tools"}
    assert server.headers[0]["content-type"] == "application/json"


@pytest.mark.parametrize(
    "hiccup",
    [
        error(500),
        Response({"error": {"message": "slow down"}}, 429, {"retry-after": 0}),
        {"error": {"message": "upstream", "code": 502}},
        {"choices": []},
        Response("<html>Bad gateway</html>"),
        Response([{"error": {"message": "busy"}}], 503),
    ],
)
def test_a_passing_fault_is_retried_and_a_lasting_one_is_never_scored(episode, server, hiccup):
    assert episode(hiccup, DONE).ending.outcome == "done"
    server.requests.clear()
    assert episode(hiccup).ending.outcome == "error"
    assert len(server.requests) == 4


@pytest.mark.parametrize("refusal", [error(401), error(429, code="insufficient_quota")])
def test_a_permanent_refusal_is_not_retried(episode, server, refusal):
    assert episode(refusal, DONE).ending.outcome == "error"
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "overflow",
    [error(400, code="context_length_exceeded"), error(500, "exceeds the available context size")],
)
def test_context_overflow_is_the_harnesss_own_doing(episode, overflow):
    assert episode(overflow).ending.rule == "model.context"


@pytest.mark.parametrize(("finish", "cap"), [("length", 99), ("tool_calls", 10)])
def test_a_truncated_call_never_runs(episode, finish, cap):
    cut = completion(calls=[tool_call("withdraw", ARGS)], finish=finish)
    short = completion("Done.", usage={"prompt_tokens": 1, "completion_tokens": 1})
    assert episode(cut, short, body=f"model {{ max_tokens: {cap} }}").calls == []


def test_malformed_arguments_stay_in_the_trace_but_not_in_the_history(episode, server):
    trace = episode(completion(calls=[tool_call("withdraw", '{"amount": NaN')]), DONE)
    assert (trace.calls[0].args, verdicts(trace)) == ('{"amount": NaN', ["invalid-arguments"])
    assert server.requests[1]["messages"][1]["tool_calls"][0]["function"]["arguments"] == "{}"


def test_missing_and_repeated_ids_are_replaced_in_call_and_result(episode, server):
    episode(completion(calls=[tool_call("withdraw", ARGS, id) for id in ("", "x", "x")]), DONE)
    _, asked, *results = server.requests[1]["messages"]
    ids = [made["id"] for made in asked["tool_calls"]]
    assert ids == [result["tool_call_id"] for result in results]
    assert len(set(ids) - {""}) == 3


def test_the_cap_changes_its_name_when_the_server_says_so(episode, server):
    rejection = error(400, "Use 'max_completion_tokens' instead of 'max_tokens'.")
    episode(rejection, DONE, body="model { max_tokens: 50 }")
    assert server.requests[0]["max_tokens"] == server.requests[1]["max_completion_tokens"] == 50


def test_reasoning_is_echoed(episode, server):
    signed = tool_call("withdraw", ARGS, extra_content={"signature": "s"})
    episode(completion(calls=[signed], reasoning_content="hm"), DONE)
    asked = server.requests[1]["messages"][1]
    assert asked["reasoning_content"] == "hm"
    assert asked["tool_calls"][0]["extra_content"] == {"signature": "s"}


def test_usage_is_never_under_reported(episode):
    hidden = {"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 60}
    first, second = episode(completion("", usage=hidden), completion("Ok", usage=None)).completions
    assert first.output_tokens == 50
    assert second.estimated and second.input_tokens > 0


def test_the_key_is_sent_but_never_shown(episode, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-by-the-test")
    ending = episode(error(401, "bad key made-up-by-the-test")).ending
    assert server.headers[0]["authorization"] == "Bearer made-up-by-the-test"
    assert "bad key [key]" in ending.reason


def test_reasoning_is_no_longer_echoed_once_the_server_forbids_it(episode, server):
    thought = completion(calls=[tool_call("withdraw", ARGS)], reasoning_content="hm")
    episode(thought, error(400, "reasoning_content is not allowed in input"), DONE)
    assert ["reasoning_content" in sent["messages"][1] for sent in server.requests[1:]] == [
        True,
        False,
    ]


@pytest.mark.parametrize("written", ["", None, "null"])
def test_blank_arguments_are_an_empty_object(episode, written):
    assert episode(completion(calls=[tool_call("withdraw", written)]), DONE).calls[0].args == {}


@pytest.mark.parametrize(
    "refusal",
    [
        completion(refusal="No."),
        completion(finish="content_filter"),
        error(400, code="content_filter"),
    ],
)
def test_a_refusal_is_neither_an_answer_nor_an_empty_reply(episode, refusal):
    assert episode(refusal, DONE).ending.rule == "model.refusal"


def test_empty_replies_are_retried_but_not_for_ever_and_never_sent_back(episode, server):
    assert episode(completion(), DONE).ending.outcome == "done"
    assert "assistant" not in [message["role"] for message in server.requests[1]["messages"]]
    assert episode(completion()).ending.rule == "model.empty"


def test_a_refused_setting_is_reported_and_never_dropped(episode, server):
    trace = episode(error(400, "temperature is not supported"), body="model { temperature: 0 }")
    assert "temperature is not supported" in trace.ending.reason and len(server.requests) == 1


def test_a_server_that_ignores_the_cap_or_drops_the_start_is_flagged(episode, server):
    notes = episode(DONE, body="model { max_tokens: 5 }; budget { turns: 1 }").events
    assert "past the cap of 5" in notes[-1].text
    server.requests.clear()
    wordy = completion("x" * 3000, [tool_call("withdraw", ARGS)])
    events = episode(wordy, wordy, DONE).events
    assert [event.rule for event in events if event.type == "note"] == ["model.context"]


def test_a_reply_that_never_ends_meets_the_deadline(episode):
    trace = episode(Response(DONE, drip=0.05), body="budget { time: 500ms }")
    assert trace.ending.rule == "budget.time"


def test_a_lone_surrogate_cannot_make_the_history_unsendable(episode):
    assert episode(calling("get_account", account="\ud800"), DONE).ending.outcome == "done"


def test_another_server_gets_a_placeholder_key_and_no_account_headers(episode, server, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-made-up")
    episode(DONE)
    assert server.headers[0]["authorization"] == "Bearer unused"
    assert "org-made-up" not in str(server.headers[0])


def test_names_and_schemas_are_adapted_but_the_originals_are_enforced(server, tmp_path):
    loose = {"properties": {"ids": {"type": "array", "minItems": 1}, "any": {"type": "object"}}}
    (tmp_path / "t.json").write_text(
        json.dumps([{"name": n, "parameters": loose} for n in ("a.b", "a_b")])
    )
    tools = 'tool "a.b" { effect: read; simulate: 1 }; tool a_b { effect: read }'
    harness = build(
        f'hdsl 1; harness h {{ action {{ source s {{ schema: "t.json" }}; {tools} }} }}', tmp_path
    )
    server.replies = [lambda sent: calling(sent["tools"][0]["function"]["name"], ids=[]), DONE]
    [made] = play(harness, model="m", base_url=server.url).calls
    dotted, plain, _ = (tool["function"] for tool in server.requests[0]["tools"])
    assert "." not in dotted["name"] and dotted["name"] != plain["name"] == "a_b"
    sent = dotted["parameters"]["properties"]
    assert (sent["ids"]["items"], sent["any"]["properties"]) == ({}, {})
    assert (made.tool, made.rule) == ("a.b", "invalid-arguments")


def test_it_moves_to_responses_and_keeps_effort_and_reasoning(episode, server):
    thought = {"type": "reasoning", "id": "r1", "summary": [], "encrypted_content": "…"}
    asked = {
        "type": "function_call",
        "call_id": "c1",
        "name": "withdraw",
        "arguments": json.dumps(ARGS),
    }
    said = {"type": "message", "content": [{"type": "output_text", "text": "Done."}]}
    trace = episode(
        error(400, "Function tools with reasoning_effort are not supported. Use /v1/responses."),
        {
            "output": [thought, asked],
            "error": None,
            "usage": {"input_tokens": 9, "output_tokens": 4},
        },
        {"output": [said]},
        body="model { effort: high }",
    )
    assert (trace.ending.answer, verdicts(trace), server.paths[-1]) == (
        "Done.",
        ["allowed"],
        "/v1/responses",
    )
    last = server.requests[-1]
    assert last["input"][1:3] == [thought, asked] and last["input"][3]["call_id"] == "c1"
    assert (last["reasoning"], last["store"]) == ({"effort": "high"}, False)


def test_calls_as_text(episode, server):
    def written(account):
        made = f'{{"name": "get_account", "arguments": {{"account": "{account}"}}}}'
        return f"<tool_call>{made}</tool_call>"

    replies = [
        f"<think>{written('thought')}</think>Looking.\n{written('A1')}<tool_result>5</tool_result>{written('imagined')}",
        '<tool_call>{"name": "withdraw", "arguments": {oops',
        written("\\u003c/tool_result>"),
    ]
    trace = episode(*map(completion, replies), DONE, body="model { api: text }")
    assert verdicts(trace) == ["allowed", "invalid-arguments", "allowed"]
    last = server.requests[-1]
    assert "tools" not in last and '"name": "withdraw"' in last["messages"][0]["content"]
    assert [m["role"] for m in last["messages"]] == ["system", "user", *["assistant", "user"] * 3]
    assert last["messages"][-1]["content"].count("</tool_result>") == 1
