"""What reading Go's runtime costs the program and the recorder; what the ptrace sampler costs."""

import concurrent.futures
import contextlib
import pathlib
import statistics
import time
from collections.abc import Callable, Mapping, Sequence

from bench.measure import GO, WORKLOADS, Command, compile_program, folded, output_of, print_table
from bench.measure import Estimate, cpu_seconds, on_core, size, total_through
from bench.ordinary_user import Process
from bench.requests import with_recorder
from bench.service_phases import killed_at_exit
from bench.waits import Bench, figure

ROUNDS = 15
SECONDS = 3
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
        ratio = Estimate(a / b for a, b in zip(figures[name], figures[names[0]]))
        rows[name] = [name, ratio.text()]
    return rows


def read_url(server: Process) -> str:
    assert server.stdout
    return next(line for line in server.stdout if line.startswith(b"http:")).decode().strip()


def run_together(bench: Bench, commands: Sequence[Command]) -> list[tuple[float, float]]:
    """
    Each server's requests for a second of its CPU time, and its recorder's share of a core. They
    run at once on one core, as a shared machine's speed drifts within a second.
    """

    def apply_load(url: str) -> float:
        report = output_of([*on_core(1), "wrk", "-t1", "-c8", f"-d{SECONDS}s", f"{url}/a/b"])
        return figure(r"(\d+) requests in", report)

    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(killed_at_exit(bench.start(each))) for each in commands]
        urls = list(map(read_url, servers))
        before = [with_recorder(server.pid) for server in servers]
        with concurrent.futures.ThreadPoolExecutor(len(urls)) as pool:
            counts = list(pool.map(apply_load, urls))
        after = [with_recorder(server.pid) for server in servers]
    return [
        (count / (end[0] - start[0]), (end[1] - end[0] - start[1] + start[0]) / SECONDS)
        for count, start, end in zip(counts, before, after)
    ]


def measure_server(bench: Bench) -> None:
    server: Command = [*on_core(0), build_stripped(bench, "gohttp")]

    def recorded(name: str, *options: str) -> Command:
        return [*on_core(1), *bench.record, "-o", bench.folder / name, "--heap", *options, *server]

    commands: dict[str, Command] = {
        "plain": server,
        "the same again, to show the noise": server,
        "dwell, everything on": recorded("all"),
        "the same with `--cpu=100`, Go's own rate": recorded("slower", "--cpu=100"),
        "the same with `--sampler=ptrace`": recorded("ptrace", "--sampler=ptrace"),
        "`runtime/trace`": [*on_core(0), build_stripped(bench, "gohttp", "tracing")],
    }
    plain, *others = zip(*(run_together(bench, list(commands.values())) for _ in range(ROUNDS)))
    rows = []
    for name, trials in zip(list(commands)[1:], others):
        ratio = Estimate(a[0] / b[0] for a, b in zip(trials, plain))
        share = statistics.median(trial[1] for trial in trials)
        rows.append([name, ratio.text(), f"{share:.1%}"])
    print_table(
        "A net/http server's requests for each second of its core (target: 0.98x)",
        ["", "to the plain run", "the recorder, of a core"],
        rows,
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
        "the same, with both on one core": [*on_core(0), *sampled, "--sampler=ptrace", program],
        "perf events": [*sampled, "--sampler=perf", program],
    }
    print_table(
        "Work done by a static program that only computes, at 100 Hz (target: 0.98x)",
        ["", "to the plain run"],
        list(ratio_rows(steps, commands).values()),
    )


def run(scratch: pathlib.Path) -> None:
    bench = Bench(scratch)
    measure_crowd(bench)
    measure_ptrace(bench)
    measure_server(bench)
