/*
 * The memory that a recorder shares with the processes it observes: this header, and the extents
 * that extents.h describes. Threads append events (events.h) and records (below) to rings there,
 * and the recorder consumes them. The program can write anything here, so the recorder trusts none
 * of it.
 */
#pragma once

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "wire/calls.h"
#include "wire/extents.h"
#include "wire/metrics.h"
#include "wire/python.h"
#include "wire/registers.h"

/*
 * "VERSION PATH LINK": a path that opens the memory, and what it must be a symbolic link to.
 * Raise the version with any change to what libdwell shares. A program that holds a libdwell of
 * another version then never maps the memory, and the recorder tells the user to relink it.
 */
#define SESSION_VARIABLE "DWELL_SESSION"
#define SESSION_VERSION "3" SESSION_PROCESSOR
#define SESSION_SETTING SESSION_VARIABLE "=" SESSION_VERSION " "

enum {
    MAX_STACK_COPY = 2 << 20,
    /*
     * The timer sampler's. glibc reserves this signal to spread setuid() over threads. It lets no
     * program block it, wait for it or handle it, so using it takes nothing from the program:
     * SIGPROF stays the program's. The kernel raises a CPU timer on the way back to user code, so
     * no system call is interrupted, and it deletes the timer and its pending signal at exec.
     */
    SAMPLING_SIGNAL = 33,
};

/*
 * A record ring carries variable-sized records, such as stack copies, and has a plain head and
 * tail. It does not grow: a writer that fills it closes it and claims a larger one, which the
 * recorder treats as unrelated. `head` and `tail` are stored with release and loaded with acquire:
 * one hands the bytes to the recorder, and the other hands them back.
 */
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): each side has its cache line
struct record_ring_header {
    _Atomic uint64_t owner; /* see ring_owner; set last */
    uint32_t tid;
    _Atomic uint64_t head;              /* bytes written so far */
    _Alignas(64) _Atomic uint64_t tail; /* bytes consumed so far */
    struct plan_reply reply;
};

/*
 * Identifies a process image, which is what a process runs between one fork or exec and the next.
 * Rings are marked with it, so a forked child can tell that those it inherits are not its own.
 */
static inline uint64_t ring_owner(uint32_t pid, uint32_t image)
{
    return (uint64_t)pid << 32 | image;
}

enum {
    /* In a ring's tid: it is the id in another PID namespace, which the recorder translates. */
    TID_IS_LOCAL = 1 << 30,
    ARRIVALS = 256,
    ANNOUNCED_EXECS = 8,
    PID_QUESTIONS = 32,
};

/* In the number of an image that the injected library writes for. */
#define IMAGE_IS_INJECTED (UINT32_C(1) << 31)
#define PID_IS_ANSWER (UINT64_C(1) << 31)

/* What a recorder tells a process that it attaches to, which may be unable to find that out. */
struct attachment {
    uint32_t pid;            /* as the recorder sees it */
    uint32_t pid_namespace;  /* its inode, or 0 if it is the recorder's */
    int64_t clock_offset_ns; /* by which its time namespace is ahead of the recorder's */
    uint64_t drops_samples;  /* it must not wait for room in a ring */
};

/* Says that a program has joined the session after its exec, even if it never writes to a ring. */
struct arrival {
    /* the pid in the high half, the arrival's number in the low; set last */
    _Atomic uint64_t stamp;
    int64_t time_ns;
};

/* Problems that a process reports by setting a bit, and that the recorder turns into warnings. */
enum session_trouble {
    TROUBLE_LOADER_UNWATCHED = 1 << 0,
    TROUBLE_MODULES_LOST = 1 << 1,
    TROUBLE_NO_TIMER = 1 << 2,
    TROUBLE_NO_RING = 1 << 3,
    TROUBLE_NO_HEAP = 1 << 4,
    TROUBLE_THREAD_UNORDERED = 1 << 5,
    TROUBLE_NOT_HOOKED = 1 << 6,
    TROUBLE_CALLS_STOPPED = 1 << 7,
    TROUBLE_NO_RETURN_STUB = 1 << 8,
    TROUBLE_STACK_SWITCHED = 1 << 9,
    TROUBLE_NO_LANE = 1 << 10,
    TROUBLE_NO_METRIC_PAGE = 1 << 11,
    TROUBLE_NO_HEAP_TALLY = 1 << 12,
    TROUBLE_SHADOW_STACK = 1 << 13,
    TROUBLE_SANDBOXED = 1 << 14,
    TROUBLE_ALLOCATOR_UNSEEN = 1 << 15,
    TROUBLE_NO_PROCESS_ID = 1 << 16,
    TROUBLE_OTHER_CLOCK = 1 << 17,
};

enum {
    SYSTEM_CALL_SET_WORDS = 8
};

struct system_call_set {
    _Atomic uint64_t words[SYSTEM_CALL_SET_WORDS];
};

static inline bool system_call_set_has(const struct system_call_set *set, long number)
{
    return atomic_load_explicit(&set->words[number / 64], memory_order_relaxed) >> number % 64 & 1;
}

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): counters have their cache lines
struct session {
    /* Not 0 while it records. A robust futex, so the kernel clears it if the recorder dies. */
    _Atomic uint32_t recorder_tid;
    bool takes_metrics;
    /* the recorder's, as an inode; a process in another must ask for its pid */
    uint64_t pid_namespace;
    struct session_layout layout;
    _Atomic uint32_t last_image;
    _Atomic uint32_t troubles;
    struct event_area events;
    struct system_call_set forbidden_calls; /* by the seccomp filter of any process */

    int64_t timer_period_ns; /* 0: no timers */
    uint64_t heap_period;    /* the mean bytes between samples; 1: every block; 0: none */
    _Atomic uint64_t lost_periods;
    _Atomic uint64_t lost_heap_events;
    _Atomic uint32_t tallies_used; /* no tally from this one on has ever been claimed */
    /* Rises when the recorder finds that threads have ended without closing their rings. */
    _Atomic uint32_t ended_threads;
    struct call_area calls;
    _Alignas(64) _Atomic uint64_t next_order;
    uint64_t proc_device;    /* of the recorder's /proc */
    uint64_t time_namespace; /* an inode, or 0 if the kernel has none */
    _Atomic uint32_t last_arrival;
    _Atomic bool has_doorway; /* the recorder holds the socket's name: see doorway.h */
    /*
     * While this is set, a thread that is about to exec puts its id in a free slot, and waits for
     * the recorder to clear that: see capture/inject/exec_catcher.h.
     */
    _Atomic bool catches_execs;
    _Atomic uint32_t announced_execs[ANNOUNCED_EXECS];
    /*
     * A forked child of an attached process in another PID namespace learns its id here. It puts
     * the namespace's inode above its own id in a free slot. The recorder replaces the id with its
     * own for that process and PID_IS_ANSWER, and the child frees the slot.
     */
    _Atomic uint64_t pid_questions[PID_QUESTIONS];
    struct python_announcement pythons[PYTHON_ANNOUNCEMENTS];

    _Alignas(64) _Atomic uint64_t pool_used; /* an offset */
    _Atomic uint32_t extent_count;
    _Atomic uint64_t extents[MAX_EXTENTS];
    struct arrival room_for_arrivals[ARRIVALS];
};

/*
 * The arrivals are a circular array. It starts right after the usable part of the extent table,
 * because a low `ulimit -f` can make the file shorter than struct session.
 */
static inline struct arrival *session_arrival(struct session *session,
                                              const struct session_layout *layout, uint32_t number)
{
    size_t words = layout->extent_capacity < MAX_EXTENTS ? layout->extent_capacity : MAX_EXTENTS;
    char *table_end =
        (char *)session + offsetof(struct session, extents) + words * sizeof(uint64_t);
    return (struct arrival *)table_end + number % ARRIVALS;
}

static inline bool session_is_live(const struct session *session)
{
    return atomic_load_explicit(&session->recorder_tid, memory_order_relaxed) & FUTEX_TID_MASK;
}

enum wire_kind {
    WIRE_PADDING, /* up to the end of the ring; has only `size` and `kind` */
    WIRE_IMAGE,   /* no modules are loaded; a list of them follows */
    WIRE_MODULE_LOAD,
    WIRE_MODULE_UNLOAD,
    WIRE_CPU_SAMPLE,
    WIRE_ALLOCATION,
    WIRE_FREE,
    WIRE_HOOK_REQUEST, /* a wire_module. The recorder answers this and the next in plan_reply */
    WIRE_HOOKS_READY,
    WIRE_CALLERS,
    WIRE_RETURN_STUB, /* these two are a wire_hook_place */
    WIRE_THUNKS,
    WIRE_MAP,     /* these two are a wire_mapping */
    WIRE_MOVE_IN, /* mremap has put here what the thread last moved out */
    WIRE_UNMAP,   /* the rest are a wire_range */
    WIRE_MOVE_OUT,
    WIRE_MOVE_FAILED,
    WIRE_RESERVE, /* it has become inaccessible */
    WIRE_COMMIT,
};

/*
 * Every record takes its `order` from one counter, and is published before its thread does anything
 * that another record could depend on. So sorting the records of all rings by `order` puts causes
 * before effects: a module's load before a sample in it, an allocation before its free.
 */
struct wire_header {
    uint32_t size; /* of the whole record; a multiple of 8 */
    uint32_t kind;
    uint64_t order;
    int64_t time_ns; /* CLOCK_MONOTONIC */
};

struct wire_module {
    struct wire_header header;
    uint64_t bias;
    uint64_t inode;
    int64_t modified_ns;
    char path[];
};

enum {
    STACK_MODULES_STALE = 1 << 0,
    /* After the copy, rounded up to a word, come so many of struct python_frame. */
    STACK_HAS_PYTHON = 1 << 1,
    STACK_PYTHON_IS_CUT = 1 << 2,
    STACK_LEFT_SYSTEM_CALL = 1 << 3, /* just as the signal came */
    STACK_PYTHON_FRAMES_SHIFT = 16,
};

/* Where a thread was. The copy of the stack follows the record that holds this. */
struct wire_stack {
    uint64_t registers[REGISTER_COUNT];
    uint64_t address;
    uint32_t size;
    uint32_t flags;
    uint64_t event_position; /* the thread's position in its event ring, to find its open spans */
};

struct wire_cpu_sample {
    struct wire_header header;
    uint64_t periods;
    struct wire_stack stack;
};

/* The block's id is this record's order. The stack's first frame is the sampler's own. */
struct wire_allocation {
    struct wire_header header;
    uint64_t size;
    uint64_t is_from_pool;
    struct wire_stack stack;
};

/* Anonymous memory that the program has mapped. Its stack is as an allocation's. */
struct wire_mapping {
    struct wire_header header;
    uint64_t start;
    uint64_t size;
    uint64_t is_reservation; /* PROT_NONE */
    struct wire_stack stack;
};

struct wire_range {
    struct wire_header header;
    uint64_t start;
    uint64_t size;
};

/* The stack at a call of a root, for --stack. An EVENT_VALUES refers to it by its `order`. */
struct wire_callers {
    struct wire_header header;
    struct wire_stack stack;
};

/* A return stub's number and its return address; or a module's bias and its thunks' address. */
struct wire_hook_place {
    struct wire_header header;
    uint64_t key;
    uint64_t address;
};

/* A forked child's hooks are where its parent's were. */
struct wire_image {
    struct wire_header header;
    uint64_t parent; /* see ring_owner; 0 after an exec */
};

struct wire_free {
    struct wire_header header;
    uint64_t block;
};

static inline uint32_t wire_aligned(uint64_t size)
{
    return (uint32_t)((size + 7) & ~UINT64_C(7));
}
