"""A program with Arm's guarded control stack on. Only for the newest guest of vm.sh."""

import subprocess

import pytest

from support import DWELL, LINKED, PROGRAMS, as_nobody, folded, run

PROGRAM, RECORDING = "/tmp/guarded_stack", "/tmp/guarded_stack.dwell"
REFUSAL = "it runs with a hardware shadow stack"


@pytest.fixture
def guarded():
    """The id of such a process, which has to survive the test."""
    run("gcc", "-O2", "-g", "-o", PROGRAM, PROGRAMS / "guarded_stack_aarch64.c", *LINKED)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(PROGRAM, **pipes, **as_nobody()) as process:
        assert process.stdout.readline() == b"guarded\n"
        yield process.pid
    assert process.returncode == 0


def attach(pid, *arguments, **options):
    return run(DWELL, *arguments, "--duration=2s", "-p", pid, **as_nobody(), **options).stderr


def test_hooks_are_refused(guarded):
    assert REFUSAL in attach(guarded, "trace", "^work$", status=125)


def test_perf_events_sample_it_and_spans_are_refused(guarded):
    assert REFUSAL in attach(guarded, "record", "-o", RECORDING)
    stacks = folded(RECORDING).through("work")
    assert stacks and stacks == stacks.whole


def test_the_ptrace_sampler_leaves_it_alone(guarded):
    said = attach(guarded, "record", "-o", RECORDING, "--sampler=ptrace")
    assert f"no CPU samples from guarded_stack, whose time shows as [unsampled]: {REFUSAL}" in said
