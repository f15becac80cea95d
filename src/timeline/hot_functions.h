/* The functions in which a request's own samples fell. */
#pragma once

#include "base/map.h"
#include "profile/profile.h"

enum {
    HOT_FUNCTION_COUNT = 5
};

struct hot_list {
    int64_t total;
    size_t count;
    struct hot_function {
        const char *name; /* the profile's */
        int64_t value;
    } items[HOT_FUNCTION_COUNT];
};

struct request_samples {
    struct profile profile;
    struct map by_request; /* to a u32_vector of samples */
};

struct error *request_samples_init(struct request_samples *samples, struct text recording);
/* By flat value of that sample type; empty if the recording has none. */
struct hot_list request_samples_hottest(const struct request_samples *samples, uint64_t request,
                                        const char *type);
void request_samples_deinit(struct request_samples *samples);
