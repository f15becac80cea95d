#include "export/service_profile.h"

#include "profile/formats/from_recording.h"
#include "profile/formats/proto.h"
#include "profile/merge.h"
#include "profile/names.h"
#include "profile/sample_types.h"
#include "profile/tags.h"
#include "recording/goroutines.h"
#include "recording/reader.h"
#include "recording/waits.h"

bool profile_names_has(const struct profile_names *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++)
        if (strcmp(names->names[i], name) == 0)
            return true;
    return false;
}

/* A recording with more is refused when it is read. */
static void add_name(struct profile_names *names, const char *name)
{
    if (names->count < COUNT_OF(names->names) && !profile_names_has(names, name))
        memcpy(names->names[names->count++], name, strlen(name) + 1);
}

void profile_names_add_chunk(struct profile_names *names, const struct chunk *chunk)
{
    /* In the order of a profile's types. */
    if (chunk_find_samples(chunk, CPU_STREAM_NAME))
        add_name(names, CPU_STREAM_NAME);
    if (chunk->heap.period)
        add_name(names, HEAP_PROFILE);
    vector_each (stream, &chunk->sampled)
        add_name(names, stream->type.name);
}

/* Back ends file a profile under its period's type, which would otherwise be the CPU's. */
static void take_period_from(struct profile *profile, struct text chunks, const char *name)
{
    CLEANUP(warnings_deinit) struct warnings unsaid = {0};
    CLEANUP(recording_reader_deinit) struct recording_reader reader;
    recording_reader_init(&reader, chunks, &unsaid);
    const char *stream_name = strcmp(name, WALL_SAMPLE_TYPE.name) == 0 ? CPU_STREAM_NAME : name;
    const struct chunk_samples *stream = NULL;
    while (!stream && recording_reader_next(&reader))
        stream = chunk_find_samples(&reader.chunk, stream_name);
    if (stream)
        profile_set_period(profile, name, stream->type.unit, stream->period);
}

static struct error *read_stream(struct profile *profile, struct text chunks, const char *name,
                                 struct time_window window)
{
    static const char *const heap_types[] = {"alloc_objects", "alloc_space", "inuse_objects",
                                             "inuse_space", NULL};
    const char *const stream_types[] = {"samples", name, NULL};
    bool is_heap = strcmp(name, HEAP_PROFILE) == 0;
    bool is_counted = strcmp(name, CPU_STREAM_NAME) == 0;
    /* Notices are among the comments, and the rest is about the chunks that are not given. */
    CLEANUP(warnings_deinit) struct warnings unsaid = {0};
    profile_init(profile);
    TRY(profile_from_recording(
        profile, chunks,
        &(struct parse_options){.window = window, .shown_type = is_heap ? *heap_types : name},
        &unsaid));
    TRY(profile_keep_types(profile, is_heap ? heap_types : stream_types + !is_counted));
    if (!is_heap && !is_counted)
        take_period_from(profile, chunks, name);
    /*
     * Ids of requests and threads, and sizes, would make a back end's index grow without end. A tag
     * that is named as its stream has the few kinds of that stream's samples.
     */
    AUTO_FREE char *kept = format_string("^(process|thread|span|" TAG_WAIT "|" TAG_IDLE
                                         "|" TAG_STATE "|" TAG_CREATED_BY "|%s)$",
                                         name);
    TRY(profile_filter_tags(profile, is_heap ? "^allocator$" : kept, true, &unsaid));
    return profile_merge_equal_samples(profile);
}

static struct error *keep_waits(struct profile *profile, const char *kinds)
{
    CLEANUP(warnings_deinit) struct warnings unsaid = {0};
    AUTO_FREE char *condition = format_string(TAG_WAIT "=^(%s)$", kinds);
    return profile_filter_by_tag(profile, condition, true, &unsaid);
}

struct error *service_profile_keep_locks(struct profile *profile)
{
    return keep_waits(profile, "lock");
}

struct error *service_profile_read(struct profile *profile, struct text chunks, const char *name,
                                   struct time_window window)
{
    if (strcmp(name, BLOCK_PROFILE) != 0)
        return read_stream(profile, chunks, name, window);
    TRY(read_stream(profile, chunks, WAIT_STREAM_NAME, window));
    /* Go's has a count of contentions too, which samples cannot give. */
    profile->default_sample_type = profile->sample_types.items->type =
        profile_intern(profile, "delay");
    profile_set_period(profile, "contentions", "count", 1);
    return keep_waits(profile, "channel|condition|lock");
}

void service_profile_make_readable(struct profile *profile)
{
    profile_demangle(profile, DEMANGLE_SHORT, false);
    profile_escape_strings(profile, false);
}

void service_profile_write(struct profile *profile, struct buffer *out)
{
    service_profile_make_readable(profile);
    proto_write_gzipped(profile, out);
}
