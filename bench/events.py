"""What a span costs, beside LTTng-UST and Go's runtime/trace, and how fast events are read."""

import json
import pathlib
import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from bench import lttng
from bench.measure import (
    DWELL,
    GO,
    WORKLOADS,
    Command,
    Estimate,
    Race,
    compile_program,
    output_of,
    print_table,
    size,
)

ROUNDS = 9
SPANS = 2_000_000
REQUESTS = 200_000
SPANS_OF_FLOOR = 11  # a request and its ten spans read the clock twice each
READ_EVENTS = (10_000_000, 100_000_000)
READ_ROUNDS = 3
WAIT = "--on-full=wait"
TOTAL = "--order=total"


@dataclass
class Loop:
    """Nanoseconds a turn: of the slowest thread by the wall, and of the mean thread on a CPU."""

    wall: float
    cpu: float


@dataclass
class Trial:
    rdtsc: Loop
    span: Loop
    events_kept: int = 0
    events_lost: int = 0
    disk_bytes: int = 0


@dataclass
class Contender:
    name: str
    trial: Callable[[int], Trial]
    target: str = ""
    bytes_target: str = ""
    threads: int = 1


def parse_loops(output: str) -> tuple[Loop, Loop]:
    rdtsc, span = (Loop(*map(float, line.split())) for line in output.splitlines())
    return rdtsc, span


def unrecorded(program: pathlib.Path, threads: int) -> Trial:
    return Trial(*parse_loops(output_of([program, str(threads), str(SPANS)])))


def record(
    program: pathlib.Path, file: pathlib.Path, options: Sequence[str], spans: int, threads: int
) -> Trial:
    recorder: Command = [DWELL, "record", *options, "-o", file, "--"]
    output = output_of([*recorder, program, str(threads), str(spans)])
    check = json.loads(output_of([DWELL, "check", "--json", file]))
    made = 2 * spans * threads
    accounted_for = check["complete"] and check["events"] + check["lost"] >= made
    if not accounted_for or (WAIT in options and check["lost"]):
        sys.exit(f"bench: {made} events were made with {' '.join(options)}, but check says {check}")
    return Trial(*parse_loops(output), check["events"], check["lost"], file.stat().st_size)


def record_with_lttng(daemon: lttng.Daemon, program: pathlib.Path, threads: int) -> Trial:
    trace = daemon.record(program, [str(threads), str(SPANS)])
    if trace.lost:
        sys.exit(f"bench: LTTng lost {trace.lost} events")
    return Trial(*parse_loops(trace.output), 2 * SPANS * threads, 0, trace.disk_bytes)


def record_with_go(program: pathlib.Path, file: pathlib.Path, threads: int) -> Trial:
    output = output_of([program, f"-threads={threads}", f"-spans={SPANS}", "-o", file])
    return Trial(*parse_loops(output), 2 * SPANS * threads, 0, file.stat().st_size)


def summarise(contender: Contender, trials: Sequence[Trial]) -> list[str]:
    def median(figure: Callable[[Trial], float]) -> float:
        return statistics.median(map(figure, trials))

    kept = sum(trial.events_kept for trial in trials)
    lost = sum(trial.events_lost for trial in trials)
    return [
        contender.name,
        str(contender.threads),
        f"{median(lambda trial: trial.rdtsc.wall):.1f} ns",
        f"{median(lambda trial: trial.span.wall):.1f} ns",
        f"{median(lambda trial: trial.span.cpu):.1f} ns",
        Estimate(trial.span.cpu / trial.rdtsc.cpu for trial in trials).text(2),
        contender.target,
        f"{lost / (kept + lost):.2%}" if lost else "0",
        f"{sum(trial.disk_bytes for trial in trials) / kept:.2f}" if kept else "",
        contender.bytes_target,
    ]


def compare(contenders: Sequence[Contender]) -> None:
    # Taking turns lets drift touch them all alike.
    rounds = [[each.trial(each.threads) for each in contenders] for _ in range(ROUNDS)]
    print_table(
        "One empty span",
        [
            "",
            "threads",
            "two `rdtsc`",
            "wall time",
            "the thread's CPU time",
            "to `rdtsc`",
            "target",
            "events lost",
            "bytes an event",
            "target",
        ],
        [summarise(each, trials) for each, trials in zip(contenders, zip(*rounds))],
    )


def measure_writing(program: pathlib.Path, scratch: pathlib.Path) -> None:
    tracepoints = compile_program(
        WORKLOADS / "lttng_spans.c", scratch, f"-I{WORKLOADS}", "-llttng-ust", "-ldl"
    )
    regions = scratch / "goregions"
    output_of([*GO, "build", "-C", WORKLOADS / "goregions", "-o", regions])
    dwell = partial(record, program, scratch / "spans.dwell")
    with lttng.running_daemon() as daemon:
        recorders = [
            Contender("dwell", partial(dwell, [], SPANS), "1.2x", "2"),
            Contender("dwell, `--order=total`", partial(dwell, [WAIT, TOTAL], SPANS)),
            Contender("LTTng-UST", partial(record_with_lttng, daemon, tracepoints)),
            Contender("Go's runtime/trace", partial(record_with_go, regions, scratch / "go.trace")),
        ]
        compare(
            [Contender("dwell, unrecorded", partial(unrecorded, program), "0.1x")]
            + [replace(each, threads=threads) for each in recorders for threads in (1, 2)]
        )


def measure_requests(scratch: pathlib.Path) -> None:
    program = build_spans(scratch, "dwell_requests.c")
    file = scratch / "requests.dwell"
    rounds = [
        (
            Trial(*parse_loops(output_of([program, "1", str(REQUESTS)]))),
            record(program, file, [WAIT], REQUESTS, 1),
        )
        for _ in range(ROUNDS)
    ]
    print_table(
        "A request of ten spans, each with the same SQL note",
        ["", "the thread's CPU time", "to 22 `rdtsc`", "target"],
        [
            [
                name,
                f"{statistics.median(trial.span.cpu for trial in trials):.0f} ns",
                Estimate(t.span.cpu / t.rdtsc.cpu / SPANS_OF_FLOOR for t in trials).text(2),
                target,
            ]
            for name, target, trials in zip(["unrecorded", "recorded"], ["", "2x"], zip(*rounds))
        ],
    )


def measure_reading(program: pathlib.Path, scratch: pathlib.Path) -> None:
    threads = 2  # so that the reader has streams to merge
    rows = []
    for events in READ_EVENTS:
        file = scratch / "read.dwell"
        trial = record(program, file, [WAIT], events // (2 * threads), threads)
        race = Race({"check": [DWELL, "check", file]}, READ_ROUNDS)
        rows.append(
            [
                f"{trial.events_kept / 1e6:.0f} million events, {size(trial.disk_bytes)}",
                f"{trial.events_kept / race.seconds('check') / 1e6:.1f} million",
                "20 million",
                size(race.peak_bytes("check")),
                "the same for both",
            ]
        )
    print_table("`dwell check`", ["", "events a second", "target", "peak memory", "target"], rows)


def build_spans(scratch: pathlib.Path, source: str = "dwell_spans.c") -> pathlib.Path:
    prefix = DWELL.parents[1]
    link = [f"-I{prefix}/include", f"-L{prefix}/lib", "-ldwell", f"-Wl,-rpath,{prefix}/lib"]
    return compile_program(WORKLOADS / source, scratch, *link)


def run(scratch: pathlib.Path) -> None:
    program = build_spans(scratch)
    measure_writing(program, scratch)
    measure_requests(scratch)
    measure_reading(program, scratch)
