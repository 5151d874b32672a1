"""A probe of 1,000 episodes under faults. It starts a Docker daemon of its own, so it needs root.

Containers are killed, the daemon is restarted, the endpoint fails now and then, and the controller
is killed twice and resumed. Then the books are checked against the endpoint's.
"""

import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import docker
from measuring import orders_text

EPISODES = 1000
FIRST_BUDGET, BUDGET = 1700, 2400
LABELLED = {"label": "hdsl.sandbox"}

rng, requests, faults = random.Random(0), Counter[str](), Counter[str]()


class FlakyHandler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        time.sleep(0.1)
        requests["all"] += 1
        if (status := rng.choices([200, 500, 429, None], [95, 2, 2, 1])[0]) != 200:
            faults["endpoint errors"] += 1
        if status is None:
            return
        requests["answered"] += status == 200
        arguments = json.dumps({"order_id": messages[0]["content"], "amount": 5})
        calls = {
            "tool_calls": [{"id": "c", "function": {"name": "refund", "arguments": arguments}}]
        }
        message = calls if len(messages) == 1 else {"content": "Done."}
        body = json.dumps(
            {"choices": [{"message": message}]} if status == 200 else {"error": "busy"}
        )
        with suppress(OSError):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_: object) -> None:
        pass


class Daemon:
    def __init__(self, home: Path) -> None:
        os.environ["DOCKER_HOST"] = host = f"unix://{home}/docker.sock"
        places = [f"--{name}={home / name}" for name in ("data-root", "exec-root", "pidfile")]
        offline = ["--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"]
        self._command = ["dockerd", *offline, *places, "-H", host]

    def start(self) -> None:
        self._process = subprocess.Popen(
            self._command, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL
        )
        while True:
            with suppress(docker.errors.DockerException):
                self.api = docker.from_env().api
                return
            time.sleep(0.2)

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()

    def kill_a_container(self) -> None:
        with suppress(docker.errors.APIError, IndexError):
            self.api.kill(rng.choice(self.api.containers(filters=LABELLED)))
            faults["killed containers"] += 1


def play(
    daemon: Daemon, url: str, budget: int, resume: bool, until: Callable[[], bool]
) -> dict | None:
    """The controller's output, or None if it was killed."""
    flags = ["--sandbox=docker", "--jobs=8", f"--max-model-calls={budget}", *["--resume"] * resume]
    command = [
        "probe",
        "orders.hdsl",
        "--tasks=tasks.jsonl",
        "--model=m",
        f"--base-url={url}",
        "--json",
    ]
    with tempfile.TemporaryFile() as output:
        controller = subprocess.Popen(
            [sys.executable, "-m", "hdsl", *command, *flags], stdout=output
        )
        seen = requests["all"]
        while controller.poll() is None and not until():
            time.sleep(0.1)
            if requests["all"] > seen + 50:
                daemon.kill_a_container()
                seen = requests["all"]
            if requests["all"] > 900 and not faults["daemon restarts"]:
                daemon.stop()
                daemon.start()
                faults["daemon restarts"] += 1
        if controller.poll() is None:
            controller.kill()
            controller.wait()
            faults["killed controllers"] += 1
            return None
        output.seek(0)
        return json.load(output)


def main() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), FlakyHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v1"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.chdir(folder)
        Path("orders.hdsl").write_text(orders_text(""))
        tasks = (
            {
                "id": n,
                "request": f"A{n}",
                "expect": {"writes": [{"tool": "refund", "args": {"order_id": f"A{n}"}}]},
            }
            for n in range(EPISODES)
        )
        Path("tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
        (daemon := Daemon(Path(folder))).start()
        try:
            play(daemon, url, FIRST_BUDGET, False, lambda: requests["all"] > 500)
            play(daemon, url, FIRST_BUDGET, True, lambda: requests["all"] > 1300)
            capped = play(daemon, url, FIRST_BUDGET, True, lambda: False)
            at_cap, result = requests["all"], play(daemon, url, BUDGET, True, lambda: False)
            time.sleep(5)
            left = daemon.api.containers(all=True, filters=LABELLED)
        finally:
            daemon.stop()
        [(stored,)] = sqlite3.connect(".hdsl/store.db").execute("SELECT count(*) FROM episodes")
    assert capped and result
    passes = Counter(episode["task"] for episode in result["episodes"] if episode["passed"])
    checks = {
        "none lost": len(passes) == result["scored"] == EPISODES,
        "none counted twice": passes.total() == stored == EPISODES,
        "no budget exceeded": bool(capped["cut_short"])
        and at_cap <= FIRST_BUDGET
        and requests["all"] <= result["model_calls"] <= BUDGET,
        "no container left": not left,
    }
    print(
        dict(faults),
        f"retried: {result['retried']}; answered: {requests['answered']} for {2 * EPISODES} needed",
    )
    for claim, holds in checks.items():
        print(f"{claim}: {'yes' if holds else 'NO'}")
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
