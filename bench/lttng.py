"""Records a program with LTTng-UST, through a session daemon of our own."""

import contextlib
import os
import pathlib
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

from bench.measure import Command

NOBODY = 65534
START_SECONDS = 10


@dataclass
class Trace:
    output: str
    disk_bytes: int
    lost: int


class Daemon:
    def __init__(self, home: pathlib.Path) -> None:
        self.home = home
        self.prefix = ["env", f"LTTNG_HOME={home}", "LTTNG_UST_ALLOW_BLOCKING=1"]
        if os.geteuid() == 0:
            # For root, LTTng ignores LTTNG_HOME and uses the daemon of the whole machine.
            os.chown(home, NOBODY, NOBODY)
            self.prefix += ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]

    def control(self, *arguments: str) -> str:
        # A member of the group `tracing` would be sent to the machine's daemon; nobody is in this.
        client = ["lttng", "--no-sessiond", "--group=dwell-bench", "--mi=xml"]
        return subprocess.run(
            [*self.prefix, *client, *arguments], check=True, capture_output=True, text=True
        ).stdout

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                self.control("list")
                return
            except subprocess.CalledProcessError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def record(self, program: pathlib.Path, arguments: Command) -> Trace:
        folder = self.home / "trace"
        reachable = shutil.copy(program, self.home)
        self.control("create", "bench", f"--output={folder}")
        ring = ["--subbuf-size=1M", "--num-subbuf=8", "--blocking-timeout=inf"]
        self.control("enable-channel", "--userspace", *ring, "spans")
        self.control("enable-event", "--userspace", "--channel=spans", "span:*")
        # The shell holds the process back until its id is the only one that is tracked.
        held = [*self.prefix, "sh", "-c", 'read -r go && exec "$@"', "sh", reachable, *arguments]
        with subprocess.Popen(
            held, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:
            self.control("track", "--userspace", f"--vpid={process.pid}")
            self.control("start")
            output, _ = process.communicate("\n")
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, held)
        self.control("stop")
        (discarded,) = ElementTree.fromstring(self.control("list", "bench")).findall(
            ".//{*}discarded_events"
        )
        self.control("destroy")
        disk_bytes = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
        shutil.rmtree(folder)
        return Trace(output, disk_bytes, int(discarded.text or ""))


@contextlib.contextmanager
def running_daemon() -> Iterator[Daemon]:
    with tempfile.TemporaryDirectory() as home:
        daemon = Daemon(pathlib.Path(home))
        command = [*daemon.prefix, "lttng-sessiond", "--no-kernel", "--quiet"]
        with subprocess.Popen(command) as process:
            try:
                daemon.wait_until_ready()
                yield daemon
            finally:
                process.terminate()
