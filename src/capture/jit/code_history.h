/*
 * Which function a JIT compiler had at each address, and when.
 *
 * A jitdump gives the time of each function. A perf map does not, so a function is known only to
 * have come between two readings of the file. If it replaced another, a sample between those two
 * times gets no name, as it could be either's.
 */
#pragma once

#include "base/map.h"
#include "base/string_table.h"

enum {
    MOST_JIT_FUNCTIONS = 4 << 20,
    MOST_JIT_BYTES = 256 << 20, /* of their names, lines and unwind tables */
};

#define LARGEST_JIT_FUNCTION (UINT64_C(1) << 32)

struct time_bracket {
    int64_t earliest_ns;
    int64_t latest_ns;
};

struct jit_line {
    uint32_t offset;
    uint32_t line;
    string_id file;
};

struct jit_function {
    uint64_t start;
    uint64_t size;
    struct time_bracket came;
    int64_t gone_ns; /* 0 unless it is known to have gone by then */
    string_id name;
    string_id file;
    uint32_t start_line;
    uint32_t first_line;
    uint32_t line_count;
    string_id unwind_table; /* its .eh_frame */
};

/* Zeroed, it is empty. */
struct code_history {
    VECTOR(struct jit_function) functions; /* in the order in which they came */
    struct string_table strings;
    VECTOR(struct jit_line) lines;
    /* A cell of addresses, to the last of its list of functions. Each size class has its own. */
    struct map cells;
    VECTOR(struct cell_link {
        uint32_t function;
        uint32_t previous; /* one more than an index, or 0 */
    }) links;
    bool is_full;
    int64_t full_ns; /* from then on nothing is found, as it may have been replaced unseen */
};

/* Cleans the name, as jit_name_clean does. */
void code_history_name(struct code_history *history, struct jit_function *function,
                       struct text raw_name);
void code_history_add(struct code_history *history, struct jit_function function);
/* False if there is no room for more. It then takes nothing more that comes after that time. */
bool code_history_has_room(struct code_history *history, int64_t time_ns);
/*
 * NULL if there is none, or more than one. With `may_be_later`, failing all else it is the first
 * that came later: a compiler may be slow to write.
 */
const struct jit_function *code_history_find(const struct code_history *history, uint64_t address,
                                             int64_t time_ns, bool may_be_later);
/* 0 if it has none in the function's own file. */
uint32_t code_history_line(const struct code_history *history, const struct jit_function *function,
                           uint64_t offset);
void code_history_deinit(struct code_history *history);
