/* Empty spans, each a DWELL_SCOPE. */
#include <dwell.h>

#include "span_loop.h"

static void make_spans(long count)
{
    for (long i = 0; i < count; i++) {
        DWELL_SCOPE("span");
        __asm__ volatile("" ::: "memory");
    }
}

int main(int argc, char **argv)
{
    return time_spans(argc, argv);
}
