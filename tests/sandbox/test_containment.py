"""Each act is first shown to succeed where nothing confines it, or under a higher limit."""

import socket
from pathlib import Path

import pytest

from tests.sandbox.episodes import confined, free
from tests.support.scripted import call

FINE = call("add", a=1, b=2)


def test_an_endless_loop_is_stopped_and_the_next_episode_runs(sandbox):
    assert free(call("spin", seconds=0.8)).calls[0].result == "woke"
    stuck, following = confined(sandbox, "tool_time: 400ms", call("spin", seconds=1e9), FINE)
    assert (stuck.ending.outcome, stuck.ending.rule) == ("stopped", "sandbox.tool_time")
    assert not stuck.calls[0].certain
    assert following.calls[0].result == 3


@pytest.mark.parametrize("tool", ["hoard", "hoard_in_children"])
def test_exhausting_memory_is_stopped_and_the_next_episode_runs(sandbox, tool):
    greedy = call(tool, megabytes=200)
    [roomy] = confined(sandbox, "memory: 512MB", greedy)
    assert roomy.calls[0].result == 200
    starved, following = confined(sandbox, "memory: 96MB", greedy, FINE)
    assert (starved.ending.outcome, starved.ending.rule) == ("stopped", "sandbox.memory")
    assert following.calls[0].result == 3


def test_only_scratch_space_can_be_written(sandbox, tmp_path):
    outside = tmp_path / "escaped"
    free(call("write", path=str(outside)))
    outside.unlink()
    places = [str(outside), "/escaped", "/tmp/escaped", "/dev/shm/escaped", "inside"]
    *refused, inside = confined(sandbox, "", *(call("write", path=place) for place in places))
    assert all(trace.calls[0].error for trace in refused)
    assert inside.calls[0].succeeded
    assert not outside.exists()


def test_scratch_space_is_limited(sandbox):
    large = call("write", path="large", megabytes=8)
    assert confined(sandbox, "disk: 16MB", large)[0].calls[0].succeeded
    assert not confined(sandbox, "disk: 4MB", large)[0].calls[0].succeeded


def test_a_listener_on_the_host_is_out_of_reach(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        dial = call("dial", port=listener.getsockname()[1])
        assert free(dial).calls[0].result == "connected"
        listener.accept()[0].close()
        refused, following = confined(sandbox, "", dial, FINE)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert refused.calls[0].error
    assert following.calls[0].result == 3


def test_processes_are_limited(sandbox):
    assert confined(sandbox, "processes: 32", call("spawn", count=20))[0].calls[0].result == 20
    assert confined(sandbox, "processes: 8", call("spawn", count=20))[0].calls[0].result < 8


def test_the_hosts_files_and_variables_are_out_of_sight(sandbox, monkeypatch):
    monkeypatch.setenv("PLANTED", "by the test")
    look = call("survey", path=str(Path.cwd()))
    outside = free(look).calls[0].result
    assert (outside["sees_path"], outside["planted"]) == (True, "by the test")
    inside = confined(sandbox, "", look)[0].calls[0].result
    assert (inside["sees_path"], inside["planted"]) == (False, None)
    assert (inside["uid"], inside["capabilities"]) == (65534, 0)


def test_nothing_passes_from_one_episode_to_the_next(sandbox):
    twice, after = confined(sandbox, "", [call("litter"), call("litter")], call("litter"))
    clean = {"visits": 0, "files": 0, "strays": 0}
    assert [made.result for made in twice.calls] == [clean, dict.fromkeys(clean, 1)]
    assert after.calls[0].result == clean


def test_a_tool_that_kills_its_process_fails_only_its_episode(sandbox):
    crashed, following = confined(sandbox, "", call("crash"), FINE)
    assert (crashed.ending.outcome, following.ending.outcome) == ("failed", "done")


def test_a_result_past_the_limit_stops_the_episode(sandbox):
    fits, floods = confined(sandbox, "", call("flood", size=1000), call("flood", size=2 << 20))
    assert (fits.ending.outcome, floods.ending.rule) == ("done", "sandbox.output")
