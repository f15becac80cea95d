"""The cache of decompressed debug information, and large DWARF that is read a unit at a time."""

import os
import shutil

import pytest

from support import DWELL, NOBODY, folded, run, tool, unavailable

LIMIT = 256 << 20
SMALL_UNIT = """#include <stdlib.h>
static inline void *inlined_by_clang(void) { return malloc(2000); }
void *volatile second;
void in_small_unit(void) { second = inlined_by_clang(); }
"""
LARGE_UNIT = """#include <stdlib.h>
static inline void *inlined_by_gcc(void) { return malloc(1000); }
void *volatile first;
void in_small_unit(void);
int main(void) { first = inlined_by_gcc(); in_small_unit(); return 0; }
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """It has over a megabyte of DWARF, and clang's unit is missing from .debug_aranges."""
    folder = tmp_path_factory.mktemp("large")
    constants = ", ".join(f"CONSTANT_{number}" for number in range(150_000))
    (folder / "large.c").write_text(f"{LARGE_UNIT}enum {{ {constants} }} many;\n")
    (folder / "small.c").write_text(SMALL_UNIT)
    run(tool("clang"), "-O2", "-g", "-c", "small.c", cwd=folder)
    run(tool("gcc"), "-O2", "-g", "-gz=zlib", "-o", "large", "large.c", "small.o", cwd=folder)
    return folder / "large"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "dwell/symbols"


@pytest.fixture
def check_names(program, path):
    def record_and_check():
        said = run(DWELL, "record", "--heap=1", "--cpu=off", "--waits=off", "-o", path, program)
        stacks = folded("-alloc_space", path)
        assert "warning" not in said.stderr
        assert stacks.through("inlined_by_gcc").total() == 1000
        assert stacks.through("inlined_by_clang").total() == 2000

    return record_and_check


def inodes(cache):
    return {entry.name: entry.stat().st_ino for entry in cache.iterdir()}


def test_it_is_private_and_is_used_again(cache, check_names):
    check_names()
    stored = inodes(cache)
    assert stored and not any(each.stat().st_mode & 0o77 for each in [cache, *cache.iterdir()])
    check_names()
    assert inodes(cache) == stored


@pytest.mark.parametrize("damage", ["zeroed", "cut", "deleted"])
def test_damage_changes_no_name(cache, check_names, damage):
    check_names()
    sizes = {entry: entry.stat().st_size for entry in cache.iterdir()}
    for entry, size in sizes.items():
        entry.write_bytes(bytes(size) if damage == "zeroed" else entry.read_bytes()[: size // 2])
    if damage == "deleted":
        shutil.rmtree(cache.parent)
    check_names()
    assert {entry: entry.stat().st_size for entry in cache.iterdir()} == sizes


def test_the_oldest_entries_make_room(cache, check_names):
    cache.mkdir(parents=True)
    for age in range(1, 5):
        with (cache / f"old{age}").open("wb") as entry:
            entry.truncate(LIMIT // 4)
        os.utime(entry.name, (0, 100 - age))
    check_names()
    assert sorted(entry.name for entry in cache.glob("old*")) == ["old1", "old2", "old3"]
    assert sum(entry.stat().st_size for entry in cache.iterdir()) <= LIMIT


def test_another_users_folder_is_left_alone(tmp_path, monkeypatch, check_names):
    if os.geteuid() != 0:
        unavailable("root")
    home = tmp_path / "home"
    home.mkdir()
    os.chown(home, NOBODY, NOBODY)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    check_names()
    assert not list(home.iterdir())
