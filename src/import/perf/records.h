/* Unpacks the records of a perf.data, and puts them in order of time. */
#pragma once

#include "base/file.h"
#include "import/perf/header.h"

struct perf_file_record {
    struct perf_event_header header;
    struct cursor body; /* aligned */
    const struct perf_file_event *event;
    int64_t time_ns; /* 0 for what perf made up about processes that were running already */
    pid_t pid;       /* that was running when it was written */
    pid_t tid;
};

typedef void perf_record_visitor(void *context, const struct perf_file_record *record);

/* Visits the kernel's records, or those up to a fault. perf's own go to the header. */
struct error *perf_records_visit(const struct input *input, struct perf_file_header *header,
                                 struct cursor records, perf_record_visitor *visit, void *context);
