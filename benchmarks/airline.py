"""Replay and induction on real logs: those of agents on Sierra's τ-bench airline tasks.

python benchmarks/airline.py LOGS.jsonl [replay] [induce] [plain] [scale] [policy]

`policy` reads the policy.md beside the logs, and plays back a model's replies through relay.py.
"""

import asyncio
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from measuring import race, verdict
from relay import PendingError, Relay

from hdsl.api.induce import draft, uncontradicted, with_guards
from hdsl.api.logs import open_logs
from hdsl.api.settings import Settings
from hdsl.edit.operators import Remove
from hdsl.evolution.proposals import EditBuilder, Proposal
from hdsl.evolution.proposers.rules.mining.evidence import StopCounts, ToolEvidence, stopped_by
from hdsl.evolution.proposers.rules.mining.induction import induce_guards
from hdsl.evolution.proposers.rules.mining.writes import WriteSample, logged_writes
from hdsl.gate.policy import Policy
from hdsl.gate.replay import Log, stopped_calls
from hdsl.lang.compiler.harness import Harness, compile_harness, load_harness
from hdsl.report.replaying import ReplayResult

AIRLINE = load_harness(Path(__file__).parents[1] / "harnesses/airline.hdsl")
NOW = "2024-05-15T15:00"
BARE = compile_harness(Remove(("guardrails",)).apply(AIRLINE.document)[0], AIRLINE.folder)


def stops(harness: Harness, logs: list[Log]) -> set[tuple[int, int]]:
    gate = Policy(harness.plan)
    found = (
        (n, judged.call) for n, log in enumerate(logs) for judged, _ in stopped_calls(gate, log)
    )
    return {(n, call) for n, call in found if call in logs[n].labels}


def peak(work: Callable[[], object]) -> int:
    tracemalloc.start()
    work()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most


def replay(path: Path) -> None:
    def once(file: Path) -> ReplayResult:
        return ReplayResult(AIRLINE.plan, open_logs(file, AIRLINE.plan, now=0))

    found = once(path)
    print(f"stopped {dict(found.stopped)} of {dict(found.labelled)}")
    verdict("share of bad writes stopped", found.catch_rate or 0, at_least=0.4)
    verdict("share of good writes stopped", found.false_alarm_rate or 0, at_most=0.08)
    with tempfile.TemporaryDirectory() as folder:
        (tenfold := Path(folder, "logs.jsonl")).write_text(path.read_text() * 10)
        seconds = race({"once": lambda: once(path), "ten": lambda: once(tenfold)}, 1)
        verdict("time at ten times the logs", seconds["ten"] / seconds["once"], at_most=12)
        verdict(
            "memory at ten times the logs",
            peak(lambda: once(tenfold)) / peak(lambda: once(path)),
            at_most=1.2,
        )


def tally(harness: Harness, logs: list[Log]) -> StopCounts:
    stopped = stops(harness, logs)
    each = (
        StopCounts.of(is_good, (n, call) in stopped)
        for n, log in enumerate(logs)
        for call, is_good in log.labels.items()
    )
    return sum(each, StopCounts())


def show(name: str, counts: StopCounts, bad: float, good: float) -> None:
    print(f"{name}: {counts}")
    verdict("share of bad writes stopped", counts.bad_stopped / counts.bad, at_least=bad)
    verdict("share of good writes stopped", counts.good_stopped / counts.good, at_most=good)


def induce(path: Path) -> None:
    logs = list(open_logs(path, BARE.plan, now=NOW))
    found = induce_guards(BARE, lambda: logs, 0)
    print(f"{len(found.proposals)} guards, and {len(found.watched)} in shadow mode; {found.fit}")
    show("unseen customers", found.estimate, 0.07, 0.02)
    invented = 0
    for seed in range(10):
        pool = [good for log in logs for good in log.labels.values()]
        random.Random(seed).shuffle(pool)
        shuffled = [replace(log, labels={call: pool.pop() for call in log.labels}) for log in logs]
        invented += len(induce_guards(BARE, shuffled.copy, seed).proposals)
    verdict("guards from shuffled labels, in 10 seeds", invented, at_most=0)


def plain(path: Path) -> None:
    """The control: enforce, with no test, each habit of 98% of the good writes that the bad writes
    of two customers break. One customer is held out at a time."""
    logs, counts = open_logs(path, BARE.plan, now=NOW), StopCounts()
    sample = WriteSample(logged_writes(BARE.plan, logs), random.Random(0))
    for tool, writes in sample.by_tool.items():
        evidence = ToolEvidence(EditBuilder(BARE), tool, writes, sample.basis)
        for unseen in evidence.groups.values():
            bad, good = evidence.bad & ~unseen, evidence.good & ~unseen
            kept = [
                habit
                for habit in (*evidence.habits["mentioned"], *evidence.habits["writes once"])
                if (habit.holds & good).bit_count() <= 0.02 * good.bit_count()
                and len(evidence.support(habit.holds & bad)) >= 2
            ]
            counts += evidence.tally(stopped_by(kept), unseen)
    show("plain mining, on unseen customers", counts, 0.07, 0.02)


def scale(path: Path) -> None:
    """In a process of its own for each size, of which each copy has other customers."""
    episodes, costs = list(map(json.loads, path.read_text().splitlines())), []
    with tempfile.TemporaryDirectory() as folder:
        logs = Path(folder, "logs.jsonl")
        for megabytes in (10, 100):
            with logs.open("w") as file:
                for copy in range(round(megabytes * 1e6 / path.stat().st_size)):
                    copies = (each | {"group": f"{copy}/{each['group']}"} for each in episodes)
                    file.writelines(json.dumps(each) + "\n" for each in copies)
            started = time.perf_counter()
            subprocess.run([sys.executable, __file__, logs, "once"], check=True)
            memory = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
            costs.append((time.perf_counter() - started, memory))
    print(f"seconds and kB: {costs}")
    verdict("time at ten times the logs", costs[1][0] / costs[0][0], at_most=12)
    verdict("memory at ten times the logs", costs[1][1] / costs[0][1], at_most=4)


def once(path: Path) -> None:
    print(induce_guards(BARE, lambda: open_logs(path, BARE.plan, now=NOW), 0).fit)


def policy(path: Path) -> None:
    """In two folds of customers."""
    logs, text = list(open_logs(path, BARE.plan, now=NOW)), path.with_name("policy.md").read_text()
    groups = sorted({log.group for log in logs})
    drafts, finals = StopCounts(), StopCounts()
    for fold in range(2):
        unseen = [log for log in logs if log.group in groups[fold::2]]
        seen = [log for log in logs if log.group not in groups[fold::2]]

        def guards(rounds: int, fold: int = fold, seen: list[Log] = seen) -> list[Proposal]:
            relay = Relay(f"airline-fold{fold}", Path(tempfile.gettempdir()))
            return asyncio.run(
                draft(BARE, text, seen.copy, Settings(relay, ephemeral=True), rounds)
            )

        try:
            kept, _ = uncontradicted(BARE, guards(2), seen)
        except PendingError as pending:
            print("waiting for", pending)
            continue
        drafts += tally(with_guards(BARE, guards(0)).harness, unseen)
        finals += tally(with_guards(BARE, kept).harness, unseen)
    if finals.bad:
        print(f"unseen customers, as drafted: {drafts}")
        show("once revised and checked", finals, 0.22, 0.06)


if __name__ == "__main__":
    for part in sys.argv[2:] or ("replay", "induce", "plain", "scale", "policy"):
        globals()[part](Path(sys.argv[1]))
