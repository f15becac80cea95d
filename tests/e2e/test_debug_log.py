"""DWELL_DEBUG, which logs by domain."""

import os
import re
import shutil

import pytest

from attaching import require_permission_to_attach
from support import DWELL, ROOT, as_nobody, run

DOMAINS = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/debugging.md").read_text(), re.MULTILINE)


def logged(domains, *command, dwell=DWELL, **options):
    """The text of each domain that said anything."""
    said = run(dwell, *command, env={**os.environ, "DWELL_DEBUG": domains}, **options).stderr
    lines = re.findall(r"^dwell: \[(\w+) \d+\.\d{3}\] (.*\n)", said, re.MULTILINE)
    return {domain: "".join(text for its, text in lines if its == domain) for domain, _ in lines}


@pytest.fixture
def tracing(build, path):
    """A command that follows ten calls."""
    return "record", "-o", path, "--sampler=timer", "--trace=^step$", build("counts_calls.c")


@pytest.mark.parametrize("domains", ["", "patch", "rings,modules"])
def test_only_the_chosen_domains_speak(domains, tracing):
    assert set(logged(domains, *tracing, input="10\n")) == set(domains.split(",")) - {""}


def test_what_a_recording_logs(tracing):
    log = logged("all", *tracing, input="10\n")
    assert re.search(r"/counts_calls: read from its file; build id [0-9a-f]{8}", log["modules"])
    assert re.search(r"/counts_calls: [1-9]\d* of \d+ functions get hooks", log["patch"])
    assert re.search(r"process \d+ took ring \d+, of \d+ KiB, for events", log["rings"])


def test_why_a_stack_stopped_and_where_names_were_sought(build, sampler, path):
    program = build("generated_loop.c", "-s")
    log = logged("unwind,symbols", "record", "-o", path, f"--sampler={sampler}", program)
    assert re.search(r"stopped after 1 frame\(s\) in no file .* generated_code", log["unwind"])
    assert re.search(r"/\.build-id/\w\w/\w+\.debug: No such file", log["symbols"])
    assert re.search(r"/generated_loop: \d+ symbols, \d+ unwind entries, no DWARF", log["symbols"])


def test_what_an_attach_did(build, spawn, moved_dwell):
    require_permission_to_attach()
    process = spawn(build("counts_calls.c"), **as_nobody())
    print(1, file=process.stdin, flush=True)
    assert process.stdout.readline() == "done\n"
    command = "trace", "--duration=10ms", "-p", process.pid, "^step$"
    log = logged("inject", *command, dwell=moved_dwell, **as_nobody())["inject"]
    assert f"process {process.pid}: loaded the library at 0x" in log
    assert len(re.findall(r"paused 1 thread\(s\) for \d+ us", log)) >= 2


def test_names_are_escaped(build, path, tmp_path):
    program = shutil.copy(build("counts_calls.c"), tmp_path / "red\033[31m")
    log = logged("modules", "record", "-o", path, "--sampler=timer", program)["modules"]
    assert "red\\x1b[31m" in log and "\033" not in log


def test_an_unknown_domain_lists_those_of_the_manual():
    result = run(DWELL, "--help", env={**os.environ, "DWELL_DEBUG": "unwind,sym\033bols"})
    assert result.stderr == (
        'dwell: warning: DWELL_DEBUG: there is no domain "sym\\x1bbols"; '
        f"choose from {', '.join(DOMAINS)}, or all\n"
    )
    assert ", ".join(DOMAINS) in result.stdout
