"""Names, lines and inlined frames in C, C++, Rust and Go."""

import re
import shutil

import pytest

import support
from support import PROGRAMS, about, folded, pprof, run, tool


def line_of(name, marker):
    lines = (PROGRAMS / name).read_text().splitlines()
    return f"{PROGRAMS / name}:{next(n for n, line in enumerate(lines, 1) if marker in line)}"


@pytest.fixture
def record(workspace):
    return lambda *command, **options: support.record(workspace / "file", *command, **options)


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("g++", ()),
        ("g++", ("-gdwarf-4", "-no-pie")),
        ("g++", ("-gsplit-dwarf",)),
        ("g++", ("-gz", "-fno-asynchronous-unwind-tables", "-fno-exceptions")),
        ("clang++", ("-fuse-ld=lld",)),
    ],
)
def test_cpp_lines_and_inlined_frames(record, build, compiler, flags):
    recorded = record(build("names.cpp", *flags, compiler=compiler))
    frames = ("geometry::Solver::solve", "geometry::inlined_helper")
    assert recorded.stacks.whole.without_kernel.ending_in("main", *frames).ms == about(300)
    assert folded("-lines", recorded.path).without_kernel.ending_in(
        f"{frames[0]} {line_of('names.cpp', 'the call')}",
        f"{frames[1]} {line_of('names.cpp', 'the hot line')}",
    ).ms == about(300)


@pytest.mark.parametrize("flag", ["-static", "-static-pie"])
def test_static_programs(perf_events, record, build, flag):
    stacks = record(build("threads.c", flag)).stacks
    assert stacks.whole.without_kernel.ending_in("start_thread", "posix_worker").ms == about(600)


def test_code_without_a_symbol_is_named_by_its_unwind_entry(record, build, workspace):
    """`main` is exported and so keeps its name, which its neighbours must not get."""
    original = build("split.c", "-Wl,--export-dynamic", "-fno-reorder-functions")
    addresses = {
        name: int(address, 16)
        for address, name in re.findall(
            r"^(\w+) t (\w+)$", run(tool("nm"), original).stdout, re.MULTILINE
        )
    }
    run(tool("strip"), "-o", workspace / "bare", original)
    stacks = record(workspace / "bare").stacks
    own = stacks.without_kernel
    assert own.ending_in("main", f"bare+{addresses['three_parts']:#x}").ms == about(300)
    assert own.ending_in("main", f"bare+{addresses['one_part']:#x}").ms == about(100, 0.25)


@pytest.mark.parametrize("route", ["debuglink", "debuglink without an id", "build id", "stale"])
def test_separate_debug_files(record, build, workspace, monkeypatch, route):
    build_id = "none" if "without" in route else "0xabcd1234"
    original = build("names.cpp", f"-Wl,--build-id={build_id}")
    by_id = "ids/.build-id/ab/cd1234.debug"
    debug = workspace / (by_id if route == "build id" else ".debug/app.debug")
    debug.parent.mkdir(parents=True)
    monkeypatch.setenv("DWELL_DEBUG_PATH", str(workspace / "ids"))
    run(tool("objcopy"), "--only-keep-debug", original, debug)
    link = [] if route == "build id" else [f"--add-gnu-debuglink={debug}"]
    run("objcopy", "--strip-all", *link, original, workspace / "app")
    if route == "stale":
        run("objcopy", "--only-keep-debug", build("names.cpp"), debug)
    stacks = support.folded("-symbolize=none", record(workspace / "app").path)
    stacks = stacks.where(lambda stack: any("inlined_helper" in frame for frame in stack))
    assert stacks.ms == (0 if route == "stale" else about(300))


def test_a_recording_reads_after_its_binary_is_gone(record, build, workspace):
    program = shutil.copy(build("names.cpp"), workspace)
    recorded = record("sh", "-c", f"{program}; rm {program}")
    assert recorded.stacks.through("geometry::inlined_helper").ms == about(300)


def test_a_binary_rebuilt_in_place_between_runs(sampler, record, build, workspace):
    script = "".join(
        f"cat {build(name)} > app; chmod +x app; ./app; sleep 1.5; "
        for name in ("names.cpp", "split.c")
    )
    stacks = record("sh", "-c", script, cwd=workspace, options=[f"--sampler={sampler}"]).stacks
    assert stacks.through("geometry::inlined_helper").ms == about(300)
    assert stacks.through("three_parts").ms == about(300)


@pytest.mark.parametrize("flags", [(), ("-Csymbol-mangling-version=v0",)], ids=["legacy", "v0"])
def test_rust(sampler, record, build, flags):
    stacks = record(build("work.rs", *flags), options=[f"--sampler={sampler}"]).stacks
    spinning = stacks.whole.through("<work::engine::Spinner as work::engine::Task>::run")
    assert spinning.total() > 0.9 * stacks.total()
    assert spinning.through("work::engine::mix").total() > 0.3 * stacks.total()


@pytest.mark.parametrize("version", support.GO)
@pytest.mark.parametrize(
    "flags",
    [
        (),
        ("-ldflags=-s -w",),
        ("-buildmode=pie", "-ldflags=-s -w"),
        ("-buildmode=pie", "-ldflags=-s -w -linkmode=external"),
    ],
    ids=["plain", "stripped", "pie", "external"],
)
def test_go(perf_events, record, build, version, flags):
    recorded = record(build("gowork", *flags, compiler=version))
    in_leaf = recorded.stacks.through("main.leaf")
    callers = ("main.main.func1", "main.middle", "main.leaf")
    assert in_leaf.ms > 100
    assert in_leaf.whole == in_leaf.where(lambda stack: stack[:3] == callers)
    assert in_leaf.whole.total() > 0.95 * in_leaf.total()
    hot_line = f"main.mix {line_of('gowork/main.go', 'the hot line')}"
    assert folded("-lines", recorded.path).ending_in(hot_line).total() > 0.3 * in_leaf.total()

    closure = "runtime.(*mheap).alloc.func1"
    switched = recorded.stacks.whole.through("main.allocate").through(closure)
    assert switched
    for stack in switched:
        at = stack.index(closure)
        assert stack[at - 2 : at] == ("runtime.(*mheap).alloc", "runtime.systemstack")


@pytest.mark.parametrize("version", support.GO)
def test_cgo(sampler, record, build, version):
    stacks = record(build("gocgo", compiler=version), options=[f"--sampler={sampler}"]).stacks
    own = stacks.whole.without_kernel
    assert own.ending_in("runtime.main", "main.main", "main.spinInGo").ms > 100
    in_c = stacks.through("spin_in_c")
    assert in_c.through("runtime.asmcgocall").ms > 100
    assert in_c.whole == in_c.through("main.main").through("runtime.cgocall")
    assert in_c.whole.ms > 100


def test_odd_bytes_in_names_stay_text(record, build, workspace):
    program = workspace / "a\x1b[31m\nb;c"
    run(tool("strip"), "-o", program, build("split.c"))
    recorded = record(program, 3)
    report = pprof("-top", recorded.path).stdout
    assert r"File: a\x1b[31m\x0ab;c" in report and "\x1b" not in report + recorded.stderr
    assert all(not frame.startswith("c+") for stack in recorded.stacks for frame in stack)


def test_gos_race_detector(perf_events, workspace, build):
    """Its C code has no unwind table in a program that Go's own linker has linked."""
    program = build("gostacks", "-race")
    stacks = support.record(workspace / "file", program, "call", options=["--cpu=4000"]).stacks
    detecting = stacks.where(lambda stack: stack[-1] in ("__tsan_func_enter", "__tsan_func_exit"))
    assert detecting.ms > 20
    assert detecting.whole.through("main.main").total() > 0.9 * detecting.total()
