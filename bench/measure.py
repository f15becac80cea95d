"""Times commands against each other, and prints the results."""

import os
import pathlib
import statistics
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

ROOT = pathlib.Path(__file__).resolve().parents[1]
WORKLOADS = ROOT / "bench/workloads"
PROFILES = ROOT.parent / "shared/profiles"
DWELL = pathlib.Path(os.environ["DWELL_PREFIX"]) / "bin/dwell"
LIBRARIES = pathlib.Path("/usr/lib/x86_64-linux-gnu")
GO = ["env", "CGO_ENABLED=0", "GO111MODULE=off", os.environ["DWELL_GO"]]

Command = Sequence[str | pathlib.Path]


@dataclass
class Cost:
    seconds: float
    peak_bytes: float


def output_of(command: Command) -> str:
    return subprocess.run(
        command, check=True, capture_output=True, text=True, errors="replace"
    ).stdout


def cost_of(command: Command) -> Cost:
    # A child of this process would start with Python's own peak memory as its high-water mark.
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.perf_counter()
        subprocess.run(
            ["/usr/bin/time", "-f", "%M", "-o", peak.name, *command],
            check=True,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        return Cost(time.perf_counter() - start, int(peak.read()) * 1024)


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

    def ratio(self, name: str, to: str) -> float:
        """The median, over the rounds, of one's wall time divided by the other's."""
        return statistics.median(
            a.seconds / b.seconds for a, b in zip(self.costs[name], self.costs[to])
        )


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
