/* Overwrites the rings that it shares with its recorder, and then works on. */
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "burn.h"

static void scribble(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    for (char line[512]; fgets(line, sizeof line, maps);) {
        unsigned long start;
        unsigned long end;
        unsigned long offset;
        if (strstr(line, "memfd:dwell") &&
            sscanf(line, "%lx-%lx %*s %lx", &start, &end, &offset) == 3 && offset)
            memset((void *)start, 0xa5, end - start);
    }
    fclose(maps);
}

/* A sample may move to a new ring, and unmap the one that is being written over. */
static void mask_signals(int how)
{
    uint64_t all = UINT64_MAX;
    CHECK(syscall(SYS_rt_sigprocmask, how, &all, NULL, sizeof all) == 0);
}

int main(void)
{
    for (int i = 0; i < 100; i++) {
        BURN(4);
        mask_signals(SIG_BLOCK);
        scribble();
        mask_signals(SIG_UNBLOCK);
    }
    return 0;
}
