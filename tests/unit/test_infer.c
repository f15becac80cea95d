/* Rules inferred from instructions, against the compiler's own for the same code. */
#include "unit.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>

#include "unwind/rule.h"
#include "unwind/symbolic.h"

struct tally {
    size_t described;
    size_t inferred;
    size_t compared;
    size_t different;
};

static const struct place *place_for(const struct unwind_rule *rule, unsigned number)
{
    for (size_t i = 0; i < rule->place_count; i++)
        if (rule->places[i].target == number)
            return &rule->places[i];
    return NULL;
}

static bool agree(const struct unwind_rule *table, const struct unwind_rule *inferred)
{
    for (unsigned number = 0; number < REGISTER_COUNT; number++) {
        const struct place *expected = place_for(table, number);
        const struct place *found = place_for(inferred, number);
        /* A table goes on naming a slot while the register, too, has the caller's value. */
        if (found && found->kind == PLACE_SAVED && expected && expected->kind == PLACE_SAVED &&
            expected->offset != found->offset)
            return false;
    }
    return table->frame_address.offset == inferred->frame_address.offset;
}

static void compare_at(struct rule_table *rules, uint64_t pc, bool is_in_call, struct tally *tally)
{
    const struct unwind_rule *table = rule_table_get(rules, pc - is_in_call);
    if (table->kind != RULE_NATIVE)
        return;
    const struct unwind_rule *inferred = rule_table_infer(rules, pc, is_in_call);
    tally->described++;
    tally->inferred += inferred->kind == RULE_NATIVE;
    if (inferred->frame_address.kind != PLACE_RELATIVE ||
        table->frame_address.kind != PLACE_RELATIVE ||
        table->frame_address.base != inferred->frame_address.base)
        return;
    tally->compared++;
    if (!agree(table, inferred) && tally->different++ < 20)
        print_error("%" PRIx64 "%s: the CFA's offset is %" PRId64 ", and inferred as %" PRId64 "\n",
                    pc, is_in_call ? " (in a call)" : "", table->frame_address.offset,
                    inferred->frame_address.offset);
}

static void compare_library(const char *path)
{
    CLEANUP(elf_file_deinit) struct elf_file file;
    assert_null(elf_file_open(&file, path));
    CLEANUP(rule_table_deinit) struct rule_table rules;
    rule_table_init(&rules, &file);
    GElf_Shdr text;
    assert_non_null(elf_file_section(&file, ".text", &text));
    struct tally tally = {0};
    bool may_be_padding = false;
    for (uint64_t pc = text.sh_addr; pc < text.sh_addr + text.sh_size;) {
        struct flow flow = symbolic_execute(&file, pc, NULL);
        /* Nothing runs the nops after a jump, and tables say anything of them. */
        uint8_t first = *elf_file_at(&file, pc).at;
        may_be_padding &=
            HAS_LINK_REGISTER ? first == 0x1f : first == 0x0f || first == 0x66 || first == 0x90;
        if (!may_be_padding)
            compare_at(&rules, pc, false, &tally);
        if (flow.kind == FLOW_CALL)
            compare_at(&rules, flow.next, true, &tally);
        may_be_padding |= flow.kind != FLOW_NEXT && flow.kind != FLOW_BRANCH;
        pc = GREATER(flow.next, pc + 1);
    }
    print_message("%s: %zu places, %zu inferred, %zu compared, %zu differ\n", path, tally.described,
                  tally.inferred, tally.compared, tally.different);
    assert_int_equal(tally.different, 0);
    assert_true(tally.inferred > tally.described / 100 * 97);
    assert_true(tally.compared > tally.described / 2);
}

TEST(no_inferred_rule_differs_from_the_compilers)
{
    Dl_info library;
    assert_true(dladdr(dlsym(RTLD_DEFAULT, "elf_begin"), &library));
    compare_library(library.dli_fname);
}

RUN_TESTS(cmocka_unit_test(no_inferred_rule_differs_from_the_compilers))
