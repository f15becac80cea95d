#!/usr/bin/env bash
# Usage: compile.sh COMPILER ARGUMENT...
#
# In the guest of vm.sh, leaves a build to the host's copy of that compiler, if the host can see all
# that it reads, and it writes one file.
set -euo pipefail
tree=${0%/tests/ports/*}
case ${1##*/} in
gcc | g++) words=("${ROOT_ON_HOST%/*}/amd64-cross/usr/bin/aarch64-linux-gnu-${1##*/}") ;;
clang | clang++) words=("${1##*/}" --target=aarch64-linux-gnu) ;;
*) exec "$@" ;;
esac
for word in "${@:2}"; do
    if [[ ${words[-1]} == -o || $word == -Wl,-rpath,* ]]; then
        words+=("$word")
        continue
    fi
    word=${word/$DWELL_PREFIX/$tree/build/dev/installed-aarch64}
    [[ $word != -gsplit-dwarf* && ($word != */* || $word == *"$tree"/*) ]] || exec "$@"
    words+=("$word")
done
exec "$tree/tests/ports/on_host.sh" "${words[@]}" --sysroot="$ROOT_ON_HOST"
