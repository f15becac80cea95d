/*
 * The unwinder, on stacks that are written word by word. Their code is the assembly below, which
 * never runs: only its instructions and its call-frame information are read.
 */
#include "unit.h"

#include <link.h>
#include <signal.h>
#include <ucontext.h>

#include "unwind/unwinder.h"
#include "wire/calls.h"

/* A label "in_NAME" is where NAME is stopped, or where the call that it makes returns. */
__asm__(".pushsection .text\n"
        /* Threads' first functions. */
        ".macro first_function label, callee\n"
        "   .cfi_startproc; .cfi_undefined %rip; call \\callee\n"
        "\\label: ud2; .cfi_endproc\n"
        ".endm\n"
        "first_function in_start, plain\n"
        "first_function in_start_of_no_table, no_table\n"
        "first_function in_start_of_wrong_table, wrong_table\n"

        "leaf: .cfi_startproc; nop\n"
        "in_leaf: ret; .cfi_endproc\n"

        /* It has three words of locals. */
        "plain: .cfi_startproc; sub $24, %rsp; .cfi_def_cfa_offset 32; call leaf\n"
        "in_plain: add $24, %rsp; .cfi_def_cfa_offset 8; .fill 8, 1, 0x90\n"
        "after_no_call: ret; .cfi_endproc\n"

        /* Its size varies, so only the frame pointer leads to its caller. */
        "dynamic: .cfi_startproc; push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
        "   mov %rsp, %rbp; .cfi_def_cfa_register %rbp; sub %rdi, %rsp; call leaf\n"
        "in_dynamic: ud2; .cfi_endproc\n"

        /* These two push one word. */
        ".balign 16; no_table: push %rbx; call leaf\n"
        "in_no_table: pop %rbx; ret\n"
        ".balign 16; wrong_table: .cfi_startproc; push %rbx; call leaf\n"
        "in_wrong_table: pop %rbx; ret; .cfi_endproc\n"

        ".balign 16; mov (%rdi), %rsp\n"
        "in_unknowable: jmp in_unknowable\n"
        ".popsection");

#define LABEL(name) \
    ({ \
        uint64_t address_; \
        __asm__("lea " #name "(%%rip), %0" : "=r"(address_)); \
        address_; \
    })

#define WORDS(...) (uint64_t[]){__VA_ARGS__}, COUNT_OF(((uint64_t[]){__VA_ARGS__}))
#define PLAIN_FRAME LABEL(in_plain), 0, 0, 0

enum {
    STACK = 0x10000000, /* the address that a snapshot claims for its copy */
    GENERATED_CODE = 0x20000,
    MISSING_LIBRARY = 0x30000,
    REGION_SIZE = 0x1000,
};

static struct module_cache modules;
static struct address_space space;

static struct module *module_at_path(const char *path)
{
    return module_cache_get(&modules, &(struct file_identity){.path = path}, 0, 0, 0);
}

static int load_module(struct dl_phdr_info *info, size_t size __attribute__((unused)), void *unused)
{
    AUTO_FREE char *path = realpath(*info->dlpi_name ? info->dlpi_name : "/proc/self/exe", NULL);
    if (path)
        address_space_load(&space, module_at_path(path), info->dlpi_addr);
    return unused != NULL;
}

static int set_up(void **state __attribute__((unused)))
{
    module_cache_init(&modules);
    dl_iterate_phdr(load_module, NULL);
    address_space_map(&space, NULL, GENERATED_CODE, GENERATED_CODE + REGION_SIZE, 0);
    address_space_map(&space, module_at_path("/no/such/library.so"), MISSING_LIBRARY,
                      MISSING_LIBRARY + REGION_SIZE, 0);
    return 0;
}

static int tear_down(void **state __attribute__((unused)))
{
    address_space_deinit(&space);
    module_cache_deinit(&modules);
    return 0;
}

static NEVER_NULL const struct code_region *region_of(uint64_t address)
{
    const struct code_region *region = vector_find_range(&space.regions, address);
    if (!region)
        abort();
    return region;
}

/* A thread that was interrupted at `pc`, with these words from its stack pointer up. */
static struct snapshot stopped_at(uint64_t pc, const uint64_t *words, size_t count)
{
    struct snapshot snapshot = {.stack_address = STACK,
                                .stack = (const uint8_t *)words,
                                .stack_size = count * sizeof *words};
    register_write(&snapshot.registers, REGISTER_PC, pc);
    register_write(&snapshot.registers, REGISTER_SP, STACK);
    return snapshot;
}

/* An expected address is 0 for code in no file, and in a caller one less than its return address.
 */
static void assert_stack(struct snapshot snapshot, enum truncation truncation,
                         const uint64_t *addresses, size_t count)
{
    AUTO_VECTOR code_frame_vector frames = {0};
    assert_int_equal(unwind(&space, &snapshot, &frames), truncation);
    assert_int_equal(frames.count, count);
    for (size_t i = 0; i < LESSER(count, frames.count); i++) {
        struct code_region region =
            addresses[i] ? *region_of(addresses[i]) : (struct code_region){0};
        assert_ptr_equal(frames.items[i].module, region.module);
        assert_int_equal(frames.items[i].address + region.bias, addresses[i]);
    }
}

#define CALLER(name) (LABEL(name) - 1)

TEST(a_whole_stack_reaches_the_start_of_the_thread)
{
    assert_stack(stopped_at(LABEL(in_leaf), WORDS(PLAIN_FRAME, PLAIN_FRAME, LABEL(in_start))),
                 STACK_IS_WHOLE,
                 WORDS(LABEL(in_leaf), CALLER(in_plain), CALLER(in_plain), CALLER(in_start)));
}

TEST(a_prologue_and_an_epilogue_have_no_locals)
{
    assert_stack(stopped_at(LABEL(plain), WORDS(LABEL(in_start))), STACK_IS_WHOLE,
                 WORDS(LABEL(plain), CALLER(in_start)));
    assert_stack(stopped_at(LABEL(after_no_call), WORDS(LABEL(in_start))), STACK_IS_WHOLE,
                 WORDS(LABEL(after_no_call), CALLER(in_start)));
}

TEST(a_snapshot_at_a_call_begins_inside_that_call)
{
    struct snapshot snapshot = stopped_at(LABEL(in_plain), WORDS(0, 0, 0, LABEL(in_start)));
    snapshot.is_at_call = true;
    assert_stack(snapshot, STACK_IS_WHOLE, WORDS(CALLER(in_plain), CALLER(in_start)));
}

TEST(saved_frame_pointers_lead_through_frames_of_any_size)
{
    struct snapshot snapshot =
        stopped_at(LABEL(in_leaf), WORDS(LABEL(in_dynamic), 0, STACK + 48, LABEL(in_dynamic), 0, 0,
                                         0, LABEL(in_start)));
    /* Without the register, the frame's end is looked for, and may be beyond the copy. */
    assert_stack(snapshot, TRUNCATED_PAST_COPY, WORDS(LABEL(in_leaf), CALLER(in_dynamic)));
    snapshot.ends_early = true;
    assert_stack(snapshot, TRUNCATED_LOST_REGISTER, WORDS(LABEL(in_leaf), CALLER(in_dynamic)));
    register_write(&snapshot.registers, REGISTER_FP, STACK + 16);
    assert_stack(snapshot, STACK_IS_WHOLE,
                 WORDS(LABEL(in_leaf), CALLER(in_dynamic), CALLER(in_dynamic), CALLER(in_start)));
}

TEST(a_frame_pointer_that_leads_to_itself_ends_the_walk)
{
    struct snapshot snapshot = stopped_at(LABEL(in_dynamic), WORDS(STACK, LABEL(in_dynamic)));
    register_write(&snapshot.registers, REGISTER_FP, STACK);
    assert_stack(snapshot, TRUNCATED_LOST_REGISTER, WORDS(LABEL(in_dynamic), CALLER(in_dynamic)));
}

/* Bait: stale return addresses and frame pointers, which a scan of the stack would take. */

TEST(bait_among_locals_is_passed_over)
{
    struct snapshot snapshot = stopped_at(LABEL(in_plain), WORDS(STACK + 16, LABEL(in_dynamic),
                                                                 LABEL(in_start_of_no_table),
                                                                 LABEL(in_start), LABEL(in_plain)));
    register_write(&snapshot.registers, REGISTER_FP, STACK);
    assert_stack(snapshot, STACK_IS_WHOLE, WORDS(LABEL(in_plain), CALLER(in_start)));
}

TEST(bait_is_not_taken_where_the_frame_is_unknown)
{
    uint64_t bait[] = {LABEL(in_start), LABEL(in_start), LABEL(in_start)};
    struct snapshot snapshot = stopped_at(LABEL(in_unknowable), bait, COUNT_OF(bait));
    register_write(&snapshot.registers, REGISTER_FP, STACK);
    assert_stack(snapshot, TRUNCATED_NO_RULE, WORDS(LABEL(in_unknowable)));
    register_write(&snapshot.registers, REGISTER_PC, GENERATED_CODE);
    assert_stack(snapshot, TRUNCATED_NO_FILE, WORDS(0));
}

TEST(instructions_stand_in_for_a_missing_table)
{
    assert_stack(stopped_at(LABEL(in_leaf), WORDS(LABEL(in_no_table), LABEL(in_start),
                                                  LABEL(in_start_of_no_table))),
                 STACK_IS_WHOLE,
                 WORDS(LABEL(in_leaf), CALLER(in_no_table), CALLER(in_start_of_no_table)));
}

TEST(an_inferred_caller_must_call_that_function)
{
    assert_stack(
        stopped_at(LABEL(in_no_table), WORDS(0, LABEL(in_plain), 0, 0, 0, LABEL(in_start))),
        TRUNCATED_NO_RULE, WORDS(LABEL(in_no_table)));
}

TEST(instructions_overrule_a_table_that_leads_nowhere)
{
    assert_stack(stopped_at(LABEL(in_wrong_table), WORDS(42, LABEL(in_start_of_wrong_table))),
                 STACK_IS_WHOLE, WORDS(LABEL(in_wrong_table), CALLER(in_start_of_wrong_table)));
}

TEST(a_return_address_must_follow_a_call)
{
    assert_stack(stopped_at(LABEL(in_leaf), WORDS(LABEL(after_no_call), LABEL(in_start))),
                 TRUNCATED_NO_CALL, WORDS(LABEL(in_leaf)));
    assert_stack(stopped_at(LABEL(in_leaf), WORDS(42, LABEL(in_start))), TRUNCATED_NO_CALL,
                 WORDS(LABEL(in_leaf)));
}

TEST(a_short_copy_keeps_the_frames_that_it_has)
{
    struct snapshot snapshot = stopped_at(LABEL(in_leaf), WORDS(PLAIN_FRAME, LABEL(in_start)));
    snapshot.stack_size--;
    assert_stack(snapshot, TRUNCATED_PAST_COPY, WORDS(LABEL(in_leaf), CALLER(in_plain)));
    snapshot.ends_early = true;
    assert_stack(snapshot, TRUNCATED_UNTOUCHED_PAGE, WORDS(LABEL(in_leaf), CALLER(in_plain)));
    snapshot.stack_size = 0;
    assert_stack(snapshot, TRUNCATED_UNTOUCHED_PAGE, WORDS(LABEL(in_leaf)));
}

TEST(a_caller_without_a_readable_file_is_the_last_frame)
{
    assert_stack(stopped_at(LABEL(in_leaf), WORDS(GENERATED_CODE + 9, LABEL(in_start))),
                 TRUNCATED_NO_FILE, WORDS(LABEL(in_leaf), 0));
    assert_stack(stopped_at(LABEL(in_leaf), WORDS(MISSING_LIBRARY + 9, LABEL(in_start))),
                 TRUNCATED_UNREADABLE_FILE, WORDS(LABEL(in_leaf), MISSING_LIBRARY + 8));
}

TEST(depth_has_a_limit)
{
    for (size_t depth = MAX_UNWOUND_FRAMES; depth <= MAX_UNWOUND_FRAMES + 1; depth++) {
        AUTO_VECTOR u64_vector words = {0};
        for (size_t i = 0; i < depth - 2; i++)
            vector_append(&words, ((uint64_t[]){PLAIN_FRAME}), 4);
        vector_push(&words, LABEL(in_start));
        struct snapshot snapshot = stopped_at(LABEL(in_leaf), words.items, words.count);
        AUTO_VECTOR code_frame_vector frames = {0};
        assert_int_equal(unwind(&space, &snapshot, &frames),
                         depth > MAX_UNWOUND_FRAMES ? TRUNCATED_TOO_DEEP : STACK_IS_WHOLE);
        assert_int_equal(frames.count, MAX_UNWOUND_FRAMES);
    }
}

/* The C library's code to which a signal handler returns. */
static uint64_t signal_trampoline(void)
{
    struct sigaction action;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigaction(SIGUSR1, NULL, &action);
    return (uintptr_t)action.sa_restorer;
}

/* The interrupted address follows no call, and is shown as it is. */
TEST(a_signal_frame_leads_to_the_interrupted_code)
{
    struct signal_stack {
        uint64_t trampoline;
        ucontext_t context;
        uint64_t interrupted[1];
    } stack = {.trampoline = signal_trampoline(), .interrupted = {LABEL(in_start)}};
    greg_t *saved = stack.context.uc_mcontext.gregs;
    saved[REG_RIP] = (greg_t)LABEL(after_no_call);
    saved[REG_RSP] = STACK + offsetof(struct signal_stack, interrupted);
    struct snapshot snapshot =
        stopped_at(LABEL(in_leaf), &stack.trampoline, sizeof stack / sizeof(uint64_t));
    assert_stack(snapshot, STACK_IS_WHOLE,
                 WORDS(LABEL(in_leaf), stack.trampoline, LABEL(after_no_call), CALLER(in_start)));

    saved[REG_RSP] = STACK / 2; /* as if the handler ran on an alternate stack */
    assert_stack(snapshot, TRUNCATED_OTHER_STACK,
                 WORDS(LABEL(in_leaf), stack.trampoline, LABEL(after_no_call)));
}

/* Some of the C library's code plays the return stubs. */
TEST(a_return_stub_gives_way_to_the_address_that_it_stands_for)
{
    const struct code_region *region = region_of(signal_trampoline());
    region->module->return_stubs = region->start - region->bias;
    uint64_t stub = region->start + 3 * RETURN_STUB_SIZE + RETURN_STUB_RETURN;
    struct snapshot snapshot = stopped_at(LABEL(in_leaf), WORDS(stub));
    assert_stack(snapshot, TRUNCATED_UNREADABLE_PROCESS, WORDS(LABEL(in_leaf))); /* pid 0 */

    struct hook_places hooks = {0};
    map_insert(&hooks.return_addresses, 3)->number = LABEL(in_start);
    snapshot.hooks = &hooks;
    assert_stack(snapshot, STACK_IS_WHOLE, WORDS(LABEL(in_leaf), CALLER(in_start)));
    map_deinit(&hooks.return_addresses);
    region->module->return_stubs = 0;
}

TEST(go_code_that_is_switching_stacks_has_no_caller)
{
    static struct unwind_rule rule = {.kind = RULE_GO_SWITCH, .go_frame_size = 8};
    const struct code_region *region = region_of(LABEL(leaf));
    struct map *rules = &region->module->rules.rules;
    map_insert(rules, LABEL(leaf) - region->bias)->pointer = &rule;
    assert_stack(stopped_at(LABEL(leaf), WORDS(0, LABEL(in_start))), TRUNCATED_SWITCHING,
                 WORDS(LABEL(leaf)));
    map_remove(rules, LABEL(leaf) - region->bias);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_whole_stack_reaches_the_start_of_the_thread),
        cmocka_unit_test(a_prologue_and_an_epilogue_have_no_locals),
        cmocka_unit_test(a_snapshot_at_a_call_begins_inside_that_call),
        cmocka_unit_test(saved_frame_pointers_lead_through_frames_of_any_size),
        cmocka_unit_test(a_frame_pointer_that_leads_to_itself_ends_the_walk),
        cmocka_unit_test(bait_among_locals_is_passed_over),
        cmocka_unit_test(bait_is_not_taken_where_the_frame_is_unknown),
        cmocka_unit_test(instructions_stand_in_for_a_missing_table),
        cmocka_unit_test(an_inferred_caller_must_call_that_function),
        cmocka_unit_test(instructions_overrule_a_table_that_leads_nowhere),
        cmocka_unit_test(a_return_address_must_follow_a_call),
        cmocka_unit_test(a_short_copy_keeps_the_frames_that_it_has),
        cmocka_unit_test(a_caller_without_a_readable_file_is_the_last_frame),
        cmocka_unit_test(depth_has_a_limit),
        cmocka_unit_test(a_signal_frame_leads_to_the_interrupted_code),
        cmocka_unit_test(a_return_stub_gives_way_to_the_address_that_it_stands_for),
        cmocka_unit_test(go_code_that_is_switching_stacks_has_no_caller),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
