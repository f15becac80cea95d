#include "capture/jit/perf_map.h"

#include "base/scan.h"

static bool read_line(struct code_history *history, struct text line, struct jit_function *function)
{
    if (!scan_hex(&line, &function->start) || !scan_hex(&line, &function->size) ||
        !code_history_has_room(history, function->came.earliest_ns))
        return false;
    line = text_trim(line);
    line.length = LESSER(line.length, LONGEST_MAP_LINE);
    code_history_name(history, function, line);
    return function->name;
}

size_t perf_map_read(struct code_history *history, struct text bytes, struct time_bracket came)
{
    const char *last = memrchr(bytes.start, '\n', bytes.length);
    bytes.length = last ? (size_t)(last + 1 - bytes.start) : 0;
    for (struct lines lines = lines_of(bytes); lines_next(&lines);) {
        struct jit_function function = {.came = came};
        if (read_line(history, lines.line, &function))
            code_history_add(history, function);
    }
    return bytes.length;
}

void perf_map_read_snapshot(struct code_history *history, struct text bytes,
                            struct time_bracket came)
{
    size_t old_count = history->functions.count;
    AUTO_FREE bool *is_listed = must_calloc(old_count, sizeof *is_listed);
    for (struct lines lines = lines_of(bytes); lines_next(&lines);) {
        struct jit_function function = {.came = came};
        if (!read_line(history, lines.line, &function))
            continue;
        const struct jit_function *known =
            code_history_find(history, function.start, came.earliest_ns, false);
        size_t index = known ? (size_t)(known - history->functions.items) : old_count;
        if (known && index < old_count && known->start == function.start &&
            known->size == function.size && known->name == function.name)
            is_listed[index] = true;
        else
            code_history_add(history, function);
    }
    for (size_t i = 0; i < old_count; i++)
        if (!is_listed[i] && !history->functions.items[i].gone_ns)
            history->functions.items[i].gone_ns = came.latest_ns;
}
