/* The planner, run on this test's own binary. The functions to hook are in assembly below. */
#include <link.h>

#include "patch/planner/planner.h"
#include "unit.h"

#define FUNCTION(name, body) \
    ".globl " #name "\n.type " #name ", @function\n" #name ":\n" body ".size " #name \
    ", . - " #name "\n"
#define PADDING ".fill 8, 1, 0xcc\n"
/* Code with no padding, which is longer than the reach of a short jump. */
#define FILLER(name) FUNCTION(name, ".rept 60\nincq %rax\n.endr\nret\n")

/* clang-format off */
__asm__(".pushsection .text\n"
        FUNCTION(case_plain, "movl $1, %eax\nret\n")
        FUNCTION(case_with_marker, "endbr64\nmovl $1, %eax\nret\n")
        FUNCTION(case_short_then_padded, "xorl %eax, %eax\nret\n") PADDING
        FILLER(filler_1)
        FUNCTION(case_loop_at_2, "xorl %eax, %eax\n1: incl %eax\ncmpl %edi, %eax\njne 1b\nret\n")
        PADDING
        FILLER(filler_2)
        FUNCTION(case_far_from_padding, "xorl %eax, %eax\nret\n")
        FUNCTION(case_loop_at_1, "cld\n1: decl %edi\njne 1b\nmovl $1, %eax\nret\n")
        FUNCTION(case_not_called,
                 ".cfi_startproc\n.cfi_def_cfa_offset 32\nmovl $1, %eax\nret\n.cfi_endproc\n")
        FILLER(filler_3)
        FUNCTION(case_split.cold, "movl $1, %eax\nret\n")
        ".popsection\n");
/* clang-format on */

extern const uint8_t case_plain[], case_with_marker[], case_short_then_padded[], case_loop_at_2[];

struct rig {
    struct call_options options;
    struct module_cache modules;
    struct module *module;
    struct address_space space;
    struct planner planner;
    const struct module_plan *plan;
};

static void rig_init(struct rig *rig, struct call_options options)
{
    *rig = (struct rig){.options = options};
    rig->options.max_depth = options.max_depth ?: 1;
    module_cache_init(&rig->modules);
    rig->module =
        module_cache_get(&rig->modules, &(struct file_identity){.path = "/proc/self/exe"}, 0, 0, 0);
    address_space_load(&rig->space, rig->module, 0);
    assert_null(planner_init(&rig->planner, &rig->options));
    planner_plan(&rig->planner, &rig->space, false);
    rig->plan = planner_find(&rig->planner, rig->module);
    assert_non_null(rig->plan);
}

static void rig_deinit(struct rig *rig)
{
    planner_deinit(&rig->planner);
    address_space_deinit(&rig->space);
    module_cache_deinit(&rig->modules);
}

#define RIG(...) \
    CLEANUP(rig_deinit) struct rig rig; \
    rig_init(&rig, (struct call_options){__VA_ARGS__})

static uint64_t address_of(const uint8_t *code)
{
    return (uintptr_t)code - _r_debug.r_map->l_addr;
}

static const struct hook_plan *header_of(const struct rig *rig)
{
    return (const struct hook_plan *)rig->plan->bytes.items;
}

static const struct plan_patch *patches_of(const struct rig *rig)
{
    return (const struct plan_patch *)(header_of(rig) + 1);
}

static struct plan_patch only_patch(const struct rig *rig)
{
    assert_int_equal(header_of(rig)->patch_count, 1);
    assert_int_equal(rig->planner.hooked_roots, 1);
    return *patches_of(rig);
}

static void assert_refused(const char *name, const char *reason)
{
    RIG(.roots = name);
    assert_int_equal(header_of(&rig)->patch_count, 0);
    assert_int_equal(rig.planner.sites.count, 0);
    assert_int_equal(rig.planner.unhooked.count, 1);
    vector_each (function, &rig.planner.unhooked)
        assert_string_equal(function->name, name);
    assert_fails_with(planner_explain_no_root(&rig.planner), reason);
}

TEST(a_jump_goes_over_the_entry)
{
    RIG(.roots = "case_plain");
    struct plan_patch patch = only_patch(&rig);
    assert_int_equal(patch.jump, address_of(case_plain));
    assert_int_equal(patch.short_jump, 0);
    assert_memory_equal(patch.expected, case_plain, JUMP_SIZE);
    assert_string_equal(vector_at(&rig.planner.sites, 0).name, "case_plain");
}

TEST(a_branch_target_marker_stays)
{
    RIG(.roots = "case_with_marker");
    assert_int_equal(only_patch(&rig).jump, address_of(case_with_marker) + 4);
}

TEST(a_jump_may_run_on_into_padding)
{
    RIG(.roots = "case_short_then_padded");
    assert_int_equal(only_patch(&rig).jump, address_of(case_short_then_padded));
}

TEST(a_short_jump_leaves_a_loop_head_alone)
{
    RIG(.roots = "case_loop_at_2");
    struct plan_patch patch = only_patch(&rig);
    assert_int_equal(patch.short_jump, address_of(case_loop_at_2));
    assert_in_range(patch.jump - patch.short_jump, SHORT_JUMP_SIZE, INT8_MAX);
    assert_memory_equal(patch.expected, "\xcc\xcc\xcc\xcc\xcc\x31\xc0", sizeof patch.expected);
}

TEST(refusals_say_why)
{
    assert_refused("case_far_from_padding", "there is no padding near it");
    assert_refused("case_loop_at_1", "leads into its first bytes");
    assert_refused("case_not_called", "it is not entered by a call");
}

TEST(roots_are_chosen_by_pattern)
{
    RIG(.roots = "^case_(plain|with_marker|split)", .excluded = "case_with_marker");
    assert_int_equal(only_patch(&rig).jump, address_of(case_plain));
    assert_int_equal(rig.planner.unhooked.count, 0);
}

TEST(a_misspelt_root_gets_a_suggestion)
{
    RIG(.roots = "case_plian");
    assert_fails_with(planner_explain_no_root(&rig.planner), "did you mean case_plain");
}

TEST(the_thunk_map_leads_back_to_the_function)
{
    RIG(.roots = "case_plain");
    const struct thunk_map *map = &rig.plan->thunks;
    assert_int_equal(map->jump, address_of(case_plain));
    assert_int_equal(vector_at(&map->steps, 0).offset, only_patch(&rig).thunk);
    vector_each (step, &map->steps) {
        assert_in_range(step->origin, map->jump, map->jump + JUMP_SIZE);
        assert_true(step->offset < header_of(&rig)->thunks_size);
    }
}

TEST(a_module_is_planned_once_and_is_not_changed)
{
    RIG(.roots = "case_plain");
    planner_plan(&rig.planner, &rig.space, false);
    assert_int_equal(rig.planner.plans_in_order.count, 1);
    assert_int_equal(rig.planner.sites.count, 1);
    assert_ptr_not_equal(rig.plan->list.file.elf, rig.module->file.elf);
    assert_int_equal(rig.module->thunks.steps.count, 0);
    assert_int_equal(rig.module->rules.rules.count, 0);
}

static void take_bytes(struct map *taken, uint64_t start, size_t size)
{
    for (uint64_t at = start; at < start + size; at++)
        assert_int_equal(map_insert(taken, at)->number++, 0);
}

TEST(the_patches_of_a_whole_binary_never_overlap)
{
    RIG(.roots = "case_plain", .max_depth = 2);
    const struct hook_plan *header = header_of(&rig);
    assert_true(header->patch_count > 100);
    assert_int_equal(header->patch_count, rig.planner.sites.count);
    assert_int_equal(rig.plan->bytes.count,
                     sizeof *header + header->patch_count * sizeof(struct plan_patch) +
                         header->fixup_count * sizeof(struct plan_fixup) + header->thunks_size);
    CLEANUP(map_deinit) struct map taken = {0};
    for (uint32_t i = 0; i < header->patch_count; i++) {
        const struct plan_patch *patch = &patches_of(&rig)[i];
        take_bytes(&taken, patch->jump, JUMP_SIZE);
        take_bytes(&taken, patch->short_jump, patch->short_jump ? SHORT_JUMP_SIZE : 0);
        assert_memory_equal(patch->expected, elf_file_at(&rig.module->file, patch->jump).at,
                            JUMP_SIZE);
        assert_true(patch->thunk < header->thunks_size);
    }
}

RUN_TESTS(cmocka_unit_test(a_jump_goes_over_the_entry),
          cmocka_unit_test(a_branch_target_marker_stays),
          cmocka_unit_test(a_jump_may_run_on_into_padding),
          cmocka_unit_test(a_short_jump_leaves_a_loop_head_alone),
          cmocka_unit_test(refusals_say_why), cmocka_unit_test(roots_are_chosen_by_pattern),
          cmocka_unit_test(a_misspelt_root_gets_a_suggestion),
          cmocka_unit_test(the_thunk_map_leads_back_to_the_function),
          cmocka_unit_test(a_module_is_planned_once_and_is_not_changed),
          cmocka_unit_test(the_patches_of_a_whole_binary_never_overlap))
