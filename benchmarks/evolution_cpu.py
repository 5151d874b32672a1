"""The CPU time of a whole `hdsl evolve` with an instant model, against another checkout's.

    python benchmarks/evolution_cpu.py OTHER_CHECKOUT

Both evolve the other's hotel example, in the jail. The agent is scripted, behind HTTP. It makes the
write that the request asks for, and looks the booking up only once that is denied. The time is that
of the command and its sandboxes, and not the model's.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from measuring import FOLDER, race, verdict
from scripted_server import Agent, Call, serve


def hasty(tasks: Path) -> Agent:
    every = map(json.loads, tasks.read_text().splitlines())
    writes = {task["request"]: write for task in every for write in task["expect"]["writes"]}

    def agent(messages: list[dict[str, str]]) -> Call | None:
        request = [m["content"] for m in messages if m["role"] == "user"][-1]
        write, results = writes[request], [m["content"] for m in messages if m["role"] == "tool"]
        if len(results) == 1 and "denied" in results[0]:
            return "get_booking", {"booking_id": write["args"]["booking_id"]}
        return (write["tool"], write["args"]) if len(results) in (0, 2) else None

    return agent


def evolve(checkout: Path, example: Path, url: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "hdsl", "evolve", example / "hotel.hdsl", "--json"]
        command += ["--tasks", example / "tasks.jsonl", "--model", "m", "--base-url", url]
        command += ["--sandbox", "jail", "-o", "evolved.hdsl"]
        variables = os.environ | {"PYTHONPATH": str(checkout)}
        subprocess.run(command, cwd=folder, env=variables, check=True, capture_output=True)
        assert "abstention" in Path(folder, "evolved.hdsl").read_text(), "it certified no rule"


def cpu_of_children() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def main(other: Path) -> None:
    example = other / "examples/hotel"
    url = serve(hasty(example / "tasks.jsonl"))
    checkouts = {"this": FOLDER.parent, "other": other}
    runs = {name: partial(evolve, path, example, url) for name, path in checkouts.items()}
    seconds = race(runs, 3, cpu_of_children)
    print(", ".join(f"{name}: {taken:.1f} s" for name, taken in seconds.items()))
    verdict("this / the other", seconds["this"] / seconds["other"], at_most=1 / 3)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
