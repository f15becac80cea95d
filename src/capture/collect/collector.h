/* Where every source delivers: it unwinds samples into the current batch, and keeps the totals. */
#pragma once

#include "base/clock.h"
#include "capture/collect/late_stacks.h"
#include "capture/collect/runtimes.h"
#include "capture/collect/span_labels.h"
#include "capture/collect/worker.h"
#include "capture/processes/family.h"
#include "capture/processes/proc_files.h"
#include "recording/notices.h"

#define DAMAGE_NOTICE \
    "the program wrote over the memory that it shares with dwell, and some records were dropped"

/* Is told of each sample, to label it later. While there is one, the batch is not handed over. */
struct label_listener {
    void (*await_label)(void *context, pid_t pid, pid_t tid, struct unlabelled_sample sample);
    void *context;
    int64_t horizon_ns; /* this round labels up to then, and no later one can label before it */
};

/* Is told just before a batch is handed over, while its samples can still be changed. */
struct batch_listener {
    void (*on_closing)(void *context);
    void *context;
};

/* Knows which threads have been asleep, so that others need not ask /proc about each. */
struct sleep_witness {
    /* Those of the process that may have run since then. False if it cannot tell. */
    bool (*list_awake)(void *context, pid_t pid, int64_t since_ns, u32_vector *tids);
    /* That no thread of any process has, as far as it has heard. */
    bool (*all_slept)(void *context, int64_t since_ns);
    void *context;
};

static inline bool sleep_witness_saw_all_asleep(struct sleep_witness witness, int64_t since_ns)
{
    return witness.all_slept && witness.all_slept(witness.context, since_ns);
}

/*
 * Whether a reading of the processes that was last made at `*read_ns` could give another result.
 * If so, that becomes the time now. With thousands of threads, most readings take milliseconds.
 */
static inline bool sleep_witness_asks_for_reading(struct sleep_witness witness, int64_t *read_ns)
{
    if (sleep_witness_saw_all_asleep(witness, *read_ns))
        return false;
    *read_ns = monotonic_ns();
    return true;
}

struct taken_sample;

/* Knows the goroutines of Go programs. Its functions are for processes that run one. */
struct goroutine_witness {
    /* For a sample that was taken a moment ago. The trail has its extents. */
    void (*tag_running)(void *context, const struct taken_sample *sample,
                        const code_frame_vector *frames, const struct unwind_trail *trail,
                        struct goroutine_tags *tags);
    /* For a thread that is blocked now. It adds any of the goroutine's frames that are missing. */
    void (*tag_blocked)(void *context, pid_t pid, pid_t tid, code_frame_vector *frames,
                        enum truncation *truncation, struct goroutine_tags *tags);
    /* Whether a thread's wait is the scheduler's or a worker's, and so keeps no goroutine waiting.
     */
    bool (*is_runtimes_wait)(void *context, struct thread_identity thread,
                             const code_frame_vector *frames);
    void *context;
};

static inline bool goroutine_witness_knows(const struct goroutine_witness *witness,
                                           const struct module *program)
{
    return witness->context && program && program->is_go;
}

/* Is told of each module that a process maps. `is_program` if it is the process's first. */
struct module_listener {
    void (*on_mapped)(void *context, struct module *module, bool is_program);
    void *context;
};

/* One kind of sample, such as CPU time. Nothing after the collector knows which kinds there are. */
struct sample_stream {
    struct sample_type type;
    int64_t period;      /* what a weight of 1 stands for, in the type's unit */
    const char *sampler; /* how it is taken, for the reader; may be NULL */

    /* The collector keeps the rest. */
    uint32_t index;               /* among its streams, and among each batch's */
    uint64_t sequence;            /* of the first sample in the batch */
    int64_t weights[TRUNCATIONS]; /* of the samples with stacks, by why those are truncated */
};

struct capture_totals {
    /* CPU time without stacks, in periods. */
    int64_t lost;
    int64_t kernel_unsampled;
    int64_t unsampled;
    int64_t found_lost;   /* of the unsampled, afterwards */
    int64_t lost_at_most; /* by samplers that cannot count their losses: see accounting.h */
    uint64_t processes;
    uint64_t heap_samples;
    uint64_t heap_events_lost;
};

/* A process that has been hooked from outside. The kernel shows the library as code of no file. */
struct injected_process {
    pid_t pid;
    struct address_space space; /* the modules that are hooked, and the library */
    int64_t time_ns;
    uint64_t program_bias;
    struct module *library;
    uint64_t library_bias;
    /* As in hook_places. The process cannot tell once it has ended, or its hooks are gone. */
    struct map thunks;
};

void injected_process_deinit(struct injected_process *injection);

struct collector {
    int64_t start_ns; /* CLOCK_MONOTONIC, as are all times given to the collector */
    int64_t wall_start_ns;
    const char *command;
    /* The samples are of the past, and their pids may be other processes' now. */
    bool is_replay;
    int64_t replayed_ns; /* the time that the replay has reached */
    struct sample_stream streams[MAX_SAMPLE_STREAMS];
    uint32_t stream_count;
    struct sample_stream *cpu; /* one of those; NULL if the CPU is not sampled */
    uint64_t heap_period;
    bool heap_was_explained; /* a notice says why some program has no heap samples */
    bool heap_misses_past;   /* hooks were put into a process that had allocated already */
    bool offers_session;     /* to the libdwell in programs */
    bool preloads;
    bool hears_of_execs;
    int64_t mappings_heard_ns; /* perf events have told of every mapping that was made before */
    bool has_named_refusal;    /* a notice names a program that runs without dwell's library */
    pid_t root; /* the command, or the first process attached to; 0 while a cgroup has had none */
    struct founders founders;

    /* Takes a batch that is full. */
    void (*submit)(void *context, struct batch *batch);
    void *submit_context;
    struct label_listener label_listener;
    struct module_listener module_listener;
    struct batch_listener batch_listener;
    struct sleep_witness sleep_witness;
    struct goroutine_witness goroutine_witness;

    struct module_cache modules;
    struct runtimes *runtimes;
    struct module *kernel; /* NULL if its frames are not recorded */
    struct worker checks;  /* of binaries, for notices: see file_check.h */
    VECTOR(struct injected_process) injections;
    struct process_table processes;
    struct batch *batch;
    uint64_t batch_number;     /* ids in a batch are good only while this stays the same */
    bool ends_piece;           /* the batch that is being flushed does */
    bool keeps_thread_ledgers; /* a source says how long each thread runs: see thread_ledger */
    struct late_stacks late_stacks;
    struct batch *live_stacks; /* of heap blocks, if the recording is cut in pieces; else NULL */
    uint64_t heap_sequence;    /* of the first event in the batch */
    struct capture_totals totals;
    struct notice_set notices;
    struct warnings warnings; /* from the thread that names addresses */
    code_frame_vector frames; /* these two are of the last sample that was added */
    enum truncation truncation;
};

void collector_init(struct collector *collector);
/* Ends the current batch, which is now the caller's, and begins the next. */
NEVER_NULL struct batch *collector_take_batch(struct collector *collector, int64_t now_ns);
/* Between two events, hands the batch over if it is full. */
void collector_make_room(struct collector *collector);
NEVER_NULL struct process *collector_process(struct collector *collector, pid_t pid);
/* The path is as the kernel gives it, which need not name a file. */
void collector_map(struct collector *collector, pid_t pid, struct address_space *space,
                   const struct proc_mapping *mapping);
/* Maps all the code that /proc lists. */
void collector_read_mappings(struct collector *collector, pid_t pid, struct address_space *space);
/* The result stays where it is until the next call. */
struct injected_process *collector_note_injection(struct collector *collector, pid_t pid,
                                                  const struct address_space *space,
                                                  struct module *library, uint64_t library_bias);
/* The process's latest. With a space, one of that program, and if need be its parent's. Or NULL. */
const struct injected_process *collector_find_injection(const struct collector *collector,
                                                        pid_t pid,
                                                        const struct address_space *space);
/* One whose library is in that range of a process with the same program, such as its fork. Or NULL.
 */
const struct injected_process *collector_find_library(const struct collector *collector, pid_t pid,
                                                      const struct address_space *space,
                                                      uint64_t start, uint64_t end);

void collector_await_label(struct collector *collector, pid_t pid, pid_t tid,
                           struct unlabelled_sample sample);

/* At any time. The stream lasts as long as the collector. */
NEVER_NULL struct sample_stream *collector_open_stream(struct collector *collector,
                                                       struct sample_stream stream);
/* The weight of its samples with stacks, whole or not. */
int64_t sample_stream_total(const struct sample_stream *stream);

struct taken_sample {
    struct process *process;
    pid_t tid;
    int64_t time_ns;
    uint64_t weight;
    const struct sample_tag *tags;
    size_t tag_count; /* with those of a goroutine, at most CHUNK_MAX_TAGS */
    bool in_kernel;
    const uint64_t *kernel_chain; /* its program counter there, and then return addresses */
    size_t kernel_depth;
    const uint64_t *user_chain; /* likewise, for a sample with no snapshot; or NULL */
    size_t user_depth;
    enum truncation chain_truncation;
    bool may_be_completed; /* from the process's memory, if its copy of the stack falls short */
    const struct address_space *space;
    const struct snapshot *snapshot;     /* NULL if the thread's registers could not be had */
    const struct python_reading *python; /* NULL unless its Python frames have been read */
    uint64_t event_position;             /* see struct unlabelled_sample */
};

/* Appends its frames, innermost first, as they are to be shown. */
enum truncation collector_unwind(const struct collector *collector,
                                 const struct taken_sample *sample, code_frame_vector *frames,
                                 struct unwind_trail *trail);
/* Unwinds it, and has it labelled with its thread's spans. */
void collector_add_sample(struct collector *collector, struct sample_stream *stream,
                          const struct taken_sample *sample);
/* Records a weight that has no stack, under the marker that says why. The tid may be 0. */
void collector_add_stackless(struct collector *collector, const struct sample_stream *stream,
                             struct thread_identity thread, enum marker marker, uint64_t weight);
/* Says something once, both to the user now and to whoever reads the recording. */
void collector_notice_about(struct collector *collector, uint32_t scope, const char *notice);
/* For one that may affect any figure. */
void collector_notice(struct collector *collector, const char *notice);
/* Takes the error, which may be NULL. */
void collector_notice_error(struct collector *collector, struct error *error);
/* For a new piece, which may be read alone. */
void collector_restate_notices(struct collector *collector);
void collector_deinit(struct collector *collector);
