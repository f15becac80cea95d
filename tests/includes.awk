# Usage: awk -f includes.awk docs/architecture.md SOURCE...
# Checks the sources' includes against that page's table of folders:
# - every folder and subfolder of src/ has a row;
# - a file includes only from its own folder, and from those in earlier rows;
# - code that runs inside programs includes only its own tree and wire/;
# - no files include each other, even indirectly. x.c and x.h count as one file.

function folder_of(path) {
    sub(/\/[^\/]*$/, "", path)
    return path
}

function tree_of(path) {
    sub(/\/.*/, "", path)
    return path
}

function unit_of(path) {
    sub(/\.[ch]$/, "", path)
    return path
}

function fail(message) {
    print message
    failed = 1
}

function may_include(from, to,    tree) {
    tree = tree_of(from)
    if ((tree == "runtime" || tree == "http") && tree_of(to) != tree && to != "wire")
        return 0
    return to in rank && rank[to] <= rank[from]
}

# A depth-first search. An include of a unit that is still on the path closes a cycle.
function visit(unit, depth,    i, next_unit, cycle, step) {
    depth_on_path[unit] = depth
    path_at[depth] = unit
    for (i = 1; i <= include_count[unit]; i++) {
        next_unit = included[unit, i]
        if (!(next_unit in depth_on_path)) {
            visit(next_unit, depth + 1)
        } else if (depth_on_path[next_unit]) {
            cycle = ""
            for (step = depth_on_path[next_unit]; step <= depth; step++)
                cycle = cycle path_at[step] " -> "
            fail(included_at[unit, next_unit] ": include cycle: " cycle next_unit)
        }
    }
    depth_on_path[unit] = 0
}

FILENAME ~ /\.md$/ {
    if (match($0, /^\| `src\/[^`]*\/`/))
        rank[substr($0, length("| `src/") + 1, RLENGTH - length("| `src//`"))] = ++folder_count
    next
}

FNR == 1 {
    file = substr(FILENAME, length("src/") + 1)
    folder = folder_of(file)
    unit = units[++unit_count] = unit_of(file)
    if (!(folder in rank))
        fail(FILENAME ": src/" folder "/ has no row in the table of folders")
}

/^# *include "/ && folder in rank {
    split($0, quoted, "\"")
    header = quoted[2]
    if (header !~ /\//) {
        if (header != "dwell.h" && header != "dwell_http.h")
            fail(FILENAME ":" FNR ": name " header " by its path from src/")
        next
    }
    if (!may_include(folder, folder_of(header)))
        fail(FILENAME ":" FNR ": " folder " may not include from " folder_of(header))
    target = unit_of(header)
    if (target != unit && !((unit, target) in included_at)) {
        included[unit, ++include_count[unit]] = target
        included_at[unit, target] = FILENAME ":" FNR
    }
}

END {
    for (i = 1; i <= unit_count; i++)
        if (!(units[i] in depth_on_path))
            visit(units[i], 1)
    exit failed
}
