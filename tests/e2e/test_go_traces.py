"""Go's execution traces in every command, against `go tool trace`."""

import collections
import json
import pathlib
import re

import pytest

from support import (
    CLOCK_STATUS,
    GO,
    ROOT,
    SANITIZED,
    about,
    check,
    events,
    folded,
    go_environment,
    pprof,
    read_json,
    run,
    tool,
)

# Written by tests/programs/gotraced, as built by those releases.
SAVED = ROOT / "tests/fuzz/inputs/go_trace"
HEADER_SIZE = 16
END_OF_GENERATION = 52
FILTERS = {
    "net": "state=^network$",
    "sync": "state=chan|sync|select",
    "syscall": "state=^syscall$",
    "sched": "state=^runnable$",
}


@pytest.fixture(scope="session")
def go_tool_trace(public_folder):
    binary = public_folder / "trace"
    environment = {**go_environment(), "CGO_ENABLED": "0"}
    run(tool(GO["1.26"]), "build", "-o", binary, "cmd/trace", env=environment)
    return binary


@pytest.fixture(scope="module")
def traced(build, tmp_path_factory):
    def trace(*arguments, version="1.26"):
        path = tmp_path_factory.mktemp("go") / "trace.out"
        run(build("gotraced", compiler=version), path, *arguments)
        return path

    return trace


@pytest.fixture(scope="module")
def orders(traced):
    """It lasts for more than one generation."""
    return traced(400)


def compile_a_package(folder):
    """Go's compiler traces itself."""
    environment = go_environment()
    sources = pathlib.Path(run(GO["1.26"], "env", "GOROOT").stdout.strip()) / "src/unicode"
    files = [file for file in sources.glob("*.go") if not file.name.endswith("_test.go")]
    options = ["-p=unicode", "-std", "-c=4", "-traceprofile=trace.out", "-o=out.a"]
    run(tool(GO["1.26"]), "tool", "compile", *options, *files, cwd=folder, env=environment)
    return folder / "trace.out"


@pytest.fixture(params=["1.22", "1.24", "1.25", "1.26", "1.27", "flight", "compiler"])
def any_trace(request, traced, orders, tmp_path):
    return {
        "1.26": lambda: orders,
        "1.27": lambda: traced(50, "profile", version="1.27"),
        "flight": lambda: traced(50, "flight"),
        "compiler": lambda: compile_a_package(tmp_path),
    }.get(request.param, lambda: SAVED / f"go{request.param}")()


def test_counts_and_totals_are_those_of_go_tool_trace(any_trace, go_tool_trace, saved):
    parsed = run(go_tool_trace, "-d=parsed", any_trace).stdout
    theirs = collections.Counter(re.findall(r"^M=\S+ P=\S+ G=\S+ (\w+)", parsed, re.M))
    ours = collections.Counter(event["kind"] for event in events(any_trace))
    assert ours["request_begin"] == theirs["TaskBegin"]
    assert ours["request_end"] == theirs["TaskEnd"]
    assert ours["span_begin"] == theirs["RegionBegin"] and ours["span_end"] == theirs["RegionEnd"]
    assert ours["note"] == theirs["Log"]
    assert ours["thread_start"] == len(re.findall(r"GoID=\d+ NotExist->", parsed)) > 0
    assert ours["thread_end"] == len(re.findall(r"GoID=\d+ \w+->NotExist", parsed))
    assert ours["flow_send"] == len(re.findall(r" G=\d+ State.*Waiting->Runnable", parsed)) > 0
    if theirs["StackSample"]:
        assert folded("-sample_index=samples", any_trace).total() == theirs["StackSample"]
    assert check(any_trace)["complete"]

    for name, wanted in FILTERS.items():
        reference = saved(run(go_tool_trace, f"-pprof={name}", any_trace, text=False).stdout)
        count, delay = (folded("-runtime", f"-sample_index={i}", reference).total() for i in (0, 1))
        options = ["-runtime", f"-tagfocus={wanted}", any_trace]
        assert folded("-sample_index=contentions", *options).total() == count
        # Go's reader puts equal times a nanosecond apart, in an order of its own.
        assert folded("-wait", *options).total() == pytest.approx(delay, abs=4 * count)


@pytest.mark.alone
def test_why_names_the_lock_in_a_task_and_in_its_parent(traced):
    orders = traced(400)
    for name in ("order", "shipping"):
        cause = read_json("why", "--name", name, orders)[0]
        assert (cause["cause"], cause["function"]) == ("lock", "main.reserve.func1")


def test_each_moment_of_a_task_is_explained(orders):
    requests = read_json("requests", "--name=order", orders)
    assert len(requests) == 400
    for request in requests:
        waited_ns = sum(wait["ns"] for wait in request["waits"])
        assert request["cpu_ns"] + waited_ns == request["duration_ns"]
        assert all(wait["on"] not in ("[unsampled]", "[no thread]") for wait in request["waits"])
    assert "item: tea" in run(SANITIZED, "requests", "--name=ship", "--slowest=1", orders).stdout


def test_cpu_time_with_and_without_samples(traced, orders):
    sampled = pprof("-top", traced(400, "profile"))
    assert "main.addUp" in sampled.stdout and not sampled.stderr
    assert "no CPU samples" in pprof("-top", orders).stderr
    running_ns = sum(
        timing["total_ns"]
        for request in read_json("requests", "--name=order", orders)
        for timing in request["timings"]
    )
    assert folded("-wall", "-tagfocus=span=price", orders).total() == about(running_ns, 0.05)


def test_states_arrows_collections_and_the_heap_are_drawn(orders, tmp_path):
    drawn = json.loads(run(SANITIZED, "export", "--format=chrome", orders).stdout)["traceEvents"]
    names = collections.Counter(event["name"] for event in drawn if event["ph"] == "X")
    assert names["lock"] >= 40 and names["price"] == 400
    assert names["other system goroutine wait"], "or the collector's workers would seem to run"
    assert not folded("-wait", "-tagfocus=state=system", orders)
    assert any(event["ph"] == "s" for event in drawn)
    collections_made = len([name for name in names.elements() if name == "GC"])
    assert collections_made > 10
    sizes = [dict(period["points"])["go_heap_bytes"] for period in read_json("metrics", orders)]
    assert len(sizes) >= collections_made / 2 and 1e6 < max(sizes) < 1e8
    run(SANITIZED, "export", "--format=html", "-o", tmp_path / "page.html", orders)


def test_as_a_recording_it_reads_the_same(orders, path):
    run(SANITIZED, "export", "--format=dwell", "-o", path, orders)
    assert folded("-wall", path) == folded("-wall", orders) and events(path) == events(orders)
    assert "reads" in run(SANITIZED, "export", "--format=dwell", "-o", path, path, status=1).stderr


def test_from_a_url_and_a_pipe(build, spawn, orders):
    url = spawn(build("gotraced"), "serve").stdout.readline().strip()
    assert read_json("why", "--name=order", url)[0]["cause"] == "lock"
    assert "main.reserve" in pprof("-top", "-wait", url).stdout
    piped = pprof("-folded", "-wait", "-", input=orders.read_bytes(), text=False).stdout
    assert piped.decode() == pprof("-folded", "-wait", orders).stdout


def read_varint(data, at):
    value = shift = 0
    while data[at] & 0x80:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1


def batches_of(data):
    """Each batch's generation and thread, where its time is, and where it ends."""
    at = HEADER_SIZE
    while at < len(data):
        if data[at] == END_OF_GENERATION:
            at += 1
            continue
        generation, at = read_varint(data, at + 1)
        thread, time_at = read_varint(data, at)
        size, at = read_varint(data, read_varint(data, time_at)[1])
        at += size
        yield generation, thread, time_at, at


def test_order_does_not_come_from_timestamps(orders, saved):
    data = bytearray(orders.read_bytes())
    threads = collections.Counter(event["tid"] for event in events(orders) if event["tid"])
    for _, thread, time_at, _ in batches_of(data):
        if thread == threads.most_common(1)[0][0]:
            ticks, end = read_varint(data, time_at)
            ticks += 1_000_000
            for at in range(time_at, end):
                data[at] = data[at] & 0x80 | ticks & 0x7F
                ticks >>= 7
    skewed = saved(bytes(data))
    findings = check(skewed, status=CLOCK_STATUS)
    assert findings["faults"] == 0 and findings["events"] == check(orders)["events"]
    assert findings["skew_ns"] > 1e6
    assert len(read_json("requests", "--repair-clock", skewed)) == 800


def test_a_cut_or_damaged_trace_gives_its_intact_part(orders, saved):
    data = orders.read_bytes()
    batches = list(batches_of(data))
    second = next(end for generation, _, _, end in batches if generation > batches[0][0])
    for broken, cause in [(data[:second], "cut short"), (data[:second] + b"\xff" * 99, "damaged")]:
        result = run(SANITIZED, "check", "--json", saved(broken))
        assert "could be read: it is " + cause in result.stderr
        findings = json.loads(result.stdout)
        assert not findings["complete"] and 0 < findings["events"] < check(orders)["events"]
    assert "no part" in pprof("-top", saved(data[:1000]), status=1).stderr


def test_an_older_trace_is_refused_by_name(traced):
    assert "Go 1.19" in pprof("-top", traced(1, version="1.19"), status=1).stderr
