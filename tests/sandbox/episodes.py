"""Plays calls to the unruly tools."""

import asyncio
import re
from pathlib import Path

from hdsl.api import jobs
from hdsl.probe.tasks import Task
from tests.support.harnesses import build
from tests.support.scripted import ScriptedModel, play, settings

FOLDER = Path(__file__).parent


def unruly(limits=""):
    names = re.findall(r"^def (\w+)", (FOLDER / "unruly.py").read_text(), re.MULTILINE)
    tools = "; ".join(f"tool {name} {{ effect: write }}" for name in names)
    action = f'action {{ source s {{ python: "unruly.py" }}; {tools} }}'
    return build(f"hdsl 1; harness h {{ {action}; sandbox {{ {limits} }} }}", FOLDER)


def free(reply):
    return play(unruly(), reply)


def confined(sandbox, limits, *replies):
    """An episode for each reply, one after another in the same sandbox."""

    def policy(request):
        return replies[int(request.messages[0].text)] if len(request.messages) == 1 else "Done."

    tasks = [Task(id=number, request=str(number)) for number in range(len(replies))]
    chosen = settings(ScriptedModel(policy=policy), sandbox=sandbox, jobs=1)
    results, _ = asyncio.run(jobs.probe(unruly(limits), tasks, chosen))
    return [episode.trace for episode in results.episodes]
