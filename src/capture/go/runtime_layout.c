#include "capture/go/runtime_layout.h"

#include "capture/go/globals.h"

enum {
    WORD = sizeof(uint64_t),
    STRING_HEADER_SIZE = 2 * WORD,
    MAX_WAIT_REASONS = 256,
    LONGEST_WAIT_REASON = 64,
    LARGEST_SMALL_OBJECT = 32 << 10,
};

struct search {
    struct go_finder finder;
    struct go_runtime_layout *layout;
    uint64_t processor_type;
    const char *missing; /* the first thing of the current feature that was not as expected */
};

static uint64_t expect(struct search *search, uint64_t found, const char *name)
{
    search->missing = search->missing ?: found ? NULL : name;
    return found;
}

static struct go_field field_of(const struct search *search, uint64_t type, const char *path)
{
    return go_type_field(&search->finder.program.types, type, path);
}

static uint64_t offset_of(struct search *search, uint64_t type, const char *path, uint64_t size)
{
    struct go_field field = field_of(search, type, path);
    expect(search, field.size == size, path);
    return field.offset;
}

static uint64_t pointee_of(const struct search *search, uint64_t type, const char *path)
{
    return go_type_pointee(&search->finder.program.types, field_of(search, type, path).type);
}

/* Empty unless the file has a short string there. */
static struct text string_at(const struct elf_file *file, uint64_t header)
{
    struct cursor length = elf_file_at(file, header + WORD);
    uint64_t size = cursor_u64(&length);
    if (!size || size > LONGEST_WAIT_REASON)
        return TEXT("");
    struct cursor bytes = elf_file_at(file, elf_file_pointer_at(file, header));
    bytes = cursor_take(&bytes, size);
    return bytes.failed ? TEXT("") : cursor_text(bytes);
}

/* The table begins with an empty reason. Whatever follows its end is never asked for. */
static bool read_wait_reasons(struct search *search)
{
    const struct elf_file *file = search->finder.program.table.file;
    AUTO_VECTOR u64_vector tables = {0};
    go_list_variables(&search->finder, "goroutineheader", &tables);
    go_list_variables(&search->finder, "waitReason.String", &tables);
    vector_each (table, &tables) {
        if (!text_is(string_at(file, *table + STRING_HEADER_SIZE), "GC assist marking"))
            continue;
        struct text reason;
        for (uint64_t number = 1;
             number < MAX_WAIT_REASONS &&
             (reason = string_at(file, *table + number * STRING_HEADER_SIZE)).length;
             number++)
            string_table_append(&search->layout->wait_reasons, reason);
        return true;
    }
    return false;
}

static void find_goroutines(struct search *search)
{
    struct go_runtime_layout *layout = search->layout;
    const struct go_program *program = &search->finder.program;
    uint64_t g = program->goroutine_type;
    layout->g.size = go_type_size(&program->types, g);
    expect(search, layout->g.size <= MAX_GOROUTINE_SIZE, "the size of a goroutine");
    const struct {
        uint64_t *offset;
        const char *path;
        uint64_t size;
    } fields[] = {
        {&layout->g.stack_low, "stack.lo", WORD},
        {&layout->g.stack_high, "stack.hi", WORD},
        {&layout->g.thread, "m", WORD},
        {&layout->g.sp, "sched.sp", WORD},
        {&layout->g.pc, "sched.pc", WORD},
        {&layout->g.link, "sched.lr", WORD},
        {&layout->g.call_sp, "syscallsp", WORD},
        {&layout->g.call_pc, "syscallpc", WORD},
        {&layout->g.status, "atomicstatus", 4},
        {&layout->g.id, "goid", WORD},
        {&layout->g.wait_reason, "waitreason", 1},
        {&layout->g.switch_count, "trackingSeq", 1},
        {&layout->g.creator, "gopc", WORD},
        {&layout->g.start, "startpc", WORD},
        {&layout->g.labels, "labels", WORD},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        *fields[i].offset = offset_of(search, g, fields[i].path, fields[i].size);
        expect(search, *fields[i].offset < MAX_GOROUTINE_SIZE - WORD, fields[i].path);
    }
    expect(search, read_wait_reasons(search), "the reasons for waiting");

    struct go_function labelling;
    if (go_table_function_named(&program->table, "runtime/pprof.Do", &labelling)) {
        layout->labelling.start = labelling.entry;
        layout->labelling.size = labelling.end - labelling.entry;
        layout->labelling.context = machine_go_result_slot(
            program, &labelling, "runtime/pprof.WithLabels", &search->finder.reader);
    }

    uint64_t m = pointee_of(search, g, "m");
    layout->m.id = offset_of(search, m, "procid", WORD);
    layout->m.goroutine = offset_of(search, m, "curg", WORD);
    layout->m.next = offset_of(search, m, "alllink", WORD);
    layout->threads = expect(search,
                             GO_FIND(&search->finder, USED_BY("mcommoninit"), USED_BY("mexit"),
                                     NOT_USED_BY("allgadd"), NOT_USED_BY("mstartm0"),
                                     NOT_USED_BY("newm"), NOT_USED_BY("stopm")),
                             "allm");
}

static uint64_t find_processor_type(struct search *search)
{
    const struct go_program *program = &search->finder.program;
    struct go_function function;
    AUTO_VECTOR u64_vector addresses = {0};
    if (go_table_function_named(&program->table, "runtime.procresize", &function))
        machine_go_list_addresses(program, &function, &search->finder.reader, &addresses);
    vector_each (address, &addresses)
        if (text_is(go_type_name(&program->types, *address), "runtime.p"))
            return *address;
    return 0;
}

static bool has_function(const struct search *search, const char *name)
{
    struct go_function function;
    return go_table_function_named(&search->finder.program.table, name, &function);
}

/* The runtime tests the flag, and then sets the rate. */
static uint64_t find_heap_off_flag(struct search *search)
{
    AUTO_VECTOR u64_vector used = {0};
    go_list_variables(&search->finder, "schedinit", &used);
    go_list_variables(&search->finder, "init", &used);
    for (size_t i = 1; i < used.count; i++) {
        struct cursor flag = elf_file_at(search->finder.program.table.file, used.items[i - 1]);
        if (used.items[i] == search->layout->heap_rate)
            return cursor_u8(&flag) == 1 ? used.items[i - 1] : 0;
    }
    return 0;
}

/* Until Go 1.19, runtime.init stores the default rate from a constant in its code. False if
 * unclear. */
static bool find_heap_rate_constant(struct search *search)
{
    static const uint32_t default_rate = 512 << 10;
    const struct go_table *table = &search->finder.program.table;
    AUTO_VECTOR u64_vector used = {0};
    go_list_variables(&search->finder, "init", &used);
    bool sets_rate = false;
    vector_each (address, &used)
        sets_rate |= *address == search->layout->heap_rate;
    struct go_function init;
    if (!sets_rate || !go_table_function_named(table, "runtime.init", &init))
        return true;
    search->layout->heap_rate_constant =
        machine_go_find_constant(&search->finder.program, &init, default_rate);
    return search->layout->heap_rate_constant;
}

static void find_heap(struct search *search)
{
    struct go_runtime_layout *layout = search->layout;
    layout->heap_buckets = expect(search,
                                  GO_FIND(&search->finder, USED_BY("stkbucket"),
                                          USED_BY("mProf_FlushLocked", "mProf_PostSweep")),
                                  "mbuckets");
    layout->heap_rate = expect(search,
                               GO_FIND(&search->finder, USED_BY("profilealloc", "nextSample"),
                                       USED_BY("allocmcache", "nextSample")),
                               "MemProfileRate");
    layout->has_c_code = has_function(search, "crosscall2");
    layout->reads_own_heap_profile = has_function(search, "runtime.memProfileInternal") ||
                                     has_function(search, "runtime.MemProfile");
    if (layout->reads_own_heap_profile)
        return;
    layout->heap_off_flag = find_heap_rate_constant(search) ? find_heap_off_flag(search) : 0;
    expect(search, layout->processors, "allp");
    layout->p.cache = offset_of(search, search->processor_type, "mcache", WORD);
    uint64_t cache = pointee_of(search, search->processor_type, "mcache");
    layout->cache.countdown = offset_of(search, cache, "nextSample", WORD);
    layout->cache.rate = field_of(search, cache, "memProfRate").offset;
}

static bool read_class_sizes(struct search *search)
{
    static const uint16_t first_sizes[] = {0, 8, 16, 24, 32, 48, 64, 80};
    const struct elf_file *file = search->finder.program.table.file;
    uint16_t *sizes = search->layout->class_sizes;
    size_t count = search->layout->release->generation.class_count;
    AUTO_VECTOR u64_vector tables = {0};
    go_list_variables(&search->finder, "(*mcentral).grow", &tables);
    go_list_variables(&search->finder, "(*mcentral).cacheSpan", &tables);
    go_list_variables(&search->finder, "mallocinit", &tables);
    vector_each (table, &tables) {
        struct cursor stored = elf_file_at(file, *table);
        cursor_copy(&stored, sizes, count * sizeof *sizes);
        if (!stored.failed && memcmp(sizes, first_sizes, sizeof first_sizes) == 0 &&
            sizes[count - 1] == LARGEST_SMALL_OBJECT)
            return true;
    }
    return false;
}

static void find_metrics(struct search *search)
{
    struct go_runtime_layout *layout = search->layout;
    const struct go_release *release = layout->release;
    expect(search, layout->memstats, "memstats");
    uint64_t with_generations =
        GO_FIND(&search->finder,
                FIELDS_USED_BY("(*sweepLocked).sweep", NULL, release->memstats.generations),
                FIELDS_USED_BY("(*mheap).allocSpan", NULL, release->memstats.generations),
                FIELDS_USED_BY("gcMarkTermination", NULL, release->memstats.last_end,
                               release->memstats.pauses));
    expect(search, with_generations == layout->memstats, "memstats.heapStats");
    expect(search, read_class_sizes(search), "the size classes");

    const uint32_t *spare = release->scheduler.spare_goroutines;
    layout->scheduler = expect(
        search,
        GO_FIND(&search->finder, FIELDS_USED_BY("gfput", "gfpurge", release->scheduler.spare_lock),
                FIELDS_USED_BY("newproc1", NULL, release->scheduler.own_goroutines),
                FIELDS_USED_BY("goexit0", "gdestroy", release->scheduler.own_goroutines)),
        "sched");
    expect(search, layout->processors, "allp");
    layout->p.spare_goroutines =
        offset_of(search, search->processor_type, spare[1] ? "gFree.size" : "gFree.n", 4);
}

static void find_collections(struct search *search)
{
    const uint32_t *times = search->layout->release->phase_times;
    expect(search, search->layout->memstats, "memstats");
    search->layout->collector = expect(
        search,
        GO_FIND(&search->finder,
                FIELDS_USED_BY("gcMarkTermination", NULL, times[0], times[1], times[2], times[3]),
                FIELDS_USED_BY("gcStart", NULL, times[0]),
                FIELDS_USED_BY("gcMarkDone", NULL, times[2])),
        "work");
}

/* What several features use. Each says for itself whether it needs it. */
static void find_shared(struct search *search)
{
    struct go_runtime_layout *layout = search->layout;
    const struct go_release *release = layout->release = search->finder.program.release;
    layout->goroutines = search->finder.program.all_goroutines;
    layout->type_names = search->finder.program.types.base;
    layout->start_time = GO_FIND(&search->finder, USED_BY("main"), USED_BY("gcMarkTermination"),
                                 USED_BY("doInit1", "doInit"), NOT_USED_BY("allgadd"));
    layout->processors = GO_FIND(&search->finder, FIELDS_USED_BY("preemptall", "retake", 0, WORD),
                                 FIELDS_USED_BY("procresize", NULL, 0, WORD, 2 * (uint64_t)WORD),
                                 FIELDS_USED_BY("timeSleepUntil", NULL, 0, WORD));
    search->processor_type = find_processor_type(search);
    layout->memstats = GO_FIND(
        &search->finder, FIELDS_USED_BY("gcMarkTermination", NULL, release->memstats.collections,
                                        release->memstats.paused_ns, release->memstats.pauses,
                                        release->memstats.pause_ends, release->memstats.last_end));
}

void go_runtime_layout_refuse(struct go_runtime_layout *layout, const char *reason)
{
    for (size_t feature = 0; feature < GO_FEATURES; feature++)
        layout->refusals[feature] = layout->refusals[feature] ?: copy_string(reason);
}

void go_runtime_layout_init(struct go_runtime_layout *layout, const struct elf_file *file)
{
    static void (*const finders[GO_FEATURES])(struct search *) = {
        [GO_GOROUTINES] = find_goroutines,
        [GO_HEAP] = find_heap,
        [GO_METRICS] = find_metrics,
        [GO_COLLECTIONS] = find_collections,
    };
    *layout = (struct go_runtime_layout){0};
    struct search search = {.layout = layout};
    struct error *error = go_program_init(&search.finder.program, file, &search.finder.reader);
    if (error)
        go_runtime_layout_refuse(layout, error->message);
    else
        find_shared(&search);
    for (size_t feature = 0; !error && feature < GO_FEATURES; feature++) {
        search.missing = layout->start_time ? NULL : "runtimeInitTime";
        finders[feature](&search);
        if (search.missing)
            layout->refusals[feature] =
                format_string("its runtime differs from that of Go 1.%d, in %s",
                              layout->release->minor, search.missing);
    }
    error_free(error);
    instruction_reader_deinit(&search.finder.reader);
}

void go_runtime_layout_deinit(struct go_runtime_layout *layout)
{
    for (size_t feature = 0; feature < GO_FEATURES; feature++)
        free(layout->refusals[feature]);
    string_table_deinit(&layout->wait_reasons);
}
