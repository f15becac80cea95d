#include "capture/inject/checks.h"

#include <linux/futex.h>
#include <signal.h>
#include <unistd.h>

#include "capture/inject/shadow_stacks.h"
#include "wire/injection.h"
#include "wire/session.h"

struct error *check_seccomp(pid_t pid)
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

struct error *check_surroundings(pid_t pid)
{
    TRY(check_seccomp(pid));
    if (is_in_other_pid_namespace(pid))
        return error_new("it is in another PID namespace; run dwell in its container");
    return shadow_stacks_check_running(pid);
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
        uint64_t session = area_session(tracee, area);
        uint32_t recorder = 0;
        if (session)
            tracee_read(tracee, session + offsetof(struct session, recorder_tid), &recorder,
                        sizeof recorder);
        pid_t tid = (pid_t)(recorder & FUTEX_TID_MASK);
        bool is_ours = tid && tgkill(getpid(), tid, 0) == 0;
        if (tid && !is_ours)
            return error_new("another dwell, process %d, is tracing it already", tid);
    }
    return NULL;
}
