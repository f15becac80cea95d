/* What the command line can ask of the reader of any format. */
#pragma once

#include "profile/late_names.h"

/* The part of a recording to use, in nanoseconds from its start. */
struct time_window {
    int64_t from_ns;
    int64_t to_ns; /* 0: the end */
};

static inline bool time_window_is_set(struct time_window window)
{
    return window.from_ns || window.to_ns;
}

/* For a window whose end has been filled in. An event may be stamped just before the start. */
static inline bool time_window_holds(struct time_window window, int64_t time_ns)
{
    return (time_ns >= window.from_ns || !window.from_ns) && time_ns < window.to_ns;
}

/* The moment at which memory in use is taken. */
struct heap_moment {
    enum {
        AT_WINDOW_END,
        AT_TIME,
        AT_PEAK
    } kind;
    int64_t time_ns;
};

/* When a sample of CPU time or a wait was, which a profile does not keep. */
struct moment {
    int64_t begin_ns;
    int64_t end_ns;
    int64_t weight_ns;
    uint32_t sample; /* of the profile */
    bool is_wait;
};

struct interval {
    int64_t begin_ns;
    int64_t end_ns;
};

typedef VECTOR(struct interval) interval_vector;

typedef VECTOR(struct moment) moment_vector;

struct moments {
    moment_vector all;
    interval_vector polled; /* in which short waits left no trace */
    bool are_traced;        /* goroutines' waits are all there, and exact */
    bool has_own_clock;     /* the times of the events cannot be set beside these */
};

struct parse_options {
    struct time_window window;
    struct heap_moment in_use_at;
    bool keep_runtime; /* hide no frames */
    /* The one sample type that a report will show, as -sample_index names it; NULL for all. */
    const char *shown_type;
    struct late_name_options late_names;
    /* If not NULL, a recording fills it. Its samples then all have the same request, or none. */
    struct moments *moments;
    /*
     * If not NULL, reading all of a recording leaves here what gives any range of it later, without
     * the file. It must outlive those profiles.
     */
    struct conversion **kept;
};
