"""What reading Go's runtime costs the program and the recorder, and what the ptrace sampler costs."""

import pathlib
import statistics
import time
from collections.abc import Callable, Mapping

from bench.measure import GO, WORKLOADS, Command, compile_program, folded, output_of, print_table
from bench.measure import size, total_through
from bench.service_phases import killed_at_exit
from bench.waits import Bench, cpu_seconds, figure, serve_and_load

ROUNDS = 15
SECONDS = 2
GOROUTINES = 100_000
CROWD_SECONDS = 10


def build_stripped(bench: Bench, name: str, tags: str = "") -> pathlib.Path:
    binary = bench.folder / (name + tags)
    options = "-ldflags=-s -w", f"-tags={tags}", "-o", binary
    output_of([*GO, "build", "-C", WORKLOADS / name, *options])
    return binary


def ratio_rows(
    measure: Callable[[Command], float], commands: Mapping[str, Command]
) -> dict[str, list[str]]:
    """Each command's figure to that of the first. Each round starts with another."""
    names = list(commands)
    figures: dict[str, list[float]] = {name: [] for name in names}
    for number in range(ROUNDS):
        for turn in range(len(names)):
            name = names[(number + turn) % len(names)]
            figures[name].append(measure(commands[name]))
    rows = {}
    for name in names[1:]:
        ratios = (a / b for a, b in zip(figures[name], figures[names[0]]))
        low, middle, high = statistics.quantiles(ratios)
        rows[name] = [name, f"{middle:.3f}x", f"{low:.3f} to {high:.3f}"]
    return rows


def measure_server(bench: Bench) -> None:
    def wrk(url: str) -> float:
        report = output_of([*other_core, "wrk", "-t1", "-c16", f"-d{SECONDS}s", f"{url}/a/b"])
        return figure(r"Requests/sec: +(\S+)", report)

    own_core, other_core = ["taskset", "--cpu-list", "0"], ["taskset", "--cpu-list", "1"]
    server: Command = [*own_core, build_stripped(bench, "gohttp")]
    record: Command = [*other_core, *bench.record]
    commands: dict[str, Command] = {
        "plain": server,
        "the same again, to show the noise": server,
        "dwell, everything on": [*record, "--heap", *server],
        "dwell, with CPU samples at 100 Hz as Go takes them": [
            *(*record, "--heap", "--cpu=100"),
            *server,
        ],
        "dwell, the ptrace sampler alone": [*record, "--sampler=ptrace", "--waits=off", *server],
        "`runtime/trace`": [*own_core, build_stripped(bench, "gohttp", "tracing")],
    }
    rows = ratio_rows(lambda command: serve_and_load(bench, command, wrk), commands)
    print_table(
        "Throughput of a net/http server (target: 0.98x)",
        ["", "to the plain run", "middle half of the rounds"],
        list(rows.values()),
    )


def measure_crowd(bench: Bench) -> None:
    command = [*bench.record, "--heap", build_stripped(bench, "gocrowd"), str(GOROUTINES)]
    with killed_at_exit(bench.start(command)) as recorder:
        assert recorder.stdout and recorder.stdout.readline() == b"ready\n"
        time.sleep(3)  # for a first look at each goroutine
        before = cpu_seconds(recorder.pid)
        time.sleep(CROWD_SECONDS)
        share = (cpu_seconds(recorder.pid) - before) / CROWD_SECONDS
        status = pathlib.Path(f"/proc/{recorder.pid}/status").read_text()
        recorder.communicate()
    counted = total_through(folded(bench.recording, "-goroutine"), "main.serve")
    waited = total_through(folded(bench.recording, "-wait", "-from=5s", "-to=10s"), "main.serve")
    print_table(
        f"{GOROUTINES:,} goroutines (target: 5% of a core, and 200 MiB)",
        ["the recorder's CPU time", "its peak memory", "counted", "their time with its stack"],
        [
            [
                f"{share:.2%}",
                size(figure(r"VmHWM:\s+(\d+)", status) * 1024),
                f"{counted:,}",
                f"{waited / (GOROUTINES * 5e9):.1%}",
            ]
        ],
    )


def measure_ptrace(bench: Bench) -> None:
    def steps(command: Command) -> float:
        return figure(r"steps (\d+)", bench.output_of(command))

    program = compile_program(WORKLOADS / "count_steps.c", bench.folder, "-static")
    sampled = [*bench.record, "--cpu=100", "--waits=off"]
    commands: dict[str, Command] = {
        "plain": [program],
        "the ptrace sampler": [*sampled, "--sampler=ptrace", program],
        "the same, with both on one core": [
            *("taskset", "--cpu-list", "0", *sampled),
            *("--sampler=ptrace", program),
        ],
        "perf events": [*sampled, "--sampler=perf", program],
    }
    print_table(
        "Work done by a static program that only computes, at 100 Hz (target: 0.98x)",
        ["", "to the plain run", "middle half of the rounds"],
        list(ratio_rows(steps, commands).values()),
    )


def run(scratch: pathlib.Path) -> None:
    bench = Bench(scratch)
    measure_crowd(bench)
    measure_ptrace(bench)
    measure_server(bench)
