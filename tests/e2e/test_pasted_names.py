"""A pattern is first tried as a literal name."""

import pytest

from support import DWELL, folded, pprof, read_json, run


def traced(path, pattern, program, *options):
    run(DWELL, "trace", "-o", path, *options, pattern, "--", program)
    return [call["function"] for call in read_json("calls", path)]


@pytest.mark.parametrize("sign", ["()", "[]", "+", "|"])
@pytest.mark.parametrize("scope", ["", "Grid::"])
def test_an_operator_matches_only_itself(build, path, scope, sign):
    calls = traced(path, f"{scope}operator{sign}", build("operators.cpp"))
    assert calls == [f"Grid::operator{sign}"]


def test_exclude_takes_a_name(build, path):
    calls = traced(path, "Grid::operator.*", build("operators.cpp"), "--exclude=operator()")
    assert calls == ["Grid::operator[]", "Grid::operator+", "Grid::operator|"]


def test_a_go_method(build, path):
    name = "main.(*conn).serve"
    assert traced(path, name, build("go_pasted_names")) == [name, name]


@pytest.mark.parametrize("name", ["net/http.(*conn).serve", "lib.so+0x1a40", "Grid::operator[]"])
def test_a_report_takes_a_name(tmp_path, name):
    stacks = tmp_path / "stacks.folded"
    stacks.write_text(f"main;{name} 3\nmain;{name}1 4\nmain;other 5\n")
    assert folded(f"-focus={name}", stacks) == {("main", name): 3}


def test_an_expression_in_a_report_still_means_what_it_does_to_pprof(tmp_path):
    stacks = tmp_path / "stacks.folded"
    stacks.write_text("Grid::operator() 3\nGrid::operator+ 4\nother 5\n")
    assert sum(folded("-focus=operator()", stacks).values()) == 7
    for mistake in ("(other", "*other", "^(*other)$"):
        result = pprof("-top", f"-focus={mistake}", stacks, status=None)
        assert result.returncode and "bad regular expression" in result.stderr
