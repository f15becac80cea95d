#include "capture/waits/socket_names.h"

#include "base/clock.h"
#include "capture/waits/time_share.h"

enum {
    MAX_KNOWN = 1 << 16,
    /* Lookups take one part in this many of a processor. */
    USUAL_TIME_SHARE = 200,
    LARGEST_TIME_SHARE = 50,
};

/* Rather than leave sockets unnamed for longer, slow lookups take the larger share. */
#define LONGEST_USUAL_PAUSE_NS (250 * MILLISECOND)
/* How much of the share may be saved up, for a program's start or one lookup that is held up. */
#define SAVED_NS (20 * SECOND)

struct lookup {
    struct job job;
    struct socket_names *sockets;
    wanted_socket_vector wanted;
    int64_t cpu_ns;
};

static void look_up(struct job *job)
{
    struct lookup *lookup = (struct lookup *)job;
    int64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    sockets_look_up(&lookup->wanted);
    lookup->cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
}

static void forget_names(struct socket_names *sockets)
{
    map_each (entry, &sockets->names)
        free(entry->pointer);
    map_deinit(&sockets->names);
}

static void take_answers(struct job *job)
{
    struct lookup *lookup = (struct lookup *)job;
    struct socket_names *sockets = lookup->sockets;
    if (sockets->names.count > MAX_KNOWN)
        forget_names(sockets);
    vector_each (wanted, &lookup->wanted) {
        struct map_entry *entry = map_insert(&sockets->names, wanted->inode);
        free(entry->pointer);
        entry->pointer = wanted->name;
    }
    sockets->last_cost_ns = lookup->cpu_ns;
    postpone(&sockets->next_lookup_ns, monotonic_ns(), SAVED_NS,
             GREATER(LESSER(USUAL_TIME_SHARE * lookup->cpu_ns, LONGEST_USUAL_PAUSE_NS),
                     LARGEST_TIME_SHARE * lookup->cpu_ns));
    sockets->asked.count = 0;
    vector_free(&lookup->wanted);
    free(lookup);
}

void socket_names_ask(struct socket_names *sockets, uint64_t inode, pid_t tid, int descriptor)
{
    if (map_find(&sockets->names, inode) || sockets->wanted.count == MAX_KNOWN)
        return;
    map_insert(&sockets->names, inode);
    vector_push(&sockets->wanted, {.inode = inode, .tid = tid, .descriptor = descriptor});
}

const char *socket_names_find(const struct socket_names *sockets, uint64_t inode)
{
    return map_pointer(&sockets->names, inode);
}

static void start_lookup(struct socket_names *sockets)
{
    if (!sockets->wanted.count)
        return;
    struct lookup *lookup = must_malloc(sizeof *lookup);
    *lookup = (struct lookup){.job = {.work = look_up, .conclude = take_answers},
                              .sockets = sockets,
                              .wanted = sockets->wanted};
    vector_append(&sockets->asked, sockets->wanted.items, sockets->wanted.count);
    sockets->wanted = (wanted_socket_vector){0};
    worker_submit(&sockets->worker, &lookup->job);
}

void socket_names_advance(struct socket_names *sockets)
{
    worker_poll(&sockets->worker);
    if (worker_is_idle(&sockets->worker) && monotonic_ns() >= sockets->next_lookup_ns)
        start_lookup(sockets);
}

void socket_names_copy_unanswered(struct socket_names *sockets, wanted_socket_vector *copy)
{
    if (!(sockets->asked.count + sockets->wanted.count) || monotonic_ns() < sockets->next_repeat_ns)
        return;
    postpone(&sockets->next_repeat_ns, monotonic_ns(), SAVED_NS,
             LARGEST_TIME_SHARE * sockets->last_cost_ns);
    vector_append(copy, sockets->asked.items, sockets->asked.count);
    vector_append(copy, sockets->wanted.items, sockets->wanted.count);
}

void socket_names_finish(struct socket_names *sockets)
{
    start_lookup(sockets);
    worker_finish(&sockets->worker);
}

void socket_names_deinit(struct socket_names *sockets)
{
    worker_finish(&sockets->worker);
    forget_names(sockets);
    vector_free(&sockets->wanted);
    vector_free(&sockets->asked);
}
