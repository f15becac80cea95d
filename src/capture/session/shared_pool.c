#include "capture/session/shared_pool.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/debug_log.h"

/* Untouched pages take no memory. This bounds what all rings can hold while dwell is stalled. */
#define LONGEST_FILE (UINT64_C(8) << 30)

enum {
    /* The recorder maps every extent that is in use, and needs the rest of `ulimit -v` itself. */
    ADDRESS_SPACE_SHARE = 4,
    /* In a short file, the tallies and the names of scopes each get one part in this many. */
    SMALL_AREA_SHARE = 32,
};

static uint64_t whole_pages(uint64_t size)
{
    return (size + SESSION_PAGE - 1) / SESSION_PAGE * SESSION_PAGE;
}

static struct session_layout lay_out(uint64_t size)
{
    uint64_t small_area = whole_pages(size / SMALL_AREA_SHARE + 1);
    struct session_layout layout = {
        .size = size / SESSION_PAGE * SESSION_PAGE,
        .extent_capacity = (uint32_t)LESSER(size / SMALLEST_EXTENT, MAX_EXTENTS),
        .tally_capacity = (uint32_t)LESSER(small_area / sizeof(struct heap_tally), HEAP_TALLIES),
        .sites_size = (uint32_t)LESSER(small_area, EVENT_SITE_SPACE),
    };
    layout.tallies = (uint32_t)whole_pages(offsetof(struct session, extents) +
                                           layout.extent_capacity * sizeof(uint64_t) +
                                           ARRIVALS * sizeof(struct arrival));
    layout.sites = layout.tallies + layout.tally_capacity * (uint32_t)sizeof(struct heap_tally);
    layout.pool_start = layout.sites + layout.sites_size;
    return layout;
}

/* Only the recorder sets the length, so it may go up to the hard limit for that. */
static bool lengthen(int descriptor, struct session_layout *layout)
{
    struct rlimit file_size, address_space;
    if (getrlimit(RLIMIT_FSIZE, &file_size) != 0 || getrlimit(RLIMIT_AS, &address_space) != 0)
        return false;
    uint64_t size = LESSER(file_size.rlim_max, address_space.rlim_cur / ADDRESS_SPACE_SHARE);
    *layout = lay_out(LESSER(size, LONGEST_FILE));
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){file_size.rlim_max, file_size.rlim_max});
    errno = EFBIG;
    bool is_done = layout->pool_start + extent_room(SMALLEST_EXTENT) <= layout->size &&
                   ftruncate(descriptor, (off_t)layout->size) == 0;
    setrlimit(RLIMIT_FSIZE, &file_size);
    return is_done;
}

/* The table may reach past the end of a short file, where it is never touched. */
static size_t front_size(const struct session_layout *layout)
{
    return GREATER(layout->pool_start, sizeof(struct session));
}

struct error *shared_pool_init(struct shared_pool *pool, const char *name)
{
    int descriptor = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    struct session_layout layout;
    /* Sealed, so that no process can shrink it under us. */
    char *front =
        descriptor >= 0 && fchmod(descriptor, 0600) == 0 && lengthen(descriptor, &layout) &&
                fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) == 0
            ? mmap(NULL, front_size(&layout), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0)
            : MAP_FAILED;
    if (front == MAP_FAILED) {
        struct error *error =
            error_from_errno("cannot share memory with the program (see `ulimit -f` and `-v`)");
        close(descriptor);
        return error;
    }
    *pool = (struct shared_pool){
        .descriptor = descriptor,
        .session = (struct session *)front,
        .layout = layout,
        .tallies = (struct heap_tally *)(front + layout.tallies),
        .sites = front + layout.sites,
    };
    pool->session->layout = layout;
    pool->session->pool_used = layout.pool_start;
    return NULL;
}

static void learn_of_new_extents(struct shared_pool *pool)
{
    uint32_t count = pool->session->extent_count;
    while (pool->extents.count < LESSER(count, pool->layout.extent_capacity))
        vector_push(&pool->extents, {0});
}

static size_t mapped_size(const struct pool_extent *extent)
{
    return EXTENT_HEADER + (size_t)extent_capacity(extent->place);
}

/* False if the word cannot be true, or if there is no address space for the extent now. */
static bool map_extent(struct shared_pool *pool, struct pool_extent *extent, uint64_t word)
{
    if (!extent->place && extent_is_in_pool(word, &pool->layout))
        extent->place = extent_freed(word);
    if (!extent->place || extent->place != extent_freed(word) || !extent_pid(word)) {
        pool->saw_damage = true;
        return false;
    }
    if (extent->header)
        return true;
    void *header = mmap(NULL, mapped_size(extent), PROT_READ | PROT_WRITE, MAP_SHARED,
                        pool->descriptor, (off_t)extent_offset(extent->place));
    extent->header = header == MAP_FAILED ? NULL : header;
    return extent->header;
}

static void hold(struct shared_pool *pool, uint32_t index, uint64_t word)
{
    pool->extents.items[index].claim = word & ~EXTENT_CLOSED;
    DEBUG_LOG(DEBUG_RINGS, "process %u took ring %u, of %u KiB, for %s", extent_pid(word), index,
              shared_pool_capacity(pool, index) >> 10,
              extent_use(word) == EXTENT_RECORDS   ? "samples and mappings"
              : extent_use(word) == EXTENT_METRICS ? "metrics"
                                                   : "events");
}

bool shared_pool_hold_next(struct shared_pool *pool, enum extent_use use, uint32_t *index)
{
    for (learn_of_new_extents(pool); *index < pool->extents.count; ++*index) {
        struct pool_extent *extent = &pool->extents.items[*index];
        uint64_t word = extent->claim ? 0 : pool->session->extents[*index];
        if (extent_use(word) != use || !map_extent(pool, extent, word))
            continue;
        /* Every kind of header begins with its owner. */
        uint64_t owner = *(_Atomic uint64_t *)extent->header;
        if (owner >> 32 == extent_pid(word)) {
            hold(pool, *index, word);
            return true;
        }
        pool->saw_damage |= owner != 0;
    }
    return false;
}

bool shared_pool_hold(struct shared_pool *pool, uint32_t index, enum extent_use use, uint32_t pid)
{
    learn_of_new_extents(pool);
    if (index >= pool->extents.count)
        return false;
    struct pool_extent *extent = &pool->extents.items[index];
    uint64_t word = pool->session->extents[index];
    if (extent->claim || extent_use(word) != use || extent_pid(word) != pid ||
        !map_extent(pool, extent, word))
        return false;
    hold(pool, index, word);
    return true;
}

bool shared_pool_is_closed(const struct shared_pool *pool, uint32_t index)
{
    return pool->session->extents[index] == (pool->extents.items[index].claim | EXTENT_CLOSED);
}

void shared_pool_discard(const struct shared_pool *pool, uint32_t index, uint64_t offset,
                         uint64_t size)
{
    offset += extent_offset(pool->extents.items[index].place) + EXTENT_HEADER;
    fallocate(pool->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
              (off_t)size);
}

void shared_pool_discard_all(const struct shared_pool *pool)
{
    for (uint32_t index = 0; index < pool->extents.count; index++)
        if (pool->extents.items[index].claim)
            shared_pool_discard(pool, index, 0, shared_pool_capacity(pool, index));
}

/* The smallest extents keep their pages and their mapping, as short threads reuse them at once. */
void shared_pool_free(struct shared_pool *pool, uint32_t index)
{
    struct pool_extent *extent = &pool->extents.items[index];
    uint32_t capacity = extent_capacity(extent->place);
    DEBUG_LOG(DEBUG_RINGS, "ring %u is free again", index);
    memset(extent->header, 0, SMALLEST_PAGE);
    if (capacity > SMALLEST_EXTENT || extent_use(extent->claim) == EXTENT_METRICS)
        shared_pool_discard(pool, index, 0, capacity);
    if (capacity > SMALLEST_EXTENT)
        munmap(TAKE(extent->header), mapped_size(extent));
    extent->claim = extent->orphaned_claim = 0;
    pool->session->extents[index] = extent->place;
}

void shared_pool_sweep(struct shared_pool *pool)
{
    for (uint32_t index = 0; index < pool->extents.count; index++) {
        struct pool_extent *extent = &pool->extents.items[index];
        uint64_t word = extent->claim ? 0 : pool->session->extents[index];
        if (pool->events_are_unread &&
            (extent_use(word) == EXTENT_EVENTS || extent_use(word) == EXTENT_MORE_EVENTS))
            continue;
        /* Not at the first sight: it may have been used in full since the readers last looked. */
        if (word && word == extent->orphaned_claim && extent_use(word) != EXTENT_METRICS &&
            map_extent(pool, extent, word))
            shared_pool_free(pool, index);
        else if (extent_pid(word) && kill((pid_t)extent_pid(word), 0) != 0 && errno == ESRCH)
            extent->orphaned_claim = word;
    }
}

uint64_t shared_pool_store(struct shared_pool *pool, struct text bytes)
{
    uint64_t size = whole_pages(bytes.length);
    uint64_t offset = pool->session->pool_used;
    do {
        if (offset < pool->layout.pool_start || offset % SESSION_PAGE ||
            offset > pool->layout.size || size > pool->layout.size - offset)
            return 0;
    } while (!atomic_compare_exchange_strong(&pool->session->pool_used, &offset, offset + size));
    /* Not by `pwrite`, which the soft limit on a file's size would refuse. */
    void *place = mmap(NULL, size, PROT_WRITE, MAP_SHARED, pool->descriptor, (off_t)offset);
    if (place == MAP_FAILED)
        return 0;
    memcpy(place, bytes.start, bytes.length);
    munmap(place, size);
    return offset;
}

void shared_pool_deinit(struct shared_pool *pool)
{
    if (!pool->session)
        return;
    vector_each (extent, &pool->extents)
        if (extent->header)
            munmap(extent->header, mapped_size(extent));
    /* A process that runs on keeps its views of the extents, but not their memory. */
    fallocate(pool->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              (off_t)pool->layout.pool_start, (off_t)(pool->layout.size - pool->layout.pool_start));
    munmap(pool->session, front_size(&pool->layout));
    close(pool->descriptor);
    vector_free(&pool->extents);
    *pool = (struct shared_pool){0};
}
