/* The program's side of the test: the real writers, over a connection that is a plain pointer. */
#include <string.h>
#include <unistd.h>

#include "rings.h"
#include "runtime/core/event_writer.h"
#include "runtime/core/ring_writer.h"
#include "wire/system_call.h"

static uint64_t owner;
uint64_t *connection_owner_word = &owner;
struct session_layout connection_layout;
char connection_program_name[EVENT_TASK_NAME_SIZE];
struct attachment connection_attachment;

struct session *connection_session(void)
{
    return (struct session *)shared_file;
}

void *connection_map(size_t offset, size_t size)
{
    (void)size;
    return shared_file + offset;
}

uint64_t connection_address_space_limit(void)
{
    return UINT64_MAX;
}

uint32_t connection_ring_thread(void)
{
    return (uint32_t)gettid();
}

void connection_report(enum session_trouble trouble)
{
    (void)trouble;
}

void connection_count_lost_event(void)
{
}

void event_stream_opened(void)
{
}

long machine_system_call(long number, long a, long b, long c, long d, long e, long f)
{
    return number == SYS_munmap ? 0 : machine_enter_kernel(number, a, b, c, d, e, f);
}

void machine_restore_signals(uint64_t mask)
{
    SYSTEM_CALL(rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
}

void machine_copy(void *destination, const void *source, size_t size)
{
    memcpy(destination, source, size);
}

void writers_connect(void)
{
    owner = ring_owner((uint32_t)getpid(), 1);
    connection_layout = connection_session()->layout;
    event_settings = connection_session()->events.settings;
}

/* Nothing later is published meanwhile, so only the last store orders what was just written. */
static void await_early_reads(void)
{
    while (atomic_load_explicit(&early_reads, memory_order_relaxed) < WRITERS)
        usleep(100);
}

void *write_events(void *unused)
{
    uint32_t site = 0;
    for (int i = 0; i < EVENTS_EACH; i++) {
        if (i % EVENTS_FOR_SITE == 0)
            site = event_add_site(&(char){site_letter(i)}, 1);
        event_write_word(event_word(EVENT_SCOPE_BEGIN, site));
        if (i == EVENTS_FOR_SITE)
            await_early_reads();
    }
    event_ring_close();
    return unused;
}

void *write_records(void *unused)
{
    struct ring_writer writer = {0};
    for (int i = 0; i < RECORDS_EACH; i++) {
        char *record = ring_writer_reserve(&writer, RECORD_SIZE, WAIT_WHEN_FULL);
        memset(record, i, RECORD_SIZE);
        ring_writer_commit(&writer, WIRE_MAP, RECORD_SIZE);
        await_early_reads();
    }
    ring_writer_close(&writer);
    return unused;
}
