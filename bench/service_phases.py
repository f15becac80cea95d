"""
Takes a service under load through each way of observing it, and compares every reply with that of
a plain run. `./dev bench harm` looks at the waits, and tests/e2e/test_services.py at the rest.
"""

import contextlib
import http.client
import os
import pathlib
import re
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from bench.ordinary_user import Command, Process, start
from bench.services import PATIENCE, QUESTIONS, Service, children_of

CLIENTS = 2
REQUESTS_PER_CONNECTION = 50
FEWEST_REPLIES = 150
CLIENT_ERRORS = (OSError, http.client.HTTPException)


@dataclass
class Outcome:
    waits: list[float] = field(default_factory=list)  # in seconds, one for each right reply
    failures: list[str] = field(default_factory=list)
    said: str = ""  # by dwell, and by a service that it started
    recording: pathlib.Path | None = None


def wait_until(condition: Callable[[], object], what: Callable[[], str]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(what())
        time.sleep(0.01)


@contextlib.contextmanager
def killed_at_exit(process: Process) -> Iterator[Process]:
    with process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


class Phases:
    """Each phase lasts for at least `seconds`. The first must be `plain`, which learns replies."""

    def __init__(self, service: Service, dwell: pathlib.Path, seconds: float) -> None:
        self.service, self.dwell, self.seconds = service, dwell, seconds
        self.command = service.prepare()
        self.root = "^" + re.escape(service.handler) + "$"
        self.right_replies: list[bytes] = []

    def answers(self, process: Process) -> bool:
        if process.poll() is not None:
            raise RuntimeError(self.service.log.read_text())
        with contextlib.suppress(*CLIENT_ERRORS), self.service.connect() as ask:
            replies = [ask(number) for number in range(QUESTIONS)]
            self.right_replies = self.right_replies or replies
            return True
        return False

    @contextlib.contextmanager
    def serving(self, under: Command = ()) -> Iterator[int]:
        """Gives the process that serves. The service must then stop as it should."""
        service = self.service
        with (
            service.log.open("wb") as log,
            killed_at_exit(start([*under, *self.command], service.folder, log)) as process,
        ):
            wait_until(lambda: self.answers(process), service.log.read_text)
            main = children_of(process.pid)[0] if under else process.pid
            yield service.serving_process(main)
            os.kill(main, service.stop_signal)
            if process.wait(PATIENCE) != service.stop_status:
                raise RuntimeError(f"status {process.returncode}: {service.log.read_text()}")

    def visit(self, outcome: Outcome, stop: threading.Event) -> None:
        while not stop.is_set():
            began = time.perf_counter()  # the first request also waits for the connection
            with self.service.connect() as ask:
                for count in range(REQUESTS_PER_CONNECTION):
                    number = count % QUESTIONS
                    reply = ask(number)
                    ended = time.perf_counter()
                    if reply != self.right_replies[number]:
                        raise ValueError(f"question {number} got {reply[:200]!r}")
                    outcome.waits.append(ended - began)
                    began = ended

    @contextlib.contextmanager
    def load(self) -> Iterator[Outcome]:
        def run_client() -> None:
            try:
                self.visit(outcome, stop)
            except Exception as failure:
                outcome.failures.append(repr(failure))

        outcome, stop = Outcome(), threading.Event()
        clients = [threading.Thread(target=run_client) for _ in range(CLIENTS)]
        for client in clients:
            client.start()
        try:
            yield outcome
        finally:
            stop.set()
            for client in clients:
                client.join()

    def let_serve(self, outcome: Outcome) -> None:
        enough = len(outcome.waits) + FEWEST_REPLIES
        time.sleep(self.seconds)
        wait_until(lambda: len(outcome.waits) >= enough or outcome.failures, lambda: "no replies")

    def plain(self) -> Outcome:
        """Of a service that is running."""
        with self.load() as outcome:
            self.let_serve(outcome)
        return outcome

    def started(self, name: str, *arguments: str) -> Outcome:
        recording = self.service.folder / f"{name}.dwell"
        with self.serving([self.dwell, arguments[0], "-o", recording, *arguments[1:], "--"]):
            outcome = self.plain()
        outcome.said, outcome.recording = self.service.log.read_text(), recording
        return outcome

    def record(self) -> Outcome:
        return self.started("record", "record")

    def heap(self) -> Outcome:
        return self.started("heap", "record", "--heap")

    def trace(self) -> Outcome:
        return self.started("trace", "trace", "--follow-calls=3", self.root)

    @contextlib.contextmanager
    def attaching(self, pid: int, outcome: Outcome, *arguments: str) -> Iterator[Process]:
        """Gives dwell's process. Nothing reads its output until the block ends."""
        command = [str(self.dwell), arguments[0], "-p", str(pid), *arguments[1:]]
        with killed_at_exit(start(command, self.service.folder, subprocess.PIPE)) as dwell:
            yield dwell
            outcome.said = dwell.communicate(timeout=PATIENCE)[0].decode(errors="replace")
            if dwell.returncode:
                raise RuntimeError(f"status {dwell.returncode}: {outcome.said[-2000:]}")

    def attached(self, pid: int, name: str, *arguments: str) -> Outcome:
        """The load lasts from before the attach until after the detach."""
        recording = self.service.folder / f"{name}.dwell"
        recording.unlink(missing_ok=True)
        with self.load() as outcome:
            options = (arguments[0], "-o", str(recording), *arguments[1:])
            with self.attaching(pid, outcome, *options) as dwell:
                wait_until(lambda: recording.exists() or dwell.poll(), lambda: "no recording")
                self.let_serve(outcome)
                dwell.send_signal(signal.SIGINT)
        outcome.recording = recording
        return outcome

    def attach_record(self, pid: int) -> Outcome:
        return self.attached(pid, "attach-record", "record")

    def attach_trace(self, pid: int) -> Outcome:
        return self.attached(pid, "attach-trace", "trace", "--follow-calls=3", self.root)

    def stalled_reader(
        self, pid: int, before_reading: Callable[[], None] = lambda: None
    ) -> Outcome:
        """With many calls and a small ring, even a short-lived process fills its ring."""
        options = ("--follow-calls=7", "--event-ring=256k", f"--duration={2 * self.seconds}s")
        with self.load() as outcome:
            with self.attaching(pid, outcome, "trace", *options, self.root) as dwell:
                select.select([dwell.stdout], [], [], PATIENCE)  # it has attached
                for _ in range(2):
                    self.let_serve(outcome)
                before_reading()
        return outcome
