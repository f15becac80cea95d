/* Layouts that programs built against a release depend on. */
#include <dwell_http.h>

#include "unit.h"
#include "wire/session.h"

/* If one of these has to change, so does the version in SESSION_SETTING. */
TEST(what_a_static_libdwell_shares_is_where_it_was)
{
    assert_string_equal(SESSION_SETTING, "DWELL_SESSION=3" SESSION_PROCESSOR " ");
    assert_int_equal(offsetof(struct session, layout), 16);
    assert_int_equal(offsetof(struct session, troubles), 60);
    assert_int_equal(offsetof(struct session, events), 64);
    assert_int_equal(offsetof(struct session, forbidden_calls), 256);
    assert_int_equal(offsetof(struct session, pool_used), 1088);
    assert_int_equal(offsetof(struct session, extents), 1104);
    assert_int_equal(offsetof(struct event_area, settings), 128);
    assert_int_equal(offsetof(struct event_ring_header, prepared), 24);
    assert_int_equal(offsetof(struct event_ring_header, later), 96);
    assert_int_equal(offsetof(struct event_ring_header, released), 256);
    assert_int_equal(offsetof(struct metric_extent, page), 64);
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

RUN_TESTS(cmocka_unit_test(what_a_static_libdwell_shares_is_where_it_was),
          cmocka_unit_test(the_public_structs_are_as_they_were))
