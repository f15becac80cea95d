"""What a traced Go call costs beside Delve, how much is hooked, and how long attaching pauses."""

import json
import os
import pathlib
import re
import signal
import statistics
import subprocess
import sys
import time

from bench.calls import DEEP, dwell_trace, expect_steps
from bench.measure import (
    DWELL,
    GO,
    build_go,
    LIBRARIES,
    WORKLOADS,
    Command,
    compile_program,
    output_of,
    print_table,
)

ROUNDS = 5
RECORDED_CALLS = 10_000_000
UNRECORDED_CALLS = 200_000_000
DELVE_CALLS = 500
COUNTER_READS = 2_000_000
ATTACHES = 9
LOOP = r"main\.makeCalls"


def first_figure(command: Command) -> float:
    return float(output_of(command).split()[0])


def with_dwell(program: pathlib.Path, depth: int) -> float:
    file, in_range = program.with_suffix(".dwell"), depth > 1
    calls = RECORDED_CALLS if in_range else UNRECORDED_CALLS
    nanoseconds = first_figure([*dwell_trace(file, LOOP, depth), program, str(calls)])
    rows = map(json.loads, output_of([DWELL, "calls", "--summary", "--json", file]).splitlines())
    steps = sum(row["count"] for row in rows if row["function"] == "main.step")
    expect_steps("dwell", steps, calls * in_range)
    return nanoseconds


def with_delve(program: pathlib.Path) -> float:
    delve: Command = [os.environ["DWELL_DLV"], "trace", "--follow-calls", "2", "--exec", program]
    result = subprocess.run(
        [*delve, "main.makeCalls", "--", str(DELVE_CALLS)],
        env={"HOME": str(program.parent)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=True,
    )
    expect_steps("Delve", result.stderr.count("main.step("), DELVE_CALLS)
    return float(result.stdout.split()[0])


def measure_calls(scratch: pathlib.Path) -> None:
    program, regions = build_go(WORKLOADS / "gosteps", scratch), build_go(
        WORKLOADS / "goregions", scratch
    )
    counter: Command = [regions, f"-spans={COUNTER_READS}", "-o", os.devnull]
    rounds = []
    for _ in range(ROUNDS):
        untraced = first_figure([program, str(UNRECORDED_CALLS)])
        added = [with_dwell(program, depth) - untraced for depth in (DEEP, 1)]
        rounds.append([first_figure(counter), *added])
    rdtsc, recorded, below = (float(statistics.median(each)) for each in zip(*rounds))
    print_table(
        f"What tracing adds to one Go call, where two rdtsc take {rdtsc:.1f} ns",
        ["", "dwell", "Delve", "target"],
        [
            [
                "recorded, none lost",
                f"{recorded:.1f} ns, {recorded / rdtsc:.2f}x two rdtsc",
                f"{with_delve(program) / 1e6:.2f} ms",
                "2.5x",
            ],
            ["hooked, below the depth", f"{below:.1f} ns", "", ""],
        ],
    )


def hooked_share(command: Command, file: pathlib.Path) -> list[str]:
    said = subprocess.run(
        [*dwell_trace(file, r"main\.main", 2), *command],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    figures = re.search(r"hooked (\d+) function.*; (\d+) could not", said)
    if not figures:
        sys.exit(f"bench: dwell did not say what it hooked: {said}")
    hooked, unhooked = map(int, figures.groups())
    return [f"{hooked:,}", f"{unhooked:,}", f"{hooked / (hooked + unhooked):.2%}"]


def measure_coverage(scratch: pathlib.Path, server: pathlib.Path) -> None:
    tests = scratch / "json.test"
    output_of([*GO, "test", "-c", "-vet=off", "-o", tests, "encoding/json"])
    commands: dict[str, Command] = {
        "the tests of encoding/json": [tests, "-test.list=none"],
        "a net/http server": [server],
        "go": [os.environ["DWELL_GO"], "version"],
    }
    file = scratch / "hooked.dwell"
    print_table(
        "Functions outside Go's runtime",
        ["", "hooked", "not hooked", "share", "target"],
        [[name, *hooked_share(command, file), "99%"] for name, command in commands.items()],
    )


def largest_gap_ms(process: "subprocess.Popen[str]") -> float:
    """Since it was last asked."""
    assert process.stdin and process.stdout
    print(file=process.stdin, flush=True)
    return int(process.stdout.readline()) / 1e6


def gaps_of_one_attach(command: Command, root: str, file: pathlib.Path) -> list[float]:
    """With dwell away, at its attach, and at its detach."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        assert process.stdout and process.stdout.readline()
        largest_gap_ms(process)
        time.sleep(0.2)
        gaps = [largest_gap_ms(process)]
        trace = [*dwell_trace(file, root, DEEP)[:-1], "-p", str(process.pid)]
        with subprocess.Popen(trace, stderr=pipe, text=True) as tracer:
            assert tracer.stderr
            if not any("attached to process" in line for line in tracer.stderr):
                sys.exit("bench: dwell did not attach")
            time.sleep(0.05)
            gaps.append(largest_gap_ms(process))
            tracer.send_signal(signal.SIGINT)
            tracer.communicate()
        time.sleep(0.05)
        return [*gaps, largest_gap_ms(process)]


def measure_pauses(scratch: pathlib.Path, server: pathlib.Path) -> None:
    sqlite = ["-Wl,--whole-archive", str(LIBRARIES / "libsqlite3.a"), "-Wl,--no-whole-archive"]
    native = compile_program(WORKLOADS / "clock_gaps.c", scratch, *sqlite, "-lm")
    programs: dict[str, tuple[Command, str]] = {
        "C, with all of SQLite": ([native], "sqlite3_exec"),
        "a net/http server": ([server, "-gaps"], r"main\.describe"),
    }
    rows = []
    for name, (command, root) in programs.items():
        file = scratch / "attached.dwell"
        trials = [gaps_of_one_attach(command, root, file) for _ in range(ATTACHES)]
        figures = [f"{statistics.median(gaps):.1f} ms ({max(gaps):.1f})" for gaps in zip(*trials)]
        rows.append([name, *figures, "50 ms"])
    print_table(
        f"The largest gap in a spinning thread's clock: the median (and worst) of {ATTACHES}",
        ["", "without dwell", "attaching", "detaching", "target"],
        rows,
    )


def run(scratch: pathlib.Path) -> None:
    server = build_go(WORKLOADS / "gohttp", scratch)
    measure_calls(scratch)
    measure_coverage(scratch, server)
    measure_pauses(scratch, server)
