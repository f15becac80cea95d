"""Every call of a function that the pattern matches is shown, wherever it is made."""

import pytest

from support import DWELL, read_json, run

BELOW_OUTER = {
    1: [(1, "outer"), (2, "inner"), (2, "inner")],
    2: [(1, "outer"), (2, "between"), (3, "inner"), (3, "inner")],
    4: [(1, "outer"), (2, "between"), *[(3, "inner"), (4, "leaf")] * 2],
}


def outline(path, pattern, program, depth=1):
    run(DWELL, "trace", "--follow-calls", depth, "-o", path, pattern, "--", program)
    return [(call["depth"], call["function"]) for call in read_json("calls", path)]


@pytest.fixture(params=[(), ("-static",)], ids=["preloaded", "injected"])
def program(build, request):
    return build("nested_roots.c", *request.param)


@pytest.mark.parametrize("depth", BELOW_OUTER)
def test_a_root_below_another_is_shown_and_does_not_restart_the_depth(program, path, depth):
    alone = [(1, "inner"), (2, "leaf")][:depth]
    assert outline(path, "^(outer|inner)$", program, depth) == alone * 3 + BELOW_OUTER[depth] * 2


def test_each_call_of_a_deep_recursion_is_shown(program, path):
    assert outline(path, "^descend$", program) == [(n + 1, "descend") for n in range(70000)]


def test_a_root_that_a_system_library_calls_below_another(path):
    counts = []
    for pattern in ("^malloc$", "^(getpwnam|malloc)$"):
        run(DWELL, "trace", "-o", path, pattern, "--", "/usr/bin/getent", "passwd", "root")
        counts.append(sum(call["function"] == "malloc" for call in read_json("calls", path)))
    assert counts[0] == counts[1] > 0


def test_in_go(build, path):
    serve = "main.(*conn).serve"
    calls = outline(path, r"^main\.(outer|.*\.serve)$", build("go_pasted_names"))
    assert calls == [(1, serve), (1, "main.outer"), (2, serve)]
