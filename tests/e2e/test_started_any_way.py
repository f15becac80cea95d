"""Calls are followed in a Go or static program whoever starts it, and nothing else is touched."""

import collections
import os
import shutil
import sys

import pytest

from go_programs import STRIPPED
from support import DWELL, GO, PROGRAMS, SANITIZED, as_nobody, folded, go_environment, read_json
from support import run, tool, unavailable

STARTERS = {
    "a shell": ("sh", "-c", '"$@"; exit', "sh"),
    "a shell's exec": ("sh", "-c", 'exec "$@"', "sh"),
    "env -i": ("env", "-i"),
    "posix_spawn": (
        sys.executable,
        "-c",
        "import os, sys; os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ); os.wait()",
    ),
    "a thread's fexecve": (
        sys.executable,
        "-c",
        "import os, sys, threading; file = os.open(sys.argv[1], os.O_RDONLY);"
        "threading.Thread(target=os.execve, args=(file, sys.argv[1:], os.environ)).start()",
    ),
}
GO_TEST = """package sum

import "testing"

//go:noinline
func add(a, b int) int { return a + b }

func TestAdd(t *testing.T) { add(add(1, 2), 3) }
"""


def calls(path):
    return collections.Counter(call["function"] for call in read_json("calls", path))


def trace(path, pattern, *command, dwell=DWELL, **options):
    return run(dwell, "trace", "-o", path, pattern, "--", *command, **options)


@pytest.mark.parametrize("starter", STARTERS)
def test_a_go_program(build, path, starter):
    program = build("gocalls", STRIPPED, compiler="1.26")
    said = trace(path, r"^main\.(main|showResults)$", *STARTERS[starter], program, "values")
    assert calls(path) == {"main.main": 1, "main.showResults": 2}
    assert said.stdout == "finished\n"


@pytest.mark.parametrize("starter", STARTERS)
def test_a_static_program(build, path, starter):
    trace(path, "^one_part$", *STARTERS[starter], build("split.c", "-static"), 2, dwell=SANITIZED)
    assert calls(path) == {"one_part": 2}


def test_many_at_once_as_an_ordinary_user(build, moved_dwell, workspace):
    path = workspace / "recording.dwell"
    programs = build("split.c", "-static"), build("split.c"), build("gocalls", "-buildmode=pie")
    script = 'for i in 1 2 3 4; do "$1" 1 & "$2" 1 & "$3" values & done; wait'
    options = "--values", r"--trace=^(one_part|main\.showError)$", "--stack=1"
    command = "sh", "-c", script, "sh", *programs
    run(moved_dwell, "record", "-o", path, *options, "--", *command, **as_nobody())
    assert calls(path) == {"one_part": 8, "main.showError": 8}
    text = run(SANITIZED, "calls", path).stdout
    assert text.count('(err=*errors.errorString("boom"))') == 4
    callers = {call["callers"][0].split()[0] for call in read_json("calls", path)}
    assert callers == {"main", "main.values"}
    assert not folded(path).through("one_part").through("[truncated]")


@pytest.mark.parametrize("version", ["1.19", "1.27"])
def test_go_run_shows_the_program_and_not_the_tools(version, path):
    command = tool(GO[version]), "run", PROGRAMS / "gowaiting/main.go"
    said = trace(path, r"^main\.(main|keep)$", *command, env=go_environment())
    assert calls(path) == {"main.main": 1, "main.keep": 1}
    assert "warning" not in said.stderr and said.stdout.endswith("ready\n")


def test_go_test(path, tmp_path):
    (tmp_path / "sum_test.go").write_text(GO_TEST)
    command = tool(GO["1.19"]), "test", "-vet=off", "-count=1"
    said = trace(path, r"\.add$", *command, cwd=tmp_path, env=go_environment())
    assert "PASS" in said.stdout and sum(calls(path).values()) == 2


def test_execve_can_still_be_traced(path):
    trace(path, "^execve$", "sh", "-c", "/bin/true; exit")
    assert calls(path) == {"execve": 1}


def test_a_set_user_id_program_keeps_its_privilege(moved_dwell, workspace, tmp_path):
    if os.geteuid():
        unavailable("root, to make a set-user-id program")
    source, program = tmp_path / "euid.c", workspace / "euid"
    source.write_text("#include <unistd.h>\nint main(void) { return geteuid() ? 1 : 7; }")
    run(tool("gcc"), "-static", "-o", program, source)
    program.chmod(0o4755)
    command = "sh", "-c", f"{program}; exit"
    run(*command, status=7, **as_nobody())
    trace(workspace / "out", "^execve$", *command, dwell=moved_dwell, status=7, **as_nobody())


def test_a_program_that_cannot_be_hooked_runs_and_is_named(build, path, tmp_path):
    stripped = shutil.copy(build("split.c", "-static"), tmp_path / "bare")
    run(tool("strip"), stripped)
    said = trace(path, "^one_part$", "sh", "-c", f"{stripped} 1; exit")
    assert said.stdout == "started\nfinished\n"
    assert "no calls from bare: it is static and has no symbols" in said.stderr
