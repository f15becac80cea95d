"""Heap recording, beside heaptrack and jemalloc's profiler."""

import math
import pathlib

from bench.measure import (
    DWELL,
    LIBRARIES,
    ROOT,
    WORKLOADS,
    Command,
    Race,
    SideBySide,
    compile_program,
    folded,
    output_of,
    print_table,
    total_through,
)
from bench.record import SQLITE

ROUNDS = 6
PERIOD = 512 * 1024


def compare(title: str, target: str, program: Command, scratch: pathlib.Path) -> list[str]:
    jemalloc = ["env", f"LD_PRELOAD={LIBRARIES}/libjemalloc.so.2"]
    record: Command = [DWELL, "record", "--heap", "-o"]
    runs = SideBySide(
        {
            "heap": ([*record, scratch / "heap.dwell", "--cpu=off", "--", *program], program),
            "both": ([*record, scratch / "both.dwell", "--", *program], program),
            "profiler": ([*jemalloc, "MALLOC_CONF=prof:true", *program], [*jemalloc, *program]),
        },
        ROUNDS,
    )
    slow = Race(
        {"plain": program, "heaptrack": ["heaptrack", "-o", scratch / "trace", *program]}, 1
    )
    plain, heaptrack = (costs[0].cpu_seconds for costs in slow.costs.values())
    return [
        f"{title} ({runs.baseline_seconds('heap'):.2f} s plain)",
        target,
        runs.ratio("heap").text(),
        runs.ratio("both").text(),
        runs.ratio("profiler").text(),
        f"{heaptrack / plain:.1f}x",
    ]


def check_estimates(scratch: pathlib.Path) -> None:
    program = compile_program(ROOT / "tests/programs/heap_mixed.c", scratch)
    file = scratch / "mixed.dwell"
    truth = output_of([DWELL, "record", "--heap", "-o", file, "--", program])
    rows = []
    for site, count, size in (line.split() for line in truth.splitlines()):
        chance = -math.expm1(-(int(size) + 1) / PERIOD)
        total = int(count) * int(size)
        error = total * math.sqrt((1 - chance) / (chance * int(count)))
        estimate = total_through(folded(file, "-alloc_space", f"-tagfocus=bytes={size}b"), site)
        rows.append(
            [
                f"{count} blocks of {size} bytes",
                f"{estimate / total:.1%}",
                f"{abs(estimate - total) / max(error, 1):.1f}",
                "3",
            ]
        )
    print_table(
        "Estimates of bytes allocated at one call site",
        ["", "of the true total", "standard errors off", "target"],
        rows,
    )


def run(scratch: pathlib.Path) -> None:
    print_table(
        "CPU time with `--heap`",
        [
            "",
            "target",
            "dwell, heap alone",
            "with CPU samples too",
            "jemalloc's profiler, against jemalloc",
            "heaptrack",
        ],
        [
            compare("Lua, allocating", "1.10x", ["lua5.4", WORKLOADS / "allocate.lua"], scratch),
            compare(
                "C++, four threads",
                "1.04x; 1.08x",
                [compile_program(WORKLOADS / "containers.cpp", scratch)],
                scratch,
            ),
            compare("sqlite3", "1.03x", SQLITE, scratch),
        ],
    )
    check_estimates(scratch)
