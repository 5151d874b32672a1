"""Each command, once, as a person would type it. A flag reaches its function only by its name."""

import shlex
import subprocess
from pathlib import Path

import click
import pytest

from hdsl.cli import hdsl as root
from tests.support.harnesses import ROOT, bank_text, state
from tests.support.scripted import write_tasks
from tests.support.server import calling, completion

RULES = """guardrails { guard first { on: withdraw; require: seen(get_account) } }
abstention { rule large { before: withdraw; let most = 5; when: args.amount > most
  reason: high_risk } }"""
ASKING = "guardrails { guard sure { on: withdraw; require: false; otherwise: ask } }"
HELLO = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n'
INPUT = {"chat": "Take 1.\n", "serve": HELLO}

TOUR = [
    ("completion bash", 0, "_hdsl_completion"),
    ("init bank.py -o drafted.hdsl", 0, "Wrote drafted.hdsl."),
    ("lock drafted.hdsl", 0, "No source needs a lock."),
    ("fmt bank.hdsl ruled.hdsl", 0, "bank.hdsl"),
    ("check ruled.hdsl", 0, ""),
    ("test ruled.hdsl", 0, "0 of 2 rules are covered"),
    ("compile bank.hdsl --to prompt", 0, '"name": "withdraw"'),
    ("lsp", 0, ""),
    ("serve bank.hdsl --state state.json", 0, '"id":1'),
    ("run bank.hdsl 'Take 1.' --state state.json MODEL", 0, "Done."),
    ("chat bank.hdsl --state state.json MODEL", 0, "Done."),
    ("resume asking.hdsl WAITING --approve MODEL", 0, "Done."),
    ("probe bank.hdsl --tasks t.jsonl MODEL JAIL", 0, "Scored 3 of 3 episodes."),
    ("runs -n 1", 0, "3/3"),
    ("show train", 0, "call      withdraw("),
    ("effects", 0, "3 attempted writes"),
    ("report", 0, "Wrote report.html."),
    ("dataset bank.hdsl -o steps.jsonl", 0, "Wrote 2 examples from 1 episode to"),
    ("replay ruled.hdsl .hdsl", 0, "7 calls stopped"),
    ("induce bank.hdsl .hdsl -o induced.hdsl", 0, "No changes."),
    ("evolve bank.hdsl --tasks t.jsonl -o new.hdsl --patch p.json MODEL JAIL", 0, "unchanged"),
    ("improve bank.hdsl 'Take 1.' --state state.json MODEL JAIL", 0, "Done."),
    ("calibrate ruled.hdsl --tasks t.jsonl --risk 0.1 --value 5 MODEL JAIL", 1, "No threshold"),
    ("apply bank.hdsl p.json", 0, "No changes."),
    ("revert bank.hdsl p.json", 0, "No changes."),
    ("blame bank.hdsl", 0, "No recorded edit wrote that"),
    ("diff bank.hdsl ruled.hdsl", 0, "Authority: tighter"),
    ("merge bank.hdsl ruled.hdsl bank.hdsl -o merged.hdsl", 0, ""),
    ("git install", 0, ".gitattributes"),
    ("install codex coder.hdsl", 0, "Wrote .codex/hooks.json."),
    ("uninstall codex", 0, "Took the gate out of .codex/hooks.json."),
    ("memory export bank.hdsl -o lessons.jsonl", 0, "Wrote 0 entries"),
    ("memory import bank.hdsl lessons.jsonl", 0, "Imported 0 entries."),
    ("world new shop --table PLANTS --count 2 JAIL", 0, "2 verified tasks."),
    ("world pair shop/world.hdsl --tasks shop/tasks.jsonl -o pairs.jsonl JAIL", 0, "Wrote 2 pairs"),
    ("world check shop/world.hdsl --tasks pairs.jsonl JAIL", 0, "2 of 2 pairs pass."),
    ("demo --quick MODEL JAIL", 0, "report.html"),
    ("prune --keep 1", 0, "Removed"),
    # The tests of the proxy, of training and of the sandboxes take these further.
    ("proxy bank.hdsl --base-url nowhere", 2, "is not a base URL"),
    ("train sft bank.hdsl -o tuned --model m", 2, "training needs weights"),
    ("train grpo bank.hdsl --tasks t.jsonl -o tuned MODEL", 2, "training needs weights"),
    ("doctor --sandbox none", 2, "there is no sandbox `none`"),
]


def paths(command=root, path=""):
    if not isinstance(command, click.Group):
        return [path]
    shown = {name: inner for name, inner in command.commands.items() if not inner.hidden}
    return [each for name, inner in shown.items() for each in paths(inner, f"{path}{name} ")]


def test_the_tour_has_every_command():
    lines = [f"{line} " for line, _, _ in TOUR]
    assert [path for path in paths() if not any(line.startswith(path) for line in lines)] == []


def take_one(request):
    if any(message["role"] == "tool" for message in request["messages"]):
        return completion("Done.")
    return calling("withdraw", account="A1", amount=1)


@pytest.mark.slow
@pytest.mark.usefixtures("project")
def test_each_command_does_its_job(hdsl, server):
    subprocess.run(["git", "init", "-q"], check=True)
    Path("ruled.hdsl").write_text(bank_text(RULES))
    Path("asking.hdsl").write_text(bank_text(ASKING))
    Path("coder.hdsl").write_text('hdsl 1\nharness coder { use: ["hdsl:coding"] }')
    task = {"state": state(), "expect": {"writes": [{"tool": "withdraw"}]}}
    splits = ("train", "validation", "test")
    write_tasks(Path("t.jsonl"), [task | {"id": s, "request": s, "split": s} for s in splits])
    server.replies, model = [take_one], ["--model", "m", "--base-url", server.url]
    waiting = hdsl("run", "asking.hdsl", "Take 1.", "--state", "state.json", *model, "--json")
    words = {
        "MODEL": model,
        "JAIL": ["--sandbox", "jail"],
        "WAITING": [waiting.json["id"]],
        "PLANTS": [ROOT / "examples/tables/plants.csv"],
    }
    wrong = {}
    for line, status, said in TOUR:
        arguments = [each for word in shlex.split(line) for each in words.get(word, [word])]
        done = hdsl(*arguments, stdin=INPUT.get(arguments[0], ""))
        if done.returncode != status or said not in done.stdout + done.stderr:
            wrong[line] = done.returncode, done.stdout + done.stderr
    assert wrong == {}
