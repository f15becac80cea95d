/* A jitdump that arrives in two parts, with its lines and unwind tables; and the same bytes as
 * code. */
#include "capture/jit/jitdump.h"
#include "capture/jit/unwind_table.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *bytes = (const char *)data;
    CLEANUP(code_history_deinit) struct code_history history = {0};
    CLEANUP(jitdump_deinit) struct jitdump dump = {0};
    size_t used =
        jitdump_read(&dump, &history, (struct text){bytes, size / 2}, (struct time_bracket){1, 2});
    REQUIRE(used <= size / 2);
    used += jitdump_read(&dump, &history, (struct text){bytes + used, size - used},
                         (struct time_bracket){2, 3});
    REQUIRE(used <= size);
    vector_each (function, &history.functions) {
        code_history_line(&history, function, function->size / 2);
        struct jit_rule rule = unwind_table_rule(
            string_table_text(&history.strings, function->unwind_table), function->size / 2);
        REQUIRE(rule.return_address >= 0 && rule.frame_pointer_below >= 0);
    }
    struct elf_segment segment = {.start = SEGMENT_ADDRESS, .end = SEGMENT_ADDRESS + size};
    struct elf_file code = {.bytes = cursor_over(data, size), .segments = {&segment, 1}};
    REQUIRE(jit_rule_infer(&code, SEGMENT_ADDRESS + size / 2, size % 2).frame_pointer_below >= 0);
    return 0;
}
