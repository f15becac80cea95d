/* Sums traced calls by the calls that they were in, as a profile of wall time. */
#pragma once

#include "profile/profile.h"
#include "recording/trace.h"

/* Zeroed, it is empty. */
struct call_profile {
    struct string_table names;
    VECTOR(struct call_path {
        uint32_t caller; /* one more than an index, or 0 */
        string_id name;
        int64_t self_ns;
        int64_t count;
    }) paths;
    struct map path_ids; /* by caller and name */
    struct map open;     /* by thread and depth: the id of a path */
};

void call_profile_open(struct call_profile *calls, const struct trace_call *call);
void call_profile_close(struct call_profile *calls, const struct trace_call *call);
/* Initialises the profile, also on failure. */
struct error *call_profile_convert(const struct call_profile *calls, struct profile *profile);
void call_profile_deinit(struct call_profile *calls);
