/* Holds a million blocks, frees them, and prints how much its anonymous memory grew, in KiB. */
#include <malloc.h>

#include "burn.h"

static long anonymous_kib(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    long kib = -1;
    for (char line[256]; status && fgets(line, sizeof line, status);)
        sscanf(line, "RssAnon: %ld", &kib);
    CHECK(status && fclose(status) == 0);
    return kib;
}

int main(void)
{
    long before = anonymous_kib();
    void **list = NULL;
    for (int i = 0; i < 1000000; i++) {
        void **link = malloc(sizeof *link);
        *link = list;
        list = link;
    }
    for (void **next; list; list = next) {
        next = *list;
        free(list);
    }
    malloc_trim(0);
    printf("%ld\n", anonymous_kib() - before);
    return 0;
}
