#include "capture/attached_hooks.h"

#include "capture/inject/detach.h"
#include "capture/inject/door_opener.h"
#include "capture/inject/tracer_thread.h"
#include "capture/processes/libdwell_marks.h"
#include "capture/session/heap_events.h"
#include "capture/session/old_libdwell.h"

enum {
    /* The ptrace sampler may have one of its threads just then. */
    LATE_ATTEMPTS = 3,
    MAX_DETACH_ROUNDS = 8,
};

/* A new program is left alone for one look, by when it has loaded its libraries, or has ended. */

static const struct chore_pace look_pace = {
    .rarity = 400, .shortest_rest_ns = 100 * MILLISECOND, .longest_rest_ns = 2 * SECOND};

struct attached_process {
    pid_t pid;
    uint64_t image; /* see proc_image_hash */
    uint64_t round; /* in which it was last listed */
    int attempts;
    bool is_settled;
    bool has_hooks;
    struct injector *injector; /* while it is being worked on */
    u64_vector doors;
    bool wants_hooks;
    struct error *hook_failure;
    struct error *door_failure;
    struct attached_hooks *all;
};

static void end_work(struct attached_process *process)
{
    if (process->injector)
        injector_deinit(process->injector);
    free(TAKE(process->injector));
    vector_free(&process->doors);
    error_free(TAKE(process->hook_failure));
    error_free(TAKE(process->door_failure));
}

static bool follows_calls(const struct attached_hooks *hooks)
{
    return hooks->calls && call_options_hook(hooks->calls->planner.options);
}

static void find_doors(struct attached_process *process, struct collector *collector)
{
    vector_each (region, &process->injector->space.regions) {
        struct module *module = region->module;
        if (!module || !module->readable || module->is_go)
            continue;
        if (!module->door_was_sought) {
            module->door = libdwell_find_door(&module->file);
            if (!module->door)
                old_libdwell_check_attached(collector, module);
        }
        module->door_was_sought = true;
        uint64_t address = region->bias + module->door;
        if (module->door && (!process->doors.count || vector_last(&process->doors) != address))
            vector_push(&process->doors, address);
    }
}

static void drop_open_doors(struct attached_process *process)
{
    size_t kept = 0;
    vector_each (door, &process->doors)
        if (!door_is_open(&process->injector->tracee, *door))
            process->doors.items[kept++] = *door;
    process->doors.count = kept;
}

/* Finds out what it needs, and has a worker plan its hooks. */
static void begin_work(struct attached_process *process, bool is_named)
{
    struct attached_hooks *hooks = process->all;
    struct injector *injector = process->injector = must_calloc(1, sizeof *injector);
    const struct session *session = hooks->session->session;
    /* Pausing it would not pause its parent's threads, which run the same code. */
    if (proc_borrows_memory(process->pid))
        return;
    collector_read_mappings(hooks->collector, process->pid, &injector->space);
    const struct module *program = injector->space.executable;
    if (session->events.settings.ring_size || session->takes_metrics)
        find_doors(process, hooks->collector);
    /* Go's heap is read from outside. */
    process->wants_hooks = follows_calls(hooks) || (hooks->calls && !(program && program->is_go));
    if (!process->wants_hooks && !process->doors.count)
        return;
    struct error *denial = tracee_init(&injector->tracee, process->pid);
    if (denial) {
        *(process->wants_hooks ? &process->hook_failure : &process->door_failure) = denial;
        process->doors.count = 0;
        process->wants_hooks = false;
        return;
    }
    drop_open_doors(process);
    process->has_hooks = process->wants_hooks && injector_finds_own_hooks(&injector->tracee);
    process->wants_hooks &= !process->has_hooks;
    if (process->wants_hooks)
        process->hook_failure = injector_begin_attach(injector, hooks->calls, is_named);
    process->wants_hooks &= !process->hook_failure;
}

static bool is_planned(const struct attached_process *process)
{
    return !process->wants_hooks ||
           call_source_has_planned(process->all->calls, &process->injector->space, true);
}

/* On the tracer's thread. */
static void pause_and_change(void *context)
{
    struct attached_process *process = context;
    struct injector *injector = process->injector;
    if (process->wants_hooks)
        process->hook_failure = injector_attach(injector);
    if (process->doors.count && !process->hook_failure)
        process->door_failure = doors_open(
            &injector->tracee, process->wants_hooks ? &injector->library : &process->all->library,
            &process->doors, process->all->session);
    injector->tracee.stopping.count = 0; /* the kernel lets them go as this thread ends */
}

static void carry_out(struct attached_process *process)
{
    struct attached_hooks *hooks = process->all;
    struct injector *injector = process->injector;
    if (process->wants_hooks)
        process->hook_failure = injector_take_plans(injector);
    process->wants_hooks &= !process->hook_failure && injector_has_work(injector);
    if (!process->wants_hooks && !process->doors.count)
        return;
    hooks->has_hooked |= process->wants_hooks;
    run_as_tracer(pause_and_change, process, hooks->meanwhile, hooks->context);
    if (process->hook_failure || (process->door_failure && !process->wants_hooks))
        return;
    hooks->attached++;
    hooks->last_attached = process->pid;
    hooks->longest_pause_ns = GREATER(hooks->longest_pause_ns, injector->tracee.longest_pause_ns);
    hooks->has_foreign_pids |= proc_is_in_other_namespace(process->pid, "pid");
    if (!process->wants_hooks)
        return;
    process->has_hooks = true;
    injector_note(injector);
    /* The sampler has not known the library for what it is. */
    collector_read_mappings(hooks->collector, process->pid,
                            &collector_process(hooks->collector, process->pid)->kernel_view);
    if (hooks->collector->heap_period && !injector->program->go)
        heap_note_attach(hooks->collector);
}

static void explain(const struct attached_process *process, const char *what, uint32_t scope,
                    const struct error *failure)
{
    /* One that has ended, or has gone on to another program, lacks nothing worth a word. */
    AUTO_FREE char *name = failure && proc_image_hash(process->pid) == process->image
                               ? proc_thread_name(process->pid, process->pid)
                               : NULL;
    if (!name)
        return;
    AUTO_FREE char *notice = format_string("no %s from %s: %s", what, name, failure->message);
    collector_notice_about(process->all->collector, scope, notice);
}

static void settle(struct attached_process *process)
{
    struct collector *collector = process->all->collector;
    bool with_calls = follows_calls(process->all);
    explain(process,
            !collector->heap_period ? "calls"
            : with_calls            ? "calls or heap samples"
                                    : "heap samples",
            (with_calls ? AFFECTS_CALLS : 0) | (collector->heap_period ? AFFECTS_HEAP : 0),
            process->hook_failure);
    explain(process, "spans, requests or counters", AFFECTS_EVENTS | AFFECTS_METRICS,
            process->door_failure);
    collector->has_named_refusal |= process->hook_failure != NULL;
    collector->heap_was_explained |= process->hook_failure != NULL;
    process->is_settled = true;
    end_work(process);
}

static struct attached_process *note_listed(struct attached_hooks *hooks, pid_t pid)
{
    struct map_entry *entry = map_insert(&hooks->processes, (uint32_t)pid);
    struct attached_process *process = entry->pointer =
        entry->pointer ?: must_calloc(1, sizeof *process);
    uint64_t image = proc_image_hash(pid);
    if (!process->pid || image != process->image) {
        end_work(process);
        *process = (struct attached_process){.pid = pid, .image = image, .all = hooks};
    }
    return process;
}

static struct error *attach_at_start(struct attached_process *process, bool is_named)
{
    struct attached_hooks *hooks = process->all;
    begin_work(process, is_named);
    if (!is_planned(process))
        call_source_await_plans(hooks->calls, hooks->meanwhile, hooks->context);
    carry_out(process);
    if (is_named && process->hook_failure)
        return error_wrap(TAKE(process->hook_failure), "cannot %s process %d",
                          follows_calls(hooks) ? "follow calls in" : "sample the heap of",
                          process->pid);
    settle(process);
    return NULL;
}

struct error *attached_hooks_start(struct attached_hooks *hooks, const struct targets *targets)
{
    struct collector *collector = hooks->collector;
    TRY(injected_library_init(&hooks->library, &collector->modules));
    family_init(&hooks->family, &collector->founders, collector->start_ns);
    AUTO_VECTOR u32_vector pids = {0};
    /* A parent goes first, so a child that it forks from then on has its hooks already. */
    for (size_t known = SIZE_MAX, round = 0; hooks->processes.count != known && round < 2;
         round++) {
        known = hooks->processes.count;
        pids.count = 0;
        family_list(&hooks->family, &pids);
        targets_arrange(&pids);
        vector_each (pid, &pids)
            if (!map_find(&hooks->processes, *pid))
                TRY(attach_at_start(note_listed(hooks, (pid_t)*pid),
                                    targets_name(targets, (pid_t)*pid)));
    }
    const struct call_source *calls = hooks->calls;
    return calls && calls->plans.count && !calls->has_roots &&
                   call_options_need_match(calls->planner.options)
               ? error_wrap(planner_explain_no_root(&hooks->calls->planner),
                            "cannot follow calls in process %d", collector->root)
               : NULL;
}

static void forget_unlisted(struct attached_hooks *hooks)
{
    AUTO_VECTOR u32_vector gone = {0};
    map_each (entry, &hooks->processes)
        if (((struct attached_process *)entry->pointer)->round != hooks->round)
            vector_push(&gone, (uint32_t)entry->key);
    vector_each (pid, &gone) {
        AUTO_FREE struct attached_process *process = map_pointer(&hooks->processes, *pid);
        end_work(process);
        map_remove(&hooks->processes, *pid);
    }
}

static void look(struct attached_hooks *hooks)
{
    chore_begin(&hooks->look);
    AUTO_VECTOR u32_vector pids = {0};
    family_list(&hooks->family, &pids);
    hooks->round++;
    vector_each (pid, &pids) {
        struct attached_process *process = note_listed(hooks, (pid_t)*pid);
        bool was_seen = process->round;
        process->round = hooks->round;
        if (was_seen && !process->is_settled && !process->injector)
            begin_work(process, false);
    }
    forget_unlisted(hooks);
    chore_end(&hooks->look, look_pace);
}

static void attach_late(struct attached_process *process)
{
    struct attached_hooks *hooks = process->all;
    size_t before = hooks->attached;
    carry_out(process);
    if (hooks->attached != before)
        collector_notice_about(
            hooks->collector, AFFECTS_CALLS | AFFECTS_HEAP | AFFECTS_EVENTS,
            "a program that starts after dwell has attached is reached only after some tenths of "
            "a second, and its calls, spans and heap samples until then are missing");
    if ((process->hook_failure || process->door_failure) && ++process->attempts < LATE_ATTEMPTS)
        end_work(process);
    else
        settle(process);
}

void attached_hooks_advance(struct attached_hooks *hooks)
{
    if (monotonic_ns() >= hooks->look.due_ns &&
        sleep_witness_asks_for_reading(hooks->collector->sleep_witness, &hooks->looked_ns))
        look(hooks);
    else if (!hooks->has_unsettled)
        return;
    /* One at a time, so that the other sources get their turn. */
    struct attached_process *ready = NULL;
    hooks->has_unsettled = false;
    map_each (entry, &hooks->processes) {
        struct attached_process *process = entry->pointer;
        hooks->has_unsettled |= process->injector != NULL;
        ready = !ready && process->injector && is_planned(process) ? process : ready;
    }
    if (ready)
        attach_late(ready);
}

static void note_later_modules(const struct attached_hooks *hooks, pid_t pid)
{
    CLEANUP(address_space_deinit) struct address_space now = {0};
    collector_read_mappings(hooks->collector, pid, &now);
    vector_each (region, &now.regions) {
        if (!region->module || region->module->is_preloaded || !now.executable ||
            now.executable->is_go || !region->module->readable ||
            call_source_find_plan(hooks->calls, region->module))
            continue;
        AUTO_FREE char *notice = format_string(
            "%s was loaded after dwell attached, so its calls are missing", region->module->path);
        collector_notice(hooks->collector, notice);
    }
}

void attached_hooks_detach(struct attached_hooks *hooks)
{
    /* Free the rings' pages now: a libdwell keeps them mapped, and unmapping would take longer. */
    if (hooks->attached)
        shared_pool_discard_all(&hooks->session->pool);
    hooks->attached = 0;
    CLEANUP(map_deinit) struct map restored = {0};
    /* A child that is forked meanwhile has a copy of the hooks. */
    for (int round = 0; hooks->has_hooked && round < MAX_DETACH_ROUNDS; round++) {
        AUTO_VECTOR u32_vector pids = {0};
        family_list(&hooks->family, &pids);
        vector_each (process, &hooks->collector->processes.in_order)
            if (!(*process)->has_exited)
                vector_push(&pids, (uint32_t)(*process)->pid);
        targets_arrange(&pids);
        hooks->has_hooked = false;
        vector_each (pid, &pids) {
            if (map_insert(&restored, *pid)->number++ || proc_borrows_memory((pid_t)*pid) ||
                !detach_from((pid_t)*pid, hooks->library.module, hooks->collector))
                continue;
            hooks->has_hooked = true;
            if (follows_calls(hooks))
                note_later_modules(hooks, (pid_t)*pid);
        }
    }
    hooks->has_hooked = false;
}

void attached_hooks_deinit(struct attached_hooks *hooks)
{
    attached_hooks_detach(hooks);
    hooks->round++;
    forget_unlisted(hooks);
    map_deinit(&hooks->processes);
    family_deinit(&hooks->family);
    injected_library_deinit(&hooks->library);
}
