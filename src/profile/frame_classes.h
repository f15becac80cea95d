/* Tells the user's own code from the standard libraries', by binary, source file and name. */
#pragma once

#include "profile/elide.h"

/* In order of how readily a frame is passed over. */
enum frame_class {
    FRAME_OF_USER,
    FRAME_OF_LIBRARY,
    FRAME_OF_ALLOCATOR
};

/* Good until the profile gets more mappings or functions. */
struct frame_classes {
    uint8_t *of_mappings;
    uint8_t *of_functions;
};

void frame_classes_init(struct frame_classes *classes, const struct profile *profile);
/* The functions through which a program waits count as a library's too. */
void frame_classes_init_for_waits(struct frame_classes *classes, const struct profile *profile);
/* Finds the innermost frame whose class is at most `wanted`. */
bool frame_classes_find(const struct frame_classes *classes, const struct profile *profile,
                        const struct sample *sample, enum frame_class wanted,
                        struct frame_position *position);
void frame_classes_deinit(struct frame_classes *classes);
