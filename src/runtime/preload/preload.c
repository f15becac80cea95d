/* Starts a preloaded library in a process: at load, or at the first wrapper that is called. */
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <unistd.h>

#include "runtime/calls/install.h"
#include "runtime/core/event_edges.h"
#include "runtime/core/event_writer.h"
#include "runtime/core/host.h"
#include "runtime/core/libc_details.h"
#include "runtime/core/sandbox_hooks.h"
#include "runtime/core/thread_hooks.h"
#include "runtime/heap/heap_redirect.h"
#include "runtime/heap/heap_sampler.h"
#include "runtime/preload/cpu_timer.h"
#include "runtime/preload/exec_hooks.h"
#include "runtime/preload/loader_watch.h"
#include "runtime/preload/threads.h"

/* AddressSanitizer refuses to start after another library, unless it is told that this is fine. */
EXPORTED const char *default_sanitizer_options(void) __asm__("__asan_default_options");
const char *default_sanitizer_options(void)
{
    return "verify_asan_link_order=0";
}

static void resume_in_child(void)
{
    bool is_connected = connection_resume_in_child();
    heap_sampler_resume_in_child();
    if (!is_connected)
        return;
    loader_watch_resume_in_child();
    cpu_timer_start_thread();
}

/* A preinit function runs once the loader is done, but before libc has set `environ`. */
static char *const *find_environment(void)
{
#ifdef __GLIBC__
    char *const *words = main_stack_end;
    if (!environ && _r_debug.r_state == RT_CONSISTENT)
        return words + 1 + (uintptr_t)words[0] + 1;
#endif
    return environ;
}

static bool started;

bool host_has_started(void)
{
    return started;
}

bool host_start(void)
{
    /* No other thread exists yet: creating one comes through here first. */
    if (!started && find_environment()) {
        started = true;
        int saved_errno = errno;
        thread_hooks_find_originals();
        exec_hooks_find_originals();
        sandbox_hooks_find_originals();
        if (connection_open(find_environment())) {
            loader_watch_start();
            heap_sampler_start();
            if (heap_redirect_update)
                heap_redirect_update();
            pthread_atfork(NULL, NULL, resume_in_child);
            threads_adopt_main();
            if (calls_start())
                loader_watch_hook_modules();
            else if (heap_program_may_hold_allocator && heap_program_may_hold_allocator())
                loader_watch_hook_allocator();
        }
        errno = saved_errno;
    }
    return connection_session() != NULL;
}

void host_before_seccomp(const struct system_call_set *forbidden)
{
    host_start();
    if (system_call_set_has(forbidden, SYS_rt_sigreturn))
        cpu_timer_stop_thread();
}

static bool start_events(void)
{
    return host_start() && event_edges_start();
}

EXPORTED extern const struct event_hooks event_hooks __asm__(EVENT_HOOKS_SYMBOL);
const struct event_hooks event_hooks = EVENT_WRITER_HOOKS(start_events);

__attribute__((constructor)) static void on_load(void)
{
    host_start();
}
