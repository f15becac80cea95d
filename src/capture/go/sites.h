/*
 * A site is all that goroutines can have in common: a stack, a state, a creator and labels. A
 * server has thousands of goroutines at a few dozen sites, so each site is unwound and described
 * once.
 */
#pragma once

#include "capture/go/goroutine.h"
#include "capture/go/labels.h"
#include "capture/session/call_source.h"
#include "recording/waits.h"

struct goroutine_site {
    code_frame_vector frames; /* innermost first */
    enum truncation truncation;
    const char *state;  /* in Go's own words */
    bool is_wait;       /* that the goroutine has, and not its thread */
    bool is_in_request; /* perhaps: it is inside a function that has a rule */
    enum wait_kind kind;
    struct buffer tags; /* pairs: see struct goroutine_tags */
    /* What it waits on is an argument of a function of the runtime's, less `object_offset`. */
    uint64_t argument_depth; /* from the stack's top; 0 if there is none */
    uint64_t object_offset;
    size_t members;

    uint64_t batch; /* one more than the number of the batch that the next two are of, or 0 */
    uint32_t stack_id;
    uint32_t tags_id;
};

/* Set the process and the calls, and zero the rest. */
struct goroutine_sites {
    struct go_process *process;
    const struct call_source *calls; /* or NULL */
    struct map by_key;
    struct map frame_sizes; /* by return address */
    struct map starts;      /* a function's entry to an enum start_kind */
    struct label_cache labels;
    int64_t next_mappings_ns;
};

/* Whether the runtime has it for work of its own. Go's profiles leave those out too. */
bool goroutine_sites_is_runtimes_own(struct goroutine_sites *sites,
                                     const struct goroutine *goroutine);
/* `stack` is a copy from its stack pointer on; empty if it runs, or did not hold still. */
NEVER_NULL struct goroutine_site *goroutine_sites_find(struct goroutine_sites *sites,
                                                       const struct goroutine *goroutine,
                                                       struct text stack);
/* Appends the tags that follow from who created a goroutine, and from its frames. */
void goroutine_sites_describe(const struct goroutine_sites *sites, uint64_t creator,
                              const code_frame_vector *frames, struct buffer *pairs);
/* Gives it its ids in the collector's batch. */
void goroutine_site_enter_batch(struct goroutine_site *site, struct collector *collector);
/* Forgets sites that have no members, if there are many. */
void goroutine_sites_tidy(struct goroutine_sites *sites);
void goroutine_sites_deinit(struct goroutine_sites *sites);
