/* Gives a stack the frames that Go's own profiler shows, so that the two can be compared. */
#pragma once

#include "unwind/unwinder.h"

bool go_frame_is_elided(struct code_frame frame, bool is_root);
/* Removes the frames that it leaves out. A truncated stack keeps its last, where it may go on. */
void go_frames_elide(code_frame_vector *frames, enum truncation truncation);
