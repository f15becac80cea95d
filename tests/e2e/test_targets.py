"""-p takes whole trees of processes, and --cgroup whole units, in any namespaces."""

import os
import pathlib
import re
import resource
import urllib.request

import pytest

from attaching import (
    Cues,
    attached,
    descendants,
    own_cgroup,
    program_code,
    require_permission_to_attach,
)
from nginx import start_nginx
from support import (
    DWELL,
    SANITIZED,
    SYSTEM_CALL,
    about,
    as_nobody,
    folded,
    read_json,
    run,
    tool,
    unavailable,
    wait_until,
)

EVERYTHING = ("--heap=1", "--request", "^serve$", "--span", "^nap$")
CONTAINER = (
    *("unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "--net"),
    *("--time", "--monotonic", "100000", "--boottime", "200000"),
)


@pytest.fixture
def path(workspace):
    return workspace / "recording.dwell"


@pytest.fixture
def start(spawn, build):
    require_permission_to_attach()

    def start_service(*arguments, under=()):
        return Cues(spawn(*under, build("prefork.c"), *arguments, **as_nobody()))

    return start_service


@pytest.fixture
def recording(spawn, moved_dwell, path, perf_events):
    return lambda *options, **more: attached(
        spawn, moved_dwell, path, *options, **as_nobody(), **more
    )


def pids_in(path, function, *options):
    return {int(stack[0]) for stack in folded("-tagroot=pid", *options, path).through(function)}


def assert_whole(path, workers, rounds=1):
    """Each of the workers has served once in each round, and every view has that."""
    served = len(workers) * rounds
    assert folded(path).through("serve").ms == about(60 * served, 0.3)
    assert pids_in(path, "serve") == pids_in(path, "leak", "-inuse_space") == set(workers)
    assert folded("-wait", "-idle", path).through("nap").ms == about(60 * served, 0.3)
    assert folded("-inuse_space", path).ending_in("serve", "leak").whole.total() == 100000 * served
    requests = read_json("requests", path)
    assert len(requests) == served
    duration_ns = max(point["time_ns"] for point in read_json("metrics", path))
    for request in requests:
        assert 0 < request["start_ns"] < duration_ns and request["cpu_ns"] > 20e6


def test_workers_that_exist_already(start, recording, path):
    service = start(3, 0)
    workers = descendants(service.pid)
    code = program_code(workers[0])
    with recording("-p", service.pid, *EVERYTHING) as recorder:
        service.do("work", "work")
    assert "attached to 4 processes, pausing none" in recorder.said
    assert_whole(path, workers, rounds=2)
    assert {point["pid"] for point in read_json("metrics", path)} == {service.pid, *workers}
    assert {program_code(pid) for pid in (service.pid, *workers)} == {code}
    assert service.do("work", "fork") == "done"


def test_without_the_children(start, recording, path):
    service = start(2, 300)
    workers = descendants(service.pid)
    with recording("-p", service.pid, "--children=false"):
        service.do("work", "fork", "quit")
    assert len(pids_in(path, "serve") - set(workers)) == len(pids_in(path, "serve")) == 1
    # The master collects the time of the workers too, which were never recorded.
    assert folded(path).ms < 150


def test_time_from_before_the_recording_is_not_in_it(start, recording, path):
    service = start(2, 400)
    with recording("-p", service.pid):
        service.do("work", "quit")
    assert folded(path).ms == about(120, 0.4)


@pytest.mark.parametrize("spelling", ["-p {} -p {}", "-p {},{}", "--pid={}\n{}"])
def test_several_processes(start, recording, path, spelling):
    services = start(1, 0), start(1, 0)
    words = spelling.format(*(service.pid for service in services)).split(" ")
    with recording(*words):
        for service in services:
            service.do("work")
    assert pids_in(path, "serve") == {descendants(service.pid)[0] for service in services}


def test_the_ptrace_sampler_takes_them_too(start, recording, path):
    service = start(2, 200, 200)
    with recording("-p", service.pid, "--sampler=ptrace"):
        service.do("work")
    assert pids_in(path, "serve") == set(descendants(service.pid))
    assert folded(path).ms == about(400, 0.3)


def test_a_program_that_a_worker_starts_is_hooked(start, recording, path):
    service = start(0, 0)
    with recording("-p", service.pid, *EVERYTHING) as recorder:
        service.do("fork", "exec")
    assert len(read_json("requests", path)) == len(pids_in(path, "leak", "-inuse_space")) == 2
    assert "starts after dwell has attached" in recorder.said


def test_dwell_leaves_itself_out(moved_dwell, path, perf_events):
    script = f"{moved_dwell} record -o {path} --heap --duration 300ms -p $$; true"
    said = run("sh", "-c", script, **as_nobody()).stderr
    assert "of 1 process " in said and "warning: no " not in said


def start_container(start):
    if run(tool("unshare"), *CONTAINER[1:], "true", status=None, **as_nobody()).returncode:
        unavailable("permission to make namespaces")
    return start(2, 0, under=CONTAINER)


@pytest.mark.parametrize("clock", ["auto", "monotonic"])
def test_other_namespaces(start, recording, path, clock):
    service = start_container(start)
    master, *workers = descendants(service.pid)
    with recording("-p", master, f"--clock={clock}", *EVERYTHING):
        service.do("work")
    assert_whole(path, workers)
    listed = {row["pid"]: row["inner_pid"] for row in read_json("processes", path)}
    assert listed == dict(zip((master, *workers), (1, 2, 3)))
    with recording("-p", master, *EVERYTHING):
        service.do("fork", "fork")
    forks = {row["pid"] for row in read_json("processes", path)} - {master, *workers}
    assert_whole(path, forks)


def test_a_cgroup_with_processes_that_join_later(start, recording, path):
    first, second, outsider = start(1, 0), start(1, 200), start(1, 0)
    workers = [descendants(service.pid)[0] for service in (first, second)]
    with own_cgroup() as cgroup:
        (cgroup / "below").mkdir()
        for pid in first.pid, workers[0]:
            (cgroup / "cgroup.procs").write_text(str(pid))
        code = program_code(workers[1])
        with recording("--cgroup", cgroup, *EVERYTHING):
            for pid in second.pid, workers[1]:
                (cgroup / "below/cgroup.procs").write_text(str(pid))
            wait_until(lambda: program_code(workers[1]) != code)
            for service in first, outsider, second:
                service.do("work")
        as_in_proc = re.search("0::(.*)", pathlib.Path(f"/proc/{first.pid}/cgroup").read_text())[1]
        threads = read_json("stacks", "--cgroup", as_in_proc)
    assert_whole(path, workers)
    assert folded(path).ms < 250
    assert {thread["pid"] for thread in threads} == {first.pid, second.pid, *workers}


def test_a_cgroup_that_is_empty_at_first(start, recording, path):
    service = start(0, 0, 300)
    with own_cgroup() as cgroup, recording("--cgroup", cgroup) as recorder:
        (cgroup / "cgroup.procs").write_text(str(service.pid))
        wait_until(lambda: str(service.pid) in run(DWELL, "processes", path).stdout)
        service.do("fork")
    assert "the cgroup is empty" in recorder.said
    assert folded(path).through("serve").ms == about(300, 0.3)


def test_no_such_cgroup():
    said = run(DWELL, "record", "--cgroup", "/no/such.service", status=125).stderr
    assert 'there is no cgroup "/no/such.service"' in said


def test_stacks_of_a_tree(start):
    service = start(2, 0)
    text = run(SANITIZED, "stacks", "-p", service.pid).stdout
    assert re.findall(r"== prefork \(process (\d+)\)", text) == [
        str(pid) for pid in (service.pid, *descendants(service.pid))
    ]
    assert "==" not in run(SANITIZED, "stacks", "--children=false", "-p", service.pid).stdout


def test_500_processes_within_a_users_limits(start, recording, path):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 4096))

    service = start(499, 0, 3)
    with recording("-p", service.pid, preexec_fn=limit) as recorder:
        service.do("work")
    assert "of 500 processes" in recorder.said and "using the" not in recorder.said
    assert len(pids_in(path, "serve")) > 400
    assert folded(path).ms > 0.9 * sum(row["cpu_ns"] for row in read_json("processes", path)) / 1e6


def test_processors_that_are_not_online_get_no_ring(perf_events, workspace, path):
    (workspace / "possible").write_text("0-127\n")
    script = (
        f"mount --bind {workspace}/possible /sys/devices/system/cpu/possible && "
        f"exec {DWELL} record --sampler=perf -o {path} -- "
        "sh -c 'grep -c perf_event /proc/$PPID/maps'"
    )
    rings = int(run(tool("unshare"), "--map-root-user", "--mount", "sh", "-c", script).stdout)
    assert 0 < rings <= 3 * os.cpu_count()


@pytest.mark.parametrize(
    "forbidden, is_hooked", [("reboot", True), ("mremap", False)], ids=["reboot", "mremap"]
)
def test_root_reads_a_seccomp_filter(spawn, build, start, path, forbidden, is_hooked):
    if os.geteuid():
        unavailable("root")
    service = start(1, 0, under=[build("under_filter.c"), SYSTEM_CALL[forbidden]])
    result = run(
        DWELL, "record", "-o", path, "--duration=100ms", "--heap", "-p", service.pid, status=None
    )
    assert ("attached to 2" if is_hooked else "filter forbids mremap") in result.stderr
    assert service.do("work") == "done"


def test_nginx_by_its_master(spawn, workspace, path, perf_events):
    """As root, if we are: the workers then are another user's."""
    master, port = start_nginx(spawn, workspace, "location / { return 200 hello; }", workers=2)
    url = f"http://127.0.0.1:{port}/"
    assert urllib.request.urlopen(url).read() == b"hello"
    wait_until(lambda: len(descendants(master.pid)) == 2)
    with attached(spawn, DWELL, path, "-p", master.pid, "--requests", "--heap=1"):
        for _ in range(300):
            assert urllib.request.urlopen(url).read() == b"hello"
    assert len(read_json("requests", path)) in (299, 300)
    assert folded(path).through("ngx_process_events_and_timers").total()
    assert folded("-alloc_space", path).through("ngx_http_create_request").total()
