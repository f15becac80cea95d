/* From the words of `dwell diff` to the runs of each side, and reading one of them. */
#pragma once

#include "diff/diff.h"
#include "profile/load/load.h"

struct diff_sides {
    struct arena paths;
    VECTOR(struct run_files {
        enum side side;
        uint64_t recording; /* whose pieces these are, or 0 */
        source_vector files;
    }) runs;
};

struct error *diff_sides_init(struct diff_sides *sides, char *const *words, size_t count);
/* Says the warnings as they come. */
struct error *diff_sides_read(const struct diff_sides *sides, struct report_settings settings,
                              struct diff *diff);
void diff_sides_deinit(struct diff_sides *sides);
