"""Whoever reads dwell's output, or does not, the program runs on and dwell lets go of it."""

import contextlib
import fcntl
import os
import pty
import re
import select
import signal
import termios
import time

import pytest

from attaching import is_attaching, program_code, require_permission_to_attach
from support import SMALL_RING, TIMEOUT, as_nobody, check, wait_until

MANY = 300000


class StalledStream:
    """A full pipe, or a terminal after Ctrl-S."""

    def __init__(self, kind):
        self.is_terminal = kind == "terminal"
        self.reader, self.writer = pty.openpty() if self.is_terminal else os.pipe()
        if self.is_terminal:
            termios.tcflow(self.writer, termios.TCOOFF)
            return
        os.set_blocking(self.writer, False)
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(self.writer, b"\n" * 4096)
        os.set_blocking(self.writer, True)

    def read_all(self):
        if self.is_terminal:
            termios.tcflow(self.writer, termios.TCOON)
        os.close(self.writer)
        parts = []
        with contextlib.suppress(OSError):  # which is how a terminal ends
            while part := os.read(self.reader, 1 << 16):
                parts.append(part)
        os.close(self.reader)
        return b"".join(parts).decode().replace("\r\n", "\n").lstrip()


def begin_calls(process, count):
    print(count, file=process.stdin, flush=True)


def is_done(process, within=TIMEOUT):
    ready = select.select([process.stdout], [], [], within)[0]
    return bool(ready) and process.stdout.readline() == "done\n"


def make_calls(process, count):
    begin_calls(process, count)
    assert is_done(process)


def call_until_held(process):
    """Returns with the program in the middle of its calls."""
    for _ in range(1000):
        begin_calls(process, 20000)
        if not is_done(process, within=0.5):
            return
    pytest.fail("the program never waited")


def resident_mb(process):
    with open(f"/proc/{process.pid}/status") as status:
        return int(re.search(r"VmRSS:\s+(\d+)", status.read())[1]) / 1024


class Target:
    """A run of counts_calls.c, to attach to."""

    def __init__(self, spawn, program, dwell):
        self.spawn, self.dwell = spawn, dwell
        self.process = spawn(program, **as_nobody())
        make_calls(self.process, 1)
        self.code = program_code(self.process.pid)

    def is_hooked(self):
        return program_code(self.process.pid) != self.code

    def attach(self, *options, **streams):
        command = (self.dwell, "trace", SMALL_RING, *options, "-p", self.process.pid, "^step$")
        tracer = self.spawn(*command, **streams, **as_nobody())
        wait_until(lambda: self.is_hooked() and not is_attaching(tracer.pid))
        return tracer

    def await_detach(self):
        wait_until(lambda: not self.is_hooked())


@pytest.fixture
def program(build):
    return build("counts_calls.c")


@pytest.fixture
def target(spawn, program, moved_dwell):
    require_permission_to_attach()
    return Target(spawn, program, moved_dwell)


@pytest.fixture(params=["pipe", "terminal"])
def stalled(request):
    return StalledStream(request.param)


@pytest.mark.parametrize("values", ["false", "true"])
def test_an_attached_process_drops_calls_and_they_are_counted(target, stalled, values):
    tracer = target.attach(f"--values={values}", stderr=stalled.writer)
    make_calls(target.process, MANY)
    tracer.send_signal(signal.SIGINT)
    target.await_detach()
    said = stalled.read_all()
    assert tracer.wait() == 0 and said.startswith("dwell: attached to process")
    lost = int(re.search(r"dwell: (\d+) events were lost", said)[1])
    assert lost == sum(map(int, re.findall(r"\[(\d+) events lost\]", said))) > 0
    dropped = int(re.search(r"dwell: (\d+) call\(s\) were dropped", said)[1])
    assert said.count("step(") + dropped == MANY
    assert values == "true" or lost == 2 * dropped + said.count("[lost]")


def test_the_recorder_does_not_grow_while_nothing_is_read(target):
    stalled = StalledStream("pipe")
    tracer = target.attach(stderr=stalled.writer)
    make_calls(target.process, MANY)
    before = resident_mb(tracer)
    for _ in range(100):
        make_calls(target.process, 4000)
        time.sleep(0.005)
    assert resident_mb(tracer) < before + 4


def test_the_debug_log_holds_nothing_up(target, stalled):
    tracer = target.attach(stderr=stalled.writer, env={**os.environ, "DWELL_DEBUG": "all"})
    make_calls(target.process, 10)
    tracer.send_signal(signal.SIGINT)
    target.await_detach()
    assert "dwell: [inject " in stalled.read_all() and tracer.wait() == 0


@pytest.mark.parametrize("on_full", ["drop", "wait"])
def test_the_time_limit_detaches(target, stalled, on_full):
    tracer = target.attach("--duration=1s", f"--on-full={on_full}", stderr=stalled.writer)
    make_calls(target.process, MANY)
    target.await_detach()
    assert "step(" in stalled.read_all() and tracer.wait() == 0


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_frees_a_process_that_was_asked_to_wait(target, stop):
    stalled = StalledStream("pipe")
    tracer = target.attach("--on-full=wait", stderr=stalled.writer)
    call_until_held(target.process)
    tracer.send_signal(stop)
    assert is_done(target.process)
    target.await_detach()
    # Only the output is left to wait for, and another signal gives that up.
    wait_until(lambda: tracer.send_signal(stop) or tracer.poll() is not None)
    assert tracer.returncode == -stop


@pytest.mark.parametrize("calls", [0, MANY])
def test_a_reader_that_goes_away_ends_the_trace(target, calls):
    tracer = target.attach()
    make_calls(target.process, calls)
    tracer.stderr.close()
    assert tracer.wait(TIMEOUT) == 0 and not target.is_hooked()
    make_calls(target.process, 1)


def test_output_that_cannot_be_written_is_a_failure(target):
    with open("/dev/full", "w") as full:
        tracer = target.attach(stderr=full)
    make_calls(target.process, 1)
    assert tracer.wait(TIMEOUT) == 125 and not target.is_hooked()


def test_a_command_waits_so_that_no_call_is_lost(spawn, moved_dwell, program):
    stalled = StalledStream("pipe")
    tracer = spawn(moved_dwell, "trace", SMALL_RING, "^step$", program, stderr=stalled.writer)
    begin_calls(tracer, MANY)
    tracer.stdin.close()
    assert not is_done(tracer, within=0.5)
    said = stalled.read_all()
    assert said.count("step(") == MANY and "lost" not in said and tracer.wait() == 0


def test_the_time_limit_ends_a_commands_waiting(spawn, moved_dwell, program, stalled):
    options = (SMALL_RING, "--duration=1s")
    tracer = spawn(moved_dwell, "trace", *options, "^step$", program, stderr=stalled.writer)
    make_calls(tracer, MANY)
    # Signals are still passed on.
    tracer.terminate()
    assert tracer.stdout.read() == ""
    assert "step(" in stalled.read_all() and tracer.wait() == 128 + signal.SIGTERM


def test_a_command_runs_on_when_the_reader_goes_away(spawn, moved_dwell, program):
    tracer = spawn(moved_dwell, "trace", SMALL_RING, "^step$", program)
    call_until_held(tracer)
    tracer.stderr.close()
    assert is_done(tracer)
    tracer.stdin.close()
    assert tracer.wait(TIMEOUT) == 0


def test_messages_and_progress_do_not_hold_up_a_recording(target, stalled, workspace):
    path = workspace / "calls.dwell"
    tracer = target.attach("-o", path, "--on-full=wait", stderr=stalled.writer)
    make_calls(target.process, MANY)
    time.sleep(0.3)  # for a progress line to be due
    make_calls(target.process, MANY)
    tracer.send_signal(signal.SIGINT)
    target.await_detach()
    said = stalled.read_all()
    assert tracer.wait() == 0 and re.search("(?s)attached to .*hooked .*recorded", said)
    assert check(path).items() >= {"complete": True, "events": 4 * MANY, "lost": 0}.items()


def test_output_that_the_program_made_non_blocking(spawn, moved_dwell, program):
    stalled = StalledStream("pipe")
    os.set_blocking(stalled.writer, False)
    tracer = spawn(moved_dwell, "trace", "^step$", program, stderr=stalled.writer)
    make_calls(tracer, 20000)
    tracer.stdin.close()
    assert stalled.read_all().count("step(") == 20000 and tracer.wait() == 0


@pytest.fixture
def fifo(workspace):
    """Its path, and a reader that has read nothing yet. One page fills it."""
    path = workspace / "fifo"
    os.mkfifo(path)
    path.chmod(0o666)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, 4096)
        os.set_blocking(reader.fileno(), True)
        yield path, reader


@pytest.mark.parametrize("on_full", ["drop", "wait"])
def test_a_stalled_file_does_not_delay_the_detach(target, fifo, saved, on_full):
    path, reader = fifo
    tracer = target.attach("-o", path, "--values", "--cpu=1000", f"--on-full={on_full}")
    if on_full == "wait":
        call_until_held(target.process)
    else:
        for _ in range(100):
            make_calls(target.process, 4000)
            time.sleep(0.002)
    tracer.send_signal(signal.SIGINT)
    target.await_detach()
    found = check(saved(reader.read()))
    assert tracer.wait() == 0 and found["complete"] and found["events"] and not found["faults"]


def test_a_stalled_file_does_not_hold_a_command_past_the_time_limit(
    spawn, moved_dwell, program, fifo, saved
):
    path, reader = fifo
    options = (SMALL_RING, "--duration=1s", "-o", path)
    tracer = spawn(moved_dwell, "trace", *options, "^step$", program)
    make_calls(tracer, 100 * MANY)
    tracer.terminate()
    assert tracer.stdout.read() == ""
    assert check(saved(reader.read()))["complete"] and tracer.wait() == 128 + signal.SIGTERM
