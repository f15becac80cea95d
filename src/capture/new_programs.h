/*
 * Prepares each Go or static program that a recorded process starts, while it is held before its
 * first instruction (inject/exec_catcher.h): it gets its hooks, and Go's heap sampling is switched
 * on. Workers read the binary meanwhile, so the recorder's loop goes on.
 */
#pragma once

#include "capture/go/go_source.h"
#include "capture/inject/exec_catcher.h"
#include "capture/inject/injector.h"

/* Set the first three, start the catcher, and zero the rest. */
struct new_programs {
    struct collector *collector;
    struct call_source *calls;
    struct go_source *go;
    struct exec_catcher catcher;
    VECTOR(struct injector *) held;
    struct map caught_ns;    /* by pid */
    struct map caught_files; /* by inode */
    int64_t finished_ns;
};

void new_programs_advance(struct new_programs *programs);
/* Gives notice of those that started unseen, and so run without hooks. */
void new_programs_keep_up(struct new_programs *programs);
/* Those that are held run as they are. */
void new_programs_finish(struct new_programs *programs);
void new_programs_deinit(struct new_programs *programs);
