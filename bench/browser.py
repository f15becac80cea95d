"""Drives Chromium through tests/viewers/browser.mjs, for the benchmarks and the tests."""

import json
import pathlib
import subprocess
from typing import Any

DRIVER = pathlib.Path(__file__).resolve().parents[1] / "tests/viewers/browser.mjs"


class Browser:
    def __init__(self, chromium: str) -> None:
        self.driver = subprocess.Popen(
            ["node", DRIVER, chromium], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def call(self, method: str, *arguments: Any) -> Any:
        """Calls a method of Playwright's page, or one that the driver adds."""
        assert self.driver.stdin and self.driver.stdout
        print(json.dumps([method, *arguments]), file=self.driver.stdin, flush=True)
        answer = json.loads(self.driver.stdout.readline())
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer["result"]

    def act(self, method: str, *arguments: Any) -> None:
        """The same, and then waits until dwell's page has drawn what it was asked for."""
        self.call(method, *arguments)
        self.call("waitForSelector", "main[aria-busy=false]", {"state": "attached"})

    def close(self) -> None:
        self.driver.communicate(timeout=60)
