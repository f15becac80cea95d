"""Perf's samples are read late, when the process may no longer say where dwell's hooks are."""

import signal

import pytest

from support import DWELL, folded, stat_fields, suspend, wait_until


@pytest.mark.parametrize("hooked", ["leaf", "repeat"])
@pytest.mark.parametrize(
    "source, arguments",
    [
        (["last_calls.c"], []),
        (["last_calls.c"], ["fork"]),
        (["last_calls.c", "-static"], []),
        (["last_calls.c", "-static"], ["fork"]),
        (["golastcalls"], []),
    ],
    ids=["dynamic", "dynamic fork", "static", "static fork", "go"],
)
def test_samples_that_are_read_after_the_end(
    perf_events, spawn, build, path, source, arguments, hooked
):
    options = ["--sampler=perf", rf"--trace=^(main\.)?{hooked}$", "--on-full=drop"]
    recorder = spawn(DWELL, "record", *options, "-o", path, build(*source), *arguments)
    pid = int(recorder.stdout.readline())
    suspend(recorder)
    print(file=recorder.stdin, flush=True)
    wait_until(lambda: stat_fields(pid)[0] == "Z")
    recorder.send_signal(signal.SIGCONT)
    errors = recorder.communicate()[1]
    assert recorder.returncode == 0, errors
    stacks = folded(path)
    assert stacks.whole.where(lambda stack: {"repeat", "main.repeat"} & set(stack)).ms > 25
    assert not stacks.through("[unknown]")
