#include "import/go/tables.h"

#include "capture/names/frame_kind.h"

#define TRACE_MODULE_PATH "[go trace]"

/* A frame's address is its program counter, which differs for each inlined function. */
struct trace_names {
    struct string_table strings;
    struct map indexes; /* by address: one more than an index in `frames` */
    source_frame_vector frames;
};

static const struct source_frame *source_of(struct code_frame frame)
{
    struct trace_names *names = frame.module->names;
    return &vector_at(&names->frames, map_insert(&names->indexes, frame.address)->number - 1);
}

static void name_frame(struct code_frame frame, source_frame_vector *lines,
                       struct warnings *warnings)
{
    (void)warnings;
    vector_push(lines, *source_of(frame));
}

static void destroy_names(void *state)
{
    AUTO_FREE struct trace_names *names = state;
    string_table_deinit(&names->strings);
    map_deinit(&names->indexes);
    vector_free(&names->frames);
}

const char *go_frame_name(struct code_frame frame)
{
    return source_of(frame)->symbol;
}

void go_tables_init(struct go_tables *tables)
{
    static const struct frame_kind kind = {.name = name_frame};
    *tables = (struct go_tables){
        .module = module_create_of_kind(&kind, TRACE_MODULE_PATH,
                                        must_calloc(1, sizeof(struct trace_names)), destroy_names)};
}

bool go_tables_string(const struct go_tables *tables, uint64_t id, struct text *text)
{
    const struct map_entry *entry = id ? map_find(&tables->strings, id) : NULL;
    *text = entry ? tables->texts.items[entry->number] : TEXT("");
    return entry || !id;
}

bool go_tables_stack(const struct go_tables *tables, uint64_t id, struct go_stack **stack)
{
    const struct map_entry *entry = id ? map_find(&tables->stacks, id) : NULL;
    *stack = entry ? entry->pointer : NULL;
    return entry || !id;
}

static void read_string(struct go_tables *tables, struct cursor *data)
{
    if (cursor_u8(data) != GO_STRING)
        cursor_fail(data);
    map_insert(&tables->strings, cursor_varint(data))->number = tables->texts.count;
    vector_push(&tables->texts, cursor_text(cursor_sized(data)));
}

static struct code_frame read_frame(struct go_tables *tables, struct cursor *data)
{
    struct trace_names *names = tables->module->names;
    uint64_t address = cursor_varint(data);
    uint64_t function_id = cursor_varint(data);
    uint64_t file_id = cursor_varint(data);
    uint32_t line = (uint32_t)cursor_varint(data);
    struct map_entry *index = map_insert(&names->indexes, address);
    if (!index->number) {
        struct text function = TEXT(""), file = TEXT("");
        if (!go_tables_string(tables, function_id, &function) ||
            !go_tables_string(tables, file_id, &file))
            cursor_fail(data);
        struct string_table *strings = &names->strings;
        string_id symbol =
            string_table_add(strings, function.length ? function : TEXT(FRAME_UNKNOWN));
        vector_push(&names->frames,
                    {.symbol = string_table_get(strings, symbol),
                     .file = string_table_get(strings, string_table_add(strings, file)),
                     .line = line});
        index->number = names->frames.count;
    }
    return (struct code_frame){.module = tables->module, .address = address};
}

static void read_stack(struct go_tables *tables, struct cursor *data)
{
    if (cursor_u8(data) != GO_STACK)
        cursor_fail(data);
    uint64_t id = cursor_varint(data);
    uint64_t count = cursor_varint(data);
    if (count > GO_MAX_FRAMES)
        cursor_fail(data);
    struct code_frame frames[GO_MAX_FRAMES];
    for (size_t i = 0; i < count && !data->failed; i++)
        frames[i] = read_frame(tables, data);
    if (data->failed)
        return;
    /* CPU samples have these below every goroutine, and other stacks do not. */
    while (count > 1 && (strcmp(go_frame_name(frames[count - 1]), "runtime.goexit") == 0 ||
                         strcmp(go_frame_name(frames[count - 1]), "runtime.main") == 0))
        count--;
    struct map_entry *distinct =
        map_insert(&tables->distinct_stacks, hash_bytes(frames, count * sizeof *frames));
    if (count && !distinct->pointer) {
        struct go_stack *stack = distinct->pointer = must_calloc(1, sizeof *stack);
        vector_append(&stack->frames, frames, count);
        stack->leaf = go_frame_name(frames[0]);
        stack->root = go_frame_name(frames[count - 1]);
    }
    map_insert(&tables->stacks, id)->pointer = distinct->pointer;
}

struct error *go_tables_enter(struct go_tables *tables, const struct go_generation *generation)
{
    map_deinit(&tables->strings);
    map_deinit(&tables->stacks);
    tables->texts.count = 0;
    bool has_failed = false;
    vector_each (batch, &generation->string_batches) {
        struct cursor data = *batch;
        while (cursor_left(&data))
            read_string(tables, &data);
        has_failed |= data.failed;
    }
    vector_each (batch, &generation->stack_batches) {
        struct cursor data = *batch;
        while (cursor_left(&data))
            read_stack(tables, &data);
        has_failed |= data.failed;
    }
    return has_failed ? error_new("its stacks or strings are damaged") : NULL;
}

void go_tables_deinit(struct go_tables *tables)
{
    map_each (entry, &tables->distinct_stacks) {
        struct go_stack *stack = entry->pointer;
        if (stack)
            vector_free(&stack->frames);
        free(stack);
    }
    map_deinit(&tables->distinct_stacks);
    map_deinit(&tables->strings);
    map_deinit(&tables->stacks);
    vector_free(&tables->texts);
    module_release(tables->module);
}
