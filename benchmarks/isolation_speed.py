"""What isolation costs. Needs a Docker daemon.

An episode makes three calls and answers, with a scripted model in this process or behind HTTP. Its
agent and its tools are each in a container, and its trace is stored.
"""

import argparse
import asyncio
import json
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import docker
from measuring import orders, verdict
from scripted_server import in_order, serve

from hdsl.api.probe import run_probe
from hdsl.api.settings import Settings
from hdsl.core.progress import Progress
from hdsl.core.types import Message, RawToolCall
from hdsl.evaluation.tasks import Task
from hdsl.events import Completion
from hdsl.models.model import ModelRequest
from hdsl.sandbox.images import ensure_image

ORDER = {"order_id": "A1"}
SCRIPT = [("get_order", ORDER), ("refund", ORDER | {"amount": 5}), ("get_order", ORDER)]
TASKS = [
    Task(id=n, request=f"Refund A{n}.", expect={"writes": [{"tool": "refund"}]}) for n in range(100)
]


class ScriptedModel:
    name, constrained, slots = "scripted", False, 256

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    async def complete(self, request: ModelRequest) -> Completion:
        await asyncio.sleep(self._seconds)
        if (turn := len(request.messages) // 2) == len(SCRIPT):
            return Completion(message=Message("assistant", "Done."))
        tool, args = SCRIPT[turn]
        call = RawToolCall("", tool, json.dumps(args))
        return Completion(message=Message("assistant", "", (call,)))

    async def close(self) -> None:
        pass


class Stopwatch(Progress):
    @contextmanager
    def counting(self, label: str, total: int) -> Iterator[Callable[[], None]]:
        self.times = [time.perf_counter()]
        yield lambda: self.times.append(time.perf_counter())


def probe(
    episodes: int, jobs_at_once: int, model_seconds: float = 0, url: str | None = None
) -> tuple[float, float]:
    """Seconds for each episode, starting containers included, and this process's peak MB."""
    with tempfile.TemporaryDirectory() as folder:
        model, watch = "m" if url else ScriptedModel(model_seconds), Stopwatch()
        settings = Settings(
            model, url, sandbox="docker", jobs=jobs_at_once, store=Path(folder), progress=watch
        )
        probed = asyncio.run(run_probe([orders()], TASKS, settings, trials=episodes // len(TASKS)))
        assert probed.arms[0].results.rates["success"].passed == episodes
    return (watch.times[-1] - watch.times[0]) / episodes, resource.getrusage(
        resource.RUSAGE_SELF
    ).ru_maxrss / 1024


def afresh(*arguments: float) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(probe, *arguments).result()


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def cost() -> None:
    """The rivals only start Python, in one container, and play no episode."""
    client, python = docker.from_env(), ["python3", "-I", "-c", "import json"]
    image = ensure_image(client, orders().plan.sandbox, print)
    confined = {"network_mode": "none", "read_only": True, "cap_drop": ["ALL"], "mem_limit": "512m"}
    warm = client.containers.run(
        image, ["python3", "-c", "input()"], stdin_open=True, detach=True, **confined
    )
    rounds, url = [], serve(in_order(SCRIPT))
    for _ in range(3):
        fresh = median(
            seconds_of(lambda: client.containers.run(image, python, remove=True, **confined))
            for _ in range(5)
        )
        rounds.append(
            (
                fresh,
                median(seconds_of(lambda: warm.exec_run(python)) for _ in range(9)),
                probe(2000, 4)[0],
                probe(500, 1)[0],
                probe(1000, 1, url=url)[0],
            )
        )
    warm.remove(force=True)
    container, executed, usual, alone, served = map(median, zip(*rounds, strict=True))
    print(f"container: {container * 1e3:.0f} ms; docker exec: {executed * 1e3:.0f} ms")
    for label, episode in (("4 jobs", usual), ("1 job", alone)):
        print(f"episode, {label}: {episode * 1e3:.1f} ms")
        verdict("  container / episode", container / episode, at_least=30)
        verdict("  docker exec / episode", executed / episode, at_least=5)
    print(f"episode, 1 job, with the model behind HTTP: {served * 1e3:.1f} ms")
    verdict("  container / episode", container / served, at_least=20)


def scale() -> None:
    (short, small), (long, large) = afresh(1000, 4), afresh(10_000, 4)
    print(
        f"1,000 episodes: {short * 1e3:.1f} ms, {small:.0f} MB; 10,000: {long * 1e3:.1f} ms, "
        f"{large:.0f} MB"
    )
    verdict("time for an episode, 10,000 / 1,000", long / short, at_most=1.2)
    verdict("host memory, 10,000 / 1,000", large / small, at_most=1.2)


def throughput() -> None:
    ideal = 0.2 * (len(SCRIPT) + 1) / 32
    verdict(
        "share of ideal throughput, 3,200 episodes", ideal / probe(3200, 32, 0.2)[0], at_least=0.8
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cost, scale, throughput)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
