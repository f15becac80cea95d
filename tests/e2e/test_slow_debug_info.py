"""Debug information that takes 5 seconds to load delays names and hooks, and loses nothing."""

import os
import re

from support import DWELL, LINKED, SMALL_RING, TIMEOUT, check, events, folded, read_json

# The ring of events holds about two seconds of the program's steps.
CALLS = [SMALL_RING, "--stack=2", "--values"]
ROOTS = "^traced_"
CALLERS = r"take_step \(steady.c:\d+\)\W+main \(steady.c:\d+\)"


def finish(recorder, log):
    """Returns the number of steps, their CPU time in ms, and what dwell said."""
    stdout, stderr = recorder.communicate(timeout=TIMEOUT)
    assert recorder.returncode == 0, stderr
    # One thread planned the child's hooks, and another named the parent's frames.
    stalled = log.read_text().split()
    assert len(stalled) >= 2 and "drain" not in stalled
    assert not re.search("lost|dropped|stalled", stderr)
    steps, longest_ms, cpu_ms = map(int, stdout.split())
    assert longest_ms < 2500, "the program waited for dwell"
    return steps, cpu_ms, stderr


def check_recording(path, steps, cpu_ms):
    findings = check(path)
    assert findings["complete"] and not findings["lost"]
    begun = [e for e in events(path) if e["kind"] == "span_begin" and e["name"] == "step"]
    assert len(begun) == steps

    calls = read_json("calls", path)
    taken = [call for call in calls if call["function"] == "traced_step"]
    assert [(call["arguments"], call["result"]) for call in taken] == [
        (f"step={i}, parity={'ODD' if i % 2 else 'EVEN'}", str(i + i % 2)) for i in range(steps)
    ]
    assert all(re.fullmatch(CALLERS, " ".join(call["callers"])) for call in taken)
    (late,) = (call for call in calls if call["function"] == "traced_late")
    assert (late["arguments"], late["result"]) == ("parity=ODD", "42")
    assert late["start_ns"] > 5e9

    in_steps = "-tagfocus=span=step"
    blocks = folded("-alloc_objects", in_steps, path)
    assert blocks.ending_in("main", "take_step", "traced_step").total() == steps
    assert not folded(path).through("[lost]")
    assert folded(in_steps, path).through("traced_step").ms > cpu_ms / 3


def test_everything_is_recorded(build, spawn, tmp_path):
    """Both samplers and live output run side by side, so that they share the five seconds."""
    program = build("steady.c", *LINKED)
    library = build("steady.c", "-DLIBRARY", "-shared", "-fPIC")
    stall = build("slow_debug_info.c", "-shared", "-fPIC")

    def start(name, *arguments):
        log = tmp_path / f"{name}.log"
        environment = {**os.environ, "LD_PRELOAD": str(stall), "STALL_LOG": str(log)}
        return spawn(DWELL, *arguments, "--", program, log, library, env=environment), log

    options = ["--cpu=250", "--heap=1", f"--trace={ROOTS}", *CALLS]
    recordings = {
        sampler: start(sampler, "record", "-o", tmp_path / sampler, *chosen, *options)
        for sampler, chosen in (("default", []), ("timer", ["--sampler=timer"]))
    }
    steps, _, shown = finish(*start("live", "trace", *CALLS, ROOTS))
    assert shown.count("traced_step(step=") == len(re.findall("take_step", shown)) == steps
    assert "traced_late(parity=ODD)" in shown
    for sampler, started in recordings.items():
        check_recording(tmp_path / sampler, *finish(*started)[:2])
