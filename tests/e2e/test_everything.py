"""Real servers under load, with samples, heap, calls, spans and metrics all recorded at once."""

import collections
import concurrent.futures
import json
import os
import re
import time

import pytest

from example import Shop
from http_protocol import send
from nginx import start_nginx
from support import (
    DWELL,
    ROOT,
    SANITIZED,
    TIMEOUT,
    about,
    as_nobody,
    check,
    flat_rows,
    folded,
    read_json,
    run,
    tool,
    wait_until,
)

CLIENTS = 4


def recorder(path, roots):
    return DWELL, "record", "-o", path, "--heap=1", "--trace", roots, "--follow-calls=2", "--"


def from_many_clients(work):
    with concurrent.futures.ThreadPoolExecutor(CLIENTS) as pool:
        return list(pool.map(work, range(CLIENTS)))


def agreed_calls(path):
    """Checks the views against each other, and gives the number of calls of each function."""
    assert check(path).items() >= {"lost": 0, "complete": True, "faults": 0}.items()
    summary = {row["function"]: row for row in read_json("calls", "--summary", path)}
    calls = read_json("calls", path, dwell=DWELL)
    counts = collections.Counter(call["function"] for call in calls)
    assert counts == {name: row["count"] for name, row in summary.items()}
    roots_ns = sum(call["duration_ns"] for call in calls if call["depth"] == 1)
    assert sum(row["self_ns"] for row in summary.values()) == roots_ns
    exported = json.loads(run(DWELL, "export", "--format=chrome", path).stdout)["traceEvents"]
    assert (
        collections.Counter(each["name"] for each in exported if each.get("cat") == "call")
        == counts
    )

    stacks = folded(path)
    assert sum(int(ms[:-2]) for ms in flat_rows("-unit=ms", path).values()) == stacks.ms
    assert stacks.whole.ms > 0.8 * stacks.ms
    totals = collections.Counter()
    for period in read_json("metrics", path):
        for name, value in period["points"]:
            totals[name] += value * period["period_ns"] / 1e9
    cpu_ms = 1000 * (totals["cpu_user_time"] + totals["cpu_system_time"])
    assert cpu_ms == pytest.approx(stacks.ms, rel=0.2, abs=100)
    assert totals["allocs_per_sec"] == about(folded("-alloc_objects", path).total(), 0.001)
    assert totals["alloc_bytes_per_sec"] == about(folded("-alloc_space", path).total(), 0.001)
    return counts


def stop(process):
    process.terminate()
    errors = process.communicate(timeout=TIMEOUT)[1]
    assert process.returncode == 0, errors


def test_nginx_with_workers(spawn, workspace, path):
    for number in range(CLIENTS):
        (workspace / f"{number}.txt").write_text("".join(f"{i * number}\n" for i in range(9000)))

    def replies_from(*command):
        files = f"root {workspace}; gzip on; gzip_types *;"
        server, port = start_nginx(spawn, workspace, files, workers=2, under=command)
        url = f"http://127.0.0.1:{port}"

        def visit(client):
            asked = [(f"/{client}.txt", "gzip"), (f"/{client}.txt", ""), ("/missing", "")] * 100
            replies = (send(url, target, headers={"Accept-Encoding": how}) for target, how in asked)
            return [(reply.status, reply.body) for reply in replies]

        replies = from_many_clients(visit)
        time.sleep(1.1 * bool(command))  # so that each worker has had a period of metrics
        stop(server)
        return replies

    assert replies_from(*recorder(path, "^ngx_http_handler$")) == replies_from()
    assert agreed_calls(path)["ngx_http_handler"] == CLIENTS * 300
    assert len({period["pid"] for period in read_json("metrics", path)}) == 3


def test_redis(spawn, tmp_path, path):
    def replies_from(*command):
        address = tmp_path / "redis.socket"
        options = ("--port", 0, "--unixsocket", address, "--save", "", "--dir", tmp_path)
        server = spawn(*command, tool("redis-server"), *options)
        wait_until(address.exists)

        def visit(client):
            script = "".join(
                f"SET k{client}:{i} v{i}\nLPUSH l{client} {i}\nZADD z{client} {i * 7 % 50} m{i}\n"
                f"ZRANGE z{client} 0 3\nEVAL 'return {i}*2' 0\nINCR l{client}\n"
                for i in range(300)
            )
            return run("redis-cli", "-s", address, input=script).stdout

        replies = from_many_clients(visit)
        statistics = run("redis-cli", "-s", address, "INFO", "commandstats").stdout
        stop(server)
        return replies, dict(re.findall(r"cmdstat_(\w+):calls=(\d+)", statistics))

    replies, counted = replies_from(*recorder(path, "^(set|lpush|zadd)Command$"))
    assert (replies, counted) == replies_from() and "WRONGTYPE" in replies[0]
    calls = agreed_calls(path)
    for name in ("set", "lpush", "zadd"):
        assert calls[f"{name}Command"] == int(counted[name]) == CLIENTS * 300


def test_the_example(bookshop, spawn, path):
    targets = [*(f"/books/{i}" for i in range(20)), "/search?q=map", "/bestsellers", "/none"]

    def replies_from(*command):
        shop = Shop(spawn, *command, bookshop)
        load = spawn(tool("wrk"), "-t1", "-c2", "-d1s", "-s", ROOT / "examples/load.lua", shop.url)
        replies = from_many_clients(lambda _: [send(shop.url, each).body for each in targets])
        assert "Non-2xx" not in load.communicate(timeout=TIMEOUT)[0]
        shop.stop()
        return replies

    assert replies_from(*recorder(path, "^store_query$")) == replies_from()
    calls = agreed_calls(path)
    requests = read_json("requests", path)
    timings = [timing for request in requests for timing in request["timings"]]
    assert sum(each["count"] for each in timings if each["name"] == "sql") == calls["store_query"]
    [slowest] = read_json("requests", "--slowest=1", path)
    own = f"-tagfocus=request={slowest['id']}"
    hottest = slowest["cpu"][0]
    in_hottest = folded(own, r"-hide=^\[kernel", path).ending_in(hottest["function"])
    assert in_hottest.total() == hottest["cpu_ns"]
    assert folded(own, path).total() <= slowest["duration_ns"] + 20e6


def test_no_other_user_reaches_the_recording_or_the_rings(spawn, workspace, marked):
    if not as_nobody():
        pytest.skip("only root can act as another user")
    path = workspace / "recording.dwell"
    script = 'echo $$ "$DWELL_SESSION"; read -r _'
    process = spawn(DWELL, "record", "--heap", "-o", path, "sh", "-c", script, umask=0)
    pid, _, session, _ = process.stdout.readline().split(" ", 3)
    wait_until(path.exists)
    assert os.stat(session).st_mode & 0o777 == 0o600
    for reached in (session, path, f"/proc/{pid}/mem"):
        assert "denied" in run("head", "-c1", reached, status=1, **as_nobody()).stderr
    process.communicate("\n", timeout=TIMEOUT)
    run(SANITIZED, "export", "--format=chrome", "-o", workspace / "trace.json", path, umask=0)
    pieces = workspace / "pieces"
    run(DWELL, "record", "--period=1s", "-o", pieces, marked, "tour", umask=0)
    for private in (path, workspace / "trace.json", pieces, *pieces.iterdir()):
        assert private.stat().st_mode & 0o077 == 0
