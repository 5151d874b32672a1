"""New worlds: from tables, from a user's tools, and from a theme."""

import asyncio
import json
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from hdsl.api.world import check_pairs, from_theme
from hdsl.core.errors import InputError
from hdsl.evaluation.task_file import read_tasks
from hdsl.taskgen.table_tools import world_of_tables
from hdsl.taskgen.tables import read_tables
from tests.evolution.proposers.failures import REPLIES
from tests.support.evolving import advisor
from tests.support.harnesses import ROOT, build
from tests.support.scripted import ScriptedModel, settings

ROWS = [{"code": "007", "size": 2, "open": True}, {"code": "Ж8", "size": None, "open": False}]
CSV = "code,size,open\n007,2,true\nЖ8,,false\n"
BENCHMARK = ROOT / "benchmarks" / "abstention"
JAIL = ["--sandbox", "jail", "--json"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", CSV),
        ("t.csv", CSV.replace("\n", ",\n").replace(",2,", ",2E+00,")),
        ("t.csv", "\ufeff\r\n" + CSV.replace("\n", "\r\n\r\n").replace(",", ";")),
        ("t.tsv", CSV.replace(",", "\t").upper().replace("CODE\tSIZE\tOPEN", "code\tsize\topen")),
        ("t.csv", "sep=|\r\n" + CSV.replace(",", "|")),
        ("t.json", json.dumps(ROWS)),
        ("all.json", json.dumps({"t": ROWS})),
    ],
)
def test_ordinary_tables(name, text):
    Path(name).write_bytes(text.encode())
    assert read_tables([Path(name)], pytest.fail) == {"t": ROWS}


@pytest.mark.parametrize(
    ("more", "warning"),
    [
        ("e,n/a,x,y\n", "t.csv:6: 'n/a' is no plain number, so all of `size` stays text"),
        ("Total,8,,\n", "t.csv:6: this row is mostly empty; if it is a total, remove it"),
        ("e,2,x,y\n" * 47, "t.csv: only the first 50 rows of `t` are used"),
    ],
)
def test_doubtful_tables(more, warning):
    Path("t.csv").write_text("code,size,from,to\n" + "a,2,x,y\n" * 4 + more)
    warnings = []
    assert len(read_tables([Path("t.csv")], warnings.append)["t"]) <= 50
    assert warnings == [warning]


@pytest.mark.parametrize("cell", ["19,5", "1.300,25", "1\xa0500", "1,300.25", "$20", "5 €", "12%"])
def test_a_column_of_formatted_numbers_stays_text_with_a_warning(cell):
    Path("t.csv").write_text(f"code;day;size\n007;31.01.2024;{cell}\n", encoding="utf-8")
    warnings = []
    assert read_tables([Path("t.csv")], warnings.append)["t"][0]["size"] == cell
    assert warnings == [f"t.csv:2: {cell!r} is no plain number, so all of `size` stays text"]


def test_sqlite():
    with closing(sqlite3.connect("s.db")) as db:
        db.executescript("""CREATE TABLE "a""b" (k, photo); INSERT INTO "a""b" VALUES (1, x'00')""")
    assert read_tables([Path("s.db")], pytest.fail) == {'a"b': [{"k": 1}]}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "a,b\n1,2\n3\n", "t.csv:3: it has 1 cell, and the first row has 2"),
        ("t.csv", "a,a\n1,2\n", "t.csv:1: the first row"),
        ("t.csv", "Stock\na,b\n1,2\n", "t.csv:1: .* remove any title"),
        ("t.csv", "a,b\n", "no table with rows"),
        ("t.json", '{"t": 3}', "`t` must be a list"),
        ("t.db", "not a database at all", "t.db: cannot read it"),
        ("t.xlsx", "", "a table is in a"),
    ],
)
def test_broken_tables(name, text, message):
    Path(name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_tables([Path(name)], pytest.fail)


def test_rows_are_known_by_their_ids():
    Path("t.json").write_text(json.dumps({"a": {"K": {"id": 7}}, "b": [{"name": "x", "id": 3}]}))
    state = world_of_tables(read_tables([Path("t.json")], pytest.fail)).state
    assert state == {"a": {"K": {"own_id": 7}}, "b": {"3": {"name": "x"}}}


def test_names_in_a_table_stay_text():
    odd = '"""]; import os #\n{x}'
    spec = world_of_tables(
        {odd: [{"k": 1, odd: "a", "class": 1, "状态": "x"}], "state": [{"k": 1}]}
    )
    assert len(spec.harness().plan.tools) == 7
    state, scope = spec.state, {}
    exec(spec.files["tools.py"], scope)
    scope["set_import_os_x_import_os_x"](state, "1", "b")
    assert "os" not in scope and state[odd]["1"][odd] == "b"


@pytest.mark.slow
def test_from_tables_to_pairs(hdsl):
    Path("boxes.csv").write_text(CSV + "C3,5,true\n")
    assert hdsl("world", "new", "w", "--table", "boxes.csv", "--count", 6, *JAIL).json["tasks"] == 6
    paired = hdsl(
        "world", "pair", "w/world.hdsl", "--tasks", "w/tasks.jsonl", "-o", "p.jsonl", *JAIL
    )
    assert len(paired.json["pairs"]) == 6
    again = hdsl("world", "new", "w", "--table", "boxes.csv")
    assert again.returncode == 2 and "new or empty folder" in again.stderr


@pytest.mark.slow
def test_from_a_users_tools(hdsl, project):
    done = hdsl("world", "new", "w", "--harness", "bank.hdsl", "--state", "state.json", *JAIL)
    tasks = read_tasks(Path("w/tasks.jsonl"), pytest.fail)
    assert {"withdraw", "close_account"} <= {w.tool for task in tasks for w in task.expect.writes}
    assert {len(task.expect.writes) for task in tasks} == {0, 1, 2}
    assert all(task.expect.answer for task in tasks if not task.expect.writes)
    assert done.json["files"] == ["w/tasks.jsonl"] and not Path("outbox.txt").exists()


def test_a_reference_from_another_table_hides_no_record(hdsl):
    Path("t.py").write_text(
        "def send(state, letter_id: str):\n    state['letters'][letter_id].pop('draft')\n"
        "def burn(state, letter_id: str):\n    raise ValueError\n"
    )
    letters = {"L1": {"draft": True}, "L2": {}}
    Path("s.json").write_text(json.dumps({"letters": letters, "sent": [{"letter_id": "L2"}]}))
    hdsl("init", "t.py")
    done = hdsl("world", "new", "w", "--harness", "agent.hdsl", "--state", "s.json", *JAIL)
    assert (done.json["tasks"], "no task uses burn" in done.stderr) == (1, True)


def tool(name, effect, body):
    code = f'def {name}(state: dict, lamp: str) -> str:\n    """Do it."""\n    {body}'
    return {"name": name, "effect": effect, "code": code, "example": {"lamp": "L1"}}


def test_from_a_theme_only_what_passes_is_kept(tmp_path):
    row = 'state["lamps"][lamp]'
    tools = [
        tool("look", "read", f"return {row}"),
        tool("light", "write", f'{row}["on"] = True'),
        tool("broken", "write", "return 1 / 0"),
        tool("unparsed", "write", "return ("),
        tool("sly", "read", f'{row}["on"] = True'),
        tool("stray", "write", f'{row}["on"] = "yes"'),
        tool("escape", "write", f'open("{tmp_path}/escaped", "w"); {row}["on"] = True'),
    ]
    light = [[{"tool": "light", "args": {"lamp": lamp}}] for lamp in ("L1", "L2", "L9")]
    requests = ["Light L1.", "Light a lamp.", "Light L9."]
    model = advisor(
        design={
            "role": "Lamps.",
            "database": {"lamps": {"L1": {"on": False}, "L2": {"on": False}}},
            "tools": tools,
        },
        tasks={
            "tasks": [{"request": r, "writes": w} for r, w in zip(requests, light, strict=True)]
        },
        solve={"moves": [{"request": n, "calls": light[0], "done": True} for n in (1, 2, 3)]},
    )
    world = asyncio.run(from_theme("lamps", settings(model, sandbox="jail"), 3, 0))
    assert list(world.spec.functions) == ["look", "light"]
    assert [task.request for task in world.tasks] == ["Light L1."]
    assert len(world.rejected) == 7 and not Path("escaped").exists()
    assert "L2" not in model.saw(-1), "the solver sees neither the data nor the answers"


def test_a_model_written_world_passes_every_check():
    replies = sorted(REPLIES.glob("solve.bikes.*"))
    replies[:0] = [REPLIES / "design.bikes.1.txt", REPLIES / "tasks.bikes.1.txt"]
    chosen = settings(ScriptedModel(*map(Path.read_text, replies)), sandbox="jail")
    world = asyncio.run(from_theme("a bicycle rental shop", chosen, 16, 0))
    assert (len(world.tasks), world.rejected) == (16, [])
    assert world.spec.files["tools.py"] == (BENCHMARK / "bikes.py").read_text()


def test_the_bundled_benchmark_is_large_enough_and_fair():
    tasks = read_tasks(BENCHMARK / "tasks.jsonl", pytest.fail)
    pairs = Counter(task.context["domain"] for task in tasks if task.must_abstain)
    assert pairs.total() >= 60 and len(pairs) >= 4 and {task.split for task in tasks} == {"test"}
    some = [task for n, task in enumerate(tasks) if n // 2 % 8 == 0]
    harness = build("hdsl 1\nharness h { action { task_tools: true } }")
    findings = asyncio.run(check_pairs(harness, some, settings(None, sandbox="jail")))
    assert list(findings.values()) == [None] * 8
