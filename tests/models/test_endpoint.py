"""A loopback server plays the ways in which real ones misbehave."""

import pytest

from tests.support.harnesses import bank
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
