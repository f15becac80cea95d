#include "capture/inject/injector.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/inject/machine.h"
#include "capture/inject/removal.h"
#include "capture/inject/shadow_stacks.h"
#include "capture/inject/stop_guard.h"
#include "capture/inject/transfers.h"
#include "capture/proc_files.h"
#include "unwind/machine.h"

/* For threads to leave the code that has to change. Each pause waits twice as long as the last. */
#define FIRST_WAIT_NS (100 * MICROSECOND)
#define LONGEST_WAIT_NS (50 * MILLISECOND)
#define PATIENCE_NS (3 * SECOND)

struct retry {
    int64_t wait_ns;
    int64_t waited_ns;
};

/* Lets the process run for a while. False when that has been tried for long enough. */
static bool let_run(struct tracee *tracee, struct retry *retry)
{
    tracee_resume(tracee);
    retry->wait_ns = LESSER(GREATER(2 * retry->wait_ns, FIRST_WAIT_NS), LONGEST_WAIT_NS);
    retry->waited_ns += retry->wait_ns;
    nanosleep(&(struct timespec){.tv_nsec = retry->wait_ns}, NULL);
    return retry->waited_ns < PATIENCE_NS;
}

static void add_module(struct injector *injector, const struct plan_builder *plan, uint64_t bias,
                       enum area_kind kind)
{
    vector_each (known, &injector->modules)
        if (known->plan == plan)
            return;
    if (plan->patches.count)
        vector_push(&injector->modules, {plan, bias, kind});
}

static struct error *plan(struct injector *injector)
{
    struct call_source *calls = injector->calls;
    struct planner *planner = &calls->planner;
    collector_read_mappings(calls->collector, injector->tracee.pid, &calls->injected_space);
    const struct module *program = calls->injected_space.executable;
    if (!program || !program->readable || !machine_runs(&program->file))
        return error_new("its program cannot be read, or is not one for this processor");
    call_source_plan_all(calls, &calls->injected_space);
    injector->program = planner_find(planner, program);
    TRY(TAKE(injector->program->refusal));
    if (!planner->hooked_roots)
        return planner_explain_no_root(planner);
    vector_each (region, &calls->injected_space.regions) {
        struct module_plan *found = planner_find(planner, region->module);
        if (found == injector->program)
            calls->program_bias = region->bias;
        if (found) {
            add_module(injector, &found->lookup_hooks, region->bias, AREA_LOOKUP_HOOKS);
            add_module(injector, &found->hooks, region->bias, AREA_HOOKS);
        }
    }
    return injected_library_init(&injector->library, &calls->collector->modules);
}

static uint64_t injection_field(const struct injector *injector, size_t offset)
{
    return injected_library_address(&injector->library, INJECTION_SYMBOL) + offset;
}

static bool write_request(const struct injector *injector, const char *session_path)
{
    const struct call_source *calls = injector->calls;
    const struct call_options *options = calls->planner.options;
    struct injection_request request = {{(uint32_t)options->max_depth, options->callers > 0}};
    if (injector->program->go)
        request.go = injector->program->go->layout;
    strncpy(request.process_name, path_base(calls->injected_space.executable->path),
            sizeof request.process_name - 1);
    strncpy(request.session_path, session_path, sizeof request.session_path - 1);
    vector_each (region, &calls->injected_space.regions) {
        const struct module_plan *plan = planner_find(&calls->planner, region->module);
        if (plan && (plan->is_system || plan->system_code.end) &&
            request.system_range_count < MAX_SYSTEM_RANGES)
            request.system_ranges[request.system_range_count++] =
                plan->is_system ? (struct system_range){region->start, region->end}
                                : (struct system_range){region->bias + plan->system_code.start,
                                                        region->bias + plan->system_code.end};
    }
    return tracee_write(&injector->tracee,
                        injection_field(injector, offsetof(struct injection, request)), &request,
                        sizeof request);
}

/* A process of another user cannot open our memory, but we can open its. */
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
    uint64_t function = injected_library_address(&injector->library, CONNECT_SYMBOL);
    return REMOTE_CALL(tracee, function, (uint64_t)descriptor) == true
               ? NULL
               : error_new("it cannot map the memory that it shares with dwell");
}

static bool has_area(const area_vector *areas, enum area_kind kind)
{
    vector_each (area, areas)
        if (area->kind == kind)
            return true;
    return false;
}

/* False if some have to wait. */
static bool apply_hooks(struct injector *injector)
{
    AUTO_VECTOR occupied_vector occupied = {0};
    occupied_list(&injector->tracee, injector->program->go, injector->calls->program_bias,
                  &occupied);
    bool is_done = true;
    vector_each (hooks, &injector->modules) {
        if (hooks->pending.count)
            hooks_apply(hooks, &injector->tracee, &occupied);
        is_done &= !hooks->pending.count;
    }
    return is_done;
}

/* Unwinders learn of it at once, as a thread may be in its finisher even if the attach fails. */
static struct error *load_library(struct injector *injector)
{
    if (!injector->library.bias)
        TRY(injected_library_load(&injector->library, &injector->tracee));
    transfers_use_library(&injector->tracee, &injector->library);
    transfers_finish(&injector->tracee);
    if (!injector->program->go)
        injected_library_redirect_lookups(&injector->library, &injector->tracee,
                                          &injector->calls->injected_space);
    return NULL;
}

/* It is paused, has the library, and has no hooks but perhaps those of its lookups. */
static struct error *hook(struct injector *injector, bool has_lookup_hooks)
{
    struct tracee *tracee = &injector->tracee;
    struct call_source *calls = injector->calls;
    bool is_go = injector->program->go;
    uint64_t stub =
        injected_library_address(&injector->library, is_go ? GO_PROBE_SYMBOL : ENTRY_STUB_SYMBOL);
    injector->has_hooked = true;
    collector_note_injection(calls->collector, injector->library.module, injector->library.bias);
    address_space_load(&calls->injected_space, injector->library.module, injector->library.bias);
    vector_each (hooks, &injector->modules)
        if (hooks->kind != AREA_LOOKUP_HOOKS || !has_lookup_hooks)
            TRY(hooks_place(hooks, tracee, stub));
    for (struct retry retry = {0}; !apply_hooks(injector) && let_run(tracee, &retry);)
        TRY(pause_gently(tracee, &injector->library));
    vector_each (hooks, &injector->modules) {
        hooks_give_up(hooks);
        calls->session->session->calls.missed_patches += hooks->missed;
        if (hooks->kind == AREA_LOOKUP_HOOKS && hooks->missed)
            return error_new("its unwinder cannot be told of dwell, so exceptions would break");
    }
    tracee_write(tracee, injection_field(injector, offsetof(struct injection, is_active)),
                 &(uint64_t){true}, sizeof(uint64_t));
    tracee_resume(tracee);
    calls->has_started = true;
    return NULL;
}

struct error *injector_start_at_exec(struct injector *injector, struct call_source *calls,
                                     pid_t pid, bool is_go)
{
    injector->calls = calls;
    TRY(tracee_init_at_exec(&injector->tracee, pid, !is_go));
    TRY(shadow_stacks_check_starting(pid));
    TRY(plan(injector));
    TRY(load_library(injector));
    TRY(connect(injector, NULL, NULL));
    TRY(hook(injector, false));
    injector->has_hooked = false; /* as with a preloaded library, they stay and fall silent */
    return NULL;
}

static struct error *check_seccomp(pid_t pid)
{
    int64_t its_filters = 0, our_filters = 0, mode = 0;
    proc_read_status_number(pid, "Seccomp", &mode);
    proc_read_status_number(getpid(), "Seccomp_filters", &our_filters);
    if (mode && (!proc_read_status_number(pid, "Seccomp_filters", &its_filters) || !its_filters ||
                 its_filters > our_filters))
        return error_new(
            "it has a seccomp filter that dwell has not, which might kill it for "
            "dwell's system calls; run dwell under the same filter, as in its container");
    return NULL;
}

static struct error *check_surroundings(pid_t pid)
{
    TRY(check_seccomp(pid));
    AUTO_FREE char *path = format_string("/proc/%d/ns/pid", pid);
    struct stat its, ours;
    if (stat(path, &its) == 0 && stat("/proc/self/ns/pid", &ours) == 0 && its.st_ino != ours.st_ino)
        return error_new("it is in another PID namespace; run dwell in its container");
    return shadow_stacks_check_running(pid);
}

static struct error *check_no_other_dwell(const struct tracee *tracee, const area_vector *areas)
{
    vector_each (area, areas) {
        uint64_t session = 0;
        uint32_t recorder = 0;
        if (area->kind == AREA_LIBRARY &&
            tracee_read(tracee, area->injection + offsetof(struct injection, session), &session,
                        sizeof session) &&
            session &&
            tracee_read(tracee, session + offsetof(struct session, recorder_tid), &recorder,
                        sizeof recorder) &&
            recorder & FUTEX_TID_MASK)
            return error_new("another dwell, process %u, is tracing it already",
                             recorder & FUTEX_TID_MASK);
    }
    return NULL;
}

/* Leaves it paused, with the library, and with no thread in that or in an earlier dwell's hooks. */
static struct error *clear_the_way(struct injector *injector, bool *has_lookup_hooks)
{
    struct tracee *tracee = &injector->tracee;
    struct injected_library *library = &injector->library;
    struct retry retry = {0};
    do {
        AUTO_VECTOR area_vector areas = {0};
        TRY(tracee_pause(tracee));
        areas_find(tracee, &areas);
        injected_library_find(library, &areas);
        *has_lookup_hooks = has_area(&areas, AREA_LOOKUP_HOOKS);
        if (*has_lookup_hooks && !library->bias)
            return error_new("it still has hooks of another build of dwell; use that one");
        TRY(load_library(injector));
        TRY(check_no_other_dwell(tracee, &areas));
        vector_each (thread, &tracee->threads)
            if (!machine_has_thread_pointer(&thread->registers) && !injector->program->go)
                return error_new("its thread %d has no thread pointer", thread->tid);
        if (remove_hooks(tracee, library, false) == REMOVAL_DONE)
            return NULL;
    } while (let_run(tracee, &retry));
    return error_new("one of its threads is still in the code of an earlier dwell; try again");
}

struct error *injector_attach(struct injector *injector, struct call_source *calls, pid_t pid,
                              session_opener *open_session, void *context)
{
    struct tracee *tracee = &injector->tracee;
    injector->calls = calls;
    TRY(tracee_init(tracee, pid));
    TRY(check_surroundings(pid));
    AUTO_VECTOR area_vector areas = {0};
    areas_find(tracee, &areas);
    TRY(check_no_other_dwell(tracee, &areas));
    TRY(plan(injector));
    if (injector->program->go && !injector->program->go->all_goroutines)
        return error_new("its list of goroutines was not found");
    vector_each (hooks, &injector->modules)
        hooks_prepare(hooks, tracee);
    injected_library_find(&injector->library, &areas);
    transfers_use_library(tracee, &injector->library);
    TRY(transfers_check_room(tracee));
    bool has_lookup_hooks;
    struct error *error = clear_the_way(injector, &has_lookup_hooks);
    error = error ?: connect(injector, open_session, context);
    error = error ?: hook(injector, has_lookup_hooks);
    tracee_resume(tracee);
    return error;
}

static bool has_thread_in_finisher(const struct injector *injector, const struct tracee *tracee)
{
    vector_each (thread, &tracee->threads)
        if (is_in_finisher(&injector->library, thread->registers.rip))
            return true;
    return false;
}

/* A static program's lookups stay hooked for the finisher too, as a thread may be cancelled there.
 */
static enum removal remove_all_hooks(const struct injector *injector, struct tracee *tracee,
                                     bool has_lookup_hooks)
{
    bool needs_lookups = has_lookup_hooks && has_thread_in_finisher(injector, tracee);
    enum removal result = remove_hooks(tracee, &injector->library, !needs_lookups);
    return result == REMOVAL_DONE && needs_lookups ? REMOVAL_LOOKUPS_STAY : result;
}

static void detach_from(struct injector *injector, struct tracee *tracee)
{
    AUTO_VECTOR area_vector areas = {0};
    areas_find(tracee, &areas);
    if (!has_area(&areas, AREA_HOOKS))
        return;
    enum removal result = REMOVAL_UNFINISHED;
    struct error *error;
    struct retry retry = {0};
    do {
        /* It may have confined itself since the attach, as forked workers often do. */
        error = check_seccomp(tracee->pid) ?: pause_gently(tracee, &injector->library);
        result = error ? result
                       : remove_all_hooks(injector, tracee, has_area(&areas, AREA_LOOKUP_HOOKS));
    } while (!error && result != REMOVAL_DONE &&
             (result != REMOVAL_LOOKUPS_STAY || retry.waited_ns < LONGEST_WAIT_NS) &&
             let_run(tracee, &retry));
    tracee_resume(tracee);
    struct proc_status status;
    AUTO_FREE char *notice =
        result == REMOVAL_LOOKUPS_STAY
            ? format_string(
                  "process %d is still inside a call that was shown or paused, so the two "
                  "functions that its unwinder asks stay hooked",
                  tracee->pid)
        : result == REMOVAL_UNFINISHED && proc_read_status(tracee->pid, &status) &&
                !status.is_zombie
            ? format_string("the hooks in process %d are off, but not all taken out: %s",
                            tracee->pid, error ? error->message : "a thread stays in one")
            : NULL;
    if (notice)
        collector_notice(injector->calls->collector, notice);
    error_free(error);
}

/* A child that was forked meanwhile has a copy of the hooks, and the same session. */
static void detach_from_children(struct injector *injector, pid_t parent)
{
    AUTO_VECTOR u32_vector children = {0};
    proc_list_children(parent, &children);
    vector_each (child, &children) {
        CLEANUP(tracee_deinit) struct tracee tracee;
        struct error *error = tracee_init(&tracee, (pid_t)*child);
        AUTO_VECTOR area_vector areas = {0};
        struct injected_library library = {injector->library.module};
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
            !region->module->readable || planner_find(&calls->planner, region->module))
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
    detach_from(injector, &injector->tracee);
    detach_from_children(injector, injector->tracee.pid);
    note_later_modules(injector);
}

void injector_deinit(struct injector *injector)
{
    injector_detach(injector);
    tracee_deinit(&injector->tracee);
    stop_guard_end(); /* for a program that was caught, and did not exec */
    vector_each (hooks, &injector->modules)
        vector_free(&hooks->pending);
    vector_free(&injector->modules);
    module_release(injector->library.module);
}
