"""Programs of the shapes that break profilers. Each checks for itself that nothing changed."""

import shutil

import pytest

from support import DWELL, PROCESSOR, SANITIZED, WORKLOADS, about, folded, pprof, run, tool


@pytest.mark.alone
def test_a_known_split_and_the_kernels_total(record, build):
    program = build("split.c")
    stacks = record(program, 25).stacks
    assert stacks.ms == about(1000, 0.1)
    assert stacks.through("three_parts").total() / stacks.total() == pytest.approx(0.75, abs=0.05)
    assert stacks.without_kernel.ending_in("main", "one_part").ms == about(250, 0.2)


@pytest.mark.parametrize(
    "command, frame",
    [
        (["sqlite3", ":memory:", f".read {WORKLOADS}/query.sql"], "sqlite3_step"),
        (["lua5.4", WORKLOADS / "compute.lua", "10"], "lua_pcallk"),
    ],
    ids=["sqlite3", "lua"],
)
def test_stripped_real_programs_have_whole_stacks(record, command, frame):
    recorded = record(tool(command[0]), *command[1:])
    assert recorded.stdout == run(*command).stdout
    stacks = recorded.stacks.where(lambda stack: stack != ("[kernel]",))
    assert stacks.whole.total() >= 0.99 * stacks.total()
    assert stacks.through("__libc_start_main").through(frame).total() >= 0.95 * stacks.total()


def test_threads_that_block_every_signal(record, build):
    recorded = record(build("threads.c"))
    assert recorded.stacks.whole.through("posix_worker").ms == about(600)
    assert recorded.stacks.whole.through("c11_worker").ms == about(300)
    assert not recorded.stacks.through("run_thread").through("posix_worker")
    assert folded("-tagfocus=thread=alpha", recorded.path).ms == about(300)


def test_threads_too_short_to_sample_are_counted_and_said(record, build):
    recorded = record(build("short_threads.c"))
    assert recorded.stacks.ms == about(int(recorded.stdout), 0.1)
    if recorded.stacks.through("[unsampled]"):
        assert "[unsampled]" in recorded.stderr
        assert "[unsampled]" in pprof("-top", recorded.path).stderr


@pytest.mark.parametrize("options", [[], ["--waits=off"]], ids=["default", "without_waits"])
@pytest.mark.parametrize("eluded", ["timer", "ptrace"])
def test_a_late_sample_does_not_count_a_gap_again(build, path, eluded, options):
    command = build("late_sample.c"), eluded
    said = run(DWELL, "record", f"--sampler={eluded}", *options, "-o", path, *command).stdout
    assert folded(path).ms == about(int(said), 0.1)
    assert folded(path).through("afterwards").ms > 200


@pytest.fixture
def plugin_host(build, workspace):
    (workspace / "plugins").mkdir()
    for name in ("first", "second"):
        shutil.copy(
            build("plugin.c", "-shared", "-fPIC", f"-DENTRY={name}_work"),
            workspace / f"plugins/lib{name}.so",
        )
    return shutil.copy(build("plugin_host.c", "-Wl,-rpath,$ORIGIN/plugins"), workspace)


def test_plugins_found_through_origin_that_reuse_one_address(record, plugin_host):
    stacks = record(plugin_host, 1, 40, 5).stacks
    for own, other in ("first", "second"), ("second", "first"):
        assert stacks.whole.through(f"use_{own}").through(f"{own}_work").ms == about(200, 0.4)
        assert not stacks.through(f"use_{own}").through(f"{other}_work")


def test_threads_looping_on_dlopen(record, plugin_host):
    stacks = record(plugin_host, 4, 3000, 0).stacks
    assert stacks.whole.through("dlopen").total() > 0
    assert not stacks.through("use_first").through("second_work")
    assert stacks.through("[unknown]").total() <= 0.02 * stacks.total()


def test_threads_looping_on_throw(record, build):
    stacks = record(build("throwing.cpp")).stacks
    assert stacks.ms == about(1000)
    assert stacks.whole.through("catch_loop").through("__cxa_throw").ms > 500


def test_exec_with_an_empty_environment(record, build, sampler):
    recorded = record(build("bare_exec.c"))
    assert recorded.stdout == "survived\n"
    assert recorded.stacks.through("before_exec").ms == about(100, 0.2)
    after = "after_exec" if sampler == "perf" else "[unsampled]"
    assert recorded.stacks.through(after).ms == about(300)


def test_exec_through_a_shell(record, build):
    program = build("split.c")
    script = f"for i in $(seq 200); do /bin/true; done; {program} 5; exec {program} 5"
    recorded = record("sh", "-c", script)
    assert recorded.stacks.without_kernel.ending_in("main", "three_parts").ms == about(300)
    assert "File: split\n" in pprof("-top", recorded.path).stdout


@pytest.mark.parametrize("gigabytes", [(), (2,)], ids=["small", "gigabytes"])
def test_a_forked_child_does_the_work(record, build, gigabytes):
    recorded = record(build("forking.c"), *gigabytes)
    assert recorded.stacks.whole.without_kernel.ending_in("main", "child_work").ms == about(300)
    assert "of 4 processes" in recorded.stderr


def test_a_daemon_is_followed_after_the_command_exits(record, build):
    recorded = record(build("daemon.c"))
    assert recorded.stacks.whole.without_kernel.ending_in("main", "daemon_work").ms == about(400)
    assert "the command has exited" in recorded.stderr


def test_a_70_kb_frame(record, build, sampler):
    stacks = record(build("big_stacks.c")).stacks.without_kernel.ending_in("leaf")
    assert stacks.ms == about(300)
    whole = stacks.whole.ending_in("main", "big_frame", "leaf")
    assert stacks == whole + stacks.ending_in("[truncated]", "big_frame", "leaf")
    assert whole.ms >= stacks.ms * (1 if sampler == "timer" else 0.7)


def test_recursion_5000_deep(record, build, sampler):
    stacks = record(build("big_stacks.c"), "deep").stacks.without_kernel.ending_in(
        "recurse", "leaf"
    )
    assert stacks.ms == about(300)
    whole = stacks.whole.ending_in("main", *["recurse"] * 5000, "leaf")
    for stack in stacks.keys() - whole.keys():
        assert stack[0] == "[truncated]" and set(stack[1:-1]) == {"recurse"}
    assert whole.ms >= stacks.ms * (1 if sampler == "timer" else 0.7)


def test_blocking_calls_see_no_eintr(record, build):
    assert record(build("blocking.c"), options=["--cpu=10000"]).stacks.ms > 400


def test_a_program_with_its_own_sigprof(record, build):
    recorded = record(build("own_sigprof.c"))
    signals, elapsed_ms = map(int, recorded.stdout.split())
    assert signals == pytest.approx(elapsed_ms // 20, abs=1) and signals > 5
    assert recorded.stacks.through("work").ms == about(500)


def test_a_program_that_closes_every_descriptor(record, build):
    assert record(build("closes_all.c")).stacks.through("work_after_closing").ms == about(400)


def test_signal_frames_the_vdso_and_coroutines(record, build):
    stacks = record(build("signal_frames.c")).stacks
    assert stacks.whole.through("main").through("raiser").through("in_handler").ms == about(200)
    assert stacks.whole.through("main").through("clock_reader").ms == about(200)
    in_vdso = {"x86_64": "vdso", "aarch64": "__kernel_"}[PROCESSOR]
    assert stacks.through("clock_reader").where(lambda stack: in_vdso in stack[-1]).ms > 40
    assert stacks.without_kernel.ending_in(
        "[truncated]", "coroutine", "coroutine_leaf"
    ).ms == about(200)


def test_sigkill_of_the_program_loses_nothing(record, build):
    recorded = record(build("killed.c"), status=128 + 9)
    assert recorded.stacks.through("last_work").ms == about(300, 0.1)
    assert pprof("-top", recorded.path).stderr == ""


def test_a_program_built_with_address_sanitizer(record, build, monkeypatch):
    monkeypatch.delenv("ASAN_OPTIONS")
    assert record(build("threads.c", "-fsanitize=address")).stacks.through("posix_worker").ms > 500


def test_the_recorder_is_clean_under_sanitizers(record, build, plugin_host):
    script = f"{build('threads.c')}; {build('signal_frames.c')}; {plugin_host} 2 20 2"
    assert record("sh", "-c", script, dwell=[SANITIZED]).stacks.through("in_handler")


@pytest.mark.parametrize("sampler", ["timer"])
def test_a_program_that_scribbles_over_its_rings(record, build):
    assert "wrote over" in record(build("scribbler.c"), dwell=[SANITIZED]).stderr
