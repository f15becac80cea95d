"""The main paths of the page, served and saved, in Debian's Firefox."""

import json
import socket

import pytest

from support import ROOT, SANITIZED, TIMEOUT, read_json, run, tool, wait_until
from test_web import duration, serve, shop, shop_file, text_top

__all__ = ["serve", "shop", "shop_file"]  # fixtures

PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0}


class Firefox:
    """Speaks Marionette: each message is its length, a colon, and JSON."""

    def __init__(self, connection):
        self.stream = connection.makefile("rwb")
        self.receive()
        self.call("NewSession")

    def receive(self):
        length = b""
        while not length.endswith(b":"):
            length += self.stream.read(1) or pytest.fail("Firefox hung up")
        return json.loads(self.stream.read(int(length[:-1])))

    def call(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert not error, error
        return result

    def evaluate(self, expression):
        return self.call("ExecuteScript", script=f"return {expression}", args=[])["value"]

    def texts(self, selector):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.map((each) => each.textContent)")

    def act(self, command, **parameters):
        self.call(command, **parameters)
        wait_until(lambda: self.texts("main[aria-busy=false]"))
        assert self.texts("#problem") == [""]

    def press(self, key):
        steps = [{"type": "keyDown", "value": key}, {"type": "keyUp", "value": key}]
        self.act("PerformActions", actions=[{"type": "key", "id": "keys", "actions": steps}])

    def drag(self, *points):
        first, *rest = ({"type": "pointerMove", "x": int(x), "y": int(y)} for x, y in points)
        steps = [
            first,
            {"type": "pointerDown", "button": 0},
            *rest,
            {"type": "pointerUp", "button": 0},
        ]
        self.act("PerformActions", actions=[{"type": "pointer", "id": "mouse", "actions": steps}])

    def top_of(self, selector):
        return self.evaluate(f"document.querySelector('{selector}').getBoundingClientRect().top")


@pytest.fixture
def firefox(spawn, tmp_path):
    lines = (
        f"user_pref({json.dumps(key)}, {json.dumps(value)});\n"
        for key, value in PREFERENCES.items()
    )
    (tmp_path / "user.js").write_text("".join(lines))
    spawn(
        tool("firefox-esr"),
        "--headless",
        "--marionette",
        "--profile",
        tmp_path,
        env={"HOME": str(tmp_path)},
    )
    port = tmp_path / "MarionetteActivePort"
    wait_until(lambda: port.exists() and port.read_text())
    with socket.create_connection(("127.0.0.1", int(port.read_text())), TIMEOUT) as connection:
        yield Firefox(connection)


def test_the_served_page_and_the_saved_one(firefox, serve, shop, tmp_path):
    file = tmp_path / "page.html"
    run(SANITIZED, "export", "--format=html", "-o", file, shop)
    slowest = max(read_json("requests", shop), key=lambda each: each["duration_ns"])
    served = serve(shop, cwd=ROOT)
    for url, requests_key in (file.as_uri(), "3"), (served, "6"):
        firefox.act("Navigate", url=url)
        firefox.drag((400, firefox.top_of("canvas") + 30))
        assert firefox.texts("#filters .chip") == ["zoomed to a frame ✕"]
        firefox.press("2")
        assert firefox.texts("td.name")[0] in list(text_top(shop))[:5]
        firefox.press(requests_key)
        assert firefox.texts("#request") == [
            f"{duration(slowest['duration_ns'])} {slowest['name']}"
        ]

    for key, selector in ("3", ".listing"), ("4", "svg .node"), ("7", ".callers"), ("5", ".tracks"):
        firefox.press(key)
        assert firefox.texts(selector)
    y = firefox.top_of(".tracks") + 60
    firefox.drag((400, y), (600, y))
    assert " to " in firefox.texts("#filters .chip")[0]
