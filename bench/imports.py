"""Opening Go's execution traces and perf.data, beside the tools that they come with."""

import os
import pathlib

from bench.measure import (
    DWELL,
    GO,
    WORKLOADS,
    Command,
    Race,
    build_go,
    cost_of,
    output_of,
    print_table,
    size,
)

TARGET_MEGABYTES = 500
# `go tool trace` holds every event, in about this many bytes for each of the file's.
PEER_GROWTH = 110


def write_trace(program: pathlib.Path, megabytes: int) -> pathlib.Path:
    path = program.with_suffix(".trace")
    output_of([program, path, str(megabytes)])
    return path


def measure_go(scratch: pathlib.Path) -> None:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    megabytes = min(TARGET_MEGABYTES, memory // 2 // PEER_GROWTH // 10**8 * 100 or 20)
    program = build_go(WORKLOADS / "gotracing", scratch)
    output_of([*GO, "build", "-o", scratch / "trace", "cmd/trace"])
    trace = write_trace(program, megabytes)
    ours: dict[str, Command] = {
        "`top -wait`": [DWELL, "top", "-wait", trace],
        "`check`, which reads every event": [DWELL, "check", trace],
        "`why`": [DWELL, "why", trace],
    }
    race = Race({**ours, "peer": [scratch / "trace", "-pprof=sync", trace]}, 1)
    print_table(
        f"A trace of {megabytes} MB, for which `go tool trace -pprof=sync` takes "
        f"{race.seconds('peer'):.0f} s and {size(race.peak_bytes('peer'))}",
        ["", "faster (target: 10x)", "less memory (target: 10x)"],
        [
            [
                name,
                f"{race.ratio('peer', name).median:.1f}x",
                f"{race.peak_bytes('peer') / race.peak_bytes(name):.0f}x",
            ]
            for name in ours
        ],
    )
    if megabytes < TARGET_MEGABYTES:
        cost = cost_of([DWELL, "top", "-wait", write_trace(program, TARGET_MEGABYTES)])
        print(
            f"At {TARGET_MEGABYTES} MB, which is too much for `go tool trace` on this machine, "
            f"`top -wait` takes {cost.seconds:.0f} s and {size(cost.peak_bytes)}.\n"
        )


def measure_perf(scratch: pathlib.Path) -> None:
    data = scratch / "perf.data"
    query = f".read {WORKLOADS / 'query.sql'}"
    sampling = ["-e", "cpu-clock:u", "-F", "10000", "-m", "2048", "--call-graph", "dwarf"]
    output_of(["perf", "record", "-o", data, *sampling, "sqlite3", ":memory:", query])
    report: Command = ["perf", "report", "-i", data, "--stdio"]
    peers: dict[str, Command] = {
        "`perf report --stdio`": report,
        "with `--no-inline`": [*report, "--no-inline"],
    }
    race = Race({**peers, "dwell": [DWELL, "top", "-cum", data]}, 3)
    print_table(
        f"A perf.data of {size(data.stat().st_size)} with DWARF stacks, for which `dwell top` "
        f"takes {race.seconds('dwell'):.2f} s",
        ["than", "faster (target: 10x)"],
        [[name, f"{race.ratio(name, 'dwell').median:.1f}x"] for name in peers],
    )


def run(scratch: pathlib.Path) -> None:
    measure_go(scratch)
    measure_perf(scratch)
