#include "capture/names/marker_frames.h"

#include "capture/names/frame_kind.h"
#include "recording/chunk.h"

static void name_marker(struct code_frame frame, source_frame_vector *lines,
                        struct warnings *warnings)
{
    static const char *const names[] = {
        [MARKER_UNKNOWN] = FRAME_UNKNOWN,       [MARKER_TRUNCATED] = FRAME_TRUNCATED,
        [MARKER_KERNEL] = FRAME_KERNEL,         [MARKER_LOST] = FRAME_LOST,
        [MARKER_UNSAMPLED] = FRAME_UNSAMPLED,   [MARKER_RUNQUEUE] = FRAME_RUNQUEUE,
        [MARKER_UNREADABLE] = FRAME_UNREADABLE,
    };
    (void)warnings;
    vector_push(lines, {.symbol = names[frame.address % (1 << MARKER_BITS)], .file = ""});
}

const struct frame_kind marker_frames = {.name = name_marker};
