"""Debug information in the forms in which it is shipped."""

import os
import re
import select
import shutil
import socket
import subprocess
import urllib.request

import pytest

import support
from support import DWELL, PROGRAMS, as_nobody, folded, pprof, run, tool

HOARDED = 100 * (125 * 8 + 24)
HELPER = ("main", "geometry::Solver::solve", "geometry::inlined_helper")
BUILD_ID = "abcd1234" * 5
BY_ID = f".build-id/{BUILD_ID[:2]}/{BUILD_ID[2:]}.debug"


@pytest.fixture(autouse=True)
def own_folder(workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(workspace / "cache"))


@pytest.fixture
def record(workspace):
    return lambda *command, **options: support.record(workspace / "file", *command, **options)


@pytest.fixture
def original(build):
    """Its stripped copy is ./app."""
    binary = build("names.cpp", f"-Wl,--build-id=0x{BUILD_ID}")
    run(tool("strip"), "-o", "app", binary)
    return binary


def keep_debug(binary, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    run(tool("objcopy"), "--only-keep-debug", binary, path)
    return path


def has_helper(stacks):
    return stacks.ending_in(*HELPER).total() > stacks.total() / 2


def heap_stacks(binary):
    """With the lines and inlined frames of every call in the program."""
    result = run(DWELL, "record", "-o", "heap", "--cpu=off", "--heap=1", "--", binary)
    return result.stderr, folded("-lines", "-runtime", "heap").where(
        lambda stack: any(frame.startswith("hoard") for frame in stack)
    )


def build_split(compiler, *flags):
    """The unit that allocates is the second, so that none of its offsets is 0."""
    for name, rename in (("names", ["-Dmain=other"]), ("hoard", [])):
        source = PROGRAMS / f"{name}.cpp"
        run(tool(compiler), "-O2", "-g", "-gsplit-dwarf", *flags, *rename, "-c", source)
    run(compiler, "names.o", "hoard.o", "-o", "app")


@pytest.mark.parametrize(
    "compiler, version, packer",
    [("g++", 4, "dwp"), ("clang++", 4, "llvm-dwp"), ("clang++", 5, "llvm-dwp"), ("g++", 5, "zstd")],
)
def test_split_dwarf_reads_as_libdw_reads_the_plain_objects(workspace, compiler, version, packer):
    build_split(compiler, f"-gdwarf-{version}")
    _, expected = heap_stacks("./app")
    assert any("std::vector" in frame for stack in expected for frame in stack)
    objects = sorted(workspace.glob("*.dwo"), reverse=True)
    if packer == "zstd":
        for path in objects:
            run("objcopy", "--compress-debug-sections=zstd", path)
    else:
        run(tool(packer), "-o", "app.dwp", *objects)
        for path in objects:
            path.unlink()
    messages, stacks = heap_stacks("./app")
    assert stacks == expected and "warning" not in messages
    assert folded("heap").ending_in("main", "hoard").total() == HOARDED


@pytest.mark.parametrize("compiler, version", [("g++", 4), ("clang++", 5)])
def test_arguments_from_a_package(workspace, compiler, version):
    build_split(compiler, f"-gdwarf-{version}")
    run(tool("llvm-dwp"), "-e", "app", "-o", "app.dwp")
    (workspace / "hoard.dwo").unlink()
    traced = run(DWELL, "trace", "^hoard$", "--", "./app")
    assert re.search(r"hoard\(count ?= ?100\)", traced.stdout + traced.stderr)


def test_lost_split_dwarf_is_a_warning_and_moves_no_bytes(workspace):
    build_split("g++", "-gdwarf-4")
    (workspace / "hoard.dwo").unlink()
    messages, _ = heap_stacks("./app")
    assert re.search(r"app lacks lines.*no \.dwp file.*hoard\.dwo.*No such file", messages)
    assert folded("heap").ending_in("main", "hoard").total() == HOARDED


def test_zstd_sections(record, original):
    run("objcopy", "--compress-debug-sections=zstd", original, "app")
    assert "ZSTD" in run("readelf", "-t", "app").stdout
    assert has_helper(record("./app").stacks)


@pytest.mark.parametrize("kind", ["zlib", "zstd"])
def test_a_damaged_section_is_a_warning(record, original, workspace, kind):
    run("objcopy", f"--compress-debug-sections={kind}", original, "app")
    sections = run("readelf", "-SW", "app").stdout
    offset = int(re.search(r"\.debug_info +\w+ +\w+ (\w+)", sections)[1], 16)
    with open("app", "r+b") as file:
        file.seek(offset + 24)
        file.write(b"damage")
    recorded = record("./app")
    assert f"app has no lines or inlined frames: section .debug_info: {kind}" in recorded.stderr
    assert recorded.stacks.ending_in(*HELPER[:2])


def test_the_file_that_dwz_shares(record, original, workspace, monkeypatch):
    for name in ("app", "twin"):
        shutil.copy(original, name)
    run(tool("dwz"), "-m", "shared", "-M", "/usr/lib/debug/.dwz/dwell-test", "app", "twin")
    assert "needs /usr/lib/debug/.dwz/dwell-test" in record("./app").stderr
    (workspace / "debug/.dwz").mkdir(parents=True)
    shutil.move("shared", "debug/.dwz/dwell-test")
    monkeypatch.setenv("DWELL_DEBUG_PATH", str(workspace / "debug"))
    assert has_helper(record("./app").stacks)


def test_gnu_debugdata(record, original, workspace):
    run("objcopy", "--strip-debug", keep_debug(original, workspace / "mini"))
    run(tool("xz"), "mini")
    run("objcopy", "--add-section", ".gnu_debugdata=mini.xz", "app")
    assert record("./app").stacks.ending_in(*HELPER[:2])
    traced = run(DWELL, "trace", "solve", "--", "./app")
    assert "geometry::Solver::solve" in traced.stdout + traced.stderr

    (workspace / "cut").write_bytes((workspace / "mini.xz").read_bytes()[:-40])
    run("objcopy", "--update-section", ".gnu_debugdata=cut", "app")
    assert re.search(r"\.gnu_debugdata: .*app: its xz data is damaged", record("./app").stderr)


def test_a_profile_is_named_from_a_debug_file_alone(record, original, workspace, monkeypatch):
    pprof("-proto", "-output=profile", record("./app").path)
    (workspace / "app").unlink()
    keep_debug(original, workspace / "debug" / BY_ID)
    monkeypatch.setenv("DWELL_DEBUG_PATH", str(workspace / "debug"))
    assert has_helper(folded("-symbolize=force", "profile"))


def test_a_binary_that_matches_nothing_is_a_warning(record, original, build):
    result = pprof("-folded", build("split.c"), record("./app").path)
    assert re.search(f"matches no binary.*{BUILD_ID}", result.stderr)
    assert "app+0x" in result.stdout and "three_parts" not in result.stdout


@pytest.mark.parametrize("given", ["binary", "debug file", "by build id", "PPROF_BINARY_PATH"])
def test_names_come_late(record, original, workspace, monkeypatch, given):
    recorded = record("./app")
    assert not recorded.stacks.through("main")
    (workspace / "app").unlink()
    debug = keep_debug(original, workspace / "debug" / BY_ID)
    if given == "by build id":
        monkeypatch.setenv("DWELL_DEBUG_PATH", str(workspace / "debug"))
    if given == "PPROF_BINARY_PATH":
        monkeypatch.setenv(given, str(workspace / "debug"))
        shutil.copy(original, workspace / "debug/app")
    arguments = {"binary": [original], "debug file": [debug]}.get(given, []) + [recorded.path]
    stacks = folded(*arguments)
    assert has_helper(stacks) and stacks.total() == recorded.stacks.total()
    shown = run(support.SANITIZED, "top", *arguments)
    assert HELPER[-1] in shown.stdout and "warning" not in shown.stderr
    assert folded("-symbolize=none", *arguments) == recorded.stacks


def test_late_names_are_not_taken_from_another_build(record, original, build, workspace):
    recorded = record("./app")
    shutil.copy(build("names.cpp"), "app")
    assert folded(recorded.path) == recorded.stacks


def test_a_containers_own_debug_folder(perf_events, record, original, workspace, moved_dwell):
    contained = (tool("unshare"), "--map-root-user", "--mount")
    if run(*contained, "true", status=None, **as_nobody()).returncode:
        support.unavailable("permission to make namespaces")
    keep_debug(original, workspace / "root/debug" / BY_ID)
    # The folder need not exist outside, so it comes in as a layer over its parent.
    script = "mount -t overlay -o lowerdir=root:/usr/lib none /usr/lib && exec ./app"
    recorded = record(*contained, "sh", "-c", script, dwell=[moved_dwell], **as_nobody())
    assert has_helper(recorded.stacks)


@pytest.fixture
def debuginfod(original, build, spawn, workspace):
    """The URL of Debian's server, which has the debug file of ./app."""
    keep_debug(original, workspace / "served/app.debug")
    server = spawn(
        *(tool("debuginfod"), "--database=:memory:", "--scan-file-dir", "served"),
        env={**os.environ, "LD_PRELOAD": str(build("binds_loopback.c", "-shared", "-fPIC"))},
        stderr=subprocess.DEVNULL,
    )
    port = next(line for line in server.stdout if line.startswith("port ")).split()[1]
    url = f"http://127.0.0.1:{port}"

    def has_scanned():
        assert server.poll() is None
        try:
            return urllib.request.urlopen(f"{url}/buildid/{BUILD_ID}/debuginfo").read()
        except OSError:
            return False

    support.wait_until(has_scanned)
    return url


def test_debuginfod(record, debuginfod, workspace, monkeypatch):
    early = record("./app")
    assert not has_helper(early.stacks)
    monkeypatch.setenv("DEBUGINFOD_URLS", debuginfod)
    result = pprof("-folded", early.path)
    assert has_helper(support.Stacks.parse(result.stdout)) and "warning" not in result.stderr

    # What a report has downloaded, the next recording has in itself.
    run(DWELL, "record", "-o", "next", "--", "./app")
    monkeypatch.delenv("DEBUGINFOD_URLS")
    assert has_helper(folded("next"))


def test_a_recorder_never_asks_debuginfod(original, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{silent.getsockname()[1]}")
        run(DWELL, "record", "-o", "file", "--heap", "--", "./app")
        run(DWELL, "trace", "solve", "--", "./app", status=None)
        assert not select.select([silent], [], [], 0)[0]


def test_a_debuginfod_that_is_down_is_one_warning(record, original, monkeypatch):
    recorded = record("./app")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{closed.getsockname()[1]}")
        result = pprof("-folded", recorded.path)
    assert result.stderr.count("no debug files from DEBUGINFOD_URLS") == 1
    assert support.Stacks.parse(result.stdout) == recorded.stacks
