#include "unwind/go_step.h"

#include "processor/processor.h"
#include "symbols/function_bounds.h"
#include "wire/goroutine.h"

enum {
    LARGEST_CGO_CALL_FRAME = 64, /* what asmcgocall takes of the thread's stack */
    NO_OWNER = 1,                /* in place of an address */
};

struct go_function go_function_below(const struct walk *walk, size_t depth)
{
    struct go_function function;
    if (depth < walk->frames->count) {
        struct code_frame frame = walk->frames->items[walk->frames->count - 1 - depth];
        if (frame.module && frame.module->readable &&
            go_table_function(&frame.module->rules.go, frame.address, &function))
            return function;
    }
    return (struct go_function){.name = ""};
}

bool go_is_below(const struct walk *walk, size_t depth, const char *name)
{
    return strcmp(go_function_below(walk, depth).name, name) == 0;
}

struct code_frame go_locate(const struct walk *walk, uint64_t address)
{
    const struct code_region *region = vector_find_range(&walk->space->regions, address);
    if (!region || !region->module || !region->module->readable ||
        elf_file_was_overwritten(&region->module->file))
        return (struct code_frame){0};
    return (struct code_frame){.module = region->module, .address = address - region->bias};
}

struct code_frame go_called_function(const struct walk *walk, uint64_t return_address)
{
    struct code_frame site = go_locate(walk, return_address);
    if (!site.module)
        return site;
    uint64_t target = host_processor->call_target(&site.module->file, site.address);
    struct go_function function;
    if (!go_table_function(&site.module->rules.go, target, &function) || function.entry != target)
        return (struct code_frame){0};
    return (struct code_frame){.module = site.module, .address = target};
}

/* systemstack is given a closure, "f.func1", by f. */
struct code_frame go_owner_of_closure(const struct walk *walk)
{
    struct go_function closure = go_function_below(walk, 1);
    const char *suffix = strrchr(closure.name, '.');
    if (!go_is_below(walk, 0, "runtime.systemstack") || !suffix || !starts_with(suffix, ".func"))
        return (struct code_frame){0};
    struct module *module = vector_last(walk->frames).module;
    struct map_entry *owner = map_insert(&module->rules.closure_owners, closure.entry);
    if (!owner->number) {
        AUTO_FREE char *name = copy_prefix(closure.name, (size_t)(suffix - closure.name));
        struct go_function function;
        owner->number =
            go_table_function_named(&module->rules.go, name, &function) ? function.entry : NO_OWNER;
    }
    return owner->number == NO_OWNER
               ? (struct code_frame){0}
               : (struct code_frame){.module = module, .address = owner->number};
}

bool go_enter_goroutine_copy(struct walk *walk)
{
    const struct snapshot *snapshot = walk->snapshot;
    struct goroutine_copy copy;
    if (snapshot->stack_size < sizeof copy)
        return false;
    size_t end = snapshot->stack_size - sizeof copy;
    memcpy(&copy, snapshot->stack + end, sizeof copy);
    if (copy.check != (GOROUTINE_COPY_CHECK ^ copy.link) || copy.size > end ||
        copy.link - walk->registers.values[REGISTER_SP] >= LARGEST_CGO_CALL_FRAME)
        return false;
    walk->mirror = (struct snapshot){.stack_address = copy.sp,
                                     .stack = snapshot->stack + end - copy.size,
                                     .stack_size = copy.size};
    walk->registers.values[REGISTER_SP] = copy.sp;
    return true;
}

/* newstack keeps a copy of this: the start of a runtime.gobuf, for the growing function's caller.
 */
struct growing_call {
    uint64_t sp;
    uint64_t return_address;
    uint64_t goroutine;
    uint64_t never_set[2];
};

/* Its frame must be the one that the frame pointer points at. */
static bool fits_frame_pointer(const struct walk *walk, const struct growing_call *call)
{
    struct code_frame site = go_locate(walk, call->return_address - 1);
    struct go_function caller;
    if (!site.module || !go_table_function(&site.module->rules.go, site.address, &caller))
        return false;
    int32_t size = go_table_frame_size(&site.module->rules.go, &caller, site.address);
    return size > 0 && call->sp + (uint64_t)size - WORD == walk->registers.values[REGISTER_FP];
}

/* newstack also keeps the goroutine by itself, somewhere in its frame. */
static bool fits_goroutine(const struct walk *walk, const struct growing_call *call,
                           struct address_range frame)
{
    if (!call->sp || !call->return_address || !call->goroutine ||
        (call->sp | call->goroutine) % WORD || call->never_set[0] || call->never_set[1])
        return false;
    size_t mentions = 0;
    uint64_t word;
    for (uint64_t slot = frame.start; slot < frame.end; slot += WORD)
        mentions += snapshot_read(walk->snapshot, slot, &word) && word == call->goroutine;
    return mentions > 1;
}

static bool read_growing_call(const struct walk *walk, uint64_t slot, struct growing_call *call)
{
    uint64_t words[sizeof *call / WORD];
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (!snapshot_read(walk->snapshot, slot + i * WORD, &words[i]))
            return false;
    memcpy(call, words, sizeof *call);
    return true;
}

/* Where the growing function will return to. 0 unless just one place fits. */
static uint64_t find_growing_call(const struct walk *walk, bool has_frame_pointer)
{
    const struct go_table *table = &vector_last(walk->frames).module->rules.go;
    struct go_function newstack = go_function_below(walk, 1);
    int32_t size = go_table_frame_size(table, &newstack, (&vector_last(walk->frames))[-1].address);
    struct address_range frame = {.end = walk->registers.values[REGISTER_SP] - CALL_PUSH_SIZE};
    frame.start = frame.end - (uint64_t)GREATER(size, 0);
    uint64_t found = 0;
    struct growing_call call;
    for (uint64_t slot = frame.start; slot + sizeof call <= frame.end; slot += WORD) {
        if (!read_growing_call(walk, slot, &call))
            return 0;
        if (!(has_frame_pointer ? fits_frame_pointer(walk, &call)
                                : fits_goroutine(walk, &call, frame)))
            continue;
        if (found && found != call.return_address)
            return 0;
        found = call.return_address;
    }
    struct code_frame site = go_locate(walk, found - 1);
    return site.module && host_processor->follows_call(&site.module->file, site.address + 1) ? found
                                                                                             : 0;
}

bool go_add_growing_call(struct walk *walk, bool keeps_frame_pointer)
{
    if (walk->interrupted)
        return walk_stop(walk, TRUNCATED_SWITCHING);
    /* Here newstack has given the goroutine up, and this is the scheduler, as below mcall. */
    if (go_is_below(walk, 2, "runtime.gopreempt_m") ||
        go_is_below(walk, 2, "runtime.goschedImpl") || go_is_below(walk, 2, "runtime.preemptPark"))
        return walk_stop(walk, STACK_IS_WHOLE);
    /* newstack makes its copy before its first call. */
    uint64_t pointer = 0;
    if (walk->on_chain ||
        (keeps_frame_pointer && !register_read(&walk->registers, REGISTER_FP, &pointer)) ||
        !go_is_below(walk, 1, "runtime.newstack") || walk->frames->count < 3)
        return walk_stop(walk, TRUNCATED_GO_GROWING);
    uint64_t return_address = find_growing_call(walk, pointer != 0);
    if (!return_address)
        return walk_stop(walk, TRUNCATED_GO_GROWING);
    vector_push(walk->frames, go_called_function(walk, return_address));
    vector_push(walk->frames, go_locate(walk, return_address - 1));
    return pointer || walk_stop(walk, TRUNCATED_GO_GROWING);
}
