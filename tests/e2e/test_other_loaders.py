"""Programs that cannot load the preloaded library run as they would, with a true warning."""

import os
import re
import shutil

import pytest

import support
from support import DWELL, PREFIX, SANITIZED, SYSROOTS, as_nobody, folded, run, tool, unavailable

CAUSES = {
    "musl": "is linked with musl",
    "32-bit": "is a 32-bit program",
    "2.17": "runs with glibc 2.17, which is older than 2.35",
    "2.28": "runs with glibc 2.28, which is older than 2.35",
    "2.34": "runs with glibc 2.34, which is older than 2.35",
}
MAIN_KINDS = ["musl", "32-bit", "2.28"]


def sysroot(version):
    folder = SYSROOTS / f"glibc{version}/x86_64-conda-linux-gnu/sysroot"
    return folder if folder.exists() else unavailable(f"conda-forge's sysroot_linux-64={version}")


@pytest.fixture
def foreign(build, workspace):
    """any_libc.c as a program named `foreign`, for another loader than this system's."""

    def build_for(kind):
        if kind == "musl":
            program = build("any_libc.c", compiler="musl-gcc")
        elif kind == "32-bit":
            if not os.path.exists("/usr/lib32/crt1.o"):
                unavailable("gcc-multilib")
            program = build("any_libc.c", "-m32")
        else:
            root = sysroot(kind)
            program = build(
                "any_libc.c",
                f"--sysroot={root}",
                f"-B{root}/usr/lib64",
                f"-L{root}/lib64",
                f"-Wl,--dynamic-linker={root}/lib64/ld-linux-x86-64.so.2",
                f"-Wl,--disable-new-dtags,-rpath,{root}/lib64",
            )
        return shutil.copy(program, workspace / "foreign")

    return build_for


def warnings(recorded):
    """dwell's warnings of programs. Nothing but dwell may have written to standard error."""
    assert all(line.startswith("dwell") for line in recorded.stderr.splitlines()), recorded.stderr
    found = re.findall(r"warning: (no .* from .*)", recorded.stderr)
    return [line.split(", so dwell's library")[0] for line in found]


@pytest.mark.parametrize("kind", CAUSES)
def test_the_command_runs_and_gets_cpu_samples(perf_events, record, foreign, build, kind):
    recorded = record(foreign(kind), build("any_libc.c"), options=["--heap=1"])
    assert recorded.stdout == "3\n2\n"
    assert warnings(recorded) == [f"no heap samples from foreign: it {CAUSES[kind]}"]
    assert folded("-tagfocus=process=foreign", recorded.path).ms > 25
    assert folded("-alloc_space", recorded.path).ending_in("work").total() == 12345


@pytest.mark.parametrize("kind", MAIN_KINDS)
@pytest.mark.parametrize(
    "options, missing",
    [
        # On a crowded processor, a short program can run wholly between the timer's ticks.
        pytest.param(["--sampler=timer"], "CPU samples", marks=pytest.mark.alone),
        (["--cpu=off", "--heap=1"], "heap samples"),
        (["--cpu=off", "--trace=^work$"], "calls"),
    ],
    ids=["timer", "heap", "trace"],
)
def test_a_child_runs_and_its_own_child_is_recorded(foreign, build, path, kind, options, missing):
    native = build("any_libc.c")
    recorded = support.record(
        path, native, foreign(kind), native, options=options, dwell=[SANITIZED]
    )
    assert recorded.stdout == "4\n3\n2\n"
    assert warnings(recorded) == [f"no {missing} from foreign: it {CAUSES[kind]}"]
    if missing == "CPU samples":
        assert recorded.stacks.through("work").ms > 70
    elif missing == "heap samples":
        assert folded("-alloc_space", path).ending_in("work").total() == 2 * 12345
    else:
        assert run(DWELL, "calls", path).stdout.count("work(") == 2


def test_the_children_of_a_static_command(foreign, build, path):
    command = build("any_libc.c", "-static"), foreign("musl"), build("any_libc.c")
    recorded = support.record(path, *command, options=["--cpu=off", "--heap=1"])
    assert "no heap samples from foreign: it is linked with musl" in warnings(recorded)
    assert folded("-alloc_space", path).ending_in("work").total() == 2 * 12345


@pytest.mark.parametrize("kind", ["musl", "2.28"])
def test_a_program_that_is_started_through_its_loader(perf_events, record, foreign, kind):
    program = foreign(kind)
    loader = re.search(r"interpreter: (.*)\]", run(tool("readelf"), "-lW", program).stdout)[1]
    recorded = record(loader, program, options=["--heap"])
    assert recorded.stdout == "2\n" and recorded.stacks.ms > 25
    assert warnings(recorded) == [f"no heap samples from foreign: it {CAUSES[kind]}"]


@pytest.mark.parametrize("kind", MAIN_KINDS)
def test_the_command_runs_without_perf_events_or_ptrace_too(foreign, build, path, kind):
    denied = build("deny_perf.c", support.NO_PTRACE)
    recorded = support.record(path, foreign(kind), dwell=[denied, DWELL])
    assert recorded.stdout == "2\n"
    assert warnings(recorded) == [f"no CPU samples from foreign: it {CAUSES[kind]}"]


@pytest.mark.parametrize("kind", ["musl", "2.17", "2.28", "2.34"])
def test_the_commands_calls_are_followed(foreign, path, kind):
    recorded = support.record(path, foreign(kind), options=["--trace=^work$", "--follow-calls=3"])
    assert recorded.stdout == "2\n" and not warnings(recorded)
    assert "so calls are not followed in" in recorded.stderr
    calls = run(DWELL, "calls", path).stdout
    assert calls.count("work(") == 1 and "malloc(" in calls
    assert "_dl_fixup" not in calls  # the loader is never hooked, whatever its file is called


def test_a_command_whose_calls_cannot_be_followed_still_runs(foreign, path):
    recorded = support.record(path, foreign("32-bit"), options=["--trace=^work$"])
    assert recorded.stdout == "2\n"
    assert warnings(recorded) == ["no calls from foreign: it is a 32-bit program"]
    recorded = support.record(path, foreign("musl"), options=["--trace=^absent$"])
    assert recorded.stdout == "2\n" and "cannot follow calls in" in recorded.stderr


@pytest.mark.parametrize("folder", ["plain", "a space", "$LIB"])
def test_as_an_ordinary_user_wherever_dwell_is_installed(foreign, build, workspace, folder):
    shutil.copytree(PREFIX, workspace / folder, symlinks=True)
    recorded = support.record(
        workspace / "recording.dwell",
        build("any_libc.c"),
        foreign("musl"),
        options=["--cpu=off", "--heap=1"],
        dwell=[workspace / folder / "bin/dwell"],
        **as_nobody(),
    )
    assert warnings(recorded) == ["no heap samples from foreign: it is linked with musl"]
    assert folded("-alloc_space", recorded.path).ending_in("work").total() == 12345


def test_many_programs_leave_room_for_other_warnings(foreign, workspace, path):
    program = foreign("musl")
    copies = [shutil.copy(program, workspace / f"copy{number}") for number in range(12)]
    said = warnings(support.record(path, "env", *copies, options=["--cpu=off", "--heap"]))
    assert len(said) == 11 and "more programs than those named" in said[-1]


@pytest.mark.parametrize("others", [{}, {"LD_PRELOAD": "libm.so.6"}], ids=["alone", "with others"])
def test_a_child_that_cannot_reach_the_library(build, workspace, path, others):
    installed = shutil.copytree(PREFIX, workspace / "private", symlinks=True)
    command = build("exec_forms.c"), installed
    environment = {"PATH": "/usr/bin", "WORD": "passed", **others}
    recorded = support.record(
        path,
        *command,
        options=["--cpu=off", "--heap"],
        dwell=[installed / "bin/dwell"],
        env=environment,
    )
    assert recorded.stdout == run(*command, env=environment).stdout
    assert recorded.stdout.count("passed\n") == 6 and recorded.stdout.endswith("own\n")
    assert warnings(recorded) == [
        "no heap samples from printenv: it runs as a user, or in a root folder, "
        "that cannot reach dwell's files"
    ]


def test_a_plugin_of_a_c_program_keeps_its_own_operator_new(build, path):
    command = build("loads_plugin.c"), build("own_new_plugin.cpp", "-shared", "-fPIC", "-O0")
    recorded = support.record(path, *command, options=["--heap=1"])
    assert recorded.stdout == run(*command).stdout == "no operator new\n2 calls, 7000 bytes\n"
    assert folded("-inuse_space", path).through("plug").total() == 7000 + 16


def test_the_first_malloc_may_come_from_within_newlocale(build, path):
    library = build("early_locale.c", "-shared", "-fPIC")
    program = build("any_libc.c", "-Wl,--no-as-needed", library)
    assert support.record(path, program, options=["--heap"]).stdout == "2\n"


@pytest.mark.parametrize("ending", [".so", "-heap.so", "-calls.so", "-heap-calls.so"])
def test_what_the_loaders_rely_on(ending):
    """A newer toolchain must not make either library need more than its loader has."""
    for platform in {"x86_64": ["x86_64", "i686"], "aarch64": ["aarch64"]}[support.PROCESSOR]:
        gate = PREFIX / f"lib/dwell/gate/{platform}/libdwell-gate{ending}"
        assert not re.search("NEEDED|RELR|TEXTREL", run(tool("readelf"), "-d", gate).stdout)
        imports = run("nm", "--dynamic", "--undefined-only", gate).stdout
        assert set(imports.split()[::2]) == {"w"}
    needs = run("readelf", "-V", PREFIX / f"lib/dwell/libdwell-preload{ending}").stdout
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs))) <= 35 and "GLIBC_ABI" not in needs


def test_a_root_that_only_such_a_child_has_is_no_failure(foreign, path):
    recorded = support.record(path, "env", foreign("musl"), options=["--trace=^work$"])
    assert warnings(recorded) == ["no calls from foreign: it is linked with musl"]


def test_calls_below_a_32_bit_command(foreign, build, path):
    support.record(path, foreign("32-bit"), build("any_libc.c"), options=["--trace=^work$"])
    assert run(DWELL, "calls", path).stdout.count("work(") == 1
