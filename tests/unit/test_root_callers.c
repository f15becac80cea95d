/* The callers of a call that was dropped are forgotten, and no others are. */
#include "base/clock.h"
#include "capture/session/root_callers.h"
#include "unit.h"

static bool take(struct root_callers *callers, uint64_t order)
{
    CLEANUP(chunk_deinit) struct chunk chunk = {0};
    CLEANUP(stack_index_deinit) struct stack_index index = {0};
    uint32_t stack = 0;
    bool was_held = root_callers_take(callers, order, &index, &chunk, &stack);
    assert_int_equal(stack, was_held); /* of one frame, [truncated] */
    return was_held;
}

/* One thread has sent the callers of orders 1 to 3. */
static void send_three(struct root_callers *callers, struct ring_reader *reader)
{
    for (uint64_t order = 1; order <= 3; order++)
        root_callers_add(callers, order, NULL, NULL, 5);
    vector_push(&reader->rings, {.open_order = 3});
}

TEST(they_are_kept_while_events_are_unread)
{
    CLEANUP(root_callers_deinit) struct root_callers callers = {0};
    struct ring_reader reader = {0};
    send_three(&callers, &reader);
    for (int64_t now_ns = SECOND; now_ns < 9 * SECOND; now_ns += SECOND)
        root_callers_sweep(&callers, &reader, now_ns, SECOND);
    assert_true(take(&callers, 1));
    assert_false(take(&callers, 1));
    assert_true(take(&callers, 3));
    vector_free(&reader.rings);
}

TEST(a_threads_latest_are_kept_until_it_ends)
{
    CLEANUP(root_callers_deinit) struct root_callers callers = {0};
    struct ring_reader reader = {0};
    send_three(&callers, &reader);
    for (int64_t now_ns = SECOND; now_ns < 9 * SECOND; now_ns += SECOND)
        root_callers_sweep(&callers, &reader, now_ns, now_ns);
    assert_int_equal(callers.by_order.count, 1);
    assert_false(take(&callers, 2));
    vector_free(&reader.rings);
    root_callers_sweep(&callers, &reader, 9 * SECOND, 9 * SECOND);
    assert_int_equal(callers.by_order.count, 1);
    root_callers_sweep(&callers, &reader, 10 * SECOND, 10 * SECOND);
    assert_int_equal(callers.by_order.count, 0);
}

RUN_TESTS(cmocka_unit_test(they_are_kept_while_events_are_unread),
          cmocka_unit_test(a_threads_latest_are_kept_until_it_ends))
