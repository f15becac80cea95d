"""What tests of attaching as an ordinary user need."""

import contextlib
import hashlib
import os
import pathlib
import signal
import tempfile

from support import TIMEOUT, unavailable, wait_until


def require_permission_to_attach():
    scope = pathlib.Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and scope.read_text() != "0\n":
        unavailable("permission for an ordinary user to attach (kernel.yama.ptrace_scope=0)")


def program_code(pid):
    """A digest of the program's code as it is in memory, which hooks change."""
    program = os.readlink(f"/proc/{pid}/exe")
    digest = hashlib.sha1()
    with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for span, permissions, *_, name in map(str.split, maps):
            if "x" in permissions and name == program:
                start, end = (int(address, 16) for address in span.split("-"))
                digest.update(os.pread(memory.fileno(), end - start, start))
    return digest.hexdigest()


def is_attaching(recorder_pid):
    """Hooks may go in over several pauses, and record nothing until the tracer's thread is done."""
    for name in pathlib.Path(f"/proc/{recorder_pid}/task").glob("*/comm"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if name.read_text() == "dwell-tracer\n":
                return True
    return False


class Cues:
    """A program that answers each line of input with one of its own, and starts with an answer."""

    def __init__(self, process):
        self.process, self.pid = process, process.pid
        assert process.stdout.readline() == "done\n"

    def do(self, *lines):
        for line in lines:
            print(line, file=self.process.stdin, flush=True)
            answer = self.process.stdout.readline().strip()
            assert answer, self.process.stderr.read()
        return answer


def descendants(pid):
    children = pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [found for child in map(int, children) for found in (child, *descendants(child))]


@contextlib.contextmanager
def attached(spawn, dwell, path, *options, **spawn_options):
    """Records while the block runs. What it yields has dwell's messages as `said` afterwards."""
    path.unlink(missing_ok=True)
    recorder = spawn(dwell, "record", "-o", path, *options, **spawn_options)
    wait_until(lambda: path.exists() or recorder.poll() is not None)
    assert recorder.poll() is None, recorder.stderr.read()
    yield recorder
    recorder.send_signal(signal.SIGINT)
    recorder.said = recorder.communicate(timeout=TIMEOUT)[1]
    assert recorder.returncode == 0, recorder.said


@contextlib.contextmanager
def own_cgroup():
    """A new cgroup below the test's own, whose processes are killed afterwards."""
    lines = pathlib.Path("/proc/self/cgroup").read_text().splitlines()
    own = next(line[3:] for line in lines if line.startswith("0::"))
    mounts = map(pathlib.Path, ("/sys/fs/cgroup", "/sys/fs/cgroup/unified"))
    mount = next((path for path in mounts if (path / "cgroup.procs").exists()), None)
    if not mount or not os.access(f"{mount}{own}", os.W_OK):
        unavailable("permission to make a cgroup")
    folder = pathlib.Path(tempfile.mkdtemp(prefix="dwell-test-", dir=f"{mount}{own}"))
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        (folder / "cgroup.kill").write_text("1")
        wait_until(lambda: "populated 0" in (folder / "cgroup.events").read_text())
        for below in sorted(folder.glob("**"), reverse=True):
            below.rmdir()
