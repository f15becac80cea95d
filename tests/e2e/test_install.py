"""The installed tree, after it has been moved."""

import os
import re

import pytest

from support import DWELL, run, tool

CONSUMER = """
#include <dwell.h>
#include <stdio.h>
int main(void) { return printf("dwell %s\\n", dwell_version()) < 0; }
"""


def commands():
    return re.findall(r"^  (\w+)  ", run(DWELL, "--help").stdout, re.MULTILINE)


def test_every_command_has_help_with_examples():
    assert {"record", "top", "pprof"} <= set(commands())
    for command in commands():
        for spelling in ([command, "--help"], [command, "-help"], ["help", command]):
            assert re.search(rf"Examples:\n(.*\n)*  dwell {command} ", run(DWELL, *spelling).stdout)


@pytest.mark.parametrize("arguments", [[], ["frobnicate"], ["top"], ["top", "-bogus", "file"]])
def test_misuse_exits_with_2(arguments):
    result = run(DWELL, *arguments, status=2)
    assert result.stdout == "" and "--help" in result.stderr


def test_pkg_config(moved_dwell, tmp_path):
    libraries = moved_dwell.parents[1] / "lib"
    environment = {
        **os.environ,
        "PKG_CONFIG_PATH": f"{libraries}/pkgconfig",
        "LD_LIBRARY_PATH": str(libraries),
    }
    flags = run(tool("pkg-config"), "--cflags", "--libs", "dwell", env=environment).stdout.split()
    run("cc", "-xc", "-", "-o", tmp_path / "app", *flags, input=CONSUMER)
    assert run(tmp_path / "app", env=environment).stdout == run(DWELL, "--version").stdout


def test_cmake_package(moved_dwell, tmp_path):
    (tmp_path / "app.c").write_text(CONSUMER)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nfind_package(dwell 0.1 REQUIRED)\n"
        "add_executable(app app.c)\ntarget_link_libraries(app dwell::dwell)\n"
    )
    run("cmake", "-S", tmp_path, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={moved_dwell.parents[1]}")
    run("cmake", "--build", tmp_path)
    assert run(tmp_path / "app").stdout == run(DWELL, "--version").stdout


def test_the_preloaded_libraries_need_only_libc(moved_dwell):
    libraries = list(moved_dwell.parents[1].glob("lib/dwell/*.so"))
    assert libraries
    for library in libraries:
        needed = re.findall(r"NEEDED.*\[(.*)\]", run(tool("readelf"), "-d", library).stdout)
        assert set(needed) <= {"libc.so.6", "ld-linux-x86-64.so.2"}
