/*
 * Chooses the breakpoints, or *guards*, that make a stack which was read hold for later samples.
 *
 * Set the guards, and then read the stack. Each frame of a later sample is either older than the
 * guards or newer. An older one was there all through the read, which so found its true callers.
 * A newer one was entered while they were set:
 *
 *       main
 *       serve       ← the anchor: a guard on its first instruction sees each new call of it
 *       parse       ┐ a guard on each *side entrance*: every call of these functions, and
 *       descend     │ every jump to them, but for the calls that are in this stack
 *       descend     ┘ ← the first: a sample may end with any frame from here to the anchor
 *       ...
 *
 * While no guard is hit, a new frame below the anchor can have come only by the call that the read
 * found, and a frame of the anchor's function is not new at all. So a sample that has one of these
 * frames, at the same address, has all their callers. The anchor may be a frame that samples reach
 * themselves. Then it is the only guard, and the module's entrances need not be known. `main` is
 * called once, and needs no guard.
 *
 * What must stay true:
 *
 * - Below the anchor, each call is direct, and no function's address is taken: a pointer can be
 *   called from anywhere. Each frame has a fixed size, so a caller's place follows from a callee's.
 * - At most one function has two calls left unguarded. That is a recursion and the way into it, and
 *   the distance to the anchor gives its depth. With more, their order could not be told.
 * - A side entrance may be guarded one call further out, but only if its function is not on the
 *   stack, from where it could take the entrance unseen.
 * - With a recursion, a sample does not say where its anchor is. So the anchor's function must
 *   be on the stack only once, and a call of it at any other depth ends the proof.
 */
#pragma once

#include "capture/collect/breakpoint.h"
#include "capture/collect/outer_stack.h"
#include "patch/entrances.h"
#include "symbols/function_bounds.h"

struct guard_plan {
    size_t first; /* these two are among the stack's frames */
    size_t anchor;
    struct module *module; /* the anchor's, and where its function is in that */
    struct address_range function;
    bool is_placed;    /* a sample's frames say where its anchor is */
    bool guards_entry; /* the first guard is the anchor's */
    size_t guard_count;
    uint64_t guards[BREAKPOINTS_PER_THREAD]; /* addresses in the process */
};

struct guard_request {
    const struct outer_stack *stack;
    size_t last_sampled;               /* the outermost frame that is not from the read */
    const struct entrances *entrances; /* of that frame's module, or NULL */
    const struct map *avoided;         /* addresses that may not have a guard */
};

/* Prefers the outermost anchor, which is likely to be called least. False if there is no plan. */
bool guard_plan_make(struct guard_plan *plan, const struct guard_request *request);
/* Where the frame's function is in its module. Empty if no unwind entry says. */
struct address_range function_of_frame(struct code_frame frame);
