/*
 * The contents of one chunk of a recording, as docs/recording-format.md specifies them. A chunk
 * refers to nothing outside itself. In every table, id N is item N - 1 and id 0 means none.
 */
#pragma once

#include <math.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/error.h"
#include "base/map.h"
#include "base/string_table.h"

enum {
    CHUNK_MAX_STACK_DEPTH = 65536,
    CHUNK_MAX_INLINE_DEPTH = 1024,
    CHUNK_MAX_TAGS = 32, /* of one sample */
    MAX_SAMPLE_STREAMS = 32,
    SAMPLE_TYPE_SIZE = 32,
};

/* Frames that stand for something other than code. Their locations have no module. */
#define FRAME_TRUNCATED "[truncated]"
#define FRAME_KERNEL "[kernel]"
#define FRAME_UNKNOWN "[unknown]"
#define FRAME_LOST "[lost]"
#define FRAME_UNSAMPLED "[unsampled]"
#define FRAME_RUNQUEUE "[runqueue]"
#define FRAME_UNREADABLE "[unreadable]"

/* Stands for Python frames that could not be read as they were at the sample. */
#define FRAME_UNCONFIRMED "[unconfirmed]"

/* The modules of frames that no file holds. */
#define PYTHON_MODULE_PATH "[python]"
#define JIT_MODULE_PATH "[jit]"
/* The source file of a C function under the name that Python has for it. */
#define PYTHON_BUILT_IN_FILE "<built-in>"
/* The binaries that are nothing but Python's interpreter, and its standard modules. */
#define INTERPRETER_BINARIES "/(lib)?python[0-9.]*[a-z]?(\\.so[.0-9]*)?$|/lib-dynload/"

/* The module of the kernel's frames, as perf and pprof name it. */
#define KERNEL_MODULE_PATH "[kernel.kallsyms]"

struct chunk_info {
    int64_t wall_start_ns; /* the recording's start, since the Unix epoch */
    int64_t begin_ns;      /* this chunk's period; all other times count from the start too */
    int64_t end_ns;
    string_id command;
    string_id producer;
};

struct chunk_module {
    string_id path;
    string_id build_id; /* hexadecimal */
    uint64_t start;     /* the code's addresses as the file numbers them */
    uint64_t end;
    uint64_t file_offset; /* of `start` */
};

struct chunk_function {
    string_id symbol; /* as the binary has it: readers demangle */
    string_id file;
    uint32_t start_line;
};

struct chunk_line {
    uint32_t function;
    uint32_t line;
};

struct chunk_location {
    uint64_t address;
    uint32_t module;
    uint32_t first_line; /* an index into `lines`; the innermost inlined function comes first */
    uint32_t line_count;
};

/* Stacks form a tree: each is its caller's stack and one more location. */
struct chunk_stack {
    uint32_t caller;
    uint32_t location;
};

struct chunk_thread {
    uint32_t pid;
    uint32_t tid; /* 0: the process as a whole */
    string_id name;
    string_id process_name;
    uint32_t executable; /* a module */
};

/* What a thread was in when it was sampled. */
struct chunk_labels {
    string_id span;      /* the innermost */
    string_id span_path; /* all of them, the outermost first */
    uint64_t request;
};

/* Events are numbered from 0 within their stream, and the numbers run on from chunk to chunk. */
struct chunk_stream {
    uint64_t id;
    uint64_t first_sequence;
};

/* A sample's tags form a list, as its frames do: each is one more tag after `previous`. */
struct chunk_tag {
    uint32_t previous;
    string_id key;
    string_id text; /* 0: the tag is `number` */
    string_id unit; /* of the number */
    int64_t number;
};

struct chunk_sample {
    int64_t time_ns;
    uint64_t weight; /* how many of its stream's periods it stands for */
    uint32_t thread;
    uint32_t stack;
    uint32_t labels;
    uint32_t tags;
    int64_t length_ns; /* of the interval that ends at its time; 0 if it is of one moment */
};

#define CPU_STREAM_NAME "cpu"
/* The sampler of an event of perf.data. Weights vary, so readers count its samples too. */
#define PERF_FILE_SAMPLER "perf.data"

/* What a stream of samples measures. It is a sample type in profiles. */
struct sample_type {
    /* Both are of lower-case letters, digits and `_`, so they can go in a file's name or a URL. */
    char name[SAMPLE_TYPE_SIZE];
    char unit[SAMPLE_TYPE_SIZE]; /* as pprof spells it */
};

#define CPU_SAMPLE_TYPE ((struct sample_type){.name = CPU_STREAM_NAME, .unit = "nanoseconds"})

/* The part of one stream of samples that falls in a chunk. */
struct chunk_samples {
    struct chunk_stream stream;
    struct sample_type type;
    int64_t period; /* in the type's unit */
    string_id sampler;
    VECTOR(struct chunk_sample) samples;
};

/* What resident memory consists of. */
enum resident_part {
    RESIDENT_HEAP, /* and any other anonymous memory, such as static variables */
    RESIDENT_MAPPED,
    RESIDENT_SHARED,
    RESIDENT_FILES,
    RESIDENT_STACKS,
    RESIDENT_PARTS,
};

enum heap_event_kind {
    HEAP_ALLOCATED,
    HEAP_POOL_ALLOCATED,
    HEAP_FREED,
    HEAP_LEFT_AT_EXIT, /* the block's process ended without freeing it */
    HEAP_RESTATED,     /* all blocks are forgotten, and those that are live follow */
    HEAP_STILL_LIVE,
    HEAP_POOL_STILL_LIVE,
    /* These are of any number of blocks with one size and stack, and refer to no other event. */
    HEAP_GROUP_ALLOCATED,
    HEAP_GROUP_FREED,
    HEAP_GROUP_LEFT_AT_EXIT,
    HEAP_GROUP_STILL_LIVE,
    /* These are of bytes that the program mapped itself, and refer to no other event either. */
    HEAP_MAPPED,
    HEAP_UNMAPPED,
    HEAP_MAPPED_AT_EXIT,
    HEAP_STILL_MAPPED,
    HEAP_MAPPINGS_ARE_RECORDED,
    HEAP_PAST_IS_UNKNOWN, /* some process had blocks before the recording began */
    /* The rest have a thread, for its process, and no stack. */
    HEAP_PROCESS_ENDED,
    HEAP_RESIDENT, /* the first of RESIDENT_PARTS kinds, which make up one reading */
    HEAP_EVENT_KINDS = HEAP_RESIDENT + RESIDENT_PARTS,
};

static inline bool heap_kind_is_of_mapping(uint32_t kind)
{
    return kind >= HEAP_MAPPED && kind <= HEAP_STILL_MAPPED;
}

static inline bool heap_kind_is_of_process(uint32_t kind)
{
    return kind >= HEAP_PROCESS_ENDED && kind < HEAP_EVENT_KINDS;
}

static inline bool heap_kind_allocates(uint32_t kind)
{
    return kind == HEAP_ALLOCATED || kind == HEAP_POOL_ALLOCATED || kind == HEAP_GROUP_ALLOCATED;
}

static inline bool heap_kind_is_of_group(uint32_t kind)
{
    return kind >= HEAP_GROUP_ALLOCATED && kind <= HEAP_GROUP_STILL_LIVE;
}

/* With its size, thread and stack. */
static inline bool heap_kind_has_block(uint32_t kind)
{
    return heap_kind_allocates(kind) || kind == HEAP_STILL_LIVE || kind == HEAP_POOL_STILL_LIVE ||
           heap_kind_is_of_group(kind) || heap_kind_is_of_mapping(kind);
}

/* How many blocks of its size a sampled one stands for. */
static inline double heap_sample_weight(uint64_t size, uint64_t period)
{
    return period == 1 ? 1 : -1 / expm1(-((double)size + 1) / (double)period);
}

struct chunk_heap_event {
    int64_t time_ns;
    /* For an allocation or a group, its size. Otherwise, how many events ago the block was
     * allocated. */
    uint64_t amount;
    uint32_t kind;   /* may be one that a later release has added */
    uint32_t thread; /* these three only with a size */
    uint32_t stack;
    uint32_t labels;
    /* Of a group. They are estimates, with no further weight, and a correction is negative. */
    int64_t objects;
    int64_t bytes;
};

struct chunk_heap_events {
    struct chunk_stream stream;
    uint64_t period; /* the mean bytes between samples; 1: every block; 0: not recorded */
    VECTOR(struct chunk_heap_event) events;
};

/* The numbers that an event of a trace may have. They are stored in this order. */
enum trace_field {
    FIELD_ORDER = 1 << 0,
    FIELD_MARK = 1 << 1,
    FIELD_REFERENCE = 1 << 2,
    FIELD_REQUEST = 1 << 3,
    FIELD_NUMBER = 1 << 4,
    FIELD_TEXT = 1 << 5,
    FIELD_DEPTH = 1 << 6,
    FIELD_THREAD = 1 << 7,
    FIELD_STACK = 1 << 8,
    KNOWN_FIELDS = (1 << 9) - 1,
};

struct chunk_event_type {
    uint32_t kind; /* an enum event_kind, or one that a later release has added */
    string_id name;
    uint32_t fields;
};

/* A run of one thread's events. They stay encoded: see trace_codec.h. */
struct chunk_trace {
    struct chunk_stream stream;
    uint64_t count;
    uint32_t thread;
    uint64_t last_mark; /* of the stream, up to the end of this run */
    /* For a reader that lacks the runs before it. */
    struct trace_start {
        uint64_t mark;
        uint64_t open_calls;
        uint64_t goroutine;
    } start;
    struct buffer types;
    struct buffer times;
    struct buffer fields;
};

void chunk_trace_deinit(struct chunk_trace *trace);

/* A function whose calls would have been shown. */
struct chunk_unhooked {
    string_id function;
    string_id module;
    string_id reason;
};

struct chunk_point {
    string_id name;
    double value; /* finite */
};

/* One process's metrics over the period that ends at `time_ns`. */
struct chunk_metrics {
    uint32_t pid;
    string_id process_name;
    int64_t time_ns;
    int64_t period_ns;
    uint32_t first_point; /* an index into `points` */
    uint32_t point_count;
};

/* A cycle of Go's garbage collector: a pause, marking beside the program, and another pause. */
struct chunk_collection {
    uint32_t pid;
    uint32_t number; /* from 1, as GODEBUG=gctrace=1 counts */
    int64_t end_ns;
    int64_t first_pause_ns; /* 0 if the start was missed; the last pause is then the sum of both */
    int64_t marking_ns;
    int64_t last_pause_ns;
};

enum process_flag {
    PROCESS_HAS_ENDED = 1 << 0,
    PROCESS_HAS_STATUS = 1 << 1,
    PROCESS_WAS_RUNNING = 1 << 2, /* it begins when dwell attached */
    PROCESS_TIMES_ARE_ROUGH = 1 << 3,
};

/* It replaces any earlier one with the same pid and beginning. */
struct chunk_process {
    uint32_t pid;
    uint32_t inner_pid; /* in its own PID namespace; 0 if that is the recorder's */
    uint32_t parent;
    string_id name;
    string_id command; /* it is private, as the recording's is */
    int64_t begin_ns;
    int64_t end_ns; /* or how far it has been followed */
    int64_t cpu_ns;
    uint32_t flags;
    uint16_t status; /* as wait() gives it */
};

/* What the recorder could not write. */
struct chunk_gap {
    uint64_t chunks; /* 0: there is no gap */
    int64_t begin_ns;
    int64_t end_ns;
    uint64_t cpu_samples;
    uint64_t heap_samples;
    uint64_t events;
    int error_number;
};

/* Chunks of each kind divide the recording's time among them, so periods of two kinds overlap. */
enum chunk_kind {
    CHUNK_OF_SAMPLES, /* and of heap events and metrics */
    CHUNK_OF_EVENTS,
};

/* What an outline says of the parts of its chunk that it leaves out: see outline.h. */
struct chunk_outline {
    bool is_present;
    /* The chunk's period, widened to hold the time of each of its samples and heap events. */
    int64_t first_ns;
    int64_t last_ns;
    uint64_t module_count;
    uint64_t heap_kinds; /* a bit for each enum heap_event_kind that occurs */
    VECTOR(struct program_blocks {
        uint32_t executable; /* a module */
        uint32_t blocks;     /* the heap events with a block, in processes that ran it */
    }) programs;
};

struct chunk {
    uint32_t kind; /* an enum chunk_kind, or one that a later release has added */
    struct chunk_info info;
    struct string_table strings;
    VECTOR(struct chunk_module) modules;
    VECTOR(struct chunk_function) functions;
    VECTOR(struct chunk_line) lines;
    VECTOR(struct chunk_location) locations;
    VECTOR(struct chunk_stack) stacks;
    VECTOR(struct chunk_thread) threads;
    VECTOR(struct chunk_labels) labels;
    VECTOR(struct chunk_event_type) event_types;
    VECTOR(struct chunk_trace) traces;
    VECTOR(struct chunk_unhooked) unhooked;
    VECTOR(struct chunk_tag) tags;
    VECTOR(struct chunk_samples) sampled; /* no two have one name */
    struct chunk_heap_events heap;
    VECTOR(string_id) notices; /* what the recorder missed, in words for the reader */
    struct map notice_scopes;  /* a notice to the figures that it affects: see notices.h */
    VECTOR(struct chunk_metrics) metrics;
    VECTOR(struct chunk_point) points;
    VECTOR(struct chunk_collection) collections;
    VECTOR(struct chunk_process) processes;
    struct chunk_outline outline; /* only if this is an outline, and not the chunk itself */
    struct chunk_gap gap;         /* just before this chunk */
    bool begins_piece;            /* the chunks before it may be in another file, or gone */
    bool is_last;                 /* of the recording, or of a piece */
};

/* NULL if the chunk has no stream of that name. */
const struct chunk_samples *chunk_find_samples(const struct chunk *chunk, const char *name);
/* Unless the chunk has it already. */
void chunk_add_notice(struct chunk *chunk, const char *notice);
void chunk_encode(const struct chunk *chunk, struct buffer *payload);
/* Adds to a payload: a gap is known only when the chunk after it has been encoded. */
void chunk_encode_gap(const struct chunk_gap *gap, struct buffer *payload);
/* Fills a zeroed chunk. On success every id in it is in range. */
struct error *chunk_decode(struct cursor payload, struct chunk *chunk);
void chunk_deinit(struct chunk *chunk);
