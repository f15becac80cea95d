"""`dwell trace -p` follows a running process, and leaves it as it was."""

import concurrent.futures
import contextlib
import ctypes
import functools
import hashlib
import http.client
import os
import pathlib
import re
import signal
import threading
import time
import types

import pytest

from nginx import start_nginx
from support import (
    DWELL,
    SANITIZED,
    TIMEOUT,
    WORKLOADS,
    as_nobody,
    check,
    read_json,
    run,
    unavailable,
    wait_until,
)

PR_SET_THP_DISABLE = 41
ATTACHED = r"dwell: attached to process {pid}, pausing it for [\d.]+[num]?s\n"
HOOKED = r"dwell: hooked [1-9][\d,]* function"
ASKED = [(1, "rootAsked", "return"), (2, "cleanUp", "return"), (3, "leaf", "return")]
BLOCKING_CALLS = "read write endless_epoll_wait epoll_wait nanosleep poll sigtimedwait recv".split()


def yama_restricts():
    scope = pathlib.Path("/proc/sys/kernel/yama/ptrace_scope")
    return scope.exists() and scope.read_text() != "0\n"


@pytest.fixture(autouse=True)
def permission_to_attach():
    if yama_restricts() and os.geteuid() != 0:
        unavailable("permission to attach (kernel.yama.ptrace_scope=0, or root)")


def mappings(process):
    return [row.split() for row in open(f"/proc/{process.pid}/maps")]


@functools.cache
def first_code_offset(binary):
    sections = run("readelf", "--sections", "--wide", binary).stdout
    return int(re.search(r"PROGBITS +\w+ (\w+) \w+ \w+ +AX", sections)[1], 16)


def code(process):
    """A digest of each executable mapping of a file on disk."""
    digests = {}
    with open(f"/proc/{process.pid}/mem", "rb", buffering=0) as memory:
        for span, permissions, offset, *_, name in mappings(process):
            if "x" in permissions and name.startswith("/"):
                start, end = (int(address, 16) for address in span.split("-"))
                if not int(offset, 16):  # dwell changes two dynamic symbols, which come before code
                    start += first_code_offset(name)
                content = os.pread(memory.fileno(), end - start, start)
                digests[name, span] = hashlib.sha1(content).hexdigest()
    assert digests
    return digests


def resident_kb(process):
    return int(re.search(r"Rss: +(\d+)", open(f"/proc/{process.pid}/smaps_rollup").read())[1])


def states(process):
    threads = pathlib.Path(f"/proc/{process.pid}/task").iterdir()
    return {(thread / "stat").read_text().rpartition(") ")[2][0] for thread in threads}


def ask(process, command):
    print(command, file=process.stdin, flush=True)
    return process.stdout.readline().strip()


def tree(path):
    return [
        (call["depth"], call["function"].removeprefix("main."), call["end"])
        for call in read_json("calls", path)
    ]


def counts(path):
    rows = read_json("calls", "--summary", path, dwell=DWELL)
    return {row["function"].removeprefix("main."): row["count"] for row in rows}


def detach(tracer):
    tracer.send_signal(signal.SIGINT)
    said = tracer.communicate(timeout=TIMEOUT)[1]
    assert tracer.returncode == 0 and re.search(HOOKED, said), said
    return said


@pytest.fixture
def attach(spawn, path):
    """Starts dwell on a process, and gives it once its hooks are active."""

    def start(process, pattern, *options, depth=3, dwell=DWELL, live=False):
        options = (*options, "--follow-calls", depth, *(() if live else ("-o", path)))
        tracer = spawn(dwell, "trace", *options, "-p", process.pid, pattern)
        said = ""
        while not re.search(ATTACHED.format(pid=process.pid), said):
            line = tracer.stderr.readline()
            assert line, said
            said += line
        return tracer

    return start


@pytest.fixture(params=["c++", "go1.26"])
def obedient(request, build, spawn):
    """Starts a process that takes commands, with some threads that spin, and checks its end."""
    if request.param.startswith("go"):
        command = (build("gocalls", compiler=request.param[2:]), "obey")
    else:
        command = (build("obedient.cpp", *request.param.split()[1:]),)
    started = []

    def start(spinners=0, **options):
        started.append(spawn(*command, spinners, **options))
        assert ask(started[-1], "check") == "well"
        return started[-1]

    yield start
    for process in started:
        if process.returncode is None:
            assert process.communicate(timeout=TIMEOUT) == ("finished\n", "")
        assert process.returncode == 0


every_build = pytest.mark.parametrize(
    "obedient", ["c++", "c++ -static", "go1.19", "go1.26", "go1.27"], indirect=True
)


@every_build
def test_calls_are_shown_until_ctrl_c_and_the_code_is_restored(obedient, attach, path):
    process = obedient()
    original = code(process)
    tracer = attach(process, "rootAsked$", dwell=SANITIZED)
    assert ask(process, "check") == ask(process, "check") == "well"
    assert code(process) != original
    detach(tracer)
    assert code(process) == original and ask(process, "check") == "well"
    assert tree(path) == ASKED * 2 and check(path)["complete"]


def test_live_output_with_values(obedient, attach):
    process = obedient()
    tracer = attach(process, r"^(main\.)?leaf$", live=True)
    assert ask(process, "check") == "well"
    assert re.search(r"leaf\(n=\d\) = \d", detach(tracer))


def test_the_process_ends_while_it_is_traced(obedient, attach, path):
    process = obedient()
    tracer = attach(process, "rootAsked$")
    assert process.communicate("check\n", timeout=TIMEOUT) == ("well\nfinished\n", "")
    assert tracer.wait(TIMEOUT) == 0
    assert tree(path) == ASKED and check(path)["complete"]


def test_recording_samples_and_calls_for_a_duration(perf_events, obedient, path):
    process = obedient(spinners=1)
    original = code(process)
    options = ["--trace=rootTurn$", "--cpu=1000", "--duration=0.3"]
    run(DWELL, "record", *options, "-o", path, "-p", process.pid)
    assert code(process) == original and ask(process, "check") == "well"
    assert counts(path).keys() == {"rootTurn"}
    assert "rootTurn" in run(SANITIZED, "pprof", "-top", path).stdout


@every_build
@pytest.mark.parametrize("command, answer", [("return", "returned"), ("throw", "caught")])
def test_a_call_that_outlasts_the_tracing(obedient, attach, path, command, answer):
    process = obedient()
    original = code(process)
    tracer = attach(process, "rootHeld$", depth=2)
    assert ask(process, "hold") == "holding"
    said = detach(tracer)
    assert tree(path) == [(1, "rootHeld", "open"), (2, "hold", "open")]
    # A static program's unwinder must still be told of dwell's frame, and a warning says so.
    is_static = not any("libc.so" in name for name, _ in original) and "obey" not in process.args
    assert "warning" in said if is_static else code(process) == original
    assert ask(process, command) == answer

    # This one ends under another dwell than the one that saw it begin.
    tracer = attach(process, "rootHeld$", depth=2)
    assert ask(process, "hold") == "holding"
    detach(tracer)
    tracer = attach(process, "root(Held|Asked)$")
    assert (ask(process, command), ask(process, "check")) == (answer, "well")
    detach(tracer)
    assert tree(path) == ASKED and code(process) == original


def test_a_call_that_began_before_the_tracing(obedient, attach, path):
    process = obedient()
    assert ask(process, "hold") == "holding"
    tracer = attach(process, "root(Held|Asked)$")
    assert (ask(process, "return"), ask(process, "check")) == ("returned", "well")
    detach(tracer)
    assert tree(path) == ASKED


# Reading the names in a shared C++ library would be most of each cycle.
@pytest.mark.parametrize("obedient", ["c++ -static-libstdc++", "go1.26"], indirect=True)
def test_100_cycles_under_load(obedient, attach, path):
    # At any time, the kernel could fill a sparse mapping of the program's up to a huge page.
    prctl = ctypes.CDLL(None).prctl
    process = obedient(spinners=2, preexec_fn=lambda: prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0))
    original, sizes = code(process), []
    for _ in range(100):
        tracer = attach(process, "rootTurn$", "--skip-library=/lib")
        assert ask(process, "check") == "well"
        detach(tracer)
        assert code(process) == original
        sizes.append((len(mappings(process)), resident_kb(process)))
    assert counts(path).keys() == {"rootTurn", "turnOnce", "empty", "leaf"} | (
        {"load"} if "obey" in process.args else set()
    )
    # The least of several, because a thread that is inside a call at a detach holds on to memory.
    early, late = ([min(each) for each in zip(*part)] for part in (sizes[10:20], sizes[-10:]))
    assert late[0] <= early[0] + 4 and late[1] <= early[1] + 1024


@every_build
def test_the_process_outlives_a_killed_dwell(obedient, attach, path):
    process = obedient(spinners=2)
    original = code(process)
    for _ in range(2):
        tracer = attach(process, "rootTurn$", "--event-ring=256k")
        # With nobody to empty the rings, the spinning threads are soon waiting for room.
        tracer.send_signal(signal.SIGSTOP)
        time.sleep(0.05)
        tracer.kill()
        tracer.wait()
        assert ask(process, "check") == "well"
    tracer = attach(process, "rootAsked$")
    assert ask(process, "check") == "well"
    detach(tracer)
    assert tree(path) == ASKED and code(process) == original


def test_a_second_dwell_is_refused(obedient, attach, path):
    process = obedient()
    tracer = attach(process, "rootAsked$")
    refused = run(SANITIZED, "trace", "-p", process.pid, "rootAsked$", status=125)
    assert re.search("already|another", refused.stderr)
    assert ask(process, "check") == "well"
    detach(tracer)
    assert tree(path) == ASKED


def test_a_pattern_that_matches_nothing_changes_nothing(obedient):
    process = obedient()
    original = code(process)
    refused = run(SANITIZED, "trace", "-p", process.pid, "rootAsket", status=125)
    assert re.search("did you mean .*rootAsked", refused.stderr)
    assert code(process) == original and ask(process, "check") == "well"


def test_a_stopped_process_stays_stopped(obedient, attach):
    process = obedient(spinners=1)
    original = code(process)
    process.send_signal(signal.SIGSTOP)
    wait_until(lambda: states(process) == {"T"})
    tracer = attach(process, "rootTurn$")
    wait_until(lambda: states(process) <= {"T", "t"})
    detach(tracer)
    wait_until(lambda: states(process) == {"T"})
    assert code(process) == original
    process.send_signal(signal.SIGCONT)
    assert ask(process, "check") == "well"


@pytest.mark.parametrize("calls", [*BLOCKING_CALLS, " ".join(BLOCKING_CALLS)])
def test_blocking_calls_are_not_disturbed(build, spawn, attach, path, calls):
    process = spawn(build("blocked.c"), *calls.split())
    assert process.stderr.readline() == "ready\n"
    for _ in range(2):
        wait_until(lambda: process.poll() is not None or states(process) == {"S"})
        assert process.poll() is None, process.stderr.read()
        options = ["--follow-calls=2", "--duration=0.05", "-o", path]
        run(DWELL, "trace", *options, "-p", process.pid, "^in_")
    written, complaint = process.communicate(timeout=TIMEOUT)
    assert (process.returncode, complaint) == (0, "")
    assert len(written) == (1 << 20 if "write" in calls else 0)


def test_a_user_may_trace_their_own_process(obedient, moved_dwell, workspace):
    restricted = yama_restricts()
    process = obedient(spinners=1, **as_nobody())
    command = (moved_dwell, "trace", "--duration=0.3", "-o", "calls", "-p", process.pid, "rootTurn")
    result = run(*command, status=125 if restricted else 0, cwd=workspace, **as_nobody())
    assert "ptrace_scope" in result.stderr if restricted else counts(workspace / "calls")


def test_denied_permission_names_the_cause_and_the_remedy(obedient, moved_dwell):
    if not as_nobody():
        pytest.skip("only root can start a process as another user")
    process = obedient()
    said = run(moved_dwell, "trace", "-p", process.pid, "root", status=125, **as_nobody()).stderr
    assert re.search("user|belongs", said) and re.search("as root|sudo|CAP_SYS_PTRACE", said)


def test_misuse():
    for arguments, message in [
        (["-p", "2147483647", "main"], "no process 2147483647"),
        (["-p", "2147483647", "main", "--", "true"], "not both"),
    ]:
        assert message in run(SANITIZED, "trace", *arguments, status=125).stderr


@pytest.fixture
def nginx(spawn, tmp_path):
    page = 'location ~ /page$ { return 200 "$request_method $uri"; }'
    master, port = start_nginx(spawn, tmp_path, page)
    children = pathlib.Path(f"/proc/{master.pid}/task/{master.pid}/children")
    wait_until(children.read_text)
    worker = types.SimpleNamespace(pid=int(children.read_text()))
    return worker, port, "ngx_http_process_request"


@pytest.fixture
def go_server(build, spawn):
    process = spawn(build(WORKLOADS / "gohttp", compiler="1.19"), stderr=None)
    return (
        process,
        int(process.stdout.readline().rpartition(":")[2]),
        "net/http.HandlerFunc.ServeHTTP",
    )


def fetch_pages(port):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, TIMEOUT)) as connection:
        for page in ("/first/page", "/second/page", "/missing"):
            connection.request("GET", page)
            reply = connection.getresponse()
            yield reply.status, reply.read()


@pytest.mark.parametrize("server", ["nginx", "go_server"])
def test_a_server_under_load(request, attach, path, server):
    process, port, root = request.getfixturevalue(server)
    expected, original, finished = list(fetch_pages(port)), code(process), threading.Event()
    assert expected[0][0] == 200 and b"first" in expected[0][1]

    def load():
        while not finished.is_set():
            assert list(fetch_pages(port)) == expected

    with concurrent.futures.ThreadPoolExecutor() as pool:
        clients = [pool.submit(load) for _ in range(3)]
        try:
            for _ in range(5):
                tracer = attach(process, f"^{re.escape(root)}$", depth=100)
                assert list(fetch_pages(port)) == expected
                detach(tracer)
                called = counts(path)
                assert called[root] >= len(expected) and len(called) > 30
                assert code(process) == original
        finally:
            finished.set()
    for client in clients:
        client.result()
