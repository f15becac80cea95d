"""`dwell stacks`, against what programs are known to be doing, and against gdb."""

import json
import os
import re

import pytest

from attaching import require_permission_to_attach
from support import SANITIZED, as_nobody, run, tool, unavailable, wait_until
from waiting import await_ready

# Prints the name of each frame of each thread. Like dwell's, they include inlined functions.
GDB_SCRIPT = """
import json
stacks = {}
for thread in gdb.selected_inferior().threads():
    thread.switch()
    frame, names = gdb.newest_frame(), stacks.setdefault(thread.ptid[1], [])
    while frame:
        if frame.type() != gdb.TAILCALL_FRAME:
            names.append(frame.name())
        frame = frame.older()
print("stacks", json.dumps(stacks))
"""


@pytest.fixture
def start(spawn, build, workspace):
    require_permission_to_attach()

    def start_mode(*mode, flags=()):
        program = spawn(build("waiting.c", *flags), *mode, cwd=workspace, **as_nobody())
        await_ready(program)
        return program

    return start_mode


@pytest.fixture
def stacks(moved_dwell):
    def take(pid, dwell=()):
        lines = run(*dwell, moved_dwell, "stacks", "--json", "-p", pid, **as_nobody()).stdout
        return [json.loads(line) for line in lines.splitlines()]

    return take


def settled(stacks, pid, count):
    """The threads, once just that many are left and none runs."""
    threads = []

    def is_settled():
        threads[:] = stacks(pid)
        return len(threads) == count and all(each["state"] != "running" for each in threads)

    wait_until(is_settled)
    return threads


@pytest.mark.parametrize("flags", [(), ("-O0",), ("-fno-omit-frame-pointer",)], ids=str)
def test_stacks_are_gdbs(start, stacks, tmp_path, flags):
    program = start("kinds_until_input", flags=flags)
    threads = settled(stacks, program.pid, 17)
    (tmp_path / "script.py").write_text(GDB_SCRIPT)
    said = run(
        tool("gdb"),
        *("-batch", "-nx", "-iex", "set debuginfod enabled off", "-ex", "set backtrace past-main"),
        *("-p", program.pid, "-x", tmp_path / "script.py"),
    ).stdout
    theirs = json.loads(re.search(r"^stacks (.*)", said, re.MULTILINE)[1])
    own = set(run("nm", "--format=just-symbols", "--defined-only", program.args[0]).stdout.split())
    for thread in threads:
        ours, gdbs = thread["frames"], theirs[str(thread["tid"])]
        assert len(ours) == len(gdbs), (ours, gdbs)
        # A function of libc has several names, and the two choose differently.
        assert [name in own and name for name in ours] == [name in own and name for name in gdbs]


def test_states_objects_and_holders(start, stacks):
    program = start("kinds_until_input")
    threads = {thread["thread"]: thread for thread in settled(stacks, program.pid, 17)}
    assert {thread["pid"] for thread in threads.values()} == {program.pid}
    assert {name: threads[name]["state"] for name in ["janitor", "read_tcp", "await_work"]} == {
        "janitor": "pipe",
        "read_tcp": "network",
        "await_work": "condition",
    }
    waiter = threads["reserve"]
    assert (waiter["state"], waiter["on"], waiter["holder"]) == ("lock", "orders_lock", "janitor")
    assert waiter["holder_tid"] == threads["janitor"]["tid"] and not waiter["deadlock"]
    assert re.fullmatch(r"127\.0\.0\.1:\d+", threads["read_tcp"]["on"])


def test_no_thread_is_woken(start, stacks):
    program = start("idle_threads", 20)
    settled(stacks, program.pid, 21)

    def counts():
        folder = f"/proc/{program.pid}/task"
        return [open(f"{folder}/{tid}/schedstat").read() for tid in sorted(os.listdir(folder))]

    before = counts()
    stacks(program.pid)
    assert counts() == before


def test_equal_stacks_are_grouped(start, stacks):
    program = start("idle_threads", 300)
    settled(stacks, program.pid, 301)
    text = run(SANITIZED, "stacks", "-p", program.pid).stdout
    assert re.findall(r"^(\d+) threads?: (.*)", text, re.MULTILINE)[1] == (
        "300",
        "condition work_arrived",
    )
    assert text.count("await_work") == 1 and "and 296 more" in text


def test_a_deadlock_comes_first(start, stacks):
    program = start("deadlock", 60000)
    threads = settled(stacks, program.pid, 4)
    assert {each["thread"] for each in threads if each["deadlock"]} == {"sell", "restock"}
    text = run(SANITIZED, "stacks", "-p", program.pid).stdout
    assert re.match(r"deadlock of sell and restock: .*\n\n1 thread: DEADLOCK: lock", text)


def test_a_thread_that_runs(start, stacks, build, perf_events):
    program = start("spinning")
    wait_until(lambda: "spin" in [thread["thread"] for thread in stacks(program.pid)])
    _, spinner = stacks(program.pid)
    assert spinner["state"] == "running"
    assert spinner["frames"][:3] == ["spin", "live", "start_thread"]
    waiter, spinner = stacks(program.pid, dwell=[build("deny_perf.c")])
    assert "await_input" in waiter["frames"]
    assert (spinner["state"], spinner["frames"]) == ("running", ["[unsampled]"])


def test_a_threads_name_stays_text(spawn):
    program = spawn("perl", "-e", r'$| = 1; $0 = "a\e[31mb"; print "ready\n"; <STDIN>')
    await_ready(program)
    text = run(SANITIZED, "stacks", "-p", program.pid).stdout
    assert "a\\x1b[31mb" in text and "\x1b" not in text


def test_refusals_say_why(start, stacks, spawn, moved_dwell):
    assert "-p PID" in run(SANITIZED, "stacks", status=2).stderr
    assert "there is no process" in run(SANITIZED, "stacks", "-p", 2**22 + 1, status=1).stderr
    program = start("idle_threads", 1)
    tid = stacks(program.pid)[1]["tid"]
    assert stacks(tid)[0]["tid"] == program.pid  # a thread's id stands for its process
    if not as_nobody():
        unavailable("root, to start a process of another user")
    refused = run(moved_dwell, "stacks", "-p", spawn("cat").pid, status=1, **as_nobody())
    assert "another user's" in refused.stderr and not refused.stdout
