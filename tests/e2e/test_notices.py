"""What later commands say of the recorder's warnings."""

import shutil

import pytest

from recording_format import END, HEAP_EVENTS, NOTICE, STRING, chunk_of_work, pack_chunk, varints
from support import DWELL, SANITIZED, run

SCOPES = {"cpu": 1, "heap": 2, "events": 4, "calls": 8, "metrics": 16, "names": 32, "nothing": 64}


def write(path, notices):
    """Each notice is a text, and a mask unless it is as 1.0.0 wrote them."""
    records = chunk_of_work("work", 10, 0) + [(HEAP_EVENTS, varints(2, 0, 0, 6, 1, 0))]
    for number, (text, *mask) in enumerate(notices, 3):
        records += [(STRING, text.encode()), (NOTICE, varints(number, *mask))]
    path.write_bytes(pack_chunk([*records, (END, b"")]))


@pytest.mark.parametrize(
    "command, wanted",
    [
        (["top"], {"cpu", "names"}),
        (["top", "-alloc_space"], {"heap", "names"}),
        (["events"], {"events", "calls"}),
        (["requests"], {"events"}),
        (["calls"], {"calls"}),
        (["metrics"], {"metrics"}),
    ],
)
def test_a_report_has_a_line_for_each_that_affects_it(path, command, wanted):
    notices = [(f"about {name}: the cause; the remedy", mask) for name, mask in SCOPES.items()]
    write(path, [*notices, ("about old: the cause",), ("about long: " + "x" * 99,)])
    said = run(SANITIZED, *command, path).stderr
    assert {line for line in said.splitlines() if "about" in line} == {
        f"dwell: warning: {path}: about old: the cause",
        f"dwell: warning: {path}: about long (see `dwell check`)",
        *(f"dwell: warning: {path}: about {it}: the cause (see `dwell check`)" for it in wanted),
    }


@pytest.mark.parametrize("count, rest", [(70, "60 more"), (5000, "many more")])
def test_check_prints_them_all_in_full(path, count, rest):
    texts = [f"trouble {number}: its cause" for number in range(count)]
    write(path, [(text, 1) for text in texts])
    said = run(SANITIZED, "check", path).stderr
    assert said.splitlines() == [f"dwell: warning: {path}: {text}" for text in texts]
    brief = run(SANITIZED, "top", path).stderr.splitlines()
    assert len(brief) == 11 and rest in brief[-1]


def test_the_recorder_says_and_writes_more_than_fifty(build, tmp_path, path):
    copies = [shutil.copy(build("heap_own.c"), tmp_path / f"own{number}") for number in range(60)]
    script = "; ".join(map(str, copies))
    said = run(DWELL, "record", "-o", path, "--cpu=off", "--heap", "--", "sh", "-c", script).stderr
    for errors in (said, run(SANITIZED, "check", path).stderr):
        assert errors.count("has a free that cannot be hooked") == 60
