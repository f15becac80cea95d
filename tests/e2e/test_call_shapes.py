"""Code that is hard to trace computes the same when traced, and its calls show as documented.

A tree is written one call a line, indented by its depth, with its end unless that is `return`.
It has only the program's own functions, so a call of a library's leaves a gap in the depths.
"""

import collections
import pathlib
import re
import shutil
import signal
import textwrap

import pytest

from support import (
    BRANCH_PROTECTION,
    DWELL,
    PROCESSOR,
    PROGRAMS,
    check,
    read_json,
    run,
    unavailable,
)

SHAPES = PROGRAMS / "shapes"
ENTRIES = SHAPES / f"entries_{PROCESSOR}.S"
ROOTS = "^root_"
OWN_FUNCTIONS = {"frugal"} | {
    assembled or compiled
    for source in SHAPES.iterdir()
    for assembled, compiled in re.findall(
        r"^FUNCTION (\w+)|^TRACED [^(]*?(\w+)\(", source.read_text(), re.MULTILINE
    )
}
# No jump fits over their first bytes as they are. Each must be shown, or else listed as unhooked.
MAY_BE_UNHOOKED = (
    {
        "loop_head_inside",
        "far_loop_head_inside",
        "jumped_into",
        "rejoined_from_cold",
        "switch_case_inside",
        "marked_loop",
        "packed_first",
        "packed_second",
        "callback_inside",
        "counter_branch",
    }
    if PROCESSOR == "x86_64"
    else set()
)
PLACEMENTS = {"pie": ("-fpie", "-pie"), "fixed": ("-fno-pie", "-no-pie")}
BUILDS = [
    f"{compiler} {level} {placement}"
    for compiler in ("gcc", "clang")
    for level in ("-O0", "-O2")
    for placement in PLACEMENTS
]
STATIC_RUNTIME = "gcc -O2 pie -static-libstdc++"
STATIC_UNWINDERS = [
    "gcc -O0 fixed -static-libstdc++ -static-libgcc",
    "clang -O2 pie -static-libstdc++ -static-libgcc",
]
SLOW_PATHS = ["--values", "--clock=monotonic"]


def parse_tree(text):
    calls = []
    for line in textwrap.dedent(text).strip().splitlines():
        function, end = (line.split() + ["return"])[:2]
        calls.append((line.index(function) // 2 + 1, function, end))
    return calls


def without(calls, unhooked):
    """What an unhooked function calls counts as called by its caller."""
    kept, hidden_depths = [], []
    for depth, function, end in calls:
        hidden_depths = [hidden for hidden in hidden_depths if hidden < depth]
        if function in unhooked:
            hidden_depths.append(depth)
        else:
            kept.append((depth - len(hidden_depths), function, end))
    return kept


class Trace:
    """Runs a shape untraced and traced, and checks that it made no difference."""

    def __init__(self, program, path, shape, count=2, depth=20, options=(), killed_by=None):
        command = (program, shape, count)
        untraced = run(*command, status=-killed_by if killed_by else 0, cwd=path.parent)
        traced = run(
            *(DWELL, "trace", "--follow-calls", depth, *options, "-o", path, ROOTS, "--", *command),
            status=128 + killed_by if killed_by else 0,
            cwd=path.parent,
        )
        assert traced.stdout == untraced.stdout
        assert traced.stdout.endswith("finished\n") == (not killed_by)
        self.path, self.stdout, self.stderr = path, traced.stdout, traced.stderr

    def calls(self):
        return [call for call in read_json("calls", self.path) if call["function"] in OWN_FUNCTIONS]

    def tree(self):
        return [(call["depth"], call["function"], call["end"]) for call in self.calls()]

    def counts(self):
        """For millions of calls, which the sanitized reader would take long over."""
        assert check(self.path, dwell=DWELL)["lost"] == 0
        rows = read_json("calls", "--summary", self.path, dwell=DWELL)
        return {row["function"]: row["count"] for row in rows if row["function"] in OWN_FUNCTIONS}

    def assert_tree(self, text):
        expected = parse_tree(text)
        excused = MAY_BE_UNHOOKED.intersection(function for _, function, _ in expected)
        if excused:
            rows = read_json("calls", "--unhooked", self.path)
            excused &= {row["function"] for row in rows if row["reason"] and row["module"]}
        assert self.tree() == without(expected, excused)


def compile_shapes(build, source, description):
    compiler, level, placement, *more = description.split()
    if source.endswith(".cpp"):
        compiler = {"gcc": "g++", "clang": "clang++"}[compiler]
    flags = (ENTRIES, level, *PLACEMENTS[placement], *more)
    return build(f"shapes/{source}", *flags, compiler=compiler)


@pytest.fixture(params=BUILDS)
def c_program(request, build):
    return compile_shapes(build, "shapes.c", request.param)


@pytest.fixture
def trace_c(c_program, path):
    return lambda shape, **options: Trace(c_program, path, shape, **options)


@pytest.fixture(params=[*BUILDS, STATIC_RUNTIME, *STATIC_UNWINDERS])
def trace_cpp(request, build, path):
    program = compile_shapes(build, "exceptions.cpp", request.param)
    return lambda shape, **options: Trace(program, path, shape, **options)


FIRST_BYTES = """
    root_first_bytes
      branch_targets
        loop_head_inside
        far_loop_head_inside
        loop_head_at_start
        tight_loop_at_start
        jumped_into
        jumps_into_another
        rejoined_from_cold
      jump_table
        switch_case_inside
      short_functions
        one_byte
        three_bytes
        four_bytes
        short_jump
          four_bytes
        packed_first
        packed_second
        packed_last
      relative_first
        relative_load
        relative_address
        relative_compare
        relative_vector
        relative_jump
          increment
        relative_call
          increment
      calls_first
        call_first
          increment
        callback_inside
          leaf
        callback_across
          leaf
        push_then_call
          relative_callback
            leaf
      branches_first
        jump_first
        short_branch
        short_branch
        counter_branch
        counter_branch
        conditional_tail_call
        conditional_tail_call
          increment
      endbr64_first
        marked_and_empty
        marked
        marked_relative
        marked_loop
"""


@pytest.mark.parametrize(
    "c_program", [*BUILDS, f"gcc -O2 pie {BRANCH_PROTECTION} -fno-plt"], indirect=True
)
def test_first_bytes(trace_c):
    trace_c("first_bytes", count=5).assert_tree(FIRST_BYTES)


def test_first_bytes_of_functions_that_are_hooked_but_out_of_range(build, path):
    program = compile_shapes(build, "shapes.c", BUILDS[0])
    trace = Trace(program, path, "first_bytes", count=5, depth=2)
    assert trace.tree() == [call for call in parse_tree(FIRST_BYTES) if call[0] <= 2]


@pytest.mark.parametrize("option", ["--values=false", *SLOW_PATHS])
def test_scratch_registers_stay_live(trace_c, option):
    # Enough calls to reach the paths that are taken only now and then.
    turns = 30_000
    trace = trace_c("scratch_registers", count=turns, options=[option])
    assert trace.stdout.startswith("0 registers changed\n")
    assert trace.counts() == {
        "root_scratch_registers": 1,
        "keep_scratch_registers": turns,
        "touch_nothing": turns,
        "keep_many_values": 1,
        "frugal": 2,
    }


def test_scratch_registers_stay_live_below_the_depth(trace_c):
    trace = trace_c("scratch_registers", depth=2)
    assert trace.stdout.startswith("0 registers changed\n")
    trace.assert_tree(
        """
        root_scratch_registers
          keep_scratch_registers
          keep_scratch_registers
          keep_many_values
        """
    )


@pytest.mark.parametrize("option", ["--values=false", *SLOW_PATHS])
def test_avx_registers_and_arguments(trace_c, option):
    if PROCESSOR == "x86_64" and "avx" not in pathlib.Path("/proc/cpuinfo").read_text().split():
        unavailable("a processor with AVX")
    turns = 10_000
    trace = trace_c("avx", count=turns, options=[option])
    assert trace.stdout.startswith("0 registers changed\n")
    assert trace.counts() == {
        "root_avx": 1,
        "keep_wide_registers": turns,
        "touch_nothing": turns,
        "blend": 1,
    }


@pytest.mark.parametrize("option", ["--values=false", *SLOW_PATHS])
def test_long_double_variadic_and_stack_arguments(trace_c, option):
    trace = trace_c("arguments", options=[option])
    trace.assert_tree(
        """
        root_arguments
          extended
          extended_pair
          variadic
          on_the_stack
          reversed
          two_integers
          two_doubles
          unreadable_string
        """
    )
    if option == "--values":
        calls = {call["function"]: call for call in trace.calls()}
        assert calls["on_the_stack"]["arguments"].endswith('seventh=77, eighth="eight", ninth=-99')
        assert calls["extended"]["arguments"] == "a=3, scale=3, b=7"
        assert calls["variadic"]["result"] == "131064.5"


def test_longjmp(trace_c):
    trace_c("longjmp").assert_tree(
        """
        root_longjmp
          above_the_jump unwound
            jump_out unwound
          above_the_jump unwound
            jump_out unwound
          afterwards
        """
    )


def test_a_million_longjmps(trace_c):
    """If a jump left anything of the depth behind, the later calls would be out of range."""
    jumps = 1_000_000
    assert trace_c("longjmp", count=jumps, depth=3).counts() == {
        "root_longjmp": 1,
        "above_the_jump": jumps,
        "jump_out": jumps,
        "afterwards": 1,
    }


def test_a_chain_of_tail_calls_past_the_depth(trace_c):
    trace_c("tail_calls", count=3_000_000, depth=5).assert_tree(
        """
        root_tail_calls
          ping
            pong
              ping
                pong
          afterwards
        """
    )


def test_a_chain_of_tail_calls_longer_than_the_stack_could_hold(build, path):
    program = compile_shapes(build, "shapes.c", BUILDS[0])
    assert Trace(program, path, "tail_calls", count=3_000_000, depth=1_000_000).counts() == {
        "root_tail_calls": 1,
        "ping": 500_000,
        "pong": 499_999,
        "afterwards": 1,
    }


def test_the_loader_knows_who_tail_called_it(c_program, build, path):
    program = shutil.copy(c_program, path.parent)
    shutil.copy(build("shapes/neighbour.c", "-shared", "-fPIC"), path.parent / "neighbour.so")
    trace = Trace(program, path, "loader")
    assert trace.stdout.startswith("defined again: 0\n")
    trace.assert_tree(
        """
        root_loader
          tail_dlopen
          is_defined_again
            tail_dlsym
        """
    )


def test_a_coroutine_runs_below_the_call_that_resumes_it(trace_c):
    trace_c("scheduler", count=1).assert_tree(
        """
        root_scheduler
          resume
            take_turns
              yield
          resume
            take_turns
              yield
          resume
                leaf
          resume
                leaf
          afterwards
        """
    )


def test_roots_inside_coroutines(trace_c):
    trace_c("roots_in_coroutines").assert_tree(
        """
        root_in_coroutine
          take_turns
            yield
        root_in_coroutine
          take_turns
            yield
              leaf
            yield
              leaf
            yield
              leaf
              leaf
        """
    )


def test_many_switches_between_roots(trace_c):
    turns = 5_000
    assert trace_c("root_on_every_stack", count=turns, depth=6).counts() == {
        "root_on_every_stack": 1,
        "resume": 2 * turns + 2,
        "root_in_coroutine": 2,
        "take_turns": 2,
        "yield": 2 * turns,
        "leaf": 2 * turns,
        "afterwards": 1,
    }


def test_signal_handlers_on_each_stack(trace_c):
    handling = """
          interrupted
              returning_handler
                in_handler"""
    trace_c("signals").assert_tree(f"\n        root_signals{handling * 6}\n          afterwards")


def test_handlers_that_jump_out_from_each_stack(trace_c):
    jumps = 200
    jump = [(2, "interrupted"), (4, "jumping_handler"), (5, "jump_out")]
    assert trace_c("signal_jumps", count=jumps).tree() == [
        (1, "root_signal_jumps", "return"),
        *[(depth, function, "unwound") for depth, function in jump] * 3 * jumps,
        (2, "afterwards", "return"),
    ]


@pytest.mark.parametrize("option", ["--values=false", "--clock=monotonic"])
def test_signals_that_land_anywhere(trace_c, option):
    trace = trace_c("timer_signals", count=500, options=[option])
    calls, signals = map(
        int, re.search(r"made (\d+) calls and handled (\d+)", trace.stderr).groups()
    )
    assert trace.counts() == {
        "root_timer_signals": 1,
        "leaf": calls,
        "returning_handler": signals,
        "in_handler": signals,
        "afterwards": 1,
    }


def test_handlers_that_jump_out_from_anywhere(trace_c):
    jumps = 500
    counts = trace_c("timer_jumps", count=jumps, depth=6).counts()
    assert counts.pop("leaf") > 0
    assert counts == {
        "root_timer_jumps": 1,
        "spin": jumps,
        "jumping_handler": jumps,
        "jump_out": jumps,
        "afterwards": 1,
    }


def test_vfork_leaves_the_parents_calls_alone(trace_c):
    trace = trace_c("vfork")
    assert [call for call in trace.tree() if call[1] != "leave_child"] == parse_tree(
        """
        root_vfork
          spawn
            leaf
          spawn
            leaf
          afterwards
        """
    )


def test_pthread_cancel(trace_c):
    trace = trace_c("cancel", count=1)
    assert trace.stdout.startswith("cleaned up\ncancelled: 1\n")
    trace.assert_tree(
        """
        root_cancelled unwound
          guarded unwound
            wait_for_cancel unwound
            clean_up
        """
    )


def test_recursion_until_the_stack_overflows(trace_c):
    root, *recursion = trace_c("overflow", depth=100_000, killed_by=signal.SIGSEGV).tree()
    assert root == (1, "root_overflow", "open")
    assert len(recursion) > 500
    assert recursion == [(depth + 2, "recurse", "open") for depth in range(len(recursion))]


def test_an_overflow_caught_on_an_alternate_stack(trace_c):
    trace = trace_c("caught_overflow", count=3, depth=100_000)
    tree = trace.tree()
    assert [tree[0], tree[-1]] == [
        (1, "root_caught_overflow", "return"),
        (2, "afterwards", "return"),
    ]
    assert {end for _, _, end in tree[1:-1]} == {"unwound"}
    assert tree.count((2, "recurse", "unwound")) == 3
    counts = collections.Counter(function for _, function, _ in tree)
    assert counts["jumping_handler"] == counts["jump_out"] == 3
    # The call that overflows may have begun without getting as far as counting itself.
    reached = sum(map(int, re.findall(r"reached (\d+)", trace.stderr)))
    assert reached <= counts["recurse"] <= reached + 3


EXCEPTIONS = {
    "rethrow": """
        root_rethrow
          catcher
            rethrower unwound
              guarded unwound
                thrower unwound
                release
              caught
            caught
          catcher
            rethrower unwound
              guarded unwound
                thrower unwound
                release
              caught
            caught
    """,
    "throw_out_of_root": """
        root_thrown_out_of unwound
          guarded unwound
            thrower unwound
            release
        root_thrown_out_of unwound
          guarded unwound
            thrower unwound
            release
    """,
    "throw_through_first_bytes": """
        root_throw_through_first_bytes
          callback_inside unwound
            thrower unwound
          caught
          callback_across unwound
            thrower unwound
          caught
          push_then_call unwound
            relative_callback unwound
              thrower unwound
          caught
    """,
    "throw_on_coroutine": """
        root_throw_on_coroutine
          resume
            root_in_coroutine
              yield_then_throw unwound
          thrower unwound
          caught
          resume
                thrower unwound
                release
              caught
    """,
}


@pytest.mark.parametrize("shape", EXCEPTIONS)
def test_unwinding(trace_cpp, shape):
    trace_cpp(shape).assert_tree(EXCEPTIONS[shape])


def test_an_uncaught_exception_leaves_its_calls_open(trace_cpp):
    trace_cpp("uncaught", killed_by=signal.SIGABRT).assert_tree(
        """
        root_uncaught open
          thrower open
        """
    )


# With an unwinder of its own beside the C library's, a program aborts here even when untraced.
@pytest.mark.parametrize("trace_cpp", [*BUILDS, STATIC_RUNTIME], indirect=True)
def test_destructors_of_threads_that_are_cancelled_or_exit(trace_cpp):
    trace_cpp("end_threads").assert_tree(
        """
        root_cancelled unwound
          wait_for_cancel unwound
            release
          release
        root_exiting unwound
          exit_thread unwound
          release
        """
    )
