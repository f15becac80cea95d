"""What recording waits costs, and how well it divides short ones."""

import os
import pathlib
import re
import shutil
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence

from bench import ordinary_user
from bench.measure import DWELL, ROOT, Command, compile_program, folded, output_of, print_table
from bench.measure import Estimate, cpu_seconds, total_through
from bench.requests import build_bookshop
from bench.service_phases import killed_at_exit, wait_until

PROGRAMS = ROOT / "tests/programs"
ROUNDS = 12
SECONDS = 2
IDLE_THREADS = 10_000
IDLE_SECONDS = 10

Load = Callable[[Command], float]


class Bench:
    """Its folder, and its copy of dwell, are within an ordinary user's reach."""

    def __init__(self, scratch: pathlib.Path) -> None:
        scratch.chmod(0o777)
        self.folder = scratch
        shutil.copytree(DWELL.parents[1], scratch / "dwell", symlinks=True)
        self.recording = scratch / "recording.dwell"
        self.record: Command = [scratch / "dwell/bin/dwell", "record", "-o", self.recording]
        self.program = compile_program(PROGRAMS / "waiting.c", scratch)
        self.ways: dict[str, Command] = {
            "switch records": self.record,
            "polling": [compile_program(PROGRAMS / "deny_perf.c", scratch), *self.record],
        }

    def start(self, command: Command) -> ordinary_user.Process:
        return ordinary_user.start(command, self.folder, subprocess.PIPE, stdin=subprocess.PIPE)

    def output_of(self, command: Command) -> str:
        return self.start(command).communicate()[0].decode()


def figure(pattern: str, text: str) -> float:
    found = re.search(pattern, text)
    if not found:
        raise RuntimeError(text)
    return float(found[1])


def split_row(bench: Bench, way: str) -> list[str]:
    errors, sums = [], []
    for _ in range(5):
        said = bench.output_of([*bench.ways[way], bench.program, "short_waits", "3000"])
        waits = folded(bench.recording, "-wait")
        long, short = total_through(waits, "long_nap"), total_through(waits, "short_nap")
        errors.append(100 * long / (long + short) - 75)
        wall = sum(folded(bench.recording, "-wall", "-tagfocus=thread=napper").values())
        sums.append(wall / figure(r"thread napper \d+ (\d+)", said))
    return [
        way,
        f"{75 + statistics.median(errors):.1f}%",
        f"{max(abs(error) for error in errors):.1f} points",
        f"{min(sums):.1%} to {max(sums):.1%}",
    ]


def serve_and_load(bench: Bench, server: Command, client: Callable[[str], float]) -> float:
    with killed_at_exit(bench.start(server)) as process:
        assert process.stdout
        first_line = process.stdout.readline().decode().strip()
        rate = client(first_line)
        process.send_signal(signal.SIGTERM)
        process.communicate()
    return rate


def bookshop_load(bench: Bench) -> Load:
    program = build_bookshop(bench.folder / "bookshop")
    library = f"LD_LIBRARY_PATH={bench.folder}/dwell/lib"

    def wrk(url: str) -> float:
        report = output_of(["wrk", "-t1", "-c16", f"-d{SECONDS}s", f"{url}/books/7"])
        return figure(r"Requests/sec: +(\S+)", report)

    return lambda record: serve_and_load(bench, ["env", library, *record, program, "0"], wrk)


def redis_load(bench: Bench) -> Load:
    socket = bench.folder / "redis.socket"
    server: Command = ["redis-server", "--port", "0", "--unixsocket", socket, "--save", ""]

    def benchmark(_: str) -> float:
        wait_until(socket.exists, lambda: "Redis did not start")
        report = output_of(["redis-benchmark", "-s", socket, "-t", "set", "-n", "200000", "--csv"])
        return figure(r'"SET","([\d.]+)"', report)

    return lambda record: serve_and_load(bench, [*record, *server], benchmark)


def switching_load(bench: Bench) -> Load:
    # On one core nothing else takes any time: between two, most of it goes to waking the other.
    pinned: Command = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    command = [*pinned, bench.program, "switching", f"{SECONDS}000"]
    return lambda record: figure(r"rounds (\d+)", bench.output_of([*record, *command]))


def cost_row(bench: Bench, name: str, load: Load, target: str) -> list[str]:
    contenders: Sequence[Command] = [[], [*bench.record, "--waits=off"], bench.record]
    rates: list[list[float]] = [[] for _ in contenders]
    for number in range(ROUNDS):
        # Each round starts with another, so that none always follows the same one.
        for turn in range(len(contenders)):
            index = (number + turn) % len(contenders)
            rates[index].append(load(contenders[index]))
    plain, without, default = rates
    to_without = Estimate(a / b for a, b in zip(default, without))
    to_plain = Estimate(a / b for a, b in zip(default, plain))
    return [name, to_without.text(), target, to_plain.text()]


def idle_row(bench: Bench, way: str) -> list[str]:
    command = [*bench.ways[way], bench.program, "idle_threads", str(IDLE_THREADS)]
    with killed_at_exit(bench.start(command)) as recorder:
        assert recorder.stdout
        while recorder.stdout.readline() not in (b"ready\n", b""):
            pass
        time.sleep(3)  # for a first look at each thread
        before = cpu_seconds(recorder.pid)
        time.sleep(IDLE_SECONDS)
        share = (cpu_seconds(recorder.pid) - before) / IDLE_SECONDS
        recorder.communicate(b"\n")
    waits = folded(bench.recording, "-wait", "-from=5s", "-to=10s")
    seen = total_through(waits, "await_work") / (IDLE_THREADS * 5e9)
    return [way, f"{share:.2%}", f"{seen:.1%}", f"{bench.recording.stat().st_size / 1024:.0f} KiB"]


def run(scratch: pathlib.Path) -> None:
    bench = Bench(scratch)
    print_table(
        "Waits of 300 µs and 100 µs in turn, for 3 s (target: 75%, within 5 points)",
        ["", "share of the longer", "worst of 5 runs", "`wall`, of the thread's lifetime"],
        [split_row(bench, way) for way in bench.ways],
    )
    print_table(
        f"{IDLE_THREADS:,} idle threads (target: 2% of a core)",
        ["", "the recorder's CPU time", "their time with its stack", "file"],
        [idle_row(bench, way) for way in bench.ways],
    )
    print_table(
        "Throughput with default options",
        ["", "to `--waits=off`", "target", "to no recording"],
        [
            cost_row(bench, "the bookshop under wrk", bookshop_load(bench), "0.98x"),
            cost_row(bench, "Redis under redis-benchmark", redis_load(bench), "0.98x"),
            cost_row(bench, "two threads that only switch", switching_load(bench), "0.95x"),
        ],
    )
