"""A large program is hooked in a series of pauses, and is whole between any two of them."""

import os
import pathlib
import re
import resource
import signal
import struct
import time
import types

import pytest

from support import DWELL, TIMEOUT, run, wait_until
from test_attach_calls import ask, attach, code, counts, detach, mappings, permission_to_attach
from test_attach_pauses import states

__all__ = ["attach", "permission_to_attach"]  # fixtures

FUNCTIONS = 8192
AT_ENTRY = 9


@pytest.fixture
def sprawling(build, spawn):
    process = spawn(build("sprawling.c"))
    assert ask(process, "check") == "well"
    yield process
    assert (process.communicate(timeout=TIMEOUT), process.returncode) == (("", ""), 0)


def has_session(process):
    return any("/memfd:dwell" in row for row in mappings(process))


def await_first_hook(process, hooked):
    """Returns as soon as the first of the functions is hooked, or is not."""
    program = os.readlink(f"/proc/{process.pid}/exe")
    base = next(int(row[0].partition("-")[0], 16) for row in mappings(process) if program in row)
    offset = int(re.search(r"(\w+) t steps\n", run("nm", program).stdout)[1], 16)
    original = pathlib.Path(program).read_bytes()[offset : offset + 4]
    with open(f"/proc/{process.pid}/mem", "rb", buffering=0) as memory:
        deadline = time.monotonic() + TIMEOUT
        while (os.pread(memory.fileno(), 4, base + offset) != original) != hooked:
            assert time.monotonic() < deadline
            time.sleep(0.001)


def trace_every_function(process, attach, path):
    tracer = attach(process, "^root_asked$", "--on-full=wait", depth=2)
    assert ask(process, "check") == "well"
    assert "warning" not in detach(tracer)
    assert list(counts(path).values()) == [1] * (FUNCTIONS + 1)


def test_every_hook_goes_in_and_comes_out(sprawling, attach, path):
    original = code(sprawling)
    trace_every_function(sprawling, attach, path)
    assert code(sprawling) == original and not has_session(sprawling)


@pytest.mark.parametrize("moment", ["attach", "detach"])
@pytest.mark.parametrize("event", ["fork", "kill"])
def test_when_only_some_hooks_are_in(sprawling, attach, spawn, path, moment, event):
    original, processes = code(sprawling), [sprawling]
    options = ["--follow-calls=2", "-o", path, "-p", sprawling.pid]
    tracer = spawn(DWELL, "trace", *options, "^root_asked$")
    if moment == "detach":
        assert any("attached to" in line for line in tracer.stderr)
        tracer.send_signal(signal.SIGINT)
    await_first_hook(sprawling, hooked=moment == "attach")
    if event == "kill":
        tracer.kill()
        tracer.wait()
        assert ask(sprawling, "check") == "well"
        trace_every_function(sprawling, attach, path)
    else:
        processes.append(types.SimpleNamespace(pid=int(ask(sprawling, "fork"))))
        if moment == "attach":
            tracer.send_signal(signal.SIGINT)
        assert tracer.wait(TIMEOUT) == 0
    for process in processes:
        assert code(process) == original and not has_session(process)


def test_dwell_is_killed_during_a_call_into_the_process(sprawling, attach, spawn, path):
    original = code(sprawling)
    with open(f"/proc/{sprawling.pid}/auxv", "rb") as auxiliary:
        entry = dict(struct.iter_unpack("QQ", auxiliary.read()))[AT_ENTRY]
    with open(f"/proc/{sprawling.pid}/mem", "rb", buffering=0) as memory:
        start = os.pread(memory.fileno(), 2, entry)
        options = ["--duration=0.01", "-o", path, "-p", sprawling.pid]
        for _ in range(5):  # the moment is brief, and may be missed
            tracer = spawn(DWELL, "trace", *options, "^root_asked$")
            while tracer.poll() is None and os.pread(memory.fileno(), 2, entry) == start:
                pass
            tracer.kill()
            tracer.wait()
            assert ask(sprawling, "check") == "well"
            if os.pread(memory.fileno(), 2, entry) != start:
                break
    trace_every_function(sprawling, attach, path)
    assert code(sprawling) == original


def test_an_attach_that_fails_leaves_only_the_library(sprawling, attach, path):
    trace_every_function(sprawling, attach, path)
    before = mappings(sprawling)
    size = int(re.search(r"VmSize:\s+(\d+)", open(f"/proc/{sprawling.pid}/status").read())[1]) << 10
    for room in (64 << 10, 1 << 20, 3 << 20):
        resource.prlimit(sprawling.pid, resource.RLIMIT_AS, (size + room, resource.RLIM_INFINITY))
        options = ["--follow-calls=2", "--duration=0.02", "-o", path, "-p", sprawling.pid]
        assert "cannot map" in run(DWELL, "trace", *options, "^root_asked$", status=125).stderr
        assert mappings(sprawling) == before


def test_a_thread_that_is_too_slow_to_stop_runs_on_when_it_wakes(build, spawn, attach):
    process = spawn(build("slow_to_stop.c"))
    ask(process, "wake")
    unhooked = code(process)
    # Its output is not read, so dwell stays after the detach.
    tracer = attach(process, "^in_call$", live=True)
    wait_until(lambda: int(ask(process, "wake")) > 8)
    ask(process, "arm")
    tracer.send_signal(signal.SIGINT)
    task = f"/proc/{process.pid}/task"

    def is_traced():
        return any(
            "TracerPid:\t0\n" not in open(f"{task}/{tid}/status").read() for tid in os.listdir(task)
        )

    wait_until(is_traced)
    wait_until(lambda: not is_traced())
    rounds = int(ask(process, "wake"))
    wait_until(lambda: int(ask(process, "wake")) > rounds)
    assert tracer.poll() is None and "t" not in states(process.pid)
    assert "does not stop" in tracer.communicate(timeout=TIMEOUT)[1]
    # The child can be paused, but the code that it shares is being run.
    assert code(process) != unhooked


def test_a_child_that_ends_while_the_output_is_unread_keeps_its_calls(sprawling, attach):
    # The spinning thread's calls soon fill all that dwell may hold of its output.
    tracer = attach(sprawling, "^(root_asked|step.*)$", "--event-ring=256k", depth=1, live=True)
    time.sleep(1)
    assert ask(sprawling, "delegate") == "well"
    time.sleep(0.8)  # dwell looks for what dead processes have left four times a second
    said = detach(tracer)
    assert "root_asked(" in said and "wrote over" not in said
