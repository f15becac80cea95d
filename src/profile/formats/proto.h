/* profile.proto, pprof's format. */
#pragma once

#include "base/buffer.h"
#include "profile/profile.h"

struct proto_outline {
    bool is_proto;        /* it starts as a profile does, though it may be damaged */
    bool is_whole;        /* it ends as one does too */
    bool is_concatenated; /* several profiles, end to end */
};

struct proto_outline proto_outline(struct text bytes);
/* Where the first of several profiles ends. `hint` is where a gzip member did, or 0. */
size_t proto_first_length(struct text bytes, size_t hint);
struct error *proto_read(struct profile *profile, struct text bytes);
void proto_write(const struct profile *profile, struct buffer *out);
void proto_write_gzipped(const struct profile *profile, struct buffer *out);
