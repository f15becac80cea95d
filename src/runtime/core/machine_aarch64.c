/* What libdwell needs of machine.h. */
#include "runtime/core/machine.h"

#include <errno.h>

struct system_call_set machine_forbidden_calls;

static inline long enter_kernel(long number, long a, long b, long c, long d, long e, long f)
{
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d;
    register long x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc #0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

long machine_system_call(long number, long a, long b, long c, long d, long e, long f)
{
    return system_call_set_has(&machine_forbidden_calls, number)
               ? -EPERM
               : enter_kernel(number, a, b, c, d, e, f);
}

void machine_restore_signals(uint64_t mask)
{
    if (mask != MASK_UNCHANGED)
        enter_kernel(SYS_rt_sigprocmask, SIG_SETMASK, (long)&mask, 0, sizeof mask, 0, 0);
}

void machine_copy(void *destination, const void *source, size_t size)
{
    /* Or the compiler would make the loop a call of memcpy. */
    volatile char *to = destination;
    for (const char *from = source; size; size--)
        *to++ = *from++;
}
