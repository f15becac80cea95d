"""Whom `dwell web` and `dwell record --listen` answer."""

import os
import re
import signal
import socket
import urllib.parse

import pytest

from bench.browser import Browser
from support import DWELL, NOBODY, as_nobody, node, run, suspend, tool, unavailable, wait_until

SSHD = os.environ.get("DWELL_SSHD", "/usr/sbin/sshd")
FUNCTION = "private_function"
STRANGER = 65533
SECRET = "[0-9a-f]{32}"


def as_user(uid):
    if os.geteuid() != 0:
        pytest.skip("only root can be two users")
    return {"user": uid, "group": uid, "extra_groups": []}


def get(url, *options, **user):
    """The status, and the headers with the body."""
    reply = run(tool("curl"), "-qsig", "--path-as-is", *options, url, **user).stdout
    return int(reply.split()[1]), reply


def shows_profile(url, *options, **user):
    status, reply = get(f"{url}internal/top", *options, **user)
    assert (status, FUNCTION in reply) in [(200, True), (403, False)], reply
    return status == 200


def root_of(url):
    return urllib.parse.urljoin(url, "/")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def need_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("there is no IPv6")


@pytest.fixture
def serve(spawn, moved_dwell, workspace, monkeypatch):
    for name in ("SUDO_UID", "BROWSER", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    profile = workspace / "profile.folded"
    profile.write_text(f"main;{FUNCTION} 5\n")
    profile.chmod(0o644)

    def start(*options, command="web", under=(), **user):
        server = spawn(*under, moved_dwell, command, *options, profile, cwd=workspace, **user)
        said = ""
        while "serving at" not in said:
            said += server.stderr.readline() or pytest.fail(said)
        return server, re.search(r"serving at (\S+)", said)[1]

    return start


@pytest.mark.parametrize(
    "listened, dialled",
    [
        ("127.0.0.1", "127.0.0.1"),
        ("127.0.0.1", "[::ffff:127.0.0.1]"),
        ("127.3.2.1", "127.3.2.1"),
        ("[::1]", "[::1]"),
        ("[::ffff:127.0.0.1]", "127.0.0.1"),
    ],
)
def test_loopback_answers_its_user_alone(serve, listened, dialled):
    if "[" in listened + dialled:
        need_ipv6()
    _, printed = serve(f"-http={listened}:0", **as_nobody())
    assert urllib.parse.urlsplit(printed).path == "/"
    url = f"http://{dialled}:{urllib.parse.urlsplit(printed).port}/"
    assert shows_profile(url, **as_nobody())
    assert not shows_profile(url, **as_user(STRANGER))
    assert not shows_profile(url, **as_user(0))
    assert get(url, **as_user(STRANGER))[0] == 403


@pytest.mark.parametrize("option", ["-http=:0", "-web", "-weblist=main"])
def test_pprof_serves_its_user_alone(serve, option):
    url = root_of(serve(option, command="pprof")[1])
    assert shows_profile(url) and not shows_profile(url, **as_user(NOBODY))


def test_a_client_that_has_finished_sending_is_still_known(serve):
    address = urllib.parse.urlsplit(serve()[1])
    with socket.create_connection((address.hostname, address.port)) as client:
        client.sendall(b"GET /internal/top HTTP/1.0\r\nHost: localhost\r\n\r\n")
        client.shutdown(socket.SHUT_WR)
        assert FUNCTION.encode() in client.makefile("rb").read()


def test_whoever_ran_sudo_is_answered(serve):
    _, url = serve(env={**os.environ, "SUDO_UID": str(NOBODY)})
    assert shows_profile(url) and shows_profile(url, **as_user(NOBODY))
    assert not shows_profile(url, **as_user(STRANGER))


def test_a_forwarder_that_runs_as_root_is_offered_the_secret(serve):
    server, url = serve(**as_user(NOBODY))
    assert not shows_profile(url, **as_user(STRANGER))
    status, reply = get(url)
    offer = server.stderr.readline()
    secret_url = re.search(rf"uid 0; if that was you, open ({url}{SECRET}/)$", offer)[1]
    assert status == 403 and not re.search(SECRET, reply)
    assert shows_profile(secret_url)


def test_a_peer_that_has_closed_is_not_taken_for_root(serve):
    server, url = serve(**as_user(NOBODY))
    suspend(server)
    run(tool("curl"), "-qs", "--max-time", "0.3", url, status=28, **as_user(STRANGER))
    server.send_signal(signal.SIGCONT)
    assert shows_profile(url, **as_user(NOBODY))
    server.terminate()
    assert "uid 0" not in server.communicate(timeout=60)[1]


def test_in_a_user_namespace(serve):
    if run(tool("unshare"), "-r", "true", status=None, **as_nobody()).returncode:
        unavailable("permission to make a user namespace")
    _, url = serve(under=["unshare", "-r"], **as_nobody())
    assert url == root_of(url) and shows_profile(url, **as_nobody())
    # Here the server's own uid is the one that all other users read as.
    _, ambiguous = serve(under=["unshare", f"--map-user={NOBODY}"], **as_nobody())
    assert shows_profile(ambiguous) and not shows_profile(root_of(ambiguous), **as_nobody())
    for uid in (0, STRANGER):
        assert not shows_profile(url, **as_user(uid))
        assert not shows_profile(root_of(ambiguous), **as_user(uid))


@pytest.mark.parametrize("login, is_answered", [("owner", True), ("guest", False)])
def test_through_ssh(serve, spawn, workspace, login, is_answered):
    """sshd runs as root, as a machine's own does, with accounts that only it can see."""
    _, url = serve(**as_user(STRANGER))
    if run(tool("unshare"), "--mount", "true", status=None).returncode:
        pytest.skip("there is no permission to make a mount namespace")
    accounts = {"root": 0, "sshd": NOBODY, "owner": STRANGER, "guest": STRANGER - 1}
    (workspace / "passwd").write_text(
        "".join(f"{name}:x:{uid}:{uid}::/:/bin/sh\n" for name, uid in accounts.items())
    )
    (workspace / "sshd").write_text(
        f"""set -e; mount --bind passwd /etc/passwd; mount -t tmpfs none /run; mkdir -m755 /run/sshd
        exec {tool(SSHD)} -i -f/dev/null -h"$PWD/key" -oAuthorizedKeysFile="$PWD/key.pub" \\
            -oStrictModes=no"""
    )
    run(tool("ssh-keygen"), "-q", "-ted25519", "-N", "", "-f", workspace / "key")
    port = free_port()
    client = spawn(
        *(tool("ssh"), "-N", "-F/dev/null", "-ikey", "-oProxyCommand=unshare --mount sh sshd"),
        *("-oBatchMode=yes", "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"),
        *(f"-L127.0.0.1:{port}:localhost:{urllib.parse.urlsplit(url).port}", f"{login}@localhost"),
        cwd=workspace,
    )

    def is_forwarding():
        assert client.poll() is None, client.stderr.read()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(is_forwarding)
    assert shows_profile(f"http://localhost:{port}/") == is_answered


def serve_everywhere(serve, *options, **more):
    server, printed = serve("-http=0.0.0.0:0", *options, **more)
    assert re.match(rf"http://0\.0\.0\.0:\d+/{SECRET}/", printed)
    return server, printed.replace("0.0.0.0", "127.0.0.1")


def test_other_addresses_need_the_secret(serve):
    _, url = serve_everywhere(serve)
    root, secret = root_of(url), url.split("/")[3]
    assert secret not in serve_everywhere(serve)[1]
    assert shows_profile(url) and shows_profile(url, **as_nobody())
    almost = secret[:-1] + ("1" if secret[-1] == "0" else "0")
    for wrong in ("", f"{almost}/", f"{secret[:-1]}/", f"{secret}0/", secret, "/", "x/../"):
        assert not shows_profile(root + wrong)
    for options in ([], ["-HHost: elsewhere.invalid"], ["-XPOST"]):
        status, reply = get(root, *options)
        assert status in (403, 405) and secret not in reply
    assert "Referrer-Policy: no-referrer" in get(url)[1]
    assert f"Location: /{secret}/\n" in get(url[:-1])[1]


def test_a_browser_is_started_without_the_secret(serve, workspace):
    opened, opener = workspace / "opened", workspace / "opener"
    os.mkfifo(opened)
    opener.write_text(f'#!/bin/sh\necho "$1" >{opened}\n')
    opener.chmod(0o700)
    _, url = serve_everywhere(serve, "-web", env={**os.environ, "BROWSER": str(opener)})
    ticket = opened.read_text().strip().replace("0.0.0.0", "127.0.0.1")
    secret = url.split("/")[3]
    assert secret not in ticket
    if os.geteuid() == 0:
        assert get(ticket, **as_user(NOBODY))[0] == 403
    assert f"Location: /{secret}/?view=graph\n" in get(ticket)[1]
    assert get(ticket)[0] == 403


def test_the_page_works_below_the_secret(serve):
    _, url = serve_everywhere(serve)
    node()
    browser = Browser(tool("chromium"))
    try:
        browser.call("fresh", {})
        browser.act("goto", url)
        browser.act("click", "#tabs a[href*='view=top']")
        browser.act("reload")
        assert browser.call("url") == f"{url}?view=top"
        assert FUNCTION in "".join(browser.call("all", "main td", "each.textContent"))
        links = browser.call("all", "a[href]", "each.href")
        assert links and all(link.startswith(url) for link in links)
        assert browser.call("problems") == []
    finally:
        browser.close()


def test_another_users_prometheus_can_scrape(spawn):
    recorder = spawn(DWELL, "record", "--listen=0", "--", "cat")
    url = next(found[0] for line in recorder.stderr if (found := re.search(r"http://\S+", line)))
    assert get(f"{url}/metrics", **as_nobody())[0] == 200
