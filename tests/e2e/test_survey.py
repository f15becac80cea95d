"""A quick part of `./dev bench survey`: Debian's own programs have whole stacks, as gdb's are."""

import pytest

from attaching import require_permission_to_attach
from bench.gdb_check import Comparison, Verdict
from bench.sampled_stacks import Place
from bench.survey_programs import PROGRAMS
from bench.survey_runs import TARGET, survey_program
from support import tool

QUICK = ("gzip", "bzip2", "git", "g++", "perl", "python3", "lua5.4", "sqlite3")


@pytest.mark.parametrize("name", QUICK)
def test_stacks_are_whole_and_the_same_as_gdbs(name, workspace, moved_dwell, perf_events):
    (program,) = (each for each in PROGRAMS if each.name == name)
    tool(program.executable)
    tool("gdb")
    require_permission_to_attach()
    findings = survey_program(program, moved_dwell, workspace, moments=3)
    assert findings.sample_count >= 200
    assert findings.whole_share >= TARGET, findings.last_frames().most_common(5)
    assert not list(map(str, findings.with_verdict(Verdict.DIFFERENT)))
    assert findings.with_verdict(Verdict.SAME), list(map(str, findings.comparisons))


@pytest.mark.parametrize(
    "by_gdb, gdb_is_whole, by_dwell, truncated, verdict",
    [
        ("abc", True, "abc", False, Verdict.SAME),
        ("abc", True, "axc", False, Verdict.DIFFERENT),
        ("abc", True, "ab", False, Verdict.DIFFERENT),
        ("abc", True, "abcd", False, Verdict.DIFFERENT),
        ("abc", True, "ab", True, Verdict.TRUNCATED),
        ("abc", True, "ax", True, Verdict.DIFFERENT),
        ("ab", False, "abc", False, Verdict.SAME_SO_FAR),
        ("ab", False, "a", False, Verdict.DIFFERENT),
    ],
)
def test_only_equal_whole_stacks_agree(by_gdb, gdb_is_whole, by_dwell, truncated, verdict):
    theirs, ours = (tuple(Place(file, 0) for file in stack) for stack in (by_gdb, by_dwell))
    assert Comparison(theirs, gdb_is_whole, ours, truncated).verdict == verdict
