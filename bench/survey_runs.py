"""
Records one program or server as an ordinary user, and checks some of its stacks against gdb.
`./dev bench survey` does that for many, and tests/e2e/test_survey.py for a few.
"""

import collections
import concurrent.futures
import pathlib
import subprocess
import threading
from collections.abc import Callable
from dataclasses import dataclass

from bench.gdb_check import Comparison, Session, Verdict, compare, gdb_session
from bench.ordinary_user import start
from bench.sampled_stacks import Sample, read_samples
from bench.service_phases import Phases, killed_at_exit
from bench.services import QUESTIONS, Service
from bench.survey_programs import Program

TARGET = 0.99
SERVING_SECONDS = 3
MOST_RUNS = 8
# PostgreSQL's process ends with its connection, and nginx closes one after 1,000 requests.
REQUESTS_PER_CONNECTION = 990
PATIENCE = 300  # seconds


@dataclass
class Findings:
    samples: list[Sample]
    comparisons: list[Comparison]

    @property
    def sample_count(self) -> int:
        return sum(sample.count for sample in self.samples)

    @property
    def causes(self) -> collections.Counter[str]:
        causes: collections.Counter[str] = collections.Counter()
        for sample in self.samples:
            if "truncated" in sample.tags:
                causes[sample.tags["truncated"]] += sample.count
        return causes

    @property
    def whole_share(self) -> float:
        return 1 - self.causes.total() / self.sample_count

    def last_frames(self) -> collections.Counter[str]:
        """Where stacks were cut, and why."""
        frames: collections.Counter[str] = collections.Counter()
        for sample in self.samples:
            if "truncated" in sample.tags:
                place = sample.stack[-1] if sample.stack else "the start"
                frames[f"{sample.tags['truncated']} at {place}"] += sample.count
        return frames

    def with_verdict(self, verdict: Verdict) -> list[Comparison]:
        return [each for each in self.comparisons if each.verdict == verdict]


def gather(
    one_run: Callable[[Session, int], list[Comparison]],
    dwell: pathlib.Path,
    folder: pathlib.Path,
    moments: int,
) -> list[Comparison]:
    comparisons: list[Comparison] = []
    for _ in range(MOST_RUNS):
        with gdb_session(dwell, folder) as session:
            comparisons += one_run(session, moments - len(comparisons))
        if len(comparisons) == moments:
            return comparisons
    raise RuntimeError(f"gdb caught only {len(comparisons)} of {moments} moments")


def survey_program(
    program: Program, dwell: pathlib.Path, folder: pathlib.Path, moments: int
) -> Findings:
    def one_run(session: Session, wanted: int) -> list[Comparison]:
        with killed_at_exit(start(command, folder, subprocess.DEVNULL)) as process:
            return compare(session, process.pid, wanted)

    command, recording = program.prepare(folder), folder / f"{program.name}.dwell"
    recorded = [str(dwell), "record", "-o", str(recording), "--", *command]
    with killed_at_exit(start(recorded, folder, subprocess.PIPE)) as process:
        said = process.communicate(timeout=PATIENCE)[0].decode(errors="replace")
    if process.returncode:
        raise RuntimeError(f"{program.name}: status {process.returncode}: {said[-2000:]}")
    return Findings(read_samples(dwell, recording), gather(one_run, dwell, folder, moments))


def survey_service(service: Service, dwell: pathlib.Path, moments: int) -> Findings:
    def keep_asking(stop: threading.Event) -> None:
        while not stop.is_set():
            with service.connect() as ask:
                for number in range(REQUESTS_PER_CONNECTION):
                    if not stop.is_set():
                        ask(number % QUESTIONS)

    def one_run(session: Session, wanted: int) -> list[Comparison]:
        stop = threading.Event()
        with phases.serving() as pid, concurrent.futures.ThreadPoolExecutor() as pool:
            client = pool.submit(keep_asking, stop)
            try:
                comparisons = compare(session, pid, wanted)
            finally:
                stop.set()
            client.result()
        return comparisons

    phases = Phases(service, dwell, SERVING_SECONDS)
    outcome = phases.record()
    if outcome.failures or not outcome.recording:
        raise RuntimeError(f"{service.name}: {outcome.failures}\n{outcome.said[-2000:]}")
    samples = read_samples(dwell, outcome.recording)
    return Findings(samples, gather(one_run, dwell, service.folder, moments))
