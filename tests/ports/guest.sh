#!/usr/bin/env bash
# Usage: guest.sh HOST_GO HOST_NEXT_GO PYTEST_ARGUMENT...
#
# Runs tests in the guest of vm.sh, whose kernel's settings are its own to change.
set -euo pipefail

go_wrapper() {
    rm -f "$1"
    printf '#!/bin/sh\nexec %q %q "$@"\n' "$PWD/tests/ports/on_host.sh" "$2" >"$1"
    chmod +x "$1"
}

mkdir -p /opt
cp -a build/dev/installed-aarch64 /opt/dwell
export DWELL_PREFIX=/opt/dwell DWELL_SANITIZED=/opt/dwell/bin/dwell PYTHONPYCACHEPREFIX=/var/pyc
export DWELL_COMPILER_LAUNCHER=$PWD/tests/ports/compile.sh
export DWELL_GO=/opt/go1.26 DWELL_NEXT_GO=/opt/go1.27
go_wrapper "$DWELL_GO" "$1"
go_wrapper "$DWELL_NEXT_GO" "$2"
go_wrapper /usr/lib/go-1.19/bin/go /usr/lib/go-1.19/bin/go
sysctl -q kernel.perf_event_paranoid=2

# A run is long, so each test is named as it ends.
python3 -m pytest -p no:cacheprovider -o "pythonpath=. tests/e2e" -vv --color=no --tb=short "${@:3}"
