"""How often `dwell diff` raises a false alarm, and how often it catches a planted regression."""

import json
import pathlib
import statistics
from typing import Any

from bench.measure import (
    DWELL,
    LIBRARIES,
    WORKLOADS,
    compile_program,
    folded,
    output_of,
    print_table,
)

PAIRS = 100
RATE = 10000
FUNCTION = "checksum"

Rows = list[dict[str, Any]]


def record(program: pathlib.Path, rounds: int, file: pathlib.Path) -> pathlib.Path:
    output_of(
        [DWELL, "record", f"--cpu={RATE}", "--waits=off", "-o", file, "--", program, str(rounds)]
    )
    return file


def share_of_function(file: pathlib.Path) -> float:
    stacks = folded(file)
    return sum(ns for stack, ns in stacks.items() if stack.endswith(FUNCTION)) / sum(
        stacks.values()
    )


def compare(before: pathlib.Path, after: pathlib.Path) -> Rows:
    return list(map(json.loads, output_of([DWELL, "diff", "--json", before, after]).splitlines()))


def run(scratch: pathlib.Path) -> None:
    program = compile_program(
        WORKLOADS / "regression.c", scratch, str(LIBRARIES / "libsqlite3.a"), "-lm"
    )
    share = statistics.median(
        share_of_function(record(program, 150, scratch / "trial.dwell")) for _ in range(5)
    )
    rounds = 5 * round(150 * (1 - share) / share / 9 / 5)  # which make it a tenth

    # Each plain run is compared with the next plain one, and with the regression between them.
    plain = [record(program, rounds, scratch / "plain-0.dwell")]
    alike, worse = [], []
    for number in range(1, PAIRS + 1):
        worse.append(
            compare(plain[-1], record(program, rounds * 6 // 5, scratch / f"worse-{number}.dwell"))
        )
        plain.append(record(program, rounds, scratch / f"plain-{number}.dwell"))
        alike.append(compare(*plain[-2:]))

    alarms = sum(any(row["verdict"] == "more" for row in rows) for rows in alike)
    caught = sum(
        any((row["function"], row["verdict"]) == (FUNCTION, "more") for row in rows)
        for rows in worse
    )
    share = statistics.median(map(share_of_function, plain))
    machines = [rows[0]["machine"] for rows in alike]
    seconds = statistics.median(sum(row["before"] for row in rows) for rows in alike) / 1e9
    print_table(
        f"{PAIRS} pairs of single runs, of {seconds:.1f} s at {RATE} Hz, on a machine whose speed "
        f"differed by {min(machines):.2f}x to {max(machines):.2f}x",
        ["", "pairs", "target"],
        [
            ["the same binary: any function has `more`", str(alarms), "at most 5"],
            [
                f"20% more in a function with {share:.1%} of the time: it has `more`",
                str(caught),
                "at least 95",
            ],
        ],
    )
