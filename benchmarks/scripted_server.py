"""A scripted model behind HTTP, in a process of its own so that its CPU time is not ours."""

import json
import multiprocessing
from collections.abc import Callable, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

Call = tuple[str, dict[str, object]]
Agent = Callable[[list[dict[str, str]]], Call | None]
"""From the messages so far to the next call. With None it answers."""


def in_order(script: Sequence[Call]) -> Agent:
    def agent(messages: list[dict[str, str]]) -> Call | None:
        step = sum(message["role"] == "tool" for message in messages)
        return script[step] if step < len(script) else None

    return agent


def serve(agent: Agent) -> str:
    """Gives its base URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
        wbufsize = -1  # So the head and the body leave together, as a real server's do.

        def do_POST(self) -> None:
            sent = json.loads(self.rfile.read(int(self.headers["content-length"])))
            body = json.dumps(_reply(agent(sent["messages"]), len(sent["messages"]))).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"


def _reply(made: Call | None, step: int) -> dict[str, object]:
    message: dict[str, object] = {"role": "assistant", "content": "Done."}
    if made:
        function = {"name": made[0], "arguments": json.dumps(made[1])}
        call = {"id": f"c{step}", "type": "function", "function": function}
        message = {"role": "assistant", "tool_calls": [call]}
    return {"id": "r", "object": "chat.completion", "created": 1, "model": "m"} | {
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 50 * step, "completion_tokens": 9, "total_tokens": 109},
    }
