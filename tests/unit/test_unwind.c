#include "unit.h"

#include <execinfo.h>
#include <ucontext.h>
#include <unistd.h>

#include "capture/perf/perf_source.h"

TEST(later_mappings_replace_earlier_ones)
{
    enum {
        SIZE = 200
    };
    uint64_t biases[SIZE] = {0};
    CLEANUP(address_space_deinit) struct address_space space = {0};
    for (uint64_t round = 1; round < 2000; round++) {
        uint64_t start = random_below(SIZE);
        uint64_t end = start + 1 + random_below(LESSER(SIZE - start, 30));
        address_space_map(&space, NULL, start, end, start - round);
        for (uint64_t address = 0; address < SIZE; address++) {
            biases[address] = address >= start && address < end ? round : biases[address];
            const struct code_region *region = vector_find_range(&space.regions, address);
            assert_int_equal(region ? region->bias : 0, biases[address]);
        }
    }
}

static int compare_with_libgcc(const void *left, const void *right)
{
    (void)left;
    (void)right;
    CLEANUP(collector_deinit) struct collector collector;
    collector_init(&collector);
    struct process *self = collector_process(&collector, getpid());
    void *expected[64];
    int depth = backtrace(expected, COUNT_OF(expected));
    collector_read_mappings(&collector, self->pid, &self->kernel_view);

    ucontext_t context;
    getcontext(&context);
    struct snapshot snapshot = {.is_at_call = true, .stack_size = 1 << 20};
#if defined(__x86_64__)
    static const int kept[][2] = {{REGISTER_PC, REG_RIP},
                                  {REGISTER_SP, REG_RSP},
                                  {REGISTER_FP, REG_RBP},
                                  {REGISTER_RBX, REG_RBX}};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        register_write(&snapshot.registers, (unsigned)kept[i][0],
                       (uint64_t)context.uc_mcontext.gregs[kept[i][1]]);
#else
    register_write(&snapshot.registers, REGISTER_PC, context.uc_mcontext.pc);
    register_write(&snapshot.registers, REGISTER_SP, context.uc_mcontext.sp);
    register_write(&snapshot.registers, REGISTER_FP, context.uc_mcontext.regs[REGISTER_FP]);
#endif
    snapshot.stack_address = snapshot.registers.values[REGISTER_SP];
    snapshot.stack = (const uint8_t *)snapshot.stack_address;

    AUTO_VECTOR code_frame_vector frames = {0};
    assert_int_equal(unwind(&self->kernel_view, &snapshot, &frames), STACK_IS_WHOLE);
    /* From the outermost frame in: a sanitizer adds one of its own to backtrace(). */
    assert_in_range(frames.count, 5, depth);
    for (size_t i = 1; i < frames.count; i++) {
        uint64_t address = (uintptr_t)expected[(size_t)depth - i] - 1;
        const struct code_region *region = vector_find_range(&self->kernel_view.regions, address);
        assert_true(region && address - region->bias == frames.items[frames.count - i].address);
    }

    size_t whole_count = frames.count;
    frames.count = 0;
    snapshot.stack_size = 64;
    assert_int_not_equal(unwind(&self->kernel_view, &snapshot, &frames), STACK_IS_WHOLE);
    assert_in_range(frames.count, 1, whole_count - 1);
    return 0;
}

TEST(a_stack_through_libc_is_as_libgcc_sees_it)
{
    qsort((int[]){2, 1}, 2, sizeof(int), compare_with_libgcc);
}

RUN_TESTS(cmocka_unit_test(later_mappings_replace_earlier_ones),
          cmocka_unit_test(a_stack_through_libc_is_as_libgcc_sees_it))
