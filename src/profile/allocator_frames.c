#include "profile/allocator_frames.h"

#include "profile/frame_classes.h"

void profile_hide_allocator_frames(struct profile *profile, size_t first_heap_type,
                                   size_t heap_type_count)
{
    CLEANUP(frame_classes_deinit) struct frame_classes classes;
    frame_classes_init(&classes, profile);
    CLEANUP(map_deinit) struct map shortened = {0};
    vector_each (sample, &profile->samples) {
        bool is_heap = false;
        for (size_t type = first_heap_type; type < first_heap_type + heap_type_count; type++)
            is_heap |= sample_values(profile, sample)[type] != 0;
        /* What a library allocates for itself, with no user code above, is charged to it. */
        struct frame_position leaf;
        if (is_heap && (frame_classes_find(&classes, profile, sample, FRAME_OF_USER, &leaf) ||
                        frame_classes_find(&classes, profile, sample, FRAME_OF_LIBRARY, &leaf)))
            profile_cut_stack(profile, sample, leaf, &shortened);
    }
}
