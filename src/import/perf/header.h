/*
 * What a perf.data says about its records: see perf.data-file-format.txt in Linux's source. A file
 * has it in a header and in sections after the records. A pipe has it in records of perf's own.
 */
#pragma once

#include "base/error.h"
#include "base/string_table.h"
#include "capture/perf/perf_sample.h"

/* perf's own records, which follow the kernel's. */
enum {
    PERF_OWN_ATTRIBUTES = 64,
    PERF_OWN_TRACING_DATA = 66,
    PERF_OWN_BUILD_ID = 67,
    PERF_OWN_FINISHED_ROUND = 68,
    PERF_OWN_AUXTRACE = 71,
    PERF_OWN_EVENT_UPDATE = 78,
    PERF_OWN_FEATURE = 80,
    PERF_OWN_COMPRESSED = 81,
    PERF_OWN_COMPRESSED_2 = 83,
};

enum {
    PERF_MAX_EVENTS = 4096
};

struct perf_file_event {
    struct perf_event_attr attributes;
    struct perf_layout layout;
    string_id name; /* or 0 */
};

/* Zeroed, it is empty. */
struct perf_file_header {
    VECTOR(struct perf_file_event) events;
    struct map events_by_id; /* to an index */
    struct string_table strings;
    struct map build_ids; /* a path to a build id, both as strings */
    string_id machine;    /* as `uname -m` has it, or 0 */
    int64_t length_ns;    /* from the first sample to the last, or 0 */
    bool is_unfinished;   /* perf did not get to write where its records end */
    bool is_cut;
};

/* Also gives the records. */
struct error *perf_file_header_read(struct perf_file_header *header, struct text file,
                                    struct cursor *records);
/* For one of perf's own records. */
void perf_file_header_add_record(struct perf_file_header *header, struct perf_event_header record,
                                 struct cursor body);
/* The event that a record is of, and the record's ids. NULL if there is no such event. */
const struct perf_file_event *perf_file_header_identify(const struct perf_file_header *header,
                                                        uint32_t type, struct cursor body,
                                                        struct perf_sample *ids);
/* Empty if it is not known. */
NEVER_NULL const char *perf_file_header_build_id(struct perf_file_header *header, const char *path);
void perf_file_header_deinit(struct perf_file_header *header);
