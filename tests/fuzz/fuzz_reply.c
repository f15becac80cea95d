/* The profile header of a reply, as `dwell fetch` reads and prints it. */
#include "fetch/profile_header.h"
#include "fuzz.h"
#include "report/waterfall.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fetched_profile profile = {0};
    struct error *error = profile_header_parse((struct text){(const char *)data, size}, &profile);
    if (!error) {
        AUTO_BUFFER struct buffer text = {0};
        waterfall_add_text(&text, &profile.request);
        require_shape(buffer_text(&text), TERMINAL_TEXT);
        AUTO_BUFFER struct buffer json = {0};
        struct json_writer writer = json_begin_line(&json);
        waterfall_add_totals_json(&writer, &profile.request);
        waterfall_add_spans_json(&writer, &profile.request);
        json_close(&writer);
        require_shape(buffer_text(&json), ONE_JSON_VALUE);
    }
    error_free(error);
    arena_deinit(&profile.arena);
    return 0;
}
