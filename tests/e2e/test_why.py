"""`dwell why` puts a planted cause first, in services that know nothing of dwell."""

import collections
import contextlib
import http.client
import os
import re
import socket
import time

import pytest

from attaching import require_permission_to_attach
from bench.services import PostgreSQL, Redis
from support import DWELL, SANITIZED, about, as_nobody, folded, read_json, run, tool, wait_until
from test_waits_of_programs import psql

DELAY_NS = 150e6
C_RULES = "--request=^handle$@1", "--span=^query$@1"
C_CAUSES = {
    "cpu": {"cause": "cpu", "function": "compute"},
    "sleep": {"cause": "sleep", "function": "back_off"},
    "lock": {
        "cause": "lock",
        "function": "reserve_stock",
        "on": "orders_lock",
        "holder": "janitor",
    },
    "network": {"cause": "network", "function": "await_reply"},
    "pipe": {"cause": "pipe", "function": "await_reply"},
    "child": {"cause": "child", "function": "run_tool"},
    "spans": {"more_spans": 600, "span": "query", "note": "SELECT price FROM items WHERE id = ?"},
    "runqueue": {"cause": "runqueue"},
}
GO_CAUSES = {
    "/cpu": {"cause": "cpu", "function": "main.render"},
    "/lock": {"cause": "lock", "function": "main.reserveStock"},
    "/channel": {"cause": "channel", "function": "main.awaitTimer"},
    "/gc": {"cause": "gc"},
    "/goroutine": {"cause": "sleep", "function": "main.backOff"},
    "/sql": {
        "more_spans": 300,
        "span": "sql",
        "note": "UPDATE items SET sold = ? WHERE owner = ? AND id = ?",
    },
    "/client": {"span": "http"},
}


def first_causes(path, *options):
    """By name. Other tests share the cores, so a wait for one comes last unless it is planted."""
    causes = collections.defaultdict(list)
    for cause in read_json("why", *options, path):
        causes[cause["name"]].append(cause)
    for listed in causes.values():
        assert (
            listed == sorted(listed, key=lambda cause: -cause["extra_ns"])
            or listed[0]["requests"] == "hung"
        )
    return {
        name: min(listed, key=lambda cause: name != "runqueue" and cause["cause"] == "runqueue")
        for name, listed in causes.items()
    }


def assert_has(cause, expected):
    assert {key: cause[key] for key in expected} == expected, cause


@pytest.mark.alone
def test_planted_causes_in_c(build, workspace, moved_dwell, perf_events):
    path = workspace / "recording.dwell"
    command = build("planted.c"), *C_CAUSES, "none", "hung"
    result = run(moved_dwell, "record", *C_RULES, *command, cwd=workspace, **as_nobody())
    assert "1001 requests, with 1601 spans" in result.stderr

    causes = first_causes(path)
    for name, expected in C_CAUSES.items():
        assert_has(causes[name], expected)
    for name in "sleep", "lock", "network", "pipe", "child":
        assert causes[name]["extra_ns"] == about(DELAY_NS)
    own = [line.split() for line in result.stdout.splitlines()]
    even = sorted(int(us) for name, us in own if name == "none")
    assert "none" not in causes or even[-1] > 1.45 * even[50], "unless the machine was busy"
    assert "held by thread janitor, in janitor > compact > " in causes["lock"]["text"]

    hung = read_json("why", path)[0]
    assert_has(hung, {"name": "hung", "requests": "hung", "cause": "lock", "on": "orders_lock"})
    assert hung["slow_ns"] == about(800e6)

    text = run(SANITIZED, "why", "--name=^(lock|spans|runqueue)$", path).stdout
    for paragraph in text.strip().split("\n\n"):
        shares = [int(share) for share in re.findall(r"^ +\S+ +(\d+)%", paragraph, re.MULTILINE)]
        assert sum(shares) == pytest.approx(100, abs=3), paragraph

    alone = read_json("why", path, causes["sleep"]["example"])[0]
    assert_has(alone, {"requests": "one", **C_CAUSES["sleep"]})
    assert "no request 5000" in run(SANITIZED, "why", path, 5000, status=1).stderr

    requests = [each for each in read_json("requests", path) if each["finished"]]
    assert [each["name"] for each in requests] == [name for name, _ in own]
    gaps = sorted(int(us) * 1000 - each["duration_ns"] for each, (_, us) in zip(requests, own))
    assert gaps[0] > -2000 and gaps[len(gaps) // 2] < 50000


def test_no_cause_is_named_without_samples(build, path):
    options = "--cpu=1", "--waits=off", "--request=^handle$@1"
    run(DWELL, "record", "-o", path, *options, build("planted.c"), "sleep")
    assert re.search(r"100%  too few samples \(\d\)", run(SANITIZED, "why", path).stdout)
    assert not read_json("why", path)


@pytest.mark.alone
def test_roots_are_requests(build, path, perf_events):
    options = "--trace=^handle$", "--follow-calls=2"
    run(DWELL, "record", "-o", path, *options, build("planted.c"), "sleep")
    assert_has(first_causes(path)["handle"], {**C_CAUSES["sleep"], "span": "back_off"})
    requests = read_json("requests", path)
    assert [span["name"] for span in requests[-1]["spans"] if span["duration_ns"] > 1e5][
        -1
    ] == "back_off"
    durations = sorted(each["duration_ns"] for each in requests)
    summary = {row["function"]: row for row in read_json("calls", "--summary", path)}["handle"]
    assert [summary["p50_ns"], summary["p99_ns"]] == about([durations[49], durations[98]], 0.002)
    assert (summary["count"], summary["max_ns"]) == (100, durations[99])

    profile = path.with_name("calls.pb.gz")
    profile.write_bytes(run(SANITIZED, "calls", "--proto", path, text=False).stdout)
    lines = run(SANITIZED, "pprof", "-folded", profile).stdout.splitlines()
    assert sum(int(line.split()[-1]) for line in lines) == sum(durations)
    assert any(line.startswith("handle;back_off ") for line in lines)
    assert "back_off" in run(SANITIZED, "calls", "--flame", path).stdout


def timed_get(connection, target):
    start = time.monotonic_ns()
    connection.request("GET", target)
    connection.getresponse().read()
    return time.monotonic_ns() - start


@pytest.mark.alone
@pytest.mark.parametrize("go", ["1.19", "1.27"])
def test_planted_causes_in_go(go, build, spawn, workspace, moved_dwell, perf_events):
    path = workspace / "recording.dwell"
    program = build("goplanted", "-ldflags=-s -w", compiler=go)
    recorder = spawn(moved_dwell, "record", "--requests", program, cwd=workspace, **as_nobody())
    address = recorder.stdout.readline().split()[0].removeprefix("http://")
    slow_ns = {}
    with contextlib.closing(http.client.HTTPConnection(address)) as connection:
        for route in GO_CAUSES:
            for _ in range(30):
                timed_get(connection, route)
            slow_ns[route] = timed_get(connection, f"{route}?slow=1")
    said = recorder.communicate(timeout=60)[1]
    assert "found net/http server, net/http client, database/sql" in said

    causes = first_causes(path)
    for route, expected in GO_CAUSES.items():
        assert_has(causes[f"GET {route}"], expected)
        assert (
            0.7 * slow_ns[route] < causes[f"GET {route}"]["slow_ns"] < slow_ns[route]
            or route == "/channel"
        )
    assert re.fullmatch(r"GET 127.0.0.1:\d+ /channel", causes["GET /client"]["note"])
    counts = collections.Counter(each["name"] for each in read_json("requests", path))
    assert counts == {f"GET {route}": 31 + (route == "/channel") for route in GO_CAUSES}
    assert "hunter2" not in run(SANITIZED, "events", path).stdout
    own = f"-tagfocus=request={causes['GET /cpu']['example']}id"
    assert "main.render" in run(SANITIZED, "top", own, path).stdout
    assert folded(own, path).through("main.render").ms == about(
        causes["GET /cpu"]["extra_ns"] / 1e6
    )


@pytest.mark.alone
def test_a_goroutine_that_shares_its_core_keeps_its_cpu_time(build, spawn, path, perf_events):
    on_one_core = tool("taskset"), "-c", min(os.sched_getaffinity(0))
    program = build("goplanted", "-ldflags=-s -w", compiler="1.19")
    recorder = spawn(DWELL, "record", "-o", path, "--requests", "--", *on_one_core, program)
    address = recorder.stdout.readline().split()[0].removeprefix("http://")
    with contextlib.closing(http.client.HTTPConnection(address)) as connection:
        for _ in range(30):
            timed_get(connection, "/cpu")
        rival = spawn(*on_one_core, "sha256sum", "/dev/zero")
        timed_get(connection, "/cpu?slow=1")
        rival.kill()
    recorder.communicate(timeout=60)
    causes = {cause["cause"]: cause for cause in reversed(read_json("why", path))}
    sampled = folded(f"-tagfocus=request={causes['cpu']['example']}id", path).through("main.render")
    assert causes["cpu"]["extra_ns"] / 1e6 == about(sampled.ms) and "runqueue" in causes


def test_planted_causes_in_postgresql(spawn, workspace, moved_dwell, perf_events):
    tool(PostgreSQL.program)
    service, path = PostgreSQL(workspace), workspace / "recording.dwell"
    recorder = spawn(
        moved_dwell, "record", "--requests", *service.prepare(), cwd=workspace, **as_nobody()
    )
    wait_until(lambda: run(*psql(service), "-c", "SELECT 1", status=None).returncode == 0)
    statements = {
        "SELECT pg_sleep({})": (0, 0.2),
        "SELECT count(md5(n::text)) FROM generate_series({}) AS n": ("1, 2", "1, 600000"),
        "UPDATE t SET word = 'hunter2' WHERE n = {}": (2, 1),
    }
    script = "".join(f"{sql.format(usual)};\n" * 30 for sql, (usual, _) in statements.items())
    run(*psql(service), input=script)
    holder = spawn(*psql(service))
    print("BEGIN; DELETE FROM t WHERE n = 1 RETURNING n;", file=holder.stdin, flush=True)
    assert holder.stdout.readline() == "1\n"
    script = "".join(f"{sql.format(slow)};\n" for sql, (_, slow) in statements.items())
    waiter = spawn(*psql(service))
    print(script, file=waiter.stdin, flush=True)
    assert waiter.stdout.readline() + waiter.stdout.readline() == "\n600000\n"
    time.sleep(0.3)
    holder.communicate("ROLLBACK;")
    waiter.communicate()
    recorder.send_signal(service.stop_signal)
    assert "found PostgreSQL" in recorder.communicate(timeout=60)[1]

    names = [sql.format("?").replace("'hunter2'", "?") for sql in statements]
    causes = first_causes(path)
    sleeping, computing, locked = (causes[name] for name in names)
    assert_has(sleeping, {"cause": "poll", "span": "execute"})
    assert_has(computing, {"cause": "cpu", "span": "execute"})
    assert_has(locked, {"cause": "poll", "span": "await-lock"})
    counts = collections.Counter(each["name"] for each in read_json("requests", path))
    assert [counts[name] for name in names] == [31, 31, 31]
    assert "hunter2" not in run(SANITIZED, "events", path).stdout


@pytest.mark.alone
def test_planted_causes_in_a_running_redis(spawn, workspace, moved_dwell, perf_events):
    require_permission_to_attach()
    tool(Redis.program)
    service, path = Redis(workspace), workspace / "recording.dwell"
    server = spawn(
        *service.prepare(), "--enable-debug-command", "yes", cwd=workspace, **as_nobody()
    )
    client = tool("redis-cli"), "-s", service.socket
    wait_until(lambda: run(*client, "PING", status=None).stdout == "PONG\n")
    recorder = spawn(
        moved_dwell, "record", "--requests", "-p", server.pid, cwd=workspace, **as_nobody()
    )
    assert "attached" in recorder.stderr.readline()
    with service.open_socket() as connection, connection.makefile("rb") as replies:
        for command, usual, slow in ("DEBUG SLEEP {}", 0, 0.2), (
            'EVAL "for i=1,{} do end" 0',
            1,
            10**8,
        ):
            for value in [usual] * 30 + [slow]:
                connection.sendall(f"{command.format(value)}\r\n".encode())
                assert replies.readline() in (b"+OK\r\n", b"$-1\r\n")
        connection.shutdown(socket.SHUT_WR)
    recorder.terminate()
    assert re.search("found .*Redis", recorder.communicate(timeout=60)[1])

    causes = first_causes(path)
    assert_has(causes["debugCommand"], {"cause": "sleep", "function": "debugCommand"})
    assert causes["debugCommand"]["extra_ns"] == about(200e6)
    assert causes["evalCommand"]["cause"] == "cpu"
    counts = collections.Counter(each["name"] for each in read_json("requests", path))
    assert counts == {"debugCommand": 31, "evalCommand": 31}
    assert run(*client, "PING").stdout == "PONG\n"
