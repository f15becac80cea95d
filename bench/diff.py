"""How often `dwell diff` raises a false alarm, and how often it catches a planted regression."""

import json
import os
import pathlib
import statistics
import subprocess
import sys
from typing import Any

from bench.measure import (
    DWELL,
    LIBRARIES,
    WORKLOADS,
    Command,
    compile_program,
    folded,
    output_of,
    print_table,
)

PAIRS = 100
RATE = 10000
FUNCTION = "checksum"

Files = list[pathlib.Path]
Rows = list[dict[str, Any]]


def record(program: pathlib.Path, rounds: dict[pathlib.Path, int]) -> None:
    """At once and on one core, as the guide advises."""
    options = f"--cpu={RATE}", "--waits=off"
    pinned: Command = ["taskset", "-c", str(min(os.sched_getaffinity(0))), program]
    recorders = [
        subprocess.Popen(
            [DWELL, "record", *options, "-o", file, "--", *pinned, str(count)],
            stderr=subprocess.DEVNULL,
        )
        for file, count in rounds.items()
    ]
    if any([recorder.wait() for recorder in recorders]):
        sys.exit("bench: a recording failed")


def share_of_function(file: pathlib.Path) -> float:
    stacks = folded(file)
    return sum(ns for stack, ns in stacks.items() if stack.endswith(FUNCTION)) / sum(
        stacks.values()
    )


def compare(before: pathlib.Path, after: pathlib.Path) -> Rows:
    return list(map(json.loads, output_of([DWELL, "diff", "--json", before, after]).splitlines()))


def print_rates(plain: Files, again: Files, worse: Files) -> None:
    def count(befores: Files, afters: Files, function: str | None) -> str:
        return str(
            sum(
                any(
                    row["verdict"] == "more" and function in (None, row["function"])
                    for row in compare(*pair)
                )
                for pair in zip(befores, afters, strict=True)
            )
        )

    share = statistics.median(map(share_of_function, plain))
    growth = statistics.median(
        cost_of_function(b) / cost_of_function(a) for a, b in zip(plain, worse)
    )
    seconds = statistics.median(sum(folded(file).values()) for file in plain) / 1e9
    print_table(
        f"{len(plain)} pairs of single runs, each of {seconds:.1f} s at {RATE} Hz",
        ["", "run side by side", "run seconds apart", "target"],
        [
            [
                "the same binary: some function has `more`",
                count(plain, again, None),
                count(plain, again[1:] + again[:1], None),
                "at most 5",
            ],
            [
                f"{growth - 1:.0%} more in a function with {share:.1%} of the time: it has `more`",
                count(plain, worse, FUNCTION),
                count(plain, worse[1:] + worse[:1], FUNCTION),
                "at least 95",
            ],
        ],
    )


def cost_of_function(file: pathlib.Path) -> float:
    """As a multiple of the rest of the program."""
    share = share_of_function(file)
    return share / (1 - share)


def calibrate(program: pathlib.Path, scratch: pathlib.Path) -> tuple[int, int]:
    """The rounds that make the function a tenth of the time, and those that make it 20% more."""
    costs = []
    for _ in range(3):
        trials = {scratch / f"trial-{rounds}.dwell": rounds for rounds in (50, 100, 150)}
        record(program, trials)
        costs += [(rounds, cost_of_function(file)) for file, rounds in trials.items()]
    slope, fixed = statistics.linear_regression(*zip(*costs))
    return round((1 / 9 - fixed) / slope), round((1.2 / 9 - fixed) / slope)


def run(scratch: pathlib.Path) -> None:
    program = compile_program(
        WORKLOADS / "regression.c", scratch, str(LIBRARIES / "libsqlite3.a"), "-lm"
    )
    tenth, more = calibrate(program, scratch)
    plain, again, worse = (
        [scratch / f"{name}-{number}.dwell" for number in range(PAIRS)]
        for name in ("plain", "again", "worse")
    )
    for number in range(PAIRS):
        record(program, {plain[number]: tenth, again[number]: tenth, worse[number]: more})
    print_rates(plain, again, worse)
