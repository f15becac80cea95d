/*
 * A hardware breakpoint on one instruction, for one thread. It is a perf event: the kernel notes
 * each hit and the thread goes on, about 6 µs later. The kernel turns it off after an allowed
 * number of hits, so a recorder that stalls cannot leave the thread paying for more.
 *
 * It has a second cost. AMD's processors do not cache the decoded instructions of the cache line
 * that it is in, so a tight loop there takes 5 times as long, though it never hits the breakpoint.
 *
 * Watchpoints on data are not offered. While one is set, the processor runs all the thread's string
 * instructions in small steps, and a large memset takes 30 times as long.
 */
#pragma once

#include <linux/perf_event.h>

#include "base/buffer.h"
#include "unwind/snapshot.h"

enum {
    BREAKPOINTS_PER_THREAD = 4,
    BREAKPOINT_LINE_SIZE = 64,
};

struct breakpoint {
    uint64_t address;
    int descriptor;
    struct perf_event_mmap_page *ring; /* NULL if there was no locked memory for one */
    size_t ring_size;
    uint64_t capacity; /* of the ring, in hits */
    uint64_t allowed;  /* hits, since it was opened */
    uint64_t taken;
};

struct breakpoint_hit {
    bool is_last; /* later ones may have been missed. Nothing else is known of it */
    int64_t time_ns;
    struct snapshot snapshot;
};

/* Allows up to `hits`, each with a copy of that many bytes of the stack. False if it cannot. */
bool breakpoint_open(struct breakpoint *breakpoint, pid_t tid, uint64_t address, uint64_t hits,
                     uint32_t stack_size);
/*
 * Takes the next hit before that time, whose stack is then in `scratch`. False if there is none.
 * With no ring its time is unknown, so it may be a later one, and asking interrupts the thread.
 */
bool breakpoint_next_hit(struct breakpoint *breakpoint, int64_t until_ns,
                         struct breakpoint_hit *hit, struct buffer *scratch);
/* Allows as many more hits as were taken, once those are half of what the ring holds. */
void breakpoint_renew(struct breakpoint *breakpoint);
/* Gives the number of hits that were not taken. */
uint64_t breakpoint_close(struct breakpoint *breakpoint);

/* Time at the breakpoint's own address is that of hits. */
static inline bool breakpoint_slows(const struct breakpoint *breakpoint, uint64_t pc)
{
    return pc != breakpoint->address && (pc ^ breakpoint->address) < BREAKPOINT_LINE_SIZE;
}
