"""`dwell record --heap`, and the figures read from it."""

import math
import os
import re
import shutil
import signal

import pytest

import recording_format as spec
import support
from support import (
    DWELL,
    PREFIX,
    ROOT,
    SANITIZED,
    WORKLOADS,
    about,
    flat_rows,
    folded,
    library,
    pprof,
    run,
    tool,
)

MIB = 1 << 20


@pytest.fixture
def record(workspace):
    def record_heap(*command, heap="--heap=1", options=(), **run_options):
        return support.record(
            workspace / "heap.dwell", *command, options=(heap, *options), **run_options
        )

    return record_heap


def flat(recorded, *options):
    """Each leaf to its value."""
    totals = {}
    for stack, value in folded(*options, recorded.path).items():
        totals[stack[-1]] = totals.get(stack[-1], 0) + value
    return totals


@pytest.mark.parametrize("allocator", [None, "libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
@pytest.mark.parametrize("how", ["linked", "preloaded"])
def test_every_way_to_allocate_counts_once(record, build, allocator, how):
    extra = [library(allocator)] if allocator else []
    program = build("heap_family.cpp", "-Wl,--no-as-needed", *(extra if how == "linked" else []))
    environment = {**os.environ, "LD_PRELOAD": " ".join(map(str, extra)) * (how == "preloaded")}
    recorded = record(program, env=environment)
    assert recorded.stdout == run(program, env=environment).stdout
    for kind, each in ("-alloc_objects", 2), ("-alloc_space", 8192), ("-inuse_space", 4096):
        ways = {
            name: value
            for name, value in flat(recorded, kind, "-noinlines").items()
            if name.startswith("by_")
        }
        assert len(ways) == 21 and set(ways.values()) == {each}, (kind, ways)


def test_runtime_shows_the_allocator(record, build):
    stacks = folded("-alloc_space", "-runtime", record(build("heap_family.cpp")).path)
    assert stacks.ending_in("by_strdup", "strdup", "malloc").total() == 8192
    assert stacks.ending_in("by_new", "operator new", "malloc").total() == 8192
    assert stacks.ending_in("by_realloc", "realloc").total() == 8192


@pytest.mark.parametrize(
    "command",
    [
        [
            "sqlite3",
            ":memory:",
            "create table t(a); insert into t values (randomblob(99999)); select 1",
        ],
        ["heap_family.cpp"],
        ["heap.rs"],
    ],
    ids=["sqlite3", "c++", "rust"],
)
def test_exact_totals_equal_valgrinds(record, build, command):
    program = tool(command[0]) if command[1:] else build(command[0])
    report = run(
        tool("valgrind"), "--run-libc-freeres=no", "--run-cxx-freeres=no", program, *command[1:]
    ).stderr.replace(",", "")
    expected = re.search(
        r"in use at exit: (\d+) bytes in (\d+) blocks\n.*usage: (\d+) allocs "
        r"\d+ frees (\d+) bytes",
        report,
    ).groups()
    recorded = record(program, *command[1:])
    kinds = ["-inuse_space", "-inuse_objects", "-alloc_objects", "-alloc_space"]
    assert tuple(str(folded(kind, recorded.path).total()) for kind in kinds) == expected


@pytest.mark.parametrize("period", [512 << 10, 32 << 10])
def test_estimates_have_no_bias_where_sizes_mix(record, build, period):
    """The seed is the program's own, so the margin is one that chance all but never passes."""
    recorded = record(build("heap_mixed.c"), heap=f"--heap={period}")
    for _, *numbers in map(str.split, recorded.stdout.splitlines()):
        count, size = map(int, numbers)
        chance = -math.expm1(-(size + 1) / period)
        margin = 5 * math.sqrt((1 - chance) / (chance * count)) + 2e-3
        for kind, truth in ("-alloc_objects", count), ("-alloc_space", count * size):
            estimate = flat(recorded, kind, f"-tagfocus=bytes={size}b")["one_site"]
            assert estimate == pytest.approx(truth, rel=margin)
    assert "one_site" not in flat(recorded, "-inuse_space")


def test_cpu_samples_share_the_recording(sampler, record, reference_pprof, workspace):
    command = [tool("lua5.4"), WORKLOADS / "allocate.lua"]
    recorded = record(*command, heap="--heap", options=[f"--sampler={sampler}"])
    assert recorded.stdout == "20000\n" and "warning" not in recorded.stderr
    assert recorded.stacks.through("lua_pcallk").ms > 100
    heap = folded("-alloc_space", recorded.path)
    assert heap.whole.through("lua_pcallk").total() > 0.99 * heap.total() > 100 * MIB
    pprof("-proto", "-output", workspace / "pb", recorded.path)
    assert (
        "samples/count cpu/nanoseconds[dflt] alloc_objects/count alloc_space/bytes "
        "inuse_objects/count inuse_space/bytes"
    ) in pprof("-raw", workspace / "pb").stdout
    assert (
        run(reference_pprof, "-top", "-alloc_space", workspace / "pb").stdout
        == pprof("-top", "-alloc_space", recorded.path).stdout
    )


@pytest.mark.parametrize("host", ["C++", "C"])
def test_code_that_a_library_calls_back_keeps_its_cost(record, build, workspace, host):
    if host == "C++":
        recorded = record(build("heap_callbacks.cpp", "-lffi"))
    else:  # its C++ library arrives with a plugin, and is not in the global scope
        shutil.copy(
            build("heap_callbacks.cpp", "-lffi", "-shared", "-fPIC"), workspace / "libfirst.so"
        )
        shutil.copy(build("plugin.c", "-shared", "-fPIC"), workspace / "libsecond.so")
        recorded = record(
            build("plugin_host.c"), 1, 1, 0, env={**os.environ, "LD_LIBRARY_PATH": workspace}
        )
    stacks = folded("-alloc_space", recorded.path).whole.through("run")
    for leaf, size in [
        ("comparator", 1001),
        ("once_routine", 1002),
        ("new_handler", 1003),
        ("closure_body", 1004),
        ("fills_containers", 1005 + 1006),
    ]:
        assert stacks.ending_in(leaf).total() == size
    assert stacks.ending_in("comparator").where(lambda stack: any("qsort" in f for f in stack))


@pytest.mark.parametrize("flags", [(), ("-Cstrip=debuginfo",)], ids=["dwarf", "symbols"])
def test_rust_is_charged_to_the_users_function(record, build, flags):
    recorded = record(build("heap.rs", *flags))
    assert flat(recorded, "-inuse_space")["heap::keeps_vector"] == 70000
    assert flat(recorded, "-alloc_objects")["heap::fills_map"] > 1000
    assert not folded("-inuse_space", recorded.path).through("heap::fills_map")


def test_shapes(sampler, record, build):
    recorded = record(
        build("heap_shapes.c", "-lm"), options=[f"--sampler={sampler}"], dwell=[SANITIZED]
    )
    allocated, in_use = flat(recorded, "-alloc_space"), flat(recorded, "-inuse_space")
    assert "were lost" not in recorded.stderr
    for name, total, left in [
        ("before_libc", 2000, 2000),
        ("before_main", 2001, 2001),
        ("thread_destructor", 4 * 2002, 4 * 2002),
        ("allocates_for_another", 2003, 0),
        ("in_child", 20 * 2005, 20 * 2005),
        ("fails_to_grow", 2006 + 2007, 2006),
        ("grows", 2008 + 200000, 200000),
        ("keeps_errno", 5000 * 2009, 0),
    ]:
        assert (allocated[name], in_use.get(name, 0)) == (total, left), name
    assert allocated["trades_blocks"] > 0 and "trades_blocks" not in in_use
    assert allocated["asks_for_its_stack"] > 0


def test_the_shapes_are_unharmed_when_sampled(record, build):
    recorded = record(build("heap_shapes.c", "-lm"), heap="--heap=8k")
    assert flat(recorded, "-alloc_space")["keeps_errno"] == about(5000 * 2009)
    assert "trades_blocks" not in flat(recorded, "-inuse_space")


@pytest.mark.parametrize("ending", [0, signal.SIGSEGV, signal.SIGKILL])
def test_in_use_at_the_end_and_the_peak_survives_any_ending(record, build, ending):
    path = record(
        build("heap_phases.c"), int(ending), heap="--heap", status=ending and 128 + ending
    ).path
    assert flat_rows("-inuse_space", "-unit=MB", path) == {"steady": "10MB", "leak": "20MB"}
    assert flat_rows("-at=peak", "-unit=MB", path) == {"steady": "10MB", "spike": "50MB"}


def test_in_use_at_a_time_and_what_grew_between_two(record, build):
    recorded = record(build("heap_phases.c"), 0, "pause", options=["--cpu=off"])
    assert flat(recorded, "-at=1s") == flat(recorded, "-to=1s") == {"steady": 10 * MIB}
    assert flat(recorded, "-from=1s") == {"leak": 20 * MIB}
    assert (
        "In use: the change from 1s to the end" in pprof("-top", "-from=1s", recorded.path).stdout
    )
    assert "before the time that was asked for" in pprof("-top", "-at=1h", recorded.path).stderr


def test_processes_that_run_in_turn_do_not_add_up_to_a_peak(record, build):
    program = build("heap_phases.c")
    recorded = record("sh", "-c", f"{program} 0; {program} 9; {program} 0", heap="--heap=64k")
    assert folded("-at=peak", recorded.path).total() == about(60 * MIB, 0.01)
    assert flat(recorded, "-inuse_space")["leak"] == 60 * MIB


@pytest.mark.parametrize(
    "linking", [f"{PREFIX}/lib/libdwell.a", f"{PREFIX}/lib/libdwell.so"], ids=["static", "shared"]
)
def test_a_pool_reports_its_own_blocks(record, build, linking):
    program = build("heap_pool.c", f"-I{ROOT}/include", linking, f"-Wl,-rpath,{PREFIX}/lib")
    assert "libc.so" in run(program).stdout
    recorded = record(program)
    assert flat(recorded, "-alloc_space", "-tagfocus=allocator=pool") == {"carve": 100500}
    assert flat(recorded, "-inuse_space", "-focus=carve|arena") == {"carve": 300, "make_arena": MIB}
    assert "counted as well" in pprof("-top", recorded.path).stderr


@pytest.mark.parametrize(
    "name, flags, reason",
    [
        ("killed.c", ["-static", "-s"], "no symbols"),
        ("heap_own.c", [], "has a free that cannot be hooked"),
        ("killed.c", [], "allocated too little"),
    ],
)
def test_no_heap_samples_always_has_a_reason(perf_events, record, build, name, flags, reason):
    recorded = record(build(name, *flags), heap="--heap=1G", status=None)
    assert reason in recorded.stderr
    assert reason in run(support.SANITIZED, "check", recorded.path).stderr
    assert "heap samples" in pprof("-top", "-inuse_space", recorded.path).stderr


def test_a_child_with_an_empty_environment_is_named(perf_events, record, build):
    assert "from bare_exec: it was started without" in record(build("bare_exec.c")).stderr


def test_asking_for_heap_figures_that_were_not_recorded(record):
    path = record("true", heap="--heap=off").path
    for option in "-inuse_space", "-at=peak":
        assert "--heap" in pprof("-top", option, path, status=1).stderr
    assert "not a size" in run(DWELL, "record", "--heap", "0", "true", status=125).stderr


def test_memory_in_the_program_follows_the_live_samples(build, workspace):
    growth = run(DWELL, "record", "--heap=1", build("heap_churn.c"), cwd=workspace).stdout
    assert int(growth) < 2048  # the table alone held 32 MiB
    counts = run(
        DWELL, "pprof", "-folded", "-at=peak", "-inuse_objects", workspace / "recording.dwell"
    )
    assert support.Stacks.parse(counts.stdout).ending_in("main").total() == 1000000


def test_a_stalled_recorder_holds_the_program_up_only_briefly(spawn, build, workspace):
    recorder = spawn(
        DWELL,
        "record",
        "--heap=1",
        "sh",
        "-c",
        f"echo started; read line; {build('heap_churn.c')}",
        cwd=workspace,
    )
    recorder.stdout.readline()
    recorder.send_signal(signal.SIGSTOP)
    recorder.stdin.write("\n")
    recorder.stdin.flush()
    assert recorder.stdout.readline()
    recorder.send_signal(signal.SIGCONT)
    assert re.search(r"\d+ heap events were lost", recorder.communicate()[1])


def test_heap_events_written_from_the_specification(saved):
    events = [
        (0, 0, 100, 1, 2),
        (2, 0, 50, 1, 1),
        (2, 77, 1, 0, 0),
        (2, 2, 3, 0, 0),
        (2, 2, 999, 0, 0),
    ]
    body = spec.varints(2, 0, len(events), 6, 1) + spec.sized(
        b"".join(spec.varints(*e, 0) for e in events)
    )
    path = saved(spec.pack_chunk([*spec.chunk_of_work("work", 1, 0), (spec.HEAP_EVENTS, body)]))
    assert (
        flat_rows("-alloc_space", path)
        == flat_rows("-at=peak", path)
        == {"work": "100B", "main": "50B"}
    )
    assert flat_rows("-inuse_space", path) == {"main": "50B"}
