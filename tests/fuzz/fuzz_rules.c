/* A user's file of rules, and the texts that rules fetch from a program. */
#include "capture/events/scrubbing.h"
#include "fuzz.h"
#include "patch/rule_fetches.h"
#include "wire/calls.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text text = {(const char *)data, size};
    CLEANUP(rule_set_deinit) struct rule_set set = {0};
    error_free(rule_set_add_text(&set, text, false));
    vector_each (rule, &set.rules) {
        struct rule_fetches fetches = fetch_planner_plan(&(struct fetch_planner){0}, rule);
        for (size_t i = 0; i < MAX_FETCHES; i++)
            REQUIRE(!fetches.at_entry.items[i].is_trusted &&
                    fetches.at_entry.items[i].word < ARGUMENT_REGISTERS);
    }
    AUTO_BUFFER struct buffer scrubbed = {0};
    scrub_sql(text, &scrubbed);
    REQUIRE(scrubbed.count <= size && !memchr(buffer_string(&scrubbed), '\'', scrubbed.count));
    scrubbed.count = 0;
    scrub_path(text, &scrubbed);
    REQUIRE(!memchr(buffer_string(&scrubbed), '?', scrubbed.count));
    scrub_request_line(text, &scrubbed);
    scrub_traceparent(text, &scrubbed);
    return 0;
}
