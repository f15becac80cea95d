#include "unit.h"

#include "base/chore.h"
#include "base/cursor.h"
#include "base/escape.h"
#include "base/json.h"
#include "base/map.h"
#include "base/quantity.h"
#include "base/string_table.h"

TEST(map_agrees_with_an_array)
{
    enum {
        KEYS = 300
    };
    uint64_t model[KEYS] = {0};
    size_t count = 0;
    CLEANUP(map_deinit) struct map map = {0};
    for (uint64_t step = 1; step < 50000; step++) {
        uint64_t key = random_below(KEYS);
        count -= model[key] != 0;
        model[key] = random_below(2) ? step : 0;
        count += model[key] != 0;
        if (model[key])
            map_insert(&map, key)->number = step;
        else
            map_remove(&map, key);
        uint64_t probe = random_below(KEYS);
        const struct map_entry *found = map_find(&map, probe);
        assert_int_equal(found ? found->number : 0, model[probe]);
        assert_int_equal(map.count, count);
    }
    map_each (entry, &map)
        count -= model[entry->key] == entry->number;
    assert_int_equal(count, 0);
}

TEST(equal_strings_get_one_id)
{
    CLEANUP(string_table_deinit) struct string_table table = {0};
    for (int round = 0; round < 2; round++) {
        for (unsigned i = 1; i < 5000; i++) {
            AUTO_FREE char *text = format_string("string %u", i);
            assert_int_equal(string_table_intern(&table, text), i);
            assert_string_equal(string_table_get(&table, i), text);
        }
    }
    assert_int_equal(string_table_intern(&table, ""), 0);
}

TEST(varints_round_trip_and_a_cut_one_fails)
{
    for (int bits = 0; bits < 64; bits++) {
        int64_t value = (int64_t)(random_below(UINT64_MAX) >> bits) * (bits % 2 ? -1 : 1);
        AUTO_BUFFER struct buffer bytes = {0};
        buffer_add_zigzag(&bytes, value);
        struct cursor whole = cursor_over(bytes.items, bytes.count);
        assert_true(cursor_zigzag(&whole) == value && !whole.failed && !cursor_left(&whole));
        struct cursor cut = cursor_over(bytes.items, bytes.count - 1);
        assert_true(cursor_zigzag(&cut) == 0 && cut.failed);
    }
}

TEST(a_cursor_stays_failed)
{
    struct cursor cursor = cursor_over("\x7f"
                                       "abc",
                                       4);
    assert_true(cursor_sized(&cursor).failed);
    assert_int_equal(cursor_u8(&cursor), 0);
    assert_string_equal(cursor_string(&cursor), "");
    assert_true(cursor_take(&cursor, 0).failed);
}

TEST(controls_and_bad_bytes_are_escaped)
{
    const struct text text = TEXT("\xc3\xa9\n\xff\xc2\x9b\xe2\x82");
    AUTO_BUFFER struct buffer out = {0};
    escape_printable(&out, text);
    assert_string_equal(buffer_string(&out), "\xc3\xa9\\x0a\\xff\\xc2\\x9b\\xe2\\x82");
    out.count = 0;
    escape_invalid(&out, text);
    assert_string_equal(buffer_string(&out), "\xc3\xa9\n\\xff\xc2\x9b\\xe2\\x82");
    out.count = 0;
    escape_shell_word(&out, "it's $x");
    assert_string_equal(buffer_string(&out), "'it'\\''s $x'");
}

TEST(durations)
{
    int64_t time;
    assert_true(!parse_duration("1m30.5s", &time) && time == 90500 * MILLISECOND);
    assert_true(!parse_duration("2", &time) && time == 2 * SECOND);
    static const char *const bad[] = {"", "s", "-1s", "1x", "1m30", "nan", "infs"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails_with(parse_duration(bad[i], &time), "not a time");
    assert_fails_with(parse_duration("9999999999999h", &time), "too long");
}

TEST(json_needs_nothing_of_what_it_has_written)
{
    AUTO_BUFFER struct buffer text = {0};
    struct json_writer json = json_begin_line(&text);
    json_open(&json, "list", '[');
    json_add_number(&json, NULL, INT64_MIN);
    assert_true(text_is(buffer_text(&text), "{\"list\":[-9223372036854775808"));
    text.count = 0;
    json_break_line(&json);
    json_open(&json, NULL, '{');
    json_close(&json);
    json_close(&json);
    buffer_add_string(json_begin_value(&json, "raw"), "1\n");
    json_open(&json, "last", '[');
    json_add_string(&json, NULL, "[");
    json_end_line(&json);
    assert_true(text_is(buffer_text(&text), ",\n{}],\"raw\":1\n,\"last\":[\"[\"]}\n"));
}

TEST(one_slow_round_does_not_put_a_chore_off)
{
    const struct chore_pace pace = {.rarity = 100, .shortest_rest_ns = 50, .longest_rest_ns = 9000};
    static const int64_t costs[] = {80, 1, 2, 70, 3, 60, 70, 500, 600};
    static const int64_t rests[] = {50, 100, 100, 200, 300, 300, 6000, 7000, 9000};
    struct chore chore = {0};
    for (size_t i = 0; i < COUNT_OF(costs); i++)
        assert_int_equal(chore_rest_after(&chore, costs[i], pace), rests[i]);
}

RUN_TESTS(cmocka_unit_test(one_slow_round_does_not_put_a_chore_off),
          cmocka_unit_test(json_needs_nothing_of_what_it_has_written),
          cmocka_unit_test(map_agrees_with_an_array), cmocka_unit_test(equal_strings_get_one_id),
          cmocka_unit_test(varints_round_trip_and_a_cut_one_fails),
          cmocka_unit_test(a_cursor_stays_failed),
          cmocka_unit_test(controls_and_bad_bytes_are_escaped), cmocka_unit_test(durations))
