#include "unit.h"

#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "runtime/figures/proc_stat.h"

#define NUMBERS \
    "4 5 6 7 -1 9 10 11 12 13 14 15 16 17 -20 -20 20 21 22 23 24 18446744073709551615 26 27"

TEST(fields_have_the_numbers_of_the_manual)
{
    struct proc_stat status;
    assert_true(proc_stat_parse("1 (kworker/u4:0-events_unbound) D " NUMBERS " 28 29\n", &status));
    assert_string_equal(status.name, "kworker/u4:0-ev");
    assert_int_equal(status.state, 'D');
    assert_int_equal(status.fields[STAT_PARENT], 4);
    assert_int_equal(status.fields[STAT_THREADS], 20);
    assert_int_equal(status.fields[STAT_START_STACK], 28);
}

TEST(a_name_cannot_pose_as_other_fields)
{
    static const char name[] = "(a) Z 1\n) T 2";
    struct proc_stat status;
    assert_int_equal(prctl(PR_SET_NAME, name), 0);
    assert_true(proc_stat_read("/proc/thread-self/stat", &status)); /* qemu-user fakes "self" */
    assert_string_equal(status.name, name);
    assert_int_equal(status.state, 'R');
    assert_int_equal(status.fields[STAT_PARENT], getppid());
}

TEST(a_short_text_is_refused)
{
    static const char *const texts[] = {"", "1 (a", ") (", "1 (a)", "1 (a) ", ("1 (a) S " NUMBERS)};
    struct proc_stat status;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_false(proc_stat_parse(texts[i], &status));
    assert_false(proc_stat_read("/proc/0/stat", &status));
}

RUN_TESTS(cmocka_unit_test(fields_have_the_numbers_of_the_manual),
          cmocka_unit_test(a_name_cannot_pose_as_other_fields),
          cmocka_unit_test(a_short_text_is_refused))
