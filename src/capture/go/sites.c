#include "capture/go/sites.h"

#include "recording/goroutines.h"
#include "unwind/go_rule.h"

enum {
    WORD = sizeof(uint64_t),
    KEPT_SITES = 1 << 14,
    /* The runtime's frames that say why a goroutine is parked are among this many. */
    TELLING_FRAMES = 6,
};

enum start_kind {
    START_OF_PROGRAMS = 1,
    START_OF_RUNTIMES,
    START_OF_FINALIZERS, /* the runtime's goroutine, which runs the program's code */
};

static const char *reason_of(const struct goroutine_sites *sites, const struct goroutine *goroutine)
{
    const struct string_table *reasons = &sites->process->layout->wait_reasons;
    return goroutine->wait_reason && goroutine->wait_reason < string_table_size(reasons)
               ? string_table_get(reasons, goroutine->wait_reason)
               : "waiting";
}

static enum start_kind start_kind_of(const char *name)
{
    /* A thread of C's that calls Go borrows a goroutine that seems to start in goexit. */
    if (!starts_with(name, "runtime.") || strcmp(name, "runtime.main") == 0 ||
        HAS_PREFIX(name, "runtime.corostart", "runtime.goexit"))
        return START_OF_PROGRAMS;
    return HAS_PREFIX(name, "runtime.runfinq", "runtime.runFinalizers", "runtime.runCleanups")
               ? START_OF_FINALIZERS
               : START_OF_RUNTIMES;
}

bool goroutine_sites_is_runtimes_own(struct goroutine_sites *sites,
                                     const struct goroutine *goroutine)
{
    struct map_entry *known = map_insert(&sites->starts, goroutine->start);
    if (!known->number)
        known->number = start_kind_of(go_process_function(sites->process, goroutine->start).name);
    if (known->number != START_OF_FINALIZERS)
        return known->number == START_OF_RUNTIMES;
    return goroutine->state != GOROUTINE_PARKED ||
           HAS_PREFIX(reason_of(sites, goroutine), "finalizer wait", "cleanup wait");
}

enum {
    FRAME_IS_UNUSUAL = 1,
    FRAME_IS_OUTERMOST,
    FIRST_FRAME_SIZE,
};

static uint64_t frame_size_at(struct goroutine_sites *sites, uint64_t address)
{
    struct map_entry *known = map_insert(&sites->frame_sizes, address);
    if (known->number)
        return known->number;
    const struct go_process *process = sites->process;
    struct go_function function;
    int32_t size = -1;
    if (go_table_function(go_process_table(process), address - process->bias, &function) &&
        !function.switches_stack)
        size = go_table_frame_size(go_process_table(process), &function, address - process->bias);
    /* With a link register, these have their callers' addresses in other places. */
    if (HAS_LINK_REGISTER && size >= 0 && !function.is_outermost &&
        (!size || go_role_of(function.name) != GO_ORDINARY))
        size = -1;
    return known->number = size < 0                ? FRAME_IS_UNUSUAL
                           : function.is_outermost ? FRAME_IS_OUTERMOST
                                                   : FIRST_FRAME_SIZE + (uint64_t)size;
}

/* A quick walk by the frames' sizes, to see whether the stack is known. 0 if it cannot tell. */
static uint64_t hash_stack(struct goroutine_sites *sites, uint64_t pc, struct text stack)
{
    uint64_t hash = 0;
    for (size_t offset = 0;;) {
        uint64_t size = frame_size_at(sites, pc);
        hash = hash_pair(hash, pc);
        if (size < FIRST_FRAME_SIZE)
            return size == FRAME_IS_OUTERMOST ? hash : 0;
        size -= FIRST_FRAME_SIZE;
        size_t return_slot = HAS_LINK_REGISTER ? offset : offset + size;
        if (return_slot + WORD > stack.length)
            return 0;
        pc = go_number_at(stack.start, return_slot, WORD);
        offset += size + CALL_PUSH_SIZE;
    }
}

static const struct parking {
    const char *reason; /* its start */
    const char *caller; /* among the innermost frames; NULL for any */
    enum wait_kind kind;
    uint64_t object_offset; /* of the semaphore in the lock */
} parkings[] = {
    {"chan ", NULL, WAIT_CHANNEL},
    {"select", NULL, WAIT_CHANNEL},
    {"IO wait", NULL, WAIT_NETWORK},
    {"sleep", NULL, WAIT_SLEEP},
    {"sync.Mutex", NULL, WAIT_LOCK, 4},
    {"sync.RWMutex.Lock", NULL, WAIT_LOCK, 8},
    {"sync.RWMutex.RLock", NULL, WAIT_LOCK, 12},
    /* Until Go 1.19, all of those are this. */
    {"semacquire", "sync.(*Mutex).lockSlow", WAIT_LOCK, 4},
    {"semacquire", "sync.(*RWMutex).Lock", WAIT_LOCK, 8},
    {"semacquire", "sync.(*RWMutex).RLock", WAIT_LOCK, 12},
    {"semacquire", "internal/poll.(*fdMutex)", WAIT_LOCK},
    {"semacquire", "runtime.gc", WAIT_GC},
    {"semacquire", NULL, WAIT_CONDITION},
    {"sync.", NULL, WAIT_CONDITION},
    {"coroutine", NULL, WAIT_CONDITION},
    {"GC ", NULL, WAIT_GC},
    {"garbage collection", NULL, WAIT_GC},
    {"wait for GC", NULL, WAIT_GC},
    {"preempted", NULL, WAIT_RUNQUEUE},
    {"", NULL, WAIT_OTHER},
};

static bool has_caller(const struct goroutine_site *site, const char *prefix)
{
    AUTO_VECTOR source_frame_vector functions = {0};
    for (size_t i = 0; i < LESSER(site->frames.count, TELLING_FRAMES); i++)
        if (*go_frame_function(site->frames.items[i]).name)
            go_table_lookup(&site->frames.items[i].module->rules.go, site->frames.items[i].address,
                            &functions);
    vector_each (function, &functions)
        if (starts_with(function->symbol, prefix))
            return true;
    return false;
}

/*
 * The compiler keeps an argument that is needed after a call in a slot just above the return
 * address. Each of these functions has the object as its first argument, and needs it later.
 */
static void find_argument(const struct go_process *process, const struct goroutine *goroutine,
                          const struct unwind_trail *trail, struct goroutine_site *site)
{
    const char *function = site->kind == WAIT_LOCK      ? "runtime.semacquire1"
                           : site->kind == WAIT_NETWORK ? "internal/poll.runtime_pollWait"
                                                        : NULL;
    for (size_t i = 1; function && i < LESSER(trail->extents.count, TELLING_FRAMES); i++) {
        const struct frame_extent *caller = &trail->extents.items[i];
        if (strcmp(go_process_function(process, caller[-1].pc).name, function) == 0)
            site->argument_depth = goroutine->stack_high - caller->sp - GO_ARGUMENTS_OFFSET;
    }
}

static void describe_state(const struct goroutine_sites *sites, const struct goroutine *goroutine,
                           struct goroutine_site *site)
{
    if (goroutine->state != GOROUTINE_PARKED) {
        site->is_wait = goroutine->state == GOROUTINE_RUNNABLE;
        site->kind = WAIT_RUNQUEUE;
        site->state = site->is_wait                           ? "runnable"
                      : goroutine->state == GOROUTINE_IN_CALL ? "syscall"
                                                              : "running";
        return;
    }
    site->is_wait = true;
    site->state = reason_of(sites, goroutine);
    const struct parking *parking = parkings;
    while (!starts_with(site->state, parking->reason) ||
           (parking->caller && !has_caller(site, parking->caller)))
        parking++;
    site->kind = parking->kind;
    site->object_offset = parking->object_offset;
}

/* The innermost call that the tracer shows, by the rule in docs/calls.md. */
static const char *traced_call_in(const struct goroutine_sites *sites,
                                  const code_frame_vector *frames)
{
    const struct module *program = go_process_module(sites->process);
    const struct module_plan *plan =
        sites->calls ? map_pointer(&sites->calls->plans, (uintptr_t)program) : NULL;
    const char *name = NULL;
    int64_t depth = 0;
    for (size_t i = plan ? frames->count : 0; i--;) {
        const struct code_function *function =
            frames->items[i].module == program
                ? vector_find_range(&plan->list.functions, frames->items[i].address)
                : NULL;
        if (!function || function->is_fragment || function->is_excluded || function->refusal)
            continue;
        depth += depth || function->is_root;
        if (depth && depth <= sites->calls->planner.options->max_depth)
            name = function->name;
    }
    return name;
}

void goroutine_sites_describe(const struct goroutine_sites *sites, uint64_t creator,
                              const code_frame_vector *frames, struct buffer *pairs)
{
    AUTO_VECTOR source_frame_vector functions = {0};
    struct code_frame statement = go_process_frame(sites->process, creator);
    /* Go's own tracebacks give the first goroutine no creator. */
    if (!HAS_PREFIX(go_frame_function(statement).name, "runtime.rt0_go", "runtime.newproc") &&
        *go_frame_function(statement).name)
        go_table_lookup(&statement.module->rules.go, statement.address, &functions);
    if (functions.count)
        tag_pairs_add(pairs, TAG_CREATED_BY, functions.items->symbol);
    const char *call = traced_call_in(sites, frames);
    if (call)
        tag_pairs_add(pairs, TAG_TRACED_CALL, call);
}

static void unwind_copy(const struct goroutine_sites *sites, const struct goroutine *goroutine,
                        struct text stack, struct goroutine_site *site, struct unwind_trail *trail)
{
    const struct go_process *process = sites->process;
    struct process stand_in = {.pid = process->pid};
    struct snapshot snapshot = {.stack_address = goroutine->sp,
                                .stack = (const uint8_t *)stack.start,
                                .stack_size = stack.length,
                                .pid = process->pid,
                                .is_at_call = true};
    register_write(&snapshot.registers, REGISTER_SP, goroutine->sp);
    register_write(&snapshot.registers, REGISTER_PC, goroutine->pc);
    if (HAS_LINK_REGISTER && goroutine->link)
        register_write(&snapshot.registers, REGISTER_LINK, goroutine->link);
    site->frames.count = trail->extents.count = 0;
    site->truncation =
        collector_unwind(process->collector,
                         &(struct taken_sample){
                             .process = &stand_in, .space = &process->code, .snapshot = &snapshot},
                         &site->frames, trail);
}

/* Without its stack, or before it has one, a goroutine is known by the function that it started in.
 */
static void stand_in_for_stack(const struct go_process *process, const struct goroutine *goroutine,
                               struct goroutine_site *site)
{
    struct code_frame start = go_process_frame(process, goroutine->start + 1);
    if (goroutine->pc != goroutine->start)
        vector_push(&site->frames, marker_frame(MARKER_UNSAMPLED));
    vector_push(&site->frames, start);
}

static struct goroutine_site *create_site(struct goroutine_sites *sites,
                                          const struct goroutine *goroutine, struct text stack)
{
    struct go_process *process = sites->process;
    struct goroutine_site *site = must_calloc(1, sizeof *site);
    struct unwind_trail trail = {.keeps_extents = true};
    if (stack.length && goroutine->pc != goroutine->start)
        unwind_copy(sites, goroutine, stack, site, &trail);
    else
        stand_in_for_stack(process, goroutine, site);
    /* It may have loaded a plugin, or been given dwell's library. */
    if (site->truncation && monotonic_ns() >= sites->next_mappings_ns) {
        sites->next_mappings_ns = monotonic_ns() + SECOND;
        collector_read_mappings(process->collector, process->pid, &process->code);
        unwind_copy(sites, goroutine, stack, site, &trail);
    }
    vector_each (frame, &site->frames)
        module_retain(frame->module);
    describe_state(sites, goroutine, site);
    find_argument(process, goroutine, &trail, site);
    vector_free(&trail.extents);
    goroutine_sites_describe(sites, goroutine->creator, &site->frames, &site->tags);
    site->is_in_request = sites->calls && sites->calls->planner.options->rules.rules.count &&
                          traced_call_in(sites, &site->frames);
    return site;
}

static void destroy_site(struct goroutine_site *site)
{
    vector_each (frame, &site->frames)
        module_release(frame->module);
    vector_free(&site->frames);
    buffer_deinit(&site->tags);
    free(site);
}

struct goroutine_site *goroutine_sites_find(struct goroutine_sites *sites,
                                            const struct goroutine *goroutine, struct text stack)
{
    uint64_t key = stack.length ? hash_stack(sites, goroutine->pc, stack) : goroutine->start + 1;
    struct goroutine_site *created = key ? NULL : create_site(sites, goroutine, stack);
    if (created)
        vector_each (frame, &created->frames)
            key = hash_pair(key + (uintptr_t)frame->module, frame->address);
    struct text labels = go_labels_read(&sites->labels, sites->process, goroutine->labels);
    key = hash_pair(hash_pair(key, goroutine->creator) + hash_bytes(labels.start, labels.length),
                    map_key_pair(goroutine->state, goroutine->wait_reason));
    struct map_entry *entry = map_insert(&sites->by_key, key);
    if (entry->pointer) {
        if (created)
            destroy_site(created);
        return entry->pointer;
    }
    struct goroutine_site *site = entry->pointer = created ?: create_site(sites, goroutine, stack);
    buffer_add_text(&site->tags, labels);
    return site;
}

void goroutine_site_enter_batch(struct goroutine_site *site, struct collector *collector)
{
    if (site->batch == collector->batch_number + 1)
        return;
    site->batch = collector->batch_number + 1;
    site->stack_id = batch_add_stack(collector->batch, &site->frames, 0, site->truncation);
    site->tags_id = batch_add_tag_pairs(collector->batch, buffer_text(&site->tags));
}

void goroutine_sites_tidy(struct goroutine_sites *sites)
{
    if (sites->by_key.count < KEPT_SITES)
        return;
    struct map kept = {0};
    map_each (entry, &sites->by_key) {
        struct goroutine_site *site = entry->pointer;
        if (site->members)
            map_insert(&kept, entry->key)->pointer = site;
        else
            destroy_site(site);
    }
    map_deinit(&sites->by_key);
    sites->by_key = kept;
}

void goroutine_sites_deinit(struct goroutine_sites *sites)
{
    map_each (entry, &sites->by_key)
        destroy_site(entry->pointer);
    map_deinit(&sites->by_key);
    map_deinit(&sites->frame_sizes);
    map_deinit(&sites->starts);
    label_cache_deinit(&sites->labels);
}
