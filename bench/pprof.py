"""The analyser, beside the pprof of Go 1.26."""

import pathlib
import random
from collections.abc import Sequence

from bench.measure import (
    DWELL,
    GO,
    PROFILES,
    WORKLOADS,
    Estimate,
    Race,
    build_pprof,
    compile_program,
    output_of,
    print_table,
    size,
)

ROUNDS = 6


def compare(
    title: str, target: str, reference: pathlib.Path, arguments: Sequence[str | pathlib.Path]
) -> list[str]:
    race = Race(
        {"dwell": [DWELL, "pprof", "-top", *arguments], "pprof": [reference, "-top", *arguments]},
        ROUNDS,
    )
    return [
        title,
        *(
            f"{race.seconds(name):.2f} s, {size(race.peak_bytes(name))}"
            for name in ("dwell", "pprof")
        ),
        race.ratio("pprof", "dwell").text(1),
        f"1/{race.peak_bytes('pprof') / race.peak_bytes('dwell'):.1f}",
        target,
    ]


def random_profile(stacks: int, scratch: pathlib.Path) -> pathlib.Path:
    """Stacks 30 deep, in which each of 2,000 functions has five callees."""
    choices = random.Random(1)
    with open(scratch / "stacks.folded", "w") as text:
        for _ in range(stacks):
            path = [0]
            while len(path) < 30:
                path.append((path[-1] * 31 + choices.randrange(5) * 401 + 1) % 2000)
            print(
                ";".join(f"f{function}" for function in path), choices.randrange(1, 99), file=text
            )
    profile = scratch / f"{stacks}.pb.gz"
    output_of([DWELL, "pprof", "-proto", "-output", profile, scratch / "stacks.folded"])
    return profile


def measure_many_stacks(scratch: pathlib.Path) -> None:
    file = scratch / "many.dwell"
    program = compile_program(WORKLOADS / "many_stacks.c", scratch)
    output_of([DWELL, "record", "--heap=1", "--cpu=off", "--waits=off", "-o", file, "--", program])
    race = Race({"top": [DWELL, "top", "-alloc_space", file]}, ROUNDS)
    seconds = Estimate(cost.seconds for cost in race.costs["top"])
    print_table(
        "`top` on a recording of 2,097,152 distinct stacks",
        ["", "time", "memory"],
        [["target", "1.5 s", "400 MiB"], ["", seconds.text(2, " s"), size(race.peak_bytes("top"))]],
    )


def run(scratch: pathlib.Path) -> None:
    reference = build_pprof(scratch)
    output_of([*GO, "run", WORKLOADS / "goseries/main.go", scratch, "200"])
    series = sorted(scratch.glob("heap*.pb.gz"))
    rows = [compare("merging a series of 200 heap profiles", "15x", reference, series)]
    if PROFILES.is_dir():
        small = [PROFILES / "real/go126-compile-http-cpu.pb.gz"] * 200
        rows.append(compare("merging a small CPU profile 200 times", "20x", reference, small))
        large = PROFILES / "large/go-compiler-heap.pb.gz"
        rows.insert(
            0,
            compare(
                "the Go compiler's heap, 219,000 stacks",
                "80x, 1/5",
                reference,
                ["-sample_index=alloc_space", large],
            ),
        )
    print_table(
        "`-top`, beside pprof", ["", "dwell", "pprof", "faster by", "memory", "target"], rows
    )

    growth = Race(
        {
            "few": [DWELL, "top", random_profile(50_000, scratch)],
            "many": [DWELL, "top", random_profile(500_000, scratch)],
            "last 20": [DWELL, "top", *series[-20:]],
            "all": [DWELL, "top", *series],
        },
        ROUNDS,
    )
    print_table(
        "Growth",
        ["", "measured", "target"],
        [
            [
                "time for 500,000 stacks, against 50,000",
                growth.ratio("many", "few").text(1),
                "12x",
            ],
            [
                "memory for merging all 200, against the last 20",
                f"{growth.peak_bytes('all') / growth.peak_bytes('last 20'):.2f}x",
                "flat",
            ],
        ],
    )
    measure_many_stacks(scratch)
