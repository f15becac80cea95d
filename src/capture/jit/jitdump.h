/* Reads jitdump files, as tools/perf/Documentation/jitdump-specification.txt in Linux has them. */
#pragma once

#include "base/buffer.h"
#include "capture/jit/code_history.h"

enum {
    LARGEST_JITDUMP_RECORD = 64 << 20
};

/* Set the first two, and zero the rest. */
struct jitdump {
    int64_t clock_offset_ns; /* of the writer's time namespace */
    uint64_t line_shift;     /* that the writer adds to the address of each line */
    bool has_header;
    bool has_own_clock;
    bool is_damaged;
    struct map by_index; /* the writer's number for a function, to its place in the history */
    /* For the next function. */
    struct buffer next_lines; /* the body of their record */
    string_id next_unwind_table;
};

/* Adds the whole records, and returns how much it has used. `came` is for a file without times. */
size_t jitdump_read(struct jitdump *dump, struct code_history *history, struct text bytes,
                    struct time_bracket came);
void jitdump_deinit(struct jitdump *dump);
