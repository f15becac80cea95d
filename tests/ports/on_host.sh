#!/usr/bin/env bash
# Usage: on_host.sh COMPILER ARGUMENT...
#
# In the guest of vm.sh, has the host run a compiler of its own, for arm64, and fetches what -o names.
set -euo pipefail
job=$(mktemp -u "$BUILD_QUEUE/XXXXXX").build
words=() output=
for word in "$@"; do
    if [[ ${#words[@]} -gt 0 && ${words[-1]} == -o ]]; then
        output=$word word=$job.output
    fi
    words+=("$word")
done
{
    printf 'cd %q\n' "$PWD"
    printf '%q ' env GO111MODULE=off GOTOOLCHAIN=local "CGO_ENABLED=${CGO_ENABLED:-1}" "GOEXPERIMENT=${GOEXPERIMENT:-}" "${words[@]}"
} >"$job.draft"
mv "$job.draft" "$job"
until [[ -e $job.status ]]; do sleep 0.2; done
cat "$job.out"
cat "$job.err" >&2
[[ ! -e $job.output ]] || mv "$job.output" "$output"
exit "$(<"$job.status")"
