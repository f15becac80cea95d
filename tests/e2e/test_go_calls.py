"""Go programs compute the same when traced, and their calls show as in Go's own tracebacks.

Trees are written as in test_call_shapes, with only package main's functions and without its name.
"""

import collections
import pathlib
import re

import pytest

from support import DELVE, DWELL, GO, SANITIZED, check, go_environment, read_json, run, tool
from test_call_shapes import parse_tree

ROOTS = r"^main\.root[A-Za-z]+$"
BUILDS = {
    "default": (),
    "stripped": ("-ldflags=-s -w",),
    "pie": ("-buildmode=pie",),
    "cgo": ("-tags=callback",),
    "unoptimised": ("-gcflags=-N -l",),
}
HIDDEN = re.compile(r"^runtime(\.|/internal/)|^internal/runtime/|-fm$|\.(defer|go)wrap\d+$")

DYNAMIC = """
    rootDynamic
      (*square).area
        leaf
      oblong.area
      circle.area
      (*square).area
        leaf
      measure
        (*square).area
          leaf
      apply
        leaf
      apply
        rootDynamic.func1
          leaf
      adder
      adder.func1
        leaf
      Map[...]
        leaf
        leaf
      (*stack[...]).push
      cleanUp
        leaf
"""
TREES = [
    """
    rootDefers
      openCoded
        empty
        release
        cleanUp
          leaf
      inLoop
        cleanUp
          leaf
        release
        release
      afterwards
    """,
    DYNAMIC,
    # The gap is reflect.Value.Call and reflect.Value.call.
    """
    rootReflect
          cleanUp
            leaf
      afterwards
    """,
    """
    rootPanic
      catcher
        passedBy unwound
          panicker unwound
            cleanUp
              leaf
            recoverer
      afterwards
    """,
    """
    rootSecondPanic
      catcher
        passedBy unwound
          panicsTwice unwound
            panicker unwound
              panicker unwound
                cleanUp
                  leaf
                recoverer
      afterwards
    """,
    """
    rootNil
      load
      catcher
        passedBy unwound
          loadNil unwound
            load unwound
              cleanUp
                leaf
              recoverer
      afterwards
    """,
    "rootJumpTable" + "\n  jumpTable" * 10,
    """
    rootPanickedOutOf unwound
      panicker unwound
        cleanUp
          leaf
        recoverer
    """,
    """
    rootGoexit unwound
      passedBy unwound
        exiter unwound
          cleanUp
            leaf
    """,
    """
    rootSpin
      spin
      afterwards
    """,
]


@pytest.fixture(params=GO)
def version(request):
    return request.param


@pytest.fixture
def program(build, version):
    return build("gocalls", compiler=version)


def trace(path, *command, pattern=ROOTS, depth=20, options=(), dwell=DWELL, **run_options):
    arguments = ("--follow-calls", depth, *options, "-o", path, pattern, "--", *command)
    return run(dwell, "trace", *arguments, **run_options)


def follow(path, *command, **options):
    """The calls of a command, which must print what it prints untraced."""
    assert trace(path, *command, **options).stdout == run(*command).stdout
    return read_json("calls", path)


def own_tree(calls):
    return [
        (call["depth"], call["function"].removeprefix("main."), call["end"])
        for call in calls
        if call["function"].startswith("main.")
    ]


def counts(path):
    assert check(path, dwell=DWELL).items() >= {"lost": 0, "complete": True}.items()
    rows = read_json("calls", "--summary", path, dwell=DWELL)
    assert not [row["function"] for row in rows if HIDDEN.search(row["function"])]
    return {row["function"]: row["count"] for row in rows}


@pytest.mark.parametrize("kind", BUILDS)
def test_each_kind_of_call_and_of_end(build, version, kind, path):
    calls = follow(path, build("gocalls", *BUILDS[kind], compiler=version), "trees")
    tree, expected = own_tree(calls), [call for text in TREES for call in parse_tree(text)]
    assert tree[: len(expected)] == expected
    assert counts(path)["reflect.Value.Call"] == 1
    if kind != "cgo":
        assert len(tree) == len(expected)
        return
    root, *_, called_back, first, second, third, last = tree[len(expected) :]
    assert (root, last) == ((1, "rootCallback", "return"), (2, "afterwards", "return"))
    assert called_back[1:] == ("calledBack", "return")
    assert [first, second, third] == [(called_back[0] + n, "grow", "return") for n in (1, 2, 3)]


@pytest.mark.parametrize("depth", [1, 2, 4])
def test_the_depth_holds(program, path, depth):
    calls = follow(path, program, "trees", depth=depth, dwell=SANITIZED)
    assert max(call["depth"] for call in calls) == depth
    assert own_tree(calls) == [
        call for text in TREES for call in parse_tree(text) if call[0] <= depth
    ]


def test_patterns_and_exclusion(program, path):
    for pattern in (r"^main\.Map$", r"^main\.Map\[\.\.\.\]$"):
        tree = own_tree(follow(path, program, "dynamic", pattern=pattern))
        assert tree == parse_tree("Map[...]\n  leaf\n  leaf")
    tree = own_tree(follow(path, program, "dynamic", options=[r"--exclude=area$|^main\.measure$"]))
    assert tree[:5] == parse_tree("rootDynamic\n  leaf\n  leaf\n  leaf\n  apply")
    refused = trace(path, program, "dynamic", pattern=r"^main\.rootDinamic$", status=125)
    assert "did you mean main.rootDynamic" in refused.stderr and refused.stdout == ""


def test_each_goroutine_has_its_own_id_and_depth(program, path):
    printed = trace(path, program, "goroutines", depth=3).stdout.splitlines()[:-1]
    by_goroutine = collections.defaultdict(list)
    for call in read_json("calls", path):
        by_goroutine[call["goroutine"]].append(call)
    assert len(printed) == 8
    assert {f"{number} {calls[0]['tid']}" for number, calls in by_goroutine.items()} == {*printed}
    pause = [(2, "main.pause"), (3, "time.Sleep"), (3, "main.empty")]
    for calls in by_goroutine.values():
        outline = [(call["depth"], call["function"]) for call in calls]
        assert outline == [(1, "main.rootWorker"), *pause * 5]
        assert {call["end"] for call in calls} == {"return"}


def test_goroutines_started_inside_a_root_are_followed_only_if_asked_for(program, path):
    alone = parse_tree("rootFamily\n  alone\n  afterwards")
    assert own_tree(follow(path, program, "family")) == alone
    family = parse_tree(
        """
        rootFamily
          alone
            child
              alone
                grandchild
                  empty
          afterwards
        """
    )
    calls = follow(path, program, "family", options=["--follow-goroutines"])
    assert own_tree(calls) == family
    assert len({call["goroutine"] for call in calls}) == 3
    calls = follow(path, program, "family", depth=4, options=["--follow-goroutines"])
    assert own_tree(calls) == [call for call in family if call[0] <= 4]


def test_a_function_that_grows_its_stack_is_shown_once(program, path):
    assert own_tree(follow(path, program, "growth", depth=5000)) == [
        (1, "rootGrowth", "return"),
        *[(depth, "grow", "return") for depth in range(2, 2002)],
        (2, "afterwards", "return"),
    ]


def test_tracebacks_from_a_fault_in_a_first_instruction_are_unchanged(program, path):
    def without_addresses(text):
        return re.sub(r"(?<!\+)0x[0-9a-f]+", "", text)

    untraced = without_addresses(run(program, "traceback").stdout)
    assert re.search(r"^main\.load \d+ 0$", untraced, re.MULTILINE)
    assert without_addresses(trace(path, program, "traceback").stdout) == untraced

    last_words = without_addresses(run(program, "crash", status=2).stderr)
    assert last_words in without_addresses(trace(path, program, "crash", status=2).stderr)
    assert own_tree(read_json("calls", path)) == parse_tree(
        "rootCrash open\n  loadNil open\n    load open"
    )


def test_a_program_that_starts_others(program, path):
    calls = follow(path, program, "exec", depth=100)
    assert own_tree(calls) == parse_tree("rootExec\n  check\n  check\n  afterwards")
    assert counts(path)["os/exec.(*Cmd).Start"] == 2


def test_values(program):
    live = run(SANITIZED, "trace", r"^main\.show", "--", program, "values").stderr
    assert re.findall(r" main\.show(.*)", live) == [
        'Scalars(n=3, s="text", ok=true, f=1.5) = 10.5',
        "Widths(tiny=-3, small=65535, huge=18446744073709551615, single=0.25) = -196608",
        "Slice(numbers=[]int len=3 cap=4 {1, 2, 3}) = []int len=2 cap=3 {2, 3}",
        r'String(text="a \"b\"\n") = " \"b\"\n"',
        "Error(err=nil) = nil",
        'Error(err=*errors.errorString("boom")) = *errors.errorString("boom")',
        "Results(n=3) = (3, nil)",
        'Results(n=-1) = (0, *errors.errorString("negative"))',
        'Many(a=1, b=2, c=3, d=4, e=5, f=6, g=7, h=8, i=9, j=10, k="eleven") = 61',
        'Structs(first=1, o={name="tea", at={x=1.5, y=2}, count=-3, wait=1s, ...}, '
        'c={small=4, tiny=5, label="box", corners={...}, ...}) = {x=2, y=5}',
        "Any(value=nil)",
        "Any(value=uint16(300))",
        'Any(value=string("text"))',
        "Any(value=float64(2.5))",
        "Any(value=[]int(len=1))",
        'Any(value=main.order{name="tea", at=..., count=0, wait=0s, ...})',
        "Any(value=main.link{next=nil})",
        "Any(value=*main.link(nil))",
        "Stringer(value=time.Duration(1.5ms))",
        "Stringer(value=syscall.Signal(2))",
        "Duration(d=1h0m3.25s) = -3.60325ms",
    ]


def test_a_wrapper_shows_the_values_of_the_function_that_it_is_named_for(build, version):
    program = build("gowrappers", compiler=version)
    arguments = ("--follow-calls=4", r"--exclude=^main\.(keep|_Cfunc_)", r"^main\.root$")
    live = run(SANITIZED, "trace", *arguments, "--", program).stderr
    # Go 1.19 inlines less, and the functions themselves have every value.
    base, c, n = (6, "0x", 4) if version == "1.19" else "???"
    assert re.findall(r" main\.(?!root)(.*)", re.sub(r"0x\w+", "0x", live)) == [
        "fromC(n=7, scale=1.5, last=-9) = ?",
        "number.add(base=5, n=1) = 6",
        f"number.add(base={base}, n=2) = 8",
        f"(*counter).add(c={c}, n=3) = 10",
        f"later(n={n})",
    ]


@pytest.mark.parametrize("kind", ["default", "stripped"])
def test_callers(build, version, kind, path):
    program = build("gocalls", *BUILDS[kind], compiler=version)
    options = ["--values", "--stack=2"]
    (call,) = follow(path, program, "values", pattern="showScalars", options=options)
    assert [re.sub(r":\d+", "", caller) for caller in call["callers"]] == [
        "main.values (values.go)",
        "main.main (main.go)",
    ]


def test_samples_beside_traced_calls(perf_events, program, path):
    options = ["--trace", ROOTS, "--follow-calls=2"]
    run(DWELL, "record", *options, "-o", path, "--", program, "stress")
    assert counts(path)["main.attempt"] == 64 * 40
    assert "main.descend" in run(SANITIZED, "pprof", "-top", path).stdout


def test_an_unknown_version_is_refused(build, path):
    known = build("gocalls", compiler="1.26").read_bytes()
    unknown = path.with_name("unknown")
    unknown.write_bytes(known.replace(b"go1.26", b"go1.99"))
    unknown.chmod(0o755)
    assert run(unknown, "dynamic").stdout == "finished\n"
    refused = trace(path, unknown, "dynamic", status=125, dwell=SANITIZED)
    assert "1.99" in refused.stderr and refused.stdout == "" and not path.exists()


def test_64_goroutines_under_stress(program, path):
    assert trace(path, program, "stress", depth=1000).stdout == run(program, "stress").stdout
    attempts, depth = 64 * 40, 300
    assert (
        counts(path).items()
        >= {
            "main.rootStress": 64,
            "main.attempt": attempts,
            "main.attempt.func1": attempts,
            "main.descend": attempts * depth,
            # Half of the attempts come back up, and a quarter end in a load from nil.
            "main.load": attempts // 2 * (depth - 1) + attempts // 4,
        }.items()
    )


@pytest.mark.parametrize("package, version", [("encoding/json", "1.19"), ("text/template", "1.26")])
def test_the_standard_librarys_own_tests(package, version, path):
    go, binary = tool(GO[version]), path.with_name("tests")
    run(go, "test", "-c", "-vet=off", "-o", binary, package, env=go_environment())
    folder = pathlib.Path(run(go, "env", "GOROOT").stdout.strip(), "src", package)
    command = (binary, "-test.short", "-test.v", "-test.run=^Test")

    def verdicts(result):
        return sorted(re.findall(r"--- (\w+): (\S+)", result.stdout))

    untraced = verdicts(run(*command, cwd=folder))
    options = {"pattern": r"\.Test", "depth": 1_000_000, "options": ["--follow-goroutines"]}
    assert verdicts(trace(path, *command, **options, cwd=folder)) == untraced
    called = counts(path)
    tests = {name for _, name in untraced if "/" not in name}
    assert len(tests) > 30 and len(called) > 500
    assert {name.rpartition(".")[2] for name in called} >= tests


def test_every_function_that_delve_sees_is_seen(build, path):
    program, depth = build("gocalls", compiler="1.26"), 3
    delve = run(
        *(tool(DELVE), "trace", "--exec", program, "--follow-calls", depth),
        *("main.rootDynamic", "--", "dynamic"),
        env={"XDG_CONFIG_HOME": str(path.parent), "HOME": str(path.parent)},
    )

    def plain(name):
        """Delve shows wrappers, which differ from their methods only in these marks."""
        return re.sub(r"\[.*\]|[(*)]|-fm$", "", name)

    entries = re.findall(r" > goroutine\(1\):frame\((\d+)\) (main\.\S*?[\w\]])\(", delve.stderr)
    theirs = {plain(name) for frame, name in entries if int(frame) <= depth}
    ours = {plain(call["function"]) for call in follow(path, program, "dynamic", depth=depth)}
    # This wrapper of an embedded type's method only jumps to it.
    assert len(theirs) > 10 and theirs - ours <= {"main.framed.area"}
