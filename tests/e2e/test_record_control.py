"""Starting, stopping and attaching, and what the program keeps."""

import os
import pathlib
import pty
import re
import resource
import shutil
import signal
import time

import pytest

import support
from recording_format import EARLIER
from support import DWELL, about, as_nobody, folded, pprof, run


def wait_for_cpu(pid, seconds):
    deadline = time.monotonic() + support.TIMEOUT
    while time.monotonic() < deadline:
        fields = support.stat_fields(pid)
        if (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK") >= seconds:
            return
        time.sleep(0.01)
    pytest.fail("the program made no progress")


def program_of(recorder):
    return int(pathlib.Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text())


@pytest.fixture
def start_recording(spawn, sampler, workspace):
    def start(*command, options=()):
        recorder = spawn(
            DWELL, "record", f"--sampler={sampler}", *options, "--", *command, cwd=workspace
        )
        assert recorder.stdout.readline() == "started\n"
        return recorder

    return start


def test_the_program_keeps_its_streams_and_status(record):
    recorded = record("sh", "-c", "cat; echo own >&2; exit 42", input="typed\n", status=42)
    assert recorded.stdout == "typed\n"
    assert recorded.stderr.startswith("own\n")
    assert recorded.stderr.endswith(f"dwell: next: dwell top {recorded.path}\n")


def test_the_program_inherits_signal_settings_and_limits(record):
    def prepare():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 1000))

    command = ["grep", "-hE", "^(SigBlk|SigIgn|Max open)", "/proc/self/status", "/proc/self/limits"]
    assert record(*command, preexec_fn=prepare).stdout == run(*command, preexec_fn=prepare).stdout


def test_the_program_keeps_its_timer_slack(record):
    command = "cat", "/proc/self/timerslack_ns"
    assert record(*command).stdout == run(*command).stdout


def test_a_reader_sees_the_program_close_its_output(start_recording):
    recorder = start_recording("sh", "-c", "echo started; exec >&-; read line")
    assert recorder.stdout.read() == ""
    recorder.communicate("\n")
    assert recorder.returncode == 0


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        (["--", "no-such-program"], 127, "no-such-program: No such file"),
        (["--", "/etc/passwd"], 126, "Permission denied"),
        ([], 125, "give a command"),
        (["--cpu=fast", "true"], 125, '--cpu: "fast" is not a whole number'),
        (["--cpu", "0", "true"], 125, "between 1 and"),
        (["-duration=soon", "true"], 125, "not a time"),
        (["--sampler=magic", "true"], 125, "not one of auto, perf, timer"),
        (["--colour", "true"], 125, "unknown option --colour"),
        (["-p", "1", "true"], 125, "not both"),
        (["-p", "2147483647"], 125, "no process 2147483647"),
        (["-o", "missing/file", "true"], 125, "missing/file: No such file"),
    ],
)
def test_a_failed_run_leaves_the_earlier_recording(workspace, arguments, status, message):
    (workspace / "recording.dwell").write_bytes(EARLIER)
    assert message in run(DWELL, "record", *arguments, status=status, cwd=workspace).stderr
    assert {path.name: path.read_bytes() for path in workspace.iterdir()} == {
        "recording.dwell": EARLIER
    }


def test_a_recording_replaces_the_last_and_is_private(record, workspace):
    record("true")
    assert record("true").path.stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir(workspace)) == ["recording.dwell", "recording.dwell.old"]


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to dwell", "to the group"])
def test_an_interrupt_reaches_the_program_once(start_recording, build, workspace, send):
    recorder = start_recording(build("counts_signals.c"))
    send(recorder.pid, signal.SIGINT)
    assert recorder.communicate()[0] == "1\n"
    assert recorder.returncode == 7
    assert pprof("-top", workspace / "recording.dwell").stderr == ""


def test_a_terminal_shows_progress_and_ctrl_c_ends_it(spawn, sampler, build, workspace):
    def take_terminal():
        os.close(os.open(os.ttyname(0), os.O_RDWR))
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits it ignored

    keyboard, terminal = pty.openpty()
    recorder = spawn(
        DWELL,
        "record",
        f"--sampler={sampler}",
        build("split.c"),
        1000,
        cwd=workspace,
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        env={**os.environ, "TERM": "xterm"},
        preexec_fn=take_terminal,
    )
    os.close(terminal)
    screen = b""
    while not re.search(rb"recording, \d+s, \d{3,} samples", screen):
        screen += os.read(keyboard, 4096)
    os.write(keyboard, b"\x03")
    while b"next: dwell top recording.dwell" not in screen:
        screen += os.read(keyboard, 4096)
    assert recorder.wait() == 128 + signal.SIGINT
    os.close(keyboard)
    report = pprof("-top", workspace / "recording.dwell")
    assert "three_parts" in report.stdout and report.stderr == ""


def test_duration_ends_the_recording_and_not_the_program(record, build):
    recorded = record(build("split.c"), 40, options=["--duration", "500ms"])
    assert recorded.stdout == "started\nfinished\n"
    assert 50 < recorded.stacks.ms < 700
    assert pprof("-top", recorded.path).stderr == ""


def test_killing_dwell_loses_a_second_at_most(start_recording, build, workspace):
    recorder = start_recording(build("split.c"), 75)
    wait_for_cpu(program_of(recorder), 2)
    recorder.kill()
    assert recorder.stdout.read() == "finished\n"
    assert folded(workspace / "recording.dwell").ms >= 1000
    assert "incomplete" in pprof("-top", workspace / "recording.dwell").stderr


@pytest.mark.parametrize("sampler", ["timer"])
def test_timers_stop_once_dwell_is_killed(start_recording):
    script = "echo started; read line; for i in {1..200000}; do :; done; wc -l < /proc/$$/timers"
    if not os.path.exists("/proc/self/timers"):
        support.unavailable("/proc/PID/timers")
    recorder = start_recording("bash", "-c", script)
    timers = pathlib.Path(f"/proc/{program_of(recorder)}/timers")
    assert timers.read_text()
    recorder.kill()
    os.waitid(os.P_PID, recorder.pid, os.WEXITED | os.WNOWAIT)
    assert recorder.communicate("\n")[0] == "0\n"


def test_a_stalled_recorder_counts_what_it_lost(start_recording, build, workspace):
    recorder = start_recording("sh", "-c", f"echo started; read line; exec {build('big_stacks.c')}")
    program = program_of(recorder)
    recorder.send_signal(signal.SIGSTOP)
    recorder.stdin.write("\n")
    recorder.stdin.flush()
    wait_for_cpu(program, 0.28)
    recorder.send_signal(signal.SIGCONT)
    assert "warning" in recorder.communicate()[1]
    stacks = folded(workspace / "recording.dwell")
    assert stacks.ms == about(300, 0.25)
    assert stacks.through("[lost]") + stacks.through("[unsampled]")


def test_a_full_disk_is_found_before_the_program_runs():
    result = run(DWELL, "record", "-o", "/dev/full", "echo", "ran", status=125)
    assert "/dev/full: No space left on device" in result.stderr
    assert result.stdout == ""


def test_running_out_of_room_keeps_both_recordings(perf_events, build, workspace):
    (workspace / "recording.dwell").write_bytes(EARLIER)
    result = run(
        DWELL,
        "record",
        build("split.c"),
        60,
        cwd=workspace,
        status=125,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)),
    )
    assert "cannot write recording.dwell: File too large" in result.stderr
    assert result.stdout == "started\nfinished\n"
    assert (workspace / "recording.dwell").read_bytes() == EARLIER
    assert folded(workspace / "recording.dwell.partial").through("three_parts")


@pytest.mark.parametrize("user", [{}, as_nobody()], ids=["as is", "not root"])
def test_kernel_time_is_reported(record, moved_dwell, user):
    recorded = record(
        "bash",
        "-c",
        "TIMEFORMAT=%S; time dd if=/dev/zero of=/dev/null bs=1M " "count=20000 status=none",
        dwell=[moved_dwell],
        **user,
    )
    kernel_ms = float(recorded.stderr.split()[0]) * 1000
    assert recorded.stacks.through("[kernel]").ms == about(kernel_ms, 0.2)


def test_without_root_and_perf_events_auto_uses_the_timer(moved_dwell, build, workspace):
    recorded = support.record(
        workspace / "file",
        build("split.c"),
        dwell=[build("deny_perf.c"), moved_dwell],
        **as_nobody(),
    )
    assert recorded.stderr.count("using the timer sampler: perf events are denied") == 1
    assert recorded.stacks.whole.without_kernel.ending_in("main", "three_parts").ms == about(300)


def test_where_no_sampler_works_it_says_what_to_change(build, spawn, workspace):
    denied = [
        build("deny_perf.c", support.NO_PTRACE),
        DWELL,
        "record",
        "--waits=off",
        "-o",
        workspace / "file",
    ]
    static = build("split.c", "-static")
    for arguments, advice in [
        ([static], "statically linked.*perf_event_(open|paranoid)"),
        ([build("gowork", compiler="1.19")], "Go program.*perf_event_(open|paranoid)"),
        (["--sampler=timer", static], "use --sampler=perf"),
        (["--sampler=perf", "true"], "use --sampler=timer"),
        (["--sampler=ptrace", "true"], "cannot sample true with ptrace: permission denied"),
        (["-p", spawn("cat").pid], "cannot attach.*dwell record -- COMMAND"),
    ]:
        assert re.search(advice, run(*denied, *arguments, status=125).stderr)
    assert not os.listdir(workspace)


def test_a_tree_moved_to_a_path_with_a_space(record, build, workspace):
    shutil.copytree(support.PREFIX, workspace / "my tools", symlinks=True)
    recorded = record(build("split.c"), 3, dwell=[workspace / "my tools/bin/dwell"])
    assert recorded.stacks.through("three_parts")


def test_attach_for_a_duration(perf_events, spawn, moved_dwell, build, workspace):
    program = spawn(build("split.c"), 1000, **as_nobody())
    wait_for_cpu(program.pid, 1)
    run(moved_dwell, "record", "-p", program.pid, "--duration=0.6", cwd=workspace, **as_nobody())
    assert program.poll() is None
    stacks = folded(workspace / "recording.dwell")
    assert 100 < stacks.ms < 800
    assert stacks.whole.through("main").through("three_parts").total() > 0.6 * stacks.total()


def test_attach_follows_threads_and_children_to_their_end(perf_events, spawn, build, workspace):
    shell = spawn("sh", "-c", f"read line; {build('threads.c')}; true")
    recorder = spawn(DWELL, "record", "-p", shell.pid, cwd=workspace)
    while not (workspace / "recording.dwell").exists():
        assert recorder.poll() is None
        time.sleep(0.01)
    shell.communicate("\n")
    assert recorder.wait() == 0
    assert folded(workspace / "recording.dwell").through("posix_worker").ms == about(600)


def test_cpu_off_is_said_by_the_reader(workspace):
    recorded = support.record(workspace / "file", "true", options=["--cpu=off"])
    assert "--cpu=off" in pprof("-top", recorded.path).stderr
