"""CPU recording at 1000 Hz, beside perf and gperftools."""

import pathlib
import re

from bench.measure import (
    DWELL,
    LIBRARIES,
    ROOT,
    WORKLOADS,
    Command,
    Race,
    compile_program,
    folded,
    output_of,
    print_table,
    size,
    total_through,
)

SAMPLERS = ["perf", "timer"]
ROUNDS = 9
LUA: Command = ["lua5.4", WORKLOADS / "compute.lua"]
SQLITE: Command = ["sqlite3", ":memory:", f".read {WORKLOADS}/query.sql"]


def recording(sampler: str, file: pathlib.Path) -> Command:
    return [DWELL, "record", f"--sampler={sampler}", "--cpu=1000", "-o", file, "--"]


def whole_share_of_perf(file: pathlib.Path) -> float:
    stacks = output_of(["perf", "script", "-i", file, "-F", "ip,sym", "--no-inline"])
    samples = stacks.strip().split("\n\n")
    return sum("__libc_start" in sample for sample in samples) / len(samples)


def compare(title: str, program: Command, scratch: pathlib.Path) -> None:
    files = {name: scratch / name for name in [*SAMPLERS, "perf.data", "gperftools"]}
    race = Race(
        {
            "plain": program,
            **{name: [*recording(name, files[name]), *program] for name in SAMPLERS},
            "perf.data": [
                "perf",
                "record",
                "-q",
                "-N",
                "-e",
                "cpu-clock",
                "-F",
                "1000",
                "--call-graph",
                "dwarf",
                "-o",
                files["perf.data"],
                "--",
                *program,
            ],
            "gperftools": [
                "env",
                f"LD_PRELOAD={LIBRARIES}/libprofiler.so.0",
                "CPUPROFILE_FREQUENCY=1000",
                f"CPUPROFILE={files['gperftools']}",
                *program,
            ],
        },
        ROUNDS,
    )

    def row(tool: str, name: str, whole: str) -> list[str]:
        file_size = files[name].stat().st_size
        return [
            tool,
            f"{race.ratio(name, 'plain'):.3f}x",
            whole,
            size(file_size),
            f"1/{files['perf.data'].stat().st_size / file_size:.0f}",
        ]

    rows = [["target", "1.08x", "99%", "", "1/50"]]
    for name in SAMPLERS:
        stacks = folded(files[name])
        whole = 1 - total_through(stacks, "[truncated]") / sum(stacks.values())
        rows.append(row(f"dwell, {name} sampler", name, f"{whole:.1%}"))
    rows.append(
        row(
            "perf record --call-graph dwarf",
            "perf.data",
            f"{whole_share_of_perf(files['perf.data']):.1%}",
        )
    )
    rows.append(row("gperftools", "gperftools", "not marked"))
    print_table(
        f"Recording {title} ({race.seconds('plain'):.2f} s plain)",
        ["", "wall time", "whole stacks", "file", "of perf's file"],
        rows,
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
    check_accuracy(scratch)
