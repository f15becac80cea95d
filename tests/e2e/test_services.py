"""Real servers under load, as an ordinary user under `ulimit -v`, give the same replies."""

import pathlib
import re
import signal

import pytest

from attaching import program_code, require_permission_to_attach
from bench.service_phases import FEWEST_REPLIES, Outcome, Phases
from bench.services import GO_SERVICES, SERVICES, Etcd, PostgreSQL, Redis
from support import DWELL, Stacks, about, read_json, run, tool, wait_until


def unharmed(outcome):
    assert not outcome.failures, outcome.said[-2000:]
    assert len(outcome.waits) >= FEWEST_REPLIES
    return outcome


def sampled_in(handler, outcome, *options):
    stacks = Stacks.parse(run(DWELL, "pprof", "-folded", *options, outcome.recording).stdout)
    return stacks.through(handler).total()


def calls_of(handler, outcome):
    rows = read_json("calls", "--summary", outcome.recording, dwell=DWELL)
    assert len(rows) > 1, "no callee was followed"
    return {row["function"]: row["count"] for row in rows}[handler]


@pytest.mark.parametrize("kind", SERVICES, ids=lambda kind: kind.name)
def test_no_reply_differs_or_fails(kind, workspace, moved_dwell, perf_events):
    tool(kind.program)
    require_permission_to_attach()
    phases = Phases(kind(workspace), moved_dwell, seconds=0.5)
    handler = kind.handler

    with phases.serving() as pid:
        code = program_code(pid)
        unharmed(phases.plain())
        assert len(set(phases.right_replies)) == len(phases.right_replies)

        assert sampled_in(handler, unharmed(phases.attach_record(pid)))
        assert calls_of(handler, unharmed(phases.attach_trace(pid)))
        assert program_code(pid) == code

        def await_detach():
            wait_until(lambda: program_code(pid) == code)

        said = unharmed(phases.stalled_reader(pid, before_reading=await_detach)).said
        assert f"{handler}(" in said and re.search(r"dwell: \d+ .* lost", said), said[-2000:]
        unharmed(phases.plain())

    assert sampled_in(handler, unharmed(phases.record()))

    assert sampled_in(handler, unharmed(phases.heap()), "-alloc_space")

    traced = unharmed(phases.trace())
    assert calls_of(handler, traced) >= len(traced.waits) and "lost" not in traced.said


@pytest.mark.parametrize("kind", GO_SERVICES, ids=lambda kind: kind.name)
def test_a_stripped_go_server_is_explained_without_perf_events(kind, workspace, moved_dwell, build):
    tool(kind.program)
    phases = Phases(kind(workspace), moved_dwell, seconds=2)
    recording = workspace / "recording.dwell"
    recorder = (
        build("deny_perf.c"),
        moved_dwell,
        "record",
        "--cpu=500",
        "--heap=16k",
        "-o",
        recording,
    )
    with phases.serving([*recorder, "--"]):
        outcome = unharmed(phases.plain())
        # etcd keeps Go's heap rate, at which its handler gets a sample in about 200 requests.
        while kind is Etcd and len(outcome.waits) < 2000:
            outcome.waits += unharmed(phases.plain()).waits
    outcome.recording = recording
    assert re.findall("dwell: warning: there are no.*", phases.service.log.read_text()) == []
    # etcd's handler hands its work to other goroutines, and may get no CPU sample in this time.
    assert sampled_in("net/http.serverHandler.ServeHTTP", outcome)
    assert sampled_in(kind.handler, outcome, "-wait" if kind is Etcd else "-sample_index=cpu")
    assert sampled_in(kind.handler, outcome, "-alloc_space")
    assert sampled_in("net/http.(*Server).Serve", outcome, "-goroutine", "-at=1.5s")
    assert sampled_in("net/http.(*conn).serve", outcome, "-wait", "-tagfocus=wait=network")
    waits = Stacks.parse(run(DWELL, "pprof", "-folded", "-wait", recording).stdout)
    assert waits.whole.total() > 0.99 * waits.total() and not waits.through("runtime.sysmon")
    assert "go_num_goroutine" in run(DWELL, "metrics", recording).stdout


def test_a_leak_in_a_running_redis_and_a_hundred_detaches(workspace, moved_dwell, perf_events):
    tool(Redis.program)
    require_permission_to_attach()
    redis = Redis(workspace)
    phases = Phases(redis, moved_dwell, seconds=0.3)
    recording = workspace / "leak.dwell"
    with phases.serving() as pid, phases.load() as outcome:
        code = program_code(pid)
        with phases.attaching(pid, outcome, "record", "--heap=64k", "-o", str(recording)) as dwell:
            wait_until(recording.exists)
            push = "RPUSH", "never_read", "x" * 4000
            run(tool("redis-cli"), "-s", redis.socket, "-r", 5000, *push)
            dwell.send_signal(signal.SIGINT)
        held = Stacks.parse(run(DWELL, "pprof", "-folded", "-inuse_space", recording).stdout)
        assert held.through("pushGenericCommand").total() == about(20e6, 0.25)
        assert held.through("pushGenericCommand").total() > 0.9 * held.total()
        assert sampled_in("evalGenericCommand", Outcome(recording=recording), "-alloc_space")

        def mappings():
            return len(pathlib.Path(f"/proc/{pid}/maps").read_text().splitlines())

        before = mappings()
        options = "--heap=4k", "--cpu=off", "--waits=off", "--duration=5ms", "-o", str(recording)
        for _ in range(100):
            with phases.attaching(pid, outcome, "record", *options):
                pass
            assert "attached to process" in outcome.said
        assert program_code(pid) == code and mappings() <= before + 10
    unharmed(outcome)


def test_postgresql_with_a_session_that_is_open_already(workspace, moved_dwell, perf_events):
    tool(PostgreSQL.program)
    require_permission_to_attach()
    server = PostgreSQL(workspace)
    phases = Phases(server, moved_dwell, seconds=0.3)
    recording = workspace / "session.dwell"
    options = "--heap=1", "--request=^PortalRun$", "-o", str(recording)
    with phases.serving() as pid, server.connect() as ask:
        with phases.attaching(pid, Outcome(), "record", *options) as dwell:
            wait_until(recording.exists)
            assert [ask(3) for _ in range(100)] == [phases.right_replies[3]] * 100
            dwell.send_signal(signal.SIGINT)
        assert ask(3) == phases.right_replies[3]
    assert len(read_json("requests", recording, dwell=DWELL)) == 400
    for options in [], ["-alloc_space"]:
        assert sampled_in("PortalRun", Outcome(recording=recording), *options)
    commands = [row["command"] for row in read_json("processes", recording)]
    assert any(command.startswith("postgres: checkpointer") for command in commands)
