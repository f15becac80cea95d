"""Events under stress: every one is in the file, or is counted as lost."""

import collections
import signal
import time

import pytest

from support import DWELL, LINKED, SANITIZED, SMALL_RING, Cued, check, events, run, trace

WAIT = "--on-full=wait"


def counts(listed):
    return collections.Counter((event["kind"], event["name"]) for event in listed)


@pytest.mark.parametrize("order", ["causal", "total"])
def test_waiting_loses_nothing(marked, path, order):
    trace(path, marked, "two_threads", 1000000, options=[WAIT, SMALL_RING, f"--order={order}"])
    found = check(path, dwell=DWELL)
    assert (found["events"], found["lost"], found["complete"]) == (8000004, 0, True)
    assert (found["order"], found["unfinished_spans"]) == (order, 0)


@pytest.mark.parametrize("options", [(), ("--order=total",), ("--clock=monotonic",)])
def test_signal_handlers_that_trace(marked, path, options):
    handled = int(trace(path, marked, "under_signals", 400000, options=[WAIT, *options]).stdout)
    assert handled > 100
    assert (
        check(path).items()
        >= {"events": 850000 + 3 * handled, "lost": 0, "unfinished_spans": 0}.items()
    )
    notes = collections.Counter(
        (e["span"], e["text"]) for e in events("--kind=note", path, dwell=DWELL)
    )
    assert notes == {
        ("handler", "a signal handler"): handled,
        ("outer", "long enough to take several words of the ring"): 50000,
    }


def test_handlers_that_jump_out_of_a_write(marked, path):
    trace(path, marked, "jumping_signals", 300, options=[WAIT, SMALL_RING])
    *notes, last = events(path, dwell=DWELL)
    assert last["name"] == "last" and check(path)["complete"]
    assert {note["text"] for note in notes} == {"long enough to take several words of the ring"}


def test_ten_thousand_threads(marked, path):
    trace(path, marked, "many_threads", 10000)
    kinds = ["thread_create", "thread_start", "span_begin", "span_end", "thread_end", "thread_join"]
    assert [event["kind"] for event in events(path)] == kinds * 10000
    assert check(path)["complete"]


@pytest.mark.parametrize("options", [(), ("--heap",)])
def test_fork(marked, path, options):
    trace(path, marked, "forking", options=options)
    listed = events(path)
    parent = listed[0]["pid"]
    assert [(e["pid"] == parent, e["name"] or e["kind"]) for e in listed] == [
        (True, "parent's scope"),
        (True, "parent's span"),
        (True, "fork"),
        (False, "thread_start"),
        (False, "in child"),
        (False, "flow_send"),
        (True, "flow_receive"),
        (True, "in parent"),
        (True, "parent's span"),
        (True, "parent's scope"),
    ]
    assert check(path)["complete"]


def test_a_child_made_by_the_system_call_is_counted(marked, path):
    trace(path, marked, "raw_fork", 5)
    assert [event["name"] for event in events("--kind=instant", path)] == ["before", "after"]
    assert check(path)["lost"] == 20


def test_daemon_then_exit(marked, path):
    trace(path, marked, "as_daemon", 1000)
    listed = events(path)
    assert [event["kind"] for event in listed[:3]] == ["instant", "fork", "thread_start"]
    assert counts(listed)["span_end", "outer"] == 1000 and check(path)["complete"]


@pytest.mark.parametrize("mode, death", [("killed", signal.SIGKILL), ("crashing", signal.SIGSEGV)])
def test_everything_before_a_death_is_there(marked, path, mode, death):
    trace(path, marked, mode, 4000, status=128 + death)
    listed = events(path)
    assert len(listed) == 16002 and (listed[-1]["span"], listed[-1]["text"]) == ("fatal", "words")
    assert check(path).items() >= {"complete": True, "unfinished_spans": 1}.items()


def test_a_stalled_recorder_drops_and_says_where(marked, path, spawn):
    program = Cued(spawn, marked, path)
    for _ in range(2):
        program.stall()
        program.cue()
        program.await_ready()
        program.recorder.send_signal(signal.SIGCONT)
        while len(run(DWELL, "events", path).stdout) < 100000:
            pass
    assert "events were lost" in program.recorder.communicate()[1]
    listed = events(path)
    losses = [event for event in listed if event["kind"] == "lost"]
    found = check(path)
    assert found["lost"] == sum(event["count"] for event in losses) > 700000
    assert len(listed) - len(losses) + found["lost"] == 800003
    assert 30000 < losses[0]["seq"] < 33000
    assert (found["faults"], found["unfinished_spans"]) == (0, 0)
    assert "were lost" in run(SANITIZED, "events", "--kind=lost", path).stderr


def test_a_stalled_recorder_is_waited_for(marked, path, spawn):
    program = Cued(spawn, marked, path, WAIT)
    program.stall()
    program.cue()
    time.sleep(0.3)
    program.recorder.send_signal(signal.SIGCONT)
    program.recorder.communicate()
    assert check(path).items() >= {"events": 400003, "lost": 0}.items()


def test_waiting_ends_when_the_recorder_dies(marked, path, spawn):
    program = Cued(spawn, marked, path, WAIT)
    program.stall()
    program.cue()
    program.recorder.kill()
    program.await_ready()
    assert check(path)["complete"] is False


@pytest.mark.parametrize("on_full", ["drop", "wait"])
@pytest.mark.parametrize("part", ["ring", "all", "unseen"])
def test_a_program_that_scribbles(build, path, part, on_full):
    program = build("scribbles_events.c", *LINKED)
    result = trace(path, program, part, options=[SMALL_RING, f"--on-full={on_full}"])
    assert "wrote over" in result.stderr
    assert "wrote over" in run(SANITIZED, "check", path, status=None).stderr
    names = {event["name"] for event in events("--repair-clock", path)}
    if part == "ring":
        assert names <= {"", "work", "afterwards"}
        assert on_full == "drop" or "afterwards" in names
