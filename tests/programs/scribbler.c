/* Overwrites the rings that it shares with its recorder, and then works on. */
#include <string.h>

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

int main(void)
{
    for (int i = 0; i < 100; i++) {
        BURN(4);
        scribble();
    }
    return 0;
}
