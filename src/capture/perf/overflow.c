#include "capture/perf/overflow.h"

#include <limits.h>

#include "capture/collect/accounting.h"
#include "capture/collect/mappings.h"

/* Reading thousands of processes at once would let the rings fill again. */
#define RECOVERY_SLICE_NS (2 * MILLISECOND)

enum {
    /* A mapping's record with the longest path, after the record of a loss. */
    LARGEST_NEWS = PATH_MAX + 256
};

static void go_deaf(struct overflow_watch *watch, struct collector *collector, int64_t from_ns,
                    int64_t until_ns)
{
    if (from_ns > watch->deaf_until_ns)
        watch->deaf_from_ns = from_ns;
    watch->deaf_until_ns = GREATER(watch->deaf_until_ns, until_ns);
    vector_each (process, &collector->processes.in_order)
        (*process)->code_known_ns = 0;
    if (collector->cpu)
        accounting_allow_lost(collector, (until_ns - from_ns) / collector->cpu->period);
}

void overflow_look(struct overflow_watch *watch, struct collector *collector,
                   const struct perf_ring *ring, size_t record_size, int64_t time_ns)
{
    while (watch->levels.count <= (size_t)ring->processor)
        vector_push(&watch->levels, {0});
    struct ring_level *level = &watch->levels.items[ring->processor];
    /* The tail has moved on since the last look, but the ring may have filled before it did. */
    uint64_t brim = level->tail + ring->size - LARGEST_NEWS;
    if (__atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE) > brim) {
        level->full_at = level->full_at ?: brim;
        level->full_until_ns = monotonic_ns();
    }
    level->tail = ring->control->data_tail;
    if (level->full_at && level->tail + record_size > level->full_at) {
        level->full_at = 0;
        go_deaf(watch, collector, time_ns, level->full_until_ns);
    }
}

static bool is_same_image(const struct address_space *heard, const struct address_space *listed)
{
    return heard->executable->file.status.st_ino == listed->executable->file.status.st_ino &&
           address_space_program_bias(heard) == address_space_program_bias(listed);
}

/* Records from before the reading may yet be applied to it. With none missing, that ends right. */
static void read_code(const struct overflow_watch *watch, struct collector *collector,
                      struct process *process)
{
    struct address_space *view = &process->kernel_view;
    CLEANUP(address_space_deinit) struct address_space listed = {0};
    collector_read_mappings(collector, process->pid, &listed);
    if (view->executable && listed.executable && !is_same_image(view, &listed))
        collector_note_exec(collector, process, GREATER(process->exec_ns, watch->deaf_from_ns));
    /* The view is added to, as it knows more than /proc of code that has been moved. */
    collector_read_mappings(collector, process->pid, view);
    runtimes_note_space(collector->runtimes, process->pid, view);
    process->code_known_ns = monotonic_ns();
}

bool overflow_knows_code(const struct overflow_watch *watch, struct collector *collector,
                         struct process *process, int64_t time_ns)
{
    if (!watch->deaf_until_ns)
        return true;
    if (!process->code_known_ns && time_ns > watch->deaf_until_ns)
        read_code(watch, collector, process);
    return time_ns > GREATER(process->code_known_ns, watch->deaf_until_ns);
}

void overflow_recover(const struct overflow_watch *watch, struct collector *collector,
                      int64_t heard_ns)
{
    if (!watch->deaf_until_ns || heard_ns <= watch->deaf_until_ns)
        return;
    int64_t deadline_ns = monotonic_ns() + RECOVERY_SLICE_NS;
    vector_each (process, &collector->processes.in_order)
        if (!(*process)->code_known_ns && monotonic_ns() < deadline_ns)
            read_code(watch, collector, *process);
}

void overflow_watch_deinit(struct overflow_watch *watch)
{
    vector_free(&watch->levels);
}
