"""The check of includes that `./dev lint` runs must itself be able to fail."""

import pytest

from support import ROOT, run

FOLDERS = ["wire", "base", "base/inner", "runtime", "cli"]
CASES = {
    "": {"base/a.c": ["base/a.h", "base/b.h"], "base/inner/c.c": ["base/a.h", "wire/w.h"]},
    "base may not include from cli": {"base/a.c": ["cli/b.h"]},
    "base may not include from base/inner": {"base/a.c": ["base/inner/b.h"]},
    "runtime may not include from base": {"runtime/a.c": ["base/b.h"]},
    "src/base/other/ has no row": {"base/other/a.c": ["base/b.h"]},
    "name b.h by its path": {"base/a.c": ["b.h"]},
    "include cycle: base/a -> base/b -> base/c -> base/a": {
        "base/a.c": ["base/b.h"],
        "base/b.h": ["base/c.h"],
        "base/c.c": ["base/a.h"],
    },
}


@pytest.mark.parametrize("complaint", CASES)
def test_includes(complaint, tmp_path):
    (tmp_path / "table.md").write_text("".join(f"| `src/{each}/` | |\n" for each in FOLDERS))
    for name, headers in CASES[complaint].items():
        source = tmp_path / "src" / name
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text("".join(f'#include "{header}"\n' for header in headers))
    sources = [f"src/{name}" for name in CASES[complaint]]
    check = ["awk", "-f", ROOT / "tests/includes.awk", "table.md", *sources]
    assert complaint in run(*check, status=1 if complaint else 0, cwd=tmp_path).stdout
