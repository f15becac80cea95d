/* Every thread and goroutine of a process as it is now, with no thread stopped. */
#pragma once

#include "base/error.h"
#include "base/string_table.h"
#include "capture/processes/process.h"

/* Its strings are the dump's. Those that it lacks are empty. */
struct dumped_thread {
    pid_t tid;          /* 0 for a goroutine that has no thread */
    uint64_t goroutine; /* or 0 */
    const char *creator;
    const char *name;
    const char *state; /* "running", or a kind of wait */
    const char *call;
    const char *on;
    const char *holder;
    pid_t holder_tid;
    bool is_deadlocked;
    uint32_t stack; /* the same for two that have the same frames */
    VECTOR(struct dumped_frame {
        const char *function;
        const char *file;
        uint32_t line;
    }) frames; /* leaf first */
};

struct thread_dump {
    VECTOR(struct dumped_thread) threads; /* by goroutine, and then by tid */
    struct warnings warnings;
    struct string_table strings;
};

/* Deinitialise it after a failure too. `modules` spares the next dump opening binaries again. */
struct error *thread_dump_take(struct thread_dump *dump, pid_t pid, struct module_cache *modules);
void thread_dump_deinit(struct thread_dump *dump);
