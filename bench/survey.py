"""How many stacks are whole in Debian's own programs, and whether they are the same as gdb's."""

import pathlib
import shutil
import sys

from bench.gdb_check import Verdict
from bench.measure import DWELL, print_table
from bench.services import SERVICES
from bench.survey_programs import PROGRAMS
from bench.survey_runs import TARGET, Findings, survey_program, survey_service

MOMENTS = 8


def row(name: str, findings: Findings) -> list[str]:
    return [
        name,
        str(findings.sample_count),
        f"{findings.whole_share:.2%}",
        "".join(f"`{cause}`" for cause, _ in findings.causes.most_common(1)),
        *(str(len(findings.with_verdict(verdict))) for verdict in Verdict),
    ]


def faults(findings: Findings) -> list[str]:
    found = [str(each) for each in findings.with_verdict(Verdict.DIFFERENT)]
    if findings.whole_share < TARGET:
        found += [f"{n} samples: {where}" for where, n in findings.last_frames().most_common(3)]
    return found


def shared_folder(path: pathlib.Path) -> pathlib.Path:
    path.mkdir()
    path.chmod(0o777)
    return path


def run(scratch: pathlib.Path) -> None:
    # The programs run as an ordinary user, who may not be able to reach the build.
    scratch.chmod(0o755)
    dwell = shutil.copytree(DWELL.parents[1], scratch / "dwell", symlinks=True) / "bin/dwell"
    folder = shared_folder(scratch / "programs")
    surveyed = {each.name: survey_program(each, dwell, folder, MOMENTS) for each in PROGRAMS}
    for kind in SERVICES:
        service = kind(shared_folder(scratch / kind.name))
        surveyed[kind.name] = survey_service(service, dwell, MOMENTS)
    print_table(
        f"Whole stacks (target: {TARGET:.0%}), and {MOMENTS} stacks of each program beside gdb's",
        ["program", "samples", "whole", "commonest cause", *(each.value for each in Verdict)],
        [row(name, findings) for name, findings in surveyed.items()],
    )
    missed = [f"{name}: {fault}" for name, each in surveyed.items() for fault in faults(each)]
    if missed:
        sys.exit("\n".join(["", *missed]))
