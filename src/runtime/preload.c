#include "runtime/preload.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "runtime/connection.h"
#include "runtime/cpu_timer.h"
#include "runtime/loader_watch.h"
#include "runtime/threads.h"

/* AddressSanitizer refuses to start after another library, unless it is told that this is fine. */
EXPORTED const char *default_sanitizer_options(void) __asm__("__asan_default_options");
const char *default_sanitizer_options(void)
{
    return "verify_asan_link_order=0";
}

static void resume_in_child(void)
{
    if (!connection_resume_in_child())
        return;
    loader_watch_resume_in_child();
    cpu_timer_start_thread();
}

bool preload_start(void)
{
    /* No other thread exists yet: creating one comes through here first. */
    static bool started;
    if (!started && environ) {
        started = true;
        int saved_errno = errno;
        threads_find_originals();
        if (connection_open()) {
            loader_watch_start();
            pthread_atfork(NULL, NULL, resume_in_child);
            threads_adopt_main();
        }
        errno = saved_errno;
    }
    return connection_session() != NULL;
}

__attribute__((constructor)) static void on_load(void)
{
    preload_start();
}
