"""libdwell-http against docs/http-protocol.md, directly, through nginx, and in the example."""

import concurrent.futures
import functools
import json
import re
import time

import pytest

from example import Shop, build_bookshop
from http_protocol import (
    HEADER,
    HOSTILE_TEXT,
    HTTP_LINKED,
    make_token,
    send,
    send_signed,
    start_service,
    unescape,
    with_secret,
)
from nginx import start_nginx
from support import (
    DWELL,
    PREFIX,
    ROOT,
    SANITIZED,
    check,
    cmake_build,
    read_json,
    run,
    tool,
)

PLAIN_HEADERS = {"Connection", "Content-Length"}
PROFILE_HEADERS = {HEADER, "Server-Timing", "Cache-Control"}
LARGE_SPANS = 3001
LARGE_NAMES = 301
LARGE_NOTES = 31
LARGE_NOTE_BYTES = 2000
TRACEPARENT = "00-5d1c0e7a9b3f48c2a6e01f7b8d92c344-7be3a90c41d2f658-01"
HTTP_TOKEN = r"[\w!#$%&'*+.^`|~-]+"
METRIC = rf'({HTTP_TOKEN})((?:;\s*{HTTP_TOKEN}=(?:{HTTP_TOKEN}|"(?:[^"\\]|\\.)*"))*)'


@pytest.fixture
def start(build, spawn):
    return functools.partial(start_service, build, spawn)


@pytest.fixture
def service(start):
    return start()[0]


@pytest.fixture
def behind_nginx(spawn, tmp_path):
    """Puts an nginx, with its default buffers, in front of a URL, and gives the new URL."""

    def put_in_front(upstream):
        _, port = start_nginx(spawn, tmp_path, f"location / {{ proxy_pass {upstream}; }}")
        return f"http://127.0.0.1:{port}"

    return put_in_front


def verdict_of(reply):
    """Also checks that the page was served as usual, and that only a good token shows anything."""
    added = {"accepted": PROFILE_HEADERS, "refused": {HEADER}, "ignored": set()}[reply.verdict]
    assert sorted(reply.headers) == sorted(PLAIN_HEADERS | added)
    assert (reply.status, reply.body) == (200, b"served\n")
    return reply.verdict


def server_timing(reply):
    """Each metric's name to its milliseconds."""
    value = reply.headers["Server-Timing"]
    assert re.fullmatch(rf"{METRIC}(,\s*{METRIC})*", value)
    return {
        name: float(re.search(r";\s*dur=([\d.]+)", re.sub(r'"(?:[^"\\]|\\.)*"', "", rest))[1])
        for name, rest in re.findall(METRIC, value)
    }


def added_bytes(reply):
    return sum(len(f"{name}: {reply.headers[name]}\r\n") for name in PROFILE_HEADERS)


def accounted_ns(profile):
    return profile["unaccounted"] + sum(row[3] for row in profile["timings"])


@pytest.mark.parametrize(
    "changes, verdict",
    [
        ({}, "accepted"),
        ({"age": 50}, "accepted"),
        ({"age": -25}, "accepted"),
        ({"age": 62}, "refused"),
        ({"age": -40}, "refused"),
        ({"moment": "0"}, "refused"),
        ({"moment": "9" * 12}, "refused"),
        ({"secret": "another"}, "refused"),
        ({"secret": ""}, "refused"),
        ({"method": "POST"}, "refused"),
        ({"target": "/page"}, "refused"),
        ({"target": "/page?q=a b"}, "refused"),
        ({"target": "/page?q=a%20b&more"}, "refused"),
    ],
    ids=str,
)
def test_what_a_token_signs(service, changes, verdict):
    target = "/page?q=a%20b"
    token = make_token(**{"target": target, **changes})
    assert verdict_of(send(service, target, token)) == verdict


def test_every_digit_of_a_token_counts_and_forgeries_do_not_use_it_up(service):
    token = make_token("/")
    for at in range(len("v1:"), len(token)):
        if token[at] != ":":
            forged = token[:at] + ("2" if token[at] == "3" else "3") + token[at + 1 :]
            assert verdict_of(send(service, "/", forged)) == "refused", at
    assert verdict_of(send(service, "/", token)) == "accepted"


def test_a_malformed_token_gets_nothing(service):
    good = make_token("/")
    now = int(time.time())
    malformed = [
        *(None, "", "1", "refused", "v1", "v1:::", ":" * 200, "\xff" * 120, "v1:" + "9" * 4000),
        *(good[:-1], good + "0", good + ":", good[:-1] + "g", good.rsplit(":", 1)[0]),
        *("v2" + good[2:], "v1" + good[2:].upper(), good.replace(":", ";")),
        *(make_token("/", moment=moment) for moment in (f"+{now}", f"{now}.0", f"{now:013}", "-1")),
        *(make_token("/", nonce=nonce) for nonce in ("a" * 31, "a" * 33, "A" * 32, "z" * 32)),
    ]
    for token in malformed:
        assert verdict_of(send(service, "/", token)) == "ignored", token


def test_a_nonce_is_good_once(service):
    nonce = "ab" * 16
    token = make_token("/", nonce=nonce)
    verdicts = [
        verdict_of(send(service, "/", each))
        for each in (token, token, make_token("/", nonce=nonce, age=5), make_token("/"))
    ]
    assert verdicts == ["accepted", "refused", "refused", "accepted"]


@pytest.mark.parametrize("nonces, accepted", [(1000, 300), (64, 64)])
def test_a_token_from_many_threads_at_once_is_accepted_once(build, nonces, accepted):
    tokens = [make_token("/") for _ in range(300)]
    output = run(build("http_race.c", *HTTP_LINKED), nonces, *tokens, env=with_secret()).stdout
    assert output.split() == ["1"] * accepted + ["0"] * (len(tokens) - accepted)


def test_a_full_nonce_cache_forgets_nothing(start):
    [url] = start(nonces=4)
    tokens = [make_token("/") for _ in range(20)]
    verdicts = [verdict_of(send(url, "/", token)) for token in tokens * 2]
    assert verdicts == ["accepted"] * 4 + ["refused"] * 36


def test_an_expired_nonce_makes_room(start):
    [url] = start(nonces=1)
    old = make_token("/", age=58)
    assert verdict_of(send(url, "/", old)) == "accepted"
    deadline = time.monotonic() + 10
    while verdict_of(send_signed(url, "/")) == "refused":
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert time.time() >= int(old.split(":")[1]) + 60
    assert verdict_of(send(url, "/", old)) == "refused"


def test_forked_workers_share_the_nonces(start):
    urls = start(workers=3)
    assert len(set(urls)) == 3
    for first in urls:
        token = make_token("/")
        assert verdict_of(send(first, "/", token)) == "accepted"
        assert {verdict_of(send(url, "/", token)) for url in urls} == {"refused"}


@pytest.mark.parametrize("secret", [None, ""])
def test_without_a_secret_it_is_off(start, secret):
    [url] = start(secret=secret)
    for token in (make_token("/"), make_token("/", secret="")):
        assert verdict_of(send(url, "/", token)) == "ignored"


def test_hidden_refusals(start):
    [url] = start(hides_refusals=1)
    good = make_token("/")
    tokens = [good, good, make_token("/", secret="another"), make_token("/", age=100)]
    assert [verdict_of(send(url, "/", token)) for token in tokens] == ["accepted"] + ["ignored"] * 3


def test_being_recorded_reveals_nothing(build, spawn, tmp_path):
    recorder = (DWELL, "record", "--cpu=off", "-o", tmp_path / "service.dwell", "--")
    process = spawn(*recorder, build("http_service.c", *HTTP_LINKED), env=with_secret())
    url = process.stdout.readline().strip()
    tokens = [None, make_token("/", secret="another"), make_token("/")]
    verdicts = [verdict_of(send(url, "/", token)) for token in tokens]
    assert verdicts == ["ignored", "refused", "accepted"]


def test_the_recipe_in_the_docs(service):
    tool("openssl"), tool("curl")
    [recipe] = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/http-protocol.md").read_text(), re.S)
    output = run("sh", "-ec", recipe, env={**with_secret(), "SERVICE": service}).stdout
    profile = unescape(json.loads(re.search(rf"^{HEADER}: (.*)$", output, re.MULTILINE)[1]))
    assert profile["name"] == "a page"
    assert output.endswith("\n\nserved\n")


def test_the_profile(service):
    reply = send_signed(service, "/page", "PUT")
    profile = reply.profile
    assert reply.headers["Cache-Control"] == "no-store"
    assert (profile["v"], profile["name"], profile["notes"]) == (1, "a page", [])
    assert profile["cut"] == {"timings": 0, "spans": 0, "notes": 0}
    assert profile["id"] not in (0, send_signed(service, "/page").profile["id"])
    assert profile["unaccounted"] >= 0 and accounted_ns(profile) == profile["ns"]

    query = [["query", "SELECT 1", 0]]
    outline = [(profile["timings"][span[0]][0], *span[4:8]) for span in profile["spans"]]
    assert outline == [("render", 0, 0, 0, []), ("sql", 1, 0, 0, query), ("sql", 1, 0, 0, query)]
    render, first, second = (span[1:4] for span in profile["spans"])
    assert render[0] <= first[0] <= first[0] + first[1] <= second[0]
    assert second[0] + second[1] <= render[0] + render[1] <= profile["ns"]
    sql_ns = first[1] + second[1]
    assert sql_ns > 1_900_000
    assert sorted(row[:4] for row in profile["timings"]) == [
        ["render", 1, render[1], render[1] - sql_ns],
        ["sql", 2, sql_ns, sql_ns],
    ]

    expected = {
        "total": profile["ns"],
        "unaccounted": profile["unaccounted"],
        "render": render[1],
        "sql": sql_ns,
    }
    milliseconds = {name: ns / 1e6 for name, ns in expected.items()}
    assert server_timing(reply) == pytest.approx(milliseconds, abs=0.002)


@pytest.mark.parametrize("options, limit", [({}, 3000), ({"header_bytes": 1000}, 1000)])
def test_a_large_profile_passes_nginx_with_its_totals(start, behind_nginx, options, limit):
    reply = send_signed(behind_nginx(start(**options)[0]), "/large")
    assert (reply.status, reply.body) == (200, b"served\n")
    assert limit / 2 < added_bytes(reply) <= limit
    profile = reply.profile
    timings, spans, cut = profile["timings"], profile["spans"], profile["cut"]

    assert sum(row[1] for row in timings) == LARGE_SPANS
    assert accounted_ns(profile) == profile["ns"]
    assert timings[-1][0] == "(other)"
    assert len(timings) - 1 + cut["timings"] == LARGE_NAMES
    assert len(spans) + cut["spans"] == LARGE_SPANS
    notes = [note for span in spans for note in span[7]]
    assert len(notes) + cut["notes"] == LARGE_NOTES
    assert all(len(text) + missing == LARGE_NOTE_BYTES for _, text, missing in notes)
    assert "slowest" in {timings[span[0]][0] for span in spans}
    assert server_timing(reply)["slowest"] >= 49


def test_nginx_would_reject_an_uncapped_profile(start, behind_nginx):
    [url] = start(header_bytes=20000)
    assert added_bytes(send_signed(url, "/large")) > 4096
    assert send_signed(behind_nginx(url), "/large").status == 502


def test_text_stays_text_in_headers(service, behind_nginx):
    options = {"method": "POST", "body": HOSTILE_TEXT.encode()}
    direct = send_signed(service, "/note", **options)
    assert verdict_of(direct) == "accepted"
    for reply in (direct, send_signed(behind_nginx(service), "/note", **options)):
        assert all(re.fullmatch("[ -~]+", value) for value in reply.headers.values())
        assert "Set-Cookie" not in reply.headers
        assert reply.profile["name"] == reply.profile["timings"][0][0] == HOSTILE_TEXT
        assert reply.profile["spans"][0][7] == [[HOSTILE_TEXT, HOSTILE_TEXT, 0]]
        assert len(server_timing(reply)) == 3


def test_escapes_count_towards_the_cap(service):
    reply = send_signed(service, "/note", "POST", body=b"\x01" * 4000)
    assert added_bytes(reply) <= 3000
    assert accounted_ns(reply.profile) == reply.profile["ns"]


def test_traceparent(service):
    def notes_for(value):
        return send_signed(service, "/", headers={"traceparent": value}).profile["notes"]

    assert notes_for(TRACEPARENT) == [["traceparent", TRACEPARENT, 0]]
    version, trace, parent, flags = TRACEPARENT.split("-")
    [(title, text, _)] = notes_for(f"01-{trace}-{parent}-{flags}-from-a-later-version")
    assert title == "traceparent" and f"{trace}-{parent}" in text
    for invalid in [
        *("", "00", TRACEPARENT[:-1], TRACEPARENT + "0", TRACEPARENT + "-more"),
        *(TRACEPARENT.upper(), TRACEPARENT.replace("-", "_"), TRACEPARENT.replace("d", "g")),
        f"ff-{trace}-{parent}-{flags}",
        f"01-{trace}-{parent}-{flags}x",
        f"{version}-{'0' * 32}-{parent}-{flags}",
        f"{version}-{trace}-{'0' * 16}-{flags}",
    ]:
        assert notes_for(invalid) == [], invalid


def test_the_example_through_nginx(bookshop, spawn, behind_nginx):
    shop = Shop(spawn, bookshop)
    url = behind_nginx(shop.url)
    send(url, "/books/7")
    book = send_signed(url, "/books/7")
    assert b"part 7</h1>" in book.body and book.body == send(url, "/books/7").body
    assert {row[0]: row[1] for row in book.profile["timings"]} == {
        **dict.fromkeys(["route", "cache", "response", "template", "read template"], 1),
        "sql": 5,
    }
    assert send(url, "/books/0").status == send(url, "/nowhere").status == 404

    search = send_signed(url, "/search?q=%3Cb%3E%0D%0A%22")
    assert search.status == 200 and b"<b>" not in search.body
    timings, spans = search.profile["timings"], search.profile["spans"]
    assert [["words", '<b>\r\n"', 0]] in [span[7] for span in spans]
    [joined] = [span for span in spans if span[5] != 0]
    assert timings[joined[0]][0] == "sql" and "count(*)" in joined[7][0][1]

    printed = run(SANITIZED, "fetch", f"{url}/bestsellers", env=with_secret()).stdout
    assert "GET /bestsellers" in printed and "FROM sales" in printed
    assert shop.stop() == ""


def test_the_example_without_dwell(spawn, tmp_path):
    program = build_bookshop(tmp_path, PREFIX, "-DDWELL_DISABLE=ON")
    assert "dwell" not in run(tool("nm"), program).stdout
    assert "libdwell" not in run(tool("readelf"), "-d", program).stdout
    shop = Shop(spawn, program)
    reply = send_signed(shop.url, "/search?q=salt+map")
    assert reply.verdict == "ignored" and b"The Salt Map" in reply.body
    assert shop.stop() == ""


def test_a_recording_under_load_shows_the_slow_endpoint(bookshop, spawn, tmp_path):
    path = tmp_path / "shop.dwell"
    shop = Shop(spawn, DWELL, "record", "-o", path, "--", bookshop)
    script = ROOT / "examples/load.lua"
    report = run(tool("wrk"), "-t1", "-c4", "-d1s", "-s", script, shop.url).stdout
    assert "Non-2xx" not in report and "Socket errors" not in report
    # However little wrk got done, every kind of page is in the recording.
    for target in ("/books/1", "/search?q=map", "/bestsellers"):
        send(shop.url, target)
    shop.stop()
    assert check(path).items() >= {"lost": 0, "complete": True}.items()

    requests = read_json("requests", path)
    assert len(requests) >= int(re.search(r"(\d+) requests in", report)[1]) + 3
    assert len({request["id"] for request in requests}) == len(requests)
    durations = {}
    for request in requests:
        durations.setdefault(request["name"], []).append(request["duration_ns"])
    assert set(durations) == {"GET /books/:id", "GET /search", "GET /bestsellers"}
    assert max(durations, key=lambda name: min(durations[name])) == "GET /bestsellers"
    summary = run(SANITIZED, "requests", path).stdout
    assert all(name in summary for name in durations)

    [slowest] = read_json("requests", "--slowest", 1, path)
    assert slowest["duration_ns"] == max(map(max, durations.values()))
    [slow] = read_json("requests", "--slowest", 1, "--name", "bestsellers", path)
    costliest = max(slow["timings"], key=lambda timing: timing["self_ns"])
    assert (costliest["name"], costliest["count"]) == ("sql", 9)
    waterfall = run(SANITIZED, "requests", path, slow["id"]).stdout
    assert "FROM sales" in waterfall and "sqlite3" in waterfall


def visit_at_once(url):
    """Sends each token twice, among requests with none. Returns how many requests that made."""
    targets = [f"/books/{1 + n % 7}" if n % 2 else f"/search?q={n}" for n in range(60)]
    tokens = map(make_token, targets)
    visits = [(target, each) for target, t in zip(targets, tokens) for each in (t, t, None)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda visit: send(url, *visit), visits))
    assert {reply.status for reply in replies} == {200}
    for at in range(0, len(replies), 3):
        verdicts = sorted(reply.verdict for reply in replies[at : at + 3])
        assert verdicts == ["accepted", "ignored", "refused"]
    return len(visits)


# One test, as the build takes longer than both runs, and two tests might each make it.
def test_the_example_under_thread_sanitizer(spawn, tmp_path):
    sanitize = "-DCMAKE_C_FLAGS=-fsanitize=thread"
    prefix = tmp_path / "prefix"
    cmake_build(ROOT, tmp_path / "dwell", "-DDWELL_BUILD_COMMAND=OFF", sanitize)
    run("cmake", "--install", tmp_path / "dwell", "--prefix", prefix)
    for name in ("libdwell.so", "libdwell-http.so"):
        assert "__tsan_read" in run(tool("nm"), "-D", prefix / "lib" / name).stdout
    program = build_bookshop(tmp_path / "shop", prefix, sanitize)

    shop = Shop(spawn, program)
    visit_at_once(shop.url)
    assert shop.stop() == ""

    path = tmp_path / "shop.dwell"
    shop = Shop(spawn, DWELL, "record", "-o", path, "--", program)
    count = visit_at_once(shop.url)
    assert "ThreadSanitizer" not in shop.stop()
    assert len(read_json("requests", path)) == count
