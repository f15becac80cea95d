#include "capture/events/scrubbing.h"
#include "patch/rules.h"
#include "unit.h"

TEST(sql_loses_its_literals)
{
    static const char *const cases[][2] = {
        {"SELECT a1 FROM t2 WHERE id = 17;", "SELECT a1 FROM t2 WHERE id = ?"},
        {"x IN (1, 2.5e3, 0xff, 'it''s')", "x IN (?)"},
        {"a = $1 AND b = $tag$ it's $$ $tag$ AND c", "a = $1 AND b = ? AND c"},
        {"a /* user=ann */\n\t-- key\n b", "a b"},
        {"\"Order\" = \"a secret\"", "\"Order\" = ?"},
        {"a = 'x\\' AND b = 'secret'", "a = ?"},
        {"a = 'cut off", "a = ?"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER struct buffer out = {0};
        scrub_sql(text_of(cases[i][0]), &out);
        assert_string_equal(buffer_string(&out), cases[i][1]);
    }
}

TEST(a_request_line_loses_its_ids_and_query)
{
    static const char *const cases[][2] = {
        {"GET /v2/books/7?key=1 HTTP/1.1", "GET /v2/books/{id}"},
        {"PUT /a/3f2b8c1e-77aa-4d0e/b/ HTTP/1.0", "PUT /a/{id}/b/"},
        {"GET http://ann:secret@host/a HTTP/1.1", "GET /a"},
        {"GET /cut", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER struct buffer out = {0};
        scrub_request_line(text_of(cases[i][0]), &out);
        assert_string_equal(buffer_string(&out), cases[i][1]);
    }
}

/* They are read to the end only if every line is right. */
TEST(the_rules_for_libraries_are_whole)
{
    CLEANUP(rule_set_deinit) struct rule_set set = {0};
    rule_set_add_libraries(&set);
    assert_string_equal(vector_at(&set.rules, set.rules.count - 1).function,
                        "ngx_http_free_request");
}

RUN_TESTS(cmocka_unit_test(sql_loses_its_literals),
          cmocka_unit_test(a_request_line_loses_its_ids_and_query),
          cmocka_unit_test(the_rules_for_libraries_are_whole))
