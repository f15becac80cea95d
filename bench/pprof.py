"""The analyser, beside the pprof of Go 1.26."""

import pathlib
import random
from collections.abc import Sequence

from bench.measure import (
    DWELL,
    GO,
    PROFILES,
    WORKLOADS,
    Race,
    build_pprof,
    output_of,
    print_table,
    size,
)

ROUNDS = 3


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
        f"{race.ratio('pprof', 'dwell'):.1f}x",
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


def run(scratch: pathlib.Path) -> None:
    reference = build_pprof(scratch)
    output_of([*GO, "run", WORKLOADS / "goseries/main.go", scratch, "200"])
    series = sorted(scratch.glob("heap*.pb.gz"))
    rows = [compare("merging a series of 200 heap profiles", "15x", reference, series)]
    if PROFILES.is_dir():
        small = [PROFILES / "real/go126-compile-http-cpu.pb.gz"] * 200
        rows.append(compare("merging a small CPU profile 200 times", "15x", reference, small))
        large = PROFILES / "large/go-compiler-heap.pb.gz"
        rows.insert(
            0,
            compare(
                "the Go compiler's heap, 219,000 stacks",
                "40x, 1/5",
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
        2 * ROUNDS + 1,
    )
    print_table(
        "Growth",
        ["", "measured", "target"],
        [
            [
                "time for 500,000 stacks, against 50,000",
                f"{growth.ratio('many', 'few'):.1f}x",
                "12x",
            ],
            [
                "memory for merging all 200, against the last 20",
                f"{growth.peak_bytes('all') / growth.peak_bytes('last 20'):.2f}x",
                "flat",
            ],
        ],
    )
