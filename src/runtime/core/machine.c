/* The parts of machine.h that are the same on every processor. */
#include "runtime/core/machine.h"

#include <errno.h>

#include "wire/system_call.h"

struct system_call_set machine_forbidden_calls;

long machine_system_call(long number, long a, long b, long c, long d, long e, long f)
{
    return system_call_set_has(&machine_forbidden_calls, number)
               ? -EPERM
               : machine_enter_kernel(number, a, b, c, d, e, f);
}

void machine_restore_signals(uint64_t mask)
{
    if (mask != MASK_UNCHANGED)
        machine_enter_kernel(SYS_rt_sigprocmask, SIG_SETMASK, (long)&mask, 0, sizeof mask, 0, 0);
}
