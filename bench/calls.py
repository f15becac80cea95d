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
    Race,
    compile_program,
    output_of,
    print_table,
)

ROUNDS = 5
HOOKING_ROUNDS = 9
RECORDED_CALLS = 20_000_000
UNRECORDED_CALLS = 200_000_000
UFTRACE_CALLS = 3_000_000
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
    trial = time_loop([*uftrace_record(folder, *options), program], UFTRACE_CALLS)
    report = output_of(["uftrace", "report", "-d", folder, "--no-pager", "-f", "call"])
    rows = map(str.split, report.splitlines())
    steps = sum(int(row[0]) for row in rows if row[1:] == ["step"])
    expect_steps("uftrace", steps, 1 + UFTRACE_CALLS * in_range)
    trial.disk_bytes = sum(file.stat().st_size for file in folder.iterdir()) / UFTRACE_CALLS
    shutil.rmtree(folder)
    return trial


def added_costs(
    program: pathlib.Path, contenders: Mapping[str, Callable[[], Trial]]
) -> dict[str, Trial]:
    """Each one's median, less the untraced loop. Taking turns lets drift touch them all alike."""
    trials: dict[str, list[Trial]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        untraced = time_loop([program], UNRECORDED_CALLS)
        for name, contender in contenders.items():
            trial = contender()
            trial.wall -= untraced.wall
            trial.cpu -= untraced.cpu
            trials[name].append(trial)
    return {
        name: Trial(
            statistics.median(trial.wall for trial in each),
            statistics.median(trial.cpu for trial in each),
            statistics.median(trial.disk_bytes for trial in each),
        )
        for name, each in trials.items()
    }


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
    rows = []
    ours, theirs = costs["dwell recorded"], costs["uftrace recorded"]
    for clock, our_ns, their_ns in [
        ("wall", ours.wall, theirs.wall),
        ("CPU", ours.cpu, theirs.cpu),
    ]:
        figures = [f"{our_ns:.1f} ns, {their_ns / our_ns:.1f}x faster", f"{their_ns:.1f} ns"]
        rows.append([f"recorded, none lost: {clock} time", *figures, "4x faster"])
    for place in ("outside any root", "below the depth"):
        figures = [f"{costs[f'{tool} {place}'].wall:.1f} ns" for tool in ("dwell", "uftrace")]
        rows.append([f"hooked, {place}", *figures, "2 ns"])
    rows.append(["bytes on disk", f"{ours.disk_bytes:.2f}", f"{theirs.disk_bytes:.2f}", "4"])
    print_table("What tracing adds to one call", ["", "dwell", "uftrace", "target"], rows)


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
