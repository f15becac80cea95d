/* profile.proto, pprof's format. */
#pragma once

#include "base/buffer.h"
#include "profile/profile.h"

/* Appends the message, not compressed. */
void proto_write(const struct profile *profile, struct buffer *out);
