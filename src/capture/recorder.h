/* One run of `dwell record`, from starting the program to collecting its status. */
#pragma once

#include "capture/attached_hooks.h"
#include "capture/collect/accounting.h"
#include "capture/events/event_source.h"
#include "capture/go/go_source.h"
#include "capture/inject/injector.h"
#include "capture/metrics/source.h"
#include "capture/new_programs.h"
#include "capture/output/outbox.h"
#include "capture/output/piece_keeper.h"
#include "capture/output/spooler.h"
#include "capture/perf/perf_source.h"
#include "capture/perf/task_watch.h"
#include "capture/processes/launch.h"
#include "capture/processes/targets.h"
#include "capture/ptrace/ptrace_source.h"
#include "capture/session/preload_source.h"
#include "capture/sources.h"
#include "capture/waits/wait_source.h"

enum sampler_choice {
    SAMPLER_AUTO,
    SAMPLER_PERF,
    SAMPLER_TIMER,
    SAMPLER_PTRACE
};

enum clock_choice {
    CLOCK_CHOICE_AUTO,
    CLOCK_CHOICE_MONOTONIC
};

enum order_choice {
    ORDER_CAUSAL,
    ORDER_TOTAL
};

enum full_choice {
    ON_FULL_DROP,
    ON_FULL_WAIT
};

struct record_options {
    const char *output;   /* the one file that has it all, or NULL */
    char *const *command; /* or NULL, to attach */
    struct targets targets;
    int64_t cpu_period_ns;        /* 0: off */
    int64_t ptrace_period_ns;     /* between the ptrace sampler's looks */
    int64_t wait_period_ns;       /* between looks at blocked threads; 0: off */
    uint64_t heap_period;         /* 0: off */
    int64_t metrics_period_ns;    /* 0: off */
    counted_event_vector counted; /* they need the perf sampler */
    int sampler;                  /* an enum sampler_choice */
    int64_t duration_ns;          /* 0: until the program ends */
    uint64_t event_ring_size;     /* 0: no events */
    int clock;                    /* an enum clock_choice */
    int order;                    /* an enum order_choice */
    int on_full;                  /* an enum full_choice */
    struct call_options calls;
    struct continuous_options continuous;
};

/* Whoever asks for so few samples wants to leave dwell on, and other defaults follow suit. */
static inline bool is_frugal(const struct record_options *options)
{
    return options->cpu_period_ns >= 10 * MILLISECOND;
}

struct recorder;

struct recorder_listener {
    void (*say)(const char *line);
    void (*progress)(const struct recorder *recorder); /* a few times a second; may be NULL */
    struct chunk_feed *feed;                           /* for live output, or NULL */
    /* These may be NULL. The first gets each chunk as it is written, by one thread at a time. */
    void (*on_chunk)(void *context, const struct chunk *chunk, struct text stored);
    void *context;
};

struct recorder {
    const struct record_options *options;
    const struct recorder_listener *listener;
    char *command_line;
    struct signals signals;
    struct launch launch;
    struct recording_writer writer;
    struct piece_keeper keeper;
    struct spooler spooler;
    struct outbox outbox;
    struct collector collector;
    struct accounting accounting;
    struct perf_source perf;
    struct task_watch tasks;
    struct ptrace_source ptrace;
    struct preload_source preload;
    struct event_source events;
    struct call_source calls;
    struct injector injector; /* for the command */
    struct attached_hooks hooks;
    struct new_programs new_programs;
    struct metric_source metrics;
    struct wait_source waits;
    struct go_source go;
    struct sources sources;

    bool hooks_command_at_exec;
    int64_t released_ns; /* when the command was let go */
    int exec_failure;    /* an error number */
    bool program_is_running;
    int program_status; /* as wait() gives it */
    bool everything_ended;
    bool awaits_joiners;    /* of a cgroup, even while it is empty */
    bool session_has_ended; /* the program writes no more */
    bool is_finished;       /* nothing more is read from the program */
    int64_t events_read_at_ns;
    int64_t cut_at_ns;
    uint64_t size_at_cut;
    int64_t heeds_slow_at_ns;
    int64_t stop_at_ns;
    int64_t duration_ns;
};

/* Starts or attaches to the program. On failure no file has been replaced. */
struct error *recorder_start(struct recorder *recorder, const struct record_options *options,
                             const struct recorder_listener *listener);
/* Records until all has ended, the time is up or the user stops it; then completes the file. */
struct error *recorder_run(struct recorder *recorder);
/*
 * After the recording, waits for output that may be stalled, passing signals on to a program that
 * still runs. With none running, a wait that drags on can be ended by Ctrl-C, which kills dwell.
 */
void recorder_await_output(struct recorder *recorder, bool (*is_written)(void *context),
                           void *context);
/* Waits for a program that we started and that outlives the recording, passing signals on. */
void recorder_await_program(struct recorder *recorder);
void recorder_deinit(struct recorder *recorder);
