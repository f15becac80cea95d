"""What metrics cost, and whether the recorder stays flat while its back end comes and goes."""

import http.server
import os
import pathlib
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bench.measure import DWELL, ROOT, Command, build_go, compile_program, print_table, size

SECONDS = 10
PERIODS = 300
PERIOD = 0.2
OUTAGE = range(60, 200)
PREFIX = DWELL.parents[1]


@contextmanager
def running(command: Command) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def cpu_ns(pid: int) -> int:
    threads = pathlib.Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads)


def metrics_cost(title: str, program: Command, scratch: pathlib.Path) -> list[str]:
    """Shares of a core: what metrics add to the program, and to the recorder."""
    record: Command = [DWELL, "record", "--cpu=off", "-o"]
    with (
        running([*record, scratch / "on", "--", *program]) as on,
        running([*record, scratch / "off", "--metrics=off", "--", *program]) as off,
    ):
        time.sleep(2)
        pids = [on.pid, off.pid]
        pids += [int(pathlib.Path(f"/proc/{p}/task/{p}/children").read_text()) for p in pids]
        before = [cpu_ns(pid) for pid in pids]
        time.sleep(SECONDS)
        used = [(cpu_ns(pid) - start) / (SECONDS * 1e9) for pid, start in zip(pids, before)]
    return [title, f"{used[2] - used[3]:.3%}", "0.1%", f"{used[0] - used[1]:.3%}"]


class Receiver(http.server.BaseHTTPRequestHandler):
    is_down = False

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        if not Receiver.is_down:
            self.send_response_only(200)
            self.end_headers()


def footprint(pid: int, folder: pathlib.Path) -> list[str]:
    resident = int(pathlib.Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096
    on_disk = 0
    for entry in os.scandir(folder):
        try:
            on_disk += entry.stat().st_size
        except FileNotFoundError:
            continue
    return [size(resident), str(len(os.listdir(f"/proc/{pid}/fd"))), size(on_disk)]


def soak(service: pathlib.Path, scratch: pathlib.Path) -> None:
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    folder = scratch / "pieces"
    options = [f"--period={PERIOD}s", "--keep=20", "--heap=4k", "--listen=0"]
    for name in ("pyroscope", "datadog", "otlp"):
        options.append(f"--{name}=http://127.0.0.1:{server.server_port}")
    rows = []
    with running([DWELL, "record", "-o", folder, *options, "--", service]) as recorder:
        assert recorder.stdin
        start = time.monotonic()
        for period in range(1, PERIODS + 1):
            Receiver.is_down = period in OUTAGE
            recorder.stdin.write(b"keep 500\n" + b"serve 1\n" * 50 + b"free 500\n")
            recorder.stdin.flush()
            time.sleep(max(0, start + period * PERIOD - time.monotonic()))
            if period % 50 == 0:
                state = "down" if Receiver.is_down else "up"
                rows.append([str(period), state, *footprint(recorder.pid, folder)])
        errors = recorder.communicate()[1].decode()
    server.shutdown()
    heading = ["period", "back ends", "resident memory", "descriptors", "disk"]
    print_table("The recorder over a soak", heading, rows)
    print("\n" + "\n".join(f"    {line}" for line in errors.splitlines() if " sent to " in line))


def run(scratch: pathlib.Path) -> None:
    linked = [f"-I{PREFIX}/include", f"-L{PREFIX}/lib", "-ldwell", f"-Wl,-rpath,{PREFIX}/lib"]
    service = compile_program(ROOT / "tests/programs/long_running.c", scratch, *linked)
    go_program = build_go(ROOT / "tests/programs/gostats", scratch)
    print_table(
        "What metrics add, as a share of one core",
        ["", "to the program", "target", "to the recorder"],
        [metrics_cost("C", [service], scratch), metrics_cost("Go", [go_program, "wait"], scratch)],
    )
    soak(service, scratch)
