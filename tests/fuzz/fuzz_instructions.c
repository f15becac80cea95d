/* Working out frames from machine code. An input is that code. */
#include "fuzz.h"
#include "unwind/control_flow.h"
#include "unwind/rule.h"

enum {
    PLACES_TRIED = 8
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(elf_file_deinit) struct elf_file file;
    REQUIRE(!elf_file_open(&file, binary_with(data, size)));
    CLEANUP(rule_table_deinit) struct rule_table rules;
    rule_table_init(&rules, &file);
    for (size_t i = 0; i < PLACES_TRIED; i++) {
        uint64_t pc = SEGMENT_ADDRESS + size * i / PLACES_TRIED;
        const struct unwind_rule *rule = rule_table_infer(&rules, pc, i % 2);
        REQUIRE(rule->kind == RULE_NONE || rule->frame_address.kind != PLACE_UNKNOWN);
        control_flow_reaches(rules.control_flow, SEGMENT_ADDRESS, pc);
    }
    return 0;
}
