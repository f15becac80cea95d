/* What reading a recording gathers, from which a profile is then made. */
#pragma once

#include "profile/formats/recording_census.h"
#include "profile/formats/recording_heap.h"
#include "profile/formats/sample_log.h"
#include "profile/program_name.h"
#include "recording/notices.h"

struct stream_sum {
    struct type_group group;
    int64_t period; /* 0 until a chunk has the stream */
};

struct conversion {
    struct profile *profile;
    const struct parse_options *options;
    struct time_window window;
    struct warnings *warnings;
    struct recording_stacks stacks;
    struct heap_replay heap;
    struct census_replay census;
    struct program_name program;
    struct notice_set notices;
    /* The first is the CPU's. */
    struct stream_sum streams[MAX_SAMPLE_STREAMS];
    size_t stream_count;
    int64_t end_ns;
    struct map commands_read; /* a set of the recordings whose command line is known */
    bool overflowed;

    /* The rest is for a conversion that is kept, to give any range without the file. */
    bool is_kept;
    struct profile tables; /* all that the tallies refer to, with no samples */
    struct warnings reader_warnings;
    struct sample_log samples;
    VECTOR(struct chunk_info) periods; /* of the chunks of samples */
};

static inline const struct sample_type *type_of(const struct stream_sum *sum)
{
    return &sum->group.types[sum->group.type_count - 1 - sum->group.counts_samples];
}

/* A comment that starts with '#' stays out of a report's heading. */
void add_quiet_comment(struct profile *profile, const char *topic, const char *text);
/* Gives the profile its sample types, samples and comments. */
struct error *conversion_finish(struct conversion *conversion);
