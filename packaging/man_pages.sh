#!/bin/sh
# Usage: man_pages.sh DWELL VERSION FOLDER
set -eu
dwell=$1 version=$2 folder=$3

write_page() {
    # shellcheck disable=SC2086 # no command is no word
    "$dwell" $1 --help | awk -v page="dwell${1:+-$1}" -v summary="$2" -v version="$version" \
        -f "$(dirname "$0")/man_page.awk" >"$folder/dwell${1:+-$1}.1"
}

mkdir -p "$folder"
write_page "" "show where a program's time and memory go"
"$dwell" --help | sed -n '/^Commands:/,/^$/s/^  //p' | while read -r command summary; do
    write_page "$command" "$summary"
done
