"""Starts programs as they run in production: not as root, and with a limit on address space."""

import os
import pathlib
import subprocess
from collections.abc import Sequence
from typing import IO

NOBODY = 65534
ADDRESS_SPACE = 4 << 30

Command = Sequence[str | pathlib.Path]
Process = subprocess.Popen[bytes]


def start(
    command: Command, folder: pathlib.Path, output: int | IO[bytes], stdin: int = subprocess.DEVNULL
) -> Process:
    """The process leads a group of its own. `output` gets both of its output streams."""
    prefix = ["prlimit", f"--as={ADDRESS_SPACE}"]
    if os.geteuid() == 0:
        prefix += ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return subprocess.Popen(
        [*prefix, *command],
        cwd=folder,
        stdin=stdin,
        stdout=output,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
