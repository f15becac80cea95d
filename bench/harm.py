"""How much longer the slowest request to a real service waits because dwell observes it."""

import pathlib
import shutil
import statistics

from bench.measure import DWELL, print_table
from bench.service_phases import Outcome, Phases
from bench.services import SERVICES

SECONDS = 2
ROUNDS = 3
TARGET_MS = 50
PLAIN = "plain"


def slowest_ms(outcome: Outcome) -> float:
    if outcome.failures:
        raise RuntimeError(f"{outcome.failures}\n{outcome.said[-2000:]}")
    return max(outcome.waits) * 1000


def one_round(phases: Phases) -> dict[str, float]:
    with phases.serving() as pid:
        outcomes = {
            PLAIN: phases.plain(),
            "`record -p`": phases.attach_record(pid),
            "`trace -p`": phases.attach_trace(pid),
            "`trace -p`, with a stalled reader": phases.stalled_reader(pid),
            "after the detach": phases.plain(),
        }
    outcomes["`record`"] = phases.record()
    outcomes["`record --heap`"] = phases.heap()
    outcomes["`trace`"] = phases.trace()
    return {name: slowest_ms(outcome) for name, outcome in outcomes.items()}


def run(scratch: pathlib.Path) -> None:
    # The services run as an ordinary user, who may not be able to reach the build.
    scratch.chmod(0o755)
    dwell = shutil.copytree(DWELL.parents[1], scratch / "dwell", symlinks=True) / "bin/dwell"
    columns = []
    for kind in SERVICES:
        folder = scratch / kind.name
        folder.mkdir()
        folder.chmod(0o777)
        phases = Phases(kind(folder), dwell, SECONDS)
        rounds = [one_round(phases) for _ in range(ROUNDS)]
        plain = statistics.median(each[PLAIN] for each in rounds)
        column = {"the slowest request of a plain run": f"{plain:.0f} ms"}
        for name in list(rounds[0])[1:]:
            extra = [each[name] - plain for each in rounds]
            column[name] = f"{statistics.median(extra):+.0f} ms ({max(extra):+.0f})"
        columns.append(column)
    print_table(
        f"How much longer the slowest request waits: the median of {ROUNDS} rounds (and the worst)",
        ["", *(kind.name for kind in SERVICES), "target"],
        [
            [name, *(column[name] for column in columns), f"+{TARGET_MS} ms" if row else ""]
            for row, name in enumerate(columns[0])
        ],
    )
