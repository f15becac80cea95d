"""Profiles from real producers, run here: Go's server, gperftools, jemalloc and perf."""

import collections
import os
import re
import shutil
import urllib.request

import pytest

from support import GO, about, flat_rows, folded, library, pprof, run, tool, top_rows

Server = collections.namedtuple("Server", "url secure_url certificate binary")


@pytest.fixture
def server(spawn, build, tmp_path):
    binary = build("goserver", "-trimpath")
    process = spawn(binary)
    urls = process.stdout.readline().split()
    with open(tmp_path / "ca.pem", "w") as certificate:
        while "END" not in (line := process.stdout.readline()):
            certificate.write(line)
        certificate.write(line)
    return Server(*(f"{url}/debug/pprof" for url in urls), tmp_path / "ca.pem", binary)


def test_a_cpu_profile_over_http(server, tmp_path, reference_pprof):
    result = pprof(
        "-top", "-seconds", 1, server.url.removeprefix("http://") + "/profile?seconds=99"
    )
    assert "main.fibonacci" in top_rows(result.stdout) and "seconds=1" in result.stderr
    (copy,) = (tmp_path / "saved").iterdir()
    assert run(reference_pprof, "-top", copy).stdout == result.stdout


def test_list_agrees_with_top_and_finds_trimmed_sources(server, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.path.dirname(GO['1.26'])}:{os.environ['PATH']}")
    pprof("-proto", "-output", tmp_path / "cpu", "-seconds=1", server.url + "/profile")
    rows = top_rows(pprof("-top", "-unit=ms", tmp_path / "cpu").stdout)
    listing = pprof("-list", r"main\.fibonacci|^sort\.Slice$", "-unit=ms", tmp_path / "cpu").stdout
    assert re.findall(r"(\S+) +(\S+) \(flat, cum\)", listing) == [
        rows["main.fibonacci"],
        rows["sort.Slice"],
    ]
    assert "func Slice(x any" in listing


def test_server_failures_are_named(server):
    assert "status 404" in pprof("-top", server.url + "/nonsense", status=1).stderr
    slow = pprof("-top", "-seconds=30", "-timeout=1", server.url + "/profile", status=1)
    assert "timed out after 1s" in slow.stderr


def test_tls(server):
    assert "certificate" in pprof("-top", server.secure_url + "/heap", status=1).stderr
    for arguments in (
        ["-tls_ca", server.certificate, server.secure_url + "/heap"],
        [server.secure_url.replace("https", "https+insecure") + "/heap"],
    ):
        assert flat_rows("-unit=MB", *arguments)["main.belowReflect"] == "32MB"


def test_go_text_forms(server, saved):
    heap = saved(urllib.request.urlopen(server.url + "/heap?debug=1").read())
    assert flat_rows("-unit=MB", heap)["main.belowReflect"] == "32MB"
    assert "main.belowReflect" not in flat_rows("-runtime", heap)
    assert folded("-runtime", server.binary, heap).through("runtime.makeslice").through("main.main")
    assert flat_rows('-tagfocus=role=^a "b"$', server.url + "/goroutine?debug=1") == {
        "main.parked": "3"
    }
    assert flat_rows(server.url + "/goroutine?debug=2")["main.parked"] == "3"


@pytest.fixture
def gperftools_profile(build, workspace):
    shutil.copy(build("names.cpp"), workspace / "app")
    run(
        workspace / "app",
        env={
            "LD_PRELOAD": library("libprofiler.so.0"),
            "CPUPROFILE_FREQUENCY": "250",
            "CPUPROFILE": workspace / "cpu.prof",
        },
    )
    (workspace / "binaries").mkdir()
    (workspace / "app").rename(workspace / "binaries/app")
    return workspace / "cpu.prof"


def test_a_binary_names_a_gperftools_profile(gperftools_profile, workspace, monkeypatch):
    def leaf(*arguments):
        return folded("-runtime", *arguments, gperftools_profile).most_common(1)[0][0][-1]

    binary = workspace / "binaries/app"
    assert leaf() == leaf("-symbolize=none", binary) == "[app]"
    assert "PPROF_BINARY_PATH" in pprof("-top", gperftools_profile).stderr
    assert leaf(binary) == "geometry::inlined_helper"
    assert (
        leaf("-symbolize=fastlocal:demangle=full", binary) == "geometry::Solver<long>::solve(long)"
    )
    monkeypatch.setenv("PPROF_BINARY_PATH", f"/nowhere:{binary.parent}")
    assert leaf() == "geometry::inlined_helper"


def test_the_caller_of_the_only_hot_function_is_not_taken_for_a_handler(
    gperftools_profile, workspace
):
    stacks = folded(workspace / "binaries/app", gperftools_profile)
    assert stacks.through("main").total() > 0.9 * stacks.total()


def test_another_build_gives_no_names(gperftools_profile, build):
    result = pprof("-top", "-buildid=abcd", build("names.cpp"), gperftools_profile)
    assert "build id" in result.stderr and "geometry" not in result.stdout


def test_jemalloc(build, workspace):
    program = build("forking.c")
    run(
        program,
        1,
        cwd=workspace,
        env={"LD_PRELOAD": library("libjemalloc.so.2"), "MALLOC_CONF": "prof:true,prof_final:true"},
    )
    (dump,) = workspace.glob("*.heap")
    assert flat_rows("-unit=GB", dump)["main"] == "1GB"


@pytest.mark.parametrize("options", [["--call-graph", "dwarf"], []], ids=["stacks", "leaves"])
def test_perf_script_from_standard_input(perf_events, build, workspace, options):
    run(
        tool("perf"),
        "record",
        "-o",
        "perf.data",
        "-N",
        "--user-callchains",
        "-e",
        "cpu-clock:u",
        "-F",
        "500",
        *options,
        build("split.c"),
        cwd=workspace,
    )
    text = run("perf", "script", "-i", "perf.data", "--header", cwd=workspace).stdout
    assert float(flat_rows("-unit=ms", "-", input=text)["three_parts"][:-2]) == about(300, 0.25)
