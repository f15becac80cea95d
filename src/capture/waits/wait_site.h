/*
 * Reads where a blocked thread is, and what it waits for, without stopping it.
 *
 * /proc gives its system call, stack pointer and program counter, and its stack does not change
 * while it sleeps. But it may wake at any moment. So what is read here is worth nothing until the
 * caller has seen that the thread did not run between the two times of the sighting.
 */
#pragma once

#include "capture/collect/collector.h"
#include "capture/waits/call_cause.h"
#include "capture/waits/kernel_stacks.h"
#include "capture/waits/socket_names.h"

struct wait_site {
    struct wait_cause cause;
    struct code_frame variable; /* the cause's, as a binary has it; no module if it is in none */
    code_frame_vector frames;   /* innermost first */
    code_frame_vector kernel_frames; /* below those; their module outlasts every site */
    enum truncation truncation;
    uint64_t stack_hash;
    struct goroutine_tags goroutine;
};

struct sighting {
    struct wait_site *site; /* NULL: there is no sighting */
    int64_t begin_ns;
    int64_t end_ns;
    struct schedstat counts; /* read last */
};

/* What is kept of a process to read its threads. Set the pid, and zero the rest. */
struct readable_process {
    pid_t pid;
    bool is_unknown_to_perf;
    bool knows_namespace;
    bool has_own_ids;
    /* For when perf events do not tell of its mappings. */
    struct address_space code;
    /*
     * The hashes of those that were unwound with `code` just read; or, with perf events, of those
     * that end in unknown code, to when each was first seen.
     */
    struct map checked_stacks;
};

/* Set the collector, and zero the rest. */
struct site_reader {
    struct collector *collector;
    struct socket_names sockets;
    struct thread_ids local_ids;
    struct kernel_stacks kernel_stacks;
    struct buffer stack;
    int64_t next_mappings_ns;
    pid_t denied_pid; /* the last that could not be read */
};

/* Set the probe's ids, and zero the rest. */
struct readable_thread {
    struct thread_probe probe;
    uint64_t stack_end; /* where its last whole stack ended, or 0 */
    uint64_t stack_size;
    uint64_t scheduler_naps[8]; /* hashes of places where it waited for Go's runtime itself */
    uint8_t naps_noted;
};

/* The sighting has a site if the result is PROBE_BLOCKED, or with no stack PROBE_DENIED. */
enum probe_result site_reader_read(struct site_reader *reader, struct readable_process *process,
                                   struct readable_thread *thread, struct sighting *sighting);
/* Reads the lock of a site again. The sighting has a site only if another thread holds it now. */
void site_reader_read_holder(struct site_reader *reader, struct readable_process *process,
                             struct readable_thread *thread, const struct wait_site *site,
                             struct sighting *sighting);
/* The likely cause, and its remedy. `is_descendant`: dwell started the process. */
NEVER_NULL const char *site_reader_explain_denial(bool is_descendant);
void site_reader_deinit(struct site_reader *reader);

/* NULL if it is not known. */
struct module *readable_process_executable(const struct readable_process *process,
                                           const struct collector *collector);
/* After an exec too. */
void readable_process_deinit(struct readable_process *process);

/* What still holds of a site whose thread woke while it was read. */
NEVER_NULL struct wait_site *wait_site_without_stack(const struct wait_site *site);
NEVER_NULL struct wait_site *wait_site_copy(const struct wait_site *site);
void wait_site_destroy(struct wait_site *site);
