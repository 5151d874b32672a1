"""What a guest does once, so that its episodes need not."""

from pathlib import Path

import pytest

from hdsl.sandbox import guest, interpreter
from tests.support.harnesses import build
from tests.support.scripted import call, in_each_episode, probe

TOOLS = """
import sys

def look():
    compiled = sys.modules["hdsl.core.python.functions"].compiled
    return "here" if compiled.cache_info().hits == 0 else "ahead"

def modules():
    return sorted(sys.modules)
"""
HARNESS = """hdsl 1; harness h {
  action { source s { python: "t.py" }; tool look { effect: read }; tool modules { effect: read } }
}"""


def results(tool, count=1):
    Path("t.py").write_text(TOOLS)
    tasks = [{"id": n, "request": "Go."} for n in range(count)]
    found = probe(tasks, in_each_episode(call(tool)), build(HARNESS, Path()), jobs=1)
    return [episode.trace.calls[0].result for episode in found.episodes]


def test_only_the_first_episode_compiles_its_tools():
    assert results("look", 3) == ["here", "ahead", "ahead"]


def test_a_fork_is_spared_the_cost_of_threading():
    [modules] = results("modules")
    assert "hdsl.environments.toolbox" in modules and "threading" not in modules


@pytest.fixture
def unusable_bytecode(monkeypatch):
    monkeypatch.setattr(guest, "_bytecode", lambda name, text: b"?")
    guest._program.cache_clear()
    yield
    guest._program.cache_clear()


@pytest.mark.usefixtures("unusable_bytecode")
def test_a_guest_with_another_python_compiles_its_own_program(monkeypatch):
    with pytest.raises(Exception, match="bad marshal data"):
        assert results("look")
    monkeypatch.setattr(guest, "MAGIC_NUMBER", b"other")
    guest._program.cache_clear()
    assert results("look") == ["here"]


@pytest.mark.slow
def test_one_run_of_the_loader_finds_the_libraries_that_ldd_does():
    modules = interpreter.standard_library().glob("lib-dynload/*.so")
    needed = interpreter.shared_libraries([interpreter.executable(), *modules])
    assert interpreter.own_files()[2:] == needed != []
