/*
 * The recorder's interface to the injected library, which it copies into a process through ptrace
 * when LD_PRELOAD cannot be used. The library has no libc and no TLS. It is never unmapped, because
 * a thread may return through its stubs at any time. A later recorder of the same build reuses it.
 */
#pragma once

#include "wire/session.h"

#define INJECTED_LIBRARY "libdwell-injected.so"
#define INJECTION_SYMBOL "dwell_injection"
/*
 * Functions that the recorder runs on a borrowed thread. Each returns with the registers set up for
 * a getpid system call, whose second argument is the function's result.
 */
#define CONNECT_SYMBOL "dwell_connect"
#define HAS_STUBS_IN_USE_SYMBOL "dwell_has_stubs_in_use"
#define MAP_AREAS_SYMBOL "dwell_map_areas"
#define UNMAP_AREAS_SYMBOL "dwell_unmap_areas"
#define GO_PROBE_SYMBOL "dwell_go_probe"
#define ENTRY_STUB_SYMBOL "dwell_entry_stub"
#define FIND_OBJECT_SYMBOL "dwell_find_object"
#define LIST_OBJECTS_SYMBOL "dwell_list_objects"

enum {
    MAX_SYSTEM_RANGES = 1024,
    AREAS_AT_ONCE = 256,
};

/* What differs between releases of Go, and between ways of linking. */
struct go_layout {
    int64_t goroutine_place; /* of a thread's g pointer: see machine_goroutine. 0 if not Go */
    uint64_t id_offset;      /* of goid in runtime.g */
    uint64_t tid_offset;     /* of procid in runtime.m */
};

/* A global variable of the library, which the recorder reads and writes from outside. */
struct injection {
    _Atomic uint64_t is_active; /* set once all hooks are in, or depths would be wrong */
    uint64_t session;           /* where the library has mapped the session */
    uint64_t find_object;       /* libc's own _dl_find_object and dl_iterate_phdr */
    uint64_t list_objects;
    struct injection_request {
        struct call_settings calls;
        struct go_layout go;
        struct attachment attachment;
        uint64_t samples_heap;
        char process_name[EVENT_TASK_NAME_SIZE];
        uint64_t system_range_count;
        struct system_range {
            uint64_t start;
            uint64_t end;
        } system_ranges[MAX_SYSTEM_RANGES];
    } request;
    /* What to map or unmap. Each call into the process is slow, so one call does many. */
    struct area_span {
        uint64_t start;
        uint64_t size;
    } areas[AREAS_AT_ONCE];
    /*
     * The state of the function that the recorder is running in the process. If `lifeline` is set,
     * the function stores its result here, and then blocks until the recorder stops the thread. If
     * the recorder dies instead, the pidfd becomes readable and the thread resumes by itself.
     */
    struct errand {
        int64_t lifeline; /* a pidfd of the recorder, or negative */
        int64_t result;
        _Atomic uint64_t is_done;
    } errand;
};

enum {
    GO_WORDS = 32, /* as a go_site has a bit for each */
    GO_STACK_WORDS = GO_WORDS - GO_ARGUMENT_REGISTERS,
};

/*
 * Describes a probe in Go code. `call.strings` marks the words that are pointers to read through.
 */
struct go_site {
    struct call_site call;
    uint32_t interfaces; /* a bit for each word that begins one */
};

/*
 * The text of an EVENT_VALUES in Go. It is followed by peeks, which are copies of memory that the
 * words point to, each a length byte and that many bytes. There is one peek for each bit of
 * `strings`. Then there are three for each bit of `interfaces`: of its itab, of its value,
 * and of what the value's first word points to.
 */
struct go_capture {
    uint64_t floats[GO_FLOAT_REGISTERS];
    uint64_t words[GO_WORDS];
};
