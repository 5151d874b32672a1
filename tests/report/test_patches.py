import json
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import jsonschema
import pytest

from hdsl.api import history
from hdsl.core.progress import Progress
from hdsl.edit import patch
from tests.cli.test_commands import hasty
from tests.support.harnesses import bank_text
from tests.support.pairs import pair_tasks
from tests.support.scripted import write_tasks

pytestmark = pytest.mark.usefixtures("project")

TEXT = bank_text('prompt a { text: "A" }\nprompt b { text: "B" }\nlocked budget { writes: 2 }')
GUARD = "guard small {\n  on: withdraw\n  require: args.amount < 30\n}"
EDITS = [
    {
        "op": "add",
        "path": "guardrails.small",
        "text": GUARD,
        "why": "Losses",
        "evidence": {"ticket": 7},
    },
    {"op": "set", "path": "a.text", "value": '"Aa"'},
    {"op": "move", "path": "b", "index": 1},
    {"op": "rename", "path": "b", "name": "c"},
]
HOSTILE = (
    "<img src=x onerror=\"document.title='owned'\"><script>document.title='owned'</script>\x1b[2J"
)


def write_patch(*edits):
    Path("bank.hdsl").write_text(TEXT)
    Path("p.json").write_text(json.dumps({"version": 1, "edits": edits}))


def test_the_published_schema_is_current_and_fits():
    assert patch.SCHEMA.read_text() == patch.schema(), "run `make reference`"
    jsonschema.validate({"version": 1, "edits": EDITS}, json.loads(patch.schema()))


@pytest.mark.slow
def test_apply_blame_and_revert(hdsl):
    write_patch(*EDITS)
    assert hdsl("apply", "bank.hdsl", "p.json", "--json").json["authority"] == "tighter"
    line = Path("bank.hdsl").read_text().partition("< 30")[0].count("\n") + 1
    assert "why: Losses" in hdsl("blame", "bank.hdsl", line).stdout
    Path("later.hdsl").write_text(Path("bank.hdsl").read_text().replace("< 30", "< 20"))
    assert "edited since" in hdsl("blame", "later.hdsl", line).stdout
    assert hdsl("revert", "bank.hdsl", "p.json").returncode == 0
    assert hdsl("diff", "bank.hdsl", write(TEXT), "--json").json["changes"] == []


def write(text):
    Path("other.hdsl").write_text(text)
    return "other.hdsl"


@pytest.mark.parametrize(("flags", "answers"), [(["--only", "a"], ""), (["-i"], "n\ny\nn\nn\n")])
def test_some_edits_can_be_chosen(hdsl, flags, answers):
    write_patch(*EDITS)
    hdsl("apply", "bank.hdsl", "p.json", *flags, stdin=answers)
    assert Path("bank.hdsl").read_text() == TEXT.replace('"A"', '"Aa"')


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "status", "message"),
    [
        ({"op": "set", "path": "budget.writes", "value": "1"}, 1, "is locked"),
        ({"op": "set", "path": "action.get_account.retries", "value": "1"}, 1, "is looser"),
        ({"op": "set", "path": "a.text", "value": '"x"', "was": '"Z"'}, 1, "and finds"),
        ({"op": "add", "path": "guardrails.x", "text": GUARD}, 1, "cannot add"),
        ({"op": "paint", "path": "a"}, 2, "p.json: `edits.1`"),
    ],
)
def test_a_bad_patch_changes_nothing(hdsl, edit, status, message):
    write_patch(EDITS[0], edit)
    done = hdsl("apply", "bank.hdsl", "p.json")
    assert (done.returncode, message in done.stderr, Path("bank.hdsl").read_text()) == (
        status,
        True,
        TEXT,
    )


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def flags(server):
    server.replies, tasks = [hasty], pair_tasks()
    for task in tasks:
        for record in task["state"]["accounts"].values():
            record["memo"] = HOSTILE
    write_tasks(Path("t.jsonl"), tasks)
    return (
        "--tasks",
        "t.jsonl",
        "--sandbox",
        "jail",
        "--model",
        "m",
        "--base-url",
        server.url,
        "--json",
    )


@pytest.mark.slow
def test_an_evolution_leaves_a_patch_with_evidence_that_can_be_probed(hdsl, flags):
    run = hdsl("evolve", "bank.hdsl", "-o", "new.hdsl", "--patch", "p.json", *flags).json["run"]
    evidence = {edit.path: edit.evidence for edit in patch.read_patch(Path("p.json")).edits}
    assert evidence["abstention.status_frozen"]["fixed"] == ["K0-frozen", "K12-frozen", "K6-frozen"]
    blamed = hdsl("blame", "new.hdsl").stdout
    assert f"abstention.status_frozen: from {run}" in blamed
    assert re.search(r"\n  fixed: [\w-]+, [\w-]+", blamed) and "estimate" not in blamed
    hdsl("apply", "bank.hdsl", "p.json", "-o", "patched.hdsl")
    assert hdsl("diff", "patched.hdsl", "new.hdsl", "--json").json["changes"] == []
    hdsl("revert", "new.hdsl", "p.json")
    assert Path("new.hdsl").read_text() == bank_text()
    assert hdsl("probe", "bank.hdsl", "--patch", "p.json", *flags).json["comparisons"][0][
        "significant"
    ]
    assert [each["command"] for each in hdsl("runs", "--json").json["runs"]] == [
        "probe",
        "apply",
        "evolve",
    ]
    shown = hdsl("show", run, "K0-frozen").stdout
    assert "has no task `K0-frozn`" in hdsl("show", "K0-frozn").stderr
    assert "<script>" in shown and "\x1b" not in shown


MEASURE = """<script>addEventListener("load", () => {
  const shown = () => [...document.querySelectorAll(".task")].filter(t => t.offsetParent).length;
  const found = [shown()];
  for (const id of ["only-fixed", "only-train"]) {
    document.getElementById(id).click();
    found.push(shown());
  }
  Object.assign(document.body.style, {boxSizing: "border-box", width: "375px"});
  document.body.dataset.found = JSON.stringify([...found, document.body.scrollWidth]);
})</script>"""


def in_a_browser(file):
    command = [
        *("chromium", "--headless", "--no-sandbox", "--disable-background-networking"),
        *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir=profile"),
        *("--window-size=375,800", "--dump-dom", Path(file).absolute().as_uri()),
    ]
    return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL, timeout=120)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_a_report_in_a_real_browser(hdsl, flags):
    hdsl("evolve", "bank.hdsl", "-o", "new.hdsl", *flags)
    hdsl("report")
    page = Page(in_a_browser("report.html"))
    assert {"script", "img", "link"}.isdisjoint(page.tags) and "\x1b" not in page.text
    assert "<script>document.title='owned'</script>" in page.text
    assert (page.tags.count("circle"), page.tags.count("section")) == (2, 114)
    first = ("Gain on validation", "Tighter", "None stated", "where it fired: fixed 3", "kept")
    places = [page.text.index(words) for words in (*first, "attempted writes")]
    assert places == sorted(places)

    # The page allows no script, so a copy without that policy is measured.
    unguarded = re.sub("<meta http-equiv.*", MEASURE, Path("report.html").read_text(), count=1)
    Path("measured.html").write_text(unguarded)
    every, fixed, trained, width = json.loads(
        re.search('data-found="(.*?)"', in_a_browser("measured.html"))[1]
    )
    assert (every, fixed, trained) == (66, 24, 9) and width == 375


@pytest.mark.slow
def test_runs_are_filtered_and_compared(hdsl, flags):
    ids = [hdsl("evolve", "bank.hdsl", "-o", "new.hdsl", *flags, "--json").json["run"]]
    ids.append(hdsl("probe", "bank.hdsl", *flags, "--json").json["run"])
    assert [run["id"] for run in history.runs(9, Path(".hdsl"), Progress(), "evolve")] == ids[:1]
    assert history.runs(9, Path(".hdsl"), Progress(), model="no such model") == []
    history.report(ids[1], Path("report.html"), Path(".hdsl"), against=ids[0])
    text = Page(Path("report.html").read_text()).text
    assert (
        "Broke (" in text
        and "Fixed (" not in text
        and text.index(f"Run {ids[0]}") < text.index(f"Run {ids[1]}")
    )


@pytest.mark.parametrize(
    ("text", "edit", "message"),
    [
        (bank_text(f"guardrails {{ {GUARD.replace('30', '20')} }}"), EDITS[0], "not the one that"),
        (bank_text(f"locked guardrails {{ {GUARD} }}"), EDITS[0], "is locked"),
        (TEXT.replace('"A"', '"Aa"'), EDITS[1], "the earlier value is not known"),
    ],
)
def test_revert_takes_out_only_what_the_patch_wrote(hdsl, text, edit, message):
    write_patch(edit)
    done = hdsl("revert", write(text), "p.json")
    assert (done.returncode, message in done.stderr, Path("other.hdsl").read_text()) == (
        1,
        True,
        text,
    )
