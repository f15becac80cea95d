"""Go's stacks where the runtime moves from one stack to another."""

import pytest

import support
from support import folded

pytestmark = pytest.mark.parametrize("version", support.GO)


@pytest.fixture
def record_mode(perf_events, workspace, build, version):
    """Records gostacks, which is linked statically and so takes only the kernel's sampler."""

    def record_command(*arguments, options=()):
        program = build("gostacks", compiler=version)
        path = workspace / "recording.dwell"
        return support.record(path, program, *arguments, options=options).stacks

    return record_command


def callers(stacks, frame):
    """Each distinct path from the root to the frame's first call."""
    return {stack[: stack.index(frame)] for stack in stacks.whole.through(frame)}


def assert_mostly_whole(stacks):
    assert stacks.ms > 20
    assert stacks.whole.total() > 0.9 * stacks.total()


def test_growing_a_stack(record_mode, version):
    copying = record_mode("grow").through("runtime.copystack").through("runtime.newstack")
    if version == "1.19":
        assert_mostly_whole(copying)
        growing = copying.through("main.grow").through("main.recurse")
        assert growing.total() > 0.9 * copying.total()
        assert {path[-1] for path in callers(growing, "runtime.newstack")} == {"main.recurse"}
    else:
        # morestack clears the frame pointer, so the sample has only two frames of the goroutine.
        assert copying.ms > 20
        growing = copying.where(
            lambda stack: stack[:4]
            == ("[truncated]", "main.recurse", "main.recurse", "runtime.newstack")
        )
        assert growing.total() > 0.9 * copying.total()
        assert not copying.whole


def test_a_growing_function_that_was_called_indirectly_is_unknown(record_mode):
    copying = record_mode("descend").through("runtime.newstack").through("main.descend")
    assert {stack[: stack.index("runtime.newstack")][-2:] for stack in copying} == {
        ("main.descend", "[unknown]")
    }


def test_the_collector_on_the_system_stack(record_mode):
    stacks = record_mode("collect")
    marking = stacks.through("runtime.gcBgMarkWorker.func2")
    assert_mostly_whole(marking)
    assert {path[-2:] for path in callers(marking, "runtime.gcBgMarkWorker.func2")} == {
        ("runtime.gcBgMarkWorker", "runtime.systemstack")
    }


def test_goexit_is_left_out(record_mode):
    stacks = record_mode("collect").whole
    assert stacks.through("runtime.gcBgMarkWorker")
    # A goroutine that is ending does run it.
    assert not stacks.where(lambda stack: "runtime.goexit" in stack[:-1])


def test_reading_the_clock(record_mode):
    stacks = record_mode("clock", options=["--cpu=4000"])
    switching = stacks.where(lambda stack: stack[-1] in ("time.now", "runtime.nanotime1"))
    assert switching.whole.total() > 0.95 * switching.total()
    assert callers(stacks, "main.readClock") == {("runtime.main", "main.main")}


def test_signal_handlers(record_mode):
    stacks = record_mode("signal", options=["--cpu=4000"])
    handling = stacks.through("runtime.sigtrampgo")
    assert handling.whole.through("main.signalSelf").total() > 0.5 * handling.total()
    assert callers(handling, "main.signalSelf") == {("runtime.main", "main.main")}


def test_callbacks_from_c(sampler, record, build, version):
    stacks = record(build("gocallback", compiler=version), options=[f"--sampler={sampler}"]).stacks
    assert_mostly_whole(stacks.through("main.spinInGo"))
    from_go = ("runtime.main", "main.main", "main.viaC", "main._Cfunc_call_back", "runtime.cgocall")
    assert callers(stacks.through("main.spinInGo"), "runtime.cgocallback") == {
        (),
        (*from_go, "runtime.systemstack_switch"),
    }
    # Go's handler passes the timer's signal on. The time is that of the code which it stopped.
    assert stacks.through("runtime.cgoSigtramp").total() < 0.02 * stacks.total()


def test_c_allocations_have_their_go_callers(record, build, version):
    recorded = record(build("gocallback", compiler=version), options=["--heap=1"])
    leaked = folded("-sample_index=inuse_space", recorded.path).through("main._Cfunc_leak")
    assert leaked.total() == 12345
    assert callers(leaked, "main._Cfunc_leak") == {("runtime.main", "main.main", "main.viaC")}


def test_samples_in_probes(record_mode):
    stacks = record_mode("call", options=["--trace", r"^main\.tree$"])
    probing = stacks.through("dwell_go_probe")
    assert_mostly_whole(probing)
    on_own_stack = probing.through("shadow_begin")
    assert on_own_stack.whole.ms >= 0.9 * on_own_stack.ms - 2
    assert callers(probing.through("main.main"), "dwell_go_probe") == {
        ("runtime.main", "main.main", "main.tree")
    }
    assert stacks.through("[unknown]").total() < 0.01 * stacks.total()


def test_frames_are_those_of_gos_own_profile(record_mode, workspace):
    ours = record_mode("wrap", workspace / "own.pprof")
    theirs = folded("-sample_index=cpu", workspace / "own.pprof")
    assert_mostly_whole(ours.through("main.spinner.spin"))
    assert callers(ours, "main.spinner.spin") == callers(theirs, "main.spinner.spin") == {()}
