"""Stacks through code whose unwind tables are missing, or need what the kernel does not copy."""

import pytest

from bench.survey_programs import WORKLOADS
from support import about, run, tool

NO_TABLES = ("-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("level", ["-O0", "-O2"], ids=["frame pointers", "none"])
def test_code_built_without_tables(build, record, compiler, level):
    stacks = record(build("split.c", level, *NO_TABLES, compiler=compiler), 25).stacks
    assert stacks.whole.without_kernel.ending_in("main", "three_parts").ms == about(750)
    assert stacks.whole.without_kernel.ending_in("main", "one_part").ms == about(250, share=0.3)
    assert stacks.whole.ms > 0.99 * stacks.ms


def test_an_interpreter_whose_tables_were_removed(record, workspace):
    lua = workspace / "lua"
    run(tool("objcopy"), "-R", ".eh_frame", "-R", ".eh_frame_hdr", tool("lua5.4"), lua)
    script = workspace / "compute.lua"
    script.write_text((WORKLOADS / "compute.lua").read_text())
    stacks = record(lua, script).stacks.where(lambda stack: len(stack) > 1)
    # The rest is in opcodes that end in a jump of their own, and lead nowhere else.
    assert stacks.whole.through("lua_pcallk").ms > 0.9 * stacks.ms > 100


@pytest.mark.parametrize("digest", ["sha1", "sha256", "sha512"])
def test_assembly_that_keeps_its_frame_address_in_the_red_zone(record, workspace, digest):
    zeroes = workspace / "zeroes"
    with zeroes.open("wb") as file:
        file.truncate(200 << 20)
    recorded = record(tool("openssl"), "dgst", f"-{digest}", zeroes)
    stacks = recorded.stacks.where(lambda stack: len(stack) > 1)
    assert stacks.whole.ms > 0.98 * stacks.ms
    assert stacks.whole.through("BIO_read").ms > 0.8 * stacks.ms > 20
