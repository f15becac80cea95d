/* The processes that are being recorded. */
#pragma once

#include "capture/processes/proc_files.h"
#include "recording/chunk.h"
#include "recording/truncation.h"
#include "unwind/address_space.h"
#include "unwind/snapshot.h"

enum {
    TASK_NAME_SIZE = 16
};

/* How much CPU time is in the recording, in periods. */
struct cpu_ledger {
    int64_t sampled;
    int64_t kernel;
    int64_t unsampled;
    int64_t unshared; /* of the unsampled, what went to no thread and no late sample has claimed */
    int64_t owed;     /* not in it yet, but samples that are still to come will stand for it */
};

/* Lets the CPU time that no sample stands for go to the threads that spent it. */
struct thread_ledger {
    int64_t ran_ns;  /* since the recording began */
    int64_t periods; /* that the recording has of it */
    int64_t advance; /* of those, its share of the gaps since its last sample */
    bool has_ended;
    char name[TASK_NAME_SIZE];
    /* Where its last CPU sample found it. */
    int64_t last_sample_ns;
    uint64_t last_batch;
    uint32_t last_stack;
    uint32_t last_goroutine_tags;
};

/* Whom a sample is of. The tid is 0 for a process as a whole. */
struct thread_identity {
    pid_t pid;
    pid_t tid;
    const char *name;
    const char *process_name;
    struct module *executable; /* or NULL */
};

/* The call that mapped some memory. The pieces that are left of the mapping share it. */
struct mapping_origin {
    size_t references;
    pid_t tid;
    char thread_name[TASK_NAME_SIZE];
    char process_name[TASK_NAME_SIZE];
    struct module *executable;
    code_frame_vector frames; /* their modules are retained, as is the executable */
    enum truncation truncation;
};

typedef VECTOR(struct mapped_range {
    uint64_t start;
    uint64_t end;
    struct mapping_origin *origin;
    bool is_reservation; /* it is inaccessible, and does not count */
}) mapped_range_vector;

void mapped_ranges_free(mapped_range_vector *ranges);

struct process {
    pid_t pid;
    char name[TASK_NAME_SIZE];
    const char *group_name; /* with a pid of 0, it stands for processes that cannot be told apart */
    struct map thread_names; /* tid to a string */
    /* Each sampler has its own view of the mappings, as their records cannot be merged by time. */
    struct address_space kernel_view;
    struct address_space loader_view;
    int64_t code_known_ns; /* from when the kernel's view is whole again: see overflow.h */
    uint32_t image;        /* that the loader's view is of */
    int64_t image_ns;      /* when that image began */
    int64_t exec_ns;       /* the last exec, as perf events tell */
    pid_t parent;          /* and so are these three */
    int64_t birth_ns;
    int64_t last_exit_ns;    /* of a thread */
    struct map heap_blocks;  /* a live block's id to the sequence number of its allocation */
    struct map heap_origins; /* and to its struct heap_origin, if the recording is cut in pieces */
    struct map heap_weights; /* and to the bytes of malloc that it stands for */
    uint64_t heap_growth;    /* signed; since the metrics last took it */
    uint64_t heap_in_use;    /* an estimate */
    uint32_t heap_image;     /* that the blocks and the mapped ranges are of */
    int64_t heap_image_ns;
    /* What /proc lists, for the heap samples of the injected library, which tells of no modules. */
    struct address_space listed_view;
    int64_t listed_ns;
    mapped_range_vector mapped; /* by address */
    struct map moving;          /* a tid to the mapped_range_vector that its mremap is moving */
    uint64_t resident[RESIDENT_PARTS]; /* at the last reading that was recorded */
    uint64_t heap_at_reading;
    struct hook_places hooks;
    struct cpu_ledger ledger;
    struct map thread_ledgers;    /* by tid */
    int64_t ended_threads_ran_ns; /* of the ledgers that are gone */
    struct cpu_times before_recording;
    struct cpu_times children_before_recording;
    struct cpu_times used; /* at the last reading, since the recording began */
    struct cpu_times children_used;
    int64_t cpu_clock_ns; /* finer than those, but not split */
    int64_t clock_before_ns;
    bool has_outside_parent;   /* so no recorded process gets its CPU time when it ends */
    bool has_outside_children; /* whose CPU time it gets, although they are not recorded */
    bool is_exiting;
    bool has_exited; /* though its parent may not have collected it yet */
    bool is_gone;
    bool is_of_past; /* so /proc knows nothing of it */
};

struct process_table {
    VECTOR(struct process *) in_order; /* of appearance, so parents come before their children */
    struct map by_pid;
};

struct process *process_table_find(const struct process_table *table, pid_t pid);
/* Finds the process, or adds it. */
NEVER_NULL struct process *process_table_get(struct process_table *table, pid_t pid);
void process_table_remove_gone(struct process_table *table);
void process_table_deinit(struct process_table *table);

/* The last name given, or else the one in /proc, or else the process's. */
NEVER_NULL const char *process_thread_name(struct process *process, pid_t tid);
/* Its names last until the process's threads are next named or forgotten. */
struct thread_identity process_identify(struct process *process, pid_t tid);
/* Finds it, or adds it. */
NEVER_NULL struct thread_ledger *process_thread_ledger(struct process *process, pid_t tid);
void process_name_thread(struct process *process, pid_t tid, struct text name);
void process_forget_thread(struct process *process, pid_t tid);
void process_forget_hooks(struct process *process);
void process_forget_mappings(struct process *process);
void process_forget_heap(struct process *process);
void process_forget_threads(struct process *process);
