#include "unit.h"

#include "capture/inject/shadow_stacks.h"

#if defined(__x86_64__)
/* As arch_proc_pid_thread_features() in Linux writes them. */
#define STATUS(on, locked) \
    "Name:\tshstk\nx86_Thread_features:\t" on "\nx86_Thread_features_locked:\t" locked "\n"

TEST(status_tells_whether_they_are_on)
{
    assert_true(shadow_stacks_are_on(STATUS("shstk ", "")));
    assert_true(shadow_stacks_are_on(STATUS("shstk wrss ", "shstk wrss ")));
    assert_false(shadow_stacks_are_on(STATUS("", "shstk wrss ")));
    assert_false(shadow_stacks_are_on("Name:\tshstk\nState:\tS (sleeping)\n"));
    assert_false(shadow_stacks_are_on("\nx86_Thread_features:"));
}

TEST(a_tunable_asks_for_them_only_on_a_processor_that_has_them)
{
    const char *with = "processor\t: 0\nflags\t\t: fpu user_shstk avx\nbugs\t\t:\n";
    const char *without = "processor\t: 0\nflags\t\t: fpu avx\nbugs\t\t: user_shstk\n";
    assert_true(shadow_stacks_are_asked_for(with, "glibc.cpu.hwcaps=SHSTK"));
    assert_true(shadow_stacks_are_asked_for(with, "a=1:glibc.cpu.hwcaps=-AVX,SHSTK:b=2"));
    assert_false(shadow_stacks_are_asked_for(without, "glibc.cpu.hwcaps=SHSTK"));
    assert_false(shadow_stacks_are_asked_for(with, "glibc.cpu.hwcaps=-SHSTK"));
    assert_false(shadow_stacks_are_asked_for(with, "glibc.cpu.hwcaps=-AVX:other=SHSTK"));
    assert_false(shadow_stacks_are_asked_for(with, NULL));
}

RUN_TESTS(cmocka_unit_test(status_tells_whether_they_are_on),
          cmocka_unit_test(a_tunable_asks_for_them_only_on_a_processor_that_has_them))
#else
TEST(arms_are_told_by_smaps_and_by_a_tunable_of_their_own)
{
    assert_true(shadow_stacks_are_on("VmFlags: rd wr mr mw me ac ss \n"));
    assert_false(shadow_stacks_are_on("VmFlags: rd wr mr mw me gd ac \n"));
    assert_false(shadow_stacks_are_on("1000-2000 r--p 00000000 00:01 7 /VmFlags: ss \n"));
    const char *with = "processor\t: 0\nFeatures\t: fp paca gcs bti\n";
    assert_true(shadow_stacks_are_asked_for(with, "a=1:glibc.cpu.aarch64_gcs=0x2"));
    assert_false(shadow_stacks_are_asked_for(with, "glibc.cpu.aarch64_gcs=0:a=1"));
    assert_false(
        shadow_stacks_are_asked_for("processor\t: 0\nFeatures\t: fp\n", "glibc.cpu.aarch64_gcs=1"));
}

RUN_TESTS(cmocka_unit_test(arms_are_told_by_smaps_and_by_a_tunable_of_their_own))
#endif
