/* Writes random bytes over its ring of events, or all that it shares, and goes on marking. */
#include <dwell.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "burn.h"

static void scribble(bool spares_header, uint64_t *state)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    for (char line[512]; fgets(line, sizeof line, maps);) {
        unsigned long start;
        unsigned long end;
        unsigned long offset;
        if (!strstr(line, "memfd:dwell") ||
            sscanf(line, "%lx-%lx %*s %lx", &start, &end, &offset) != 3 ||
            (spares_header && !offset))
            continue;
        /* With the first words gone, the program would simply be no longer recorded. */
        for (uint64_t *word = (uint64_t *)start + (offset ? 0 : 1); word < (uint64_t *)end; word++)
            *word = *state = *state * 6364136223846793005U + 1442695040888963407U;
    }
    fclose(maps);
}

int main(int count, char **arguments)
{
    CHECK(count == 2);
    uint64_t state = 1;
    if (strcmp(arguments[1], "unseen") == 0) {
        /* The table loses the ring before the recorder has found it there. */
        kill(getppid(), SIGSTOP);
        usleep(20000);
        dwell_instant("first");
        scribble(false, &state);
        kill(getppid(), SIGCONT);
    }
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 20000; i++) {
            DWELL_SCOPE("work");
        }
        scribble(strcmp(arguments[1], "ring") == 0, &state);
    }
    for (int i = 0; i < 20000; i++)
        dwell_instant("afterwards");
    return 0;
}
