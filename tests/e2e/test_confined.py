"""Programs that confine themselves or reset their signals, and machines that are not safe."""

import re
import signal

import pytest

from support import (
    DWELL,
    INCLUDE,
    LINKED,
    PREFIX,
    PROCESSOR,
    ROOT,
    SYSTEM_CALL,
    check,
    events,
    folded,
    run,
    tool,
)

MREMAP, MUNLOCK, TIMER_CREATE = map(SYSTEM_CALL.get, ["mremap", "munlock", "timer_create"])
# One that is too small for dwell's signal, and the smallest that is not.
SMALL_STACK, ROOMY_STACK = {"x86_64": (4096, 8192), "aarch64": (8192, 20480)}[PROCESSOR]
WAYS = {
    "spans": ["--cpu=off"],
    "timer and heap": ["--sampler=timer", "--heap"],
    "calls": ["--cpu=off", "--trace=^work$", "--follow-calls=2"],
}
each_way = pytest.mark.parametrize("options", WAYS.values(), ids=WAYS)


@pytest.fixture
def confined(build):
    return build("confined.c", *LINKED, "-Wl,-z,now")


def record(path, options, *command, **run_options):
    return run(DWELL, "record", "-o", path, *options, "--", *command, **run_options)


@each_way
@pytest.mark.parametrize("mode", [["strict"], ["filter", MREMAP]], ids=["strict", "filter"])
def test_recording_stops_short_of_a_filter_that_would_kill(confined, path, options, mode):
    result = record(path, options, confined, *mode)
    assert result.stdout == "done\n" and "seccomp filter" in result.stderr
    assert [event["name"] for event in events("--kind=instant|span", path)] == ["before"]


@each_way
def test_the_filter_outlasts_exec(confined, path, options):
    result = record(path, options, confined, "filter", MREMAP, confined, "plain")
    assert result.stdout == "done\n" and "seccomp filter" in result.stderr


@each_way
@pytest.mark.parametrize("number", [MUNLOCK, TIMER_CREATE])
def test_a_call_that_dwell_can_do_without_is_left_out(confined, path, options, number):
    result = record(path, options, confined, "filter", number)
    assert result.stdout == "done\n" and check(path)["lost"] == 0
    assert len(events("--kind=span_end", path)) == 20000


def test_the_list_of_own_system_calls_is_whole():
    sources = [each for each in (ROOT / "src/runtime").rglob("*.[ch]")]
    made = {name for each in sources for name in re.findall(r"_CALL\((\w+)", each.read_text())}
    listed = (ROOT / "src/runtime/core/sandbox_hooks.c").read_text().split("own_calls[]")[1]
    assert made - {"name"} <= set(re.findall(r"SYS_(\w+)", listed.split("}")[0]))


def test_resetting_the_timers_signal(confined, path):
    assert record(path, ["--sampler=timer"], confined, "reset").stdout == "done\n"
    stacks = folded(path)
    assert stacks.through("work").through("main").ms > 0.25 * stacks.ms


@pytest.mark.parametrize(
    "mode, death, cause",
    [(["raw_reset"], 33, "signal 33"), (["raw_filter", MREMAP], signal.SIGSYS, "seccomp filter")],
)
def test_a_death_that_dwell_cannot_prevent_is_explained(confined, path, mode, death, cause):
    result = record(path, ["--sampler=timer"], confined, *mode, status=128 + death)
    assert re.search(f"confined .*was killed.*{cause}", result.stderr)


@pytest.mark.parametrize("size", [SMALL_STACK, ROOMY_STACK, 65536])
@pytest.mark.parametrize("calls", [[], ["--trace=^work$"]], ids=["alone", "with calls"])
def test_the_programs_signal_stack_is_its_own(confined, path, size, calls):
    result = record(path, ["--sampler=timer", *calls], confined, "signal_stack", size)
    assert result.stdout == "done\n"
    assert folded(path).through("note_place").ms > 10


def test_the_timer_is_refused_where_it_would_interrupt_calls(path):
    old_kernel = tool("setarch"), "--uname-2.6"
    result = run(*old_kernel, DWELL, "record", "-o", path, "--sampler=timer", "true", status=125)
    assert "before 5.9" in result.stderr and not path.exists()


@pytest.mark.parametrize("linking", [[], ["-static"]], ids=["dynamic", "static"])
@pytest.mark.parametrize("launcher", [[], ["env"]], ids=["command", "descendant"])
def test_a_libdwell_of_another_release(build, perf_events, tmp_path, path, linking, launcher):
    program = build("confined.c", INCLUDE, PREFIX / "lib/libdwell.a", "-s", *linking)
    assert "relink" not in record(path, [], *launcher, program, "plain").stderr
    old = tmp_path / "old"
    old.write_bytes(program.read_bytes().replace(b"DWELL_SESSION=3", b"DWELL_SESSION=1"))
    old.chmod(0o755)
    result = record(path, [], *launcher, old, "plain")
    assert result.stdout == "done\n" and re.search("old holds a libdwell.*relink", result.stderr)
    assert check(path)["events"] == 0
