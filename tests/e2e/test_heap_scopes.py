"""Heap figures where a call passes the global scope by, or goes through it twice."""

import os
import re

import pytest

from support import folded, library, record, run, tool

KINDS = ["-inuse_space", "-inuse_objects", "-alloc_objects", "-alloc_space"]
SHARED = ("-shared", "-fPIC")


def valgrind_totals(*command):
    report = run(
        tool("valgrind"), "--run-libc-freeres=no", "--run-cxx-freeres=no", *command
    ).stderr.replace(",", "")
    found = re.search(
        r"in use at exit: (\d+) bytes in (\d+) blocks\n.*usage: (\d+) allocs \d+ frees (\d+) bytes",
        report,
    )
    return [int(each) for each in found.groups()]


def record_heap(workspace, *command, heap="--heap=1", **options):
    return record(workspace / "heap.dwell", *command, options=[heap, "--cpu=off"], **options)


def held_by(recorded):
    stacks = folded("-inuse_space", recorded.path)
    return [stacks.through(f).total() for f in ("plugin_starts", "plugin_keeps", "host_lends")]


@pytest.mark.parametrize("binding", ["now", "lazy"])
def test_a_deeply_bound_plugin(workspace, build, binding):
    command = build("scoped_host.c"), build("scoped_plugin.cpp", *SHARED), binding
    recorded = record_heap(workspace, *command)
    assert held_by(recorded) == [300, 15000, 0]
    # The loader's own blocks differ in size, with the libraries that each tool preloads.
    assert folded("-inuse_objects", recorded.path).total() == valgrind_totals(*command)[1]


def test_a_plugin_with_a_libc_of_its_own(workspace, build):
    command = build("scoped_host.c"), build("scoped_plugin.cpp", *SHARED), "namespace"
    assert held_by(record_heap(workspace, *command)) == [300, 15000, 0]


@pytest.mark.parametrize("allocator", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_a_deeply_bound_plugin_keeps_its_allocator(workspace, build, allocator):
    command = build("scoped_host.c"), build("scoped_plugin.cpp", *SHARED), "now"
    environment = {**os.environ, "LD_PRELOAD": str(library(allocator)), "KEEP_APART": "1"}
    recorded = record_heap(workspace, *command, env=environment)
    assert recorded.stdout == run(*command, env=environment).stdout
    assert held_by(recorded) == [300, 15000, 0]


@pytest.fixture
def with_layered(build):
    return "-Wl,--no-as-needed", build("layered_allocator.c", *SHARED, "-fno-builtin")


@pytest.fixture
def layered(build, with_layered):
    return build("steady_blocks.c", *with_layered)


@pytest.mark.parametrize("binding", ["now", "lazy"])
def test_a_deeply_bound_plugin_that_brings_an_allocator(workspace, build, with_layered, binding):
    command = build("scoped_host.c"), build("scoped_plugin.cpp", *SHARED, *with_layered), binding
    recorded = record_heap(workspace, *command, env={**os.environ, "KEEP_APART": "1"})
    assert held_by(recorded) == [300, 15000, 0]


def test_an_allocator_that_calls_itself_equals_valgrind(workspace, layered):
    path = record_heap(workspace, layered).path
    totals = [folded(kind, path).total() for kind in KINDS]
    assert totals == valgrind_totals(layered) == [500, 1, 3001, 6000500]


def test_an_allocator_that_calls_itself_is_sampled_fairly(workspace, layered):
    path = record_heap(workspace, layered, heap="--heap=4k").path
    assert folded("-alloc_space", path).total() == pytest.approx(6000500, rel=0.15)


def test_what_go_allocates_through_c(workspace, build):
    recorded = record_heap(workspace, build("gocgoheap"))
    assert "warning" not in recorded.stderr
    stacks = folded("-inuse_space", recorded.path).through("keep_in_c")
    assert stacks.through("main.keepFromGo").through("main.main").total() == 10000
