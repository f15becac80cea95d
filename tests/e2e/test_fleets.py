"""Sending to Pyroscope, Datadog and OTLP, live and afterwards."""

import base64
import json
import os
import re

import pytest

from receivers import HANG, Receiver, datadog_parts, otlp_spans, pyroscope_series
from support import (
    DWELL,
    GO,
    LINKED,
    ROOT,
    SANITIZED,
    Service,
    go_environment,
    read_json,
    run,
    tool,
    top_rows,
    trace,
    wait_until,
)

INGEST, INPUT, TRACES = "/ingest", "/profiling/v1/input", "/v1/traces"
NAMES = ["--service", "shop front", "--service-version=1.2", "--tag=zone.id=a,b{", "--tag=env=ci"]


@pytest.fixture
def receiver():
    server = Receiver()
    yield server
    server.close()


@pytest.fixture
def program(build):
    return build("long_running.c", *LINKED)


@pytest.fixture
def sending(program, spawn, tmp_path):
    def start(*options, **variables):
        command = [SANITIZED, "record", "--period=100ms", *options, "--", program]
        environment = {**os.environ, **variables}
        return Service(spawn(*command, cwd=tmp_path, env=environment), tmp_path / "pieces")

    return start


@pytest.fixture
def served(program, path):
    trace(path, program, options=["--heap=1"], input="keep 3\nserve 1\nserve 101\nnoise 3\n")
    return path


def export(recording, back_end, url, *options, status=0, **variables):
    command = [SANITIZED, "export", "--format", back_end, "--url", url, *options, recording]
    return run(*command, status=status, env={**os.environ, **variables}).stderr


@pytest.fixture
def kept_blocks(reference_pprof, saved):
    """By pprof's reading of a heap profile: how many were allocated, and how many are in use."""

    def count(profile, index):
        top = run(reference_pprof, "-top", "-trim=false", f"-sample_index={index}", profile).stdout
        return int(top_rows(top).get("keep_a_block", (0, 0))[1])

    return lambda body: [count(saved(body), index) for index in ("alloc_objects", "inuse_objects")]


def test_profiles_live_are_those_exported_afterwards(
    sending, receiver, kept_blocks, saved, reference_pprof
):
    destinations = [f"--pyroscope={receiver.url}", f"--datadog={receiver.url}/"]
    service = sending("--period=400ms", "--heap=1", "-o", "pieces", *destinations, *NAMES)
    service.do("keep 5")
    service.await_cuts(1)
    service.do("keep 2", "free 4")
    errors = service.end()
    periods = len(service.pieces())
    assert f"profiles sent to Pyroscope: {3 * periods}\n" in errors
    assert f"periods sent to Datadog: {periods}\n" in errors

    profiles = receiver.at(INGEST)
    labels = {"version": "1.2", "zone_id": "a_b_", "env": "ci"}
    assert all(pyroscope_series(post) == ("shop_front", labels) for post in profiles)
    raw = run(reference_pprof, "-raw", saved(profiles[0].body)).stdout
    assert re.search(r"\nsamples/count cpu/nanoseconds(\[dflt\])?\n", raw)
    # The first period may be over before the service waits.
    raw = "".join(run(reference_pprof, "-raw", saved(post.body)).stdout for post in profiles[2::3])
    assert re.search(r"\nwall/nanoseconds(\[dflt\])?\n", raw) and "wait:[pipe]" in raw
    assert "pipe:[" not in raw, "objects would make a back end's index grow without end"
    counts = [kept_blocks(post.body) for post in profiles[1::3]]
    assert sum(allocated for allocated, _ in counts) == 7 and counts[-1][1] == 3
    assert [5, 5] in counts

    uploads = [datadog_parts(post) for post in receiver.at(INPUT)]
    tags = {"service": "shop front", "version": "1.2", "zone.id": "a_b{", "env": "ci"}
    assert all(tags.items() < event["tags"].items() for event, _ in uploads)
    assert all(one[0]["end"] == next[0]["start"] for one, next in zip(uploads, uploads[1:]))
    sent = [files[f"{name}.pprof"] for _, files in uploads for name in ("cpu", "delta-heap")]
    assert sent == [post.body for i, post in enumerate(profiles) if i % 3 < 2]
    for name in ("block", "mutex"):
        raw = run(reference_pprof, "-raw", saved(uploads[-1][1][f"delta-{name}.pprof"])).stdout
        assert "\ndelay/nanoseconds" in raw
    assert "cpu_user_time" in dict(json.loads(uploads[-1][1]["metrics.json"]))
    assert json.loads(uploads[0][1]["metrics.json"]) == []

    receiver.posts.clear()
    export(service.folder, "pyroscope", receiver.url, *NAMES)
    assert [kept_blocks(post.body) for post in receiver.at(INGEST)[1::3]] == counts
    assert [post.query for post in receiver.at(INGEST)] == [post.query for post in profiles]


def test_metrics_for_datadog_are_the_recordings(build, path, receiver):
    trace(path, build("metered.c", *LINKED), "count")
    export(path, "datadog", "env", DD_TRACE_AGENT_URL=receiver.url, DD_ENV="ci")
    [(event, files)] = map(datadog_parts, receiver.posts)
    assert (event["tags"]["service"], event["tags"]["env"]) == ("metered", "ci")
    [period] = read_json("metrics", path)
    assert dict(json.loads(files["metrics.json"])) == pytest.approx(dict(period["points"]))


def test_traces_live_agree_with_the_requests(sending, receiver):
    service = sending("-o", "pieces", f"--otlp={receiver.url}", *NAMES)
    service.do("serve 1", "noise 2", "serve 250")
    wait_until(lambda: any(b"slow" in post.body for post in receiver.posts))
    assert "spans sent to OTLP: 5\n" in service.end()
    spans = otlp_spans(receiver.at(TRACES))
    for request in read_json("requests", service.folder):
        [root] = [span for span in spans if span["name"] == request["name"]]
        [child] = [span for span in spans if span.get("parentSpanId") == root["spanId"]]
        assert (root["kind"], root["duration"]) == ("SPAN_KIND_SERVER", request["duration_ns"])
        assert root["attributes"]["dwell.request.id"] == str(request["id"])
        attributes = {key: int(value) for key, value in root["attributes"].items() if "_ns" in key}
        assert attributes["dwell.cpu_ns"] == request["cpu_ns"]
        assert attributes["dwell.wait_ns"] == sum(wait["ns"] for wait in request["waits"])
        slept_ns = attributes.get("dwell.wait.sleep_ns", 0)
        assert request["name"] == "quick" or slept_ns > 200e6, request["waits"]
        assert (child["name"], child["traceId"]) == ("waiting", root["traceId"])
        assert child["duration"] == request["timings"][0]["total_ns"]
    [lasting] = [span for span in spans if span["name"] == "lasting"]
    assert {"noise", "noise.2"} < set(lasting["attributes"]) and "parentSpanId" not in lasting
    resource = {"service.name": "shop front", "service.version": "1.2", "zone.id": "a,b{"}
    assert resource.items() < lasting["resource"].items()

    receiver.posts.clear()
    export(service.folder, "otlp", receiver.url, *NAMES)
    by_id = {span["spanId"]: span for span in spans}
    assert {span["spanId"]: span for span in otlp_spans(receiver.posts)} == by_id


def test_the_standard_variables(served, receiver):
    export(
        served,
        "otlp",
        "env",
        OTEL_EXPORTER_OTLP_ENDPOINT=f"{receiver.url}/base",
        OTEL_EXPORTER_OTLP_HEADERS="unused=1",
        OTEL_EXPORTER_OTLP_TRACES_HEADERS="x-key = a%20b, x-other=2,",
        OTEL_EXPORTER_OTLP_COMPRESSION="gzip",
        OTEL_SERVICE_NAME="shop",
        OTEL_RESOURCE_ATTRIBUTES="service.name=loses,team=a%2Cb%FF",
        OTEL_BSP_MAX_EXPORT_BATCH_SIZE="2",
        OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT="1",
        OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT="3",
    )
    posts = receiver.at("/base/v1/traces")
    assert [(post.headers["x-key"], post.headers["unused"]) for post in posts] == [
        ("a b", None)
    ] * 3
    last = otlp_spans(posts)[-1]
    assert (last["resource"]["service.name"], last["resource"]["team"]) == ("shop", "a,b\\xff")
    assert (len(last["attributes"]["noise"]), last["droppedAttributesCount"]) == (3, 2)
    export(served, "otlp", "env", OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{receiver.url}/whole")
    assert len(receiver.at("/whole")) == 1
    for off in ({"OTEL_SDK_DISABLED": "TRUE"}, {"OTEL_TRACES_SAMPLER": "parentbased_always_off"}):
        assert "spans sent to OTLP: 0" in export(served, "otlp", receiver.url, **off)


def test_a_variable_that_is_not_understood_is_a_warning(sending, receiver):
    variables = {
        "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "zstd",
        "OTEL_EXPORTER_OTLP_TIMEOUT": "10s",
        "OTEL_EXPORTER_OTLP_HEADERS": "s3cret",
        "OTEL_TRACES_SAMPLER": "jaeger_remote",
        "OTEL_RESOURCE_ATTRIBUTES": "oops",
        "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "-1",
    }
    service = sending(f"--otlp={receiver.url}", **variables)
    service.do("serve 1")
    errors = service.end()
    assert all(re.search(f"warning: .*{name} is ignored", errors) for name in variables)
    assert "quick" in [span["name"] for span in otlp_spans(receiver.posts)]
    assert "s3cret" not in errors


def test_a_share_of_whole_traces(program, path, receiver):
    trace(path, program, input="serve 0\n" * 400)
    ratio = {"OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0.25"}
    export(path, "otlp", receiver.url, **ratio)
    names = [span["name"] for span in otlp_spans(receiver.posts)]
    assert 50 < names.count("quick") == names.count("waiting") < 150


def test_variables_alone_send_nothing(sending, receiver):
    variables = ["OTEL_EXPORTER_OTLP_ENDPOINT", "DD_TRACE_AGENT_URL", "PYROSCOPE_SERVER_ADDRESS"]
    service = sending(**dict.fromkeys(variables, receiver.url))
    service.do("serve 150")
    service.end()
    assert not receiver.posts


@pytest.mark.parametrize(
    "back_end, retried, final",
    [("pyroscope", [429, 500], 400), ("datadog", [408, 503], 404), ("otlp", [429, 504], 500)],
)
def test_which_statuses_are_retried(served, receiver, back_end, retried, final):
    receiver.replies = [*retried, (final, {}, b"no \x1b[2Jthanks")]
    errors = export(served, back_end, receiver.url, status=1)
    assert f"answered {final}: no \\x1b[2Jthanks" in errors and "failed or refused" in errors
    assert len(receiver.posts) == 3 and len({post.body for post in receiver.posts}) == 1


def test_retries_wait_as_asked_and_end(served, receiver):
    receiver.replies = [(503, {"Retry-After": 2}, b"")]
    export(served, "otlp", receiver.url)
    assert receiver.posts[1].time - receiver.posts[0].time >= 2
    receiver.usual = 502
    export(served, "otlp", receiver.url, status=1)
    assert len(receiver.posts) == 2 + 5


def test_spans_that_a_collector_rejects_are_counted(served, receiver):
    receiver.usual = (200, {}, b"\x0a\x02\x08\x02")
    errors = export(served, "otlp", receiver.url, status=1)
    assert "spans sent to OTLP: 3; failed or refused: 2" in errors


def test_a_back_end_that_hangs_stalls_nothing_and_the_oldest_is_dropped(sending, receiver):
    receiver.replies = [HANG]
    options = ["--heap", f"--pyroscope={receiver.url}", "--upload-timeout=5s", "-o", "pieces"]
    service = sending(*options)
    wait_until(lambda: len(receiver.at(INGEST)) > 64)
    errors = service.end()
    sent, dropped = map(
        int, re.search(r"Pyroscope: (\d+); dropped from a full queue: (\d+)", errors).groups()
    )
    assert sent == len(receiver.at(INGEST)) and sent + dropped == 3 * len(service.pieces())
    assert "cannot send to Pyroscope" in errors and "works again" in errors
    first, second = receiver.at(INGEST)[:2]
    assert first.body == receiver.posts[0].body and second.query["from"] > first.query["from"]


def test_a_dead_back_end_leaves_the_status_and_is_said(receiver, tmp_path):
    receiver.close()
    options = [f"--datadog={receiver.url}", "--upload-timeout=200ms"]
    errors = run(DWELL, "record", *options, "sh", "-c", "exit 7", status=7, cwd=tmp_path).stderr
    assert "periods sent to Datadog: 0; failed or refused: 1" in errors
    assert not list(tmp_path.iterdir())


def test_keys_are_sent_and_never_shown(sending, served, receiver, saved):
    receiver.usual = (403, {}, b"bad key: s3cret")
    destinations = [f"--{name}={receiver.url}" for name in ("pyroscope", "datadog")]
    service = sending(
        "-o",
        "pieces",
        *destinations,
        DD_API_KEY="s3cret",
        PYROSCOPE_AUTH_TOKEN="s3cret",
        PYROSCOPE_TENANT_ID="team",
    )
    errors = service.end()
    assert "answered 403" in errors and "s3cret" not in errors
    assert "s3cret" not in run(SANITIZED, "pprof", "-raw", service.folder).stdout
    sent = {post.path: post.headers for post in receiver.posts}
    assert (sent[INPUT]["DD-API-KEY"], sent[INPUT]["Authorization"]) == ("s3cret", None)
    assert (sent[INGEST]["Authorization"], sent[INGEST]["X-Scope-OrgID"]) == (
        "Bearer s3cret",
        "team",
    )

    receiver.usual = 200
    for text in ("s3cret", "\ufeffs3cret\r\n", "\n s3cret \n\n"):
        key_file = f"--key-file={saved(text)}"
        export(served, "pyroscope", receiver.url, key_file, PYROSCOPE_BASIC_AUTH_USER="me")
        expected = f"Basic {base64.b64encode(b'me:s3cret').decode()}"
        assert receiver.posts[-1].headers["Authorization"] == expected
    for url, option, complaint in [
        (receiver.url, f"--key-file={saved('s3cret' + chr(10) + 'more')}", "the key alone"),
        (receiver.url.replace("//", "//me:s3cret@"), "--service=x", "no user, password"),
    ]:
        errors = export(served, "datadog", url, option, status=1)
        assert complaint in errors and "s3cret" not in errors
    assert "control character" in export(
        served, "datadog", receiver.url, status=1, DD_API_KEY="a\r\nb: c"
    )


def test_the_reason_for_a_refusal_is_shown_without_the_key(served, receiver):
    key = "s3cret-sesame"
    echoes = f"{key} {base64.b64encode(key.encode()).decode()} {key.encode().hex()}"
    receiver.usual = (400, {}, f"exceeds the samples count limit (16000) for {echoes}".encode())
    variables = {"PYROSCOPE_BASIC_AUTH_USER": "me", "PYROSCOPE_BASIC_AUTH_PASSWORD": key}
    errors = export(served, "pyroscope", receiver.url, status=1, **variables)
    assert "answered 400: exceeds the samples count limit (16000) for *-* *== *\n" in errors


def test_datadogs_tags_and_its_intake(served, receiver):
    for listed in ("team:a env:loses bare service:shop", "team:a, env:loses,bare,service: shop"):
        export(served, "datadog", f"{receiver.url}/v1/input", DD_TAGS=listed, DD_ENV="ci")
        tags = datadog_parts(receiver.at("/v1/input")[-1])[0]["tags"]
        assert {"team": "a", "env": "ci", "bare": "", "service": "shop"}.items() < tags.items()
    variables = {"DD_PROFILING_AGENTLESS": "true", "DD_SITE": "example.invalid"}
    assert "DD_API_KEY" in export(served, "datadog", "env", status=1, **variables)
    proxy = {"https_proxy": receiver.url, "no_proxy": "", "NO_PROXY": ""}
    errors = export(served, "datadog", "env", status=1, DD_API_KEY="k", **variables, **proxy)
    assert receiver.posts[-1].path == "intake.profile.example.invalid:443"
    assert "https://intake.profile.example.invalid/v1/input" in errors


def test_a_recording_that_is_too_old_is_said_to_be_first(receiver):
    old = next((ROOT / "tests/released/format-1").glob("*.dwell"))
    errors = export(old, "pyroscope", receiver.url, status=1)
    assert re.search(r"refuses what is older than 1hrs.*outside of ingestion window", errors, re.S)


def test_options_that_would_have_no_effect(served, path):
    assert "need one to be named" in trace(path, "true", options=["--tag=a=b"], status=125).stderr
    assert "give --url" in run(SANITIZED, "export", "--format=otlp", served, status=2).stderr
    assert "takes no --url" in export(served, "chrome", "env", status=2)


def test_a_minutes_samples_of_a_real_program_fit(receiver, path, saved, perf_events):
    """Go's compiler has few stacks twice. Ten times the usual rate makes the minute shorter."""
    options = ["--cpu=10000", "--period=1m", "--pyroscope", receiver.url, "--datadog", receiver.url]
    environment = {**go_environment(), "GOCACHE": str(path.with_name("cache"))}
    command = [tool(GO["1.26"]), "build", "runtime"]
    errors = run(DWELL, "record", "-o", path, *options, *command, env=environment).stderr
    assert "failed" not in errors and "dropped" not in errors and receiver.at(INPUT)
    posts = receiver.at(INGEST)
    series = [(post.query["name"], post.query["from"]) for post in posts]
    assert any("dwell_part=2" in name for name, _ in series)
    kinds = [re.search(r"PeriodType: (\w+)", raw_head(saved(post.body)))[1] for post in posts]
    assert len(set(zip(kinds, series))) == len(posts)
    for kind in ("cpu", "wall"):
        parts = [saved(post.body) for post, its in zip(posts, kinds) if its == kind]
        assert total_of(f"-sample_index={kind}", *parts) == total_of(f"-sample_index={kind}", path)


def raw_head(profile):
    return run(DWELL, "pprof", "-raw", profile).stdout[:4096]


def total_of(*arguments):
    heading = run(DWELL, "top", "-idle", "-unit=ns", "-nodecount=1", *arguments).stdout
    return int(re.search(r"of (\d+)ns total", heading)[1])


def test_calls_of_clients_follow_the_conventions(build, path, receiver):
    trace(path, build("client_spans.c", *LINKED))
    export(path, "otlp", receiver.url)
    query, call, root = otlp_spans(receiver.posts)
    assert (query["name"], query["kind"]) == ("SELECT", "SPAN_KIND_CLIENT")
    assert query["attributes"]["db.query.text"] == "SELECT title FROM books WHERE id = ?"
    assert query["attributes"]["db.system.name"] == "other_sql"
    assert (call["name"], call["kind"]) == ("GET", "SPAN_KIND_CLIENT")
    assert {"server.address": "::1", "server.port": "8080"}.items() < call["attributes"].items()
    assert root["status"] == {"code": "STATUS_CODE_ERROR"}
    assert {"error.type": "503", "url.path": "/books"}.items() < root["attributes"].items()
