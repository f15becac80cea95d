/* Turns Arm's guarded control stack on, as glibc can from 2.41, and works until its input ends. */
#include <dwell.h>
#include <poll.h>
#include <sys/syscall.h>

#include "burn.h"

enum {
    SET_SHADOW_STACK_STATUS = 75
};

DISTINCT static void work(void)
{
    DWELL_SCOPE("work");
    BURN(5);
}

int main(void)
{
    /* No function that was entered before this may return, so libc cannot make the call. */
    register long number __asm__("x8") = SYS_prctl;
    register long result __asm__("x0") = SET_SHADOW_STACK_STATUS;
    __asm__ volatile("mov x1, #1; mov x2, #0; mov x3, #0; mov x4, #0; svc #0"
                     : "+r"(result)
                     : "r"(number)
                     : "x1", "x2", "x3", "x4", "memory");
    CHECK(result == 0);
    CHECK(puts("guarded") >= 0 && fflush(stdout) == 0);
    while (poll(&(struct pollfd){.events = POLLIN}, 1, 1) == 0)
        work();
    exit(0);
}
