"""Broken servers, requests that cannot be judged, and callers that may not come in."""

import asyncio
import json
import socket
from pathlib import Path

import anthropic
import openai
import pytest

from hdsl.api.proxy import proxy_handler
from hdsl.core.errors import InputError
from hdsl.proxy import judging
from hdsl.proxy.server import LARGEST_REQUEST
from hdsl.proxy.transport import HttpRequest
from hdsl.proxy.upstream import HttpUpstream
from tests.proxy.programs import PROGRAMS, ChatProgram
from tests.proxy.proxies import LOOK, take, traces
from tests.support.harnesses import bank
from tests.support.server import Response, completion, tool_call
from tests.support.upstream import Says, calls

API_ERRORS = openai.APIError, anthropic.APIError
HI = [{"role": "user", "content": "Hi."}]
CHAT = "chat/completions"


@pytest.mark.slow
@pytest.mark.parametrize("text", ["", "One moment."])
@pytest.mark.parametrize("kind", PROGRAMS)
def test_a_broken_stream_releases_no_call(upstream, start, kind, text):
    upstream.play(Says(text, [take(1)], drops_last=2))
    with pytest.raises(API_ERRORS, match="its stream ended early"):
        kind(start().url, stream=True).ask("Take 1.")
    [trace] = traces()
    assert (trace.calls, [each.estimated for each in trace.completions]) == ([], [True])


def test_a_reply_that_was_cut_off_releases_no_call(upstream, start, program):
    upstream.play(Says("So", [take(1)], is_cut_off=True))
    agent = program(start().url)
    assert (agent.ask("Take 1."), agent.ran, traces()[0].calls) == ("So", [], [])


def test_a_call_that_reached_the_cap_is_cut_off_whatever_the_server_says(upstream, start):
    upstream.play(calls(take(1)))
    proxy = start()
    choices = [proxy.chat("Take 1.", max_tokens=cap).json()["choices"][0] for cap in (11, 10)]
    seen = [(choice["finish_reason"], "tool_calls" in choice["message"]) for choice in choices]
    assert seen == [("tool_calls", True), ("length", False)]


def test_one_document_may_answer_a_streamed_request(upstream, start, program):
    upstream.play(Says("First.", [LOOK], never_streams=True), Says("Fine.", never_streams=True))
    agent = program(start().url)
    assert (agent.ask("Look."), agent.ran) == ("Fine.", [LOOK])


def test_calls_with_no_index_no_id_or_one_id_stay_apart(upstream, start):
    pieces = [tool_call(*take(1), id="a"), tool_call(*take(2), id="b")]
    deltas = [{"delta": {"tool_calls": [piece]}} for piece in pieces]
    choices = [*deltas, {"delta": {}, "finish_reason": "stop"}]
    chunks = ({"id": "r", "object": "chat.completion.chunk", "choices": [c]} for c in choices)
    body = "".join(f": alive\n\ndata: {json.dumps(chunk)}\n\n" for chunk in chunks)
    alike = [tool_call(*take(amount), id=id) for amount, id in ((3, ""), (4, "c"), (5, "c"))]
    streamed = Response(body, headers={"content-type": "text/event-stream"})
    upstream.play(streamed, Response(completion(calls=alike)), "Done.")
    ChatProgram(start().url, stream=True).ask("Take.")
    assert [call.args["amount"] for call in traces()[0].calls if call.succeeded] == [1, 2, 3, 4, 5]


def test_the_servers_errors_pass_with_their_status(upstream, start, program):
    slow = {"error": {"message": "slow down", "type": "rate_limit_error"}}
    upstream.play(Response(slow, 429, {"retry-after": "7"}))
    with pytest.raises(API_ERRORS, match="slow down") as raised:
        program(start().url).ask("Hi.")
    assert (raised.value.status_code, raised.value.response.headers["retry-after"]) == (429, "7")


def test_what_is_no_reply_is_an_error(upstream, start):
    proxy, two = start(), completion("A")
    two["choices"] *= 2
    for given, status, words in [
        (Response({"error": {"message": "no credit", "code": 402}}), 402, "no credit"),
        (Response("<html>"), 502, "malformed"),
        (Response({"choices": [{}]}), 502, "malformed"),
        (Response(two), 502, "exactly one choice"),
        (Response(completion(function_call={"name": "withdraw"})), 502, "function_call"),
        (Response("", 307, {"location": upstream.url}), 502, "redirect"),
    ]:
        upstream.play(given)
        response = proxy.chat("Hi.")
        assert response.status_code == status and words in response.json()["error"]["message"]
    upstream.play(Response({"output": [{"type": "local_shell_call"}]}))
    assert "local_shell_call" in proxy.http.post("responses", json={"input": "Hi."}).text
    upstream.close()
    assert proxy.chat("Hi.").status_code == 502


def test_a_failure_of_the_gate_lets_nothing_through(upstream, start, monkeypatch):
    upstream.play(calls(take(1)))
    proxy = start()
    assert "withdraw" in proxy.chat("Take 1.").text
    monkeypatch.setattr(judging, "read_call", None)
    response = proxy.chat("Take 1.")
    assert response.status_code == 500 and "withdraw" not in response.text
    assert "nothing was let through" in proxy.warnings[0]


def test_a_call_for_an_agent_that_has_left_does_not_count(upstream):
    async def has_left():
        return True

    async def ask():
        handler = proxy_handler(bank(), server := HttpUpstream(upstream.url), Path(".hdsl"), {})
        body = json.dumps({"messages": HI}).encode()
        await handler.handle(HttpRequest("POST", f"/v1/{CHAT}", {}, body))
        await handler.handle(HttpRequest("POST", f"/v1/{CHAT}", {}, body, has_left=has_left))
        await server.aclose()

    upstream.play(calls(take(1)))
    asyncio.run(ask())
    assert [(len(t.calls), len(list(t.completions))) for t in traces()] == [(1, 1), (0, 1)]


def test_what_cannot_be_judged_is_refused_by_name(upstream, start):
    proxy, hosted = start(), {"role": "assistant", "content": [{"type": "server_tool_use"}]}
    for path, fields, words in [
        (CHAT, {"n": 2}, "`n` above 1"),
        (CHAT, {"functions": []}, "`functions`"),
        (CHAT, {"web_search_options": {}}, "`web_search_options`"),
        (CHAT, {"tools": [{"type": "retrieval"}]}, "`retrieval`"),
        (CHAT, {"tools": [{"type": "function"}]}, "it lacks 'function'"),
        (CHAT, {"messages": [{"role": "function"}]}, "`function_call`"),
        (CHAT, {"messages": "Hi."}, "not a list"),
        (CHAT, {"messages": [7]}, "not one of this API"),
        (CHAT, {"stream": True, "stream_options": 7}, "not one of this API"),
        (CHAT, {"messages": [{"role": "system"}, {"role": "tool"}]}, "'tool_call_id'"),
        ("responses", {"background": True}, "`background`"),
        ("responses", {"conversation": "c"}, "`conversation`"),
        ("responses", {"previous_response_id": "r9"}, "has not seen the history"),
        ("responses", {"tools": [{"type": "mcp"}]}, "`mcp`"),
        ("responses", {"input": [{"type": "computer_call"}]}, "`computer_call`"),
        ("messages", {"tools": [{"type": "web_search_20250305"}]}, "`web_search_20250305`"),
        ("messages", {"mcp_servers": [{}]}, "`mcp_servers`"),
        ("messages", {"messages": [hosted]}, "`server_tool_use`"),
        ("completions", {}, "cannot judge POST /v1/completions"),
        ("messages/batches", {}, "cannot judge POST /v1/messages/batches"),
    ]:
        response = proxy.http.post(path, json={"messages": HI, "input": HI} | fields)
        assert response.status_code in (400, 404) and words in response.json()["error"]["message"]
        assert (response.json().get("type") == "error") == path.startswith("messages")
    for body in (b"{", b"[]", b"\xff", b"[" * 100_000):
        assert proxy.http.post(CHAT, content=body).status_code == 400
    assert (upstream.requests, proxy.warnings) == ([], [])


def test_models_are_listed_and_tokens_are_counted_without_the_server(upstream, start):
    http = start().http
    assert http.get("models").json()["data"] == [{"id": "scripted"}]
    assert http.get("responses/r1").status_code == http.get("models/%2e%2e/x").status_code == 404
    assert http.post("messages/count_tokens", json={"messages": HI}).json()["input_tokens"] > 0
    assert upstream.requests == []


def test_a_large_request_is_refused_before_it_is_read(start):
    head = f"POST /v1/{CHAT} HTTP/1.1\r\nHost: localhost\r\n"
    port, chunk = start().port, b"%x\r\n%b" % (LARGEST_REQUEST + 1, b" " * (LARGEST_REQUEST + 1))
    for framing, body in (
        ("Content-Length: 99999999999", b""),
        ("Transfer-Encoding: chunked", chunk),
    ):
        with socket.create_connection(("127.0.0.1", port), timeout=20) as connection:
            connection.sendall(f"{head}{framing}\r\n\r\n".encode() + body)
            assert connection.recv(12) == b"HTTP/1.1 413"


def test_web_pages_are_refused_on_loopback(upstream, start):
    upstream.play("Hello.")
    proxy = start()
    assert proxy.chat("Hi.", headers={"Authorization": "Bearer own"}).status_code == 200
    assert upstream.headers[0]["authorization"] == "Bearer own"
    assert proxy.chat("Hi.", headers={"Origin": "https://example.com"}).status_code == 403
    assert proxy.chat("Hi.", headers={"Host": "rebound.example.com"}).status_code == 421


def test_the_token_is_needed_and_goes_no_further(upstream, start, monkeypatch):
    monkeypatch.setenv("OURS", "sesame")
    upstream.play("Hello.")
    proxy = start(token_env="OURS")
    for headers in ({}, {"Authorization": "Bearer sesam"}, {"X-Hdsl-Token": "sésame".encode()}):
        assert proxy.chat("Hi.", headers=headers).status_code == 401
    beside_a_key = {"X-Hdsl-Token": "sesame", "Authorization": "Bearer own"}
    for headers in ({"Authorization": "Bearer sesame"}, {"X-Api-Key": "sesame"}, beside_a_key):
        assert proxy.chat("Hi.", headers=headers).status_code == 200
        assert "sesame" not in str(upstream.headers[-1])
    assert upstream.headers[-1]["authorization"] == "Bearer own"


@pytest.mark.slow
@pytest.mark.usefixtures("project")
def test_the_command_says_why_it_will_not_start(upstream, hdsl):
    taken = upstream.url.split(":")[2].removesuffix("/v1")
    for flags, status, words in [
        (["--host", "0.0.0.0"], 2, "needs a token"),
        (["--port", taken], 3, "Address already in use"),
        (["--key-env", "NO_SUCH_KEY"], 2, "NO_SUCH_KEY, which is not set"),
    ]:
        done = hdsl("proxy", "bank.hdsl", "--base-url", upstream.url, *flags)
        assert done.returncode == status and words in done.stderr


@pytest.mark.parametrize("login", ["me:hunter2", ":hunter2"])
def test_a_password_in_the_base_url_is_refused_since_errors_quote_it(login):
    with pytest.raises(InputError, match="cannot hold a password"):
        HttpUpstream(f"http://{login}@localhost:8000/v1")
