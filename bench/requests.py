"""What request profiles cost the example service, under wrk."""

import concurrent.futures
import contextlib
import json
import os
import pathlib
import re
import signal
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from bench.measure import DWELL, ROOT, Command, Estimate, cpu_seconds, on_core, output_of
from bench.measure import PERF_RECORD, print_table

ROUNDS = 12
SECONDS = 3
CONNECTIONS = 16
TARGET = "/books/7"
NO_SAMPLES = ["--cpu=off", "--waits=off"]


@dataclass
class Contender:
    name: str
    program: pathlib.Path
    record_options: Sequence[str] | None = None
    target: str = ""
    is_floor: bool = False


@dataclass
class Trial:
    requests_a_second: float
    cpu_seconds_a_request: float
    spans_a_request: float = 0


def build_bookshop(folder: pathlib.Path, *options: str) -> pathlib.Path:
    prefix = f"-DCMAKE_PREFIX_PATH={DWELL.parents[1]}"
    output_of(["cmake", "-S", ROOT / "examples", "-B", folder, "-GNinja", prefix, *options])
    output_of(["cmake", "--build", folder])
    return folder / "bookshop"


@contextlib.contextmanager
def serving(command: Command) -> Iterator[tuple[int, str]]:
    """Gives the command's pid and the service's URL. The secret is set, as in production."""
    with subprocess.Popen(
        [*command, "0"],
        env={**os.environ, "DWELL_SECRET": os.urandom(16).hex()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert process.stdout
        try:
            yield process.pid, process.stdout.readline().strip()
        finally:
            process.terminate()
            errors = process.communicate()[1]
            if process.returncode not in (0, -signal.SIGTERM):  # perf ends by the signal
                sys.exit(f"bench: the service ended with {process.returncode}: {errors}")


def with_recorder(pid: int) -> tuple[float, float]:
    """The service's own, and with that of the recorder, if the process is one."""
    own = cpu_seconds(pid)
    child = pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text()
    service = cpu_seconds(int(child)) if child else own
    return service, service + own if child else own


def apply_load(url: str) -> int:
    """How many requests were answered."""
    wrk = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", url + TARGET]
    report = output_of([*on_core(1), *wrk])
    figures = re.search(r"(\d+) requests in", report)
    if not figures or "Non-2xx" in report or "Socket errors" in report:
        sys.exit(f"bench: some requests failed:\n{report}")
    return int(figures[1])


def spans_a_request(recording: pathlib.Path, answered: int) -> float:
    check = json.loads(output_of([DWELL, "check", "--json", recording]))
    lines = output_of([DWELL, "requests", "--json", recording]).splitlines()
    if check["lost"] or not check["complete"] or len(lines) < answered:
        sys.exit(f"bench: of {answered} requests {len(lines)} were recorded; check says {check}")
    spans = sum(timing["count"] for line in lines for timing in json.loads(line)["timings"])
    return float(spans / len(lines))


def command_for(contender: Contender, recording: pathlib.Path) -> Command:
    service: Command = [*on_core(0), contender.program]
    if contender.is_floor:
        return [*on_core(1), *PERF_RECORD, "-o", recording.with_suffix(".data"), "--", *service]
    if contender.record_options is None:
        return service
    recorder: Command = [DWELL, "record", *contender.record_options, "-o", recording, "--"]
    return [*on_core(1), *recorder, *service]


def run_round(contenders: Sequence[Contender], scratch: pathlib.Path) -> list[Trial]:
    """All at once, on one core: a shared machine's speed drifts within a second."""
    recordings = [scratch / f"{number}.dwell" for number in range(len(contenders))]
    with contextlib.ExitStack() as stack:
        commands = map(command_for, contenders, recordings)
        pids, urls = zip(*(stack.enter_context(serving(command)) for command in commands))
        before = list(map(with_recorder, pids))
        with concurrent.futures.ThreadPoolExecutor(len(urls)) as pool:
            counts = list(pool.map(apply_load, urls))
        trials = [
            Trial(count / (end[0] - start[0]), (end[1] - start[1]) / count)
            for count, start, end in zip(counts, before, map(with_recorder, pids))
        ]
    for contender, trial, recording, count in zip(contenders, trials, recordings, counts):
        if contender.record_options is not None:
            trial.spans_a_request = spans_a_request(recording, count)
    return trials


def summarise(contender: Contender, trials: Sequence[Trial], plain: Sequence[Trial]) -> list[str]:
    def median(figure: Callable[[Trial], float]) -> float:
        return statistics.median(map(figure, trials))

    def ratios(figure: Callable[[Trial], float]) -> list[float]:
        return [figure(ours) / figure(theirs) for ours, theirs in zip(trials, plain)]

    spans = median(lambda trial: trial.spans_a_request)
    return [
        contender.name,
        f"{median(lambda trial: trial.requests_a_second):,.0f}",
        Estimate(ratios(lambda trial: trial.requests_a_second)).text(),
        contender.target,
        f"{median(lambda trial: trial.cpu_seconds_a_request) * 1e6:.1f} µs",
        Estimate(ratios(lambda trial: trial.cpu_seconds_a_request)).text(),
        f"{spans:.1f}" if spans else "",
    ]


def run(scratch: pathlib.Path) -> None:
    disabled = build_bookshop(scratch / "disabled", "-DDWELL_DISABLE=ON")
    enabled = build_bookshop(scratch / "enabled")
    contenders = [
        Contender("`-DDWELL_DISABLE`", disabled),
        Contender("the same again, to show the noise", disabled),
        Contender("compiled in but off", enabled, target="0.99x"),
        Contender("every request recorded, with no samples", enabled, NO_SAMPLES),
        Contender("the floor: `perf record` with no stacks", disabled, is_floor=True),
        Contender("every request recorded, default options", enabled, [], "0.97x"),
    ]
    trials: dict[str, list[Trial]] = {contender.name: [] for contender in contenders}
    for number in range(ROUNDS):
        # Each round starts with another, so that none always follows the same one.
        first = number % len(contenders)
        in_turn = contenders[first:] + contenders[:first]
        for contender, trial in zip(in_turn, run_round(in_turn, scratch)):
            trials[contender.name].append(trial)
    plain = trials[contenders[0].name]
    print_table(
        f"The bookshop's `{TARGET}` under wrk, with no request or event lost",
        [
            "",
            "requests a second of its core",
            "to the first",
            "target",
            "CPU time a request, with the recorder's",
            "to the first",
            "spans a request",
        ],
        [summarise(contender, trials[contender.name], plain) for contender in contenders],
    )
