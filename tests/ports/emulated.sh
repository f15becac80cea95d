#!/bin/sh
# The dwell that `./dev test-emulated` has built.
exec qemu-aarch64 "$(dirname "$0")/../../build/dev/emulated/bin/dwell" "$@"
