"""What every command has in common: help, completion, colour, and the systems that it runs on."""

import os
import pty
import shlex
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import click
import pytest

from hdsl.cli import hdsl as root
from hdsl.cli import options
from hdsl.core.progress import Progress
from hdsl.events import Ending, Trace
from hdsl.sandbox.docker import Docker
from hdsl.store.runs import EpisodeKey, Grade, Store
from tests.support.harnesses import ROOT, bank, bank_text
from tests.support.pairs import pair_tasks
from tests.support.scripted import write_tasks
from tests.support.server import completion

AS_ON_MACOS = """
import importlib, os, pkgutil, platform, select
import truststore  # It would load the libraries of a real Mac.
platform.system = lambda: "Darwin"
LINUX_ONLY = ("sched_", "pidfd_", "memfd_", "getres", "setres", "listxattr", "unshare", "O_TMPFILE")
for name in [name for name in dir(os) if name.startswith(LINUX_ONLY)]:
    delattr(os, name)
del select.epoll
os.process_cpu_count = os.cpu_count  # As Python 3.13 has it there.

import hdsl.cli
for module in pkgutil.walk_packages(hdsl.__path__, "hdsl."):
    if not module.name.startswith(("hdsl.__main__", "hdsl.train", "hdsl.evaluation.ray")):
        importlib.import_module(module.name)
hdsl.cli.main()
"""


def commands(command=root, path="hdsl"):
    yield pytest.param(command, path, id=path)
    for name, inner in getattr(command, "commands", {}).items():
        yield from () if inner.hidden else commands(inner, f"{path} {name}")


@pytest.mark.parametrize(("command", "path"), list(commands()))
def test_help_has_examples_that_parse(command, path):
    shown = command.get_help(click.Context(command)).partition("\nExamples:\n")[2].splitlines()
    assert shown
    for example in map(str.strip, shown):
        assert example.startswith(path)
        words, found = shlex.split(example.partition(" >")[0])[1:], root
        while isinstance(found, click.Group):
            found = found.commands[words.pop(0)]
        found.make_context(path, words)


@pytest.mark.parametrize(("command", "path"), list(commands()))
def test_every_flag_is_explained_and_every_command_is_in_the_manual(command, path):
    flags = [p for p in command.params if isinstance(p, click.Option) and not p.hidden]
    assert [flag.name for flag in flags if not flag.help] == []
    manual = (ROOT / "docs/commands.md").read_text()
    assert f"`{path.removeprefix('hdsl ')}" in manual


def test_bash_completes_commands_flags_and_choices(hdsl):
    script = hdsl("completion", "bash").stdout
    for typed, offered in [
        ("ev", "evolve"),
        ("world pair --ta", "--tasks"),
        ("doctor --sandbox j", "jail"),
    ]:
        words = f"COMP_WORDS=(hdsl {typed}); COMP_CWORD={len(typed.split())}"
        asking = f'{script}\n{words}; _hdsl_completion hdsl; echo "${{COMPREPLY[@]}}"'
        path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        done = subprocess.run(
            ["bash", "-c", asking], env=os.environ | path, capture_output=True, text=True
        )
        assert done.stdout.strip() == offered, done.stderr


def on_a_terminal(*arguments, **env):
    screen, terminal = pty.openpty()
    given = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    command, shown = [sys.executable, "-m", "hdsl", *arguments], b""
    with subprocess.Popen(
        command, stdout=terminal, stderr=terminal, env=given | {"TERM": "xterm"} | env
    ):
        os.close(terminal)
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    return shown.decode()


@pytest.mark.slow
def test_colour_and_bars_are_for_terminals_that_want_them(hdsl, project, server):
    write_tasks(project / "t.jsonl", pair_tasks(train=1))
    server.replies = [completion("Done.")]
    probe = [
        "probe",
        "bank.hdsl",
        "--tasks",
        "t.jsonl",
        "--sandbox",
        "jail",
        "--model",
        "m",
        "--base-url",
        server.url,
    ]
    coloured, plain, piped = (
        on_a_terminal(*probe),
        on_a_terminal(*probe, NO_COLOR="1"),
        hdsl(*probe),
    )
    assert ("\x1b[31mFAIL" in coloured, "━" in coloured) == (True, True)
    assert ("FAIL" in plain, "\x1b[3" in plain) == (True, False)
    assert ("FAIL" in piped.stdout, piped.stderr.count("\n")) == (True, 1)
    assert not {"\x1b", "━"} & set(piped.stdout + piped.stderr)


def test_a_reader_that_leaves_causes_no_complaint():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "hdsl", "compile", ROOT / "harnesses/airline.hdsl"]
    for flags in ([], ["--json"]):
        assert (
            subprocess.run([*command, *flags], stdout=writing, stderr=subprocess.PIPE).stderr == b""
        )


def test_a_mistake_in_the_flags_is_found_before_any_work(hdsl, project):
    done = hdsl("probe", "bank.hdsl", "--tasks", "none.jsonl", "--junit", "no/such.xml")
    assert (done.returncode, "its folder does not exist" in done.stderr) == (2, True)
    done = hdsl("run", "bank.hdsl", "Hi.", "--model", "a", "--model", "b")
    assert (done.returncode, "takes one --model" in done.stderr) == (2, True)


def test_durations_take_the_same_units_and_only_an_age_needs_one():
    for kind in (options.Duration(), options.Age()):
        assert [kind.convert(text, None, None) for text in ("90s", "1.5m", "1d")] == [90, 90, 86400]
    assert options.Duration().convert("90", None, None) == 90
    with pytest.raises(click.BadParameter, match="'90' is not a duration like 90s"):
        options.Age().convert("90", None, None)


def test_listings_keep_long_ids_apart_and_say_what_they_leave_out(hdsl):
    id = "claude-0f8fad5b-d9cb-469f-a165-70867728950e"
    with closing(Store(Path(".hdsl"))) as store:
        run = store.begin("probe", {}, id)
        trace = Trace(now=0, context={}, ending=Ending(outcome="done"))
        for trial in range(62):
            run.add_episode(EpisodeKey(run.add_harness(""), "m", "t", trial), Grade(True), trace)
    assert f"{id}  probe" in hdsl("runs").stdout
    assert hdsl("show", id).stdout.endswith("… and 2 more; --json lists them all\n")


def test_the_command_that_init_suggests_can_be_pasted(hdsl, project):
    assert (
        "hdsl chat 'my desk.hdsl' --model" in hdsl("init", "bank.py", "-o", "my desk.hdsl").stdout
    )


def test_it_works_in_another_folder(hdsl, project, monkeypatch):
    monkeypatch.chdir("/")
    assert hdsl("check", "bank.hdsl").returncode == 2
    assert hdsl("-C", project, "check", "bank.hdsl").returncode == 0


@pytest.mark.slow
def test_the_demo_keeps_files_that_were_changed(hdsl, server):
    server.replies = [completion("Done.")]
    (harness := Path("hdsl-demo/servers/servers.hdsl")).parent.mkdir(parents=True)
    harness.write_text(mine := (ROOT / "examples/servers/servers.hdsl").read_text() + "# Mine.\n")
    done = hdsl(
        "demo",
        "servers",
        "--quick",
        "--model",
        "m",
        "--base-url",
        server.url,
        "--sandbox",
        "jail",
        "--json",
    )
    assert (done.json["improved"], harness.with_name("evolved.hdsl").read_text()) == (False, mine)
    assert done.json["run"] in harness.with_name("report.html").read_text()


@pytest.mark.slow
@pytest.mark.docker
def test_nothing_of_linux_is_needed_beside_docker(hdsl, project, server):
    """The image is made first, since Docker Desktop would pull one."""
    image = (docker := Docker(Progress())).contents(bank().plan.sandbox)
    docker.close()
    (project / "bank.hdsl").write_text(bank_text(f'sandbox {{ image: "{image}" }}'))
    write_tasks(project / "t.jsonl", pair_tasks(train=1))
    server.replies = [completion("Done.")]
    probe = ["probe", "bank.hdsl", "--tasks", "t.jsonl", "--model", "m", "--base-url", server.url]
    done = subprocess.run(
        [sys.executable, "-c", AS_ON_MACOS, *probe], capture_output=True, text=True
    )
    assert "Scored 2 of 2 episodes. Sandbox: docker" in done.stdout, done.stderr
