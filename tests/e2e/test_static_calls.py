"""A statically linked program's own calls are those of its dynamically linked build."""

import collections
import re
import signal

import pytest

from support import DWELL, SANITIZED, check, read_json, run
from test_call_shapes import (
    EXCEPTIONS,
    FIRST_BYTES,
    OWN_FUNCTIONS,
    Trace,
    compile_shapes,
    parse_tree,
)

STATIC = "gcc -O2 fixed -static"
STATIC_PIE = "gcc -O2 pie -static-pie"


def own_trees(path, is_own):
    """How many threads have each tree of the program's own calls.

    The insides of a C library that is linked in count in the depth, so depths are worked out anew.
    """
    trees, above = collections.defaultdict(list), collections.defaultdict(list)
    for call in read_json("calls", path):
        thread = call["pid"], call["tid"]
        above[thread] = [depth for depth in above[thread] if depth < call["depth"]]
        if is_own(call["function"]):
            above[thread].append(call["depth"])
            trees[thread].append((len(above[thread]), call["function"], call["end"]))
    return collections.Counter(map(tuple, trees.values()))


def trace(path, pattern, *command):
    traced = run(SANITIZED, "trace", "--follow-calls=100", "-o", path, pattern, "--", *command)
    assert traced.stdout == run(*command).stdout
    assert check(path).items() >= {"lost": 0, "complete": True}.items()


@pytest.mark.parametrize(
    "compiler, flag", [("gcc", "-static"), ("gcc", "-static-pie"), ("musl-gcc", "-static")]
)
def test_threads_fork_longjmp_and_a_signal(build, path, compiler, flag):
    trace(path, "^own_(root|thread)$", build("lifetimes.c", flag, compiler=compiler))
    trees = {
        "own_thread\n  own_leaf": 200,
        "own_thread unwound\n  own_leaf": 100,
        "own_root\n  own_jump unwound\n  own_handler\n    own_leaf\n  own_leaf": 1,
        "own_child\n  own_leaf": 1,
    }
    assert own_trees(path, lambda name: name.startswith("own_")) == {
        tuple(parse_tree(text)): threads for text, threads in trees.items()
    }
    depths = {call["function"]: call["depth"] for call in read_json("calls", path)}
    assert depths["own_jump"] == depths["own_child"] == 2


def test_threads_that_follow_one_whose_id_libc_holds_twice(build, path):
    trace(path, "^own_leaf$", build("id_as_argument.c", "-static"))
    assert own_trees(path, lambda name: name == "own_leaf") == {tuple(parse_tree("own_leaf")): 10}


@pytest.mark.parametrize("description", [STATIC, STATIC_PIE])
def test_first_bytes(build, path, description):
    program = compile_shapes(build, "shapes.c", description)
    Trace(program, path, "first_bytes", count=5).assert_tree(FIRST_BYTES)


def assert_same_trees(build, path, source, description, shape, **options):
    trees = []
    for each in (description, "gcc -O2 pie"):
        Trace(compile_shapes(build, source, each), path, shape, depth=100, **options)
        trees.append(own_trees(path, OWN_FUNCTIONS.__contains__))
    assert trees[0] and trees[0] == trees[1]


@pytest.mark.parametrize(
    "shape", ["arguments", "longjmp", "signals", "signal_jumps", "scheduler", "vfork", "cancel"]
)
def test_c(build, path, shape):
    assert_same_trees(build, path, "shapes.c", STATIC, shape)


@pytest.mark.parametrize("description", [STATIC, STATIC_PIE])
@pytest.mark.parametrize("shape", [*EXCEPTIONS, "end_threads", "uncaught"])
def test_exceptions(build, path, description, shape):
    killed_by = signal.SIGABRT if shape == "uncaught" else None
    assert_same_trees(build, path, "exceptions.cpp", description, shape, killed_by=killed_by)


def test_rust_panics(build, path):
    trees = []
    for flags in (["-Ctarget-feature=+crt-static"], []):
        trace(path, "^panics::main$", build("panics.rs", *flags))
        trees.append(own_trees(path, re.compile("<?panics::").match))
    assert trees[0] == trees[1]
    (tree,) = trees[0]
    ends = [end for _, function, end in tree if function == "panics::refuse_odd"]
    assert ends == ["return", "unwound"] * 3


def test_values_callers_and_the_exit_status(build):
    def printed(*flags):
        program = build("call_values.c", *flags)
        pattern = "^(integers|reals|colours|strings|aggregates|many)$"
        live = run(SANITIZED, "trace", "--stack=1", pattern, "--", program, "fail", status=3).stderr
        return [line[20:] for line in live.splitlines() if not line.startswith("dwell: ")]

    assert printed("-static") == printed()


def test_a_pattern_that_matches_nothing(build):
    result = run(DWELL, "trace", "^own_rot$", build("lifetimes.c", "-static"), status=125)
    assert "did you mean own_root" in result.stderr and result.stdout == ""
