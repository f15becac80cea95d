"""libdwell, built for aarch64 and run under qemu-user."""

import pytest

from support import DWELL, ROOT, check, cmake_build, run, tool
from test_requests import EXPECTED

QEMU = "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"


@pytest.fixture(scope="module")
def cross_build(build, tmp_path_factory):
    for needed in ("clang", "aarch64-linux-gnu-ld", QEMU[0]):
        tool(needed)
    folder = tmp_path_factory.mktemp("aarch64")
    toolchain = f"--toolchain={ROOT}/cmake/aarch64.cmake"
    cmake_build(ROOT, folder, toolchain, "-DDWELL_BUILD_COMMAND=OFF")
    linking = {
        "shared": (f"-L{folder}", "-ldwell", f"-Wl,-rpath,{folder}"),
        "static": (folder / "libdwell.a", "-static"),
    }
    flags = "--target=aarch64-linux-gnu", f"-I{ROOT}/include"
    return lambda name, kind: build(name, *flags, *linking[kind], compiler="clang")


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_requests_have_the_same_timings(cross_build, linking):
    program = cross_build("request_api.c", linking)
    # qemu-user does not wipe pages at a fork, as the kernel does.
    for mode in EXPECTED.keys() - {"forking"}:
        assert run(*QEMU, program, mode).stdout == EXPECTED[mode]
    run(*QEMU, program, "interrupted")


def test_it_does_not_join_the_recorder_of_its_emulator(cross_build, path):
    program = cross_build("request_api.c", "shared")
    recorded = run(DWELL, "record", "-o", path, "--", *QEMU, program, "nesting")
    assert recorded.stdout == EXPECTED["nesting"]
    assert check(path).items() >= {"complete": True, "faults": 0}.items()
    assert not run(DWELL, "requests", "--json", path, status=None).stdout
