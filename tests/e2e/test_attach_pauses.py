"""A pause changes the result of no system call, and ends whatever happens to dwell."""

import contextlib
import os
import pathlib
import re
import resource
import select
import signal
import time

import pytest

from support import DWELL, TIMEOUT, as_nobody, run, wait_until
from test_attach_calls import ask, attach, code, detach, permission_to_attach, yama_restricts

__all__ = ["attach", "permission_to_attach"]  # fixtures


def states(pid):
    found = set()
    for thread in pathlib.Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found.add((thread / "stat").read_text().rpartition(") ")[2][0])
    return found


def await_sleep(process, pid=None):
    wait_until(lambda: process.poll() is not None or states(pid or process.pid) == {"S"})
    assert process.poll() is None, process.stderr.read()


def finish(process):
    assert (process.communicate(timeout=TIMEOUT)[1], process.returncode) == ("", 0)


@pytest.fixture
def half_done(build, spawn):
    def start(*calls, flags=(), begin=True, **options):
        process = spawn(build("half_done.c", "-fexceptions", *flags), *calls, **options)
        assert process.stdout.readline() == "ready\n"
        assert not begin or ask(process, "begin") == str(process.pid)
        return process

    return start


@pytest.fixture
def visit(path):
    """Attaches and detaches, and gives what dwell said."""

    def attach_briefly(process, status=0):
        options = ["--duration=0.02", "-o", path, "-p", process.pid]
        return run(DWELL, "trace", *options, "^in_", status=status).stderr

    return attach_briefly


def test_the_calls_give_these_results_without_dwell(half_done):
    process = half_done()
    await_sleep(process)
    finish(process)


@pytest.mark.parametrize("flags", [(), ("-static",)])
@pytest.mark.parametrize("calls", [(), ("cancelled_write",)])
def test_half_done_calls_are_finished(half_done, visit, calls, flags):
    process = half_done(*calls, flags=flags)
    for _ in range(3):
        await_sleep(process)
        visit(process)
    await_sleep(process)
    finish(process)


def test_calls_that_began_while_attached_and_in_a_child(half_done, attach):
    process = half_done(begin=False)
    tracer = attach(process, "^in_")
    child = int(ask(process, "fork"))
    await_sleep(process, child)
    assert "not all taken out" not in detach(tracer)
    await_sleep(process, child)
    finish(process)


@pytest.mark.parametrize("version", ["1.19", "1.26"])
def test_half_done_calls_in_go(build, spawn, path, version):
    # Go's own signal for preemption also cuts a write short, if it comes as the write begins.
    environment = {**os.environ, "GODEBUG": "asyncpreemptoff=1"}
    process = spawn(build("gohalfdone", compiler=version), env=environment)
    assert process.stdout.readline() == "ready\n"
    for _ in range(2):
        await_sleep(process)
        run(DWELL, "trace", "--duration=0.02", "-o", path, "-p", process.pid, "in_write$")
    finish(process)


def test_a_process_that_confines_itself_meanwhile_survives_the_detach(half_done, attach):
    process = half_done(begin=False)
    tracer = attach(process, "^in_write$")
    assert ask(process, "confine") == "confined"
    assert "seccomp" in detach(tracer)
    finish(process)


def test_as_an_ordinary_user(half_done, moved_dwell, workspace):
    if yama_restricts():
        pytest.skip("only root may attach here")
    process = half_done(**as_nobody())
    await_sleep(process)
    command = (moved_dwell, "trace", "--duration=0.02", "-o", "calls", "-p", process.pid, "^in_")
    run(*command, cwd=workspace, **as_nobody())
    await_sleep(process)
    finish(process)


@pytest.mark.parametrize("room", [0, 64 << 10])
def test_an_attach_that_fails_for_lack_of_address_space(half_done, visit, room):
    process = half_done()
    await_sleep(process)
    size = int(re.search(r"VmSize:\s+(\d+)", open(f"/proc/{process.pid}/status").read())[1]) << 10
    resource.prlimit(process.pid, resource.RLIMIT_AS, (size + room, resource.RLIM_INFINITY))
    for _ in range(2):
        assert re.search("cannot map memory|address space", visit(process, status=125))
        await_sleep(process)
    finish(process)


def test_timeouts_still_expire_with_the_same_result(half_done, visit):
    process = half_done("timed_connect", "timed_out_send")
    await_sleep(process)
    visit(process)
    finish(process)


def test_calls_that_are_running_when_the_pause_comes(half_done, visit):
    process = half_done("busy_calls", "busy_stream")
    for _ in range(12):
        visit(process)
    finish(process)


def test_a_lingering_close_is_not_paused(half_done, visit):
    process = half_done("lingering_close")
    original = code(process)
    await_sleep(process)
    assert "waits in close()" in visit(process, status=125)
    assert code(process) == original
    finish(process)


def test_other_threads_run_while_one_cannot_stop(half_done, spawn, path):
    process = half_done("vforks")
    tracer = spawn(DWELL, "trace", "--duration=0.02", "-o", path, "-p", process.pid, "^in_")
    first_thread = pathlib.Path(f"/proc/{process.pid}/task/{process.pid}/stat")
    paused = []
    while tracer.poll() is None:
        paused.append(") t " in first_thread.read_text())
        time.sleep(0.002)
    assert tracer.returncode == 0, tracer.stderr.read()
    assert sum(paused) < len(paused) / 2
    finish(process)


@pytest.mark.parametrize("stop", [signal.SIGTSTP, signal.SIGTTIN, signal.SIGSTOP])
@pytest.mark.parametrize("moment", ["attach", "detach"])
def test_suspending_dwell_never_leaves_the_process_paused(half_done, spawn, path, stop, moment):
    # The thread that is slow to stop makes the pause long enough to aim at.
    process = half_done("vforks", "write_pipe")
    # The kernel drops a terminal's stop signals for a group that has no parent in its session.
    in_own_group = "import subprocess as s, sys; sys.exit(s.call(sys.argv[1:], process_group=0))"
    command = (DWELL, "trace", "-o", path, "-p", process.pid, "^in_")
    shell = spawn("/usr/bin/python3", "-c", in_own_group, *command)
    children = pathlib.Path(f"/proc/{shell.pid}/task/{shell.pid}/children")
    wait_until(children.read_text)
    dwell = int(children.read_text())

    def is_traced():
        threads = pathlib.Path(f"/proc/{process.pid}/task").iterdir()
        return any("TracerPid:\t0\n" not in (thread / "status").read_text() for thread in threads)

    try:
        if moment == "detach":
            assert any("attached to" in line for line in shell.stderr)
            os.kill(dwell, signal.SIGINT)
        deadline = time.monotonic() + TIMEOUT
        while not is_traced():
            assert time.monotonic() < deadline
        os.killpg(dwell, stop)
        wait_until(lambda: states(dwell) == {"T"} and not is_traced())
        assert "t" not in states(process.pid)
        os.kill(dwell, signal.SIGCONT)
        if moment == "attach":
            os.kill(dwell, signal.SIGINT)
        assert shell.wait(TIMEOUT) == 0
    finally:
        if shell.poll() is None:
            os.kill(dwell, signal.SIGKILL)
    finish(process)


def test_signals_on_the_way_to_exec_hold_nothing_up(build, spawn, path):
    tracer = spawn(
        DWELL, "trace", "-o", path, "^in_", "--", build("half_done.c", "-static"), "write_pipe"
    )
    deadline = time.monotonic() + TIMEOUT
    while not select.select([tracer.stdout], [], [], 0.00005)[0]:
        os.killpg(tracer.pid, signal.SIGWINCH)
        assert time.monotonic() < deadline
    assert tracer.stdout.readline() == "ready\n"
    tracer.communicate("begin\n", timeout=TIMEOUT)
    assert tracer.returncode == 0
