/* What the shared code expects of libc and of the preloaded library, neither of which is here. */
#include <errno.h>
#include <string.h>

#include "runtime/core/event_writer.h"
#include "runtime/core/host.h"
#include "runtime/injected/lanes.h"

#define IN_PLACE_OF(name) __asm__(name) __attribute__((visibility("hidden")))

int *own_errno(void) IN_PLACE_OF("__errno_location");
int *own_errno(void)
{
    static int unused;
    return &unused;
}

extern const char *own_program_name IN_PLACE_OF("program_invocation_short_name");
const char *own_program_name = injection.request.process_name;

int own_clock(clockid_t clock, struct timespec *time) IN_PLACE_OF("clock_gettime");
int own_clock(clockid_t clock, struct timespec *time)
{
    return (int)SYSTEM_CALL(clock_gettime, clock, time);
}

size_t own_length(const char *text, size_t most) IN_PLACE_OF("strnlen");
size_t own_length(const char *text, size_t most)
{
    size_t length = 0;
    while (length < most && text[length])
        length++;
    return length;
}

void *own_copy(void *destination, const void *source, size_t size) IN_PLACE_OF("memcpy");
void *own_copy(void *destination, const void *source, size_t size)
{
    machine_copy(destination, source, size);
    return destination;
}

void *own_fill(void *destination, int byte, size_t size) IN_PLACE_OF("memset");
void *own_fill(void *destination, int byte, size_t size)
{
    for (volatile char *at = destination; size; size--)
        *at++ = (char)byte;
    return destination;
}

/* Threads are not seen to start or end: the recorder finds out that they have gone. */
void event_stream_opened(void)
{
}

void host_watch_thread_exit(void)
{
}

bool host_modules_are_stale(void)
{
    return false;
}
