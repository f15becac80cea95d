/*
 * Puts Python's frames among the native ones, each as a callee of the loop that runs it.
 *
 *   native                       read from Python            recorded
 *   deflate                                                  deflate
 *   zlib.compress                                            zlib.compress
 *                                squeeze                     squeeze
 *                                archive                     archive
 *   _PyEval_EvalFrameDefault  <- an address in its frame     _PyEval_EvalFrameDefault
 *
 * If the two do not fit each other, each loop gets FRAME_UNCONFIRMED instead. Reports hide the
 * interpreter's own frames: see profile/interpreter_frames.h.
 */
#pragma once

#include "capture/python/interpreters.h"
#include "unwind/unwinder.h"

struct weaving {
    struct module *python_frames;
    struct module *interpreter; /* the binary */
    const struct python_reading *reading;
    const struct snapshot *snapshot;
    const struct unwind_trail *trail; /* with its extents */
    enum truncation truncation;
};

enum woven {
    WOVE_NOTHING,
    WOVE_FRAMES,
    WOVE_MARKS, /* something is unconfirmed */
};

enum woven python_weave(const struct weaving *weaving, code_frame_vector *frames);
