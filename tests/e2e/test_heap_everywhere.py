"""The heap of running and static programs, of any allocator; and what its total leaves out."""

import re
import time

import pytest

from attaching import Cues, attached, require_permission_to_attach
from support import (
    PROCESSOR,
    DWELL,
    TIMEOUT,
    about,
    as_nobody,
    folded,
    library,
    pprof,
    read_json,
    run,
)

MIB = 1 << 20
LIBRARIES = f"/usr/lib/{PROCESSOR}-linux-gnu"
BUILDS = {
    "glibc": (),
    "static": ("-static",),
    "musl": ("-static",),
    "jemalloc": ("-DJEMALLOC", "-ljemalloc"),
    "jemalloc linked in": ("-DJEMALLOC", f"{LIBRARIES}/libjemalloc_pic.a", "-lm"),
    "tcmalloc": ("-DTCMALLOC", "-ltcmalloc_minimal"),
    "tcmalloc linked in": ("-DTCMALLOC", f"{LIBRARIES}/libtcmalloc_minimal.a", "-lstdc++", "-lm"),
    "mimalloc": ("-DMIMALLOC", "-lmimalloc"),
}


@pytest.fixture
def path(workspace):
    return workspace / "recording.dwell"


def build_with(build, allocator):
    for name in "libjemalloc_pic.a", "libtcmalloc_minimal.a", "libmimalloc.so":
        library(name)
    compiler = "musl-gcc" if allocator == "musl" else None
    return build("allocating.c", *BUILDS[allocator], compiler=compiler)


def by_function(path, sample_type, *options):
    stacks = folded(f"-{sample_type}", *options, path)
    names = "keeps frees own_entry_points maps_and_trims maps_first remaps reserves unmaps_all"
    found = {name: stacks.through(name).total() for name in names.split()}
    return {name: total for name, total in found.items() if total}


def assert_exact(path, allocator):
    stacks = folded("-alloc_space", path).through("keeps")
    assert stacks == stacks.whole or allocator == "musl"  # whose clone has no unwind table
    has_own = "malloc" in allocator
    assert by_function(path, "inuse_space") == {"keeps": 15000} | (
        {"own_entry_points": 3000} if has_own else {}
    )
    assert by_function(path, "alloc_space") == {"keeps": 15060, "frees": 10 * MIB + 640} | (
        {"own_entry_points": 4000} if has_own else {}
    )
    mapped = {"maps_and_trims": 32 * MIB, "remaps": 5 * MIB, "reserves": 3 * MIB}
    assert by_function(path, "mapped_space") == mapped
    assert folded("-mapped_space", path).total() == sum(mapped.values())


@pytest.mark.parametrize("allocator", BUILDS)
def test_started(build, moved_dwell, path, allocator):
    command = build_with(build, allocator), "once"
    said = run(moved_dwell, "record", "--heap=1", "-o", path, *command, **as_nobody()).stderr
    assert "heap samples from" not in said and "incomplete" not in said
    assert_exact(path, allocator)
    assert "before dwell attached" not in pprof("-top", "-inuse_space", path).stdout


@pytest.mark.parametrize("allocator", ["static", "jemalloc linked in"])
@pytest.mark.parametrize("options", [["--cpu=off"], ["--trace=^keeps$", "--follow-calls=2"]])
def test_started_by_a_shell(build, moved_dwell, path, allocator, options):
    command = "sh", "-c", f"{build_with(build, allocator)} once; true"
    run(moved_dwell, "record", "--heap=1", *options, "-o", path, *command, **as_nobody())
    assert_exact(path, allocator)


@pytest.mark.parametrize("allocator", BUILDS)
def test_attached(build, spawn, moved_dwell, path, allocator):
    require_permission_to_attach()
    program = Cues(spawn(build_with(build, allocator), **as_nobody()))
    program.do("before")
    for options in ["--cpu=off"], ["--trace=^keeps$", "--follow-calls=2"]:
        with attached(
            spawn, moved_dwell, path, "--heap=1", *options, "-p", program.pid, **as_nobody()
        ):
            program.do("meanwhile")
        assert_exact(path, allocator)
        assert program.do("after") == "done"
    assert "before dwell attached is unknown" in pprof("-top", "-inuse_space", path).stdout
    assert "calloc" in {row["function"] for row in read_json("calls", "--summary", path)}


@pytest.mark.parametrize("period", ["1", "1G"])
def test_a_thread_that_is_inside_the_allocator_at_the_detach(build, spawn, path, period):
    def leave_and_enter():
        print(file=program.stdin, flush=True)
        assert program.stdout.readline() == "inside\n"

    program = spawn(build("parked_in_malloc.c"))
    assert program.stdout.readline() == "inside\n"
    for _ in range(2):
        with attached(spawn, DWELL, path, f"--heap={period}", "-p", program.pid) as recorder:
            assert any("attached to" in line for line in recorder.stderr)
            for _ in range(3):
                leave_and_enter()
        leave_and_enter()
    assert (program.communicate(timeout=TIMEOUT), program.returncode) == (("", ""), 0)


def test_an_allocator_without_symbols_is_named(build, workspace, path):
    run("strip", "-o", workspace / "stripped", build_with(build, "static"))
    said = run(DWELL, "record", "--heap", "-o", path, workspace / "stripped", "once").stderr
    assert "incomplete for stripped: it has its allocator linked in, and no symbols" in said


def resident(path, *options):
    line = re.search("Resident: (.*)", pprof("-top", "-inuse_space", *options, path).stdout)[1]
    units = {"B": 1, "kB": 1 << 10, "MB": MIB, "GB": 1 << 30}
    parts = re.findall(r"(?:^|[=+] )([\d.]+)([kMG]?B) (\w+)", line)
    return {what: float(number) * units[unit] for number, unit, what in parts}


def test_the_total_stands_beside_resident_memory(build, spawn, path):
    recorder = spawn(DWELL, "record", "--heap", "-o", path, "--duration=1s", build("allocating.c"))
    program = Cues(recorder)
    program.do("one", "two")
    for line in recorder.stderr:
        if "waiting for the program" in line:
            break
    (pid,) = {point["pid"] for point in read_json("metrics", path)}
    with open(f"/proc/{pid}/status") as status:
        kernels = int(re.search(r"VmRSS:\s*(\d+)", status.read())[1]) << 10
    parts = resident(path)
    assert parts["at"] == about(kernels, 0.03) and parts["mapped"] == about(64 * MIB, 0.01)
    assert 0 < parts["stacks"] < MIB < parts["files"] < 10 * MIB
    assert "Resident" not in pprof("-top", path).stdout


def test_mappings_over_time_and_in_pieces(build, spawn, workspace):
    folder = workspace / "pieces"
    recorder = spawn(DWELL, "record", "--heap", "--period=1s", "-o", folder, build("allocating.c"))
    program = Cues(recorder)
    program.do("one")
    time.sleep(1.5)
    program.do("two")
    recorder.communicate()
    last = max(folder.glob("*.dwell"))
    assert (
        folded("-mapped_space", last).total() == folded("-mapped_space", folder).total() == 80 * MIB
    )
    assert folded("-mapped_space", "-from=1400ms", folder).total() == 40 * MIB
