#include "capture/waits/polled_pool.h"
#include "unit.h"

enum {
    GAP = 1000,
    SLEEP = 0,
    READ = 1,
};

static void add_claims(struct polled_pool *pool, uint32_t site, int count, int ending, int64_t due)
{
    for (int i = 0; i < count; i++)
        vector_push(
            &pool->claims,
            {.sample = site, .site = site, .gap_ns = GAP, .due_ns = due, .was_ending = i < ending});
}

static void assert_shares(struct polled_pool *pool, uint64_t sleep, uint64_t read, int64_t rest)
{
    struct chunk_sample samples[2] = {0};
    polled_pool_share(pool, samples);
    assert_int_equal(samples[SLEEP].weight, sleep);
    assert_int_equal(samples[READ].weight, read);
    assert_int_equal(pool->unseen_ns, rest);
    assert_int_equal(pool->claims.count, 0);
    vector_free(&pool->claims);
}

TEST(too_little_is_shared_by_what_each_is_due)
{
    struct polled_pool pool = {.unseen_ns = 2000};
    add_claims(&pool, SLEEP, 10, 0, 100);
    add_claims(&pool, READ, 10, 10, 300);
    assert_shares(&pool, 500, 1500, 0);
}

TEST(hidden_time_goes_to_waits_that_end_while_they_are_read)
{
    struct polled_pool pool = {.unseen_ns = 51000};
    add_claims(&pool, SLEEP, 100, 0, 10);
    add_claims(&pool, READ, 10, 8, 0);
    assert_shares(&pool, 1000, 50000, 0);
}

TEST(a_long_wait_that_was_seen_as_it_ended_takes_little)
{
    struct polled_pool pool = {.unseen_ns = 500000};
    add_claims(&pool, SLEEP, 127, 1, 0);
    assert_shares(&pool, 125, 0, 500000 - 125);
}

TEST(only_what_chance_explains_goes_to_all)
{
    struct polled_pool pool = {.unseen_ns = 20000};
    add_claims(&pool, SLEEP, 75, 0, 0);
    add_claims(&pool, READ, 25, 0, 0);
    assert_shares(&pool, 15000, 5000, 0);
    pool.unseen_ns = 40000;
    add_claims(&pool, SLEEP, 100, 0, 0);
    assert_shares(&pool, 0, 0, 40000);
}

RUN_TESTS(cmocka_unit_test(too_little_is_shared_by_what_each_is_due),
          cmocka_unit_test(hidden_time_goes_to_waits_that_end_while_they_are_read),
          cmocka_unit_test(a_long_wait_that_was_seen_as_it_ended_takes_little),
          cmocka_unit_test(only_what_chance_explains_goes_to_all))
