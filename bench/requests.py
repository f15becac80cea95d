"""What request profiles cost the example service, under wrk."""

import contextlib
import json
import os
import pathlib
import re
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from bench.measure import DWELL, ROOT, Command, output_of, print_table

ROUNDS = 17
SECONDS = 1  # many short rounds, as a shared machine's speed drifts within seconds
CONNECTIONS = 16
TARGET = "/books/7"


@dataclass
class Contender:
    name: str
    program: pathlib.Path
    record_options: Sequence[str] | None = None
    target: str = ""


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
            if process.returncode != 0:
                sys.exit(f"bench: the service ended with {process.returncode}: {errors}")


def cpu_seconds(pid: int) -> float:
    """Of a process's threads and its descendants, so that the recorder's work counts too."""
    total = 0.0
    for thread in pathlib.Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            total += int((thread / "schedstat").read_text().split()[0]) / 1e9
            children = (thread / "children").read_text().split()
            total += sum(cpu_seconds(int(child)) for child in children)
    return total


def apply_load(url: str) -> tuple[int, float]:
    """How many requests were answered, and how many a second."""
    report = output_of(["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", url + TARGET])
    figures = re.search(r"(\d+) requests in.*Requests/sec: *([\d.]+)", report, re.DOTALL)
    if not figures or "Non-2xx" in report or "Socket errors" in report:
        sys.exit(f"bench: some requests failed:\n{report}")
    return int(figures[1]), float(figures[2])


def spans_a_request(recording: pathlib.Path, answered: int) -> float:
    check = json.loads(output_of([DWELL, "check", "--json", recording]))
    lines = output_of([DWELL, "requests", "--json", recording]).splitlines()
    if check["lost"] or not check["complete"] or len(lines) < answered:
        sys.exit(f"bench: of {answered} requests {len(lines)} were recorded; check says {check}")
    spans = sum(timing["count"] for line in lines for timing in json.loads(line)["timings"])
    return float(spans / len(lines))


def run_trial(contender: Contender, recording: pathlib.Path) -> Trial:
    command: Command = [contender.program]
    if contender.record_options is not None:
        command = [DWELL, "record", *contender.record_options, "-o", recording, "--", *command]
    with serving(command) as (pid, url):
        before = cpu_seconds(pid)
        answered, rate = apply_load(url)
        trial = Trial(rate, (cpu_seconds(pid) - before) / answered)
    if contender.record_options is not None:
        trial.spans_a_request = spans_a_request(recording, answered)
    return trial


def summarise(contender: Contender, trials: Sequence[Trial], plain: Sequence[Trial]) -> list[str]:
    def median(figure: Callable[[Trial], float]) -> float:
        return statistics.median(map(figure, trials))

    def ratios(figure: Callable[[Trial], float]) -> list[float]:
        return [figure(ours) / figure(theirs) for ours, theirs in zip(trials, plain)]

    low, middle, high = statistics.quantiles(ratios(lambda trial: trial.requests_a_second))
    spans = median(lambda trial: trial.spans_a_request)
    return [
        contender.name,
        f"{median(lambda trial: trial.requests_a_second):,.0f}",
        f"{middle:.3f}x",
        f"{low:.3f} to {high:.3f}",
        contender.target,
        f"{median(lambda trial: trial.cpu_seconds_a_request) * 1e6:.1f} µs",
        f"{statistics.median(ratios(lambda trial: trial.cpu_seconds_a_request)):.3f}x",
        f"{spans:.1f}" if spans else "",
    ]


def run(scratch: pathlib.Path) -> None:
    disabled = build_bookshop(scratch / "disabled", "-DDWELL_DISABLE=ON")
    enabled = build_bookshop(scratch / "enabled")
    contenders = [
        Contender("`-DDWELL_DISABLE`", disabled),
        Contender("the same again, to show the noise", disabled),
        Contender("compiled in but off", enabled, target="0.99x"),
        Contender("every request recorded, `--cpu=off`", enabled, ["--cpu=off"], "0.97x"),
        Contender("every request recorded, with CPU samples", enabled, []),
    ]
    trials: dict[str, list[Trial]] = {contender.name: [] for contender in contenders}
    for number in range(ROUNDS):
        # Each round starts with another, so that none always follows the same one.
        first = number % len(contenders)
        for contender in contenders[first:] + contenders[:first]:
            trials[contender.name].append(run_trial(contender, scratch / "shop.dwell"))
    plain = trials[contenders[0].name]
    print_table(
        f"The bookshop's `{TARGET}` under wrk, with no request or event lost",
        [
            "",
            "requests a second",
            "to the first",
            "middle half of the rounds",
            "target",
            "CPU time a request, with the recorder's",
            "to the first",
            "spans a request",
        ],
        [summarise(contender, trials[contender.name], plain) for contender in contenders],
    )
