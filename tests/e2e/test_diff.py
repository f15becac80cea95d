"""`dwell diff`: its verdicts on profiles whose truth is known, and on real runs."""

import json
import math
import random

import pytest

from support import DWELL, LINKED, SANITIZED, run

BASE = {f"main;work;f{number}": 1000 * number for number in range(1, 11)}


@pytest.fixture
def write(tmp_path):
    def write_folded(stacks):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.folded"
        path.write_text("".join(f"{stack} {count}\n" for stack, count in stacks.items() if count))
        return path

    return write_folded


def diff(*arguments, status=0, dwell=SANITIZED):
    lines = run(dwell, "diff", "--json", *arguments, status=status).stdout.splitlines()
    return list(map(json.loads, lines))


def changed(*arguments, **options):
    rows = diff(*arguments, **options)
    return {row["function"]: row["verdict"] for row in rows if row["verdict"] != "same"}


def test_a_change_has_an_interval_and_a_verdict(write):
    after = write({**BASE, "main;work;f5": 6500, "main;work;f9": 7000, "main;work;f1": 1030})
    rows = {row["function"]: row for row in diff(write(BASE), after)}
    assert changed(write(BASE), after) == {"f5": "more", "f9": "less"} and len(rows) == 10
    row = rows["f5"]
    assert (row["before"], row["after"]) == (5000, 6500)
    assert 750 < row["low"] < 1500 < row["high"] < 2250
    assert rows["f1"]["low"] < 0 < rows["f1"]["high"]


def test_a_slower_machine_is_no_regression_and_hides_none(write):
    slower = {stack: count * 3 // 2 for stack, count in BASE.items()}
    assert changed(write(BASE), write(slower)) == {}
    assert "1.500x as long" in run(SANITIZED, "diff", write(BASE), write(slower)).stdout
    assert changed(write(BASE), write({**slower, "main;work;f5": 9000})) == {"f5": "more"}


def test_lost_samples_are_no_change(write):
    lossy = {**{stack: count * 4 // 5 for stack, count in BASE.items()}, "[lost]": 11000}
    assert changed("--absolute", write(BASE), write(lossy)) == {}


def test_absolute_blames_nothing_on_the_machine(write):
    slower = write({stack: count * 3 // 2 for stack, count in BASE.items()})
    found = changed("--absolute", write(BASE), slower)
    assert all(found[f"f{n}"] == "more" for n in range(2, 11))  # f1 grew by under 1% of the total


def test_a_function_that_has_most_of_the_time_is_not_taken_for_the_machine(write):
    before = {"main;large": 80000, "main;a": 3000, "main;b": 2000}
    assert changed(write(before), write({**before, "main;large": 100000})) == {"large": "more"}


MOVES = {
    "renamed": ({"main;p;old": 5000}, {"main;p;new": 5000}),
    "renamed with its caller": ({"main;a;b": 5000}, {"main;c;d": 5000}),
    "inlined": ({"main;p": 2000, "main;p;g": 5000}, {"main;p": 7000}),
    "outlined": ({"main;p": 7000}, {"main;p": 2000, "main;p;g": 5000}),
    "inlined in two": (
        {"main;p": 900, "main;q": 900, "main;p;g": 3000, "main;q;g": 3000},
        {"main;p": 3900, "main;q": 3900},
    ),
    "inlined in one of two": (
        {"main;p": 900, "main;p;g": 3000, "main;q;g": 3000},
        {"main;p": 3900, "main;q;g": 3000},
    ),
}


@pytest.mark.parametrize("move", MOVES)
def test_cost_that_only_moved_is_no_regression(write, move):
    sides = (write({**BASE, **side}) for side in MOVES[move])
    assert "more" not in changed("--fail-above=1%", *sides).values()


def test_new_code_and_a_renamed_function_that_got_slower_are_found(write):
    assert changed(write(BASE), write({**BASE, "main;work;new": 3000})) == {"new": "more"}
    rows = diff(write({**BASE, "main;old": 5000}), write({**BASE, "main;new": 7000}))
    assert [rows[0][key] for key in ("function", "includes", "before", "verdict")] == [
        "new",
        "old",
        5000,
        "more",
    ]


def test_runs_that_disagree_widen_the_interval(write, tmp_path):
    def runs(*counts):
        return [write({**BASE, "main;work;f5": count}) for count in counts]

    assert changed(*runs(5000, 5050, 4950), "vs", *runs(6500, 6450, 6550)) == {"f5": "more"}
    assert changed(*runs(5000, 7000, 3000), "vs", *runs(6500, 4500, 8500)) == {}
    before, after = runs(5000, 5100), runs(6500, 6700)
    (tmp_path / "after").mkdir()
    for number, path in enumerate(after):
        (tmp_path / f"after/{number}").write_bytes(path.read_bytes())
    assert diff(",".join(map(str, before)), tmp_path / "after") == diff(*before, "vs", *after)


def test_thousands_of_functions_raise_few_false_alarms(write):
    chance = random.Random(22)
    means = {f"main;f{number}": 20000 / number for number in range(1, 2001)}

    def sampled():
        speed = chance.uniform(0.7, 1.4)
        return write(
            {
                stack: max(round(chance.gauss(mean * speed, math.sqrt(mean * speed))), 0)
                for stack, mean in means.items()
            }
        )

    assert sum(bool(changed(sampled(), sampled(), dwell=DWELL)) for _ in range(40)) <= 2


def test_fail_above(write):
    before, after = write(BASE), write({**BASE, "main;work;f5": 6500})
    assert [
        row["function"]
        for row in diff("--fail-above", "10%", before, after, status=4)
        if row["fails"]
    ] == ["f5"]
    assert "Passed" in run(SANITIZED, "diff", "--fail-above=25%", before, after).stdout
    assert "FAILED" in run(SANITIZED, "diff", "--fail-above=10%", before, after, status=4).stdout


def test_what_is_negligible_fails_nothing(tmp_path):
    files = [tmp_path / name for name in ("before", "after")]
    for file, size in zip(files, (100, 1000)):
        run(
            DWELL, "record", "--heap=1", "-o", file, "perl", "-e", f"$a = 1 x 5e7; $b = 1 x {size}0"
        )
    assert "more" in changed("--alloc_space", "--fail-above=0%", *files).values()


def test_names_stay_text_in_markdown_and_a_terminal(write):
    after = write({**BASE, "main;a|<b>*c*@user\x1b[1m": 3000})
    assert (
        r"| a\|\<b\>\*c\*\@&#8203;user"
        in run(SANITIZED, "diff", "--markdown", write(BASE), after).stdout
    )
    assert "\x1b" not in run(SANITIZED, "diff", write(BASE), after).stdout


def test_refusals(write, tmp_path, path):
    one = write(BASE)
    for arguments, words in (
        ([one], "BEFORE and AFTER"),
        ([one, one, one], " vs "),
        (["--fail-above=0.1", one, one], "such as 10%"),
        (["-o", one, one, write(BASE)], one.name),
    ):
        assert words in run(SANITIZED, "diff", *arguments, status=2).stderr
    assert "missing" in run(SANITIZED, "diff", one, tmp_path / "missing", status=1).stderr
    run(DWELL, "record", "--cpu=off", "--waits=off", "-o", path, "true")
    assert "nothing can be compared" in run(SANITIZED, "diff", path, path, status=1).stderr


def test_the_requests_and_the_heap_of_real_runs(build, tmp_path):
    files = [tmp_path / name for name in ("before", "after")]
    for file, factor in zip(files, (1, 8)):
        run(DWELL, "record", "--heap=4096", "-o", file, build("regressing.c", *LINKED), factor)
    rows = diff("--alloc_space", "--fail-above=50%", *files, status=4)
    functions = {row["function"]: row for row in rows}
    # The interval is meant to miss the truth in 2% of runs, so its width and middle are checked.
    low, high = functions["cache"]["low"], functions["cache"]["high"]
    deviation = ((1 + 8) * 10000000 * 4096) ** 0.5
    assert 2.2 < (high - low) / 2 / deviation < 2.6
    assert (low + high) / 2 == pytest.approx(7 * 10000000, abs=4.5 * deviation)
    assert functions["cache"]["verdict"] == "more" and not functions["parse"]["fails"]
    medians = {row["request"]: row for row in rows if row.get("percentile") == 50}
    assert medians["slowed"]["fails"] and not medians["steady"]["fails"]
    durations = [
        sorted(
            json.loads(line)["duration_ns"]
            for line in run(DWELL, "requests", "--json", "--name=slowed", file).stdout.splitlines()
        )
        for file in files
    ]
    assert [medians["slowed"][side] for side in ("before", "after")] == [
        each[24] for each in durations
    ]
    assert {row["verdict"] for row in rows if row.get("percentile") == 99} == {"same"}
