/* A program's seccomp filter, which dwell reads before the kernel has checked it. */
#include <linux/audit.h>
#include <linux/seccomp.h>

#include "fuzz.h"
#include "runtime/core/seccomp_filter.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct sock_fprog filter = {.len = (uint16_t)(size / sizeof *filter.filter)};
    AUTO_FREE struct sock_filter *steps = must_calloc(filter.len, sizeof *steps);
    bool can_allow = false;
    for (size_t i = 0; i < filter.len; i++) {
        memcpy(steps + i, data + i * sizeof *steps, sizeof *steps);
        uint32_t action = steps[i].k & SECCOMP_RET_ACTION_FULL;
        can_allow |= action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
    }
    filter.filter = steps;
    for (uint32_t number = 0; number < 4; number++)
        REQUIRE(!seccomp_filter_allows(&filter, AUDIT_ARCH_X86_64, number) || can_allow);
    return 0;
}
