/* A perf map, as it grows and as a snapshot, with the names in it; and Python's table of lines. */
#include "capture/jit/perf_map.h"
#include "capture/python/line_table.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text bytes = {(const char *)data, size};
    CLEANUP(code_history_deinit) struct code_history history = {0};
    REQUIRE(perf_map_read(&history, bytes, (struct time_bracket){1, 2}) <= size);
    perf_map_read_snapshot(&history, (struct text){bytes.start, size / 2},
                           (struct time_bracket){3, 5});
    vector_each (function, &history.functions)
        for (int64_t time_ns = 0; time_ns < 6; time_ns += 2) {
            uint64_t address = function->start + function->size - 1;
            const struct jit_function *found = code_history_find(&history, address, time_ns, true);
            REQUIRE(!found || (found->name && address - found->start < found->size));
        }
    AUTO_VECTOR line_table lines = {0};
    line_table_decode(&lines, cursor_over(data, size), 1);
    REQUIRE(lines.count <= size &&
            (!lines.count || line_table_find(&lines, 0) == lines.items->line));
    return 0;
}
