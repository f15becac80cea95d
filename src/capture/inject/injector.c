/*
 * Injection: hooking functions in a process that cannot preload our library.
 *
 * THE PROBLEM. LD_PRELOAD does nothing for a static program, and comes too late for one that is
 * running. So the library has to be loaded, and the functions patched, from outside. Meanwhile a
 * thread may be executing the very bytes that we replace, stopping a thread interrupts its system
 * call, and dwell itself may be killed. The program must not notice any of that.
 *
 * THE APPROACH. We stop all threads with ptrace, which is called a pause (pause.c), and write to
 * the process through /proc/PID/mem. To map memory there, we borrow one of its threads
 * (remote_call.c). We copy in a build of the runtime that needs no libc, and relocate it ourselves
 * (library.c). Near each module we map an area for its thunks (areas.c), and overwrite the start of
 * each function with a jump to its thunk (hooks.c). Then we let go: dwell is no tracer while it
 * records.
 *
 *      the module's code      its area                     the library's area
 *     +----------------+     +------------------------+   +--------------------+
 *     | f: jmp thunk --+--+  | header                 |   | header             |
 *     |    rest of f <-+-+|  | undo list: f's bytes   |   | entry stub --------+--> event rings,
 *     +----------------+ |+->| thunk: jmp entry stub -+-->| return stubs       |    shared with
 *                        |   |   f's old instructions |   | finisher           |    dwell
 *                        +---+-- jmp rest of f        |   +--------------------+
 *                            +------------------------+
 *
 * A large program has tens of thousands of hooks, too many for one short pause. So the work is
 * spread over several, and the process runs in between. A small program needs only one.
 *
 *     pause  load the library, map empty areas, connect to the session
 *     run    write the thunks, to which no code leads yet
 *     pause  patch functions for a few milliseconds    \  until all are done;
 *     run                                              /  the last pause sets `is_active`
 *
 * Detaching is the reverse (detach.c): some pauses restore the code, and the last unmaps the
 * areas.
 *
 * WHAT MUST STAY TRUE.
 *  - No thread resumes inside bytes that we have changed or unmapped. Each pause lists where the
 *    threads, signal handlers and preempted goroutines will resume (occupied.c). A function with
 *    such an address in its patch waits for a later pause. No thread is moved out of the way.
 *  - The process works after every step, as it may fork, or dwell may die. A thunk and its undo
 *    entry are written before the jump. The undo list is in the process, so a later dwell can
 *    use it.
 *  - Hooks record nothing until all are in, or calls would be shown at the wrong depth.
 *  - A system call gives the result that it would have given without the pause (transfers.c).
 *  - dwell is never suspended while it holds the process stopped (stop_guard.c).
 *  - The library is never unmapped, as a thread may return through one of its stubs at any time.
 *    C++ exceptions must pass those stubs, so we hook the functions with which the program's own
 *    unwinder finds unwind tables: _dl_find_object and dl_iterate_phdr, "the lookups".
 */
#include "capture/inject/injector.h"

#include <unistd.h>

#include "base/clock.h"
#include "capture/inject/checks.h"
#include "capture/inject/handover.h"
#include "capture/inject/pacing.h"
#include "capture/inject/remote_call.h"
#include "capture/inject/removal.h"
#include "capture/inject/shadow_stacks.h"
#include "capture/inject/stop_guard.h"
#include "capture/inject/transfers.h"
#include "capture/processes/proc_files.h"
#include "processor/processor.h"

enum {
    /* Up to this many bytes of thunks are written during the pause, in about a millisecond. */
    FILLED_IN_PAUSE = 512 << 10,
};

static void add_module(struct injector *injector, const struct plan_builder *plan, uint64_t bias,
                       enum area_kind kind)
{
    vector_each (known, &injector->modules)
        if (known->plan == plan)
            return;
    if (plan->patches.count)
        vector_push(&injector->modules, hooks_new(plan, bias, kind));
}

void injector_begin_planning(struct injector *injector, struct call_source *calls)
{
    injector->calls = calls;
    call_source_plan_injection(calls, &injector->space);
}

struct error *injector_take_plans(struct injector *injector)
{
    struct call_source *calls = injector->calls;
    injector->program = call_source_find_plan(calls, injector->space.executable);
    if (injector->program->refusal)
        return error_new("%s", injector->program->refusal->message);
    injector->program_bias = address_space_program_bias(&injector->space);
    if (!injector->program->go)
        injected_library_find_lookups(&injector->library, &injector->space);
    vector_each (region, &injector->space.regions) {
        const struct module_plan *found = call_source_find_plan(calls, region->module);
        if (found && found->is_injected) {
            injector->has_root |= found->has_root;
            injector->has_allocator |= found->has_allocator;
            add_module(injector, &found->lookup_hooks, region->bias, AREA_LOOKUP_HOOKS);
            add_module(injector, &found->hooks, region->bias, AREA_HOOKS);
        }
    }
    return injected_library_init(&injector->library, &calls->collector->modules);
}

static struct error *begin_planning_checked(struct injector *injector, struct call_source *calls,
                                            bool is_named)
{
    const struct module *program = injector->space.executable;
    if (!program || !program->readable || !processor_runs(host_processor, &program->file))
        return error_new("its program cannot be read, or is not one for this processor");
    if (is_named)
        calls->planner.named_program = program;
    injector_begin_planning(injector, calls);
    return NULL;
}

static uint64_t injection_field(const struct injector *injector, size_t offset)
{
    return injected_library_address(&injector->library, INJECTION_SYMBOL) + offset;
}

static bool write_request(const struct injector *injector, bool was_running)
{
    const struct call_source *calls = injector->calls;
    const struct call_options *options = calls->planner.options;
    struct injection_request request = {.calls = {.max_depth = (uint32_t)options->max_depth,
                                                  .takes_callers = options->callers > 0}};
    if (injector->program->go)
        request.go = injector->program->go->layout;
    strncpy(request.process_name, path_base(injector->space.executable->path),
            sizeof request.process_name - 1);
    request.samples_heap = injector->has_allocator;
    request.attachment = attachment_of(injector->tracee.pid);
    /* A process that was running already may be serving users, unless exact figures are wanted. */
    request.attachment.drops_samples = was_running && calls->collector->heap_period != 1;
    vector_each (region, &injector->space.regions) {
        const struct module_plan *plan = call_source_find_plan(calls, region->module);
        if (plan && (plan->is_system || plan->system_code.end) &&
            request.system_range_count < MAX_SYSTEM_RANGES)
            request.system_ranges[request.system_range_count++] =
                plan->is_system
                    ? (struct system_range){.start = region->start, .end = region->end}
                    : (struct system_range){.start = region->bias + plan->system_code.start,
                                            .end = region->bias + plan->system_code.end};
    }
    return tracee_write(&injector->tracee,
                        injection_field(injector, offsetof(struct injection, request)), &request,
                        sizeof request);
}

static struct error *connect(struct injector *injector, bool was_running)
{
    struct tracee *tracee = &injector->tracee;
    if (!write_request(injector, was_running))
        return error_new("its memory cannot be written");
    int64_t descriptor;
    TRY(handover_descriptor(tracee, injector->calls->session->descriptor, &descriptor));
    return injected_library_call(&injector->library, tracee, CONNECT_SYMBOL,
                                 (uint64_t)descriptor) == true
               ? NULL
               : error_new("it cannot map the memory that it shares with dwell");
}

/* Redirects the lookups at once: even if the attach fails, a thread may be in the finisher. */
static struct error *load_library(struct injector *injector, struct proc_mappings *mappings)
{
    if (!injector->library.bias)
        TRY(injected_library_load(&injector->library, &injector->tracee, mappings));
    transfers_use_library(&injector->tracee, &injector->library);
    transfers_finish(&injector->tracee);
    injected_library_redirect_lookups(&injector->library, &injector->tracee);
    return call_options_hook(injector->calls->planner.options)
               ? injected_library_add_return_stubs(&injector->library, &injector->tracee)
               : NULL;
}

/* The process is paused and has the library. Only its lookups may be hooked already. */
static struct error *map_areas(struct injector *injector, struct proc_mappings *mappings,
                               bool has_lookup_hooks)
{
    AUTO_VECTOR area_vector areas = {0};
    vector_each (hooks, &injector->modules) {
        if (hooks->area.kind == AREA_LOOKUP_HOOKS && has_lookup_hooks)
            continue;
        TRY(hooks_place(hooks, mappings));
        vector_push(&areas, hooks->area);
    }
    return injected_library_map(&injector->library, &injector->tracee, &areas);
}

static struct error *fill_areas(struct injector *injector, enum area_kind kind)
{
    uint64_t stub = injected_library_address(
        &injector->library, injector->program->go ? GO_PROBE_SYMBOL : ENTRY_STUB_SYMBOL);
    vector_each (hooks, &injector->modules)
        if (hooks->area.kind == kind && hooks->area.start)
            TRY(hooks_fill_area(hooks, &injector->tracee, stub,
                                injected_library_address(&injector->library, HEAP_STUBS_SYMBOL)));
    return NULL;
}

static bool has_pending_hooks(const struct injector *injector)
{
    vector_each (hooks, &injector->modules)
        if (hooks->pending.changes.count)
            return true;
    return false;
}

/* False if it ran out of time. */
static bool apply_hooks(struct injector *injector, bool may_rest)
{
    AUTO_VECTOR occupied_vector occupied = {0};
    if (has_pending_hooks(injector))
        occupied_list(&injector->tracee, injector->program->go, injector->program_bias, &occupied);
    int64_t deadline_ns = may_rest ? tracee_work_deadline(&injector->tracee) : INT64_MAX;
    vector_each (hooks, &injector->modules)
        if (!hooks_apply(hooks, &injector->tracee, &occupied, deadline_ns))
            return false;
    return true;
}

static bool has_large_areas(const struct injector *injector)
{
    uint64_t size = 0;
    vector_each (hooks, &injector->modules)
        size += hooks->area.size;
    return size > FILLED_IN_PAUSE;
}

/* The process is paused and connected, with its areas mapped. At exec, `may_rest` is false. */
static struct error *hook(struct injector *injector, bool may_rest)
{
    struct tracee *tracee = &injector->tracee;
    struct call_source *calls = injector->calls;
    TRY(fill_areas(injector, AREA_LOOKUP_HOOKS));
    bool fills_while_running = may_rest && has_large_areas(injector);
    if (fills_while_running) {
        apply_hooks(injector, false); /* only the lookups' are pending; the finisher needs them */
        tracee_rest(tracee);
    }
    TRY(fill_areas(injector, AREA_HOOKS));
    if (fills_while_running)
        TRY(pause_gently(tracee, &injector->library));
    for (struct retry retry = {0};;) {
        if (!apply_hooks(injector, may_rest))
            tracee_rest(tracee);
        else if (!has_pending_hooks(injector) || !tracee_let_run(tracee, &retry))
            break;
        TRY(pause_gently(tracee, &injector->library));
    }
    vector_each (hooks, &injector->modules) {
        hooks_give_up(hooks);
        calls->session->session->calls.missed_patches += hooks->missed;
        if (hooks->area.kind == AREA_LOOKUP_HOOKS && hooks->missed)
            return error_new("its unwinder cannot be told of dwell, so exceptions would break");
    }
    tracee_write(tracee, injection_field(injector, offsetof(struct injection, is_active)),
                 &(uint64_t){true}, sizeof(uint64_t));
    tracee_resume(tracee);
    return NULL;
}

void injector_note(const struct injector *injector)
{
    struct injected_process *injection =
        collector_note_injection(injector->calls->collector, injector->tracee.pid, &injector->space,
                                 injector->library.module, injector->library.bias);
    vector_each (hooks, &injector->modules)
        if (hooks->area.kind == AREA_HOOKS)
            map_insert(&injection->thunks, hooks->bias)->number = hooks_thunks_address(hooks);
    injector->calls->has_started = true;
}

static struct error *hook_at_start(struct injector *injector)
{
    CLEANUP(proc_mappings_deinit) struct proc_mappings mappings = {0};
    proc_read_mappings(injector->tracee.pid, &mappings);
    TRY(load_library(injector, &mappings));
    TRY(map_areas(injector, &mappings, false));
    TRY(connect(injector, false));
    injector_note(injector);
    return hook(injector, false);
}

struct error *injector_start_at_exec(struct injector *injector, struct call_source *calls,
                                     bool is_go, bool is_launcher)
{
    TRY(is_go ? NULL : tracee_run_to_thread_pointer(&injector->tracee));
    TRY(shadow_stacks_check_starting(injector->tracee.pid));
    collector_read_mappings(calls->collector, injector->tracee.pid, &injector->space);
    TRY(begin_planning_checked(injector, calls, !is_launcher));
    call_source_await_plans(calls, NULL, NULL);
    TRY(injector_take_plans(injector));
    if (!call_options_hook(calls->planner.options) && !injector->has_allocator) {
        tracee_resume(&injector->tracee);
        return NULL;
    }
    bool can_run_more = injector->program->list.can_run_more;
    if (!calls->has_roots && !call_options_need_match(calls->planner.options))
        return hook_at_start(injector);
    /* Nearly every large Go program has the code to start others, so there it says little. */
    if (!calls->has_roots && is_go && can_run_more && !is_launcher)
        return error_append(planner_explain_no_root(&calls->planner),
                            " (to look in the programs that it starts too, put `env` before it)");
    if (!calls->has_roots && !can_run_more)
        return planner_explain_no_root(&calls->planner);
    return hook_at_start(injector);
}

struct error *injector_hook_caught(struct injector *injector)
{
    pid_t pid = injector->tracee.pid;
    TRY(injector_take_plans(injector));
    const struct module_plan *program = injector->program;
    if (!injector_has_work(injector) && !program->list.can_run_more)
        return NULL;
    if (!call_options_hook(injector->calls->planner.options) && !injector->has_allocator)
        return NULL;
    if (!program->go && !program->has_static_libc)
        return error_new("it is static, and has no C library");
    TRY(check_seccomp(pid));
    TRY(program->go ? NULL : tracee_run_to_thread_pointer(&injector->tracee));
    TRY(shadow_stacks_check_starting(pid));
    return hook_at_start(injector);
}

/* A dwell that was killed during a remote call has left its gadget at the program's entry. */
static void restore_entry(const struct injector *injector)
{
    const struct tracee *tracee = &injector->tracee;
    size_t size = remote_call_find_left_gadget(tracee);
    if (!size)
        return;
    AUTO_VECTOR occupied_vector occupied = {0};
    occupied_list(tracee, NULL, 0, &occupied);
    struct cursor original =
        elf_file_at(&injector->space.executable->file, tracee->entry - injector->program_bias);
    if (cursor_left(&original) >= size &&
        !occupied_within(&occupied, tracee->entry, tracee->entry + size))
        tracee_write(tracee, tracee->entry, original.at, size);
}

/*
 * Loads the library, removes what an earlier dwell has left, and maps empty areas. On success the
 * process is paused, and no thread is in an earlier dwell's code.
 */
static struct error *clear_the_way(struct injector *injector, struct removal *removal)
{
    struct tracee *tracee = &injector->tracee;
    struct injected_library *library = &injector->library;
    struct retry retry = {0};
    enum removal_result result;
    do {
        CLEANUP(proc_mappings_deinit) struct proc_mappings mappings = {0};
        AUTO_VECTOR area_vector areas = {0};
        TRY(tracee_pause(tracee));
        proc_read_mappings(tracee->pid, &mappings);
        areas_find_in(tracee, &mappings, &areas);
        injected_library_find(library, &areas);
        bool has_lookup_hooks = areas_include(&areas, AREA_LOOKUP_HOOKS);
        if (has_lookup_hooks && !library->bias)
            return error_new("it still has hooks of another build of dwell; use that one");
        TRY(load_library(injector, &mappings));
        TRY(check_no_other_dwell(tracee, &areas));
        vector_each (thread, &tracee->threads)
            if (!host_processor->ptrace->thread_pointer(&thread->registers) &&
                !injector->program->go)
                return error_new("its thread %d has no thread pointer", thread->tid);
        removal_update(removal, tracee, &areas);
        result = removal_advance(removal, tracee, library, false);
        if (result != REMOVAL_DONE)
            continue;
        restore_entry(injector);
        if (areas_include(&areas, AREA_HOOKS)) { /* their addresses are free again */
            proc_mappings_deinit(&mappings);
            proc_read_mappings(tracee->pid, &mappings);
        }
        return map_areas(injector, &mappings, has_lookup_hooks);
    } while (await_next_removal(tracee, result, &retry));
    return error_new("one of its threads is still in the code of an earlier dwell; try again");
}

bool injector_finds_own_hooks(const struct tracee *tracee)
{
    AUTO_VECTOR area_vector areas = {0};
    areas_find(tracee, &areas);
    vector_each (area, &areas) {
        uint64_t is_active = false;
        if (session_recorder(tracee, area_session(tracee, area)) == getpid() &&
            tracee_read(tracee, area->injection + offsetof(struct injection, is_active), &is_active,
                        sizeof is_active) &&
            is_active)
            return true;
    }
    return false;
}

struct error *injector_begin_attach(struct injector *injector, struct call_source *calls,
                                    bool is_named)
{
    TRY(check_may_pause(injector->tracee.pid));
    AUTO_VECTOR area_vector areas = {0};
    areas_find(&injector->tracee, &areas);
    TRY(check_no_other_dwell(&injector->tracee, &areas));
    return begin_planning_checked(injector, calls, is_named);
}

struct error *injector_attach(struct injector *injector)
{
    struct tracee *tracee = &injector->tracee;
    AUTO_VECTOR area_vector areas = {0};
    areas_find(tracee, &areas);
    if (injector->program->go && !injector->program->go->all_goroutines)
        return error_new("its list of goroutines was not found");
    vector_each (hooks, &injector->modules)
        hooks_prepare(hooks, tracee);
    injected_library_find(&injector->library, &areas);
    transfers_use_library(tracee, &injector->library);
    TRY(transfers_check_room(tracee));
    CLEANUP(removal_deinit) struct removal removal = {0};
    removal_update(&removal, tracee, &areas);
    struct error *error = clear_the_way(injector, &removal);
    error = error ?: connect(injector, true);
    error = error ?: hook(injector, true);
    tracee_resume(tracee);
    return error;
}

void injector_deinit(struct injector *injector)
{
    tracee_leave(&injector->tracee);
    stop_guard_end(); /* for a program that was caught, and did not exec */
    vector_each (hooks, &injector->modules)
        vector_free(&hooks->pending.changes);
    vector_free(&injector->modules);
    address_space_deinit(&injector->space);
    injected_library_deinit(&injector->library);
}
