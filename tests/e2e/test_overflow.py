"""A full perf ring loses the news of mappings, forks and execs as well as samples."""

import os
import signal

import pytest

import support
from support import SANITIZED, folded


def stall_until(line, spawn, path, command):
    """Starts recording, and keeps the recorder stopped until the program prints the line."""
    recorder = spawn(SANITIZED, "record", "--sampler=perf", "--cpu=1000", "-o", path, *command)
    assert recorder.stdout.readline() == "started\n"
    recorder.send_signal(signal.SIGSTOP)
    print(file=recorder.stdin, flush=True)
    assert recorder.stdout.readline() == f"{line}\n"
    recorder.send_signal(signal.SIGCONT)
    return recorder


@pytest.mark.parametrize("change", ["swap", "fork", "exec"])
def test_code_that_changes_while_a_ring_is_full(perf_events, spawn, build, path, change):
    processors = sorted(os.sched_getaffinity(0))[:2]
    if len(processors) < 2:
        support.unavailable("a second processor")
    plugins = [build("plugin.c", "-shared", "-fPIC", f"-DENTRY={name}") for name in ("old", "new")]
    # Without PIE, both builds have their functions at the same addresses.
    program = build("unheard.c", "-no-pie")
    successor = build("unheard.c", "-no-pie", "-DAFTERWARDS=after_exec")
    command = [program, change, *plugins, successor, *processors]
    recorder = stall_until("changed", spawn, path, command)
    used_ms, warnings = recorder.communicate("\n")
    assert "[lost]" in warnings
    assert recorder.returncode == 0

    stacks = folded(path)
    caller = "after_exec" if change == "exec" else "afterwards"
    assert stacks.through("old").ms == support.about(30, 0.3)
    assert not stacks.through("old").through(caller)
    assert stacks.through("new") == stacks.whole.through("main").through(caller).through("new")
    assert stacks.through("new").ms > 100
    assert not stacks.through("[unknown]")
    # The kernel counts tens of thousands of lost records, few of which were samples.
    assert stacks.ms == support.about(int(used_ms), 0.1)
    if change == "exec":
        assert not stacks.through("afterwards")


def test_python_keeps_its_frames_after_an_overflow(perf_events, spawn, path):
    script = """import time
def spin():
    until = time.process_time() + 0.4
    while time.process_time() < until: sum(range(1000))
def nap(): time.sleep(0.3)
input("started\\n"); spin(); input("full\\n"); time.sleep(0.5); nap()"""
    command = support.tool("/usr/bin/python3.11"), "-c", script
    recorder = stall_until("full", spawn, path, command)
    assert "[lost]" in recorder.communicate("\n")[1]
    assert folded("-wait", path).through("nap").through("clock_nanosleep").ms > 200
