"""Debian's programs that the survey runs, each with a second or two of work, and their inputs."""

import json
import math
import pathlib
import random
import shutil
import struct
import subprocess
import wave
from collections.abc import Callable, Iterator
from dataclasses import dataclass

WORKLOADS = pathlib.Path(__file__).resolve().parent / "workloads"


def words(count: int) -> list[str]:
    """As in prose, a few words are common and most are rare."""
    chance = random.Random(1)
    letters = "eeettaaooiinnsshrdlcumwfgypbvk"
    known = ["".join(chance.choices(letters, k=chance.randint(2, 11))) for _ in range(20000)]
    return chance.choices(known, [1 / rank for rank in range(1, len(known) + 1)], k=count)


def lines(count: int) -> Iterator[str]:
    pool = words(8 * count)
    return (" ".join(pool[at : at + 8]) for at in range(0, len(pool), 8))


def write_text(path: pathlib.Path) -> None:
    path.write_text("\n".join(lines(100_000)) + "\n")


def write_json(path: pathlib.Path) -> None:
    rows = [{"id": n, "tags": line.split()} for n, line in enumerate(lines(60_000))]
    path.write_text(json.dumps(rows))


def write_xml(path: pathlib.Path) -> None:
    rows = (f'<row id="{n}"><text>{line}</text></row>\n' for n, line in enumerate(lines(60_000)))
    path.write_text(f"<table>{''.join(rows)}</table>\n")


def write_picture(path: pathlib.Path) -> None:
    width, height, chance = 2000, 1500, random.Random(1)
    shades = (128 + 90 * math.sin(n / 170) + chance.randint(-20, 20) for n in range(6 * width))
    strip = bytes(map(int, shades))
    rows = (strip[3 * chance.randrange(40) + 3 * (y // 2) :][: 3 * width] for y in range(height))
    path.write_bytes(f"P6\n{width} {height}\n255\n".encode() + b"".join(rows))


def write_sound(path: pathlib.Path) -> None:
    rate, chance = 44100, random.Random(1)
    levels = (9000 * math.sin(n * n / 4e6) + chance.gauss(0, 500) for n in range(2 * rate))
    with wave.open(str(path), "wb") as sound:
        sound.setparams((2, 2, rate, 0, "NONE", ""))
        sound.writeframes(struct.pack(f"<{2 * rate}h", *map(int, levels)) * 90)


def write_graph(path: pathlib.Path) -> None:
    chance = random.Random(1)
    edges = (f"{chance.randrange(n)} -> {n}\n" for n in range(1, 480) for _ in range(2))
    path.write_text(f"digraph {{\n{''.join(edges)}}}\n")


def write_repository(path: pathlib.Path) -> None:
    chance, text, commits = random.Random(1), list(lines(4000)), []
    for number in range(800):
        for _ in range(30):
            text[chance.randrange(len(text))] = f"{chance.choice(text)[:40]} {number}"
        body = "\n".join(text)
        commits.append(
            f"commit refs/heads/main\ncommitter A <a@example.org> {number} +0000\ndata 0\n"
            f"M 644 inline text\ndata {len(body)}\n{body}\n"
        )
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", path], check=True)
    stream = "".join(commits).encode()
    subprocess.run(["git", "-C", path, "fast-import", "--quiet"], input=stream, check=True)


Writer = Callable[[pathlib.Path], object]


def repeated(pattern: str, count: int, heading: str = "") -> Writer:
    """Each copy of the pattern has its own number in place of @."""
    copies = (pattern.replace("@", str(number)) + "\n" for number in range(count))
    text = heading + "".join(copies)
    return lambda path: path.write_text(text)


def workload(name: str) -> Writer:
    return lambda path: shutil.copyfile(WORKLOADS / name, path)


C_FUNCTION = """int f@(int *a, int n) { int s = @;
for (int i = 1; i < n; i++) { if (a[i] % 7 > s) s += a[i - 1] * @; else a[i] ^= s; } return s; }"""
CPP_HEADING = "#include <algorithm>\n#include <map>\n#include <string>\n#include <vector>\n"
CPP_FUNCTION = """struct K@ { int n; bool operator<(K@ o) const { return n < o.n; } };
auto f@(std::vector<K@> v) { std::sort(v.begin(), v.end()); std::map<K@, std::string> m;
for (auto k : v) m[k] += std::to_string(k.n); return m; }"""
RUST_FUNCTION = """pub fn f@(v: &[u32]) -> Vec<String> {
v.iter().filter(|n| **n > @).map(|n| format!("{}", n + @)).collect() }"""
GO_FUNCTION = "func f@(a []int) (s int) { for i, n := range a { if n > @ { s += i*n } }; return }"
JS_FUNCTION = "export function f@(list) { return list.filter(n => n > @).map(n => ({n, k: @})); }"
SHELL_FUNCTION = 'f@() { for a in "$1" b; do if [ "$a" = @ ]; then echo "${a%x}" | cat; fi; done; }'
M4_LOOP = "define(`down', `ifelse($1, 0, , `eval($1 * 3) down(decr($1))')')"

INPUTS: dict[str, Writer] = {
    "text": write_text,
    "rows.json": write_json,
    "rows.xml": write_xml,
    "picture.ppm": write_picture,
    "sound.wav": write_sound,
    "graph.dot": write_graph,
    "history.git": write_repository,
    "query.sql": workload("query.sql"),
    "compute.lua": workload("compute.lua"),
    "code.c": repeated(C_FUNCTION, 400),
    "code.cpp": repeated(CPP_FUNCTION, 6, CPP_HEADING),
    "code.rs": repeated(RUST_FUNCTION, 40),
    "code.go": repeated(GO_FUNCTION, 60_000, "package code\n"),
    "code.js": repeated(JS_FUNCTION, 60_000),
    "code.sh": repeated(SHELL_FUNCTION, 80_000),
    "code.m4": repeated("down(1@)", 700, M4_LOOP),
}


@dataclass(frozen=True)
class Program:
    name: str
    arguments: str  # as a shell reads them, with a file of INPUTS among them if it needs one
    path: str = ""  # if its name does not find it

    @property
    def executable(self) -> str:
        return self.path or f"/usr/bin/{self.name}"

    def prepare(self, folder: pathlib.Path) -> list[str]:
        """Makes its input, unless the folder has it, and gives its command."""
        for name in INPUTS.keys() & self.arguments.split():
            if not (folder / name).exists():
                INPUTS[name](folder / name)
        # Not /dev/null, as grep notices that and stops at the first match.
        script = f"exec >output {self.executable} {self.arguments}"
        return ["env", "-i", "PATH=/usr/bin", "LANG=C.UTF-8", f"HOME={folder}", "sh", "-c", script]


def times(count: int, name: str) -> str:
    return " ".join([name] * count)


SHELL_LOOP = """-c 'f() { s=$((s + ${#1})); }; i=0
while [ $i -lt %d ]; do f "word$i"; i=$((i + 1)); done'"""
PERL = r"""-ne '$n{lc $_}++ for /(\w+)/g; END { print for sort { $n{$a} <=> $n{$b} } keys %n }'"""
PYTHON = """-c 'import json, re, sys
for _ in range(3):
    rows = sorted(json.load(open(sys.argv[1])), key=lambda row: row["tags"])
    print(json.dumps([re.sub("[aeiou]+", "-", " ".join(row["tags"])) for row in rows]))'"""
RUBY = r"""-e 'p ARGF.each_line.flat_map { |l| l.scan(/\w+/).map(&:upcase) }.tally.sort'"""
TCL = """/dev/fd/3 3<<'END'
for {set i 0} {$i < 900000} {incr i} { dict incr seen [string reverse [format %x $i]] }
puts [lindex [lsort [dict keys $seen]] 0]
END
"""
AWK = "'{ for (i = 1; i <= NF; i++) n[toupper($i)]++ } END { for (w in n) print w, n[w] }'"
VIM = r"""-es -u NONE -i NONE -n -c '%s/\v(\w+) (\w+)/\2 \1/g' -c sort -c 'q!'"""
VIDEO = "-nostdin -v error -f lavfi -i testsrc2=s=640x360:d=6"

PROGRAMS = [
    Program("gzip", f"-c {times(6, 'text')}"),
    Program("bzip2", f"-c {times(4, 'text')}"),
    Program("xz", "-c -3 text"),
    Program("zstd", f"-c -12 {times(3, 'text')}"),
    Program("lz4", f"-c -9 -m {times(6, 'text')}"),
    Program("brotli", f"-f -n -q 9 {times(2, 'text')}"),
    Program("openssl", "speed -seconds 1 -bytes 16384 sha256 sha512 aes-128-cbc rsa2048 ecdsap256"),
    Program("gpg", f"--print-md sha512 {times(120, 'text')}"),
    Program("sha256sum", times(60, "text")),
    Program("ffmpeg", f"{VIDEO} -c:v libx264 -f matroska -"),
    Program("lame", "--quiet sound.wav -"),
    Program("flac", f"-s -f -8 {times(4, 'sound.wav')}"),
    Program("cwebp", "-quiet -m 6 picture.ppm -o -"),
    Program("convert", "picture.ppm -resize 150% -blur 0x2 jpeg:-"),
    Program("dot", "-Tsvg graph.dot"),
    Program("git", "--git-dir history.git log -p --stat --word-diff"),
    Program("gcc", "-O2 -S -o - code.c"),
    Program("g++", "-O2 -S -o - code.cpp"),
    Program("clang", "-O2 -S -o - code.cpp"),
    Program("rustc", "-O --crate-type=lib --emit=obj code.rs"),
    Program("objdump", "-d /usr/bin/bash /usr/bin/perl /usr/bin/git"),
    Program("perl", f"{PERL} {times(4, 'text')}"),
    Program("python3", f"{PYTHON} rows.json"),
    Program("ruby", f"{RUBY} {times(2, 'text')}"),
    Program("lua5.4", "compute.lua"),
    Program("tclsh", TCL),
    Program("bash", SHELL_LOOP % 200_000),
    Program("dash", SHELL_LOOP % 800_000),
    Program("zsh", SHELL_LOOP % 150_000),
    Program("gawk", f"{AWK} {times(6, 'text')}"),
    Program("mawk", f"{AWK} {times(12, 'text')}"),
    Program("sed", rf"-E 's/([a-z]+) ([a-z]+)/\2 \1/g' {times(2, 'text')}"),
    Program("grep", r"-E '(\w{3}).*\1' text"),
    Program("rg", rf"-n '\b\w+e\w+ t\w+' {times(60, 'text')}"),
    Program("sort", f"-f -k3 {times(6, 'text')}"),
    Program("m4", "code.m4"),
    Program("bc", "-l <<'END'\nscale = 2200; 4 * a(1)\nEND\n"),
    Program("jq", "'map(.tags | sort | join(\"-\")) | unique' rows.json"),
    Program("xmllint", f"--format {times(12, 'rows.xml')}"),
    Program("groff", "-Tps text"),
    Program("vim", f"{VIM} text"),
    Program("sqlite3", ":memory: < query.sql"),
    Program("gofmt", "code.go", path="/usr/lib/go-1.19/bin/gofmt"),
    Program("shfmt", f"{times(2, 'code.sh')}"),
    Program("esbuild", "--minify code.js"),
]
