"""Metrics, against what the programs, the kernel and the runtimes count themselves."""

import json
import re

import pytest

from support import DWELL, LINKED, SANITIZED, about, library, read_json, run, trace, wait_until

MEGABYTE = 1 << 20
COUNTED = {"jobs_per_sec", 'queue "\x1b[31m'}


@pytest.fixture
def metered(build):
    return build("metered.c", *LINKED)


class Periods(list):
    def values(self, name):
        return [value for line in self for key, value in line["points"] if key == name]

    def total(self, name):
        """What a rate or a share adds up to."""
        return sum(dict(line["points"]).get(name, 0) * line["period_ns"] / 1e9 for line in self)

    def of(self, pid):
        return Periods(line for line in self if line["pid"] == pid)

    @property
    def names(self):
        return {name for line in self for name, _ in line["points"]}


def read_periods(path):
    return Periods(read_json("metrics", path))


def measure(path, *command, options=(), **run_options):
    result = trace(path, *command, options=options, **run_options)
    return result, read_periods(path)


def test_any_process_agrees_with_getrusage(metered, path):
    result, periods = measure(path, metered, "resources")
    cpu, faults, switches = map(float, result.stdout.split())
    assert periods.total("cpu_user_time") + periods.total("cpu_system_time") == about(cpu, 0.1)
    assert periods.total("minor_faults_per_sec") == pytest.approx(faults, abs=50)
    assert 100 <= periods.total("voluntary_switches_per_sec") <= switches + 10
    assert periods.total("write_bytes_per_sec") == about(100 * MEGABYTE, 0.001)
    assert periods.values("threads")[0] == 4
    assert periods.values("open_descriptors")[0] == 43
    assert periods.values("resident_bytes")[0] == about(66 * MEGABYTE)
    for before, after in zip(periods, periods[1:]):
        assert after["time_ns"] - after["period_ns"] == before["time_ns"]
    assert periods[0]["period_ns"] >= 1e9 and not periods.names & {"allocs_per_sec", "gcs_per_sec"}


@pytest.mark.parametrize("allocator", [None, "libjemalloc.so.2", "libtcmalloc.so.4"])
def test_heap_counts_are_exact_though_few_blocks_are_sampled(metered, path, allocator):
    preload = f"LD_PRELOAD=$LD_PRELOAD:{library(allocator)}" if allocator else ""

    def totals(rounds):
        command = f"{preload} exec {metered} allocate {rounds}"
        periods = measure(path, "sh", "-c", command, options=["--heap"])[1]
        return [periods.total(f"{name}_per_sec") for name in ("allocs", "frees", "alloc_bytes")]

    added = [round(many - few) for many, few in zip(totals(60000), totals(10000))]
    assert added == [4 * 10**6, 4 * 10**6, 10**9]


def test_heap_growth_can_be_negative(metered, path):
    periods = measure(path, metered, "shrink", options=["--heap"])[1]
    assert Periods(periods[:1]).total("heap_growth_bytes_per_sec") == about(320 * MEGABYTE, 0.01)
    assert Periods(periods[1:]).total("heap_growth_bytes_per_sec") == about(-320 * MEGABYTE, 0.01)


def test_the_longest_of_a_thousand_pauses(metered, path):
    periods = measure(path, metered, "pause-often")[1]
    assert periods.total("gcs_per_sec") == pytest.approx(1000)
    assert periods.total("gc_pause_time") == pytest.approx(0.007999)
    assert max(periods.values("max_gc_pause_time")) == 7e6


def test_a_long_pause_is_shared_between_its_periods_and_ends_in_one(metered, path):
    periods = measure(path, metered, "pause-long")[1]
    assert periods.values("gc_pause_time")[1] == about(1, 0.05)
    *earlier, longest = periods.values("max_gc_pause_time")
    assert not any(earlier) and longest >= 2.3e9
    assert periods.total("gc_pause_time") == pytest.approx(longest / 1e9)
    assert periods.total("gcs_per_sec") == pytest.approx(1)


def test_the_boehm_collector_agrees(build, path):
    library("libgc.so")
    result, periods = measure(path, build("boehm.c", *LINKED, "-lgc"))
    collections, paused_ms = map(int, result.stdout.split())
    assert collections > 256 and periods.total("gcs_per_sec") == pytest.approx(collections)
    assert periods.total("gc_pause_time") * 1000 == about(paused_ms, 0.25)


@pytest.mark.parametrize("options", [[], ["--heap"]])
def test_counters_and_gauges(metered, path, options):
    periods = measure(path, metered, "count", options=options)[1]
    assert periods.total("jobs_per_sec") == pytest.approx(38)
    assert periods.values('queue "\x1b[31m') == [-2.5]
    assert not periods.names & {"nan", "infinite", "never set"}
    table = run(SANITIZED, "metrics", path).stdout
    assert re.search(r'queue "\\x1b\[31m +-2.5 +-2.5 +-2.5 +-2.5  [▁-█]\n', table)


def test_metrics_that_cannot_be_kept_are_said(metered, path):
    result, periods = measure(path, metered, "too-much")
    assert len([name for name in periods.names if name.startswith("gauge")]) == 255
    for errors in (result.stderr, run(SANITIZED, "check", path).stderr):
        assert "there can be 256" in errors
    assert "counters and gauges are missing" in run(SANITIZED, "metrics", path).stderr


def test_fork_and_exec_give_no_spike(metered, path):
    periods = measure(path, metered, "family", options=["--heap"])[1]
    parent, child = dict.fromkeys(line["pid"] for line in periods)
    assert periods.of(parent).total("jobs_per_sec") == pytest.approx(1038)
    assert periods.of(child).total("jobs_per_sec") == pytest.approx(7)
    assert all(0 <= rate < 1e4 for rate in periods.values("allocs_per_sec"))
    assert read_json("metrics", "--pid", child, path) == periods.of(child)


@pytest.mark.parametrize("is_recorded", [False, True])
def test_a_process_reports_on_itself(metered, path, is_recorded):
    output = (trace(path, metered, "report") if is_recorded else run(metered, "report")).stdout
    unbegun, zero, backwards, period, later = map(json.loads, output.splitlines())
    assert unbegun == zero == backwards == [0, 0, []]
    points = dict(period[2])
    assert period[:2] == [1_900_000_000, len(points)]
    assert points["jobs_per_sec"] == pytest.approx(20)
    assert points["gcs_per_sec"] == pytest.approx(1000 / 1.9)
    assert (points["max_gc_pause_time"], points["threads"], points["open_descriptors"]) == (
        7e6,
        1,
        3,
    )
    assert COUNTED < set(points) and "nan" not in points
    assert [dict(later[2])[name] for name in ("jobs_per_sec", "max_gc_pause_time")] == [0, 0]
    if is_recorded:
        assert read_periods(path).total("jobs_per_sec") == pytest.approx(538)


def test_periods_that_are_refused_or_off(path):
    for period in ("999ms", "0", "-3s"):
        errors = trace(path, "true", options=[f"--metrics={period}"], status=125).stderr
        assert f"at least 1s, and {period} was given" in errors
    assert len(measure(path, "sleep", "1.2", options=["--metrics=1.9s"])[1]) == 1
    assert measure(path, "true", options=["--metrics=off"])[1] == []
    assert "--metrics=1s" in run(SANITIZED, "metrics", path).stderr


def expect_go_totals(periods, *runs):
    fields = {
        "go_alloc_bytes_per_sec": "TotalAlloc",
        "go_allocs_per_sec": "Mallocs",
        "go_frees_per_sec": "Frees",
        "go_heap_growth_bytes_per_sec": "HeapAlloc",
    }
    # Printing the answer allocates a little more.
    for name, field in fields.items():
        slack = 200_000 if "bytes" in name else 200
        assert periods.total(name) == pytest.approx(sum(r[field] for r in runs), abs=slack), name
    assert periods.total("go_gcs_per_sec") == pytest.approx(sum(r["NumGC"] for r in runs))
    paused_ns = sum(r["PauseTotalNs"] for r in runs)
    assert periods.total("go_gc_pause_time") * 1e9 == pytest.approx(paused_ns)
    assert max(periods.values("go_max_gc_pause_time")) == max(max(r["PauseNs"]) for r in runs)
    assert min(periods.values("go_alloc_bytes_per_sec")) >= 0


def go_answers(output):
    return [json.loads(line) for line in output.splitlines() if line != "ready"]


@pytest.mark.parametrize(
    "release, flags", [("1.19", []), ("1.26", []), ("1.26", ["-buildmode=pie"]), ("1.27", [])]
)
def test_go_agrees_with_read_mem_stats(build, path, release, flags):
    result, periods = measure(path, build("gostats", "-ldflags=-s -w", *flags, compiler=release))
    [[statistics, goroutines]] = go_answers(result.stdout)
    expect_go_totals(periods, statistics)
    assert periods.values("go_num_goroutine")[-1] == goroutines == 51


def test_go_through_a_shell_and_an_exec(build, path):
    result, periods = measure(path, "sh", "-c", f"sleep 0.1; exec {build('gostats')} exec")
    expect_go_totals(periods, *(statistics for statistics, _ in go_answers(result.stdout)))


def test_go_that_was_running_already(build, path, spawn):
    program = spawn(build("gostats"), "wait")
    assert program.stdout.readline() == "ready\n"
    recorder = spawn(DWELL, "record", "--cpu=off", "-o", path, "-p", program.pid)
    wait_until(lambda: path.exists() and "go_" in run(DWELL, "metrics", path, status=None).stdout)
    [[statistics, _]] = go_answers(program.communicate("\n")[0])
    assert recorder.wait(60) == 0
    periods = read_periods(path)
    assert periods.values("go_alloc_bytes_per_sec")[0] < 10_000
    assert periods.total("go_alloc_bytes_per_sec") == about(statistics["TotalAlloc"], 0.01)
