/* Writers of other tools' formats. */
#pragma once

#include "recording/trace.h"

struct export_job {
    const char *name; /* of the recording, for a title */
    const struct input *input;
    const struct trace_findings *findings; /* from an earlier reading */
    struct output *output;
};

/* The Trace Event Format, which Perfetto and chrome://tracing read. */
struct error *export_chrome(const struct export_job *job);
struct error *export_speedscope(const struct export_job *job);

/* Viewers take no negative times, which a program's own clock can give. */
static inline int64_t export_time(const struct export_job *job, int64_t time_ns)
{
    return time_ns - LESSER(job->findings->first_ns, 0);
}
