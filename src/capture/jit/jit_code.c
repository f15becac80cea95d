#include "capture/jit/jit_code.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"
#include "capture/jit/perf_map.h"
#include "capture/jit/unwind_table.h"
#include "capture/names/frame_kind.h"
#include "capture/processes/proc_files.h"
#include "recording/chunk.h"

/* A frame's address has this bit, a function's index and an offset; or a period and an address. */
#define PINNED (UINT64_C(1) << 63)

enum {
    OFFSET_BITS = 32,
    ADDRESS_BITS = 48, /* no kernel maps higher unless it is asked to */
    PERIODS = 1 << (63 - ADDRESS_BITS),
    READ_SIZE = 256 << 10,
    V8_LINE_SHIFT = 0x40, /* where `perf inject` once put the code in the files that it makes */
};

/* With the lock held. True if all has been read. */
static bool read_more(struct jit_code *code)
{
    struct growing_file *file = &code->file;
    int64_t now_ns = code->polled_ns = monotonic_ns();
    if (file->descriptor < 0)
        return true;
    bool has_all = growing_file_read(file, READ_SIZE);
    /* What the file held when it was found is older than any sample that it names. */
    struct time_bracket came = {code->read_ns,
                                code->read_ns ? GREATER(file->modified_ns, code->read_ns) : 0};
    struct text bytes = buffer_text(&file->unused);
    size_t used = code->is_dump ? jitdump_read(&code->dump, &code->history, bytes, came)
                                : perf_map_read(&code->history, bytes, came);
    /* A line that goes on and on keeps its start. */
    if (!code->is_dump && !used)
        file->unused.count = LESSER(file->unused.count, LONGEST_MAP_LINE);
    growing_file_use(file, used);
    code->read_ns = has_all ? now_ns : code->read_ns;
    return has_all;
}

void jit_code_poll(struct jit_code *code)
{
    if (pthread_mutex_trylock(&code->lock) != 0)
        return;
    read_more(code);
    pthread_mutex_unlock(&code->lock);
}

/* A runtime maps its jitdump, so that perf hears of it. */
static int open_dump(const struct jit_code *code, bool *is_foreign)
{
    CLEANUP(proc_mappings_deinit) struct proc_mappings mappings = {0};
    proc_read_mappings(code->pid, &mappings);
    AUTO_FREE char *name = format_string("jit-%d.dump", code->inner_pid);
    vector_each (mapping, &mappings.all) {
        if (strcmp(path_base(mapping->file.path), name) != 0)
            continue;
        AUTO_FREE char *path = format_string("/proc/%d/root%s", code->pid, mapping->file.path);
        return open_file_of_process(code->pid, AT_FDCWD, path, is_foreign);
    }
    return -1;
}

bool jit_code_find_file(struct jit_code *code, const struct address_space *space)
{
    if (code->file.descriptor >= 0)
        return true;
    bool is_foreign = false;
    AUTO_FREE char *name = format_string("perf-%d.map", code->inner_pid);
    int dump = open_dump(code, &is_foreign);
    struct growing_file file = {
        .pid = code->pid,
        .descriptor =
            dump >= 0 ? dump
                      : open_file_of_process(code->pid, code->temporary_folder, name, &is_foreign)};
    if (file.descriptor >= 0)
        growing_file_find_stream(&file, space);
    pthread_mutex_lock(&code->lock);
    code->file = file;
    code->is_dump = dump >= 0;
    code->has_foreign_file = is_foreign && file.descriptor < 0;
    pthread_mutex_unlock(&code->lock);
    return file.descriptor >= 0 || is_foreign;
}

static uint64_t join_period(struct jit_code *code, int64_t time_ns, uint64_t batch_number)
{
    pthread_mutex_lock(&code->periods_lock);
    bool is_new = !code->period_count || code->period_batch != batch_number;
    code->period_count += is_new;
    code->period_batch = batch_number;
    uint64_t index = (code->period_count - 1) % PERIODS;
    if (index == code->periods.count)
        vector_push(&code->periods, {0});
    struct time_bracket *period = &vector_at(&code->periods, index);
    period->earliest_ns = is_new ? time_ns : LESSER(period->earliest_ns, time_ns);
    period->latest_ns = is_new ? time_ns : GREATER(period->latest_ns, time_ns);
    pthread_mutex_unlock(&code->periods_lock);
    return index;
}

struct code_frame jit_code_frame(struct module *module, uint64_t address, int64_t time_ns,
                                 uint64_t batch_number, struct jit_rule *registered)
{
    struct jit_code *code = module->names;
    struct code_frame frame = {.module = module};
    /* Whoever else has the lock reads only a little at a time. A JVM's map is read whole. */
    if (code->runtime != RUNTIME_JVM) {
        pthread_mutex_lock(&code->lock);
        const struct code_history *history = &code->history;
        if (code->read_ns < time_ns && code->polled_ns < time_ns)
            read_more(code);
        const struct jit_function *function =
            code->read_ns >= time_ns ? code_history_find(history, address, time_ns, false) : NULL;
        if (function)
            frame.address = PINNED |
                            (uint64_t)(function - history->functions.items) << OFFSET_BITS |
                            (address - function->start);
        if (function && function->unwind_table)
            *registered =
                unwind_table_rule(string_table_text(&history->strings, function->unwind_table),
                                  address - function->start);
        pthread_mutex_unlock(&code->lock);
    }
    if (!frame.address)
        frame.address = join_period(code, time_ns, batch_number) << ADDRESS_BITS |
                        address % (UINT64_C(1) << ADDRESS_BITS);
    return frame;
}

static void explain_gaps(const struct jit_code *code, struct warnings *warnings)
{
    const struct jvm_follower *jvm = &code->jvm;
    if (code->has_foreign_file)
        warnings_add(warnings, "the map of %s's code is ignored, as it belongs to another user",
                     code->program);
    else if (code->runtime == RUNTIME_V8 && code->file.descriptor < 0)
        warnings_add(warnings,
                     "JavaScript functions have no names: run %s with --perf-basic-prof "
                     "--interpreted-frames-native-stack",
                     code->program);
    if (jvm->jvm.flags.are_known && !jvm->jvm.flags.preserves_frame_pointer)
        warnings_add(warnings,
                     "Java methods have no callers: run %s with -XX:+PreserveFramePointer",
                     code->program);
    if (jvm->error)
        warnings_add(warnings, "Java methods have no names, as the JVM gave no map: %s",
                     jvm->error->message);
    if (code->dump.is_damaged)
        warnings_add(warnings, "the jitdump of %s is damaged, so its later samples have no names",
                     code->program);
    else if (code->history.is_full)
        warnings_add(warnings,
                     "%s has generated more than the limit of %d functions or %d MiB of names, so "
                     "its later samples have no names",
                     code->program, MOST_JIT_FUNCTIONS, MOST_JIT_BYTES >> 20);
}

static bool catch_up(struct module *module, struct warnings *warnings)
{
    struct jit_code *code = module->names;
    for (bool has_all = false; !has_all;) {
        pthread_mutex_lock(&code->lock);
        if ((has_all = read_more(code))) {
            jvm_follower_refresh(&code->jvm);
            if (warnings)
                explain_gaps(code, warnings);
        }
        pthread_mutex_unlock(&code->lock);
    }
    return true;
}

static const struct jit_function *find_function(struct jit_code *code, uint64_t frame,
                                                uint64_t *offset)
{
    const struct code_history *history = &code->history;
    *offset = (uint32_t)frame;
    if (frame & PINNED)
        return &vector_at(&history->functions, (frame - PINNED) >> OFFSET_BITS);
    pthread_mutex_lock(&code->periods_lock);
    struct time_bracket period = vector_at(&code->periods, frame >> ADDRESS_BITS);
    pthread_mutex_unlock(&code->periods_lock);
    uint64_t address = frame % (UINT64_C(1) << ADDRESS_BITS);
    const struct jit_function *first =
        code_history_find(history, address, period.earliest_ns, true);
    const struct jit_function *last = code_history_find(history, address, period.latest_ns, true);
    /* A JVM's code that has been freed meanwhile has left nothing else there to run. */
    if (first && !last && first->gone_ns &&
        code_history_find(history, address, first->gone_ns - 1, false) == first)
        last = first;
    if (!first || !last || first->name != last->name)
        return NULL;
    *offset = address - last->start;
    return last;
}

static void name_frame(struct code_frame frame, source_frame_vector *lines,
                       struct warnings *warnings)
{
    (void)warnings;
    struct jit_code *code = frame.module->names;
    const struct code_history *history = &code->history;
    struct source_frame line = {.symbol = FRAME_UNKNOWN, .file = ""};
    uint64_t offset;
    pthread_mutex_lock(&code->lock);
    const struct jit_function *function = find_function(code, frame.address, &offset);
    if (function)
        line = (struct source_frame){.symbol = string_table_get(&history->strings, function->name),
                                     .file = string_table_get(&history->strings, function->file),
                                     .line = code_history_line(history, function, offset),
                                     .start_line = function->start_line};
    pthread_mutex_unlock(&code->lock);
    vector_push(lines, line);
}

static void destroy(void *state)
{
    AUTO_FREE struct jit_code *code = state;
    jvm_follower_stop(&code->jvm);
    growing_file_deinit(&code->file);
    jitdump_deinit(&code->dump);
    code_history_deinit(&code->history);
    vector_free(&code->periods);
    close_pointee(&code->temporary_folder);
    free(code->program);
}

struct module *jit_code_create(pid_t pid, enum jit_runtime runtime, const char *program)
{
    static const struct frame_kind kind = {
        .open = catch_up, .name = name_frame, .hides_addresses = true};
    AUTO_FREE char *folder = format_string("/proc/%d/root/tmp", pid);
    struct jit_code *code = must_malloc(sizeof *code);
    *code = (struct jit_code){
        .pid = pid,
        .inner_pid = proc_inner_id(pid, pid) ?: pid,
        .runtime = runtime,
        .program = copy_string(program),
        .temporary_folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC),
        .periods_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .file.descriptor = -1,
        .dump = {.clock_offset_ns = proc_clock_offset_ns(pid),
                 .line_shift = runtime == RUNTIME_V8 ? V8_LINE_SHIFT : 0},
    };
    return module_create_of_kind(&kind, JIT_MODULE_PATH, code, destroy);
}
