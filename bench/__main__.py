"""Runs the benchmarks that are named, or all of them, and prints Markdown tables."""

import pathlib
import sys
import tempfile

from bench import attach, calls, continuous, events, go_calls, go_runtime, harm, heap, pprof
from bench import diff, imports, languages, record, requests, survey, waits, web, why

BENCHMARKS = {
    "record": record.run,
    "pprof": pprof.run,
    "waits": waits.run,
    "heap": heap.run,
    "events": events.run,
    "requests": requests.run,
    "why": why.run,
    "diff": diff.run,
    "calls": calls.run,
    "go_calls": go_calls.run,
    "go_runtime": go_runtime.run,
    "languages": languages.run,
    "imports": imports.run,
    "continuous": continuous.run,
    "attach": attach.run,
    "harm": harm.run,
    "web": web.run,
    "survey": survey.run,
}


def main(names: list[str]) -> None:
    unknown = set(names) - set(BENCHMARKS)
    if unknown:
        sys.exit(f"bench: no {', '.join(sorted(unknown))}; there is {', '.join(BENCHMARKS)}")
    for name in names or BENCHMARKS:
        with tempfile.TemporaryDirectory() as scratch:
            BENCHMARKS[name](pathlib.Path(scratch))


main(sys.argv[1:])
