"""Each process's command line, parent, lifetime, status and CPU time; and other tools' habits."""

import json
import re
import signal

import pytest

from support import DWELL, SANITIZED, about, as_nobody, read_json, run, tool

UNITS = 40
MAKEFILE = f"""
all: $(patsubst %,unit%.o,$(shell seq {UNITS})) slow.o fails
unit%.o: ; @cc -DSECRET=hunter2 -c -o $@ unit.c
slow.o: ; @cc -time -O2 -c -o $@ slow.c
fails: ; -@sh -c 'sleep 0.1; exit 7'
"""


@pytest.fixture
def path(workspace):
    return workspace / "recording.dwell"


def test_the_slow_compile_of_a_build_is_plain(perf_events, moved_dwell, workspace, path):
    (workspace / "Makefile").write_text(MAKEFILE)
    (workspace / "unit.c").write_text("int unit;\n")
    body = "int f{0}(int n) {{ int s = 0; while (n--) s += n % {0} * s; return s; }}\n"
    (workspace / "slow.c").write_text("".join(body.format(n) for n in range(2, 400)))
    tool("make")
    said = run(moved_dwell, "record", "make", "-j2", cwd=workspace, **as_nobody()).stderr
    assert "dwell processes recording.dwell" in said

    rows = read_json("processes", path)
    by_pid = {row["pid"]: row for row in rows}
    compilers = [row for row in rows if row["name"] == "cc1"]
    assert len(compilers) == UNITS + 1 and rows[0]["command"] == "make -j2"
    assert all(row["ended"] and not row["rough"] for row in rows)
    for row in compilers:
        driver = by_pid[row["parent"]]
        assert driver["name"] == "cc" and driver["parent"] == rows[0]["pid"]
        assert driver["start_ns"] < row["start_ns"] and driver["duration_ns"] > row["duration_ns"]
    # One that lives for a few milliseconds on a busy machine can be gone before it is read.
    assert sum("hunter2" in row["command"] and row.get("status") == 0 for row in compilers) > 30
    assert [row["name"] for row in rows if row.get("status") == 7] in (["sh"], ["sh", "sh"])
    (slowest,) = read_json("processes", "--busiest=1", path)
    by_gcc = sum(map(float, re.search(r"# cc1 (\S+) (\S+)", said).groups()))
    assert "slow.c" in slowest["command"] and slowest["cpu_ns"] == about(by_gcc * 1e9, 0.1)

    text = run(SANITIZED, "processes", cwd=workspace).stdout
    assert "  make -j2\n" in text and "    cc -time -O2 -c -o slow.o slow.c\n" in text
    assert f"Of these {len(rows)}, the most CPU time went to" in text

    exported = run(SANITIZED, "export", "--format=chrome", "-o", "-", path).stdout
    drawn = [entry for entry in json.loads(exported)["traceEvents"] if entry["cat"] == "process"]
    assert {entry["args"]["pid"] for entry in drawn} == set(by_pid)
    assert "hunter2" not in exported


def test_endings(sampler, path):
    script = "sh -c 'sleep 0.6; kill -TERM $$'; sleep 3 >/dev/null 2>&1 & sleep 0.6; exit 3"
    run(
        DWELL,
        "record",
        "-o",
        path,
        f"--sampler={sampler}",
        "--duration=2s",
        "sh",
        "-c",
        script,
        status=3,
    )
    root, *others = read_json("processes", path)
    assert root["status"] == 3 and 1.2e9 < root["duration_ns"] < 2e9 and root["parent"] == 0
    assert [row["command"] for row in others if not row["ended"]] == ["sleep 3"]
    (killed,) = [row for row in others if row["name"] == "sh"]
    assert killed.get("signal") == signal.SIGTERM and killed["rough"] == (sampler == "timer")


def test_a_fork_is_shown_with_the_command_that_it_goes_on_to_run(sampler, path):
    """Its name stays the same."""
    script = "(sleep 0.3; exec sh -c 'sleep 0.5; : second'); :"
    run(DWELL, "record", "-o", path, f"--sampler={sampler}", "sh", "-c", script)
    assert "sh -c 'sleep 0.5; : second'" in [row["command"] for row in read_json("processes", path)]


def test_a_command_line_stays_text(perf_events, path):
    run(DWELL, "record", "-o", path, "sh", "-c", "sh -c 'sleep 0.2; :' '\x1b[2J\n'; :")
    assert "\x1b" not in run(SANITIZED, "processes", path).stdout


def test_readers_take_recording_dwell(workspace):
    said = run(SANITIZED, "top", cwd=workspace, status=2).stderr
    assert "there is no recording.dwell here" in said
    run(DWELL, "record", "sleep", "0.1", cwd=workspace)
    for reader in ["top"], ["pprof", "-raw"], ["waits"], ["metrics"], ["check"], ["events"]:
        alone = run(SANITIZED, *reader, cwd=workspace).stdout
        assert alone == run(SANITIZED, *reader, "recording.dwell", cwd=workspace).stdout
    assert "request 5" in run(SANITIZED, "requests", "5", cwd=workspace, status=1).stderr


@pytest.mark.parametrize(
    "words, pointer",
    [
        ("report", "dwell top"),
        ("record -F 99 true", "--cpu=HZ"),
        ("record -F99 true", "--cpu=HZ"),
        ("record -g true", "always recorded"),
        ("record -a", "--cgroup"),
        ("record -ag sleep 1", "--cgroup"),
    ],
)
def test_habits_get_a_pointer(words, pointer):
    result = run(DWELL, *words.split(), status=None)
    assert result.returncode and pointer in result.stderr
