/* Joins the recorder that started the process, when libdwell is loaded. */
#include <dlfcn.h>
#include <dwell.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/api/late_join.h"
#include "runtime/api/rebind.h"
#include "runtime/api/recorder_link.h"
#include "runtime/core/event_edges.h"
#include "runtime/core/event_writer.h"
#include "runtime/core/sandbox_hooks.h"
#include "runtime/core/thread_hooks.h"

const struct event_hooks *recorder = &late_hooks;

bool threads_before_create(void)
{
    return connection_session() != NULL;
}

void threads_miss_one(void)
{
    connection_report(TROUBLE_THREAD_UNORDERED);
}

void threads_after_create(void)
{
}

void threads_in_new_thread(size_t stack_size)
{
    (void)stack_size;
}

static void resume_in_child(void)
{
    connection_resume_in_child();
}

static bool start_alone(void)
{
    if (!connection_open(environ))
        return false;
    stay_loaded();
    pthread_atfork(NULL, NULL, resume_in_child);
#define SANDBOX_REBINDING(name) {#name, sandbox_##name},
    static const struct rebinding sandbox_hooks[] = {EACH_SANDBOX_FUNCTION(SANDBOX_REBINDING)};
    sandbox_hooks_find_originals();
    rebind_imports(sandbox_hooks, sizeof sandbox_hooks / sizeof *sandbox_hooks);
    if (!event_edges_start())
        return false;
#define REBINDING(name) {#name, THREAD_HOOK(name)},
    static const struct rebinding hooks[] = {EACH_THREAD_FUNCTION(REBINDING)};
    thread_hooks_find_originals();
    rebind_imports(hooks, sizeof hooks / sizeof *hooks);
    return true;
}

/* Early, so that a program's own constructors are recorded also when it links statically. */
__attribute__((constructor(101))) static void attach(void)
{
    static const struct event_hooks own = EVENT_WRITER_HOOKS(start_alone);
    const char *session = secure_getenv(SESSION_VARIABLE);
    if (!session)
        return;
    int saved_errno = errno;
    const struct event_hooks *hooks = dlsym(RTLD_DEFAULT, EVENT_HOOKS_SYMBOL) ?: &own;
    if (hooks->start()) {
        recorder = hooks;
        writes_briefly = strncmp(session, SESSION_VERSION " ", sizeof SESSION_VERSION) == 0 &&
                         hooks->uses_ticks();
        is_recorded = true;
        dwell_listeners = 1;
    }
    door.was_started_recorded = is_recorded || hooks != &own || connection_session();
    if (door.was_started_recorded)
        find_metric_page = hooks->find_metric_page;
    dlerror();
    errno = saved_errno;
}
