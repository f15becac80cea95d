#include "unit.h"

#include "base/blocking_queue.h"
#include "base/clock.h"
#include "base/min_heap.h"

static bool has_lower_index(struct heap_entry a, struct heap_entry b)
{
    return a.index < b.index;
}

TEST(a_heap_gives_the_least_key_and_breaks_ties)
{
    enum {
        ENTRIES = 200
    };
    AUTO_VECTOR min_heap heap = {0};
    int64_t keys[ENTRIES];
    for (size_t i = ENTRIES; i--;) {
        keys[i] = (int64_t)random_below(40) - 20;
        min_heap_add(&heap, (struct heap_entry){.key = keys[i], .index = i}, has_lower_index);
    }
    while (heap.count) {
        size_t least = 0;
        for (size_t i = 1; i < ENTRIES; i++)
            least = keys[i] < keys[least] ? i : least;
        assert_int_equal(heap.items[0].index, least);
        if (random_below(4)) {
            keys[least] += (int64_t)random_below(10);
            min_heap_replace_first(&heap, (struct heap_entry){.key = keys[least], .index = least},
                                   has_lower_index);
        } else {
            assert_int_equal(min_heap_take(&heap, has_lower_index).key, keys[least]);
            keys[least] = INT64_MAX;
        }
    }
}

static uint64_t count_as_itself(void *item)
{
    return *(uint64_t *)item;
}

static void init_with(struct blocking_queue *queue, enum when_full when_full)
{
    blocking_queue_init(queue, (struct queue_rules){.item_size = sizeof(uint64_t),
                                                    .most_items = 2,
                                                    .most_bytes = 100,
                                                    .when_full = when_full,
                                                    .discard = count_as_itself});
}

static void add(struct blocking_queue *queue, uint64_t number, size_t bytes)
{
    blocking_queue_add(queue, &number, bytes);
}

/* 0 at the end. */
static uint64_t take(struct blocking_queue *queue)
{
    uint64_t number;
    return blocking_queue_take(queue, &number) ? number : 0;
}

TEST(a_queue_that_grows_keeps_all_and_outlasts_its_close)
{
    CLEANUP(blocking_queue_deinit) struct blocking_queue queue;
    init_with(&queue, QUEUE_GROWS);
    for (uint64_t number = 1; number <= 3; number++) {
        add(&queue, number, 0);
        assert_int_equal(blocking_queue_is_full(&queue), number >= 2);
    }
    assert_true(blocking_queue_sleep(&queue, monotonic_ns()));
    blocking_queue_close(&queue);
    assert_false(blocking_queue_sleep(&queue, monotonic_ns() + 3600 * SECOND));
    for (uint64_t number = 1; number <= 3; number++)
        assert_int_equal(take(&queue), number);
    assert_true(blocking_queue_is_empty(&queue));
    assert_int_equal(take(&queue), 0);
}

TEST(a_queue_drops_the_oldest_by_count_and_by_size)
{
    CLEANUP(blocking_queue_deinit) struct blocking_queue queue;
    init_with(&queue, QUEUE_DROPS_OLDEST);
    add(&queue, 1, 0);
    add(&queue, 10, 0);
    add(&queue, 100, 0);
    assert_int_equal(take(&queue), 10);
    add(&queue, 1000, 500);
    assert_int_equal(queue.dropped, 101);
    assert_int_equal(queue.dropped_before_last_take, 1);
    assert_int_equal(take(&queue), 1000);
}

enum {
    HANDED_OVER = 2000
};

static void *add_many(void *queue)
{
    for (uint64_t number = 1; number <= HANDED_OVER; number++)
        add(queue, number, 0);
    blocking_queue_close(queue);
    return NULL;
}

TEST(a_queue_that_waits_stays_within_its_limit)
{
    CLEANUP(blocking_queue_deinit) struct blocking_queue queue;
    init_with(&queue, QUEUE_WAITS);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, add_many, &queue), 0);
    for (uint64_t number = 1; number <= HANDED_OVER; number++) {
        assert_int_equal(take(&queue), number);
        assert_true(queue.added <= number + queue.rules.most_items);
    }
    assert_int_equal(take(&queue), 0);
    pthread_join(thread, NULL);
}

RUN_TESTS(cmocka_unit_test(a_heap_gives_the_least_key_and_breaks_ties),
          cmocka_unit_test(a_queue_that_grows_keeps_all_and_outlasts_its_close),
          cmocka_unit_test(a_queue_drops_the_oldest_by_count_and_by_size),
          cmocka_unit_test(a_queue_that_waits_stays_within_its_limit))
