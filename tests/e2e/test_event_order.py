"""The order, against a model of it, on clocks that are frozen, coarse, skewed or random."""

import random
import re

import hypothesis
import pytest
from hypothesis import strategies

import recording_format as fmt
from support import (
    CLOCK_STATUS,
    LINKED,
    SANITIZED,
    SKEWED,
    check,
    events,
    folded,
    read_json,
    record_script,
    run,
    trace,
)

KINDS = {
    "instant": "instant",
    "send": "flow_send",
    "receive": "flow_receive",
    "begin": "span_begin",
    "end": "span_end",
    "create": "thread_create",
    "exit": "thread_end",
    "join": "thread_join",
    "start": "thread_start",
}
CLOCKS = {
    "sound": lambda rng, thread, step: 1000 * step,
    "frozen": lambda rng, thread, step: 7,
    "coarse": lambda rng, thread, step: step // 10 * 4000000,
    "skewed": lambda rng, thread, step: 10**12 + 1000 * step - 4500 * thread,
    "far apart": lambda rng, thread, step: step + thread * 10**13,
    "random": lambda rng, thread, step: 1000 * step + rng.randrange(1200),
}


def interleaving(rng, clock, length):
    """The lines of a script for scripted.c: a thread, a time, an action and its target."""
    lines, running, created, sends, spans = [], [0], 1, [], []

    def add(thread, action, target=0):
        lines.append((thread, clock(rng, thread, len(lines)), action, target))

    def finish(thread):
        add(thread, "instant")
        add(thread, "exit")
        running.remove(thread)
        add(rng.choice(running), "join", thread)

    for _ in range(length):
        thread, action = rng.choice(running), rng.choice(list(KINDS))
        if action == "create" and created < 16:
            add(thread, action, created)
            running.append(created)
            created += 1
        elif action == "exit" and thread:
            finish(thread)
        elif action == "receive" and sends:
            add(thread, action, rng.choice(sends))
        elif action == "end" and spans:
            add(thread, action, spans.pop(rng.randrange(len(spans))))
        elif action in ("send", "begin"):
            (sends if action == "send" else spans).append(len(lines))
            add(thread, action)
    while len(running) > 1:
        finish(running[-1])
    add(0, "instant")
    return lines


def model(lines, is_total):
    """Each event as (thread, seq), to its kind, its time and the events that it follows."""
    graph, newest, of_line, origins = {}, {}, {}, {}

    def add(thread, action, time, *causes):
        key = (thread, newest[thread][1] + 1 if thread in newest else 0)
        before = [newest.get(thread), *causes, *(list(graph)[-1:] if is_total else [])]
        graph[key] = (KINDS[action], time, [cause for cause in before if cause])
        newest[thread] = key
        return key

    for number, (thread, time, action, target) in enumerate(lines):
        if thread and thread not in newest:
            add(thread, "start", time, origins[thread])
        causes = {
            "receive": of_line.get(target),
            "end": of_line.get(target),
            "join": newest.get(target),
        }
        of_line[number] = add(thread, action, time, causes.get(action))
        if action == "create":
            origins[target] = of_line[number]
    return graph


@pytest.mark.parametrize("order", ["causal", "total"])
@pytest.mark.parametrize("clock", CLOCKS)
@hypothesis.settings(max_examples=8)
@hypothesis.given(seed=strategies.integers(0, 1 << 32))
def test_random_interleavings(build, tmp_path, clock, order, seed):
    path = tmp_path / "events.dwell"
    lines = interleaving(random.Random(seed), CLOCKS[clock], 120)
    record_script(build, path, lines, f"--order={order}")
    graph = model(lines, order == "total")
    least = {}
    for key, (_, time, causes) in graph.items():
        least[key] = max([time, *(least[cause] for cause in causes)])
    is_sound = all(least[key] == time for key, (_, time, _) in graph.items())
    assert is_sound or clock not in ("sound", "frozen", "coarse")

    found = read_json("check", path, status=0 if is_sound else CLOCK_STATUS)[0]
    assert (found["events"], found["faults"]) == (len(graph), 0)
    listed = events("--repair-clock", path)
    threads = {e["tid"]: lines[int(e["name"])][0] for e in listed if e["kind"] == "instant"}
    keys = [(threads[event["tid"]], event["seq"]) for event in listed]
    assert sorted(keys) == sorted(graph)
    places = {key: place for place, key in enumerate(keys)}
    origin = listed[0]["time_ns"] - least[keys[0]]
    for key, event in zip(keys, listed):
        kind, _, causes = graph[key]
        assert (event["kind"], event["time_ns"] - origin) == (kind, least[key])
        assert all(places[cause] < places[key] for cause in causes)
    assert [least[key] for key in keys] == sorted(least.values())
    assert events("--repair-clock", path) == listed


def test_a_contradiction_is_named_refused_and_repaired(build, tmp_path):
    path = tmp_path / "events.dwell"
    record_script(build, path, SKEWED, "--cpu=1000", "--sampler=timer")
    repaired = events("--repair-clock", path)
    send, receive = (event for event in repaired if event["kind"].startswith("flow"))
    message = run(SANITIZED, "check", path, status=CLOCK_STATUS).stderr
    assert re.search(
        rf"by 300us: flow_receive \(seq 2 of thread {receive['tid']}, .* after "
        rf"flow_send \(seq 1 of thread {send['tid']}, .* 300000 ns before",
        message,
    )
    for view in (["events"], ["export", "--format=chrome"], ["export", "--format=speedscope"]):
        assert run(SANITIZED, *view, path, status=CLOCK_STATUS).stdout == ""
    said = run(SANITIZED, "export", "--format=chrome", "--repair-clock", path).stderr
    assert "moved 1 of 7 timestamps later, by at most 300us" in said
    assert receive["time_ns"] == send["time_ns"]
    folded(path)


def test_the_largest_contradiction_is_the_one_named(build, path):
    script = [(0, 9000000, "create", 1), (1, 9000000, "instant", 0)]
    for sent_ns, skew_ns in (10000000, 100), (11000000, 300000), (12000000, 200):
        script += [(0, sent_ns, "send", 0), (1, sent_ns - skew_ns, "receive", len(script))]
    record_script(build, path, [*script, (1, 13000000, "exit", 0), (0, 13000000, "join", 1)])
    findings = check(path, status=CLOCK_STATUS)
    assert findings["skew_ns"] == 300000 and " 300000 ns before" in findings["contradiction"]


@pytest.mark.parametrize("flow", [12345, 1 << 36 | 999999, 5 << 36 | 1])
def test_a_receive_without_its_send(build, tmp_path, flow):
    path = tmp_path / "events.dwell"
    trace(path, build("marked.c", *LINKED), "made_up_flow", flow)
    assert (
        "a receive without its send: flow_receive (seq 0"
        in run(SANITIZED, "check", path, status=1).stderr
    )
    assert [event["kind"] for event in events(path)] == ["flow_receive", "instant"]


BEGIN, END, SPAN_BEGIN, SPAN_END, NOTE, INSTANT, SEND, RECEIVE = range(1, 9)
CALLERS = 28


def file_of(*chunks, is_ended=True):
    """Each chunk is a list of runs: a stream, its first sequence number, and its events."""
    packed = [
        fmt.pack_chunk(fmt.chunk_of_events(runs), number) for number, runs in enumerate(chunks)
    ]
    return b"".join(packed) + (fmt.pack_chunk([(fmt.END, b"")], len(chunks)) if is_ended else b"")


def event(kind, time, **fields):
    return {"kind": kind, "time": time, **fields}


TICK = event(INSTANT, 5)
FAULTS = {
    "a gap: thread 1 lacks seq 1 to 2": [[(1, 0, [TICK])], [(1, 3, [TICK])]],
    "a duplicate: thread 1 has seq 1 again": [[(1, 0, [TICK, TICK])], [(1, 1, [TICK])]],
    "an end without its start: span_end": [[(1, 0, [event(END, 9), event(INSTANT, 1)])]],
    'an end without its start: span_end "name" (seq 2': [
        [(1, 0, [event(SPAN_BEGIN, 1, mark=4), *[event(SPAN_END, 2, reference=1 << 36 | 4)] * 2])]
    ],
    "malformed events: thread 1": [[(1, 0, [TICK, event(CALLERS, 6, stack=1)])]],
    "a duplicate id": [[(1, 0, [event(SEND, 1, mark=4)] * 2)]],
    "a duplicate or late number": [
        [(1, 0, [event(INSTANT, 1, order=1)]), (2, 0, [event(INSTANT, 1, order=1)])]
    ],
    "follows an event that follows it": [
        [
            (s, 0, [event(RECEIVE, 1, reference=(3 - s) << 36 | 1), event(SEND, 1, mark=1)])
            for s in (1, 2)
        ]
    ],
}


@pytest.mark.parametrize("fault", FAULTS)
def test_structure_is_checked_before_time(saved, fault):
    path = saved(file_of(*FAULTS[fault]))
    assert fault in run(SANITIZED, "check", path, status=1).stderr
    assert check(path, status=1)["complete"] is False


def test_a_send_may_be_in_a_later_chunk(saved):
    receive = [(2, 0, [event(RECEIVE, 5, reference=1 << 36 | 3)])]
    send = [(1, 0, [event(SEND, 5, mark=3)])]
    assert [e["kind"] for e in events(saved(file_of(receive, [], send)))] == [
        "flow_send",
        "flow_receive",
    ]
    cut_short = check(saved(file_of(receive, is_ended=False)))
    assert (cut_short["complete"], cut_short["faults"]) == (False, 0)


def test_kinds_and_fields_of_a_later_release(saved):
    later = [event(90, 1, mark=2, later=300), event(RECEIVE, 2, reference=1 << 36 | 2)]
    assert [e["kind"] for e in events(saved(file_of([(1, 0, later)])))] == [
        "unknown",
        "flow_receive",
    ]


@hypothesis.given(seed=strategies.integers(0, 1 << 32))
def test_arbitrary_events_crash_no_reader(saved, seed):
    rng = random.Random(seed)

    def arbitrary():
        numbers = [1, 2, 3, 1 << 36 | 1, 1 << 36 | 2, 2 << 36 | 1, (1 << 63) - 1, (1 << 64) - 1]
        fields = rng.sample(fmt.TRACE_FIELDS, rng.randrange(3))
        time = rng.choice([rng.randrange(50)] * 30 + [-(1 << 62) + 1, (1 << 62) - 1, 1 << 62])
        return event(rng.randrange(26), time, **{name: rng.choice(numbers) for name in fields})

    chunks = [[(s, 12 * n, [arbitrary() for _ in range(12)]) for s in (1, 2, 3)] for n in range(3)]
    path = saved(file_of(*chunks))
    assert run(SANITIZED, "check", path, status=None).returncode in (0, 1, CLOCK_STATUS)
    for view in (
        ["events", "--json"],
        ["export", "--format=chrome"],
        ["export", "--format=speedscope"],
    ):
        assert run(SANITIZED, *view, "--repair-clock", path, status=None).returncode in (0, 1)
