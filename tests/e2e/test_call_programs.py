"""Whole programs traced from main: they print the same, and their calls are callgrind's."""

import collections
import re

import pytest

from support import DWELL, PROGRAMS, WORKLOADS, check, library, read_json, run, tool

AGREEMENT = 0.99
CLONE_SUFFIX = re.compile(r"\.(isra|constprop|lto_priv|llvm)\.\d+")
COLD_PART = re.compile(r"\.cold(\.\d+)?$")

SQL = [
    """CREATE TABLE author(id INTEGER PRIMARY KEY, name TEXT UNIQUE COLLATE NOCASE);
       CREATE TABLE book(id INTEGER PRIMARY KEY, author REFERENCES author ON DELETE CASCADE,
                         title TEXT, price REAL CHECK (price > 0));
       CREATE TABLE log(entry);
       CREATE TRIGGER repriced AFTER UPDATE OF price ON book
           BEGIN INSERT INTO log VALUES (json_object('id', new.id, 'was', old.price)); END;
       PRAGMA foreign_keys = ON""",
    """WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < 20)
       INSERT INTO author SELECT n, printf('author %x', n * 7919) FROM counter""",
    """INSERT INTO book(author, title, price)
       SELECT a.id, upper(a.name) || ' on ' || b.name, a.id * 1.5 + b.id FROM author a, author b""",
    "CREATE INDEX by_price ON book(price, title); ANALYZE",
    """SELECT name, count(*), avg(price), rank() OVER (ORDER BY sum(price) DESC)
       FROM book JOIN author ON author = author.id WHERE title LIKE '%e%' GROUP BY name LIMIT 5""",
    "BEGIN; UPDATE book SET price = price * 2 WHERE id % 7 = 0; SAVEPOINT half",
    "DELETE FROM author WHERE id IN (SELECT author FROM book WHERE price > 60)",
    "ROLLBACK TO half; COMMIT",
    "SELECT sum(entry ->> 'was'), date('2020-02-28', '+2 days') FROM log",
    "CREATE VIRTUAL TABLE words USING fts5(title); INSERT INTO words SELECT title FROM book",
    "SELECT count(*) FROM words WHERE words MATCH '1eef'",
    "INSERT INTO book(author, price) VALUES (1, -1)",
    "SELECT nothing FROM",
    "ALTER TABLE book RENAME COLUMN title TO name; DROP TABLE log; PRAGMA integrity_check",
]

LUA = """
local function squares(count)
    return coroutine.wrap(function()
        for i = 1, count do coroutine.yield(i, i * i) end
    end)
end
local words = {}
for i, square in squares(90) do words[i] = ("%x:%5.2f"):format(square * 7919 % 1000, i / 7) end
table.sort(words, function(a, b) return a > b end)
print((table.concat(words, " ", 1, 9):gsub("(%x+):", string.upper)))

local function fail(depth)
    if depth == 0 then error({code = 42}) end
    local closing <close> = setmetatable({}, {__close = function() words[depth] = nil end})
    return 1 + fail(depth - 1)
end
for depth = 1, 30 do assert(select(2, pcall(fail, depth)).code == 42) end
print(xpcall(function() return #nil end, debug.traceback))
print(load("return 1 +"))

local worker = coroutine.create(function(value)
    print(pcall(function() error("after " .. coroutine.yield(value + 1)) end))
    return {} < {}
end)
print(coroutine.resume(worker, 1))
print(coroutine.resume(worker, "a yield"))
print(coroutine.status(worker), coroutine.close(worker))

local vector = setmetatable({}, {__index = function(_, key) return key .. "!" end,
                                 __add = function() return math.pi // 1 end,
                                 __gc = function() print("collected") end})
print(vector.x, vector + 1, utf8.char(955), string.unpack("<i2", string.pack("<i2", -5)))
print(load(string.dump(function(...) return select("#", ...) end))(1, 2, 3))
vector = nil
collectgarbage()
collectgarbage("generational")
for i = 1, 3000 do words[i % 50] = {tostring(i)} end
print("finished")
"""


def function_names(program):
    """Each function's symbol and demangled name, to one name that its aliases share."""
    nm = (tool("nm"), "--defined-only", "--no-sort", program)
    at_address = collections.defaultdict(list)
    for plain, demangled in zip(*(run(*nm, *flags).stdout.splitlines() for flags in ([], ["-C"]))):
        address, kind, symbol = plain.split(" ", 2)
        if kind in "tTW" and not COLD_PART.search(symbol):
            at_address[address].append((CLONE_SUFFIX.sub("", demangled.split(" ", 2)[2]), symbol))
    return {
        spelling: min(aliases)[0]
        for aliases in at_address.values()
        for alias in aliases
        for spelling in alias
    }


def callgrind_counts(command, folder):
    """How often each of the executable's symbols was called while main ran."""
    profile = folder / "callgrind.out"
    options = ["--toggle-collect=main", "--demangle=no", "--separate-recs=1"]
    options += ["--compress-strings=no", "--show-below-main=yes", f"--callgrind-out-file={profile}"]
    run(tool("valgrind"), "--tool=callgrind", *options, *command)
    counts = collections.Counter()
    # A callee is in its caller's object unless cob names another.
    caller_object = callee_object = callee = None
    for key, value in re.findall(r"^(ob|cob|cfn|calls)=(\S+)", profile.read_text(), re.MULTILINE):
        if key == "ob":
            caller_object = value
        elif key == "cob":
            callee_object = value
        elif key == "cfn":
            callee = value
        else:
            if (callee_object or caller_object) == str(command[0].resolve()):
                counts[callee] += int(value)
            callee_object = None
    return counts


def own_counts(counts, names):
    """Of the functions below main, with aliases and clones merged."""
    merged = collections.Counter()
    for function, count in counts:
        if function in names and function not in ("_start", "main"):
            merged[names[function]] += count
    return +merged


class Traced:
    def __init__(self, folder, *command):
        self.folder, self.command, self.path = folder, command, folder / "calls.dwell"
        self.stdout = run(*command).stdout
        options = ("--follow-calls", 100_000, "-o", self.path)
        assert run(DWELL, "trace", *options, "^main$", "--", *command).stdout == self.stdout
        assert check(self.path).items() >= {"lost": 0, "complete": True}.items()

    def assert_counts_are_callgrinds(self, at_least):
        names = function_names(self.command[0])
        rows = read_json("calls", "--summary", self.path)
        ours = own_counts(((row["function"], row["count"]) for row in rows), names)
        theirs = own_counts(callgrind_counts(self.command, self.folder).items(), names)
        ran = ours.keys() | theirs.keys()
        different = {name: (ours[name], theirs[name]) for name in ran if ours[name] != theirs[name]}
        print(f"{len(ran) - len(different)} of {len(ran)} agree; dwell and callgrind: {different}")
        assert len(theirs) >= at_least
        assert len(different) <= (1 - AGREEMENT) * len(ran)

    def ends(self):
        """Each function's name to the ways in which its calls ended."""
        ends = collections.defaultdict(collections.Counter)
        for call in read_json("calls", self.path, dwell=DWELL):
            ends[call["function"]][call["end"]] += 1
        return ends


def test_sqlite(build, tmp_path):
    host = build(WORKLOADS / "sqlite_host.c", library("libsqlite3.a"), "-lm")
    traced = Traced(tmp_path, host, *SQL)
    assert traced.stdout.count("error: ") == 2
    assert traced.stdout.endswith("integrity_check=ok\n")
    traced.assert_counts_are_callgrinds(at_least=900)


def test_lua_with_errors_and_coroutines(build, tmp_path):
    host = build("lua_host.c", library("liblua5.4.a"), "-lm", "-no-pie", "-Wl,--wrap=luaS_hash")
    traced = Traced(tmp_path, host, LUA)
    assert traced.stdout.endswith("collected\nfinished\n")
    traced.assert_counts_are_callgrinds(at_least=300)
    ends = traced.ends()
    assert ends["lua_yieldk"] == {"unwound": 91}
    assert ends["luaD_throw"].keys() == {"unwound"}
    assert ends["luaD_rawrunprotected"].keys() == ends["main"].keys() == {"return"}


@pytest.mark.parametrize("level", [0, 3])
def test_rust_with_panics_closures_and_trait_objects(tmp_path, level):
    program = tmp_path / "panics"
    run(tool("rustc"), "-g", f"-Copt-level={level}", "-o", program, PROGRAMS / "panics.rs")
    traced = Traced(tmp_path, program)
    assert traced.stdout.endswith('dropped 5\ncaught Some("5 is odd")\n')
    traced.assert_counts_are_callgrinds(at_least=50)
    ends = traced.ends()
    assert ends["panics::refuse_odd"] == {"return": 3, "unwound": 3}
    assert ends["<panics::Noisy as core::ops::drop::Drop>::drop"] == {"return": 6}
    assert ends["panics::main"] == {"return": 1}
