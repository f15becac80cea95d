"""The page sums a range from what it kept of the first reading. Reports read the file for it."""

import json
import random

import pytest

from support import ROOT
from test_web import get, serve, text_top

__all__ = ["serve"]  # a fixture


@pytest.mark.parametrize("name", ["outlined", "waits", "goroutines", "processes"])
def test_every_type_of_any_range_is_as_in_a_report(serve, name):
    source = ROOT / f"tests/released/format-1/{name}.dwell"
    url = serve(source)
    summary = json.loads(get(url, "/internal/summary")[2])
    choices = random.Random(1)
    for kind in summary["sampled_types"] * 2:
        start, end = sorted(choices.sample(range(1, summary["duration_ns"]), 2))
        answer = json.loads(
            get(url, f"/internal/top?rows=9999&sample_index={kind}&from={start}&to={end}")[2]
        )
        rows = {
            row["name"]
            .split(" (inline)")[0]
            .split(" (partial-")[0]: (row["flat"][0], row["cum"][0])
            for row in answer["rows"]
        }
        options = f"-sample_index={kind}", f"-from={start}ns", f"-to={end}ns"
        assert rows == text_top(*options, source), options
