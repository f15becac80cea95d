/*
 * Injection: following calls in a process that cannot preload our library.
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
 * Detaching is the reverse (removal.c): some pauses restore the code, and the last unmaps the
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

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/inject/checks.h"
#include "capture/inject/remote_call.h"
#include "capture/inject/removal.h"
#include "capture/inject/shadow_stacks.h"
#include "capture/inject/stop_guard.h"
#include "capture/inject/transfers.h"
#include "capture/processes/proc_files.h"
#include "processor/processor.h"

/* How long threads get to leave the code that has to change. The wait doubles with each try. */
#define FIRST_WAIT_NS (100 * MICROSECOND)
#define LONGEST_WAIT_NS (50 * MILLISECOND)
#define PATIENCE_NS (3 * SECOND)

/* After a pause that used up its time, the process runs for at least this long. */
#define SHORTEST_REST_NS (8 * MILLISECOND)

enum {
    /* Up to this many bytes of thunks are written during the pause, in about a millisecond. */
    FILLED_IN_PAUSE = 512 << 10,
};

struct retry {
    int64_t wait_ns;
    int64_t waited_ns;
};

/* Lets the process run for a while. False when that has been tried for long enough. */
static bool let_run(struct tracee *tracee, struct retry *retry)
{
    tracee_release(tracee);
    retry->wait_ns = LESSER(GREATER(2 * retry->wait_ns, FIRST_WAIT_NS), LONGEST_WAIT_NS);
    retry->waited_ns += retry->wait_ns;
    /* Run it for as long as it was paused, or its clients would see one long pause. */
    int64_t paused_ns = LESSER(monotonic_ns() - tracee->paused_at_ns, LONGEST_WAIT_NS);
    nanosleep(&(struct timespec){.tv_nsec = GREATER(retry->wait_ns, paused_ns)}, NULL);
    return retry->waited_ns < PATIENCE_NS;
}

/* Lets the process catch up with the work that a pause has held up. */
static void rest(struct tracee *tracee)
{
    tracee_release(tracee);
    int64_t paused_ns = LESSER(monotonic_ns() - tracee->paused_at_ns, LONGEST_WAIT_NS);
    nanosleep(&(struct timespec){.tv_nsec = GREATER(2 * paused_ns, SHORTEST_REST_NS)}, NULL);
}

/* After a pause that left something to remove. False when it is time to give up. */
static bool await_next_removal(struct tracee *tracee, enum removal_result result,
                               struct retry *retry)
{
    if (result != REMOVAL_OUT_OF_TIME)
        return let_run(tracee, retry);
    rest(tracee);
    return true;
}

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

static struct error *take_plans(struct injector *injector)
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
            add_module(injector, &found->lookup_hooks, region->bias, AREA_LOOKUP_HOOKS);
            add_module(injector, &found->hooks, region->bias, AREA_HOOKS);
        }
    }
    return injected_library_init(&injector->library, &calls->collector->modules);
}

/* For the process that the user named, before the recorder's loop begins. */
static struct error *plan(struct injector *injector, struct call_source *calls, bool is_named)
{
    collector_read_mappings(calls->collector, injector->tracee.pid, &injector->space);
    const struct module *program = injector->space.executable;
    if (!program || !program->readable || !processor_runs(host_processor, &program->file))
        return error_new("its program cannot be read, or is not one for this processor");
    calls->planner.named_program = is_named ? program : NULL;
    injector_begin_planning(injector, calls);
    call_source_await_plans(calls);
    return take_plans(injector);
}

static uint64_t injection_field(const struct injector *injector, size_t offset)
{
    return injected_library_address(&injector->library, INJECTION_SYMBOL) + offset;
}

static bool write_request(const struct injector *injector, const char *session_path)
{
    const struct call_source *calls = injector->calls;
    const struct call_options *options = calls->planner.options;
    struct injection_request request = {.calls = {.max_depth = (uint32_t)options->max_depth,
                                                  .takes_callers = options->callers > 0}};
    if (injector->program->go)
        request.go = injector->program->go->layout;
    strncpy(request.process_name, path_base(injector->space.executable->path),
            sizeof request.process_name - 1);
    strncpy(request.session_path, session_path, sizeof request.session_path - 1);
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

/* Another user's process cannot open our memfd. With `open_session` it makes one, and we open that.
 */
static struct error *connect(struct injector *injector, session_opener *open_session, void *context)
{
    struct tracee *tracee = &injector->tracee;
    AUTO_FREE char *ours = open_session ? copy_string("dwell")
                                        : format_string("/proc/%d/fd/%d", getpid(),
                                                        injector->calls->session->descriptor);
    if (!write_request(injector, ours))
        return error_new("its memory cannot be written");
    uint64_t path = injection_field(injector, offsetof(struct injection, request.session_path));
    int64_t descriptor =
        open_session
            ? REMOTE_SYSTEM_CALL(tracee, memfd_create, path, MFD_CLOEXEC | MFD_ALLOW_SEALING)
            : REMOTE_SYSTEM_CALL(tracee, openat, (uint64_t)AT_FDCWD, path, O_RDWR | O_CLOEXEC);
    errno = (int)-descriptor;
    if (descriptor < 0)
        return error_from_errno("it cannot share memory with dwell");
    AUTO_FREE char *its = format_string("/proc/%d/fd/%" PRId64, tracee->pid, descriptor);
    struct error *error =
        open_session ? open_session(context, open(its, O_RDWR | O_CLOEXEC)) : NULL;
    if (error) {
        REMOTE_SYSTEM_CALL(tracee, close, (uint64_t)descriptor);
        return error;
    }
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
    return NULL;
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
    injector->has_hooked = true;
    return injected_library_map(&injector->library, &injector->tracee, &areas);
}

static struct error *fill_areas(struct injector *injector, enum area_kind kind)
{
    uint64_t stub = injected_library_address(
        &injector->library, injector->program->go ? GO_PROBE_SYMBOL : ENTRY_STUB_SYMBOL);
    vector_each (hooks, &injector->modules)
        if (hooks->area.kind == kind && hooks->area.start)
            TRY(hooks_fill_area(hooks, &injector->tracee, stub));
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
    collector_note_injection(calls->collector, tracee->pid, &injector->space,
                             injector->library.module, injector->library.bias);
    TRY(fill_areas(injector, AREA_LOOKUP_HOOKS));
    bool fills_while_running = may_rest && has_large_areas(injector);
    if (fills_while_running) {
        apply_hooks(injector, false); /* only the lookups' are pending; the finisher needs them */
        rest(tracee);
    }
    TRY(fill_areas(injector, AREA_HOOKS));
    if (fills_while_running)
        TRY(pause_gently(tracee, &injector->library));
    for (struct retry retry = {0};;) {
        if (!apply_hooks(injector, may_rest))
            rest(tracee);
        else if (!has_pending_hooks(injector) || !let_run(tracee, &retry))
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
    calls->has_started = true;
    return NULL;
}

static struct error *hook_at_start(struct injector *injector)
{
    CLEANUP(proc_mappings_deinit) struct proc_mappings mappings = {0};
    proc_read_mappings(injector->tracee.pid, &mappings);
    TRY(load_library(injector, &mappings));
    struct error *error = map_areas(injector, &mappings, false);
    error = error ?: connect(injector, NULL, NULL);
    error = error ?: hook(injector, false);
    injector->has_hooked = false; /* we never detach from a program that we started */
    return error;
}

struct error *injector_start_at_exec(struct injector *injector, struct call_source *calls,
                                     bool is_go, bool is_launcher)
{
    TRY(is_go ? NULL : tracee_run_to_thread_pointer(&injector->tracee));
    TRY(shadow_stacks_check_starting(injector->tracee.pid));
    TRY(plan(injector, calls, !is_launcher));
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
    TRY(take_plans(injector));
    const struct module_plan *program = injector->program;
    if (!program->has_root && !program->list.can_run_more)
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

struct error *injector_attach(struct injector *injector, struct call_source *calls, pid_t pid,
                              session_opener *open_session, void *context)
{
    struct tracee *tracee = &injector->tracee;
    TRY(tracee_init(tracee, pid));
    TRY(check_surroundings(pid));
    AUTO_VECTOR area_vector areas = {0};
    areas_find(tracee, &areas);
    TRY(check_no_other_dwell(tracee, &areas));
    TRY(plan(injector, calls, true));
    if (!calls->has_roots)
        return call_options_need_match(calls->planner.options)
                   ? planner_explain_no_root(&calls->planner)
                   : NULL;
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
    error = error ?: connect(injector, open_session, context);
    error = error ?: hook(injector, true);
    tracee_resume(tracee);
    return error;
}

static bool has_thread_in_finisher(const struct injector *injector, const struct tracee *tracee)
{
    vector_each (thread, &tracee->threads)
        if (is_in_finisher(&injector->library,
                           host_processor->ptrace->position(&thread->registers).pc))
            return true;
    return false;
}

/* A static program's lookups stay hooked while a thread is in the finisher, as cancelling unwinds.
 */
static enum removal_result remove_all_hooks(const struct injector *injector, struct tracee *tracee,
                                            area_vector *areas, struct removal *removal)
{
    /* Once our session has ended, another dwell may attach. It then takes our hooks out itself. */
    areas_refresh(tracee, areas);
    struct error *successor = check_no_other_dwell(tracee, areas);
    if (successor) {
        error_free(successor);
        return REMOVAL_DONE;
    }
    removal_update(removal, tracee, areas);
    bool needs_lookups =
        areas_include(areas, AREA_LOOKUP_HOOKS) && has_thread_in_finisher(injector, tracee);
    enum removal_result result =
        removal_advance(removal, tracee, &injector->library, !needs_lookups);
    return result == REMOVAL_DONE && needs_lookups ? REMOVAL_LOOKUPS_STAY : result;
}

static bool has_anything_to_remove(const struct tracee *tracee, const area_vector *areas)
{
    vector_each (area, areas)
        if (area->kind == AREA_HOOKS || area_session(tracee, area))
            return true;
    return false;
}

static void restore_process(struct injector *injector, struct tracee *tracee)
{
    AUTO_VECTOR area_vector areas = {0};
    areas_find(tracee, &areas);
    if (!has_anything_to_remove(tracee, &areas))
        return;
    CLEANUP(removal_deinit) struct removal removal = {0};
    removal_update(&removal, tracee, &areas);
    enum removal_result result = REMOVAL_UNFINISHED;
    struct error *error;
    struct retry retry = {0};
    do {
        /* It may have added a seccomp filter since the attach, as forked workers often do. */
        error = check_seccomp(tracee->pid) ?: pause_gently(tracee, &injector->library);
        result = error ? result : remove_all_hooks(injector, tracee, &areas, &removal);
    } while (!error && result != REMOVAL_DONE &&
             (result != REMOVAL_LOOKUPS_STAY || retry.waited_ns < LONGEST_WAIT_NS) &&
             await_next_removal(tracee, result, &retry));
    tracee_resume(tracee);
    areas_refresh(tracee, &areas); /* none is left if it has ended, or runs another program */
    AUTO_FREE char *notice =
        result == REMOVAL_LOOKUPS_STAY
            ? format_string(
                  "process %d is still inside a call that was shown or paused, so the two "
                  "functions that its unwinder asks stay hooked",
                  tracee->pid)
        : (result == REMOVAL_UNFINISHED || result == REMOVAL_OUT_OF_TIME) && areas.count
            ? format_string("the hooks in process %d are off, but not all taken out: %s",
                            tracee->pid, error ? error->message : "a thread stays in one")
            : NULL;
    if (notice)
        collector_notice(injector->calls->collector, notice);
    error_free(error);
}

struct restoration {
    struct injector *injector;
    struct tracee *tracee;
};

static void *run_restoration(void *argument)
{
    const struct restoration *restoration = argument;
    restore_process(restoration->injector, restoration->tracee);
    return NULL;
}

/*
 * PTRACE_DETACH works only on a stopped thread. One that was told to stop, but is still in an
 * uninterruptible sleep, would stop when it wakes and never be resumed. The kernel does detach it
 * when its tracer exits, so we trace from a short-lived thread. After a failed attach the calling
 * thread may be the tracer already, but then dwell is about to exit.
 */
static void detach_from(struct injector *injector, struct tracee *tracee)
{
    struct restoration restoration = {.injector = injector, .tracee = tracee};
    pthread_t tracer;
    if (tracee->stopping.count || pthread_create(&tracer, NULL, run_restoration, &restoration)) {
        restore_process(injector, tracee);
        return;
    }
    pthread_join(tracer, NULL);
    tracee->stopping.count = 0;
}

/* A child that was forked meanwhile has a copy of the hooks, and the same session. */
static void detach_from_children(struct injector *injector, pid_t parent)
{
    AUTO_VECTOR u32_vector children = {0};
    proc_list_children(parent, &children);
    vector_each (child, &children) {
        CLEANUP(tracee_leave) struct tracee tracee;
        struct error *error = tracee_init(&tracee, (pid_t)*child);
        AUTO_VECTOR area_vector areas = {0};
        struct injected_library library = {.module = injector->library.module};
        if (!error)
            areas_find(&tracee, &areas);
        injected_library_find(&library, &areas);
        error = error ?: check_no_other_dwell(&tracee, &areas);
        if (!error && library.bias == injector->library.bias) {
            detach_from(injector, &tracee);
            detach_from_children(injector, tracee.pid);
        }
        error_free(error);
    }
}

static void note_later_modules(struct injector *injector)
{
    struct call_source *calls = injector->calls;
    CLEANUP(address_space_deinit) struct address_space now = {0};
    collector_read_mappings(calls->collector, injector->tracee.pid, &now);
    vector_each (region, &now.regions) {
        if (!region->module || region->module->is_preloaded || injector->program->go ||
            !region->module->readable || call_source_find_plan(calls, region->module))
            continue;
        AUTO_FREE char *notice = format_string(
            "%s was loaded after dwell attached, so its calls are missing", region->module->path);
        collector_notice(calls->collector, notice);
    }
}

void injector_detach(struct injector *injector)
{
    if (!injector->has_hooked)
        return;
    injector->has_hooked = false;
    /* Free the rings' pages now, as unmapping them would otherwise lengthen the last pause. */
    if (injector->calls->session)
        shared_pool_discard_all(&injector->calls->session->pool);
    detach_from(injector, &injector->tracee);
    detach_from_children(injector, injector->tracee.pid);
    note_later_modules(injector);
}

void injector_deinit(struct injector *injector)
{
    injector_detach(injector);
    tracee_leave(&injector->tracee);
    stop_guard_end(); /* for a program that was caught, and did not exec */
    vector_each (hooks, &injector->modules)
        vector_free(&hooks->pending.changes);
    vector_free(&injector->modules);
    address_space_deinit(&injector->space);
    injected_library_deinit(&injector->library);
}
