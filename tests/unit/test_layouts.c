/* Layouts that programs built against a release depend on. */
#include <dwell_http.h>

#include "unit.h"
#include "wire/session.h"

TEST(what_an_older_libdwell_shares_is_where_it_was)
{
    assert_int_equal(offsetof(struct session, recorder_tid), 4);
    assert_int_equal(offsetof(struct session, rings), 16);
    assert_int_equal(offsetof(struct session, troubles), 36);
    assert_int_equal(offsetof(struct session, events), 64);
    assert_int_equal(offsetof(struct session, metrics), 5767424);
    assert_int_equal(sizeof(struct metric_area), 8200);
    assert_int_equal(sizeof(struct event_slot), 192);
    assert_int_equal(offsetof(struct event_slot, prepared), 24);
    assert_int_equal(offsetof(struct event_slot, released), 128);
    assert_int_equal(offsetof(struct event_area, settings), 128);
    assert_int_equal(offsetof(struct event_area, slots), 192);
    assert_int_equal(offsetof(struct event_area, sites), 1573056);
    assert_int_equal(sizeof(struct metric_cell), 128);
    assert_int_equal(offsetof(struct metric_page, cells), 64);
}

/* A struct that is passed by value keeps its size; the others may grow at their ends. */
TEST(the_public_structs_are_as_they_were)
{
    assert_int_equal(sizeof(dwell_span), 16);
    assert_int_equal(sizeof(dwell_site), 16);
    assert_int_equal(sizeof(dwell_http_exchange), 16);
    assert_int_equal(offsetof(dwell_timed_note, cut_bytes), 16);
    assert_int_equal(offsetof(dwell_timed_span, notes), 64);
    assert_int_equal(offsetof(dwell_timing, spans), 32);
    assert_int_equal(offsetof(dwell_timings, dropped_notes), 88);
    assert_int_equal(offsetof(dwell_metric_point, value), 8);
    assert_int_equal(offsetof(dwell_metrics, json), 24);
    assert_int_equal(offsetof(dwell_http_options, hides_refusals), 32);
    assert_int_equal(offsetof(dwell_http_incoming, traceparent), 40);
}

RUN_TESTS(cmocka_unit_test(what_an_older_libdwell_shares_is_where_it_was),
          cmocka_unit_test(the_public_structs_are_as_they_were))
