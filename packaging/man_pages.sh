#!/bin/sh
# Usage: man_pages.sh VERSION FOLDER [EMULATOR...] DWELL
set -eu
version=$1 folder=$2
shift 2

# Takes the help on standard input.
write_page() {
    awk -v page="$1" -v summary="$2" -v version="$version" -f "$(dirname "$0")/man_page.awk" \
        >"$folder/$1.1"
}

mkdir -p "$folder"
help=$("$@" --help)
printf '%s\n' "$help" | write_page dwell "show where a program's time and memory go"
printf '%s\n' "$help" | sed -n '/^Commands:/,/^$/s/^  //p' | while read -r command summary; do
    "$@" "$command" --help | write_page "dwell-$command" "$summary"
done
