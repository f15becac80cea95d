/* The sizes on which both the recorder and the runtime depend. */
#pragma once

enum {
    JUMP_SIZE = 4,
    SHORT_JUMP_SIZE = 0, /* any instruction has room for a whole jump */
};
