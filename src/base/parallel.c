#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

struct part {
    void (*work)(void *context, size_t part);
    void *context;
    size_t index;
    pthread_t thread;
    bool has_thread;
};

size_t processor_count(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (size_t)CPU_COUNT(&allowed) : 1;
}

static void *run_part(void *argument)
{
    const struct part *part = argument;
    part->work(part->context, part->index);
    return NULL;
}

void run_in_parallel(size_t part_count, void (*work)(void *context, size_t part), void *context)
{
    struct part parts[MAX_PARALLEL];
    for (size_t i = 0; i < part_count; i++) {
        parts[i] = (struct part){.work = work, .context = context, .index = i};
        parts[i].has_thread =
            i > 0 && pthread_create(&parts[i].thread, NULL, run_part, &parts[i]) == 0;
    }
    for (size_t i = 0; i < part_count; i++) {
        if (parts[i].has_thread)
            pthread_join(parts[i].thread, NULL);
        else
            run_part(&parts[i]);
    }
}
