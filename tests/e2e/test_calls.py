"""Which calls `dwell trace` shows, and how it and `dwell calls` show them."""

import json
import re
import signal

import pytest

from recording_format import EARLIER
from support import (
    BRANCH_PROTECTION,
    DWELL,
    LINKED,
    SANITIZED,
    check,
    events,
    folded,
    read_json,
    run,
    suspend,
    tool,
)

TREE = [
    (1, "root"),
    (2, "root"),
    (3, "tail"),
    (4, "middle"),
    (5, "leaf"),
    (3, "qsort"),
    (4, "compare"),
    (5, "leaf"),
    (3, "clean_up"),
    (2, "clean_up"),
]


@pytest.fixture
def tree(build):
    return build("call_tree.c")


def follow(path, depth, pattern, *command, options=(), **run_options):
    arguments = ["--follow-calls", depth, "-o", path, *options, pattern, "--", *command]
    run(SANITIZED, "trace", *arguments, **run_options)
    return read_json("calls", path)


def outline(calls):
    return [(call["depth"], call["function"]) for call in calls]


def drawn(text):
    """A printed tree, without its heading, threads and times."""
    return [line[20:] for line in text.splitlines()[1:] if not line.startswith("dwell: ")]


@pytest.mark.parametrize("depth", [1, 2, 3, 4, 50])
def test_the_rule(tree, path, depth):
    calls = follow(path, depth, "^root$", tree, "rule")
    assert outline(calls) == [call for call in TREE if call[0] <= depth or call[1] == "root"]
    assert {call["end"] for call in calls} == {"return"} and check(path)["complete"]


@pytest.mark.parametrize(
    "flags, options",
    [
        (("-fno-plt",), ()),
        (("-no-pie", "-fno-pie"), ("--order=total", "--values")),
        ((BRANCH_PROTECTION,), ("--clock=monotonic",)),
    ],
)
def test_ways_to_build_and_record(build, path, flags, options):
    assert (
        outline(follow(path, 9, "^root$", build("call_tree.c", *flags), "rule", options=options))
        == TREE
    )
    assert check(path)["complete"]


def test_under_a_limit_on_address_space(tree, path):
    assert (
        outline(follow(path, 9, "^root$", "sh", "-c", f"ulimit -v 200000; exec {tree} rule"))
        == TREE
    )


def test_a_stripped_program(build, path):
    program = build("call_tree.c", "-s", "-Wl,--export-dynamic-symbol=root")
    calls = outline(follow(path, 9, "^root$", program, "rule"))
    assert [depth for depth, _ in calls] == [depth for depth, _ in TREE]
    assert re.fullmatch(r"call_tree\+0x[0-9a-f]+", calls[2][1]) and calls[4] == calls[7]


def test_widening_narrowing_and_excluding(tree, path):
    def names(*options):
        return outline(follow(path, 9, "^root$", tree, "rule", options=options))

    assert (4, "qsort_r") in names("--inside=libc")
    assert names("--skip-library=libc")[5:7] == [(3, "compare"), (4, "leaf")]
    assert names("--exclude=^(tail|middle|clean_up|compare)$") == [
        *TREE[:2],
        (3, "leaf"),
        (3, "qsort"),
        (4, "leaf"),
    ]


def test_a_root_in_a_system_library(path):
    calls = outline(follow(path, 2, "^sqlite3_step$", tool("sqlite3"), ":memory:", "select 1"))
    assert calls[0] == (1, "sqlite3_step") and (2, "sqlite3VdbeExec") in calls


def test_threads_fork_and_exec(tree, path):
    calls = follow(path, 3, "^(family|in_thread|root)$", tree, "family")
    main = calls[0]
    thread = [(c["function"], c["end"]) for c in calls if c["pid"] == main["pid"] != c["tid"]]
    assert thread[:3] == [("in_thread", "unwound"), ("leaf", "return"), ("pthread_exit", "unwound")]
    assert [c["function"] for c in calls if c["tid"] == main["tid"]] == [
        "family",
        "pthread_create",
        "pthread_join",
        "fork",
        "wait",
    ]
    child = [call for call in calls if call["pid"] != main["pid"]]
    assert outline(child) == [
        (2, "middle"),
        (3, "leaf"),
        (2, "execl"),
        *(call for call in TREE if call[0] <= 3),
    ]
    assert child[2]["end"] == "open" and check(path)["complete"]


def test_a_library_that_is_loaded_later(tree, build, path):
    plugin = build("call_tree.c", "-DPLUGIN", "-shared", "-fPIC")
    calls = follow(path, 2, "^plugin_entry$", tree, "loading", plugin)
    assert outline(calls) == [(1, "plugin_entry"), (2, "plugin_inner"), (2, "leaf")] * 2


def test_a_crash_leaves_its_calls_open(tree, path):
    status = 128 + signal.SIGSEGV
    calls = follow(path, 3, "^crashing$", tree, "crashing", status=status)
    assert [(call["function"], call["end"]) for call in calls] == [
        ("crashing", "open"),
        ("leaf", "return"),
        ("fault", "open"),
    ]
    live = run(
        SANITIZED, "trace", "--follow-calls=3", "^crashing$", tree, "crashing", status=status
    )
    assert drawn(live.stderr) == [
        "crashing() {",
        "  leaf()",
        "  fault(place=NULL) [open]",
        "} crashing [open]",
    ]


@pytest.mark.parametrize(
    "compiler, level", [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O0"), ("clang", "-O2")]
)
def test_values(build, compiler, level):
    program = build("call_values.c", level, compiler=compiler)
    pattern = "^(integers|reals|colours|strings|aggregates|many)$"
    result = run(SANITIZED, "trace", pattern, "--", program, "fail", status=3)
    assert result.stdout == "3\n"
    assert drawn(result.stderr) == [
        "integers(tiny=-3, small=65535, negative=-70000, huge=18446744073709551615, "
        "flag=true, letter='q') = -140000",
        "reals(single=0.1, between=7, twice=2.5, extended=0.001) = 2.600000001490116",
        "colours(known=GREEN, unknown=77) = BLUE",
        r'strings(text="a \"b\"\n\x1b", none=NULL, bad=0x8, '
        f'lengthy="{"x" * 64}"..., '
        r'pointer=0x1234) = " \"b\"\n\x1b"',
        "aggregates(pair={...}, second=3, large={...}, third=5.5) = {...}",
        'many(a=1, b=2, c=3, d=4, e=5, f=6, g=7, h="eight")',
    ]


def test_values_are_recorded_only_if_asked_for(build, path):
    program = build("call_values.c")
    assert "arguments" not in follow(path, 1, "^extended$", program)[0]
    (call,) = follow(path, 1, "^extended$", program, options=["--values", "--stack=1"])
    assert (call["arguments"], call["result"]) == ("value=1.25", "2.5")
    assert re.fullmatch(r"main \(call_values.c:\d+\)", *call["callers"])


def test_live_and_replayed_trees_agree(tree, path):
    options = ["--follow-calls=3", "--values=false", "--stack=2"]
    live = drawn(run(SANITIZED, "trace", *options, "^root$", tree, "rule").stderr)
    run(DWELL, "trace", *options, "-o", path, "^root$", tree, "rule")
    assert live == drawn(run(SANITIZED, "calls", path).stdout)
    assert [line.split(" (")[0] for line in live[:5]] == [
        "from rule",
        "from main",
        "root() {",
        "  root() {",
        "    tail()",
    ]
    stamped = run(SANITIZED, "calls", "--timestamp", path).stdout.splitlines()[1:]
    assert all(re.match(r" +\d+\.\d{9} ", line) for line in stamped)


def test_a_long_call_is_announced_while_it_runs(tree, spawn):
    tracer = spawn(DWELL, "trace", "--follow-calls=2", "--min-time=50ms", "^many$", tree, "many")
    lines = [tracer.stderr.readline()[20:] for _ in range(3)]
    assert lines[1] == "many() {\n" and re.match(r"  getc\w*\(\) {", lines[2])


def test_summary_and_min_time(tree, path):
    calls = follow(path, 9, "^root$", tree, "rule")
    rows = {row["function"]: row for row in read_json("calls", "--summary", path)}
    assert {name: row["count"] for name, row in rows.items()} == {
        name: [call[1] for call in TREE].count(name) for _, name in TREE
    }
    whole = calls[0]["duration_ns"]
    assert rows["root"]["total_ns"] == sum(row["self_ns"] for row in rows.values()) == whole
    limit = sorted(call["duration_ns"] for call in calls)[5]
    long_calls = [call for call in calls if call["duration_ns"] >= limit]
    assert read_json("calls", f"--min-time={limit}ns", path) == long_calls
    assert run(SANITIZED, "calls", f"--min-time={limit}ns", path).stdout.count("(") == len(
        long_calls
    )


def test_a_pattern_that_matches_nothing(build, tree, path):
    program = build("call_values.c")
    path.write_bytes(EARLIER)
    for pattern, advice in [
        ("^intgers$", "did you mean integers"),
        ("only_inlined", "only inlined"),
        ("^setjmp$", "return address"),
    ]:
        result = run(SANITIZED, "trace", "-o", path, pattern, program, status=125)
        assert advice in result.stderr and result.stdout == "" and path.read_bytes() == EARLIER
    assert (
        "did you mean middle" in run(SANITIZED, "trace", "^midle$", tree, "rule", status=125).stderr
    )
    assert "no root was called" in run(SANITIZED, "trace", "^crashing$", tree, "rule").stderr


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["trace"], "give a pattern"),
        (["trace", "main"], "give a command"),
        (["trace", "(", "true"], "("),
        (["trace", "--follow-calls=0", "main", "true"], "--follow-calls"),
        (["record", "--follow-calls=2", "true"], "--trace"),
        (["trace", "--min-time=1ms", "-o", "file", "main", "true"], "dwell calls"),
    ],
)
def test_misuse(arguments, message, tmp_path):
    assert message in run(SANITIZED, *arguments, status=125, cwd=tmp_path).stderr


def test_unhooked_functions_are_counted_and_listed(tree, path):
    said = run(
        DWELL, "trace", "--follow-calls=2", "--unhooked", "-o", path, "^root$", tree, "rule"
    ).stderr
    listed = read_json("calls", "--unhooked", path)
    assert f"; {len(listed)} could not be hooked" in said
    assert "vfork (libc.so.6): it depends on its return address" in said
    assert "vfork" in [row["function"] for row in listed]


def test_samples_inside_traced_calls_are_whole(tree, record):
    recorded = record(tree, "busy", options=["--trace=^busy$", "--follow-calls=9", "--heap=1"])
    in_spin = recorded.stacks.through("spin")
    callers = {stack[: stack.index("spin")] for stack in in_spin}
    assert in_spin.ms > 100 and {(stack[0], *stack[-2:]) for stack in callers} == {
        ("_start", "main", "busy")
    }
    assert folded("-alloc_space", recorded.path).ending_in("main", "busy", "spin").total() == 123
    assert outline(read_json("calls", recorded.path))[:2] == [(1, "busy"), (2, "spin")]


def test_samples_in_the_hooks_themselves_are_whole(record):
    script = "for i = 1, 20000000 do math.abs(i) end"
    options = ["--trace=^lua_newstate$", "--follow-calls=2"]
    stacks = record(tool("lua5.4"), "-e", script, options=options).stacks
    assert stacks.ms > 100 and stacks.through("[unknown]").ms < 0.04 * stacks.ms


def test_cpp_names_spans_and_exports(build, path):
    program = build("call_spans.cpp", *LINKED)
    for pattern in (r"^shapes::run$", r"^shapes::run\(\)$", "^_ZN6shapes3runEv$"):
        calls = outline(follow(path, 3, pattern, program))
        assert calls[:3] == [
            (1, "shapes::run"),
            (2, "shapes::measure"),
            (3, "shapes::Square::sides"),
        ]
    assert "_M_invoke" in calls[3][1] and (2, "shapes::Square::~Square") in calls
    kinds = [event["kind"] for event in events("--name=measur|sides", path)]
    assert kinds == ["call", "span_begin", "call", "return", "span_end", "return"]
    chrome = json.loads(run(SANITIZED, "export", "--format=chrome", path).stdout)["traceEvents"]
    speedscope = json.loads(run(SANITIZED, "export", "--format=speedscope", path).stdout)
    names = {"measuring", *(name for _, name in calls)}
    assert {entry["name"] for entry in chrome if entry["ph"] == "X"} == names
    assert {frame["name"] for frame in speedscope["shared"]["frames"]} == names


@pytest.mark.parametrize("on_full", ["wait", "drop"])
def test_a_stalled_recorder(tree, path, spawn, on_full):
    options = [
        "--follow-calls=3",
        "--skip-library=libc",
        "--event-ring=256k",
        f"--on-full={on_full}",
    ]
    tracer = spawn(DWELL, "trace", *options, "-o", path, "^many$", tree, "many")
    assert tracer.stdout.readline() == "ready\n"
    suspend(tracer)
    tracer.stdin.write("\n")
    tracer.stdin.flush()
    if on_full == "drop":
        assert tracer.stdout.readline() == "done\n"
    tracer.send_signal(signal.SIGCONT)
    while not path.exists() or not check(path, dwell=DWELL)["events"] > 1000:
        pass
    tracer.communicate()
    calls, found = read_json("calls", path, dwell=DWELL), check(path)
    assert set(outline(calls)) == {
        (1, "many"),
        (2, "middle"),
        (3, "leaf"),
        (2, "tail"),
        (3, "middle"),
    }
    assert calls[0]["end"] == "return" and found["faults"] == 0
    ended = sum(call["end"] == "return" for call in calls)
    assert len(calls) + ended + found["lost"] == 2 * 200003
    assert (found["lost"] > 0) == (on_full == "drop")
