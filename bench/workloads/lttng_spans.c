/* Empty spans, each two LTTng-UST tracepoints. */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "lttng_tracepoints.h"
#include "span_loop.h"

static void make_spans(long count)
{
    for (long i = 0; i < count; i++) {
        lttng_ust_tracepoint(span, begin);
        __asm__ volatile("" ::: "memory");
        lttng_ust_tracepoint(span, end);
    }
}

int main(int argc, char **argv)
{
    if (!lttng_ust_tracepoint_enabled(span, begin) || !lttng_ust_tracepoint_enabled(span, end)) {
        fputs("no LTTng session is recording this process\n", stderr);
        return 1;
    }
    return time_spans(argc, argv);
}
