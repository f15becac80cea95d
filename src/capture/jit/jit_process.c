#include "capture/jit/jit_process.h"

#include "base/clock.h"
#include "capture/processes/proc_files.h"
#include "processor/processor.h"
#include "unwind/control_flow.h"

#define FIRST_SEARCH_INTERVAL_NS (5 * MILLISECOND)
#define LONGEST_SEARCH_INTERVAL_NS (2 * SECOND)
/* Other code may take an address, and nothing tells of that in time. */
#define RULE_LIFETIME_NS (250 * MILLISECOND)
#define POLLING_LINGERS_NS SECOND

enum {
    PAGE = 4096,
    BYTES_AFTER_CALL = 32,
    BYTES_BEFORE_LEAF = 256,
    BYTES_AFTER_LEAF = 2048,
    LONGEST_CALL = 8,
};

/* A piece of the process's code, in the form that the decoders take. */
struct code_window {
    struct elf_file file;
    struct elf_segment segment;
    uint8_t bytes[BYTES_BEFORE_LEAF + BYTES_AFTER_LEAF];
};

static bool read_window(const struct jit_process *process, uint64_t start, size_t size,
                        struct code_window *window)
{
    size = proc_read_memory(process->pid, start, window->bytes, size);
    window->segment = (struct elf_segment){.start = start, .end = start + size, .executable = true};
    window->file = (struct elf_file){.bytes = cursor_over(window->bytes, size),
                                     .segments = {.items = &window->segment, .count = 1}};
    return size;
}

/* The loader's view of a process has its binaries alone. The kernel's has all that can run. */
static bool may_be_code(const struct jit_process *process, uint64_t address)
{
    if (vector_find_range(&process->space->regions, address))
        return true;
    vector_each (region, &process->space->regions)
        if (!region->module)
            return false;
    return true;
}

static bool follows_call(void *context, uint64_t address)
{
    const struct jit_process *process = context;
    const struct code_region *region = vector_find_range(&process->space->regions, address);
    if (region && region->module && region->module->readable)
        return host_processor->follows_call(&region->module->file, address - region->bias);
    struct code_window window;
    return may_be_code(process, address) &&
           read_window(process, address - LONGEST_CALL, LONGEST_CALL, &window) &&
           host_processor->follows_call(&window.file, address);
}

static bool is_same_function(void *context, uint64_t address, uint64_t return_address)
{
    const struct jit_process *process = context;
    const struct code_region *region = vector_find_range(&process->space->regions, address);
    if (region && region->module && region->module->readable)
        return control_flow_reaches(region->module->rules.control_flow,
                                    return_address - region->bias,
                                    address - region->bias) == CERTAINLY;
    struct jit_code *code = process->code->names;
    pthread_mutex_lock(&code->lock);
    const struct jit_function *function =
        code_history_find(&code->history, address, process->time_ns, true);
    bool is_same = !function || return_address - function->start <= function->size;
    pthread_mutex_unlock(&code->lock);
    return is_same;
}

/* False if there is no code there. */
static bool infer_rule(struct jit_process *process, uint64_t pc, bool is_in_call,
                       struct code_frame frame, struct jit_rule *rule)
{
    _Static_assert(sizeof *rule == sizeof(uint64_t), "it is a map's value");
    const struct map_entry *known = map_find(&process->rules, pc << 1 | is_in_call);
    if (known) {
        memcpy(rule, &known->number, sizeof *rule);
        return true;
    }
    struct code_window window;
    size_t before = is_in_call ? 0 : LESSER(pc % PAGE, BYTES_BEFORE_LEAF);
    if (frame.module) {
        *rule = jit_rule_infer(&frame.module->file, frame.address + is_in_call, is_in_call);
    } else if (read_window(process, pc - before,
                           before + (is_in_call ? BYTES_AFTER_CALL : BYTES_AFTER_LEAF), &window)) {
        *rule = jit_rule_infer(&window.file, pc, is_in_call);
    } else {
        /* The process has ended. Only a leaf may be without its frame. */
        *rule = (struct jit_rule){.kind = is_in_call ? JIT_BY_FRAME_POINTER : JIT_NO_RULE};
        return is_in_call || vector_find_range(&process->space->regions, pc);
    }
    /* V8 leaves no stale return address at the top of a frame, and its stubs have none. */
    const struct jit_code *code = process->code->names;
    if (!rule->kind)
        rule->kind = code->runtime == RUNTIME_V8 && !is_in_call ? JIT_PERHAPS_FRAMELESS
                                                                : JIT_BY_FRAME_POINTER;
    memcpy(&map_insert(&process->rules, pc << 1 | is_in_call)->number, rule, sizeof *rule);
    return true;
}

/* Its flags are final once it runs generated code. */
static void begin_following_jvm(struct jit_process *process)
{
    struct jit_code *code = process->code->names;
    struct jvm_flags flags = jvm_read_flags(process->pid, &process->engine);
    process->knows_flags = true;
    pthread_mutex_lock(&code->lock);
    code->jvm = (struct jvm_follower){.jvm = {.pid = code->pid,
                                              .inner_pid = code->inner_pid,
                                              .temporary_folder = code->temporary_folder,
                                              .flags = flags},
                                      .history = &code->history,
                                      .lock = &code->lock};
    jvm_follower_start(&code->jvm);
    pthread_mutex_unlock(&code->lock);
}

static bool describe(void *context, uint64_t pc, bool is_in_call, struct code_frame *frame,
                     struct jit_rule *rule)
{
    struct jit_process *process = context;
    const struct jit_code *code = process->code->names;
    if (!may_be_code(process, pc - is_in_call) ||
        !infer_rule(process, pc, is_in_call, *frame, rule))
        return false;
    if (frame->module)
        return true;
    struct jit_rule registered = {0};
    *frame = jit_code_frame(process->code, pc - is_in_call, process->time_ns, process->batch_number,
                            &registered);
    /* What the instructions prove goes first, as some runtimes' tables are off. */
    if (registered.kind && rule->kind != JIT_BY_STACK_POINTER && rule->kind != JIT_BY_LINK)
        *rule = registered;
    if (code->runtime == RUNTIME_JVM && !process->knows_flags)
        begin_following_jvm(process);
    /* Otherwise the register may still point to an outer frame, and callers would be skipped. */
    if (code->runtime == RUNTIME_JVM && !code->jvm.jvm.flags.preserves_frame_pointer)
        rule->kind = JIT_NO_RULE;
    return true;
}

static enum jit_runtime find_engine(const struct address_space *space, struct code_region *engine)
{
    vector_each (region, &space->regions) {
        const char *name =
            region->module && region->module->readable ? path_base(region->module->path) : "";
        bool is_v8 = starts_with(name, "libnode.so") || strcmp(name, "node") == 0 ||
                     strcmp(name, "nodejs") == 0;
        /* Debian's `node` is a small program that loads libnode. */
        if (strcmp(name, "libjvm.so") == 0 || (is_v8 && (!engine->module || *name == 'l')))
            *engine = *region;
    }
    return !engine->module                                             ? OTHER_RUNTIME
           : strcmp(path_base(engine->module->path), "libjvm.so") == 0 ? RUNTIME_JVM
                                                                       : RUNTIME_V8;
}

bool jit_process_search(struct jit_process *process, const struct address_space *space)
{
    int64_t now_ns = monotonic_ns();
    struct jit_code *code = process->code ? process->code->names : NULL;
    if (now_ns < process->next_search_ns ||
        (code && (code->runtime == RUNTIME_JVM || code->file.descriptor >= 0)))
        return false;
    process->search_interval_ns =
        LESSER(process->search_interval_ns * 3 / 2 ?: FIRST_SEARCH_INTERVAL_NS,
               LONGEST_SEARCH_INTERVAL_NS);
    process->next_search_ns = now_ns + process->search_interval_ns;
    if (code)
        return jit_code_find_file(code, space);
    struct code_region engine = {0};
    enum jit_runtime runtime = find_engine(space, &engine);
    struct module *module =
        jit_code_create(process->pid, runtime,
                        space->executable ? path_base(space->executable->path) : "a program");
    if (runtime != RUNTIME_JVM && !jit_code_find_file(module->names, space) && !runtime) {
        module_release(module);
        return false;
    }
    process->code = module;
    process->engine = engine;
    module_retain(engine.module);
    process->guide = (struct jit_guide){.describe = describe,
                                        .follows_call = follows_call,
                                        .is_same_function = is_same_function,
                                        .context = process,
                                        .engine = runtime == RUNTIME_V8 ? engine.module : NULL};
    return true;
}

const struct jit_guide *jit_process_guide(struct jit_process *process,
                                          const struct address_space *space, int64_t time_ns,
                                          uint64_t batch_number)
{
    if (!process->code)
        return NULL;
    jit_process_search(process, space);
    if (time_ns - process->rules_since_ns > RULE_LIFETIME_NS) {
        map_deinit(&process->rules);
        process->rules_since_ns = time_ns;
    }
    process->space = space;
    process->time_ns = time_ns;
    process->batch_number = batch_number;
    return &process->guide;
}

void jit_process_poll(struct jit_process *process)
{
    if (process->code && monotonic_ns() - process->time_ns < POLLING_LINGERS_NS)
        jit_code_poll(process->code->names);
}

void jit_process_deinit(struct jit_process *process)
{
    module_release(process->code);
    module_release(process->engine.module);
    map_deinit(&process->rules);
}
