/*
 * The names of one process's generated code, as a module.
 *
 * The drain thread reads a little of the process's map at a time. When it has read all, a frame is
 * *pinned* to the function that was at its address at the sample's time. Otherwise, and always in
 * Java, the frame keeps its address and the *period* of its batch. It is looked up when its chunk
 * is named, and gets a name if one function was there for all of that period.
 */
#pragma once

#include "capture/jit/growing_file.h"
#include "capture/jit/jitdump.h"
#include "capture/jit/jvm_follower.h"
#include "unwind/jit_rule.h"

enum jit_runtime {
    OTHER_RUNTIME,
    RUNTIME_V8,
    RUNTIME_JVM,
};

/* The module's `names`. */
struct jit_code {
    pid_t pid;
    pid_t inner_pid;
    enum jit_runtime runtime;
    char *program;
    int temporary_folder;
    pthread_mutex_t periods_lock;
    VECTOR(struct time_bracket) periods; /* a ring */
    uint64_t period_count;
    uint64_t period_batch;

    pthread_mutex_t lock; /* of all below */
    struct code_history history;
    struct growing_file file; /* its descriptor is -1 until there is one */
    bool is_dump;
    struct jitdump dump;
    bool has_foreign_file;
    int64_t polled_ns;
    int64_t read_ns; /* when all of the file had last been read; 0 if never */
    struct jvm_follower jvm;
};

/* The caller has the one reference. */
NEVER_NULL struct module *jit_code_create(pid_t pid, enum jit_runtime runtime, const char *program);
/* Looks for a jitdump, and then for a perf map. True if it has either, or has refused one. */
bool jit_code_find_file(struct jit_code *code, const struct address_space *space);
/* Reads a little more of the file, unless another thread is at it. */
void jit_code_poll(struct jit_code *code);
/* `registered` is left as it is unless the function came with an unwind table. */
struct code_frame jit_code_frame(struct module *module, uint64_t address, int64_t time_ns,
                                 uint64_t batch_number, struct jit_rule *registered);
