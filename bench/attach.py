"""What attaching costs: heap sampling beside `heaptrack -p`, and the pauses of many processes."""

import contextlib
import os
import pathlib
import re
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from bench.go_calls import largest_gap_ms
from bench.measure import DWELL, WORKLOADS, Command, compile_program, print_table
from bench.service_phases import Phases, killed_at_exit
from bench.services import Prometheus

HEAP_ROUNDS = 25
HEAPTRACK_ROUNDS = 3
ATTACHES = 9
PROCESSES = 100
PIPE = subprocess.PIPE

Observer = Callable[[int], AbstractContextManager[object]]


def pause_ms(said: str) -> float:
    """As dwell reports it."""
    found = re.search(r"pausing (?:it for|none for more than) ([\d.]+)ms", said)
    if not found:
        sys.exit(f"bench: dwell did not attach: {said}")
    return float(found[1])


@contextlib.contextmanager
def attached(file: pathlib.Path, pid: int, *options: str) -> Iterator[float]:
    """Gives the pause that dwell reports, once the hooks are in."""
    command: Command = [DWELL, "record", "-o", file, "-p", str(pid), *options]
    with subprocess.Popen(command, stderr=PIPE, text=True) as dwell:
        assert dwell.stderr
        yield pause_ms(next((line for line in dwell.stderr if "attached to" in line), ""))
        dwell.send_signal(signal.SIGINT)
        dwell.communicate()


@contextlib.contextmanager
def under_heaptrack(scratch: pathlib.Path, pid: int) -> Iterator[None]:
    command: Command = ["heaptrack", "-o", scratch / "trace", "-p", str(pid)]
    with subprocess.Popen(command, stdout=PIPE, stderr=subprocess.STDOUT, text=True) as heaptrack:
        assert heaptrack.stdout
        if not any("injection finished" in line for line in heaptrack.stdout):
            sys.exit("bench: heaptrack did not attach")
        yield
        heaptrack.communicate()


def lua_seconds(observer: Observer) -> float:
    """The script starts once the observer is there, so that attaching is not part of its time."""
    wait = "io.stdout:setvbuf('line'); print('ready'); io.read()"
    command: Command = ["lua5.4", "-e", wait, WORKLOADS / "allocate.lua"]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as lua:
        assert lua.stdin and lua.stdout and lua.stdout.readline()
        with observer(lua.pid):
            time.sleep(0.3)
            began = time.perf_counter()
            print(file=lua.stdin, flush=True)
            assert lua.stdout.readline()
            return time.perf_counter() - began


def measure_heap(scratch: pathlib.Path) -> None:
    def slowdown(observer: Observer, rounds: int) -> str:
        pairs = [
            (lua_seconds(observer), lua_seconds(contextlib.nullcontext)) for _ in range(rounds)
        ]
        return f"{statistics.median(seen / plain for seen, plain in pairs):.3f}x"

    file = scratch / "heap.dwell"
    print_table(
        "The Lua script's wall time with `--heap -p`",
        ["target", "dwell, heap alone", "with CPU samples too", "`heaptrack -p`"],
        [
            [
                "1.15x",
                slowdown(lambda pid: attached(file, pid, "--heap", "--cpu=off"), HEAP_ROUNDS),
                slowdown(lambda pid: attached(file, pid, "--heap"), HEAP_ROUNDS),
                slowdown(lambda pid: under_heaptrack(scratch, pid), HEAPTRACK_ROUNDS),
            ]
        ],
    )


def median_and_worst(figures: tuple[float, ...]) -> str:
    return f"{statistics.median(figures):.1f} ms ({max(figures):.1f})"


def gaps_of_workers(program: pathlib.Path, file: pathlib.Path, *options: str) -> list[float]:
    """With dwell away, at its attach, and at its detach; then dwell's own figure."""
    command: Command = [program, str(PROCESSES - 1)]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as master:
        assert master.stdout and master.stdout.readline()
        time.sleep(0.2)
        largest_gap_ms(master)
        time.sleep(1)
        gaps = [largest_gap_ms(master)]
        with attached(file, master.pid, *options) as reported:
            time.sleep(0.05)
            gaps.append(largest_gap_ms(master))
        time.sleep(0.05)
        return [*gaps, largest_gap_ms(master), reported]


def measure_workers(scratch: pathlib.Path) -> None:
    program = compile_program(WORKLOADS / "ticking_workers.c", scratch)
    rows = []
    for option in ("--heap", "--trace=^now_ns$|^tick$|^main$"):
        trials = [gaps_of_workers(program, scratch / "many.dwell", option) for _ in range(ATTACHES)]
        rows.append([f"`{option.split('=')[0]}`", *map(median_and_worst, zip(*trials)), "20 ms"])
    print_table(
        f"The longest time between two ticks of 5 ms in {PROCESSES} processes: "
        f"the median (and worst) of {ATTACHES}",
        ["", "without dwell", "attaching", "detaching", "the pause that dwell reports", "target"],
        rows,
    )


@contextlib.contextmanager
def busy_cores() -> Iterator[None]:
    with contextlib.ExitStack() as spinners:
        for _ in os.sched_getaffinity(0):
            spinner = subprocess.Popen(["sha256sum", "/dev/zero"], start_new_session=True)
            spinners.enter_context(killed_at_exit(spinner))
        yield


def measure_prometheus(scratch: pathlib.Path) -> None:
    def one_attach(*options: str) -> list[float]:
        plain, seen = phases.plain(), phases.attached(pid, "pause", "record", *options)
        if seen.failures:
            sys.exit(f"bench: {seen.failures}")
        return [pause_ms(seen.said), max(plain.waits) * 1000, max(seen.waits) * 1000]

    # It runs as an ordinary user, who may not be able to reach the build.
    scratch.chmod(0o755)
    dwell = shutil.copytree(DWELL.parents[1], scratch / "dwell", symlinks=True) / "bin/dwell"
    folder = scratch / "prometheus"
    folder.mkdir()
    folder.chmod(0o777)
    phases = Phases(Prometheus(folder), dwell, 1)
    machines: dict[str, Callable[[], AbstractContextManager[None]]] = {
        "under load": contextlib.nullcontext,
        "with every core busy too": busy_cores,
    }
    rows = []
    with phases.serving() as pid:
        for name, machine in machines.items():
            for option in ("--requests", f"--trace={phases.root}"):
                with machine():
                    trials = [one_attach(option) for _ in range(ATTACHES)]
                title = f"`{option.split('=')[0]}`, {name}"
                rows.append([title, *map(median_and_worst, zip(*trials)), "50 ms"])
    print_table(
        f"Attaching to a stripped Prometheus: the median (and worst) of {ATTACHES}",
        ["", "the pause", "the slowest request without dwell", "and with it", "target"],
        rows,
    )


def run(scratch: pathlib.Path) -> None:
    measure_heap(scratch)
    measure_workers(scratch)
    measure_prometheus(scratch)
