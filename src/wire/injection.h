/*
 * Where nothing can be preloaded, the recorder copies a library into the process through ptrace.
 * It has no libc and no thread-local storage, and stays for good: a thread may return through it at
 * any time. A later recorder of the same build uses it again.
 */
#pragma once

#include "wire/calls.h"

#define INJECTED_LIBRARY "libdwell-injected.so"
#define INJECTION_SYMBOL "dwell_injection"
/* Functions that end by returning a system call's number, with their result as its argument. */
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
    INJECTED_PATH_SIZE = 64,
    AREAS_AT_ONCE = 256,
};

/* What differs between releases of Go, and between ways of linking. */
struct go_layout {
    int64_t goroutine_offset; /* from the thread pointer; 0 if the program is not Go */
    uint64_t id_offset;       /* within a goroutine */
};

/* The recorder writes it from outside. */
struct injection {
    _Atomic uint64_t is_active; /* once all hooks are in, so that no depth is wrong */
    uint64_t session;           /* its address, as the library has mapped it */
    uint64_t find_object;       /* libc's own _dl_find_object and dl_iterate_phdr */
    uint64_t list_objects;
    struct injection_request {
        struct call_settings calls;
        struct go_layout go;
        char process_name[EVENT_TASK_NAME_SIZE];
        char session_path[INJECTED_PATH_SIZE];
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
     * With a lifeline, a function that the recorder calls does not return, but leaves its result
     * here and waits to be stopped. It returns after all if the recorder dies.
     */
    struct errand {
        int64_t lifeline; /* a pidfd of the recorder, or negative */
        int64_t result;
        _Atomic uint64_t is_done;
    } errand;
};

enum {
    GO_ARGUMENT_REGISTERS = 9,
    GO_FLOAT_REGISTERS = 15,
    GO_STACK_WORDS = 23,
    GO_WORDS = GO_ARGUMENT_REGISTERS + GO_STACK_WORDS,
};

/* A place in Go code. Its `strings` are the words to peek at. */
struct go_site {
    struct call_site call;
    uint32_t errors; /* a bit for each word that begins an error */
};

/*
 * The text of an EVENT_VALUES in Go. Peeks follow, each a count of bytes and then those that could
 * be read: one for each of `strings`; then for each of `errors`, one of its table of methods, one
 * of its value, and one of what that value begins by pointing at.
 */
struct go_capture {
    uint64_t floats[GO_FLOAT_REGISTERS];
    uint64_t words[GO_WORDS];
};
