"""Time is charged to the process, span and period that it belongs to."""

import json
import re

import pytest

from recording_format import END, chunk_of_events, pack_chunk
from support import DWELL, SANITIZED, as_nobody, check, pprof, read_json, run

SHORT_CHILDREN = "for i in $(seq 40); do dd if=/dev/urandom of=/dev/null bs=1M count=4; done"
SPAN_BEGIN, SPAN_END, INSTANT, LOST, REQUEST_BEGIN, REQUEST_END = 3, 4, 6, 14, 16, 17


def shares_by_process(moved_dwell, workspace, sampler, *command):
    path = workspace / "recording.dwell"
    run(moved_dwell, "record", f"--sampler={sampler}", "-o", path, "--", *command, **as_nobody())
    tags = pprof("-tags", "-tagshow=^process$", path).stdout
    return {name: float(share) for share, name in re.findall(r"\( *([\d.]+)%\): (.*)", tags)}


def test_short_children_are_not_charged_to_the_shell(moved_dwell, workspace, sampler):
    shares = shares_by_process(moved_dwell, workspace, sampler, "sh", "-c", SHORT_CHILDREN)
    assert shares.get("dd", 0) + shares.get("children of sh", 0) > 85


def test_a_process_with_no_children_keeps_all_its_time(moved_dwell, workspace, sampler):
    command = ["dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=40"]
    assert shares_by_process(moved_dwell, workspace, sampler, *command) == {"dd": 100}


def test_a_sliver_of_metrics_joins_the_period_before_it(spawn, path):
    busy = spawn("sh", "-c", "while :; do :; done")
    run(DWELL, "record", "-o", path, "--cpu=off", "--duration=1s", "-p", busy.pid)
    periods = read_json("metrics", path)
    assert periods and all(period["period_ns"] >= 10**8 for period in periods)
    assert all(dict(period["points"])["cpu_user_time"] > 0 for period in periods)


@pytest.fixture(params=["lost", "recorded"])
def request_end(request):
    return request.param


@pytest.fixture
def lossy(path, request_end):
    """Of two spans that are open at a loss at 300 ns, the outer ends at 500 ns, the inner never."""
    events = [
        {"kind": REQUEST_BEGIN, "time": 0, "mark": 1, "request": 9},
        {"kind": SPAN_BEGIN, "time": 100, "mark": 2, "request": 9},
        {"kind": SPAN_BEGIN, "time": 200, "mark": 3, "request": 9},
        {"kind": LOST, "time": 300, "number": 5},
        {"kind": SPAN_END, "time": 500, "reference": 1 << 36 | 2},
        {"kind": INSTANT, "time": 9000},
    ]
    if request_end == "recorded":
        events[4:4] = [
            {"kind": SPAN_BEGIN, "time": 400, "mark": 4, "request": 9},
            {"kind": SPAN_END, "time": 450, "reference": 1 << 36 | 4},
        ]
        events[-1:-1] = [{"kind": REQUEST_END, "time": 800, "request": 9}]
    path.write_bytes(pack_chunk([*chunk_of_events([(1, 0, events)]), (END, b"")]))
    return path


def exported(path, kind):
    out = path.with_suffix(".json")
    run(SANITIZED, "export", "--format", kind, "-o", out, path)
    return json.loads(out.read_text())


def test_a_span_whose_end_was_lost_is_closed_at_the_loss(lossy, request_end):
    assert check(lossy)["unfinished_spans"] == 0
    chrome = exported(lossy, "chrome")["traceEvents"]
    assert [e["ts"] for e in chrome if e.get("args", {}).get("end") == "lost"] == [0.2, 0.3]
    steps = exported(lossy, "speedscope")["profiles"][0]["events"]
    assert [(step["type"], step["at"]) for step in steps[:3] + steps[-1:]] == [
        ("O", 100),
        ("O", 200),
        ("C", 300),
        ("C", 500),
    ]
    (request,) = read_json("requests", lossy)
    spans = [(span["start_ns"], span["duration_ns"], span["depth"]) for span in request["spans"]]
    if request_end == "recorded":
        assert spans == [(100, 400, 0), (200, 100, 1), (400, 50, 1)]
    else:
        assert request["duration_ns"] == 500
        assert spans == [(100, 400, 0), (200, 100, 1)]
