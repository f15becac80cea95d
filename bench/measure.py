"""Times commands against each other, and prints the results."""

import concurrent.futures
import math
import os
import pathlib
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

ROOT = pathlib.Path(__file__).resolve().parents[1]
WORKLOADS = ROOT / "bench/workloads"
PROFILES = ROOT.parent / "shared/profiles"
DWELL = pathlib.Path(os.environ["DWELL_PREFIX"]) / "bin/dwell"
LIBRARIES = pathlib.Path("/usr/lib/x86_64-linux-gnu")
GO = ["env", "CGO_ENABLED=0", "GO111MODULE=off", os.environ["DWELL_GO"]]
PERF_RECORD = ["perf", "record", "-qNB", "--no-bpf-event", "-e", "cpu-clock", "-F", "1000"]
BUSY_CORES = 2

Command = Sequence[str | pathlib.Path]


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float  # of the command and all that it started
    peak_bytes: float


class Estimate:
    """A median, and an interval that has the true one 19 times in 20, whatever the distribution."""

    def __init__(self, values: Iterable[float]) -> None:
        ordered = sorted(values)
        count, outside = len(ordered), 0
        while sum(math.comb(count, below) for below in range(outside + 2)) <= 0.025 * 2**count:
            outside += 1
        self.median = statistics.median(ordered)
        self.low, self.high = ordered[outside], ordered[-1 - outside]

    def text(self, digits: int = 3, unit: str = "x") -> str:
        return f"{self.median:.{digits}f}{unit} ({self.low:.{digits}f} to {self.high:.{digits}f})"


def cpu_seconds(pid: int) -> float:
    """Of a running process, with its threads that have ended."""
    return time.clock_gettime(~pid << 3 | 2)  # the clock that clock_getcpuclockid gives


def on_core(index: int) -> list[str]:
    cores = sorted(os.sched_getaffinity(0))
    return ["taskset", "--cpu-list", str(cores[index % len(cores)])]


def output_of(command: Command) -> str:
    return subprocess.run(
        command, check=True, capture_output=True, text=True, errors="replace"
    ).stdout


def cost_of(command: Command) -> Cost:
    # A child of this process would start with Python's own peak memory as its high-water mark.
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.perf_counter()
        with subprocess.Popen(
            ["/usr/bin/time", "-f", "%M", "-o", peak.name, *command],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
        return Cost(seconds, usage.ru_utime + usage.ru_stime, int(peak.read()) * 1024)


class Race:
    """Runs the commands in turn, round after round, so that drift touches them all alike."""

    def __init__(self, commands: Mapping[str, Command], rounds: int) -> None:
        self.costs: dict[str, list[Cost]] = {name: [] for name in commands}
        for _ in range(rounds):
            for name, command in commands.items():
                self.costs[name].append(cost_of(command))

    def seconds(self, name: str) -> float:
        return statistics.median(cost.seconds for cost in self.costs[name])

    def peak_bytes(self, name: str) -> float:
        return statistics.median(cost.peak_bytes for cost in self.costs[name])

    def ratio(self, name: str, to: str) -> Estimate:
        """Of one's wall time to the other's."""
        return Estimate(a.seconds / b.seconds for a, b in zip(self.costs[name], self.costs[to]))

    def added_ms(self, name: str, to: str, clock: str = "seconds") -> Estimate:
        return Estimate(
            1000 * (getattr(a, clock) - getattr(b, clock))
            for a, b in zip(self.costs[name], self.costs[to])
        )


class SideBySide:
    """
    Runs each command beside its baseline, on one core. A shared machine's speed drifts within a
    second, but the two take turns every few milliseconds, so their CPU times can be compared. Each
    lasts twice as long, so what a tool spends for each second of wall time counts twice.
    """

    def __init__(self, pairs: Mapping[str, tuple[Command, Command]], rounds: int) -> None:
        self.costs: dict[str, list[list[Cost]]] = {name: [] for name in pairs}
        names = list(pairs)

        def run_on(core: int) -> None:
            with concurrent.futures.ThreadPoolExecutor(2) as both:
                for name in names[core::BUSY_CORES] * rounds:
                    placed = [[*on_core(core), *command] for command in pairs[name]]
                    self.costs[name].append(list(both.map(cost_of, placed)))

        with concurrent.futures.ThreadPoolExecutor(BUSY_CORES) as cores:
            list(cores.map(run_on, range(BUSY_CORES)))

    def baseline_seconds(self, name: str) -> float:
        return statistics.median(baseline.cpu_seconds for _, baseline in self.costs[name])

    def ratio(self, name: str) -> Estimate:
        return Estimate(ours.cpu_seconds / plain.cpu_seconds for ours, plain in self.costs[name])


def compile_program(source: pathlib.Path, scratch: pathlib.Path, *flags: str) -> pathlib.Path:
    compiler = "g++" if source.suffix == ".cpp" else "gcc"
    binary = scratch / source.stem
    output_of([compiler, "-O2", "-g", "-D_GNU_SOURCE", "-pthread", "-o", binary, source, *flags])
    return binary


def build_go(source: pathlib.Path, scratch: pathlib.Path) -> pathlib.Path:
    output_of([*GO, "build", "-C", source, "-o", scratch / source.name])
    return scratch / source.name


def build_pprof(scratch: pathlib.Path) -> pathlib.Path:
    output_of([*GO, "build", "-o", scratch / "pprof", "cmd/pprof"])
    return scratch / "pprof"


def folded(recording: pathlib.Path, *options: str) -> dict[str, int]:
    lines = output_of([DWELL, "pprof", "-folded", *options, recording]).splitlines()
    return {stack: int(value) for stack, value in (line.rsplit(" ", 1) for line in lines)}


def total_through(stacks: Mapping[str, int], frame: str) -> int:
    return sum(value for stack, value in stacks.items() if frame in stack.split(";"))


def size(count: float) -> str:
    return f"{count / 2**20:.1f} MiB" if count >= 2**20 else f"{count / 2**10:.0f} KiB"


def print_table(title: str, heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(f"\n### {title}\n")
    for row in [heading, ["---"] * len(heading), *rows]:
        print("| " + " | ".join(row) + " |", flush=True)
