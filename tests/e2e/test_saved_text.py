"""Text as people really save it, and small files that would unpack to a great deal."""

import json
import subprocess
import sys

import pytest

from support import (
    DWELL,
    LINKED,
    ROOT,
    SANITIZED,
    flat_rows,
    folded,
    pprof,
    run,
    tool,
    trace,
    unavailable,
)


def fault(name):
    path = ROOT.parent / "shared/faults" / name
    return path if path.exists() else unavailable(f"../shared ({name})")


@pytest.mark.parametrize("name, samples, ms", [("no-time.txt", 2, 2), ("side-band.txt", 1, 1)])
def test_perf_script(name, samples, ms):
    assert folded("-sample_index=samples", fault(f"text/{name}")).total() == samples
    assert folded(fault(f"text/{name}")).through("main").ms == ms


def test_a_commands_name_may_end_in_a_number():
    assert "worker 1" in pprof("-tags", fault("text/no-time.txt")).stdout


def test_a_title_is_no_stack(saved):
    titled = fault("text/titled.folded")
    assert "line 1 could be a title" in pprof("-top", titled, status=1).stderr
    assert folded(saved("# " + titled.read_text())).total() == 7
    assert folded(saved("Web Content; 5\nmain;a 3\n")).total() == 8
    assert folded(saved("Web Content 5\nWeb Content;a 3\n")).total() == 8


def test_decimals(saved):
    decimals = fault("text/decimals.folded")
    assert "of 34.50 total" in pprof("-top", decimals).stdout
    assert pprof("-folded", decimals).stdout == "main;a 30\nmain;b 4.5\n"
    assert flat_rows(decimals, saved("main;b 2\n")) == {"a": "30", "b": "6.50"}
    assert pprof("-folded", saved("a 0.0000015\nb -0.25\n")).stdout == "a 0.000002\nb -0.25\n"
    assert "line 2" in pprof("-top", saved("a 1.5\nb 1.x\n"), status=1).stderr


def test_a_byte_order_mark_in_the_middle(saved):
    assert folded(saved("\ufeffmain;a 3\r\n\ufeffmain;a 4\r\n")) == {("main", "a"): 7}


def test_two_columns_are_a_base_and_a_profile(saved):
    base, profile = saved("main;a 3\nmain;b 4\n"), saved("main;a 5\nmain;b 1\n")
    expected = pprof("-top", f"-diff_base={base}", profile).stdout
    assert pprof("-top", fault("text/two-columns.folded")).stdout == expected
    assert folded(saved("main;step 1 5\nmain;step 2 7\n")).ending_in("step 2").total() == 7


def test_speedscope_grows_with_the_spans_that_are_open(build, path):
    program = build(fault("programs/many_names.c"), *LINKED)
    trace(path, program, "open", 3000)
    text = run(SANITIZED, "export", "--format=speedscope", path).stdout
    assert len(text) < 3000 * 1000
    closings = 0
    for profile in json.loads(text)["profiles"]:
        open_frames = []
        for event in profile.get("events", []):
            if event["type"] == "O":
                open_frames.append(event["frame"])
            else:
                assert open_frames.pop() == event["frame"]
                closings += 1
        assert not open_frames
    assert 3000 <= closings < 3300


def test_dense_recordings_are_refused_in_little_memory(tmp_path):
    tool("zstd")
    subprocess.run(
        [sys.executable, fault("programs/dense_recordings.py")], cwd=tmp_path, check=True
    )
    for name in ("strings", "stacks", "samples", "skip"):
        command = ["prlimit", f"--as={1 << 30}", DWELL, "top", tmp_path / f"b_{name}.dwell"]
        assert "unpacks to far more" in run(*command, status=1).stderr
