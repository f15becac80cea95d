/* One of a recording's profiles, as back ends that store many of them want it. */
#pragma once

#include "base/buffer.h"
#include "profile/formats/parse.h"
#include "recording/chunk.h"

/* A profile is named as its stream of samples is, or by this. */
#define HEAP_PROFILE "heap"
/* Parts of the waits, as Go has them: those for other threads, and those for locks alone. */
#define BLOCK_PROFILE "block"
#define MUTEX_PROFILE "mutex"

/* The profiles that a recording has. Zeroed, it is empty. */
struct profile_names {
    size_t count;
    char names[MAX_SAMPLE_STREAMS + 1][SAMPLE_TYPE_SIZE];
};

void profile_names_add_chunk(struct profile_names *names, const struct chunk *chunk);
bool profile_names_has(const struct profile_names *names, const char *name);
/* Initialises the profile. Its names are still mangled. */
struct error *service_profile_read(struct profile *profile, struct text chunks, const char *name,
                                   struct time_window window);
/* Makes a block profile into a mutex profile. */
struct error *service_profile_keep_locks(struct profile *profile);
/* Demangles its names, and makes all its text valid UTF-8. */
void service_profile_make_readable(struct profile *profile);
/* Does that, and writes it as gzipped profile.proto. */
void service_profile_write(struct profile *profile, struct buffer *out);
