/* The ptrace sampler's work on one process: see ptrace_source.h. */
#pragma once

#include "capture/collect/collector.h"
#include "capture/inject/library.h"
#include "capture/ptrace/runners.h"
#include "capture/ptrace/thread_copy.h"

/* What the processes share. */
struct ptrace_sampling {
    struct collector *collector;
    struct injected_library library; /* for its finisher */
    bool leaves_to_timer;            /* the processes that have the preloaded library */
    int64_t interval_ns;             /* between looks, on average */
    int64_t woke_ns;                 /* when the recorder took a processor for this round */
    int64_t next_mappings_ns;
};

/* Set the pid in `runners`, and zero the rest. */
struct sampled_process {
    struct runners runners;
    struct tracee tracee; /* open while the process runs the program that was examined */
    ino_t program;
    bool is_passed_over; /* until it runs another program */
    bool has_new_mappings;
    int64_t looked_ns; /* when the recorder woke for the last look */
    VECTOR(struct thread_copy) copies;
};

/* Tells the threads that are running to stop. */
void sampled_process_look(struct sampled_process *process, struct ptrace_sampling *sampling);
/* Copies those that have stopped, and lets them go on. True if others have yet to stop. */
bool sampled_process_collect(struct sampled_process *process, struct ptrace_sampling *sampling);
/* Gives the collector the copies that were taken up to then. */
void sampled_process_deliver(struct sampled_process *process, struct ptrace_sampling *sampling,
                             int64_t horizon_ns);
void sampled_process_keep_up(struct sampled_process *process, struct ptrace_sampling *sampling,
                             bool is_last);
void sampled_process_deinit(struct sampled_process *process);
