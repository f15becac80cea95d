/* Holds back the timer's signal, as a thread does whose bursts keep missing the kernel's tick. */
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "burn.h"

static void mask_every_signal(int how)
{
    uint64_t all = UINT64_MAX;
    CHECK(syscall(SYS_rt_sigprocmask, how, &all, NULL, sizeof all) == 0);
}

KEPT static void held_back(void)
{
    mask_every_signal(SIG_BLOCK);
    BURN(600);
    usleep(400000);
    mask_every_signal(SIG_UNBLOCK);
    NO_TAIL_CALL();
}

KEPT static void afterwards(void)
{
    BURN(300);
}

int main(void)
{
    held_back();
    afterwards();
    printf("%ld\n", clock_ms(CLOCK_PROCESS_CPUTIME_ID));
}
