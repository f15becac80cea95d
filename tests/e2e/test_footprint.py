"""What dwell takes of a program's address space, locked memory and stacks, and under its limits."""

import resource
import signal

import pytest

from support import DWELL, LINKED, as_nobody, check, folded, read_json, run, wait_until

KIB = 1024
MIB = 1024 * KIB
EVERYTHING = ["--sampler=timer", "--heap", "--trace=^work$", "--follow-calls=1000000", "--stack=2"]
WAYS = {
    "spans": ["--cpu=off"],
    "timer": ["--sampler=timer"],
    "heap": ["--cpu=off", "--heap"],
    "calls": ["--cpu=off", "--trace=^work$"],
    "everything": EVERYTHING,
}
each_way = pytest.mark.parametrize("options", WAYS.values(), ids=WAYS)


@pytest.fixture
def footprint(build):
    return build("footprint.c", *LINKED, "-Wl,-z,now")


def limited(kind, size):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (size, size))}


def numbers(result):
    return [int(word) for word in result.stdout.split()]


def record(path, options, *command, **run_options):
    return run(DWELL, "record", "-o", path, *options, "--", *command, **run_options)


@each_way
def test_a_quiet_thread_takes_little_and_gives_it_back(footprint, path, options):
    command = footprint, "threads", 50, 12
    plain = numbers(run(*command))
    before, during, after = (
        observed - unobserved
        for observed, unobserved in zip(numbers(record(path, options, *command)), plain)
    )
    assert 0 < (during - before) / 50 <= 256
    assert after - before <= 2 * 256  # the first thread may have been sampled meanwhile
    assert before <= (5 if "--trace=^work$" in options else 2) * KIB


@each_way
def test_two_thousand_threads_under_a_limit(footprint, path, options):
    limit = limited(resource.RLIMIT_AS, 2048 * MIB)
    assert "ring" not in record(path, options, footprint, "threads", 2000, 0, **limit).stderr
    assert check(path, dwell=DWELL).items() >= {"lost": 0, "threads": 2001}.items()


def test_the_recorder_stays_flat_as_threads_come_and_go(footprint, path):
    limit = limited(resource.RLIMIT_AS, 1024 * MIB)
    record(path, ["--heap=1"], footprint, "short", 20000, **limit)
    assert check(path, dwell=DWELL).items() >= {"lost": 0, "threads": 20001}.items()
    assert folded("-alloc_objects", path).through("work").total() == 20000


@each_way
@pytest.mark.parametrize("size", [4 * MIB, 1024 * MIB])
def test_a_limit_on_file_sizes(footprint, path, options, size):
    limit = limited(resource.RLIMIT_FSIZE, size)
    assert "warning" not in record(path, options, footprint, "threads", 4, 0, **limit).stderr
    assert check(path).items() >= {"lost": 0, "threads": 5}.items()


@each_way
def test_locking_all_memory(build, moved_dwell, workspace, options):
    if resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] in range(8 * MIB):
        pytest.skip("the limit on locked memory is below 8 MiB")
    libraries = moved_dwell.parent.parent / "lib"
    program = build("footprint.c", LINKED[0], libraries / "libdwell.a")
    path = workspace / "recording.dwell"
    user = {**as_nobody(), **limited(resource.RLIMIT_MEMLOCK, 8 * MIB)}
    run(moved_dwell, "record", "-o", path, "--on-full=wait", *options, program, "lock", **user)
    assert check(path)["events"] > 600000


@pytest.mark.parametrize("heap", ["--heap", "--heap=1"])
def test_samples_and_heap_hooks_spare_the_stack(footprint, path, heap):
    plain_below, plain_above = numbers(run(footprint, "stack"))
    below, above = numbers(record(path, ["--sampler=timer", heap], footprint, "stack"))
    assert below + above - plain_below - plain_above <= 512
    assert folded(path).whole.through("allocate_and_spin").ms > 20
    assert folded("-alloc_space", path).whole.through("allocate_and_spin").total() > 1500 * MIB


class Obeying:
    def __init__(self, process):
        self.process = process

    def size_after(self, order):
        print(order, file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())


def ring_sizes(pid):
    """In KiB, each with its private page. They map the session past its start."""
    shared = [line.split() for line in open(f"/proc/{pid}/maps") if "/memfd:dwell" in line]
    assert len({words[5] for words in shared}) == 1, "an earlier session is still mapped"
    ranges = [words[0].split("-") for words in shared if int(words[2], 16)]
    return [(int(end, 16) - int(start, 16)) // KIB + 4 for start, end in ranges]


def test_an_attached_process_gets_its_memory_back(footprint, spawn, path):
    program = Obeying(spawn(footprint, "obey", 300))
    program.size_after("start")
    plain = program.size_after("end")
    left = []
    for _ in range(2):
        tracer = spawn(DWELL, "trace", "-o", path, "-p", program.process.pid, "^work$")
        assert "attached" in tracer.stderr.readline()
        attached = program.size_after("work")
        assert 0 < (program.size_after("start") - attached) / 300 <= 256
        program.size_after("end")
        wait_until(lambda: program.size_after("work") <= attached + 4 * KIB)
        program.size_after("start")
        tracer.send_signal(signal.SIGINT)
        assert tracer.wait() == 0
        size = program.size_after("end")
        # The main thread alone keeps rings, which are larger if dwell lagged behind its last burst.
        rings = ring_sizes(program.process.pid)
        assert len(rings) <= 4 and sum(rings) <= KIB
        left.append(size - plain - sum(rings))
        assert len({call["tid"] for call in read_json("calls", path, dwell=DWELL)}) == 601
    assert left[0] == left[1] <= 4 * KIB
