"""A scripted OpenAI-compatible server on the loopback interface."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


@dataclass
class Response:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    drip: float = 0
    """Seconds between its bytes."""


def completion(content=None, calls=(), finish="stop", usage=USAGE, **fields):
    message = {"role": "assistant", "content": content, "tool_calls": list(calls) or None, **fields}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return {
        "id": "r1",
        "object": "chat.completion",
        "created": 1,
        "model": "scripted",
        "choices": [choice],
        "usage": usage,
    }


def tool_call(name, arguments, id="c1", **fields):
    written = json.dumps(arguments) if isinstance(arguments, dict) else arguments
    return {"id": id, "type": "function", "function": {"name": name, "arguments": written}} | fields


def calling(name, /, **args):
    return completion(calls=[tool_call(name, args)], finish="tool_calls")


class ScriptedServer:
    """Serves `replies` in order and then repeats the last. One may be a function of the request."""

    def __init__(self):
        self.replies, self.requests, self.headers, self.paths = [], [], [], []
        scripted = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                sent = json.loads(self.rfile.read(int(self.headers["content-length"])))
                scripted.headers.append(self.headers)
                scripted.paths.append(self.path)
                scripted._answer(self, sent)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def _answer(self, handler, sent):
        reply = self.replies[min(len(self.requests), len(self.replies) - 1)]
        self.requests.append(sent)
        reply = reply(sent) if callable(reply) else reply
        response = reply if isinstance(reply, Response) else Response(reply)
        body = response.body if isinstance(response.body, str) else json.dumps(response.body)
        handler.send_response(response.status)
        headers = {"content-type": "application/json", "content-length": len(body.encode())}
        for name, value in (headers | response.headers).items():
            handler.send_header(name, str(value))
        handler.end_headers()
        with suppress(OSError):
            for piece in body if response.drip else [body]:
                handler.wfile.write(piece.encode())
                time.sleep(response.drip)

    def close(self):
        self._server.shutdown()
        self._server.server_close()
