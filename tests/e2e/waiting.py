"""What the tests of waits share: running tests/programs/waiting.c, and reading its waits."""

import collections
import re

from support import folded, read_json

Counts = collections.namedtuple("Counts", "name lifetime ran delay")


def kernel_counts(output):
    """By tid, what each thread of waiting.c said at its end."""
    lines = re.findall(r"^thread (\S+) (\d+) (\d+) (\d+) (\d+) \d+$", output, re.MULTILINE)
    return {int(tid): Counts(name, *map(int, times)) for name, tid, *times in lines}


def wait_rows(path):
    """By function, the longest row of `dwell waits` that is not for a run queue."""
    rows = read_json("waits", path)
    return {row["function"]: row for row in reversed(rows) if row["kind"] != "runqueue"}


def by_tag(path, key, *options):
    """Each value of the tag to its total."""
    totals = collections.Counter()
    for stack, value in folded(f"-tagroot={key}", *options, path).items():
        totals[stack[0]] += value
    return totals


def await_ready(process):
    said = ""
    while not said.endswith("ready\n"):
        line = process.stdout.readline()
        assert line, said
        said += line
    return said
