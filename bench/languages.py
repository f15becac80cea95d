"""Python, Node.js and Java: what recording costs, and how its shares compare with a peer's."""

import collections
import os
import pathlib
import re
import subprocess
from collections.abc import Callable, Mapping

from bench.measure import DWELL, ROOT, WORKLOADS, Command, Race, folded, output_of, print_table

ROUNDS = 7
PYTHONS = pathlib.Path(os.environ["DWELL_PYTHONS"])
PYTHON = PYTHONS / "python3.12/bin/python3"
SPY: Command = [PYTHONS / "py-spy/bin/py-spy", "record", "--format=raw", "--nolineno"]
NO_STACK = ("[kernel]", "[unsampled]", "[lost]")

Shares = dict[str, float]


def shares_of(sums: Mapping[str, int]) -> Shares:
    return {name: 100 * value / sum(sums.values()) for name, value in sums.items()}


def leaves(stacks: Mapping[str, int], name_of: Callable[[list[str]], str | None]) -> Shares:
    sums: collections.Counter[str] = collections.Counter()
    for stack, value in stacks.items():
        if name := name_of(stack.split(";")):
            sums[name] += value
    return shares_of(sums)


def widest_gap(ours: Shares, theirs: Shares) -> str:
    top = sorted(theirs, key=lambda name: -theirs[name])[:10]
    return f"{max(abs(ours.get(name, 0) - theirs[name]) for name in top):.1f} points"


def share_without(stacks: Mapping[str, int], *marks: str) -> str:
    sampled = {stack: value for stack, value in stacks.items() if stack not in NO_STACK}
    good = sum(value for stack, value in sampled.items() if not set(marks) & set(stack.split(";")))
    return f"{good / sum(sampled.values()):.1%}"


def python_leaf(frames: list[str]) -> str | None:
    """py-spy has "name (file)", and `dwell pprof -filefunctions` has "Class.name path"."""
    for frame in reversed(frames):
        if found := re.fullmatch(r"(?:.*\.)?(\S+) \(?(?:.*/)?(\w+\.py)\)?", frame):
            return f"{found[1]} {found[2]}"
    return None


def measure_python(scratch: pathlib.Path) -> None:
    def analyse(times: int) -> Command:
        return [PYTHON, WORKLOADS / "analysis.py", str(times)]

    ours, theirs = scratch / "python.dwell", scratch / "python.folded"
    record: Command = [DWELL, "record", "-o", ours, "--"]
    # py-spy fails if it finds its child gone.
    spy: Command = ["sh", "-c", '"$@"; true', "-", *SPY, "-o", theirs]
    race = Race({"plain": analyse(4), "dwell": [*record, *analyse(4)]}, ROUNDS)
    stacks = folded(ours)
    preempted = sum(folded(ours, "-wait", "-tagfocus=wait=runqueue").values()) / sum(
        stacks.values()
    )
    native = Race({"plain": analyse(1), "spy": [*spy, "-r1000", "--native", "--", *analyse(1)]}, 1)
    print_table(
        f"Python 3.12 at 1000 Hz, of the plain run's {race.seconds('plain'):.1f} s",
        ["dwell", "of which preempted", "`py-spy record --native`", "target"],
        [
            [
                f"{race.ratio('dwell', 'plain').median:.2f}x",
                f"{preempted:.1%}",
                f"{native.ratio('spy', 'plain').median:.0f}x",
                "1.03x",
            ]
        ],
    )
    # At a higher rate py-spy falls behind, and its samples no longer go by time.
    output_of([*record, *spy, "-r100", "--", *analyse(25)])
    lines = (line.rsplit(" ", 1) for line in theirs.read_text().splitlines())
    gap = widest_gap(
        leaves(folded(ours, "-filefunctions", "-tagfocus=process=python"), python_leaf),
        leaves({stack: int(count) for stack, count in lines}, python_leaf),
    )
    print_table(
        "Its samples",
        ["", "measured", "target"],
        [
            ["named", share_without(stacks, "[unconfirmed]", "[unknown]"), "98%"],
            ["widest gap from py-spy, in its top ten functions", gap, "3 points"],
        ],
    )


def plain_name(symbol: str) -> str:
    """Of what perf prints for generated code, or for C++."""
    if script := re.match(r"\w+:[*~^+]?(\S+) \S+:\d+:\d+$", symbol):
        return script[1]
    while (bare := re.sub(r"<[^<>]*>", "", symbol)) != symbol:
        symbol = bare
    return symbol.split("(")[0].split(" ")[-1]


def jit_row(name: str, command: Command, scratch: pathlib.Path) -> list[str]:
    """perf samples the same run, from inside dwell's recording of it."""
    ours, theirs = scratch / "jit.dwell", scratch / "perf.data"
    peer: Command = ["perf", "record", "-e", "cpu-clock:u", "-F1000", "-o", theirs, "--"]
    subprocess.run(
        [DWELL, "record", "-o", ours, "--", *peer, *command], cwd=scratch, capture_output=True
    )
    lines = output_of(["perf", "script", "-i", theirs, "-F", "pid,ip,sym"]).splitlines()
    pid = lines[0].split()[0]
    pathlib.Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
    symbols = collections.Counter(plain_name(line.split(None, 2)[2]) for line in lines)
    stacks = folded(ours, f"-tagfocus=pid={pid}", "-noinlines")
    own = leaves(stacks, lambda frames: None if "[kernel]" in frames else plain_name(frames[-1]))
    reference = {name: share for name, share in shares_of(symbols).items() if name != "[unknown]"}
    return [name, share_without(stacks, "[truncated]", "[unknown]"), widest_gap(own, reference)]


def java_sources(scratch: pathlib.Path) -> list[pathlib.Path]:
    files = [scratch / f"Part{number}.java" for number in range(150)]
    body = """
        static java.util.List<String> m%d(java.util.Map<String, java.util.List<Integer>> m) {
            return m.entrySet().stream().filter(e -> e.getValue().size() > 1)
                .map(e -> e.getKey() + e.getValue().get(0)).sorted().toList();
        }"""
    for file in files:
        file.write_text(f"class {file.stem} {{{''.join(body % n for n in range(20))}}}")
    return files


def run(scratch: pathlib.Path) -> None:
    measure_python(scratch)
    tsc = pathlib.Path(os.environ["DWELL_VIEWERS"]) / "node_modules/.bin/tsc"
    node = "node", "--perf-basic-prof", "--interpreted-frames-native-stack"
    flags = "PreserveFramePointer", "UnlockDiagnosticVMOptions", "DumpPerfMapAtExit"  # for perf
    javac = "javac", *(f"-J-XX:+{flag}" for flag in flags)
    print_table(
        "Generated code at 1000 Hz",
        ["", "named and whole (target: 95%)", "widest gap from perf's top ten (target: 3)"],
        [
            jit_row(
                "TypeScript's compiler", [*node, tsc, "-p", ROOT / "web/jsconfig.json"], scratch
            ),
            jit_row("javac", [*javac, *java_sources(scratch)], scratch),
        ],
    )
