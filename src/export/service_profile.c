#include "export/service_profile.h"

#include "profile/formats/from_recording.h"
#include "profile/formats/proto.h"
#include "profile/names.h"
#include "profile/sample_types.h"
#include "profile/tags.h"

struct error *service_profile_read(struct profile *profile, struct text chunks,
                                   enum profile_kind kind, struct time_window window)
{
    static const char *const types[][5] = {
        [PROFILE_OF_CPU] = {"samples", "cpu"},
        [PROFILE_OF_HEAP] = {"alloc_objects", "alloc_space", "inuse_objects", "inuse_space"}};
    /* Notices are among the comments, and the rest is about the chunks that are not given. */
    CLEANUP(warnings_deinit) struct warnings unsaid = {0};
    profile_init(profile);
    TRY(profile_from_recording(profile, chunks, &(struct parse_options){window}, &unsaid));
    TRY(profile_keep_types(profile, types[kind]));
    /* Ids of requests and threads, and sizes, would make a back end's index grow without end. */
    return profile_filter_tags(
        profile, kind == PROFILE_OF_CPU ? "^(process|thread|span)$" : "^allocator$", true, &unsaid);
}

void service_profile_write(struct profile *profile, struct buffer *out)
{
    profile_demangle(profile, DEMANGLE_SHORT, false);
    profile_escape_strings(profile, false);
    proto_write_gzipped(profile, out);
}
