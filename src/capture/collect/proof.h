/*
 * One stack of one thread, with the guards that make it hold: see guard_plan.h.
 *
 *   samples   s     s     s     s     s     s     s     s     s
 *   dwell      read, set    read                     a guard
 *              the guards   again                    is hit
 *   callers   ?     ?     ✓     ✓     ✓     ✓     ✓     ?     ?
 *
 * The first read only chooses the guards. The one that counts starts from a sample that was taken
 * under them, so that the registers it starts from are of that time too.
 *
 * The anchor's guard copies the stack at each hit. A hit with the same callers does not end the
 * proof, which serves an anchor that is called through a pointer again and again.
 *
 * If samples reach the anchor themselves, no hit ends the proof: it *follows* that function. Each
 * of the function's frames in the stack is then an anchor, until a hit at or above its address
 * shows that it has returned. Any whole sample or whole hit gives the proof a newer stack.
 *
 * Hits and samples must be given to a proof in the order of their times.
 */
#pragma once

#include "capture/collect/guard_plan.h"

enum proof_end {
    PROOF_HOLDS,
    PROOF_MET_OTHER_CALLER,
    PROOF_HIT_TOO_OFTEN,
    PROOF_SLOWED_HOT_CODE,
};

struct proof {
    struct outer_stack stack;
    struct guard_plan plan;
    struct breakpoint guards[BREAKPOINTS_PER_THREAD];
    int64_t guarded_ns;
    int64_t holds_from_ns; /* INT64_MAX until it has a stack from under its guards */
    uint64_t returned_cfa; /* if it follows: the frames up to there are gone */
    int64_t last_hit_ns;
    enum proof_end end;
    uint64_t ended_by; /* a guard's address */

    /* For choosing which proofs to keep. */
    int64_t used_ns;
    size_t samples;
    size_t hits;
    int slowed_score; /* rises with each sample of code that a guard slows, and falls with others */
};

/* A sample's frames, and where they are. */
struct placed_frames {
    const code_frame_vector *frames;
    const struct unwind_trail *trail;
};

/* Sets the guards of the proof's plan. If one cannot be set, it gives that address, and else 0. */
uint64_t proof_guard(struct proof *proof, pid_t tid);
/* Takes in the hits up to that time, and gives their number. */
size_t proof_read_hits(struct proof *proof, const struct process *process, int64_t until_ns,
                       struct buffer *scratch);
/* For each of the thread's samples. Ends the proof if a guard lies among code that runs much. */
void proof_note_pc(struct proof *proof, uint64_t pc);
/* The outermost frame that the sample and the proof share, and whose callers it vouches for. */
const struct outer_frame *proof_find(const struct proof *proof, struct placed_frames sample);
/* Takes the stack of a whole sample, if the proof follows a function that is in it. */
void proof_note_whole(struct proof *proof, int64_t time_ns, struct placed_frames sample);
/*
 * Offers a stack that was sampled and then read at those times, with the plan made for it. False if
 * that needs a proof of its own. This one keeps a copy, if its guards were there in time.
 */
bool proof_note_read(struct proof *proof, const struct outer_stack *stack,
                     const struct guard_plan *plan, int64_t sampled_ns, int64_t read_ns);
/* Gives the number of hits that had not been read. */
size_t proof_deinit(struct proof *proof);
