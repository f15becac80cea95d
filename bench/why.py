"""What --requests costs a Go server and Redis, and how fast `dwell why` is."""

import concurrent.futures
import contextlib
import pathlib
import statistics
import time
from collections.abc import Sequence

from bench.go_runtime import build_stripped, read_url, run_together
from bench.measure import DWELL, Command, Estimate, Race, on_core, output_of, print_table, size
from bench.requests import with_recorder
from bench.service_phases import killed_at_exit
from bench.services import children_of
from bench.waits import Bench, figure

ROUNDS = 9
REDIS_REQUESTS = 100_000
MANY = 1_000_000
HOOKS_ONLY = "--requests", "--cpu=off", "--waits=off"


def recorded(bench: Bench, name: str, options: Sequence[str], server: Command) -> Command:
    return [*on_core(1), *bench.record, "-o", bench.folder / f"{name}.dwell", *options, *server]


def measure_go(bench: Bench) -> None:
    server: Command = [*on_core(0), build_stripped(bench, "gohttp")]
    commands: dict[str, Command] = {
        "plain": server,
        "the same again, to show the noise": server,
        "recorded with no samples": recorded(bench, "idle", HOOKS_ONLY[1:], server),
        "the same with `--requests`": recorded(bench, "hooks", HOOKS_ONLY, server),
    }
    plain, *others = zip(*(run_together(bench, list(commands.values())) for _ in range(ROUNDS)))
    usual = statistics.median(1e6 / trial[0] for trial in plain)
    print_table(
        f"CPU time added to each {usual:.0f} µs request of a net/http server (target: 1.5 µs)",
        ["", "added"],
        [
            [name, Estimate(1e6 / a[0] - 1e6 / b[0] for a, b in zip(trials, plain)).text(2, " µs")]
            for name, trials in zip(list(commands)[1:], others)
        ],
    )


def measure_probes(bench: Bench) -> None:
    """A server with a core of its own. dwell's code is all that runs from anonymous memory."""
    server: Command = [*on_core(0), build_stripped(bench, "gohttp")]
    samples = bench.folder / "perf.data"
    costs = []
    with killed_at_exit(bench.start(recorded(bench, "alone", HOOKS_ONLY, server))) as recorder:
        load: Command = [*on_core(1), "wrk", "-t1", "-c8", "-d2s", f"{read_url(recorder)}/a/b"]
        (pid,) = children_of(recorder.pid)
        for _ in range(ROUNDS):
            before = with_recorder(recorder.pid)[0]
            report = output_of(["perf", "record", "-o", samples, "-p", str(pid), "--", *load])
            each = (with_recorder(recorder.pid)[0] - before) / figure(r"(\d+) requests in", report)
            places = output_of(["perf", "script", "-i", samples, "-F", "ip,dso"]).splitlines()
            costs.append(1e6 * each * sum("/perf-" in place for place in places) / len(places))
    print_table(
        "The time in dwell's probes for each request, by perf, with the server alone on its core",
        ["", "time"],
        [["`--requests`", Estimate(costs).text(2, " µs")]],
    )


def redis(socket: pathlib.Path) -> Command:
    return [*on_core(0), "redis-server", "--port", "0", "--unixsocket", socket, "--save", ""]


def load_redis(socket: pathlib.Path, count: int) -> None:
    while not socket.exists():
        time.sleep(0.01)
    output_of(
        [*on_core(1), "redis-benchmark", "-s", socket, "-t", "set,get", "-n", str(count // 2)]
    )


def redis_round(bench: Bench, variants: Sequence[Sequence[str] | None]) -> list[float]:
    """Each server's CPU time for the same requests. They run at once, as in run_together."""
    sockets = [bench.folder / f"socket{number}" for number in range(len(variants))]
    with contextlib.ExitStack() as stack:
        servers = []
        for socket, options in zip(sockets, variants):
            socket.unlink(missing_ok=True)
            command = redis(socket)
            command = command if options is None else recorded(bench, socket.name, options, command)
            servers.append(stack.enter_context(killed_at_exit(bench.start(command))))
            load_redis(socket, 1000)
        before = [with_recorder(server.pid)[0] for server in servers]
        with concurrent.futures.ThreadPoolExecutor(len(sockets)) as pool:
            list(pool.map(load_redis, sockets, [REDIS_REQUESTS] * len(sockets)))
        after = [with_recorder(server.pid)[0] for server in servers]
    return [end - start for start, end in zip(before, after)]


def measure_redis(bench: Bench) -> None:
    variants = {
        "plain": None,
        "the same again, to show the noise": None,
        "`--requests`, with no samples": HOOKS_ONLY,
        "`--requests`, with CPU samples and waits": ["--requests"],
    }
    plain, *others = zip(*(redis_round(bench, list(variants.values())) for _ in range(ROUNDS)))
    print_table(
        "Redis's requests for each second of its core (target: 0.95x)",
        ["", "to the plain run"],
        [
            [name, Estimate(b / a for a, b in zip(trials, plain)).text()]
            for name, trials in zip(list(variants)[1:], others)
        ],
    )


def measure_why(bench: Bench) -> None:
    socket = bench.folder / "socket"
    with killed_at_exit(
        bench.start(recorded(bench, "many", ["--requests"], redis(socket)))
    ) as server:
        load_redis(socket, MANY)
        output_of(["redis-cli", "-s", socket, "SHUTDOWN"])
        server.communicate()
    recording = bench.folder / "many.dwell"
    rows = output_of([DWELL, "requests", recording]).splitlines()[1:]
    race = Race({"why": [DWELL, "why", recording]}, rounds=3)
    count = sum(int(row.split()[0]) for row in rows)
    print_table(
        "`dwell why` on a recording of Redis (target: 3 s and 300 MiB for a million requests)",
        ["requests", "time", "peak memory", "the recording"],
        [
            [
                f"{count:,}",
                f"{race.seconds('why'):.2f} s",
                size(race.peak_bytes("why")),
                size(recording.stat().st_size),
            ]
        ],
    )


def run(scratch: pathlib.Path) -> None:
    bench = Bench(scratch)
    measure_go(bench)
    measure_probes(bench)
    measure_redis(bench)
    measure_why(bench)
