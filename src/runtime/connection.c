#include "runtime/connection.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum {
    SMALLEST_STEP = 1 << 20
};

static struct session *session;
static struct ring_layout layout;
static uint64_t event_ring_size;
static uint32_t adoptions;
static bool rings_are_shared;

static struct ring_view {
    void *bytes;
    uint32_t pages;
    uint32_t adoption;
} rings[SESSION_SLOTS], event_rings[EVENT_SLOTS];

/*
 * In a page that the kernel zeroes in a child. So a child made by a raw system call, which runs no
 * fork handlers, is not connected, and cannot write into its parent's rings.
 */
static uint64_t no_owner;
uint64_t *connection_owner_word = &no_owner;

/* The path goes through the recorder's process id, which another process may have by now. */
static long open_session(const char *variable)
{
    char path[64];
    char link[128];
    const char *expected = strchr(variable, ' ');
    if (!expected || (size_t)(expected - variable) >= sizeof path)
        return -1;
    machine_copy(path, variable, (size_t)(expected - variable));
    path[expected++ - variable] = '\0';
    long length = SYSTEM_CALL(readlinkat, AT_FDCWD, path, link, sizeof link);
    if (length != (long)strlen(expected) || memcmp(link, expected, (size_t)length) != 0)
        return -1;
    return SYSTEM_CALL(openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
}

static void start_image(void)
{
    *connection_owner_word = ring_owner((uint32_t)SYSTEM_CALL(getpid), ++session->last_image);
}

static bool take_up_session(void)
{
    SYSTEM_CALL(madvise, session, sizeof *session, MADV_DONTDUMP);
    if (connection_owner_word == &no_owner) {
        void *page = machine_map_private(SESSION_PAGE);
        if (!page || SYSTEM_CALL(madvise, page, SESSION_PAGE, MADV_WIPEONFORK) != 0)
            return false;
        connection_owner_word = page;
    }
    layout = session->rings;
    event_ring_size = session->events.settings.ring_size;
    return true;
}

bool connection_open(char *const *environment)
{
    const char *variable = NULL;
    for (; *environment; environment++)
        if (strncmp(*environment, SESSION_VARIABLE "=", sizeof SESSION_VARIABLE) == 0)
            variable = *environment + sizeof SESSION_VARIABLE;
    long descriptor = variable ? open_session(variable) : -1;
    if (descriptor < 0)
        return false;
    session = machine_mapped(
        SYSTEM_CALL(mmap, NULL, sizeof *session, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor));
    SYSTEM_CALL(close, descriptor);
    struct stat namespace = {0};
    SYSTEM_CALL(newfstatat, AT_FDCWD, "/proc/self/ns/pid", &namespace);
    if (!session || session->layout != SESSION_LAYOUT || !session_is_live(session) ||
        session->pid_namespace != namespace.st_ino || !take_up_session())
        return false;
    start_image();
    return true;
}

struct session *connection_adopt(long descriptor, bool rings_change_threads)
{
    struct session *mapped =
        machine_mapped(SYSTEM_CALL(mmap, session, sizeof *session, PROT_READ | PROT_WRITE,
                                   MAP_SHARED | (session ? MAP_FIXED : 0), descriptor));
    SYSTEM_CALL(close, descriptor);
    if (!mapped)
        return NULL;
    session = mapped;
    if (!take_up_session())
        return NULL;
    rings_are_shared = rings_change_threads;
    /* Above any image that the program's own copy of libdwell counts, so never taken for old. */
    *connection_owner_word = ring_owner((uint32_t)SYSTEM_CALL(getpid), INT32_MAX + ++adoptions);
    return session;
}

bool connection_resume_in_child(void)
{
    /* The first process of a new namespace has no parent that it can see. */
    if (connection_owner_word == &no_owner || !session_is_live(session) ||
        SYSTEM_CALL(getppid) == 0) {
        connection_owner_word = &no_owner;
        return false;
    }
    start_image();
    return true;
}

struct session *connection_session(void)
{
    return connection_owner() && session_is_live(session) ? session : NULL;
}

/*
 * Resizing a shared mapping from nothing gives a second view of the same file, so no descriptor is
 * needed, and the program pays address space only for the parts that it uses. The view has to start
 * at one that exists, so where address space is limited it gets there in steps.
 */
void *connection_map(size_t offset, size_t size)
{
    char *reached = (char *)session;
    for (size_t step = offset; offset;) {
        step = step < offset ? step : offset;
        size_t kept = step == offset ? size : SESSION_PAGE;
        char *view = machine_mapped(SYSTEM_CALL(mremap, reached, 0, step + kept, MREMAP_MAYMOVE));
        if (!view && step > SMALLEST_STEP) {
            step = step / 2 / SESSION_PAGE * SESSION_PAGE;
            continue;
        }
        if (reached != (char *)session)
            SYSTEM_CALL(munmap, reached, SESSION_PAGE);
        if (!view)
            return NULL;
        SYSTEM_CALL(munmap, view, step);
        reached = view + step;
        offset -= step;
    }
    return reached;
}

/* An earlier session's ring is mapped over, and not unmapped: an interrupted write may resume. */
static void *map_ring(struct ring_view *ring, size_t offset, size_t size)
{
    if (ring->bytes && ring->adoption == adoptions)
        return ring->bytes;
    void *bytes = connection_map(offset, size);
    if (bytes && ring->bytes && ring->pages == size / SESSION_PAGE)
        bytes = machine_mapped(SYSTEM_CALL(mremap, bytes, size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
                                           ring->bytes))
                    ?: bytes;
    *ring = (struct ring_view){bytes, (uint32_t)(size / SESSION_PAGE), adoptions};
    return bytes;
}

/* A vfork child borrows its parent's rings, which will outlive it. */
uint32_t connection_ring_thread(void)
{
    return rings_are_shared || (uint64_t)SYSTEM_CALL(getpid) != connection_owner() >> 32
               ? 0
               : (uint32_t)machine_thread_id();
}

char *connection_ring(uint32_t slot)
{
    return map_ring(&rings[slot], ring_offset(layout, slot), RING_SIZE);
}

uint64_t *connection_event_ring(uint32_t slot)
{
    return map_ring(&event_rings[slot], event_ring_offset(layout, slot), event_ring_size);
}

void connection_count_lost_event(void)
{
    if (session && session_is_live(session))
        session->events.lost_without_ring++;
}

void connection_report(enum session_trouble trouble)
{
    if (session && session_is_live(session))
        session->troubles |= trouble;
}
