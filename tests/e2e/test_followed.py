"""Children in new namespaces are recorded, and those that cannot be are named."""

import os
import re
import sys

import pytest

from support import (
    INCLUDE,
    NOBODY,
    PREFIX,
    SYSTEM_CALL,
    as_nobody,
    events,
    folded,
    record,
    run,
    tool,
    unavailable,
)

SOCKET = SYSTEM_CALL["socket"]
UNSHARE = ["unshare", "--map-root-user", "--pid", "--fork"]
WAYS = {
    "user": ["unshare", "--map-root-user", None],
    "pid": [*UNSHARE, None],
    "proc": [*UNSHARE, "--mount-proc", None],
    "forked": [None, "fork"],
}


@pytest.fixture
def program(build, moved_dwell):
    folder = moved_dwell.parent.parent / "lib"
    return build("namespaced.c", INCLUDE, f"-L{folder}", "-ldwell", f"-Wl,-rpath,{folder}")


@pytest.fixture
def record_as_user(workspace, moved_dwell):
    def record_command(options, *command):
        path = workspace / "followed.dwell"
        return record(path, *command, options=options, dwell=[moved_dwell], **as_nobody())

    return record_command


def need_namespaces(*unshare):
    if run(tool("unshare"), *unshare[1:], "true", status=None, **as_nobody()).returncode:
        unavailable("permission to make namespaces")


@pytest.fixture(params=WAYS)
def command(request, program):
    need_namespaces(*WAYS["proc"][:-1])
    return [word or program for word in WAYS[request.param]]


def test_heap_and_samples_in_new_namespaces(record_as_user, command, sampler):
    recorded = record_as_user(["--heap=1", f"--sampler={sampler}"], *command)
    assert not re.search("no (CPU|heap) samples|no spans", recorded.stderr)
    # A sample gets its span only if both have the thread id that the recorder sees.
    for kind, least, most in ("-inuse_space", 123456, 123456), ("-sample_index=cpu", 5e7, 3e8):
        stacks = folded(kind, "-tagfocus=span=inside", recorded.path)
        assert least <= stacks.through("inner_work").total() <= most


@pytest.mark.parametrize("options", [[], ["--trace=^inner_work$"]], ids=["spans", "calls"])
def test_events_in_new_namespaces(record_as_user, command, options):
    path = record_as_user(["--cpu=off", *options], *command).path
    (span,) = events("--kind=span_begin", path)
    assert span["pid"] > 2 and span["tid"] > 2 and span["tid"] != span["pid"]
    assert len([each for each in events(path) if each.get("name") == "inner_work"]) >= len(options)


@pytest.mark.parametrize("option", ["--sampler=perf", "--sampler=timer", "--cpu=off"])
def test_a_program_with_spans_and_no_environment_is_named(request, record_as_user, program, option):
    if "perf" in option:
        request.getfixturevalue("perf_events")
    said = record_as_user([option], "env", "-i", program).stderr
    assert re.search(r"no [\w ]*spans from namespaced: it was started without.*process \d+", said)
    assert "no spans" not in record_as_user([option], "env", program).stderr
    assert "no spans" not in record_as_user([option], "env", "-i", "sleep", "0.1").stderr


def test_a_short_child_with_no_environment_is_named_for_calls(record_as_user, program):
    script = f"{program}; env -i true; env -i no-such-program; exit 0"
    said = record_as_user(["--cpu=off", "--trace=^inner_work$"], "sh", "-c", script).stderr
    assert re.findall(r"no calls from ([\w-]+)", said) == ["true"]


@pytest.mark.parametrize("option", ["--sampler=perf", "--cpu=off"])
def test_a_program_with_its_own_network_is_named(request, record_as_user, program, option):
    if "perf" in option:
        request.getfixturevalue("perf_events")
    unshare = "unshare", "--map-root-user", "--net"
    need_namespaces(*unshare)
    said = record_as_user(["--heap", option], *unshare, program).stderr
    assert re.search("no heap samples or spans from namespaced: .*in a sandbox", said)


@pytest.mark.parametrize("shift", [0, 1000])
def test_a_shifted_clock_gives_a_warning_and_no_wrong_times(record_as_user, program, shift):
    unshare = "unshare", "--map-root-user", "--time", "--fork", f"--monotonic={shift}"
    need_namespaces(*unshare)
    recorded = record_as_user(["--cpu=off"], *unshare, program)
    assert ("shifts its clock" in recorded.stderr) == bool(shift)
    assert ("events:" in recorded.stderr) != bool(shift)


@pytest.mark.parametrize("launcher", [["env", "-i"], UNSHARE], ids=["environment", "namespaces"])
def test_a_filter_that_kills_for_sockets(record_as_user, build, launcher):
    need_namespaces(*UNSHARE)
    confined = build("confined.c", INCLUDE, PREFIX / "lib/libdwell.a")
    command = confined, "raw_filter", SOCKET, tool(launcher[0]), *launcher[1:], confined, "plain"
    assert record_as_user(["--heap", "--cpu=off"], *command).stdout == "done\n"


def test_a_libdwell_without_the_environment_is_named(perf_events, build, workspace):
    program = build("namespaced.c", INCLUDE, PREFIX / "lib/libdwell.a")
    said = record(workspace / "bare.dwell", "env", "-i", program, options=["--sampler=perf"]).stderr
    assert "no spans from namespaced" in said


ASKER = """
import os, socket, sys
session = os.environ["DWELL_SESSION"].encode()
name = 0x811C9DC5
for byte in session:
    name = (name ^ byte) * 0x1000193 % 2**32

def descriptors_for(request):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as door:
        door.connect(b"\\0dwell-sessions-%08x" % name)
        try:
            door.send(request)
            return len(socket.recv_fds(door, 4, 1)[1])
        except ConnectionError:
            return 0

print(descriptors_for(session), descriptors_for(session[:-1]), descriptors_for(b"x" * 4000))
os.setuid(int(sys.argv[1]))
print(descriptors_for(session))
"""


def test_the_session_goes_only_to_its_user_and_for_its_name(workspace):
    if os.geteuid() != 0:
        pytest.skip("it takes root to be two users")
    command = sys.executable, "-c", ASKER, NOBODY
    said = record(workspace / "asked.dwell", *command, options=["--cpu=off"]).stdout
    assert said.split() == ["1", "0", "0", "0"]
