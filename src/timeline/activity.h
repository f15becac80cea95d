/* What each thread of a recording was doing when: its waits and its CPU samples, in order of time.
 */
#pragma once

#include "base/buffer.h"
#include "profile/formats/parse_options.h"
#include "profile/frame_classes.h"
#include "recording/waits.h"

/* What a sample of the profile says. The strings are the profile's, and 0 where it has none. */
struct doing {
    bool is_wait;
    bool is_idle;
    bool is_deadlocked;
    bool has_stack;
    enum wait_kind kind;
    string_id on;
    string_id function; /* the innermost of the user's own, or else the innermost */
    string_id holder;
    uint32_t holder_tid;
    uint32_t pid;
    uint32_t tid;
    string_id thread;
    uint64_t goroutine; /* or 0 */
};

/* Can be walked with vector_each. Each begins no earlier than the one before it ends. */
struct moment_list {
    struct moment *items;
    size_t count;
};

/* The object of the time in which no thread had a request, as when it stood in a queue. */
#define ON_NO_THREAD "[no thread]"

struct activity {
    struct profile profile;
    bool has_waits;
    struct moments moments;
    VECTOR(struct doing) doings; /* beside the profile's samples */
    struct frame_classes classes;
    /* Objects for time that no wait stands for. */
    string_id on_unsampled;
    string_id on_no_thread;
    struct map lists; /* a pair of a tid and `is_wait`, to a pair of a first moment and a count */
    /* Likewise, for copies of the moments that have a goroutine. */
    moment_vector goroutine_moments;
    struct map goroutine_lists;
};

/* Deinitialise it after a failure too. */
struct error *activity_init(struct activity *activity, struct text recording,
                            struct warnings *warnings);
void activity_deinit(struct activity *activity);

static inline const struct doing *activity_doing(const struct activity *activity,
                                                 const struct moment *moment)
{
    return &activity->doings.items[moment->sample];
}

/* The thread's waits or CPU samples that reach into the interval. Sums with no time are in none. */
struct moment_list activity_during(const struct activity *activity, uint32_t tid, bool of_waits,
                                   struct interval interval);
struct moment_list activity_of_goroutine(const struct activity *activity, uint32_t pid,
                                         uint64_t goroutine, bool of_waits,
                                         struct interval interval);
#define ALL_TIME ((struct interval){INT64_MIN, INT64_MAX})
/* The threads that have any such waits, in order. */
void activity_list_waiters(const struct activity *activity, u32_vector *tids);
typedef VECTOR(struct moment_list) moment_list_vector;
/* Each goroutine's waits, if they were traced. Polled ones have too many gaps to be drawn. */
void activity_list_traced_waits(const struct activity *activity, moment_list_vector *lists);
/* Whether short waits of that time may be missing. */
bool activity_was_polled(const struct activity *activity, struct interval interval);

/* "lock orders_lock", "runqueue" or "[unsampled]". */
void activity_add_title(const struct activity *activity, const struct doing *doing,
                        struct buffer *out);
/* "running", or the kind of the wait. */
NEVER_NULL const char *doing_state(const struct doing *doing);
/* The inner end of the sample's stack, in a few words: "compact > flush > fsync". */
void activity_add_path(const struct activity *activity, uint32_t sample, struct buffer *out);
/* All of it, leaf first. */
void activity_list_frames(const struct activity *activity, uint32_t sample, u32_vector *names);

typedef VECTOR(struct deed {
    uint32_t sample; /* one of those that have this state, object and path */
    int64_t ns;
}) deed_vector;

/* What the thread did in the intervals, most first. Time that several cover counts as often. */
void activity_sum_deeds(const struct activity *activity, uint32_t tid,
                        const interval_vector *intervals, deed_vector *deeds);
