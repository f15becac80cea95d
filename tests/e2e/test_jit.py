"""Generated code: perf maps, jitdumps, Node.js and Java."""

import collections
import json
import os
import pathlib
import re
import shutil

import pytest

from support import DWELL, NOBODY, PROGRAMS, about, as_nobody, folded, pprof, read_json, record
from support import run, tool, unavailable
from test_targets import CONTAINER

SCRIPT = PROGRAMS / "jit/shapes.js"
FRAME_POINTERS = "-XX:+PreserveFramePointer"


@pytest.fixture(scope="module")
def classes(public_folder):
    run(tool("javac"), "-d", public_folder / "classes", PROGRAMS / "jit/Shapes.java")
    return "-cp", public_folder / "classes", "Shapes"


def check_replacement(stacks):
    called = stacks.where(lambda stack: {"called_by_first", "called_by_second"} & set(stack))
    first, second = (called.through(name) for name in ("first", "second"))
    assert first.ms == about(450, 0.25) and second.ms == about(150, 0.35)
    assert not first.through("called_by_second") and not second.through("called_by_first")
    for name, named in ("first", first), ("second", second):
        for stack in named:
            callers = stack[: stack.index(f"called_by_{name}")]
            assert callers[0] == "_start" and callers[-2:] == ("run", name)


@pytest.mark.parametrize("way", ["map", "buffered", "dump"])
def test_the_code_that_was_there_at_the_time(record, build, workspace, way):
    recorded = record(build("jit/toy.c"), way, cwd=workspace)
    check_replacement(recorded.stacks)
    if way == "dump":
        assert folded("-lines", recorded.path).through("second toy.src:19")


def test_a_generated_frame_has_its_name_and_callers(record, build, workspace):
    stacks = record(build("jit/toy.c"), "dump", cwd=workspace).stacks
    for name in "first", "second":
        callee = f"called_by_{name}"
        callers = {stack[: stack.index(callee)][-3:] for stack in stacks.whole.through(callee)}
        assert callers == {("main", "run", name)}


def test_java_methods_are_named_at_any_address(perf_events, classes, path):
    """On aarch64 its code lies above 2**47."""
    stacks = record(
        path, tool("java"), FRAME_POINTERS, *classes, 3000, options=["--cpu=100"]
    ).stacks
    assert stacks.whole.through("JavaMain").through("Shapes.heavy")


def test_a_map_in_another_namespace(perf_events, build, path):
    if run(tool("unshare"), *CONTAINER[1:], "true", status=None).returncode:
        unavailable("a user namespace")
    program = build("jit/toy.c")
    script = f"exec 3<{program}; mount -t tmpfs none /tmp && /proc/self/fd/3 map; true"
    check_replacement(record(path, *CONTAINER, "sh", "-c", script).stacks)


def test_another_users_map_is_not_trusted(build, path):
    if os.geteuid():
        pytest.skip("only root can give a file away")
    recorded = record(path, build("jit/toy.c"), "map", NOBODY)
    assert "belongs to another user" in recorded.stderr
    assert recorded.stacks.through("[unknown]").ms > 300 and not recorded.stacks.through("first")


def forget_maps(path):
    for row in read_json("processes", path):
        pathlib.Path(f"/tmp/perf-{row['pid']}.map").unlink(missing_ok=True)


def check_shapes(stacks, prefix=""):
    with_stacks = stacks.where(lambda stack: stack != ("[kernel]",))
    good = with_stacks.whole.where(lambda stack: "[unknown]" not in stack)
    assert good.total() > 0.9 * with_stacks.total()
    heavy, light = (stacks.through(prefix + name).total() for name in ("heavy", "light"))
    assert heavy / (heavy + light) == pytest.approx(0.75, abs=0.08)
    assert good.through("deflate")


@pytest.mark.alone
@pytest.mark.parametrize("option", ["--perf-basic-prof", "--perf-prof"])
def test_node(perf_events, option, path, tmp_path):
    command = (
        tool("node"),
        option,
        "--no-turbo-inlining",
        "--interpreted-frames-native-stack",
        SCRIPT,
        1000,
    )
    stacks = record(path, *command, cwd=tmp_path).stacks
    forget_maps(path)
    check_shapes(stacks)
    assert not [frame for stack in stacks for frame in stack if re.match(r"JS:|[*~^+]", frame)]
    assert stacks.through("heavy").through("work").through("Module._compile").through("_start")
    if option == "--perf-prof":
        line = SCRIPT.read_text().split("the line of heavy")[0].count("\n") + 1
        assert re.search(rf"\d+(\.\d+)?ms +{line}:", pprof("-list=^heavy$", path).stdout)


def test_node_without_its_flag_is_told_of_it(path):
    assert "--perf-basic-prof" in record(path, tool("node"), SCRIPT, 200).stderr


@pytest.mark.alone
def test_java_started_as_an_ordinary_user(perf_events, classes, moved_dwell, workspace):
    path = workspace / "recording.dwell"
    command = tool("java"), FRAME_POINTERS, *classes, 1200
    recorded = record(path, *command, dwell=[moved_dwell], cwd=workspace, **as_nobody())
    assert recorded.stdout == "ready\n" and "warning" not in recorded.stderr
    check_shapes(recorded.stacks, "Shapes.")
    assert folded("-wait", "-idle", path).through("JVM_Sleep").through("JavaMain").whole
    pid = read_json("processes", path)[0]["pid"]
    assert not [name for name in os.listdir("/tmp") if re.search(rf"(perf-|_pid){pid}\b", name)]


@pytest.mark.alone
def test_java_attached_agrees_with_perf(perf_events, classes, spawn, path, tmp_path):
    java = spawn(tool("java"), FRAME_POINTERS, *classes, 60000)
    assert java.stdout.readline() == "ready\n"
    data = tmp_path / "perf.data"
    run(DWELL, "record", "-o", path, "--duration=500ms", "-p", java.pid)  # while it warms up
    peer = spawn(
        tool("perf"),
        "record",
        "-e",
        "cpu-clock:u",
        "-F2000",
        "-o",
        data,
        "-p",
        java.pid,
        "sleep",
        1.5,
    )
    run(DWELL, "record", "-o", path, "--cpu=2000", "--duration=1500ms", "-p", java.pid)
    assert peer.wait() == 0
    run(shutil.which("jcmd"), java.pid, "Compiler.perfmap")
    symbols = run("perf", "script", "-i", data, "-F", "ip,sym").stdout.splitlines()
    dumped = run(DWELL, "stacks", "--json", "-p", java.pid).stdout
    forget_maps(path)
    stacks = folded("-hide=kallsyms", path).where(lambda stack: stack[-1] != "[kernel]")
    check_shapes(stacks, "Shapes.")
    theirs = collections.Counter(re.sub(r".* (\S+)\(.*", r"\1", line) for line in symbols)
    for name in ("Shapes.heavy", "Shapes.light"):
        share = stacks.ending_in(name).total() / stacks.total()
        assert share == pytest.approx(theirs[name] / theirs.total(), abs=0.04)
    assert any(
        "JVM_WaitForReferencePendingList" in json.loads(line)["frames"]
        for line in dumped.splitlines()
    )


def test_a_jvm_that_must_not_be_asked_is_left_alone(classes, path):
    recorded = record(path, tool("java"), "-XX:+DisableAttachMechanism", *classes, 300)
    assert recorded.stdout == "ready\n"  # and no dump of its threads
    assert "DisableAttachMechanism" in recorded.stderr and FRAME_POINTERS in recorded.stderr
    assert not recorded.stacks.through("[unknown]").through("JavaMain")
