#include "capture/jit/code_history.h"

#include "capture/jit/jit_names.h"

/* A function is listed in cells that are at least its own size, and so in one or two. */
enum {
    SMALLEST_CELL_BITS = 8,
    CELL_BITS_STEP = 4,
    LARGEST_CELL_BITS = 32,
    /* In a cell that has been reused more often than this, older functions are not found. */
    LONGEST_SEARCH = 4096,
};

static uint64_t cell_of(uint64_t address, unsigned bits)
{
    return address >> bits << 6 | bits;
}

void code_history_name(struct code_history *history, struct jit_function *function,
                       struct text raw_name)
{
    AUTO_BUFFER struct buffer name = {0};
    struct jit_source source = jit_name_clean(raw_name, &name);
    function->name = string_table_add(&history->strings, buffer_text(&name));
    function->file = string_table_add(&history->strings, source.file);
    function->start_line = source.line;
}

bool code_history_has_room(struct code_history *history, int64_t time_ns)
{
    size_t bytes = history->strings.arena.reserved + history->lines.count * sizeof(struct jit_line);
    if (!history->is_full &&
        (history->functions.count >= MOST_JIT_FUNCTIONS || bytes >= MOST_JIT_BYTES)) {
        history->is_full = true;
        history->full_ns = time_ns;
    }
    return !history->is_full;
}

void code_history_add(struct code_history *history, struct jit_function function)
{
    uint64_t last = function.start + function.size - 1;
    if (!function.size || function.size > LARGEST_JIT_FUNCTION || last < function.start)
        return;
    unsigned bits = SMALLEST_CELL_BITS;
    while (function.size > UINT64_C(1) << bits)
        bits += CELL_BITS_STEP;
    for (uint64_t cell = function.start >> bits; cell <= last >> bits; cell++) {
        struct map_entry *entry = map_insert(&history->cells, cell_of(cell << bits, bits));
        vector_push(&history->links, {.function = (uint32_t)history->functions.count,
                                      .previous = (uint32_t)entry->number});
        entry->number = history->links.count;
    }
    vector_push(&history->functions, function);
}

static bool is_same_function(const struct jit_function *a, const struct jit_function *b)
{
    return a->name == b->name && a->file == b->file && a->start_line == b->start_line;
}

struct candidates {
    const struct jit_function *certain;     /* the last that had come by the time */
    const struct jit_function *later;       /* the first that came after it */
    const struct jit_function *possible[2]; /* that may have come by then; two that differ */
};

static void consider(struct candidates *found, const struct jit_function *function, int64_t time_ns)
{
    if (function->came.latest_ns <= time_ns) {
        found->certain = found->certain && found->certain > function ? found->certain : function;
    } else if (function->came.earliest_ns >= time_ns) {
        found->later = found->later && found->later < function ? found->later : function;
    } else if (!*found->possible) {
        *found->possible = function;
    } else if (!is_same_function(*found->possible, function)) {
        found->possible[1] = function;
    }
}

const struct jit_function *code_history_find(const struct code_history *history, uint64_t address,
                                             int64_t time_ns, bool may_be_later)
{
    struct candidates found = {0};
    if (history->is_full && time_ns >= history->full_ns)
        return NULL;
    for (unsigned bits = SMALLEST_CELL_BITS; bits <= LARGEST_CELL_BITS; bits += CELL_BITS_STEP) {
        const struct map_entry *cell = map_find(&history->cells, cell_of(address, bits));
        for (uint64_t id = cell ? cell->number : 0, steps = 0; id && steps < LONGEST_SEARCH;
             id = history->links.items[id - 1].previous, steps++) {
            const struct jit_function *function =
                &history->functions.items[history->links.items[id - 1].function];
            if (address - function->start >= function->size)
                continue;
            consider(&found, function, time_ns);
            if (function->came.latest_ns <= time_ns)
                break;
        }
    }
    if (found.certain && found.certain->gone_ns && found.certain->gone_ns <= time_ns)
        found.certain = NULL;
    if (!*found.possible)
        return found.certain ?: may_be_later ? found.later : NULL;
    bool is_in_doubt =
        found.possible[1] || (found.certain && !is_same_function(found.certain, *found.possible));
    return is_in_doubt ? NULL : *found.possible;
}

uint32_t code_history_line(const struct code_history *history, const struct jit_function *function,
                           uint64_t offset)
{
    if (!function->line_count)
        return 0;
    const struct {
        const struct jit_line *items;
        size_t count;
    } lines = {history->lines.items + function->first_line, function->line_count};
    size_t after = vector_upper_bound(&lines, offset, offset);
    return after && lines.items[after - 1].file == function->file ? lines.items[after - 1].line : 0;
}

void code_history_deinit(struct code_history *history)
{
    vector_free(&history->functions);
    string_table_deinit(&history->strings);
    vector_free(&history->lines);
    map_deinit(&history->cells);
    vector_free(&history->links);
}
