# Usage: awk -f includes.awk docs/architecture.md SOURCE...
# Checks that includes point up that page's table of folders, and never down.

BEGIN { FS = "/" }
FILENAME ~ /\.md$/ {
    if ($1 == "| `src" && !($2 in rank))
        rank[$2] = ++folders
    next
}
/^#include "/ && NF > 1 {
    split(FILENAME, path)
    from = path[2]
    to = substr($1, length("#include \"") + 1)
    runs_in_programs = from == "runtime" || from == "http"
    if (!(from in rank && to in rank) || rank[to] > rank[from] ||
        runs_in_programs && to != from && to != "wire") {
        print FILENAME ":" FNR ": " from " may not include from " to
        failed = 1
    }
}
END { exit failed }
