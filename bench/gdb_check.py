"""
Compares dwell's stacks with gdb's, for the same thread at the same instruction.

gdb stops a running thread at a random moment, and gives its backtrace. A jump to itself is then
written over the thread's next instruction, and that thread alone is let go. It now uses CPU time
without changing a register or its stack, so an ordinary `dwell record -p` samples exactly the state
that gdb saw. Then the instruction is put back, and the program runs on to the next moment.

Where code has no unwind table gdb guesses, so its backtrace counts only as far as the first frame
in such code. That is the innermost frame in a stripped Go program.
"""

import bisect
import contextlib
import enum
import functools
import json
import os
import pathlib
import random
import re
import signal
import struct
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

from bench.ordinary_user import Process, start
from bench.sampled_stacks import Place, read_samples
from bench.service_phases import killed_at_exit, wait_until
from bench.services import PATIENCE

JUMP_TO_SELF = {"x86_64": b"\xeb\xfe", "aarch64": b"\0\0\0\x14"}[os.uname().machine]
SPIN_SECONDS = 0.06  # long enough for dwell to read the frames past the kernel's copy
LONGEST_RUN_SECONDS = 0.1
LAUNCHERS = ("prlimit", "setpriv", "env")
END_OF_REPLY = "--end of reply--"
PT_LOAD, PT_GNU_EH_FRAME = 1, 0x6474E550
GO = "/usr/lib/go-1.19/bin/go"  # which built Debian's Go programs
GO_TEXT_START_FIELD = 24

SETUP = """
set confirm off
set debuginfod enabled off
set debug-file-directory
set auto-load off
set backtrace past-main on
set backtrace past-entry on
handle all nostop noprint pass
handle SIGSTOP stop nopass
python
import json
def describe(tid):
    next(t for t in gdb.selected_inferior().threads() if t.ptid[1] == tid).switch()
    frame, frames = gdb.newest_frame(), []
    will_restart = False  # on aarch64, the kernel has gone back to the call before the stop
    if frame.architecture().name() != "aarch64":
        call, result = (int(frame.read_register(name)) for name in ("orig_rax", "rax"))
        will_restart = call >= 0 and -516 <= result <= -512  # ERESTARTSYS and the like
    while frame:
        if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
            frames.append([frame.pc(), frame.type() == gdb.SIGTRAMP_FRAME])
        last, frame = frame, frame.older()
    whole = last.unwind_stop_reason() == gdb.FRAME_UNWIND_OUTERMOST
    print("THREAD", json.dumps([will_restart, whole, frames]))
def swap(address, code):
    print("WAS", bytes(gdb.selected_inferior().read_memory(address, len(code))).hex())
    gdb.selected_inferior().write_memory(address, code)
end
"""


class Verdict(enum.Enum):
    """From best to worst."""

    SAME = "the same"
    SAME_SO_FAR = "the same as far as gdb is sound"
    TRUNCATED = "truncated by dwell"
    DIFFERENT = "different"


@dataclass
class Comparison:
    by_gdb: tuple[Place, ...]  # as far as it is sound
    gdb_is_whole: bool
    by_dwell: tuple[Place, ...]
    truncated: bool

    @property
    def verdict(self) -> Verdict:
        if any(ours != theirs for ours, theirs in zip(self.by_dwell, self.by_gdb)):
            return Verdict.DIFFERENT
        extra_frames = len(self.by_dwell) - len(self.by_gdb)
        if extra_frames > 0 and self.gdb_is_whole or extra_frames < 0 and not self.truncated:
            return Verdict.DIFFERENT
        if self.truncated:
            return Verdict.TRUNCATED
        return Verdict.SAME if self.gdb_is_whole else Verdict.SAME_SO_FAR

    def __str__(self) -> str:
        ours, theirs = (" ".join(map(str, stack)) for stack in (self.by_dwell, self.by_gdb))
        return f"{self.verdict.value}\n  dwell: {ours}\n  gdb:   {theirs}"


@functools.lru_cache(maxsize=16)
def offsets_with_unwind_table(file: str) -> list[tuple[int, int]]:
    """Sorted ranges, from .eh_frame_hdr in the one encoding that linkers write."""
    image = pathlib.Path(file).read_bytes()
    (first,), (size, count) = struct.unpack_from("<Q", image, 32), struct.unpack(
        "<HH", image[54:58]
    )
    segments = [struct.unpack_from("<I4xQQ8xQ", image, first + n * size) for n in range(count)]
    loaded = [segment[1:] for segment in segments if segment[0] == PT_LOAD]

    def offset_of(address: int) -> int:
        return next(int(address - base + at) for at, base, n in loaded if 0 <= address - base <= n)

    ranges = []
    for _, at, base, _ in (segment for segment in segments if segment[0] == PT_GNU_EH_FRAME):
        if image[at : at + 4] != b"\x01\x1b\x03\x3b":
            raise ValueError(f"{file}: .eh_frame_hdr has an unusual encoding")
        (entries,) = struct.unpack_from("<I", image, at + 8)
        for code, entry in struct.iter_unpack("<ii", image[at + 12 : at + 12 + 8 * entries]):
            (length,) = struct.unpack_from("<I", image, offset_of(base + entry) + 12)
            ranges.append((offset_of(base + code), offset_of(base + code) + length))
    return sorted(ranges)


def has_unwind_table(place: Place) -> bool:
    if place.file == "[vdso]":
        return True
    ranges = offsets_with_unwind_table(place.file)
    after = bisect.bisect_right(ranges, place.offset, key=lambda each: each[0])
    return after > 0 and place.offset < ranges[after - 1][1]


def is_in_go_wrapper(place: Place) -> bool:
    """Profiles leave out the methods that Go's compiler generates, so none can be compared."""
    listing = subprocess.run(["readelf", "-SW", place.file], capture_output=True, text=True).stdout
    sections = {
        name: (int(address, 16), int(offset, 16))
        for name, address, offset in re.findall(r"(\.\w+) +PROGBITS +(\w+) (\w+)", listing)
    }
    if ".gopclntab" not in sections:
        return False
    with open(place.file, "rb") as file:
        file.seek(sections[".gopclntab"][1] + GO_TEXT_START_FIELD)
        (go_start,) = struct.unpack("<Q", file.read(8))
    # Go's addr2line takes Go's code to begin the section, though with cgo some C comes first.
    start, offset = sections[".text"]
    address = place.offset - offset + start - (go_start - start)
    command = [GO, "tool", "addr2line", place.file]
    said = subprocess.run(command, input=f"{address:#x}\n", capture_output=True, text=True).stdout
    return "<autogenerated>" in said


def sound_frames(pid: int, frames: list[tuple[int, bool]]) -> tuple[tuple[Place, ...], bool]:
    """Gives those that gdb found by unwind tables, and whether it needed nothing else."""
    maps = pathlib.Path(f"/proc/{pid}/maps").read_text()
    code = [
        (int(low, 16), int(high, 16), int(offset, 16), file)
        for low, high, offset, file in re.findall(
            r"^(\w+)-(\w+) ..x. (\w+) \S+ \d+ +(\S+)$", maps, re.M
        )
    ]
    places: list[Place] = []
    interrupted = True
    for pc, is_signal_frame in frames:
        # No call comes before a signal's trampoline: the handler returns to its first byte.
        address = pc if interrupted or is_signal_frame else pc - 1
        found = [Place(f, address - low + at) for low, high, at, f in code if low <= pc < high]
        places += found
        if not found or not has_unwind_table(found[0]):
            return tuple(places), False
        interrupted = is_signal_frame
    return tuple(places), True


def task_files(pid: int, name: str) -> dict[int, str]:
    """A file of /proc for each thread that is still there."""
    texts = {}
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for tid in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                texts[int(tid)] = pathlib.Path(f"/proc/{pid}/task/{tid}/{name}").read_text()
    return texts


def thread_states(pid: int) -> dict[int, str]:
    return {tid: stat.rsplit(") ", 1)[1][0] for tid, stat in task_files(pid, "stat").items()}


def running_threads(pid: int) -> list[int]:
    return [tid for tid, state in thread_states(pid).items() if state == "R"]


def has_ended(pid: int) -> bool:
    return set(thread_states(pid).values()) <= {"Z", "X"}


def cpu_seconds(pid: int) -> float:
    return sum(int(text.split()[0]) for text in task_files(pid, "schedstat").values()) / 1e9


def is_at_work(pid: int) -> bool:
    """On a slow machine the launchers take long too, and gdb may not attach while they are root."""
    is_launcher = task_files(pid, "comm").get(pid, "").strip() in LAUNCHERS
    return not is_launcher and bool(running_threads(pid)) and cpu_seconds(pid) > 0.05


def family(pid: int) -> list[int]:
    children = " ".join(task_files(pid, "children").values()).split()
    return [pid, *(member for child in children for member in family(int(child)))]


class Session:
    """A gdb, and the process that it holds."""

    def __init__(self, gdb: Process, dwell: pathlib.Path, folder: pathlib.Path) -> None:
        self.gdb, self.dwell, self.folder = gdb, dwell, folder
        self.pid = 0

    def send(self, commands: str) -> None:
        assert self.gdb.stdin
        self.gdb.stdin.write(f"{commands}\necho \\n{END_OF_REPLY}\\n\n".encode())
        self.gdb.stdin.flush()

    def reply(self) -> str:
        assert self.gdb.stdout
        text = ""
        while END_OF_REPLY not in (line := self.gdb.stdout.readline().decode(errors="replace")):
            if not line:
                raise RuntimeError(f"gdb has ended: {text}")
            text += line
        return text

    def ask(self, commands: str) -> str:
        self.send(commands)
        return self.reply()

    def attach(self, root: int) -> bool:
        """To a busy process of the family. False if there was none before it ended."""

        def found_one() -> bool:
            busy = [pid for pid in family(root) if is_at_work(pid)]
            self.pid = random.choice(busy) if busy else 0
            return bool(busy) or has_ended(root)

        wait_until(found_one, lambda: "the program uses no CPU time")
        return self.pid != 0 and "ptrace:" not in self.ask(f"attach {self.pid}")

    def stop(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGSTOP)
        self.reply()

    def use_cpu(self, seconds: float) -> None:
        enough = cpu_seconds(self.pid) + seconds
        wait_until(
            lambda: cpu_seconds(self.pid) >= enough or has_ended(self.pid),
            lambda: f"process {self.pid} does not run",
        )

    def run_to_random_moment(self) -> int | None:
        """Gives a thread that was running just before."""
        self.send("set scheduler-locking off\ncontinue")
        self.use_cpu(random.uniform(0, LONGEST_RUN_SECONDS))
        running = running_threads(self.pid)
        self.stop()
        return random.choice(running) if running else None

    def describe(self, tid: int) -> tuple[bool, bool, list[tuple[int, bool]]] | None:
        """Whether its system call will restart, whether gdb reached the root, and its frames."""
        found = re.search(r"THREAD (.*)", self.ask(f"python describe({tid})"))
        if not found:
            return None
        will_restart, whole, frames = json.loads(found[1])
        return will_restart, whole, frames

    def swap_code(self, address: int, code: bytes) -> bytes:
        said = self.ask(f"python swap({address}, {code!r})")
        found = re.search(r"WAS (\w+)", said)
        if not found or "Error" in said:
            raise RuntimeError(said)
        return bytes.fromhex(found[1])

    def record_spinning(self, pc: int) -> pathlib.Path:
        recording = self.folder / "moment.dwell"
        recording.unlink(missing_ok=True)
        original = self.swap_code(pc, JUMP_TO_SELF)
        command = [str(self.dwell), "record", "-o", str(recording), "-p", str(self.pid)]
        with killed_at_exit(start(command, self.folder, subprocess.PIPE)) as dwell:
            wait_until(lambda: recording.exists() or dwell.poll(), lambda: "no recording")
            self.send("set scheduler-locking on\ncontinue")
            self.use_cpu(SPIN_SECONDS)
            dwell.send_signal(signal.SIGINT)
            said = dwell.communicate(timeout=PATIENCE)[0]
            self.stop()
        if dwell.returncode:
            raise RuntimeError(said.decode(errors="replace"))
        self.swap_code(pc, original)
        return recording

    def compare_next_moment(self) -> Comparison | None:
        """None if the moment is of no use. One sample that differs decides; else the best does."""
        tid = self.run_to_random_moment()
        before = self.describe(tid) if tid else None
        if not tid or not before:
            return None
        will_restart, reached_first_frame, frames = before
        if will_restart:  # the thread would go back into the kernel, and not spin
            return None
        by_gdb, sound = sound_frames(self.pid, frames)
        if by_gdb and is_in_go_wrapper(by_gdb[0]):
            return None
        samples = read_samples(self.dwell, self.record_spinning(frames[0][0]))
        if self.describe(tid) != before:
            return None
        # A signal's handler may have run meanwhile. If no sample is at the instruction, all count.
        samples = [sample for sample in samples if sample.tags["tid"] == str(tid)]
        samples = [sample for sample in samples if sample.stack[:1] == by_gdb[:1]] or samples
        comparisons = [
            Comparison(by_gdb, sound and reached_first_frame, each.stack, "truncated" in each.tags)
            for each in samples
        ]
        comparisons.sort(key=lambda each: list(Verdict).index(each.verdict))
        different = [each for each in comparisons if each.verdict == Verdict.DIFFERENT]
        return next(iter(different or comparisons), None)


@contextlib.contextmanager
def gdb_session(dwell: pathlib.Path, folder: pathlib.Path) -> Iterator[Session]:
    command = ["env", f"HOME={folder}", "gdb", "-q", "-nx"]
    with killed_at_exit(start(command, folder, subprocess.PIPE, stdin=subprocess.PIPE)) as gdb:
        session = Session(gdb, dwell, folder)
        session.ask(SETUP)
        yield session


def compare(session: Session, root: int, moments: int) -> list[Comparison]:
    """Gives fewer than were asked for if the process ends first."""
    comparisons: list[Comparison] = []
    if not session.attach(root):
        return comparisons
    for _ in range(10 * moments):
        if len(comparisons) == moments or has_ended(session.pid):
            break
        if comparison := session.compare_next_moment():
            comparisons.append(comparison)
    session.ask("detach")
    return comparisons
