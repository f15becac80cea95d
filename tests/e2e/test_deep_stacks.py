"""Stacks that the kernel's copy falls short of, and those that pass through dwell's own hooks."""

import re

import pytest

from support import as_nobody, folded, pprof, record, run, unavailable

TRACED = ["--trace=^traced_root$", "--follow-calls=2"]


@pytest.fixture
def deep(build, moved_dwell, workspace, perf_events):
    def record_mode(*mode, options=("--sampler=perf",)):
        path, program = workspace / "recording.dwell", build("deep.c")
        return record(path, program, *mode, options=options, dwell=[moved_dwell], **as_nobody())

    return record_mode


@pytest.fixture(scope="session")
def breakpoints(build, perf_events):
    if run(build("descents.c"), status=None, **as_nobody()).returncode:
        unavailable("support for hardware breakpoints")


@pytest.fixture
def descents(build, moved_dwell, workspace, perf_events):
    """
    Gives the stacks of `ms` that follow `lead_ms`. No proof is made until dwell has read the
    binary's code, and how long that takes depends on what else the machine is doing.
    """

    def record_mode(mode, ms, *more, flags=(), lead_ms=300):
        path, program = workspace / "recording.dwell", build("descents.c", *flags)
        record(path, program, mode, lead_ms + ms, *more, dwell=[moved_dwell], **as_nobody())
        return folded(f"-from={lead_ms}ms", path).where(lambda stack: len(stack) > 1)

    return record_mode


def mixed_up(stacks):
    return stacks.through("via_a").through("leaf_b") + stacks.through("via_b").through("leaf_a")


def with_leaf(stacks):
    return stacks.where(lambda stack: "leaf_a" in stack or "leaf_b" in stack)


@pytest.mark.parametrize(
    "mode, callers",
    [
        ("recursion", ("repeat", "via_a", *["recurse"] * 4097)),
        ("unused_buffer", ("repeat", "with_unused_buffer")),
        ("unused_buffer_in_thread", ("start_thread", "repeat", "with_unused_buffer")),
        ("huge_frame", ("repeat", "with_huge_frame")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_stacks_are_whole(deep, sampler, mode, callers, request):
    if sampler == "perf" and "unused_buffer" not in mode:
        request.getfixturevalue("breakpoints")
    stacks = with_leaf(deep(mode, options=[f"--sampler={sampler}"]).stacks)
    assert stacks.whole.ms > 0.9 * stacks.ms > 500
    assert {stack[-len(callers) - 1 : -1] for stack in stacks.ending_in("leaf_a").whole} == {
        callers
    }


def test_the_timers_ring_holds_many_copies_of_a_large_stack(deep):
    stacks = deep("recursion", options=["--sampler=timer"]).stacks
    assert with_leaf(stacks).whole.ms > 0.8 * stacks.ms > 1000


@pytest.mark.parametrize("share", [0, 1, 5, 50], ids=["slowly", "rarely", "seldom", "at random"])
@pytest.mark.parametrize("mode", ["turns", "turns_over_one_frame"])
def test_callers_that_take_turns_are_never_mixed_up(deep, mode, share, request):
    recorded = deep(mode, share)
    stacks = with_leaf(recorded.stacks)
    assert stacks.through("leaf_b").ms > 0
    assert not mixed_up(stacks)
    if (mode, share) == ("turns", 50):
        assert re.search("truncated as the stack was too large.*--sampler=timer", recorded.stderr)
        past_copy = folded("-tagfocus=truncated=past_copy", recorded.path)
        assert past_copy.ms > 0.9 * stacks.ms and not past_copy.whole
        return
    request.getfixturevalue("breakpoints")
    # Each change of the recursion's caller costs a few samples.
    assert stacks.whole.ms > (0.3 if mode == "turns" and share else 0.8) * stacks.ms


def test_a_rare_caller_never_gets_the_usual_ones_name(build, moved_dwell, workspace, breakpoints):
    """In a short run, it is often gone before any read of the stack sees it."""
    runs = ["sh", "-c", 'for run in $(seq 30); do "$0" turns 1 2; done', build("deep.c")]
    path = workspace / "recording.dwell"
    stacks = with_leaf(record(path, *runs, dwell=[moved_dwell], **as_nobody()).stacks)
    assert stacks.through("leaf_b").ms > 10
    assert stacks.whole.ms > 0.5 * stacks.ms
    assert not mixed_up(stacks)


STATIC = "-DLINKAGE=static"
FIXED = ("-fno-pie", "-no-pie")
DESCENT = ("recurse",) * 4097


@pytest.mark.parametrize(
    "mode, flags, callers",
    [
        ("once", (), ("main", "via_b", *DESCENT)),
        ("branching_once", ("-O0",), ("main", *["branch"] * 4097)),
        ("repeated", (STATIC, *FIXED), ("descend_repeatedly", "via_a", *DESCENT)),
        ("thread", ("-O0",), ("start_thread", "descend_repeatedly", "via_a", *DESCENT)),
        ("quick_huge", (STATIC, "-static"), ("main", "call_huge_frame", "huge_frame")),
        ("slow_huge", ("-O0", STATIC, *FIXED), ("main", "call_huge_frame", "huge_frame")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ordinary_deep_stacks_are_whole(descents, breakpoints, mode, flags, callers):
    stacks = descents(mode, 1000, flags=flags)
    assert stacks.whole.ms > 0.95 * stacks.ms > 500
    at_work = stacks.whole.where(lambda stack: stack[-1].startswith("leaf_"))
    assert {stack[-len(callers) - 1 : -1] for stack in at_work} == {callers}


@pytest.mark.parametrize("mode", ["repeated", "thread", "quick_huge"])
def test_proofs_need_no_symbols(descents, breakpoints, mode):
    stacks = descents(mode, 1000, flags=(STATIC, "-s"))
    assert stacks.whole.ms > 0.95 * stacks.ms > 500


def test_callers_in_phases_each_get_their_own(descents, breakpoints):
    stacks = descents("phases", 1500, lead_ms=0)
    assert stacks.whole.ms > 0.95 * stacks.ms > 1000
    assert stacks.through("via_a").ms > stacks.through("via_b").ms > 300
    assert not mixed_up(stacks)


def test_two_huge_frames_at_one_address(descents, breakpoints):
    stacks = descents("quick_two", 1000)
    assert stacks.whole.ms > 0.95 * stacks.ms > 500
    own = stacks.whole.without_kernel
    assert own.ending_in("call_two_huge_frames", "huge_frame", "leaf_a").ms > 200
    assert own.ending_in("call_two_huge_frames", "other_huge_frame", "leaf_b").ms > 200


def test_without_breakpoints_only_what_the_code_proves_is_whole(descents):
    one_way_in = descents("quick_two", 500, "no_breakpoints").through("other_huge_frame")
    assert one_way_in.whole.ms > 0.8 * one_way_in.ms > 100
    two_ways_in = descents("repeated", 200, "no_breakpoints").through("leaf_a")
    assert two_ways_in and not two_ways_in.whole


def test_only_truncated_samples_have_the_tag(deep):
    recorded = deep("unused_buffer")
    assert folded("-tagignore=truncated=.", recorded.path) == recorded.stacks.whole
    assert "untouched_page" in pprof("-tags", recorded.path).stdout


@pytest.mark.parametrize(
    "mode, options",
    [("undumpable", []), ("traced", ["--values"]), ("traced", ["--stack=2"])],
    ids=["not dumpable", "values", "callers"],
)
def test_stacks_through_hooks(deep, sampler, mode, options):
    stacks = deep(mode, options=[f"--sampler={sampler}", *TRACED, *options]).stacks
    sampled = stacks.where(lambda stack: len(stack) > 1)
    assert sampled.whole.through("repeat").ms > 0.97 * sampled.ms > 100
