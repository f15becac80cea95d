"""Each kind of recording once, for kernels that get no longer run. Only for the guest of vm.sh."""

import os
import pathlib
import re

import pytest

from support import (
    BRANCH_PROTECTION,
    DWELL,
    LINKED,
    PROGRAMS,
    ROOT,
    as_nobody,
    check,
    folded,
    read_json,
    run,
)

assert "BUILD_QUEUE" in os.environ, "this changes the kernel's settings"
FOLDER = pathlib.Path("/tmp/kernels")
RECORDING = FOLDER / "recording.dwell"


def dwell(*arguments, **options):
    return run(DWELL, *arguments, cwd=FOLDER, **as_nobody(), **options)


@pytest.fixture(scope="module")
def programs():
    FOLDER.mkdir(exist_ok=True)
    FOLDER.chmod(0o777)
    gcc = "gcc", "-O2", "-g", "-D_GNU_SOURCE", "-pthread", BRANCH_PROTECTION
    run(*gcc, "-o", FOLDER / "dynamic", PROGRAMS / "any_libc.c")
    run(*gcc, "-static", "-o", FOLDER / "static", PROGRAMS / "any_libc.c")
    run(*gcc, "-o", FOLDER / "contended", ROOT / "examples/contended.c")
    run(*gcc, "-o", FOLDER / "marked", PROGRAMS / "marked.c", *LINKED)
    # Without the start-up files, which lack landing pads, the loader turns BTI on for its code.
    guarded = "-shared", "-fpic", "-nostartfiles", "-Wl,-z,force-bti"
    run(*gcc, *guarded, "-o", FOLDER / "guarded.so", PROGRAMS / "threaded_plugin.c")
    run(*gcc, "-o", FOLDER / "host", PROGRAMS / "threaded_plugin.c")


@pytest.fixture
def restricted():
    run("sysctl", "kernel.perf_event_paranoid=4", "kernel.yama.ptrace_scope=1")
    yield
    run("sysctl", "kernel.perf_event_paranoid=2", "kernel.yama.ptrace_scope=0")


pytestmark = pytest.mark.usefixtures("programs")


@pytest.mark.parametrize("sampler", ["perf", "timer", "ptrace"])
def test_samples_heap_and_calls_in_a_guarded_library(sampler):
    options = f"--sampler={sampler}", "--heap=1", "--trace=^plugin_work$"
    dwell("record", *options, "./host", "./guarded.so")
    assert folded(RECORDING).whole.ending_in("start_thread", "plugin_work").ms > 100
    assert folded("-alloc_space", RECORDING).ending_in("plugin_work").total() == 54321
    assert [call["function"] for call in read_json("calls", RECORDING)][0] == "plugin_work"


@pytest.mark.parametrize("program", ["./dynamic", "./static"])
def test_values(program):
    assert "work(rounds=1) = 2" in dwell("trace", "--follow-calls=1", "^work$", program).stderr


@pytest.mark.parametrize("linking", ["-pie", "-static"])
def test_an_exception_passes_signed_return_stubs(linking):
    source = FOLDER / "throws.cpp"
    source.write_text(
        """[[gnu::noipa]] void thrower() { throw 7; }
        int main() { try { thrower(); } catch (int number) { return number; } }"""
    )
    run("g++", "-O2", BRANCH_PROTECTION, linking, "-o", FOLDER / "throws", source)
    dwell("record", "--trace=^thrower", "./throws", status=7)
    assert read_json("calls", RECORDING)[0]["end"] == "unwound"


def test_waits():
    dwell("record", "./contended")
    assert re.search(
        r"lock orders_lock, in reserve_stock.*\n.*held by janitor", dwell("waits").stdout
    )


def test_spans_through_a_growing_ring():
    dwell("record", "--on-full=wait", "./marked", "on_cue", 20000, input="\n")
    report = check(RECORDING)
    assert report["complete"] and report["events"] >= 80000 and not report["faults"]


def test_the_readmes_first_command_on_a_restricted_kernel(restricted):
    script = f"""{ROOT}/examples/redis_load.sh redis.sock &
        {DWELL} record --requests -- redis-server --port 0 --unixsocket redis.sock --save ''"""
    said = run("bash", "-c", script, cwd=FOLDER, **as_nobody()).stderr
    assert "perf_event_paranoid" in said
    assert re.search(r"delCommand: the slowest 1% of 200(.+\n)+?.*running in", dwell("why").stdout)
    advice = dwell("doctor").stdout
    assert "perf_event_paranoid" in advice and "ptrace_scope" in advice and "ok  kernel " in advice
