"""Reads a recording's samples as addresses, from what `dwell pprof -raw` prints."""

import pathlib
import re
import subprocess
from dataclasses import dataclass
from typing import NamedTuple


class Place(NamedTuple):
    """Of a caller, the last byte of its call instruction."""

    file: str
    offset: int

    def __str__(self) -> str:
        return f"{pathlib.Path(self.file).name}+{self.offset:#x}"


@dataclass
class Sample:
    count: int
    stack: tuple[Place, ...]  # innermost first
    tags: dict[str, str]


def read_samples(dwell: pathlib.Path, recording: pathlib.Path) -> list[Sample]:
    """Leaves out waits, Python's own frames, and time with no stack, such as a lone [kernel]."""
    command = [str(dwell), "pprof", "-raw", "-runtime", str(recording)]
    raw = subprocess.run(command, check=True, capture_output=True, errors="replace").stdout
    samples, locations, mappings = re.split(r"^(?:Locations|Mappings)$", raw, flags=re.M)
    files = {
        number: (file, int(offset, 16) - int(start, 16))
        for number, start, offset, file in re.findall(
            r"^(\d+): (\w+)/\w+/(\w+) (\S+)", mappings, re.M
        )
    }
    places = {
        number: Place(files[mapping][0], int(address, 16) + files[mapping][1])
        for number, address, mapping in re.findall(r"^ *(\d+): (0x\w+) M=(\d+)", locations, re.M)
        if mapping in files and int(address, 16) and files[mapping][0] != "[python]"
    }
    found = [
        Sample(
            count=int(count),
            stack=tuple(places[number] for number in numbers.split() if number in places),
            tags=dict(re.findall(r"(\w+):\[(.*?)\]", tags)),
        )
        for count, numbers, tags in re.findall(
            r"^ *([1-9]\d*)(?: +\d+)+: ([\d ]*)\n((?: +[a-z].*\n)*)", samples, re.M
        )
    ]
    return [sample for sample in found if sample.stack or "truncated" in sample.tags]
