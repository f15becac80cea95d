"""dwell, from outside a stripped program, finds what the program's own profiles have."""

import pytest

from go_programs import STRIPPED, oldest_and_newest
from support import DWELL, about, folded, run, wait_until
from waiting import by_tag

HEAP_TYPES = ("-alloc_objects", "-alloc_space", "-inuse_objects", "-inuse_space")
NO_TAG = "<unknown>"
ALLOCATORS = ("main.keepBlocks", "main.churn", "main.calledByReflect")


@pytest.fixture
def profiled(build, spawn, version, path):
    """Runs goprofiled until it has written its own profile."""

    def start(kind, *recorder):
        own = path.with_name("own.pb.gz")
        process = spawn(*recorder, build("goprofiled", STRIPPED, compiler=version), kind, own)
        assert process.stdout.readline() == "done\n"
        return process, own

    return start


def recorder(path, *options):
    return DWELL, "record", "-o", path, *options, "--"


def allocations(path, sample_type):
    stacks = folded(sample_type, "-runtime", path)
    return {name: stacks.through(name).total() for name in ALLOCATORS}


@oldest_and_newest
def test_the_heap(profiled, path):
    process, own = profiled("heap", *recorder(path, "--heap"))
    expected = {kind: allocations(own, kind) for kind in HEAP_TYPES}
    assert all(expected["-alloc_space"].values())
    wait_until(lambda: allocations(path, "-alloc_space") == expected["-alloc_space"])
    process.communicate()
    assert {kind: allocations(path, kind) for kind in HEAP_TYPES} == expected
    in_use = folded("-inuse_space", path)
    assert in_use.ending_in("main.calledByReflect").total() >= 8 << 20
    assert in_use.through("main.keepBlocks").ending_in("main.inlined").total()
    assert by_tag(path, "truncated", "-inuse_space")["go_profile_depth"] >= 9 << 20


@oldest_and_newest
def test_the_heap_of_a_running_program(profiled, path):
    process, own = profiled("heap")
    run(DWELL, "record", "-o", path, "--heap", "--duration=500ms", "-p", process.pid)
    assert allocations(path, "-inuse_space") == allocations(own, "-inuse_space")


@oldest_and_newest
def test_goroutines(profiled, path):
    def parked(profile, *options):
        stacks = folded(*options, profile)
        return stacks.where(lambda stack: any(name.startswith("main.await") for name in stack))

    process, own = profiled("goroutine")
    run(DWELL, "record", "-o", path, "--duration=500ms", "-p", process.pid)
    assert parked(own).total() == 258
    assert parked(path, "-goroutine", "-runtime") == parked(own, "-runtime")
    assert by_tag(path, "tenant", "-goroutine")["acme"] == 7
    assert by_tag(path, "label_wait", "-goroutine")["mine"] == 7
    assert by_tag(path, "key13", "-goroutine")["value13"] == 1
    assert by_tag(path, "created_by", "-goroutine")["main.park"] == 250
    assert by_tag(path, "state", "-goroutine")["chan receive"] == 250


@oldest_and_newest
def test_blocking(profiled, path):
    process, own = profiled("block", *recorder(path))
    process.communicate()
    for function, kind in (("main.consume", "channel"), ("main.contend", "lock")):
        expected = folded("-sample_index=delay", own).through(function).ms
        assert folded("-wait", f"-tagfocus=wait={kind}", path).through(function).ms == about(
            expected
        )


@oldest_and_newest
def test_cpu_time_by_label(perf_events, profiled, path):
    process, own = profiled("cpu", *recorder(path))
    process.communicate()
    users = {"main.forAlice": "alice", "main.forBob": "bob"}
    stacks, expected = folded("-tagroot=user", path), folded("-tagroot=user", own)
    for function, user in users.items():
        labelled = stacks.through(function)
        assert {stack[0] for stack in labelled} <= {user, NO_TAG}
        assert labelled.through(user).total() > 0.7 * labelled.total()
    assert {stack[0] for stack in stacks.through("main.forNobody")} <= {NO_TAG}
    assert by_tag(path, "goroutine", "-focus=main.forAlice")["1"]
    # Go's own has only a hundred samples a second.
    assert stacks.through("main.compute").ms == about(expected.through("main.compute").ms, 0.3)
    assert {stack[0] for stack in expected.through("main.forAlice")} == {"alice"}
