"""The kernel's frames, for whoever may see them; and --event."""

import os
import re
import sys

import pytest

from support import DWELL, about, as_nobody, folded, pprof, run, tool, unavailable

COPY = ("dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=100")
TOUCH = "import mmap; m = mmap.mmap(-1, 20000 * 4096); m[::4096] = bytes(20000)"


@pytest.fixture
def path(workspace):
    return workspace / "recording.dwell"


def kernel_functions():
    with open("/proc/kallsyms") as symbols:
        return {line.split()[2].split(".")[0] for line in symbols}


def test_root_gets_the_kernels_frames_below_the_programs(perf_events, path):
    if os.geteuid():
        unavailable("root")
    run(DWELL, "record", "-o", path, "sh", "-c", f"{' '.join(COPY)}; sleep 0.3")
    stacks, known = folded(path), kernel_functions()
    reading = stacks.where(lambda stack: {"read", "vfs_read"} <= set(stack)).whole
    assert reading.total() > 0.8 * stacks.total() > 50 * stacks.ending_in("[kernel]").total() / 5
    for stack in reading:
        assert set(stack[stack.index("[kernel]") + 1 :]) <= known | {"[unknown]"}
    waits = folded("-wait", "-tagfocus=wait=sleep", path)
    (stack,) = waits.where(lambda stack: waits[stack] > 200e6)
    assert (
        stack.index("clock_nanosleep") < stack.index("[kernel]") < stack.index("hrtimer_nanosleep")
    )
    assert "0xffff" not in pprof("-raw", path).stdout
    assert "hrtimer" not in run(DWELL, "waits", "--idle", path).stdout


def test_an_ordinary_user_gets_one_frame(perf_events, moved_dwell, path):
    if int(open("/proc/sys/kernel/perf_event_paranoid").read()) < 2:
        pytest.skip("an ordinary user may see the kernel here")
    run(moved_dwell, "record", "-o", path, *COPY, **as_nobody())
    stacks = folded("-wall", path)
    assert stacks.through("[kernel]") == stacks.ending_in("[kernel]") != {}


@pytest.mark.parametrize(
    "options", [["--event=page-faults"], ["--cpu=off", "--event", "minor-faults:53"]]
)
def test_page_faults_are_those_that_perf_counts(perf_events, moved_dwell, path, options):
    command = "/usr/bin/python3" if os.geteuid() == 0 else sys.executable, "-c", TOUCH
    counted = run(tool("perf"), "stat", "-x,", "-e", "page-faults:u", *command).stderr
    said = run(moved_dwell, "record", "-o", path, *options, *command, **as_nobody()).stderr
    stacks = folded("-runtime", re.search(r"-sample_index=\w+_faults", said)[0], path)
    assert stacks.total() == about(int(counted.split(",")[0]), 0.05)
    assert stacks.through("Py_BytesMain").total() > 15000


def test_page_faults_of_a_running_process(perf_events, spawn, path):
    process = spawn(sys.executable, "-c", f"while True: {TOUCH}")
    run(DWELL, "record", "-o", path, "--event=page-faults", "--duration=500ms", "-p", process.pid)
    assert folded("-sample_index=page_faults", path).whole.total() > 1000 and folded(path).ms


def test_a_hardware_counter_is_sampled_or_its_lack_is_named(perf_events, path):
    has_counter = "not supported" not in run(tool("perf"), "stat", "-e", "cycles", "true").stderr
    result = run(
        DWELL, "record", "-o", path, "--event=cycles", *COPY, status=125 * (not has_counter)
    )
    assert folded("-sample_index=cycles", path) if has_counter else "no counter of" in result.stderr


def test_unknown_events():
    assert "page-faults, minor" in run(DWELL, "record", "--event=x", "true", status=125).stderr
