/*
 * Follows every goroutine of a process, without stopping any.
 *
 * The problem. Goroutines block and wake inside the program, where the kernel sees nothing, and
 * Go's own profiles stop the world to list them.
 *
 * The approach. The runtime never frees a runtime.g: it lists them all in `allgs`, and reuses
 * those that are dead. Each is a *slot* here. A *sweep* reads all the slots, which is cheap as they
 * lie side by side. A goroutine that is as it was at the last sweep has not run. Of one that has
 * changed, the stack is copied and the g read again, in one system call; if the g has changed once
 * more, the copy may be torn and is discarded.
 *
 * A change is put half-way between the sweep that saw it and the one before:
 *
 *   sweeps    |    |    |    |    |    |
 *   saw       A    A    B   run   B    B        A, B: sites (sites.h)
 *   booked  --A------|--B-|    |--B-------
 *
 * So a long wait is right to within a sweep, and short ones are counted in proportion to the time
 * that they take. Sweeps are paid for from a budget: with more goroutines, or busier ones, they are
 * further apart, and totals stay right.
 *
 * A goroutine in a system call or in C waits only if its thread does. That is left to the source of
 * threads' waits, which sample_tags.h tells of the goroutine.
 */
#pragma once

#include "capture/go/sites.h"
#include "capture/waits/watch.h"

/* What a slot held at some moment between two times. They are far apart if dwell was preempted. */
struct slot_reading {
    int64_t began_ns;
    int64_t ended_ns;
    uint64_t id;
    uint64_t labels;
    uint32_t collections;
    uint32_t collections_before_labels; /* at the last reading that had other labels */
};

/* What a goroutine waits on. Zeroed, nothing is known. */
struct go_wait_object {
    uint64_t number; /* the address of a lock, or the inode of a socket or a pipe */
    int descriptor;
    enum wait_kind kind; /* that its descriptor gives a wait */
};

struct goroutine_slot {
    uint64_t address;
    uint64_t stop; /* a hash of its struct goroutine at the last sweep */
    uint64_t id;
    struct goroutine_site *site; /* NULL if it is dead, or the runtime's own */
    struct go_wait_object object;
    int64_t swept_ns;
    int64_t booked_ns; /* the recording has its time until then */

    /* For sample_tags.c. */
    uint64_t stack_low;
    uint64_t stack_high;
    uint64_t creator;
    struct slot_reading earlier, latest;
    uint64_t proved_labels; /* a hash of them, and of the call of pprof.Do that they are of */
};

struct goroutine_follower {
    struct go_process *process;
    struct watch *waits; /* NULL: no stacks are read, and goroutines serve only to tag samples */
    struct goroutine_sites sites;
    struct go_threads threads;
    VECTOR(struct goroutine_slot) slots;
    struct map slot_indexes; /* by address */
    size_t next_slot;        /* of the sweep that is under way, or 0 */
    int64_t listed_ns;
    int64_t sweep_began_ns;
    int64_t period_ns;
    struct time_budget budget;
    int64_t refilled_ns;
    bool has_swept;
    bool has_changed; /* since the last census */
    struct buffer copies;
    struct buffer stack;
};

void goroutine_follower_init(struct goroutine_follower *follower, struct go_process *process,
                             struct watch *waits, int64_t period_ns);
/* Begins a sweep if one is due, or goes on with one. True if it should be called again soon. */
bool goroutine_follower_look(struct goroutine_follower *follower);
/* A whole sweep, whatever it takes. */
void goroutine_follower_sweep(struct goroutine_follower *follower);
/* NULL unless a goroutine has that address. */
struct goroutine_slot *goroutine_follower_slot(const struct goroutine_follower *follower,
                                               uint64_t address);
void goroutine_slot_note(struct goroutine_slot *slot, const struct go_process *process,
                         const struct goroutine *goroutine, int64_t began_ns, int64_t ended_ns);
/* Where the goroutine at the address has stopped. It updates `goroutine` if that has moved on. */
NEVER_NULL struct goroutine_site *goroutine_follower_read_site(struct goroutine_follower *follower,
                                                               uint64_t address,
                                                               struct goroutine *goroutine);
/* Gives the waits that go on their time until now. Those of a crowd share a sample, if it may. */
void goroutine_follower_book(struct goroutine_follower *follower, bool merges_crowds);
void goroutine_follower_deinit(struct goroutine_follower *follower);
