#include "capture/inject/checks.h"

#include <linux/futex.h>
#include <signal.h>
#include <unistd.h>

#include "capture/inject/filters.h"
#include "capture/inject/shadow_stacks.h"
#include "wire/injection.h"
#include "wire/session.h"

struct error *check_seccomp(pid_t pid)
{
    return has_own_filter(pid)
               ? error_new(
                     "it has a seccomp filter that dwell has not, which might kill it for "
                     "dwell's system calls; run dwell under the same filter, as in its container")
               : NULL;
}

struct error *check_may_pause(pid_t pid)
{
    TRY(shadow_stacks_check_running(pid));
    return can_read_filters() ? NULL : error_append(check_seccomp(pid), ", or as root outside it");
}

pid_t session_recorder(const struct tracee *tracee, uint64_t session)
{
    uint32_t recorder = 0;
    if (session)
        tracee_read(tracee, session + offsetof(struct session, recorder_tid), &recorder,
                    sizeof recorder);
    return (pid_t)(recorder & FUTEX_TID_MASK);
}

uint64_t area_session(const struct tracee *tracee, const struct area_header *area)
{
    uint64_t session = 0;
    if (area->kind == AREA_LIBRARY)
        tracee_read(tracee, area->injection + offsetof(struct injection, session), &session,
                    sizeof session);
    return session;
}

struct error *check_no_other_dwell(const struct tracee *tracee, const area_vector *areas)
{
    vector_each (area, areas) {
        pid_t tid = session_recorder(tracee, area_session(tracee, area));
        bool is_ours = tid && tgkill(getpid(), tid, 0) == 0;
        if (tid && !is_ours)
            return error_new("another dwell, process %d, is tracing it already", tid);
    }
    return NULL;
}
