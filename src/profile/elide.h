/* Hides the frames that a profile asks to hide, but never the user's code below a runtime. */
#pragma once

#include "base/map.h"
#include "profile/profile.h"

/* A frame of a stack, counted from the leaf, and an inlined function within it. */
struct frame_position {
    uint32_t frame;
    uint32_t line;
};

/* Removes all that is below `leaf`. `shortened` remembers the locations that this had to make. */
void profile_cut_stack(struct profile *profile, struct sample *sample, struct frame_position leaf,
                       struct map *shortened);
/* Applies drop_frames and keep_frames, and clears them. A bad pattern hides nothing and warns. */
void profile_elide(struct profile *profile, struct warnings *warnings);
