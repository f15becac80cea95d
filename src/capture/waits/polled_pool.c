#include "capture/waits/polled_pool.h"

#include <math.h>

#include "base/map.h"

enum {
    /* More than this for each that was seen is the time of waits that no look can catch. */
    MOST_HIDDEN_GAPS = 16,
    MOST_STANDARD_DEVIATIONS = 3,
};

/* Each claim gets the same fraction of what it is due. */
static void pay_claims(struct polled_pool *pool, struct chunk_sample *samples)
{
    int64_t due_ns = 0;
    vector_each (claim, &pool->claims)
        due_ns += claim->due_ns;
    vector_each (claim, &pool->claims) {
        if (!due_ns)
            return;
        int64_t share_ns =
            (int64_t)((__int128)LESSER(pool->unseen_ns, due_ns) * claim->due_ns / due_ns);
        samples[claim->sample].weight += (uint64_t)share_ns;
        pool->unseen_ns -= share_ns;
        due_ns -= claim->due_ns;
    }
}

static void claim_hidden_time(struct polled_pool *pool)
{
    CLEANUP(map_deinit) struct map seen = {0};
    CLEANUP(map_deinit) struct map ending = {0};
    vector_each (claim, &pool->claims) {
        map_insert(&seen, claim->site)->number++;
        map_insert(&ending, claim->site)->number += claim->was_ending;
    }
    vector_each (claim, &pool->claims) {
        /* One more, as a long wait too is now and then seen as it ends. */
        double brevity = (double)map_find(&ending, claim->site)->number /
                         (double)(map_find(&seen, claim->site)->number + 1);
        claim->due_ns =
            claim->was_ending ? (int64_t)(MOST_HIDDEN_GAPS * brevity * (double)claim->gap_ns) : 0;
    }
}

/* By chance alone, the number of waits that are seen varies by its square root. */
static void claim_chance_remainder(struct polled_pool *pool)
{
    double gaps = MOST_STANDARD_DEVIATIONS / sqrt((double)pool->claims.count);
    int64_t most_ns = 0;
    vector_each (claim, &pool->claims) {
        claim->due_ns = (int64_t)(gaps * (double)claim->gap_ns);
        most_ns += claim->due_ns;
    }
    if (pool->unseen_ns > most_ns)
        pool->claims.count = 0;
}

void polled_pool_share(struct polled_pool *pool, struct chunk_sample *samples)
{
    pay_claims(pool, samples);
    if (pool->unseen_ns) {
        claim_hidden_time(pool);
        pay_claims(pool, samples);
        claim_chance_remainder(pool);
        pay_claims(pool, samples);
    }
    pool->claims.count = 0;
}
