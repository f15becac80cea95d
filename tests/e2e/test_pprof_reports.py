"""Listings, pictures and the shell."""

import os
import pty
import re
import xml.etree.ElementTree as xml

import pytest

import support
from profile_maker import make_profile
from support import DWELL, PROCESSOR, pprof, run, tool, top_rows

HOSTILE = 'a"]; x -> y [label="\\<b>&amp;</text><script>\x1b[2J\n\udcff'
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def recording(build, public_folder):
    return support.record(public_folder / "split.dwell", build("split.c")).path


def test_list_is_as_the_references(recording, reference_pprof, tmp_path):
    pprof("-proto", "-output", tmp_path / "cpu", recording)
    listing = pprof("-list=_part", recording).stdout
    assert listing == run(reference_pprof, "-list=_part", tmp_path / "cpu").stdout
    assert re.search(r"\d+ms +\d+:    BURN\(3 \* part\);", listing)


def test_list_finds_moved_sources_and_keeps_them_text(saved, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/source.c").write_bytes(b"\r\n" * 10 + b"\thot(\x1b);\r\n")
    path = saved(make_profile(("f", 4)))
    assert "could not find file source.c" in pprof("-list=f", path, cwd="/").stdout
    listing = pprof("-list=f", "-source_path", f"/nowhere:{tmp_path}/src", path).stdout
    assert listing.endswith("         4          4     11:\thot(\\x1b);\n")
    assert "no matches" in pprof("-list=g", path, status=1).stderr


SYNTAXES = {"x86_64": [([], "%rsp"), (["-intel_syntax"], "rsp,")], "aarch64": [([], "sp,")]}
CALL = {"x86_64": "call", "aarch64": r"\bbl\b"}[PROCESSOR]


@pytest.mark.parametrize("syntax, operand", SYNTAXES[PROCESSOR])
def test_disasm_has_objdumps_instructions_and_tops_figures(recording, build, syntax, operand):
    listing = pprof("-disasm=three_parts", "-unit=ms", *syntax, recording).stdout
    rows = re.findall(r"(?m)^ *(\S+) +\S+ +([0-9a-f]+): ", listing)
    objdump = run(
        tool("objdump"), "--disassemble=three_parts", "--no-show-raw-insn", build("split.c")
    ).stdout
    assert [address for _, address in rows] == re.findall(r"(?m)^ +([0-9a-f]+):", objdump)
    flat, cum = top_rows(pprof("-top", "-noinlines", "-unit=ms", recording).stdout)["three_parts"]
    assert re.search(rf"{flat} +{cum} \(flat, cum\)", listing) and operand in listing
    assert f"{sum(int(cost[:-2]) for cost, _ in rows if cost != '.')}ms" == flat


def test_disasm_names_the_functions_that_are_called(recording, build):
    listing = pprof("-disasm=^main$", recording).stdout
    objdump = run(tool("objdump"), "--disassemble=main", build("split.c")).stdout
    called = re.findall(rf"{CALL}\s.*<(.*)>", objdump)
    assert "three_parts" in called and "puts@plt" in called
    assert re.findall(rf"{CALL}.*<(.*)>", listing) == called


def test_valgrind_reads_the_callgrind_report(saved):
    path = saved(pprof("-callgrind", saved(make_profile(("main;a", 7), ("main;b", 3)))).stdout)
    report = run(tool("callgrind_annotate"), "--auto=no", path).stdout
    assert re.search(r"(?m)^ *7 .*source.c:a", report) and re.search(
        r"(?m)^ *3 .*source.c:b", report
    )


@pytest.mark.parametrize(
    "report, start", [("-png", b"\x89PNG"), ("-pdf", b"%PDF"), ("-gif", b"GIF8")]
)
def test_graphviz_formats(recording, report, start):
    tool("dot")
    assert pprof(report, recording, text=False).stdout.startswith(start)
    assert "needs Graphviz" in pprof(report, recording, status=1, env={"PATH": ""}).stderr


@pytest.mark.parametrize("report", ["-svg", "-flame"])
def test_names_and_labels_cannot_break_a_picture(saved, report):
    tool("dot")
    name = HOSTILE.replace(";", ",")
    path = saved(
        make_profile(
            (f"main;{name}", 5, {HOSTILE: HOSTILE}), ("main;" + "w" * 40000, 5), comments=[HOSTILE]
        )
    )
    picture = xml.fromstring(pprof(report, path).stdout)
    assert not list(picture.iter(f"{SVG}script"))
    assert any(r'[label="\<b>&amp;</text><script>\x1b[2J' in text for text in picture.itertext())


@pytest.mark.parametrize(
    "report",
    [
        "-top",
        "-tree",
        "-traces",
        "-tags",
        "-raw",
        "-comments",
        "-folded",
        "-callgrind",
        "-dot",
        "-list=.",
    ],
)
def test_names_and_labels_cannot_drive_a_terminal(saved, report):
    path = saved(make_profile((HOSTILE, 5, {HOSTILE: HOSTILE}), comments=[HOSTILE]))
    output = pprof(report, path).stdout
    assert "\x1b" not in output and r"\x1b[2J" in output


def test_a_flame_graphs_widths_are_the_costs(saved):
    def boxes(*arguments):
        groups = xml.fromstring(pprof("-flame", *arguments).stdout).find(f"{SVG}g")
        return {group[0].text: group[1].attrib for group in groups}

    plain = boxes(saved("main;a 30\nmain;b 10\n"))
    a, b, main = plain["a (30, 75.00%)"], plain["b (10, 25.00%)"], plain["main (40, 100%)"]
    assert float(a["width"]) == pytest.approx(3 * float(b["width"]), rel=0.01)
    assert a["x"] == main["x"] and a["y"] == b["y"] and int(a["y"]) < int(main["y"])
    change = boxes("-diff_base", saved("a 10\nb 10\n"), saved("a 15\nb 5\n"))
    assert change["a (5, 25.00%)"]["fill"] == "rgb(240,120,120)"
    assert change["b (-5, 25.00%)"]["fill"] == "rgb(120,120,240)"


@pytest.fixture
def service(saved):
    return saved(
        make_profile(
            *((f"main;serve;step{i}", [1, 10 + i], {"user": "xy"[i % 2]}) for i in range(14)),
            types=["calls/count", "time/ms"],
        )
    )


@pytest.mark.parametrize(
    "commands, options",
    [
        ("top", "-top -nodecount=10"),
        ("top3 -cum", "-top -nodecount=3 -cum"),
        ("top 4 step1 step2 -step12", "-top -nodecount=4 -focus=step1|step2 -ignore=step12"),
        ("focus = step1\ncalls\nlines\ntree", "-tree -focus=step1 -sample_index=calls -lines"),
        ("hide=serve\n:\nsort=cum\nmean_time\npeek main", "-peek=main -cum -mean"),
        ("tags y", "-tags -tagfocus=y"),
        (
            "nonsense\nfocus=(\nsample_index=9\nlist\nnodecount\ntop1\nquit\ntop",
            "-top -nodecount=1",
        ),
    ],
)
def test_the_shell_gives_what_the_command_line_does(service, commands, options):
    session = pprof(service, input=commands).stdout.split("for options)\n")[1]
    assert session == pprof("-compact_labels", *options.split(), service).stdout


def test_the_shell_writes_files_and_helps(service, tmp_path):
    output = pprof(
        service, input="top > rows\nflame\nfocus=x\no\nhelp\nhelp hide", cwd=tmp_path
    ).stdout
    assert "step13" in (tmp_path / "rows").read_text() and (tmp_path / "profile001.svg").exists()
    assert re.search(r"focus += x\n(.*\n)*  disasm(.*\n)*hide: ", output)


def test_completion_and_history_on_a_terminal(service, spawn):
    keyboard, terminal = pty.openpty()
    shell = spawn(
        DWELL,
        "pprof",
        service,
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        env={**os.environ, "TERM": "xterm"},
    )
    os.close(terminal)

    def type_and_read(keys):
        os.write(keyboard, keys)
        screen = b""
        while b"\n(pprof) " not in screen:
            screen += os.read(keyboard, 4096)
        return screen

    type_and_read(b"")
    assert b"| serve\r\n" in type_and_read(b"pee\tser\t\n")
    assert b"| serve\r\n" in type_and_read(b"\x1b[A\n")
    os.write(keyboard, b"quit\n")
    assert shell.wait() == 0
    os.close(keyboard)
