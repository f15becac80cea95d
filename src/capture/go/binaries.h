/* The Go programs that processes run. Each one's layout is read once, on a worker. */
#pragma once

#include "capture/go/go_process.h"

struct go_binary {
    struct job job;
    struct go_binaries *owner;
    struct module *module;
    struct go_runtime_layout layout;
    bool is_ready;
    size_t users;
};

/* Set the collector and the features, and zero the rest. */
struct go_binaries {
    struct collector *collector;
    bool is_wanted[GO_FEATURES]; /* the user is told why any of these is refused */
    VECTOR(struct go_binary *) all;
    struct worker worker;
};

/* NULL if it has not been asked for. */
struct go_binary *go_binaries_find(const struct go_binaries *binaries, const struct module *module);
NEVER_NULL struct go_binary *go_binaries_get(struct go_binaries *binaries, struct module *module);
/* Of those that were read before it was known what is wanted. */
void go_binaries_explain_refusals(const struct go_binaries *binaries);
/* For a process whose memory may not be read. */
void go_binaries_explain_denial(const struct go_binaries *binaries, const struct go_binary *binary,
                                const char *cause);
void go_binaries_deinit(struct go_binaries *binaries);
