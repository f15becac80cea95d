"""The installed tree after it has been moved, the Debian package, and projects that use dwell."""

import json
import os
import re
import shutil

import pytest

from support import (
    DWELL,
    PREFIX,
    ROOT,
    as_nobody,
    cmake_build,
    commands,
    folded,
    run,
    tool,
    unavailable,
)

CONSUMER = """
#include <dwell.h>
#include <stdio.h>
int main(void) { DWELL_SCOPE("main"); return printf("dwell %s\\n", dwell_version()) < 0; }
"""


def test_every_command_has_help_with_examples():
    assert {"record", "top", "pprof"} <= set(commands())
    for command in commands():
        for spelling in ([command, "--help"], [command, "-help"], ["help", command]):
            assert re.search(
                rf"Examples:\n(.*\n)*  dwell {command}\b", run(DWELL, *spelling).stdout
            )


def test_every_command_has_a_manual_page_with_all_of_its_help():
    for command in ["", *commands()]:
        page = PREFIX / "share/man/man1" / f"dwell-{command}.1".replace("-.", ".")
        environment = {**os.environ, "MANWIDTH": "2000", "LC_ALL": "C"}
        shown = run(tool("man"), "--warnings", "-l", page, env=environment)
        assert shown.stderr == ""
        described = run(DWELL, *command.split(), "--help").stdout.split("Usage:")[1]
        words = re.sub(r"^[A-Z][a-z ]*:$|`", "", described, flags=re.MULTILINE).split()
        remaining = iter(shown.stdout.split())
        assert all(word in remaining for word in words), command


@pytest.mark.parametrize(
    "line, offered",
    [
        ("re", "record requests"),
        ("record --fol", "--follow-calls --follow-goroutines"),
        ("top -tagf", "-tagfocus"),
        ("top --tagf", "--tagfocus"),
        ("top file", ""),
        ("record -- ls --cpu", ""),
    ],
)
def test_completion(line, offered):
    script = """. "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _dwell; echo "${COMPREPLY[*]}" """
    installed = PREFIX / "share/bash-completion/completions/dwell"
    assert run("bash", "-c", script, installed, DWELL, *line.split()).stdout == offered + "\n"


@pytest.mark.parametrize("arguments", [[], ["frobnicate"], ["top"], ["top", "-bogus", "file"]])
def test_misuse_exits_with_2(arguments):
    result = run(DWELL, *arguments, status=2)
    assert result.stdout == "" and "--help" in result.stderr


def findings(*command, **options):
    lines = run(*command, "doctor", "--json", **options).stdout.splitlines()
    return {each["name"]: each.get("reason") for each in map(json.loads, lines)}


def test_the_doctor_says_what_an_old_kernel_lacks():
    assert "ok  kernel " in run(DWELL, "doctor").stdout
    said = run("setarch", "--uname-2.6", DWELL, "doctor").stdout
    assert "NO  kernel " in said and "4.14 is needed for the timer sampler" in said


def test_the_doctor_agrees_with_what_works(moved_dwell, workspace, build):
    for user in ({}, as_nobody()):
        found = findings(moved_dwell, **user)
        command = "record", "-o", "/dev/null", "--sampler=perf", "true"
        tried = run(moved_dwell, *command, status=None, **user)
        assert (found["perf_events"] is None) == (tried.returncode == 0)
        assert found["installation"] is found["preloading"] is None
    assert "PERFMON" in findings(build("deny_perf.c"), DWELL)["perf_events"]
    assert "apt install graphviz" in findings(DWELL, env={"PATH": str(workspace)})["graphviz"]
    os.link(moved_dwell, workspace / "dwell")
    assert "NO  installation" in run(workspace / "dwell", "doctor", status=1).stdout


def test_the_debian_package(workspace, build):
    packages = list(ROOT.glob("build/dev/package/dwell_*_amd64.deb"))
    [package] = packages or unavailable("the package that `./dev package` builds")
    depends = run(tool("dpkg-deb"), "--field", package, "Depends").stdout
    run("dpkg-deb", "--extract", package, workspace / "root")
    dwell = workspace / "root/usr/bin/dwell"
    linked = re.findall(r"NEEDED.*\[(lib.*)\]", run(tool("readelf"), "-d", dwell).stdout)
    loaded = re.findall(rb"\0(lib(?:curl|microhttpd)\.so\.\d+)\0", dwell.read_bytes())
    assert len(loaded) == 2
    for library in linked + [name.decode() for name in loaded]:
        owner = run("dpkg", "--search", f"*/x86_64-linux-gnu/{library}").stdout.split(":")[0]
        assert re.search(rf"(^| ){re.escape(owner)}\b", depends)
    assert (workspace / "root/usr/share/doc/dwell/docs/install.md").exists()

    command = ("record", "--heap", "--", build("split.c"))
    run(dwell, *command, cwd=workspace, env={}, **as_nobody())
    assert "main" in run(dwell, "top", "recording.dwell", cwd=workspace, **as_nobody()).stdout
    assert folded(workspace / "recording.dwell").whole.through("main").ms > 100


@pytest.mark.parametrize("linking", [[], ["--static"]], ids=["shared", "static"])
def test_pkg_config(moved_dwell, tmp_path, linking):
    libraries = moved_dwell.parents[1] / "lib"
    environment = {
        **os.environ,
        "PKG_CONFIG_PATH": f"{libraries}/pkgconfig",
        "LD_LIBRARY_PATH": str(libraries),
    }
    flags = run(tool("pkg-config"), *linking, "--cflags", "--libs", "dwell", env=environment).stdout
    run("cc", "-xc", "-", "-o", tmp_path / "app", *linking, *flags.split(), input=CONSUMER)
    assert run(tmp_path / "app", env=environment).stdout == run(DWELL, "--version").stdout


def build_consumer(folder, finding, *options):
    (folder / "app.c").write_text(CONSUMER)
    (folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.21)\nproject(app C)\n{finding}\n"
        "add_executable(app app.c)\ntarget_link_libraries(app dwell::dwell)\n"
        "add_executable(alone app.c)\ntarget_link_libraries(alone dwell::dwell_static)\n"
    )
    cmake_build(folder, folder / "build", *options)
    for program in ("app", "alone"):
        assert run(folder / "build" / program).stdout == run(DWELL, "--version").stdout


def test_cmake_package(moved_dwell, tmp_path):
    prefix = f"-DCMAKE_PREFIX_PATH={moved_dwell.parents[1]}"
    build_consumer(tmp_path, "find_package(dwell 1.0 REQUIRED)", prefix)


def test_fetch_content_needs_none_of_the_analysers_libraries(tmp_path):
    origin = tmp_path / "origin"
    for folder in ("cmake", "include", "src"):
        shutil.copytree(ROOT / folder, origin / folder)
    shutil.copy(ROOT / "CMakeLists.txt", origin)
    git = (tool("git"), "-C", origin, "-c", "user.name=test", "-c", "user.email=test@example.org")
    for step in (["init", "-b", "main"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        run(*git, *step)
    build_consumer(
        tmp_path,
        f"include(FetchContent)\nFetchContent_Declare(dwell GIT_REPOSITORY file://{origin} "
        "GIT_TAG main)\nFetchContent_MakeAvailable(dwell)",
        "-DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON",
        f"-DCMAKE_FIND_ROOT_PATH={tmp_path}",
        "-DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY",
    )
    included = run("ninja", "-C", tmp_path / "build", "-t", "deps").stdout
    headers = {os.path.normpath(each) for each in re.findall(r"/usr/include/\S+", included)}
    owners = {line.split(":")[0] for line in run("dpkg", "--search", *headers).stdout.splitlines()}
    assert owners <= {"libc6-dev", "linux-libc-dev"}


def test_missing_libraries_are_named_at_once(tmp_path):
    old = "Name: libcurl\nDescription: old\nVersion: 7.68.0\n"
    (tmp_path / "libcurl.pc").write_text(old)
    environment = {**os.environ, "PKG_CONFIG_LIBDIR": str(tmp_path)}
    command = tool("cmake"), "-S", ROOT, "-B", tmp_path / "build"
    said = run(*command, env=environment, status=1).stderr
    assert {"libcurl >= 7.81", "libelf", "libzstd"} <= set(map(str.strip, said.splitlines()))
    assert "Zydis" not in said


def test_the_libraries_inside_programs_need_only_libc(moved_dwell):
    libraries = list(moved_dwell.parents[1].glob("lib/dwell/*.so"))
    assert libraries
    for library in (*libraries, moved_dwell.parents[1] / "lib/libdwell.so.1"):
        needed = re.findall(r"NEEDED.*\[(.*)\]", run(tool("readelf"), "-d", library).stdout)
        assert set(needed) <= {"libc.so.6", "ld-linux-x86-64.so.2", "ld-linux-aarch64.so.1"}
