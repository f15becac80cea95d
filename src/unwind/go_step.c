/*
 * Steps out of Go's frames.
 *
 * On one stack, the function table gives each frame's size. But the runtime moves between a
 * goroutine's stack, the thread's own (g0) and a signal stack, and a sample copies only the one in
 * use. The callers on the others come from what was taken at the same moment: the kernel's chain of
 * frame pointers, or the runtime library's copy of the goroutine (wire/goroutine.h). Nothing is
 * read later, because by then a goroutine's stack has been reused.
 *
 * The chain holds the return address of each frame that has a frame pointer. Leaving a function
 * that has none therefore passes over its caller, which is then named from the code, or else shown
 * as unknown.
 */
#include "processor/processor.h"
#include "symbols/function_bounds.h"
#include "unwind/go_rule.h"
#include "unwind/walk.h"
#include "wire/goroutine.h"

enum {
    LARGEST_CGO_CALL_FRAME = 64, /* what asmcgocall takes of the thread's stack */
    LONGEST_PROLOGUE = 16,       /* of assembly with a small frame and no check of its stack */
    CLOSURE_REACH = 32,          /* how many functions may lie between a closure and its parent */
};

/* The function of the frame `depth` below the current one. Its name is empty if it is not Go's. */
static struct go_function function_below(const struct walk *walk, size_t depth)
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

static bool is_below(const struct walk *walk, size_t depth, const char *name)
{
    return strcmp(function_below(walk, depth).name, name) == 0;
}

/* With no module if the address is not in a file that can be read. */
static struct code_frame locate(const struct walk *walk, uint64_t address)
{
    const struct code_region *region = vector_find_range(&walk->space->regions, address);
    if (!region || !region->module || !region->module->readable ||
        elf_file_was_overwritten(&region->module->file))
        return (struct code_frame){0};
    return (struct code_frame){.module = region->module, .address = address - region->bias};
}

/* Finds the entry of the sampler's chain that was read through the current frame pointer. */
static bool join_chain(struct walk *walk)
{
    uint64_t wanted;
    if (!register_read(&walk->registers, REGISTER_FP, &wanted))
        return false;
    uint64_t pointer = walk->snapshot->registers.values[REGISTER_FP];
    for (size_t position = 0; position < walk->snapshot->chain_length; position++) {
        if (pointer == wanted) {
            walk->on_chain = true;
            walk->chain_position = position;
            return true;
        }
        if (!snapshot_read(walk->snapshot, pointer, &pointer))
            break;
    }
    return false;
}

/* Leaves the frame that the frame pointer points at. */
static bool step_by_frame_pointer(struct walk *walk)
{
    struct registers *registers = &walk->registers;
    uint64_t pointer;
    uint64_t saved_pointer;
    uint64_t return_address;
    walk->truncation = TRUNCATED_OTHER_STACK;
    /* Around a call of duffzero or duffcopy it points just below a frame that is now behind us. */
    uint64_t lowest = walk->snapshot->stack_address - WORD - WORD;
    if (!walk->on_chain && registers->values[REGISTER_SP] - lowest < walk->snapshot->stack_size &&
        registers->values[REGISTER_FP] - lowest < registers->values[REGISTER_SP] - lowest)
        return false;
    if (!walk->on_chain && register_read(registers, REGISTER_FP, &pointer) &&
        walk_read(walk, pointer, &saved_pointer) &&
        walk_read(walk, pointer + WORD, &return_address)) {
        registers->values[REGISTER_FP] = saved_pointer;
        registers->values[REGISTER_SP] = pointer + WORD + WORD;
        registers->values[REGISTER_PC] = return_address;
        return true;
    }
    if ((!walk->on_chain && !join_chain(walk)) ||
        walk->chain_position >= walk->snapshot->chain_length)
        return false;
    registers->values[REGISTER_PC] = walk->snapshot->chain[walk->chain_position++];
    return true;
}

static bool step_by_frame_size(struct walk *walk, const struct unwind_rule *rule)
{
    uint64_t *values = walk->registers.values;
    uint64_t return_slot = values[REGISTER_SP] + (uint64_t)rule->go_frame_size;
    if (!walk_read(walk, return_slot, &values[REGISTER_PC]))
        return false;
    values[REGISTER_SP] = return_slot + WORD;
    /* A callee may have changed the frame pointer. In a call, compiled code has saved its caller's.
     */
    if (rule->go_frame_size > 0 && !walk->interrupted && !function_below(walk, 0).is_assembly &&
        walk_read(walk, return_slot - WORD, &values[REGISTER_FP]))
        walk->registers.known |= 1 << REGISTER_FP;
    return true;
}

/* The entry of the Go function that is called directly just before the return address. */
static struct code_frame called_function(const struct walk *walk, uint64_t return_address)
{
    struct code_frame site = locate(walk, return_address);
    if (!site.module)
        return site;
    uint64_t target = host_processor->call_target(&site.module->file, site.address);
    struct go_function function;
    if (!go_table_function(&site.module->rules.go, target, &function) || function.entry != target)
        return (struct code_frame){0};
    return (struct code_frame){.module = site.module, .address = target};
}

/* systemstack is given a closure, "f.func1", by f, which the linker puts a little before it. */
static struct code_frame owner_of_closure(const struct walk *walk)
{
    struct go_function closure = function_below(walk, 1);
    const char *suffix = strrchr(closure.name, '.');
    if (!is_below(walk, 0, "runtime.systemstack") || !suffix || !starts_with(suffix, ".func"))
        return (struct code_frame){0};
    struct module *module = vector_last(walk->frames).module;
    struct go_function function = closure;
    for (int i = 0;
         i < CLOSURE_REACH && go_table_function(&module->rules.go, function.entry - 1, &function);
         i++)
        if (text_is(text_between(closure.name, suffix), function.name))
            return (struct code_frame){.module = module, .address = function.entry};
    return (struct code_frame){0};
}

/* Leaves a function that has no frame pointer of its own, and its caller with it. */
static bool step_past_caller(struct walk *walk)
{
    if (!step_by_frame_pointer(walk))
        return false;
    uint64_t return_address = walk->registers.values[REGISTER_PC];
    struct code_frame site = locate(walk, return_address);
    struct go_function function;
    if (!site.module || !go_table_function(&site.module->rules.go, site.address, &function))
        return walk_stop(walk, TRUNCATED_OTHER_STACK);
    struct code_frame caller = called_function(walk, return_address);
    if (!caller.module)
        caller = owner_of_closure(walk);
    vector_push(walk->frames, caller);
    return true;
}

/* At asmcgocall, moves to the goroutine's stack if the sample has that too. */
static bool enter_goroutine_copy(struct walk *walk)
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
    struct code_frame site = locate(walk, call->return_address - 1);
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
    struct go_function newstack = function_below(walk, 1);
    int32_t size = go_table_frame_size(table, &newstack, (&vector_last(walk->frames))[-1].address);
    struct address_range frame = {.end = walk->registers.values[REGISTER_SP] - WORD};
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
    struct code_frame site = locate(walk, found - 1);
    return site.module && host_processor->follows_call(&site.module->file, site.address + 1) ? found
                                                                                             : 0;
}

static bool step_out_of_morestack(struct walk *walk)
{
    if (walk->interrupted)
        return walk_stop(walk, TRUNCATED_SWITCHING);
    /* Here newstack has given the goroutine up, and this is the scheduler, as below mcall. */
    if (is_below(walk, 2, "runtime.gopreempt_m") || is_below(walk, 2, "runtime.goschedImpl") ||
        is_below(walk, 2, "runtime.preemptPark"))
        return walk_stop(walk, STACK_IS_WHOLE);
    /* newstack makes its copy before its first call. */
    uint64_t pointer;
    if (walk->on_chain || !register_read(&walk->registers, REGISTER_FP, &pointer) ||
        !is_below(walk, 1, "runtime.newstack") || walk->frames->count < 3)
        return walk_stop(walk, TRUNCATED_GO_GROWING);
    uint64_t return_address = find_growing_call(walk, pointer != 0);
    if (!return_address)
        return walk_stop(walk, TRUNCATED_GO_GROWING);
    vector_push(walk->frames, called_function(walk, return_address));
    vector_push(walk->frames, locate(walk, return_address - 1));
    /* Since Go 1.21 morestack clears the frame pointer, and the sample has no more callers. */
    return pointer ? step_by_frame_pointer(walk) : walk_stop(walk, TRUNCATED_GO_GROWING);
}

static bool step_out_of_signal(struct walk *walk)
{
    uint64_t *values = walk->registers.values;
    uint64_t saved = values[REGISTER_SP];
    if (walk->on_chain)
        return walk_stop(walk, TRUNCATED_OTHER_STACK);
    walk->registers.known |= 1 << REGISTER_FP;
    return walk_read(walk, saved + host_processor->signal_frame.pc, &values[REGISTER_PC]) &&
           walk_read(walk, saved + host_processor->signal_frame.fp, &values[REGISTER_FP]) &&
           walk_read(walk, saved + host_processor->signal_frame.sp, &values[REGISTER_SP]);
}

static bool frame_is_linked(const struct walk *walk, const struct unwind_rule *rule)
{
    const uint64_t *values = walk->registers.values;
    return rule->go_frame_size > 0 && walk->registers.known & 1 << REGISTER_FP &&
           values[REGISTER_FP] == values[REGISTER_SP] + (uint64_t)rule->go_frame_size - WORD;
}

static uint64_t offset_in_function(const struct walk *walk)
{
    return vector_last(walk->frames).address - function_below(walk, 0).entry;
}

/* Those that call the vDSO keep the goroutine's stack pointer in r12. Before that, r12 is stale. */
static bool left_frame_linked(const struct walk *walk, const struct unwind_rule *rule)
{
    uint64_t saved;
    return go_role_of(function_below(walk, 0).name) == GO_CALLS_VDSO && walk->frames->count == 1 &&
           offset_in_function(walk) >= LONGEST_PROLOGUE &&
           register_read(&walk->snapshot->registers, host_processor->go_vdso_register, &saved) &&
           walk->registers.values[REGISTER_FP] == saved + (uint64_t)rule->go_frame_size - WORD;
}

/* In its prologue or epilogue, where it is on its caller's stack and has no frame pointer. */
static bool is_entering_or_leaving(const struct walk *walk, const struct unwind_rule *rule)
{
    if (!walk->interrupted || walk->on_chain || frame_is_linked(walk, rule))
        return false;
    if (go_role_of(function_below(walk, 0).name) != GO_CALLS_VDSO)
        return offset_in_function(walk) == 0;
    uint64_t saved;
    return offset_in_function(walk) < LONGEST_PROLOGUE || rule->go_frame_size == 0 ||
           (walk->frames->count == 1 &&
            register_read(&walk->snapshot->registers, host_processor->go_vdso_register, &saved) &&
            saved == walk->registers.values[REGISTER_SP]);
}

static bool step_across_stacks(struct walk *walk, const struct unwind_rule *rule)
{
    enum go_role role = go_role_of(function_below(walk, 0).name);
    if (role == GO_SIGNAL_RETURN)
        return step_out_of_signal(walk);
    if (role == GO_GROWS_STACK)
        return step_out_of_morestack(walk);
    if (is_entering_or_leaving(walk, rule))
        return step_by_frame_size(walk, rule);
    /* Stopped further on, a thread may be half-way. racecall never touches the frame pointer. */
    if (walk->interrupted && !frame_is_linked(walk, rule) && !left_frame_linked(walk, rule) &&
        !is_below(walk, 0, "racecall"))
        return walk_stop(walk, TRUNCATED_SWITCHING);
    /* It makes itself a frame on the goroutine's stack, as if called from where that left Go. */
    if (role == GO_CALLED_BY_C && is_below(walk, 1, "runtime.cgocallbackg"))
        return walk->on_chain ? walk_stop(walk, TRUNCATED_OTHER_STACK)
                              : step_by_frame_size(walk, rule);
    if (role == GO_CALLS_C && !walk->on_chain && !walk->interrupted && enter_goroutine_copy(walk))
        return step_by_frame_size(walk, rule);
    return rule->go_frame_size > 0 ? step_by_frame_pointer(walk) : step_past_caller(walk);
}

/* Leaves a function that a signal stopped on another stack, with the frame pointer its caller's. */
static bool step_below_signal(struct walk *walk, const struct unwind_rule *rule)
{
    /* Assembly with a frame may use that register for anything. */
    if (rule->interrupts_caller || (rule->go_frame_size > 0 && function_below(walk, 0).is_assembly))
        return walk_stop(walk, TRUNCATED_OTHER_STACK);
    return step_past_caller(walk);
}

bool step_go(struct walk *walk, const struct unwind_rule *rule)
{
    walk->registers.known &= 1 << REGISTER_PC | 1 << REGISTER_SP | 1 << REGISTER_FP;
    if (rule->kind == RULE_GO_SWITCH)
        return step_across_stacks(walk, rule);
    if (walk->on_chain && walk->interrupted)
        return walk_stop(walk, TRUNCATED_OTHER_STACK);
    if (walk->on_chain)
        return rule->go_frame_size > 0 ? step_by_frame_pointer(walk) : step_past_caller(walk);
    if (frame_is_linked(walk, rule))
        return step_by_frame_pointer(walk);
    /* Going by the frame's size is right in prologues and frameless leaves too. */
    if (step_by_frame_size(walk, rule))
        return true;
    uint64_t word;
    if (!walk->interrupted || walk->frames->count < 2 ||
        snapshot_read(walk->snapshot, walk->registers.values[REGISTER_SP], &word))
        return false;
    return step_below_signal(walk, rule);
}
