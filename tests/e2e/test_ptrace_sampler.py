"""Where perf events are denied, static, Go and running programs are sampled with ptrace."""

import pathlib
import re
import signal
import time

import pytest

from attaching import require_permission_to_attach
from go_programs import STRIPPED
from support import (
    DWELL,
    SANITIZED,
    about,
    as_nobody,
    folded,
    record,
    run,
    stat_fields,
    suspend,
    wait_until,
)
from waiting import await_ready, by_tag

PTRACE = "--sampler=ptrace"


@pytest.fixture
def denied(build, moved_dwell):
    return build("deny_perf.c"), moved_dwell


def assert_split(stacks, total_ms):
    assert stacks.ms == about(total_ms)
    three, one = stacks.through("three_parts"), stacks.through("one_part")
    assert three.ms / (three.ms + one.ms) == pytest.approx(0.75, abs=0.12)
    assert all(stack[0] == "_start" for stack in three)


def test_auto_falls_back_for_a_static_program(build, denied, workspace):
    program, options = build("split.c", "-static"), ["--cpu=500"]
    path = workspace / "recording.dwell"
    recorded = record(path, program, 30, options=options, dwell=denied, **as_nobody())
    assert "using the ptrace sampler: perf events are denied" in recorded.stderr
    assert_split(recorded.stacks, 1200)


@pytest.mark.alone
def test_a_static_child_is_sampled_once_beside_the_timer(build, denied, workspace):
    script, programs = '"$1" 10; exec "$2" 20', (build("split.c"), build("split.c", "-static"))
    path = workspace / "recording.dwell"
    recorded = record(path, "sh", "-c", script, "sh", *programs, dwell=denied, **as_nobody())
    assert "using the timer sampler" in recorded.stderr and "no CPU samples" not in recorded.stderr
    assert recorded.stacks.ms == about(1200)
    assert recorded.stacks.through("main").ms > 800


def test_go_has_whole_stacks_and_its_goroutine(build, path):
    program = build("gowork", STRIPPED, compiler="1.27")
    stacks = record(path, program, options=[PTRACE], dwell=(SANITIZED,)).stacks
    leaves = stacks.through("main.leaf")
    assert leaves.ms > 100
    assert {stack[:3] for stack in leaves} == {("main.main.func1", "main.middle", "main.leaf")}
    assert set(by_tag(path, "goroutine", "-focus=main.leaf")) - {"<unknown>"}


def test_a_running_process(build, denied, spawn, workspace):
    require_permission_to_attach()
    process = spawn(build("split.c"), 10000, **as_nobody())
    assert process.stdout.readline() == "started\n"
    path = workspace / "recording.dwell"
    options = "-o", path, "--cpu=500", "--duration=1500ms", "-p", process.pid
    said = run(*denied, "record", *options, **as_nobody()).stderr
    assert "using the ptrace sampler" in said
    assert_split(folded(path), folded("-wall", path).ms - folded("-wait", path).ms)
    assert 300 < folded(path).ms < 1600
    assert "\nTracerPid:\t0\n" in pathlib.Path(f"/proc/{process.pid}/status").read_text()


def test_no_system_call_gives_another_result(build, spawn, path):
    """half_done.c checks each result itself."""
    for calls in (["busy_calls", "busy_stream"], []):
        process = spawn(
            DWELL, "record", "-o", path, PTRACE, "--cpu=2000", build("half_done.c"), *calls
        )
        print("go", file=process.stdin, flush=True)
        await_ready(process)
        time.sleep(1.5 if calls else 0.2)
        errors = process.communicate()[1]
        assert process.returncode == 0, errors
        if calls:
            assert folded(path).through("in_busy_calls").ms > 200


def test_short_threads_and_the_exit_status(build, path):
    script = f"{build('short_threads.c')}; exit 9"
    said = run(DWELL, "record", "-o", path, PTRACE, "--cpu=2000", "sh", "-c", script, status=9)
    assert re.search(r"of CPU time: \d+ samples \(ptrace\)", said.stderr)


def test_suspending_dwell_leaves_no_thread_stopped(build, spawn, path):
    process = spawn(build("split.c"), 10000)
    assert process.stdout.readline() == "started\n"
    # The kernel discards SIGTSTP in a process group that has no parent in its session.
    options = "-o", path, PTRACE, "--cpu=20000", "-p", process.pid
    recorder = spawn(DWELL, "record", *options, start_new_session=False, process_group=0)
    wait_until(path.exists)
    for _ in range(100):
        time.sleep(0.003)
        suspend(recorder, signal.SIGTSTP)
        assert stat_fields(process.pid)[0] == "R"
        recorder.send_signal(signal.SIGCONT)
