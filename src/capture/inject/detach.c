#include "capture/inject/detach.h"

#include "capture/inject/checks.h"
#include "capture/inject/pacing.h"
#include "capture/inject/pause.h"
#include "capture/inject/tracer_thread.h"
#include "capture/inject/transfers.h"

static bool has_thread_in_finisher(const struct injected_library *library,
                                   const struct tracee *tracee)
{
    vector_each (thread, &tracee->threads)
        if (is_in_finisher(library, host_processor->ptrace->position(&thread->registers).pc))
            return true;
    return false;
}

/* A static program's lookups stay hooked while a thread is in the finisher, as cancelling unwinds.
 */
static enum removal_result remove_all_hooks(const struct injected_library *library,
                                            struct tracee *tracee, area_vector *areas,
                                            struct removal *removal)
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
        areas_include(areas, AREA_LOOKUP_HOOKS) && has_thread_in_finisher(library, tracee);
    enum removal_result result = removal_advance(removal, tracee, library, !needs_lookups);
    return result == REMOVAL_DONE && needs_lookups ? REMOVAL_LOOKUPS_STAY : result;
}

static bool has_anything_to_remove(const struct tracee *tracee, const area_vector *areas)
{
    vector_each (area, areas)
        if (area->kind == AREA_HOOKS || area_session(tracee, area))
            return true;
    return false;
}

struct restoration {
    struct tracee tracee;
    struct injected_library library;
    area_vector areas;
    char *notice;
};

static void restore_process(void *context)
{
    struct restoration *restoration = context;
    struct tracee *tracee = &restoration->tracee;
    const struct injected_library *library = &restoration->library;
    AUTO_VECTOR area_vector areas = restoration->areas;
    CLEANUP(removal_deinit) struct removal removal = {0};
    removal_update(&removal, tracee, &areas);
    enum removal_result result = REMOVAL_UNFINISHED;
    struct error *error;
    struct retry retry = {0};
    do {
        /* It may have added a seccomp filter since the attach, as forked workers often do. */
        error = check_may_pause(tracee->pid) ?: pause_gently(tracee, library);
        result = error ? result : remove_all_hooks(library, tracee, &areas, &removal);
    } while (!error && result != REMOVAL_DONE &&
             (result != REMOVAL_LOOKUPS_STAY || retry.waited_ns < LONGEST_WAIT_NS) &&
             await_next_removal(tracee, result, &retry));
    tracee_resume(tracee);
    areas_refresh(tracee, &areas); /* none is left if it has ended, or runs another program */
    restoration->notice =
        result == REMOVAL_LOOKUPS_STAY
            ? format_string(
                  "process %d is still inside a call that was shown or paused, so the two "
                  "functions that its unwinder asks stay hooked",
                  tracee->pid)
        : (result == REMOVAL_UNFINISHED || result == REMOVAL_OUT_OF_TIME) && areas.count
            ? format_string("the hooks in process %d are off, but not all taken out: %s",
                            tracee->pid, error ? error->message : "a thread stays in one")
            : NULL;
    tracee->stopping.count = 0; /* the kernel lets them go as this thread ends */
    error_free(error);
}

bool detach_from(pid_t pid, struct module *library, struct collector *collector)
{
    struct restoration restoration = {.library.module = library};
    struct tracee *tracee = &restoration.tracee;
    struct error *error = tracee_init(tracee, pid);
    if (!error)
        areas_find(tracee, &restoration.areas);
    injected_library_find(&restoration.library, &restoration.areas);
    error = error ?: check_no_other_dwell(tracee, &restoration.areas);
    bool is_hooked =
        !error && restoration.library.bias && has_anything_to_remove(tracee, &restoration.areas);
    if (is_hooked)
        run_as_tracer(restore_process, &restoration, NULL, NULL);
    else
        vector_free(&restoration.areas);
    if (restoration.notice)
        collector_notice(collector, restoration.notice);
    free(restoration.notice);
    error_free(error);
    tracee_deinit(tracee);
    return is_hooked;
}
