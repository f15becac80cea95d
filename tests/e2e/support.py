"""Runs the installed dwell, and reads what it prints."""

import collections
import json
import os
import pathlib
import platform
import re
import shutil
import signal
import subprocess
import time

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests/programs"
WORKLOADS = ROOT / "bench/workloads"
PROFILES = ROOT.parent / "shared/profiles"
PREFIX = pathlib.Path(os.environ.get("DWELL_PREFIX", ROOT / "build/dev/installed"))
DWELL = PREFIX / "bin/dwell"
# Readers run under ASan and UBSan in every test, unless it says otherwise.
SANITIZED = os.environ.get("DWELL_SANITIZED", ROOT / "build/dev/sanitized/bin/dwell")
GO = {
    "1.19": "/usr/lib/go-1.19/bin/go",
    "1.26": os.environ.get("DWELL_GO", os.path.expanduser("~/.cache/dwell/go1.26/bin/go")),
    "1.27": os.environ.get(
        "DWELL_NEXT_GO", os.path.expanduser("~/.cache/dwell/go1.27/usr/lib/go-1.27/bin/go")
    ),
}
DELVE = os.environ.get("DWELL_DLV", os.path.expanduser("~/.cache/dwell/delve/bin/dlv"))
# A Python that has OpenTelemetry's own protobuf package.
OTEL_PYTHON = os.environ.get("DWELL_OTEL", os.path.expanduser("~/.cache/dwell/otel/bin/python"))
PYTHONS = pathlib.Path(os.environ.get("DWELL_PYTHONS", os.path.expanduser("~/.cache/dwell")))
SYSROOTS = pathlib.Path(os.environ.get("DWELL_SYSROOTS", os.path.expanduser("~/.cache/dwell")))
VIEWERS = pathlib.Path(os.environ.setdefault("DWELL_VIEWERS", str(ROOT / "build/dev/viewers")))
PROCESSOR = platform.machine()
BRANCH_PROTECTION = "-fcf-protection" if PROCESSOR == "x86_64" else "-mbranch-protection=standard"
SYSTEM_CALL = {
    "x86_64": {"mremap": 25, "socket": 41, "munlock": 150, "reboot": 169, "timer_create": 222},
    "aarch64": {"mremap": 216, "socket": 198, "munlock": 229, "reboot": 142, "timer_create": 107},
}[PROCESSOR]
SANITIZER_STATUS = 99
NOBODY = 65534
NO_PTRACE = "-DALSO_DENIED=SYS_ptrace"  # for deny_perf.c
TIMEOUT = 120

os.environ["ASAN_OPTIONS"] = os.environ["UBSAN_OPTIONS"] = f"exitcode={SANITIZER_STATUS}"


def unavailable(what):
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing")
    pytest.skip(f"{what} is missing")


def tool(name):
    return shutil.which(name) or unavailable(name)


def node():
    """For the scripts of tests/viewers."""
    if not (VIEWERS / "installed.json").exists():
        unavailable("the installation of tests/viewers")
    return tool("node")


def library(name):
    path = pathlib.Path(f"/usr/lib/{PROCESSOR}-linux-gnu") / name
    return path if path.exists() else unavailable(name)


def shared_profile(name):
    return PROFILES / name if (PROFILES / name).exists() else unavailable(f"../shared ({name})")


def run(*command, status=0, text=True, **options):
    """Runs a command to its end, and checks its status unless that is None."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run(
        [str(word) for word in command], capture_output=True, text=text, timeout=TIMEOUT, **options
    )
    assert result.returncode != SANITIZER_STATUS, result.stderr
    assert status is None or result.returncode == status, result.stderr
    return result


def cmake_build(source, folder, *options):
    run(tool("cmake"), "-S", source, "-B", folder, "-GNinja", *options)
    run("cmake", "--build", folder)


def commands():
    listed = re.search(r"Commands:\n(.*?)\n\n", run(DWELL, "--help").stdout, re.DOTALL)[1]
    return re.findall(r"^  (\w+)", listed, re.MULTILINE)


def go_environment():
    return {**os.environ, "GO111MODULE": "off", "GOFLAGS": "", "GOTOOLCHAIN": "local", "CC": "gcc"}


def pprof(*arguments, **options):
    return run(SANITIZED, "pprof", *arguments, **options)


def as_nobody():
    """Options for `run` that drop root, if we have it."""
    return {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}


class Stacks(collections.Counter):
    """Folded stacks: a tuple of frames, root first, to its value."""

    @classmethod
    def parse(cls, text):
        stacks = cls()
        for line in text.splitlines():
            frames, value = line.rsplit(" ", 1)
            stacks[tuple(frames.split(";"))] += int(value)
        return stacks

    def where(self, wanted):
        return Stacks({stack: value for stack, value in self.items() if wanted(stack)})

    def through(self, frame):
        return self.where(lambda stack: frame in stack)

    def ending_in(self, *frames):
        return self.where(lambda stack: stack[-len(frames) :] == frames)

    @property
    def whole(self):
        return self.where(lambda stack: stack[0] != "[truncated]")

    @property
    def without_kernel(self):
        """Interrupts, which other programs may cause, count as the function that they stopped."""
        stacks = Stacks()
        for stack, value in self.items():
            end = stack.index("[kernel]", 1) if "[kernel]" in stack[1:] else len(stack)
            stacks[stack[:end]] += value
        return stacks

    @property
    def ms(self):
        return self.total() / 1e6


def folded(*arguments):
    return Stacks.parse(pprof("-folded", *arguments).stdout)


def top_rows(text):
    """The table of a -top report: each name to its flat and cum figures, as printed."""
    table = text.split("cum%\n", 1)[1]
    rows = (line.split(None, 5) for line in table.splitlines())
    return {row[5]: (row[0], row[3]) for row in rows}


def flat_rows(*arguments, **options):
    rows = top_rows(pprof("-top", "-trim=false", *arguments, **options).stdout)
    return {name: flat for name, (flat, _) in rows.items() if flat != "0"}


Recorded = collections.namedtuple("Recorded", "path stdout stderr stacks")


def record(path, *command, options=(), dwell=(DWELL,), **run_options):
    result = run(*dwell, "record", "-o", path, *options, "--", *command, **run_options)
    return Recorded(path, result.stdout, result.stderr, folded(path))


def about(expected, share=0.15):
    return pytest.approx(expected, rel=share)


CLOCK_STATUS = 3
SMALL_RING = "--event-ring=256k"
INCLUDE = f"-I{PREFIX}/include"
LINKED = (INCLUDE, f"-L{PREFIX}/lib", "-ldwell", f"-Wl,-rpath,{PREFIX}/lib")


def trace(path, *command, options=(), **run_options):
    """Records a command's events, and no samples unless the options ask for them."""
    return run(DWELL, "record", "-o", path, "--cpu=off", *options, "--", *command, **run_options)


def record_script(build, path, lines, *options):
    script = "".join(" ".join(map(str, line)) + "\n" for line in lines)
    trace(path, build("scripted.c", *LINKED), options=["--clock=monotonic", *options], input=script)


# A script in which a flow is received 300 us before it is sent.
SKEWED = [
    (0, 9000000, "create", 1),
    (1, 9000000, "instant", 0),
    (0, 9500000, "send", 0),
    (1, 9200000, "receive", 2),
    (1, 9900000, "exit", 0),
    (0, 9900000, "join", 1),
]


def read_json(command, *arguments, status=0, dwell=SANITIZED):
    """A reader's objects. A machine whose clock contradicts the order cannot run the test."""
    result = run(dwell, command, "--json", *arguments, status=None)
    if result.returncode == CLOCK_STATUS and status == 0:
        pytest.skip(result.stderr)
    assert result.returncode == status, result.stderr
    return [json.loads(line) for line in result.stdout.split("\n")[:-1]]


def events(*arguments, **options):
    return read_json("events", *arguments, **options)


def check(path, **options):
    return read_json("check", path, **options)[0]


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def stat_fields(pid):
    """Those of /proc/PID/stat that follow the name. The first is the state."""
    return pathlib.Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()


def suspend(child, stop=signal.SIGSTOP):
    """Returns once it has stopped."""
    child.send_signal(stop)
    os.waitid(os.P_PID, child.pid, os.WSTOPPED)


class Service:
    """A run of long_running.c."""

    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def do(self, *lines):
        for line in lines:
            print(line, file=self.process.stdin, flush=True)
            assert self.process.stdout.readline() == "done\n"

    def pieces(self):
        return sorted(self.folder.glob("2*.dwell"))

    def await_cuts(self, count=2):
        """Returns the piece that was begun last."""
        seen = set(self.pieces())
        for _ in range(count):
            wait_until(lambda: set(self.pieces()) - seen)
            seen |= set(self.pieces())
        return max(seen)

    def end(self, status=0):
        errors = self.process.communicate(timeout=60)[1]
        assert self.process.returncode == status, errors
        return errors


class Cued:
    """A recording of a program that writes 400,000 events at each cue."""

    def __init__(self, spawn, marked, path, *options):
        self.recorder = spawn(
            DWELL, "record", "-o", path, "--cpu=off", SMALL_RING, *options, marked, "on_cue", 100000
        )
        self.await_ready()
        while not path.exists():
            time.sleep(0.01)

    def await_ready(self):
        assert self.recorder.stdout.readline() == "ready\n"

    def stall(self):
        suspend(self.recorder)

    def cue(self):
        self.recorder.stdin.write("go\n")
        self.recorder.stdin.flush()
