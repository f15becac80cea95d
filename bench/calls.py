"""What a traced call costs, and how long hooking takes, beside uftrace."""

import json
import pathlib
import shutil
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from bench.measure import (
    DWELL,
    LIBRARIES,
    WORKLOADS,
    Command,
    Estimate,
    Race,
    compile_program,
    output_of,
    print_table,
)

ROUNDS = 9
HOOKING_ROUNDS = 9
RECORDED_CALLS = 3_000_000
UNRECORDED_CALLS = 200_000_000
DEEP = 100
ABOVE_STEP = 3  # main, time_calls and make_calls


@dataclass
class Trial:
    """Of one call: nanoseconds by the wall and on the CPU, and bytes on disk."""

    wall: float
    cpu: float
    disk_bytes: float = 0


def time_loop(command: Command, calls: int) -> Trial:
    return Trial(*map(float, output_of([*command, str(calls)]).split()))


def expect_steps(tool: str, recorded: int, expected: int) -> None:
    if recorded != expected:
        sys.exit(f"bench: {tool} recorded {recorded} calls of step, not {expected}")


def dwell_trace(file: pathlib.Path, root: str, depth: int) -> Command:
    return [DWELL, "trace", "--follow-calls", str(depth), "-o", file, f"^{root}$", "--"]


def uftrace_record(folder: pathlib.Path, *options: str) -> Command:
    return ["uftrace", "record", "-d", folder, "-P", ".", *options]


def with_dwell(program: pathlib.Path, root: str, depth: int, in_range: bool) -> Trial:
    file = program.with_suffix(".dwell")
    calls = RECORDED_CALLS if in_range else UNRECORDED_CALLS
    trial = time_loop([*dwell_trace(file, root, depth), program], calls)
    rows = map(json.loads, output_of([DWELL, "calls", "--summary", "--json", file]).splitlines())
    steps = sum(row["count"] for row in rows if row["function"] == "step")
    # The one call from elsewhere is always in range, which shows that step was hooked.
    expect_steps("dwell", steps, 1 + calls * in_range)
    trial.disk_bytes = file.stat().st_size / calls
    return trial


def with_uftrace(program: pathlib.Path, options: Sequence[str], in_range: bool) -> Trial:
    folder = program.with_suffix(".uftrace")
    trial = time_loop([*uftrace_record(folder, *options), program], RECORDED_CALLS)
    report = output_of(["uftrace", "report", "-d", folder, "--no-pager", "-f", "call"])
    rows = map(str.split, report.splitlines())
    steps = sum(int(row[0]) for row in rows if row[1:] == ["step"])
    expect_steps("uftrace", steps, 1 + RECORDED_CALLS * in_range)
    trial.disk_bytes = sum(file.stat().st_size for file in folder.iterdir()) / RECORDED_CALLS
    shutil.rmtree(folder)
    return trial


def added_costs(
    program: pathlib.Path, contenders: Mapping[str, Callable[[], Trial]]
) -> dict[str, list[Trial]]:
    """Each round's, less the untraced loop. Taking turns lets drift touch them all alike."""
    trials: dict[str, list[Trial]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        untraced = time_loop([program], UNRECORDED_CALLS)
        for name, contender in contenders.items():
            trial = contender()
            trial.wall -= untraced.wall
            trial.cpu -= untraced.cpu
            trials[name].append(trial)
    return trials


def measure_calls(scratch: pathlib.Path) -> None:
    program = compile_program(WORKLOADS / "call_loop.c", scratch)
    dwell, uftrace = partial(with_dwell, program), partial(with_uftrace, program)
    costs = added_costs(
        program,
        {
            "dwell recorded": partial(dwell, "main", DEEP, True),
            "uftrace recorded": partial(uftrace, [], True),
            "dwell outside any root": partial(dwell, "elsewhere", DEEP, False),
            "uftrace outside any root": partial(uftrace, ["-F", "elsewhere"], False),
            "dwell below the depth": partial(dwell, "main", ABOVE_STEP, False),
            "uftrace below the depth": partial(uftrace, ["-D", str(ABOVE_STEP)], False),
        },
    )

    def medians(case: str, field: str) -> list[float]:
        return [
            statistics.median(getattr(trial, field) for trial in costs[f"{tool} {case}"])
            for tool in ("dwell", "uftrace")
        ]

    rows = []
    pairs = list(zip(costs["dwell recorded"], costs["uftrace recorded"]))
    for title, clock in [("wall time", "wall"), ("the thread's CPU time", "cpu")]:
        speed = Estimate(getattr(theirs, clock) / getattr(ours, clock) for ours, theirs in pairs)
        figures = [f"{ns:.1f} ns" for ns in medians("recorded", clock)]
        rows.append([f"recorded, none lost: {title}", *figures, speed.text(1), "5x"])
    for place in ("outside any root", "below the depth"):
        figures = [f"{ns:.1f} ns" for ns in medians(place, "wall")]
        rows.append([f"hooked, {place}", *figures, "", "2 ns"])
    figures = [f"{count:.2f}" for count in medians("recorded", "disk_bytes")]
    rows.append(["bytes on disk", *figures, "", "4"])
    heading = ["", "dwell", "uftrace", "faster by", "target"]
    print_table("What tracing adds to one call", heading, rows)


def measure_hooking(scratch: pathlib.Path) -> None:
    archive = str(LIBRARIES / "libsqlite3.a")
    host = compile_program(WORKLOADS / "sqlite_host.c", scratch, archive, "-lm")
    race = Race(
        {
            "untraced": [host],
            "dwell": [*dwell_trace(scratch / "hooked.dwell", "main", DEEP), host],
            "uftrace": [*uftrace_record(scratch / "hooked.uftrace"), host],
        },
        HOOKING_ROUNDS,
    )
    added = [race.seconds(tool) - race.seconds("untraced") for tool in ("dwell", "uftrace")]
    print_table(
        "What tracing adds to a command that does nothing",
        ["", "dwell", "uftrace", "target"],
        [["all of SQLite hooked", *(f"{seconds * 1e3:.0f} ms" for seconds in added), "100 ms"]],
    )


def run(scratch: pathlib.Path) -> None:
    measure_calls(scratch)
    measure_hooking(scratch)
