/* The functions that the recorder runs in the process, while all other threads are stopped. */
#include <errno.h>
#include <poll.h>
#include <sys/mman.h>

#include "runtime/calls/contexts.h"
#include "runtime/calls/system_code.h"
#include "runtime/injected/heap_threads.h"
#include "runtime/injected/lanes.h"
#include "runtime/injected/machine.h"

struct injection injection;
static _Atomic uint64_t skipped_before_connecting;
_Atomic uint64_t *skipped_probes = &skipped_before_connecting;

/* No thread is in this library's code, so all but that code and its return stubs can go. */
uint64_t injected_disconnect(void)
{
    injection.is_active = false;
    injection.session = 0;
    skipped_probes = &skipped_before_connecting;
    heap_threads_stop();
    lanes_unmap_all();
    contexts_forget();
    connection_close();
    return true;
}

/* Maps the session, and closes its descriptor. */
uint64_t injected_connect(long descriptor)
{
    const struct injection_request *request = &injection.request;
    injected_disconnect();
    go_layout = request->go;
    struct session *session = connection_map_session(descriptor);
    connection_share_rings(go_layout.goroutine_place);
    if (!connection_adopt(session, &request->attachment) || !machine_prepare_hooks() ||
        !lanes_map()) {
        connection_close();
        return false;
    }
    injection.session = (uintptr_t)session;
    skipped_probes = &session->calls.skipped_probes;
    event_settings = session->events.settings;
    call_settings = session->calls.settings;
    call_settings.max_depth = request->calls.max_depth;
    if (request->samples_heap)
        heap_threads_start();
    system_code_clear();
    for (uint64_t i = 0; i < request->system_range_count; i++)
        system_code_add(request->system_ranges[i].start, request->system_ranges[i].end);
    return true;
}

uint64_t injected_has_stubs_in_use(void)
{
    return lanes_have_stubs_in_use();
}

long injected_unmap_areas(size_t count)
{
    for (size_t i = 0; i < count; i++)
        SYSTEM_CALL(munmap, injection.areas[i].start, injection.areas[i].size);
    return 0;
}

/* Maps all, and returns 0; or none, and returns minus an error number. */
long injected_map_areas(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct area_span area = injection.areas[i];
        long result =
            SYSTEM_CALL(mmap, area.start, area.size, PROT_READ | PROT_EXEC,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1);
        if (result == (long)area.start)
            continue;
        if (result >= 0) /* before Linux 4.17, the address is only a hint */
            SYSTEM_CALL(munmap, result, area.size);
        injected_unmap_areas(i);
        return result < 0 ? result : -EEXIST;
    }
    return 0;
}

long injected_end_errand(long result)
{
    struct pollfd lifeline = {.fd = (int)injection.errand.lifeline, .events = POLLIN};
    if (lifeline.fd < 0)
        return result;
    injection.errand.result = result;
    injection.errand.is_done = true;
    /* Not poll, which would overwrite the restart block of the thread's own interrupted call. */
    while (SYSTEM_CALL(ppoll, &lifeline, 1, NULL, NULL) <= 0)
        continue;
    SYSTEM_CALL(close, lifeline.fd);
    return result;
}
