"""Requests and spans that are made from calls: by options, by a file, and in known libraries."""

import base64
import collections
import contextlib
import fcntl
import http.client
import json
import os
import re
import signal
import termios
import time

import pytest

from attaching import require_permission_to_attach
from bench.services import Etcd, Nginx, PostgreSQL
from receivers import Receiver, otlp_spans
from support import DWELL, SANITIZED, as_nobody, check, folded, read_json, run, tool, wait_until
from test_waits_of_programs import psql

TRACEPARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def notes_of(owner):
    return {note["title"]: note["text"] for note in owner["notes"]}


def names_in(path):
    return collections.Counter(each["name"] for each in read_json("requests", path))


def span_notes(path):
    """Each span's name with its first note, also of those that are in no request."""
    lines = run(SANITIZED, "export", "--format=chrome", path).stdout
    notes = (each["args"] for each in json.loads(lines)["traceEvents"] if each["cat"] == "note")
    return {(note["span"], note["text"]) for note in notes}


def sent_spans(path, **variables):
    with contextlib.closing(Receiver()) as receiver:
        command = [SANITIZED, "export", "--format=otlp", "--url", receiver.url, path]
        run(*command, env={**os.environ, **variables})
        return otlp_spans(receiver.posts)


def check_traces_for_otlp(path):
    """Of a server's requests, only the first four came with TRACEPARENT."""
    _, trace, parent, _ = TRACEPARENT.split("-")
    joined = sent_spans(path, OTEL_TRACES_SAMPLER="parentbased_always_off")
    assert len(joined) == 4
    for span in joined:
        ids = [base64.b64decode(span[key]).hex() for key in ("traceId", "parentSpanId")]
        assert ids == [trace, parent] and "dwell.cpu_ns" in span["attributes"]
    expected = {
        "http.request.method": "POST",
        "http.route": "/users/{id}",
        "http.response.status_code": "404",
    }
    assert expected.items() < joined[2]["attributes"].items() and "status" not in joined[2]
    assert not sent_spans(path, OTEL_TRACES_SAMPLER="always_off")


def test_options_need_no_debug_information(build, path, perf_events):
    program = build("planted.c", "-g0")
    options = (
        "--request=^handle$@1",
        "--request=^render$",
        "--span=^(query|render)$@1",
        "--span=absent",
    )
    said = run(DWELL, "record", "-o", path, *options, program, "cpu").stderr
    assert 'no function matches "absent"' in said
    requests = read_json("requests", path)
    assert [each["name"] for each in requests] == ["cpu"] * 100
    (span,) = requests[0]["spans"]
    assert notes_of(span) == {"argument": "SELECT price FROM items WHERE id = ?"}
    assert folded("-tagfocus=request=100id", path).through("compute").ms > 100
    assert not check(path)["faults"] and not read_json("calls", path)


def test_an_argument_that_is_no_string_harms_nothing(build, path):
    run(DWELL, "record", "-o", path, "--request=^compute$@1", build("planted.c"), "plain")
    assert names_in(path) == {"compute": 100}


def test_rules_beside_traced_calls(build, path):
    options = "--request=^handle$@1", "--trace=^serve$|^main$", "--follow-calls=4"
    run(DWELL, "record", "-o", path, *options, build("planted.c"), "first", "second")
    assert names_in(path) == {"first": 100, "second": 100}
    calls = {row["function"]: row["count"] for row in read_json("calls", "--summary", path)}
    assert calls["handle"] == calls["query"] == 200


def test_a_slow_request_writes_out_the_flight_recorder(build, tmp_path):
    options = "--request=^handle$@1", "--last=5s", "--slow=100ms"
    run(DWELL, "record", *options, "-o", tmp_path / "kept", build("planted.c"), "sleep")
    assert max(each["duration_ns"] for each in read_json("requests", tmp_path / "kept")) > 150e6


@pytest.mark.parametrize("start, newline", [("", "\n"), ("\ufeff", "\r\n\r\n")])
def test_a_file_of_rules(build, path, saved, start, newline):
    lines = "# Mine", "[shop] if handle", "request handle name=arg1", "span query as=sql sql=arg1"
    rules = saved(start + newline.join([*lines, "[other] if absent", "span compute"]))
    said = run(DWELL, "record", "-o", path, "--rules", rules, build("planted.c"), "plain").stderr
    assert "found shop\n" in said
    assert [span["name"] for span in read_json("requests", path)[0]["spans"]] == ["sql"]


@pytest.mark.parametrize(
    "text, cause",
    [
        ("\nspam handle", "line 2"),
        ("request handle name=arg0", 'line 1: "arg0" is not a value'),
        ("[mine] trusted\nrequest handle", "line 1"),
        ("# nothing", "has no rules"),
    ],
)
def test_bad_rules_are_refused(path, saved, text, cause):
    rules = saved(text)
    said = run(DWELL, "record", "-o", path, "--rules", rules, "true", status=125).stderr
    assert str(rules) in said and cause in said and not path.exists()


def test_what_is_said_when_nothing_is_found(build, path, spawn):
    program = build("planted.c")
    result = run(DWELL, "record", "-o", path, "--requests", program, "plain")
    assert "--request REGEX" in result.stderr and result.stdout.count("plain") == 100
    result = run(DWELL, "record", "-o", path, "--request=handel", build("split.c"), status=125)
    assert 'no function matches "handel"' in result.stderr
    require_permission_to_attach()
    idle = spawn("sleep", "60")
    said = run(DWELL, "record", "-o", path, "--requests", "-p", idle.pid, "--duration=100ms").stderr
    assert "--request REGEX" in said and idle.poll() is None


@pytest.mark.parametrize("go", ["1.19", "1.26", "1.27"])
def test_a_running_go_server(go, build, spawn, workspace, moved_dwell):
    require_permission_to_attach()
    path = workspace / "recording.dwell"
    server = spawn(build("goplanted", "-ldflags=-s -w", compiler=go), **as_nobody())
    plain, secure = server.stdout.readline().split()
    recorder = spawn(
        moved_dwell, "record", "--requests", "-p", server.pid, cwd=workspace, **as_nobody()
    )
    assert "attached" in recorder.stderr.readline()
    headers = [f"-HX-{number}: hunter2" for number in range(40)]
    curl = tool("curl"), "-sk", f"-Htraceparent: {TRACEPARENT}", "-w%{http_version}"
    assert run(*curl, "--http2", f"{secure}/cpu?key=hunter2").stdout == "2"
    assert run(*curl, "--http2", f"{secure}/users/1234/orders").stdout.endswith("2")
    run(*curl, *headers, "-XPOST", f"{plain}/users/me@example.org")
    run(*curl, f"{plain}/books/dune")
    with contextlib.closing(
        http.client.HTTPConnection(plain.removeprefix("http://"))
    ) as connection:
        for number in range(600):
            connection.request(
                "GET",
                "/" + "".join(chr(97 + int(digit)) for digit in str(number)),
                headers={"traceparent": "hunter2"},
            )
            connection.getresponse().read()
    recorder.terminate()
    assert "more than 500 names" in recorder.communicate(timeout=60)[1]

    requests = read_json("requests", path)
    assert [(each["name"], notes_of(each).get("status")) for each in requests[:4]] == [
        ("GET /cpu", None),
        ("GET /users/{id}/orders", "404"),
        ("POST /users/{id}", "404"),
        ("GET /books/dune", "404") if go == "1.19" else ("GET /books/{isbn}", None),
    ]
    assert {notes_of(each)["traceparent"] for each in requests[:4]} == {TRACEPARENT}
    check_traces_for_otlp(path)
    assert len(requests) == 604 and names_in(path)["{other}"] > 100
    assert "hunter2" not in run(SANITIZED, "events", path).stdout
    edges = json.loads(run(SANITIZED, "export", "--format=chrome", path).stdout)["traceEvents"]
    edges = [(each["id"], each["name"]) for each in edges if each["cat"] == "request"]
    assert set(collections.Counter(edges).values()) == {2}
    assert run(*curl, f"{plain}/cpu").stdout == "1.1"


@contextlib.contextmanager
def recorded(service, spawn, dwell):
    """Gives a function that asks the service a question."""
    tool(service.program)
    recorder = spawn(
        dwell, "record", "--requests", *service.prepare(), cwd=service.folder, **as_nobody()
    )

    def answers():
        with contextlib.suppress(OSError), service.connect() as ask:
            return ask(1)

    wait_until(answers)
    with service.connect() as ask:
        yield ask
    recorder.send_signal(signal.SIGTERM)
    recorder.communicate(timeout=60)


def test_the_grpc_server_of_etcd(spawn, workspace, moved_dwell):
    with recorded(Etcd(workspace), spawn, moved_dwell) as ask:
        for number in range(20):
            ask(number)
    names = names_in(workspace / "recording.dwell")
    assert names["/etcdserverpb.KV/Range"] == names["POST /v3/kv/range"] == 21


def test_requests_that_interleave_in_nginx(spawn, workspace, moved_dwell):
    service = Nginx(workspace)
    with recorded(service, spawn, moved_dwell) as ask, service.open_socket() as slow:
        slow.sendall(b"GET /7/3.txt?key=hunter2 HTTP/1.1\r\n")
        # The request begins as nginx reads this, and so before its one worker answers another.
        wait_until(lambda: fcntl.ioctl(slow, termios.TIOCOUTQ, bytes(4)) == bytes(4))
        for _ in range(20):
            ask(2)
        time.sleep(0.1)
        slow.sendall(b"Host: localhost\r\n\r\n")
        assert slow.recv(12) == b"HTTP/1.1 404"
    path = workspace / "recording.dwell"
    assert names_in(path) == {"GET /1.txt": 1, "GET /2.txt": 20, "GET /{id}/3.txt": 1}
    *others, outer = read_json("requests", path)[1:]
    assert outer["duration_ns"] > 100e6 + sum(each["duration_ns"] for each in others)
    assert outer["cpu_ns"] < sum(each["cpu_ns"] for each in others)
    assert read_json("why", path, outer["id"])[0]["on"] == "[no thread]"


def test_spans_of_sqlite_and_libcurl(path):
    script = "CREATE TABLE t (word); INSERT INTO t VALUES ('hunter2'), ('b');"
    said = run(
        DWELL, "record", "-o", path, "--requests", tool("sqlite3"), ":memory:", script
    ).stderr
    assert "found SQLite" in said and "these give only spans" in said
    assert ("sqlite3_prepare", "INSERT INTO t VALUES (?), (?)") in span_notes(path)
    said = run(
        DWELL, "record", "-o", path, "--requests", tool("curl"), "-s", "file:///dev/null"
    ).stderr
    assert re.search("found .*libcurl", said)
    assert "curl_easy_perform" in run(SANITIZED, "events", path).stdout


def test_spans_of_libpq(spawn, workspace, moved_dwell, path):
    service = PostgreSQL(workspace)
    with recorded(service, spawn, moved_dwell):
        result = run(
            DWELL, "record", "-o", path, "--requests", *psql(service), "-c", "SELECT 6 * 7"
        )
    assert result.stdout == "42\n"
    assert ("sql-send", "SELECT ? * ?") in span_notes(path)
