#include "capture/probes.h"

#include <gnu/libc-version.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "capture/events/event_clock.h"
#include "capture/inject/pause.h"
#include "capture/perf/perf_events.h"
#include "capture/processes/preloading.h"

struct error *probe_installation(void)
{
    for (int variant = 0; variant < 4; variant++) {
        AUTO_FREE char *variable = NULL;
        TRY(preloading_variable(variant & 1, variant & 2, &variable));
    }
    AUTO_FREE char *path = NULL;
    return find_private_library("libdwell-injected.so", &path);
}

struct error *probe_kernel(void)
{
    static const struct {
        const char *since;
        const char *what;
    } features[] = {
        {"4.14", "the timer sampler, --heap, calls and spans"},
        {"4.17", "telling a wait for a core from other waits"},
        {"5.3", "the names of Java's methods"},
        {"5.6", "calls in a process in another network namespace"},
        {"5.9", "a safe timer sampler, and hooks under a seccomp filter that dwell has too"},
    };
    struct utsname system = {0};
    uname(&system);
    if (strverscmp(system.release, OLDEST_KERNEL) >= 0)
        return NULL;
    struct error *error =
        error_new("this is Linux %s, on which dwell is not tested", system.release);
    for (size_t i = 0; i < COUNT_OF(features); i++)
        if (strverscmp(system.release, features[i].since) < 0)
            error =
                error_append(error, "; %s is needed for %s", features[i].since, features[i].what);
    return error;
}

struct error *probe_preloading(void)
{
    return strverscmp(gnu_get_libc_version(), OLDEST_GLIBC) >= 0
               ? NULL
               : error_new("glibc is %s, and " OLDEST_GLIBC " is needed", gnu_get_libc_version());
}

/*
 * Until Linux 5.9 the tick raised a CPU timer's signal at once, even in a thread that was on its
 * way to sleep in the kernel. Since then it is raised on the way back to user code.
 */
struct error *probe_cpu_timers(void)
{
    struct utsname system = {0};
    uname(&system);
    return strverscmp(system.release, "5.9") >= 0
               ? NULL
               : error_new("on Linux %s, before 5.9, the timer sampler's signal can make calls "
                           "such as poll fail with EINTR",
                           system.release);
}

/* The events wait for an exec that never comes. */
static struct error *open_idle_events(bool *has_kernel)
{
    CLEANUP(perf_events_deinit) struct perf_events events = {0};
    TRY(perf_events_open_for_exec(&events, getpid(), perf_cpu_attributes(MILLISECOND)));
    *has_kernel = !events.attributes.exclude_kernel;
    return NULL;
}

struct error *probe_perf_events(void)
{
    return error_append(open_idle_events(&(bool){false}),
                        "; without them the timer and ptrace samplers are used");
}

struct error *probe_kernel_samples(void)
{
    bool has_kernel = false;
    error_free(open_idle_events(&has_kernel));
    return has_kernel
               ? NULL
               : error_new("time in the kernel is counted, but perf events give it no "
                           "stacks (`sudo sysctl kernel.perf_event_paranoid=1` allows them)");
}

/* A child asks for its parent, which is to it as any process that it did not start. */
struct error *probe_attaching(void)
{
    TRY(tracee_try_on_child());
    AUTO_CLOSE int answer = memfd_create("answer", MFD_CLOEXEC);
    pid_t child = answer < 0 ? -1 : fork();
    if (!child) {
        struct tracee parent;
        struct error *error = tracee_init(&parent, getppid());
        _exit(error && !write_fully(answer, error->message, strlen(error->message)));
    }
    AUTO_BUFFER struct buffer refusal = {0};
    if (child < 0 || waitpid(child, NULL, 0) != child || lseek(answer, 0, SEEK_SET) != 0 ||
        !read_to_end(answer, SIZE_MAX, &refusal))
        return error_from_errno("cannot start a process");
    return refusal.count ? error_new("%s", buffer_string(&refusal)) : NULL;
}

struct error *probe_clock(void)
{
    return event_clock_trusts_ticks()
               ? NULL
               : error_new("the kernel's clock source is not the processor's counter, so events "
                           "use clock_gettime, which is as right but slower (see "
                           "/sys/devices/system/clocksource/clocksource0)");
}
