"""A running program that links libdwell delivers to `record -p`, again and again."""

import collections

import pytest

from attaching import Cues, attached, descendants, require_permission_to_attach
from support import DWELL, INCLUDE, PREFIX, as_nobody, check, events, read_json, run
from test_targets import CONTAINER


@pytest.fixture
def path(workspace):
    return workspace / "recording.dwell"


@pytest.fixture(params=["shared", "static and stripped"])
def program(request, build, moved_dwell):
    require_permission_to_attach()
    folder = moved_dwell.parent.parent / "lib"
    if request.param == "shared":
        return build("joined.c", INCLUDE, f"-L{folder}", "-ldwell", f"-Wl,-rpath,{folder}")
    return build("joined.c", INCLUDE, PREFIX / "lib/libdwell.a", "-s", "-Wl,--gc-sections")


def assert_orders(path, count):
    assert [request["name"] for request in read_json("requests", path)] == ["order"] * count
    names = collections.Counter(event.get("name") for event in events(path))
    assert names["query"] == names["tidy"] > 0 and not any("lasting" in str(name) for name in names)
    findings = check(path)
    assert not findings["lost"] and not findings["faults"]


def test_spans_requests_counters_and_gauges(spawn, program, moved_dwell, path):
    service = Cues(spawn(program, **as_nobody()))
    assert service.do("work", "begin") == "done"
    for _ in range(3):
        with attached(spawn, moved_dwell, path, "-p", service.pid, **as_nobody()):
            assert service.do("end", "work", "thread", "fork", "thread") == "recorded"
        assert_orders(path, 4)
        points = [point for point in read_json("metrics", path) if point["pid"] == service.pid]
        assert dict(points[-1]["points"])["shelves"] == 42
        counted = sum(dict(p["points"])["orders_per_sec"] * p["period_ns"] / 1e9 for p in points)
        assert counted == pytest.approx(15, rel=0.01)
        assert service.do("work", "begin") == "done"


def test_what_began_in_an_earlier_recording_is_left_out(spawn, program, path):
    service = Cues(spawn(program, **as_nobody()))
    with attached(spawn, DWELL, path, "-p", service.pid):
        service.do("begin")
    with attached(spawn, DWELL, path, "-p", service.pid):
        service.do("end", "work")
    assert_orders(path, 1)


def test_in_other_namespaces(spawn, program, path):
    service = Cues(spawn(*CONTAINER, program, **as_nobody()))
    with attached(spawn, DWELL, path, "--clock=monotonic", "-p", descendants(service.pid)[0]):
        service.do("work", "thread", "fork")
    assert_orders(path, 3)
    assert all(0 < request["start_ns"] < 60e9 for request in read_json("requests", path))


def test_ended_threads_leave_no_rings(spawn, program, path):
    def mappings():
        with open(f"/proc/{service.pid}/maps") as maps:
            return maps.read().count("memfd:dwell")

    service = Cues(spawn(program))
    with attached(spawn, DWELL, path, "-p", service.pid):
        service.do(*["thread"] * 200)
        assert mappings() < 5
    assert_orders(path, 200)


def test_one_recorder_at_a_time(spawn, program, path, workspace):
    service = Cues(spawn(program))
    with attached(spawn, DWELL, path, "-p", service.pid) as first:
        second = run(
            DWELL, "record", "-o", workspace / "second", "--duration=50ms", "-p", service.pid
        )
        service.do("work")
    assert f"another dwell, process {first.pid}, is recording" in second.stderr
    assert_orders(path, 1)
