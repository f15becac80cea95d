"""Stacks that the kernel's copy falls short of, and those that pass through dwell's own hooks."""

import re

import pytest

from support import as_nobody, folded, pprof, record

TRACED = ["--trace=^traced_root$", "--follow-calls=2"]


@pytest.fixture
def deep(build, moved_dwell, workspace, perf_events):
    def record_mode(*mode, options=("--sampler=perf",)):
        path, program = workspace / "recording.dwell", build("deep.c")
        return record(path, program, *mode, options=options, dwell=[moved_dwell], **as_nobody())

    return record_mode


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
def test_stacks_are_whole(deep, sampler, mode, callers):
    stacks = with_leaf(deep(mode, options=[f"--sampler={sampler}"]).stacks)
    assert stacks.whole.ms > 0.9 * stacks.ms > 500
    assert {stack[-len(callers) - 1 : -1] for stack in stacks.ending_in("leaf_a").whole} == {
        callers
    }


def test_the_timers_ring_holds_many_copies_of_a_large_stack(deep):
    stacks = deep("recursion", options=["--sampler=timer"]).stacks
    assert with_leaf(stacks).whole.ms > 0.8 * stacks.ms > 1000


@pytest.mark.parametrize("share", [0, 5, 50], ids=["slowly", "seldom", "at random"])
@pytest.mark.parametrize("mode", ["turns", "turns_over_one_frame"])
def test_callers_that_take_turns_are_never_mixed_up(deep, mode, share):
    recorded = deep(mode, share)
    stacks = with_leaf(recorded.stacks)
    assert stacks.through("leaf_b").ms > 0
    assert not stacks.through("via_a").through("leaf_b") + stacks.through("via_b").through("leaf_a")
    if not share:
        assert stacks.whole.ms > 0.8 * stacks.ms
        return
    assert re.search("truncated as the stack was too large.*--sampler=timer", recorded.stderr)
    past_copy = folded("-tagfocus=truncated=past_copy", recorded.path)
    assert past_copy.ms > 0.9 * stacks.ms and not past_copy.whole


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
