"""A plugin for pytest that leaves out the tests that left_out.txt names, and those marked alone."""

import pathlib

import pytest

LIST = pathlib.Path(__file__).with_name("left_out.txt")


def names_of(item):
    """With and without its parameters."""
    return {f"{item.path.name}::{name}" for name in (item.name, item.originalname)}


def pytest_collection_modifyitems(config, items):
    listed = {line for line in LIST.read_text().splitlines() if line and not line.startswith("#")}
    if stale := listed.difference(*map(names_of, items)):
        raise pytest.UsageError(f"{LIST} names tests that are gone: {', '.join(sorted(stale))}")
    left_out = {
        item for item in items if names_of(item) & listed or item.get_closest_marker("alone")
    }
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]
