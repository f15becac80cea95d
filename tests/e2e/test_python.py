"""CPython's own frames among the native ones, with no flag."""

import collections
import json
import pathlib
import re
import shutil
import signal

import pytest

from support import DWELL, PROGRAMS, PYTHONS, Stacks, as_nobody, folded, pprof, read_json, record
from support import PROCESSOR, run, tool, top_rows, unavailable

SHAPES = PROGRAMS / "python/shapes.py"
VERSIONS = ["3.11", "3.12", "3.13", "3.14"]
MARK = "[unconfirmed]"
each_version = pytest.mark.parametrize("version", VERSIONS)
oldest_and_newest = pytest.mark.parametrize("version", [VERSIONS[0], VERSIONS[-1]])


def python(version):
    """Debian's is stripped, and has the interpreter and zlib's module in the program itself."""
    path = "/usr/bin/python3.11" if version == "3.11" else PYTHONS / f"python{version}/bin/python3"
    return shutil.which(path) or unavailable(f"Python {version}")


def line_of(function):
    lines = SHAPES.read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.endswith(f"the line of {function}"))


def below(stacks, frame):
    """The part of each stack after the frame."""
    return {stack[stack.index(frame) + 1 :] for stack in stacks.through(frame)}


def check_split(stacks):
    named = stacks.through("split")
    assert named.total() > 0.8 * (named.total() + stacks.through(MARK).total())
    for function, chain in {
        "heavy": ("heavy", "spin"),
        "produce": ("consume", "produce", "spin"),
        "größe_測": ("größe_測", "spin"),
        "recurse": ("recurse",) * 41 + ("spin",),
        "deflate": ("archive", "archive.<locals>.<lambda>", "squeeze", "zlib.compress", "deflate"),
    }.items():
        chains = {each[: len(chain)] for each in below(named.through(function), "split")}
        assert chain in chains and all(each[0] == chain[0] for each in chains), chains
    return named


@pytest.mark.alone
@each_version
def test_known_shares_with_recursion_generators_and_c(perf_events, version, path):
    recorded = record(path, python(version), SHAPES, "split", 1, options=["--cpu=2000"])
    named = check_split(recorded.stacks)
    assert "warning" not in recorded.stderr or MARK in recorded.stderr
    parts = {name: named.through(name).total() for name in ("heavy", "light", "recurse", "consume")}
    shares = [100 * value / sum(parts.values()) for value in parts.values()]
    assert shares == pytest.approx([37.5, 12.5, 25, 25], abs=5)
    assert not [stack for stack in named if any("Py" in frame for frame in stack)]
    assert folded("-runtime", path).through("squeeze").through("_PyEval_EvalFrameDefault")
    listing = pprof("-list=^squeeze$", path).stdout
    assert re.search(rf"\d+(\.\d+)?ms +{line_of('squeeze')}:    return zlib", listing)


@pytest.mark.alone
@oldest_and_newest
@pytest.mark.parametrize("sampler", ["perf", "timer", "ptrace"])
def test_calls_of_microseconds_never_get_a_wrong_caller(perf_events, version, sampler, path):
    options = [f"--sampler={sampler}"]
    stacks = record(path, python(version), SHAPES, "brief", 0.5, options=options).stacks
    hashing = stacks.where(lambda stack: any("sha256" in frame.lower() for frame in stack))
    summing = stacks.through("zlib.adler32")
    assert hashing.through("digest") and not hashing.through("checksum")
    assert summing.through("checksum") and not summing.through("digest")
    assert stacks.through("brief").total() > 4 * stacks.through(MARK).total()


@each_version
def test_code_that_takes_the_address_of_other_code(perf_events, version, path):
    stacks = record(path, python(version), SHAPES, "generated", 0.4).stacks
    assert stacks.through("hashes").through("digest") and stacks.through("sums").through("checksum")
    assert not stacks.through("hashes").through("checksum")
    assert not stacks.through("sums").through("digest")


@each_version
def test_the_gil_is_a_lock_with_a_holder(perf_events, version, path):
    stacks = record(path, python(version), SHAPES, "threads", 0.5).stacks
    assert stacks.through("first").total() > 2 * stacks.through("second").total() > 0
    waits = folded("-wait", "-tagfocus=on=^GIL$", "-tagroot=wait,holder_tid,tid", path)
    assert {stack[0] for stack in waits} == {"lock"}
    held = waits.where(lambda stack: stack[1].isdigit())
    assert held.through("second").ms > 30 and all(stack[1] != stack[2] for stack in held)
    assert re.search(r"lock GIL, in spin.*\n +.*held by", run(DWELL, "waits", path).stdout)


@oldest_and_newest
def test_waits_and_allocations_are_charged_to_lines(version, path):
    recorded = record(path, python(version), SHAPES, "allocate", 0, options=["--heap"])
    assert "heap samples are incomplete" not in recorded.stderr
    naps = below(folded("-wait", path).through("clock_nanosleep"), "allocate")
    assert {nap[:3] for nap in naps} == {("nap", "time.sleep", "clock_nanosleep")}
    report = pprof("-top", "-lines", "-alloc_space", "-unit=MB", path).stdout
    assert top_rows(report)[f"keep {SHAPES}:{line_of('keep')}"][0] == "30MB"


@pytest.mark.alone
def test_numpys_arrays_are_charged_to_the_line(path):
    if run(python("3.11"), "-c", "import numpy", status=None).returncode:
        unavailable("NumPy")
    record(path, python("3.11"), SHAPES, "numeric", 0, options=["--heap"])
    stacks = folded("-alloc_space", path).ending_in("numeric", "matrix", "ones")
    assert stacks.total() == pytest.approx(64 << 20, rel=0.02)


def test_a_stack_deeper_than_the_copy_keeps_its_python_frames(perf_events, path):
    stacks = record(path, python("3.11"), SHAPES, "deep", 0.2).stacks.through("spin")
    assert {stack.count("deep") for stack in stacks} == {401}


@pytest.mark.alone
@pytest.mark.parametrize("option", ["perf", "perf_jit"])
def test_trampolines_add_no_frames(perf_events, option, path):
    command = python("3.13"), "-X", option, SHAPES, "split", 0.5
    stacks = record(path, *command).stacks
    for pid in (row["pid"] for row in read_json("processes", path)):
        pathlib.Path("/tmp", f"perf-{pid}.map" if option == "perf" else f"jit-{pid}.dump").unlink()
    named = check_split(stacks)
    assert named.whole.total() > 0.9 * named.total()


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_embedded(perf_events, build, linking, path):
    flags = ["-I/usr/include/python3.11"]
    if linking == "static":
        library = f"/usr/lib/python3.11/config-3.11-{PROCESSOR}-linux-gnu/libpython3.11.a"
        flags += ["-no-pie", library, "-lm", "-lz", "-lexpat", "-Wl,-E"]
    program = build("python/host.c", *flags, *["-lpython3.11"] * (linking == "shared"))
    stacks = record(path, program, SHAPES, "split", 0.4).stacks.through("heavy")
    assert stacks.ms > 50 and stacks.through("run_embedded") == stacks
    assert not [stack for stack in stacks if "_PyEval_EvalFrameDefault" in stack]


@pytest.mark.alone
def test_attaching_and_stacks_as_an_ordinary_user(perf_events, moved_dwell, workspace, spawn):
    script = shutil.copy(SHAPES, workspace)
    server = spawn(python("3.11"), script, "serve", 0, **as_nobody())
    assert server.stdout.readline() == "ready\n"
    path = workspace / "recording.dwell"
    run(moved_dwell, "record", "-o", path, "--duration=700ms", "-p", server.pid, **as_nobody())
    check_split(folded(path))
    threads = run(moved_dwell, "stacks", "--json", "-p", server.pid, **as_nobody()).stdout
    main, worker = (json.loads(line)["frames"] for line in threads.splitlines())
    assert main[main.index("serve") + 1] == "<module>" and "read" in " ".join(main)
    assert "split" in worker or MARK in worker
    assert "_PyEval_EvalFrameDefault" not in main


def test_an_unknown_version_keeps_its_native_stacks(path):
    recorded = record(path, python("3.10"), SHAPES, "split", 0.2)
    assert "Python 3.10 shows only its C functions" in recorded.stderr
    assert recorded.stacks.through("_PyEval_EvalFrameDefault").whole.ms > 100
    assert not recorded.stacks.through("split")


@pytest.mark.alone
def test_a_web_server_under_load_agrees_with_py_spy(perf_events, spawn, path, tmp_path):
    spy = shutil.which(PYTHONS / "py-spy/bin/py-spy") or unavailable("py-spy")
    server = spawn(python("3.12"), PROGRAMS / "python/server.py")
    load = spawn(
        tool("wrk"), "-t1", "-c1", "-d60s", f"http://127.0.0.1:{int(server.stdout.readline())}"
    )
    theirs = tmp_path / "spy.folded"
    peer = spawn(spy, "record", "-fraw", "--gil", "-r600", "-d4", "-o", theirs, "-p", server.pid)
    run(DWELL, "record", "-o", path, "--duration=4s", "-p", server.pid)
    assert peer.wait() == 0
    load.send_signal(signal.SIGINT)
    assert "Non-2xx" not in load.communicate()[0]

    def shares(stacks):
        """Of the functions that make the page, each by its plain name."""
        sums = collections.Counter()
        for stack, value in stacks.items():
            names = [frame.split(" (")[0].split(".")[-1] for frame in stack]
            if "render" in names:
                own = [
                    name for name in names if name in ("render", "encode") or "_iterencode" in name
                ]
                sums[own[-1]] += value
        return {name: 100 * value / sums.total() for name, value in sums.items()}

    stacks = folded(path)
    assert (
        stacks.through("Handler.do_GET")
        .through("deflate")
        .through("ThreadingMixIn.process_request_thread")
    )
    ours, reference = shares(stacks), shares(Stacks.parse(theirs.read_text()))
    for name in ("_iterencode_dict", "_iterencode_list", "render"):  # of some 1,500 samples
        assert ours[name] == pytest.approx(reference[name], abs=12)


@each_version
def test_the_layouts_are_those_of_pythons_headers(version):
    include = run(python(version), "-c", "import sysconfig as s; print(s.get_path('include'))")
    folder, old, inline = include.stdout.strip(), version == "3.11", version < "3.13"
    frame, code = "_PyInterpreterFrame", "PyCodeObject"
    fields = {
        "thread_native_id": "PyThreadState, native_thread_id",
        "thread_frame": f"PyThreadState, {'cframe' if inline else 'current_frame'}",
        "frame_previous": f"{frame}, previous",
        "code_first_line": f"{code}, co_firstlineno",
        "code_first_traceable": f"{code}, _co_firsttraceable",
        "code_instructions": f"{code}, co_code_adaptive",
        **(
            {"runtime_gil": "_PyRuntimeState, ceval.gil"}
            if old
            else {"frame_owner": f"{frame}, owner"}
        ),
        **({"interpreter_threads": "PyInterpreterState, threads.head"} if inline else {}),
    }
    table = (PROGRAMS.parents[1] / "src/symbols/python_image.c").read_text()
    row = dict(
        re.findall(r"\.(\w+) = (\d+)", table.split(".layout = {")[1 + VERSIONS.index(version)])
    )
    headers = ["runtime", "interp", "interpframe" if version >= "3.14" else "frame"]
    source = "#include <Python.h>\n" + "".join(f"#include <pycore_{h}.h>\n" for h in headers)
    for name, field in fields.items():
        source += f'_Static_assert(offsetof({field}) == {row[name]}, "{name}");\n'
    includes = (f"-I{folder}{more}" for more in ("", "/internal", "/internal/mimalloc"))
    run("gcc", "-DPy_BUILD_CORE", *includes, "-fsyntax-only", "-xc", "-", input=source)
