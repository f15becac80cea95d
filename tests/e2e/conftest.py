import contextlib
import fcntl
import functools
import hashlib
import itertools
import os
import pathlib
import shutil
import signal
import subprocess
import tempfile

import hypothesis
import pytest

import support
from example import build_bookshop
from support import GO, PROGRAMS, go_environment, run, tool

# A command to put before a C or C++ compiler's, as tests/ports/guest.sh does.
COMPILER_LAUNCHER = os.environ.get("DWELL_COMPILER_LAUNCHER", "").split()

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=hypothesis.HealthCheck.all(),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_personal_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("PPROF_TMPDIR", str(tmp_path / "saved"))
    monkeypatch.setenv("PPROF_BINARY_PATH", str(tmp_path / "binaries"))
    monkeypatch.setenv("no_proxy", "*")
    for name in list(os.environ):
        if name.startswith(("OTEL_", "DD_", "PYROSCOPE_", "DEBUGINFOD_", "DWELL_DEBUG")):
            monkeypatch.delenv(name)


def pytest_collection_modifyitems(items):
    """So that no worker stands idle until the end."""
    items.sort(key=lambda item: item.get_closest_marker("alone") is not None)


@pytest.fixture(autouse=True)
def turn(request):
    """A test that is marked `alone` waits until no other worker is running one."""
    with open(__file__) as shared:
        is_alone = request.node.get_closest_marker("alone")
        fcntl.flock(shared, fcntl.LOCK_EX if is_alone else fcntl.LOCK_SH)
        yield
        fcntl.flock(shared, fcntl.LOCK_UN)


@pytest.fixture(scope="session")
def public_folder():
    """Unlike pytest's own folders, one that another user can reach."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield pathlib.Path(folder)


@pytest.fixture
def workspace(public_folder):
    """A folder that any user can write to."""
    folder = pathlib.Path(tempfile.mkdtemp(dir=public_folder))
    folder.chmod(0o777)
    return folder


@pytest.fixture(scope="session")
def moved_dwell(public_folder):
    shutil.copytree(support.PREFIX, public_folder / "moved", symlinks=True)
    return public_folder / "moved/bin/dwell"


@pytest.fixture(scope="session")
def build(public_folder):
    """Compiles one of tests/programs, once for each set of flags."""

    @functools.cache
    def compile_program(name, *flags, compiler=None):
        source = PROGRAMS / name
        folder = public_folder / hashlib.sha1(repr((name, flags, compiler)).encode()).hexdigest()
        folder.mkdir(exist_ok=True)
        binary = folder / source.stem
        if source.is_dir():
            run(
                tool(GO[compiler or "1.26"]),
                "build",
                "-o",
                binary,
                *flags,
                cwd=source,
                env=go_environment(),
            )
        elif source.suffix == ".rs":
            run(tool("rustc"), "-O", "-g", *flags, "-o", binary, source)
        else:
            compiler = compiler or {".c": "gcc", ".cpp": "g++"}[source.suffix]
            run(
                *COMPILER_LAUNCHER,
                tool(compiler),
                "-O2",
                "-g",
                "-D_GNU_SOURCE",
                "-pthread",
                "-o",
                binary,
                source,
                *flags,
            )
        return binary

    return compile_program


@pytest.fixture(scope="session")
def reference_pprof(public_folder):
    """What `go tool pprof` of Go 1.26 runs."""
    binary = public_folder / "pprof"
    run(
        tool(GO["1.26"]),
        "build",
        "-o",
        binary,
        "cmd/pprof",
        env={**go_environment(), "CGO_ENABLED": "0"},
    )
    return binary


@pytest.fixture(scope="session")
def perf_events(public_folder):
    result = run(
        support.DWELL,
        "record",
        "--sampler=perf",
        "-o",
        public_folder / "probe",
        "true",
        status=None,
    )
    if "perf events are denied" in result.stderr:
        support.unavailable("permission to use perf events")


@pytest.fixture(params=["perf", "timer"])
def sampler(request):
    if request.param == "perf":
        request.getfixturevalue("perf_events")
    return request.param


@pytest.fixture
def record(sampler, workspace):
    """Records a command under each sampler in turn."""

    def record_command(*command, options=(), **run_options):
        return support.record(
            workspace / "recording.dwell",
            *command,
            options=(f"--sampler={sampler}", *options),
            **run_options,
        )

    return record_command


@pytest.fixture
def path(tmp_path):
    """Where a test's recording goes."""
    return tmp_path / "recording.dwell"


@pytest.fixture
def marked(build):
    return build("marked.c", *support.LINKED)


@pytest.fixture(scope="session")
def bookshop(tmp_path_factory):
    return build_bookshop(tmp_path_factory.mktemp("bookshop"), support.PREFIX)


@pytest.fixture
def spawn():
    """Starts commands, each in a process group that ends with the test."""
    started = []

    def start(*command, **options):
        for stream in ("stdin", "stdout", "stderr"):
            options.setdefault(stream, subprocess.PIPE)
        options.setdefault("start_new_session", True)
        started.append(subprocess.Popen([str(word) for word in command], text=True, **options))
        return started[-1]

    yield start
    for process in started:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def saved(tmp_path):
    """Writes bytes or text to a new file, and gives its path."""
    numbers = itertools.count()

    def save(content):
        path = tmp_path / f"input{next(numbers)}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
