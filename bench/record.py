"""CPU recording at 1000 Hz, beside perf and gperftools; and what the recorder itself costs."""

import pathlib
import re
import subprocess
import time

from bench.measure import (
    DWELL,
    LIBRARIES,
    PERF_RECORD,
    ROOT,
    WORKLOADS,
    Command,
    Estimate,
    Race,
    SideBySide,
    compile_program,
    cpu_seconds,
    folded,
    output_of,
    print_table,
    size,
    total_through,
)

SAMPLERS = ["perf", "timer"]
ROUNDS = 6
SHORT_ROUNDS = 25
STEADY_SECONDS = 2
CLOCKS = ["seconds", "cpu_seconds"]
LUA: Command = ["lua5.4", WORKLOADS / "compute.lua"]
SQLITE: Command = ["sqlite3", ":memory:", f".read {WORKLOADS}/query.sql"]


def recording(sampler: str, file: pathlib.Path) -> Command:
    return [DWELL, "record", f"--sampler={sampler}", "--cpu=1000", "-o", file, "--"]


def whole_share_of_perf(file: pathlib.Path) -> float:
    stacks = output_of(["perf", "script", "-i", file, "-F", "ip,sym", "--no-inline"])
    samples = stacks.strip().split("\n\n")
    return sum("__libc_start" in sample for sample in samples) / len(samples)


def compare(title: str, program: Command, scratch: pathlib.Path) -> None:
    files = {name: scratch / name for name in [*SAMPLERS, "floor", "perf.data", "gperftools"]}
    stacks_of_perf = ["--call-graph", "dwarf,65528"]
    gperftools = [f"LD_PRELOAD={LIBRARIES}/libprofiler.so.0", "CPUPROFILE_FREQUENCY=1000"]
    commands: dict[str, Command] = {
        "again": program,
        "floor": [*PERF_RECORD, "-o", files["floor"], "--", *program],
        **{name: [*recording(name, files[name]), *program] for name in SAMPLERS},
        "perf.data": [*PERF_RECORD, *stacks_of_perf, "-o", files["perf.data"], "--", *program],
        "gperftools": ["env", *gperftools, f"CPUPROFILE={files['gperftools']}", *program],
    }
    runs = SideBySide({name: (command, program) for name, command in commands.items()}, ROUNDS)

    def row(tool: str, name: str, whole: str = "") -> list[str]:
        file_size = size(files[name].stat().st_size) if name in files else ""
        return [tool, runs.ratio(name).text(), whole, file_size]

    rows = [
        ["target", "1.03x", "99%", ""],
        row("the plain run again", "again"),
        row("the floor: `perf record` with no stacks", "floor"),
    ]
    for name in SAMPLERS:
        stacks = folded(files[name])
        whole = 1 - total_through(stacks, "[truncated]") / sum(stacks.values())
        rows.append(row(f"dwell, {name} sampler", name, f"{whole:.1%}"))
    whole = whole_share_of_perf(files["perf.data"])
    rows.append(row("`perf record --call-graph dwarf,65528`", "perf.data", f"{whole:.1%}"))
    rows.append(row("gperftools", "gperftools", "not marked"))
    print_table(
        f"Recording {title} ({runs.baseline_seconds('again'):.2f} s plain)",
        ["", "CPU time", "whole stacks", "file"],
        rows,
    )


def measure_short_command(scratch: pathlib.Path) -> None:
    program = [compile_program(WORKLOADS / "short_sort.c", scratch)]
    record: Command = [DWELL, "record", "-o", scratch / "short.dwell", "--", *program]
    perf: Command = ["perf", "record", "-q", "--no-bpf-event", "--call-graph", "dwarf,65528"]
    contenders: dict[str, Command] = {
        "dwell": record,
        "dwell with no cache": ["env", "XDG_CACHE_HOME=/dev/null", *record],
        "`perf record`, which names nothing": [
            *perf,
            "-N",
            "-B",
            "-o",
            scratch / "short",
            *program,
        ],
    }
    race = Race({"plain": program, **contenders}, SHORT_ROUNDS)
    print_table(
        f"Added to a command of {race.seconds('plain') * 1000:.0f} ms (target: 25 ms)",
        ["", "wall time", "CPU time"],
        [
            [name, *(race.added_ms(name, "plain", clock).text(0, " ms") for clock in CLOCKS)]
            for name in contenders
        ],
    )


def recorder_beside_redis(hertz: int, scratch: pathlib.Path) -> list[str]:
    socket = scratch / f"{hertz}.sock"
    server: Command = ["redis-server", "--port", "0", "--unixsocket", socket, "--save", ""]
    client: Command = ["redis-benchmark", "-s", socket, "-t", "set", "-l", "-q"]
    record: Command = [DWELL, "record", f"--cpu={hertz}", "-o", scratch / "redis.dwell", "--"]

    def start(command: Command) -> subprocess.Popen[bytes]:
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    with start([*record, *server]) as recorder:
        while not socket.exists() and recorder.poll() is None:
            time.sleep(0.1)
        with start(client) as load:
            used = []
            for _ in range(ROUNDS + 1):  # the first round warms it up
                time.sleep(STEADY_SECONDS)
                used.append(cpu_seconds(recorder.pid))
            status = pathlib.Path(f"/proc/{recorder.pid}/status").read_text()
            load.terminate()
        recorder.terminate()
    shares = Estimate(100 * (b - a) / STEADY_SECONDS for a, b in zip(used, used[1:]))
    peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024
    return [f"`--cpu={hertz}`", shares.text(2, "%"), size(peak)]


def measure_recorder(scratch: pathlib.Path) -> None:
    print_table(
        "The recorder beside a busy Redis (target at 100 Hz: 0.5% and 40 MiB)",
        ["", "of a core", "peak RSS"],
        [recorder_beside_redis(hertz, scratch) for hertz in (100, 1000)],
    )


def share_of_rusage(sampler: str, program: Command, file: pathlib.Path) -> float:
    """The shell's `times` prints what getrusage says of itself and of its children."""
    times = output_of(
        [*recording(sampler, file), "bash", "-c", '"$@" >/dev/null; times', "bash", *program]
    )
    used = sum(60 * int(m) + float(s) for m, s in re.findall(r"(\d+)m([\d.]+)s", times))
    return sum(folded(file).values()) / 1e9 / used


def peak_of_recorder(sampler: str, rounds: int, file: pathlib.Path) -> int:
    status = output_of(
        [
            *recording(sampler, file),
            "sh",
            "-c",
            '"$@" >/dev/null; grep VmHWM /proc/$PPID/status',
            "sh",
            *LUA,
            str(rounds),
        ]
    )
    return int(status.split()[1]) * 1024


def check_accuracy(scratch: pathlib.Path) -> None:
    split = compile_program(ROOT / "tests/programs/split.c", scratch)
    file = scratch / "accuracy.dwell"
    rows = [["target", "90-110%", "90-110%", "70-80%", "flat"]]
    for sampler in SAMPLERS:
        shares = [f"{share_of_rusage(sampler, program, file):.1%}" for program in (SQLITE, LUA)]
        output_of([*recording(sampler, file), split, "50"])
        stacks = folded(file)
        three, one = total_through(stacks, "three_parts"), total_through(stacks, "one_part")
        peaks = [size(peak_of_recorder(sampler, rounds, file)) for rounds in (45, 450)]
        rows.append(
            [f"{sampler} sampler", *shares, f"{three / (three + one):.1%}", " and ".join(peaks)]
        )
    print_table(
        "Accuracy and the recorder's memory",
        [
            "",
            "sqlite3, of getrusage",
            "lua5.4, of getrusage",
            "a 3:1 split",
            "peak RSS, 1x and 10x the run",
        ],
        rows,
    )


def run(scratch: pathlib.Path) -> None:
    compare("sqlite3", SQLITE, scratch)
    compare("lua5.4", LUA, scratch)
    measure_short_command(scratch)
    measure_recorder(scratch)
    check_accuracy(scratch)
