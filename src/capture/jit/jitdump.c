#include "capture/jit/jitdump.h"

#include "base/clock.h"
#include "base/cursor.h"

enum {
    MAGIC = 0x4a695444,
    FILE_HEADER_SIZE = 40,
    FLAG_OWN_CLOCK = 1,
    RECORD_HEADER_SIZE = 16,
    LONGEST_PADDING = 8,
};

#define SAME_FILE "\xff" /* as the entry before */
#define URL_START "file://"

enum record_kind {
    CODE_LOAD,
    CODE_MOVE,
    CODE_LINES,
    CODE_UNWINDING = 4,
};

static int lower_offset_first(const void *left, const void *right)
{
    return COMPARE(((const struct jit_line *)left)->offset,
                   ((const struct jit_line *)right)->offset);
}

/* With a `name_size`, names are not read. False if an entry is not within the function. */
static bool read_entries(const struct jitdump *dump, struct code_history *history,
                         const struct jit_function *function, struct cursor body, size_t name_size)
{
    string_id file = function->file;
    uint64_t count = cursor_u64(&body);
    for (; count && !body.failed; count--) {
        uint64_t offset = cursor_u64(&body) - dump->line_shift - function->start;
        uint32_t line = cursor_u32(&body);
        cursor_u32(&body); /* the column */
        const char *path = name_size ? SAME_FILE : cursor_string(&body);
        cursor_take(&body, name_size);
        if (offset > LESSER(function->size, UINT32_MAX))
            return false;
        if (strcmp(path, SAME_FILE) != 0)
            file = string_table_intern(
                &history->strings, path + (starts_with(path, URL_START) ? strlen(URL_START) : 0));
        vector_push(&history->lines, {.offset = (uint32_t)offset, .line = line, .file = file});
    }
    return !body.failed && cursor_left(&body) <= LONGEST_PADDING;
}

/* Node.js 20 writes rubbish in place of each file's name, of the name's own length. */
static void read_lines(const struct jitdump *dump, struct code_history *history,
                       struct jit_function *function)
{
    struct cursor body = cursor_over(dump->next_lines.items, dump->next_lines.count);
    if (cursor_u64(&body) != function->start)
        return;
    size_t length = string_table_text(&history->strings, function->file).length;
    const size_t name_sizes[] = {0, length + 1, length + 1 + strlen(URL_START)};
    size_t first = history->lines.count;
    for (size_t i = 0; i < COUNT_OF(name_sizes); i++) {
        if (read_entries(dump, history, function, body, name_sizes[i]))
            break;
        history->lines.count = first;
    }
    function->first_line = (uint32_t)first;
    function->line_count = (uint32_t)(history->lines.count - first);
    if (!function->line_count)
        return;
    qsort(history->lines.items + first, function->line_count, sizeof(struct jit_line),
          lower_offset_first);
    function->file = function->file ?: history->lines.items[first].file;
}

/* The specification puts the table's index first. perf, V8 and Python have it last. */
static void read_unwinding(struct jitdump *dump, struct code_history *history, struct cursor body)
{
    uint64_t size = cursor_u64(&body);
    uint64_t index_size = cursor_u64(&body);
    cursor_u64(&body); /* how much of it is mapped */
    struct cursor table = cursor_take(&body, size);
    struct cursor id = cursor_from(table, sizeof(uint32_t));
    if (cursor_u32(&id) != 0)
        cursor_take(&table, index_size);
    table = cursor_take(&table, size - index_size);
    dump->next_unwind_table = string_table_add(&history->strings, cursor_text(table));
}

static void add_function(struct jitdump *dump, struct code_history *history,
                         struct jit_function function, uint64_t index)
{
    size_t place = history->functions.count;
    code_history_add(history, function);
    if (history->functions.count > place)
        map_insert(&dump->by_index, index)->number = place;
}

static void read_load(struct jitdump *dump, struct code_history *history, struct cursor body,
                      struct time_bracket came)
{
    struct jit_function function = {.unwind_table = dump->next_unwind_table};
    cursor_take(&body, 2 * sizeof(uint64_t)); /* the process, the thread, and the address again */
    function.start = cursor_u64(&body);
    function.size = cursor_u64(&body);
    function.came = came;
    uint64_t index = cursor_u64(&body);
    code_history_name(history, &function, text_of(cursor_string(&body)));
    read_lines(dump, history, &function);
    dump->next_lines.count = dump->next_unwind_table = 0;
    if (!body.failed && function.name)
        add_function(dump, history, function, index);
}

static void read_move(struct jitdump *dump, struct code_history *history, struct cursor body,
                      struct time_bracket came)
{
    cursor_take(&body, 3 * sizeof(uint64_t)); /* as in a load, and the old address */
    uint64_t start = cursor_u64(&body);
    cursor_u64(&body); /* the size, which cannot change */
    uint64_t index = cursor_u64(&body);
    const struct map_entry *known = map_find(&dump->by_index, index);
    if (!known || body.failed)
        return;
    struct jit_function moved = vector_at(&history->functions, known->number);
    history->functions.items[known->number].gone_ns = came.latest_ns;
    moved.start = start;
    moved.came = came;
    add_function(dump, history, moved, index);
}

/* False if more of the file is needed, or it is no jitdump. */
static bool read_header(struct jitdump *dump, struct cursor *file)
{
    struct cursor header = *file;
    if (cursor_left(file) < FILE_HEADER_SIZE)
        return false;
    uint32_t magic = cursor_u32(&header);
    cursor_u32(&header); /* the version */
    uint32_t size = cursor_u32(&header);
    header = cursor_from(*file, FILE_HEADER_SIZE - sizeof(uint64_t));
    dump->has_own_clock = cursor_u64(&header) & FLAG_OWN_CLOCK;
    dump->is_damaged = magic != MAGIC || size < FILE_HEADER_SIZE || size > LARGEST_JITDUMP_RECORD;
    dump->has_header = !dump->is_damaged && size <= cursor_left(file);
    cursor_take(file, dump->has_header ? size : 0);
    return dump->has_header;
}

size_t jitdump_read(struct jitdump *dump, struct code_history *history, struct text bytes,
                    struct time_bracket came)
{
    struct cursor file = cursor_over(bytes.start, bytes.length);
    if (!dump->is_damaged && !dump->has_header && !read_header(dump, &file) && !dump->is_damaged)
        return 0;
    while (!dump->is_damaged && cursor_left(&file) >= RECORD_HEADER_SIZE) {
        struct cursor head = file;
        uint32_t kind = cursor_u32(&head);
        uint32_t size = cursor_u32(&head);
        int64_t time_ns = (int64_t)(cursor_u64(&head) - (uint64_t)dump->clock_offset_ns);
        dump->is_damaged = size < RECORD_HEADER_SIZE || size > LARGEST_JITDUMP_RECORD;
        if (dump->is_damaged || size > cursor_left(&file))
            break;
        struct cursor body = cursor_from(cursor_take(&file, size), RECORD_HEADER_SIZE);
        /* The clock is the writer's choice. A time that has not come yet is of another. */
        dump->has_own_clock |= time_ns < 0 || time_ns > monotonic_ns();
        struct time_bracket when =
            dump->has_own_clock ? came : (struct time_bracket){time_ns, time_ns};
        if (!code_history_has_room(history, when.earliest_ns))
            continue;
        dump->next_lines.count *= kind != CODE_LINES;
        if (kind == CODE_LOAD)
            read_load(dump, history, body, when);
        else if (kind == CODE_MOVE)
            read_move(dump, history, body, when);
        else if (kind == CODE_LINES)
            buffer_add_text(&dump->next_lines, cursor_text(body));
        else if (kind == CODE_UNWINDING)
            read_unwinding(dump, history, body);
    }
    if (!dump->is_damaged)
        return bytes.length - cursor_left(&file);
    if (!history->is_full)
        history->full_ns = came.earliest_ns;
    history->is_full = true;
    return bytes.length;
}

void jitdump_deinit(struct jitdump *dump)
{
    map_deinit(&dump->by_index);
    buffer_deinit(&dump->next_lines);
}
