"""perf.data and the text of `perf script`, against `perf report`."""

import collections
import os
import re
import shutil

import pytest

from support import SANITIZED, Stacks, about, check, folded, pprof, run, tool

CLOCK = ["-e", "cpu-clock:u", "-F", "499"]
DWARF = ["--call-graph", "dwarf"]
QUERY = (
    "with recursive n(i) as (select 1 union all select i + 1 from n limit 400000)"
    "select count(distinct hex(i * 7919)) from n"
)


@pytest.fixture
def perf_record(perf_events, tmp_path):
    def record(*arguments, pipe=False):
        path = tmp_path / "perf.data"
        result = run(tool("perf"), "record", "-o", "-" if pipe else path, *arguments, text=False)
        if pipe:
            path.write_bytes(result.stdout)
        return path

    return record


def perf_rows(path, key):
    """For each event, the samples and the period of each symbol or binary."""
    options = ["--stdio", "--no-children", "-g", "none", "-t", "\t", "--no-demangle"]
    text = run("perf", "report", "-i", path, *options, "-F", f"sample,period,{key}").stdout
    tables = []
    for line in text.splitlines():
        if line.startswith("# Samples:"):
            tables.append((collections.Counter(), collections.Counter()))
        elif line.strip() and not line.startswith("#"):
            samples, period, name = (word.strip() for word in line.split("\t")[:3])
            name = re.sub(r"^\[.\] ", "", name)
            tables[-1][0][name] += int(samples)
            tables[-1][1][name] += int(period)
    return tables


def leaves(*arguments):
    rows = collections.Counter()
    for stack, value in folded("-noinlines", "-runtime", *arguments).items():
        rows[stack[-1]] += value
    return rows


def assert_same_counts(ours, theirs):
    """Each names code with no symbol in its own way, and may choose another of a symbol's names."""
    assert ours.total() == theirs.total() > 0
    shared = ours.keys() & theirs.keys()
    assert {name: ours[name] for name in shared} == {name: theirs[name] for name in shared}
    return sum(ours[name] for name in shared) / ours.total()


@pytest.mark.parametrize(
    "options, pipe",
    [([], False), (["-g"], False), (DWARF, False), (DWARF, True)]
    + [([*DWARF, "-z"], False), (["-g", "-z"], True), (["--buildid-mmap", "-s", "-d"], False)],
    ids=str,
)
def test_counts_are_those_of_perf_report(perf_record, build, options, pipe):
    program = build("split.c", "-fno-omit-frame-pointer")
    path = perf_record(*CLOCK, *options, program, pipe=pipe)
    [(samples, periods)] = perf_rows(path, "symbol")
    assert assert_same_counts(leaves("-sample_index=samples", path), samples) > 0.8
    assert folded(path).total() == periods.total()
    if "-g" in options or "dwarf" in options:
        assert folded(path).through("main").total() == about(periods.total(), 0.05)
    assert check(path)["complete"]


def test_a_real_program_has_whole_stacks(perf_record):
    path = perf_record(*CLOCK, "--call-graph", "dwarf,32768", tool("sqlite3"), ":memory:", QUERY)
    [(samples, _)] = perf_rows(path, "symbol")
    assert assert_same_counts(leaves("-sample_index=samples", path), samples) > 0.3
    stacks = folded(path)
    assert stacks.through("sqlite3_step").whole.total() > 0.9 * stacks.total()


def test_several_events_and_processes(perf_record, build):
    script = f"{build('split.c')} & {tool('sqlite3')} :memory: '{QUERY}'; wait"
    path = perf_record("-e", "cpu-clock:u", "-e", "page-faults:u", "-F", "499", "sh", "-c", script)
    (clock, _), (faults, fault_periods) = perf_rows(path, "comm")
    for index, theirs in [
        ("samples", clock),
        ("page_faults_samples", faults),
        ("page_faults", fault_periods),
    ]:
        ours = collections.Counter()
        for stack, value in folded(f"-sample_index={index}", "-tagroot=thread", path).items():
            ours[stack[0]] += value
        assert ours == theirs


def test_kernel_frames(perf_record):
    if not int(open("/proc/kallsyms").read(1 << 20).split("\n")[-2].split()[0], 16):
        pytest.skip("this user may not see the kernel")
    command = ["dd", "if=/dev/urandom", "of=/dev/null", "bs=4k", "count=20000"]
    path = perf_record("-e", "cpu-clock", "-g", *command)
    [(samples, _)] = perf_rows(path, "symbol")
    whole_names = collections.Counter()
    for name, count in samples.items():
        whole_names[name.split(".")[0]] += count
    assert assert_same_counts(leaves("-sample_index=samples", path), whole_names) > 0.7
    assert folded(path).through("vfs_read").through("[kernel]")


def test_switch_records_are_waits(perf_record):
    path = perf_record(*CLOCK, "--switch-events", "sleep", "0.3")
    assert 300 <= folded("-wait", "-tagfocus=thread=sleep", path).ms < 1000


def test_binaries_are_found_by_build_id(perf_record, build, tmp_path, path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    program = shutil.copy(build("split.c"), tmp_path / "app")
    data = perf_record(*CLOCK, *DWARF, program)
    stacks = folded(data)
    program.unlink()
    shutil.copy(build("names.cpp"), program)
    assert folded(data) == stacks and stacks.through("three_parts")
    run(SANITIZED, "export", "--format=dwell", "-o", path, data)
    shutil.rmtree(tmp_path / ".debug")
    assert folded(path) == stacks
    result = pprof("-folded", data)
    assert "app has no names" in result.stderr
    assert all("app+0x" in stack[-1] for stack in Stacks.parse(result.stdout) if "app" in stack[-1])
    assert "three_parts" not in result.stdout


@pytest.mark.parametrize("options", [[], ["-z", "-m", "8"]], ids=str)
def test_a_cut_file_gives_its_intact_part(perf_record, build, saved, options):
    # perf writes one processor's records after another's, so a mapping could follow its samples.
    pinned = "taskset", "--cpu-list", min(os.sched_getaffinity(0)), build("split.c")
    path = perf_record(*CLOCK, "--call-graph", "dwarf,1024", *options, *pinned)
    data = path.read_bytes()
    start, size = (int.from_bytes(data[at : at + 8], "little") for at in (40, 48))
    result = pprof("-folded", saved(data[: start + size // 2]))
    assert "could be read" in result.stderr
    assert 0 < Stacks.parse(result.stdout).through("main").total() < folded(path).total()
    killed = pprof("-folded", saved(data[:48] + bytes(8) + data[56 : start + size]))
    assert "perf was killed" in killed.stderr and Stacks.parse(killed.stdout) == folded(path)
    assert "header" in pprof("-top", saved(data[:60]), status=1).stderr


FIELDS = [
    [],
    ["--header", "--show-task-events", "--show-mmap-events"],
    ["--show-switch-events", "--ns", "-F", "+pid,+misc,+srcline"],
    ["-F", "-time"],
    ["-F", "-tid,-event"],
    ["-F", "comm,pid,tid,time,event,ip,sym,dso"],
    ["-F", "comm,tid,ip,sym"],
    ["-F", "comm,ip,sym,dso"],
    ["-F", "tid,period,ip,sym,symoff"],
    ["-F", "period,event,ip,sym"],
    ["-F", "time,ip,sym"],
    ["-F", "ip,sym"],
]


@pytest.mark.parametrize("options", [["-g"], []], ids=["stacks", "leaves"])
def test_perf_script_with_any_usual_fields(perf_record, build, saved, options):
    program = build("split.c", "-fno-omit-frame-pointer")
    path = perf_record("-e", "cpu-clock:u", "-F", "99", "--switch-events", *options, program)
    [(samples, periods)] = perf_rows(path, "symbol")
    for fields in FIELDS:
        text = saved(run("perf", "script", "-i", path, *fields).stdout)
        assert assert_same_counts(leaves("-sample_index=samples", text), samples) > 0.8, fields
        if fields in (["-F", "-time"], ["-F", "period,event,ip,sym"]):
            assert folded(text).total() == periods.total()
    # With this, perf leaves its records out of order, and may then name nothing.
    text = saved(run("perf", "script", "-i", path, "--show-round-events").stdout)
    assert leaves("-sample_index=samples", text).total() == samples.total()
