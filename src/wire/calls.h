/*
 * What the recorder and a process exchange to trace calls. For each module that it loads, the
 * process asks for a plan: a block of thunks (one trampoline for each function), and the jumps to
 * write over the functions' entries. runtime/calls/shadow.h explains what happens in a call.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "wire/events.h"
#include "wire/processors.h"

#include PROCESSOR_FILE(calls, h)

/* Hooks cannot work under a hardware shadow stack, which glibc turns on only if asked. */
#define SHADOW_STACK_ADVICE "start it without " SHADOW_STACK_TUNABLE " in GLIBC_TUNABLES"

enum {
    MAX_CALL_DEPTH = 1000000,
    MAX_PLAN_SEGMENTS = 8,
};

/* Exported, so that the recorder can find the return stubs even in a stripped library. */
#define RETURN_STUBS_SYMBOL "dwell_return_stubs"
/* Exported by the injected library: it unmaps all that it has mapped. */
#define DISCONNECT_SYMBOL "dwell_disconnect"

struct call_settings {
    uint32_t max_depth; /* 0 if calls are not followed */
    uint32_t takes_callers;
    uint32_t is_sampled;    /* samples will be unwound through the hooks */
    uint32_t mirrors_stack; /* and they come from perf events: see stack_mirror */
};

/*
 * The slow path of a hook runs on a stack of dwell's own, and the kernel copies only the stack that
 * a sample finds the thread on. So the hook first copies the thread's stack to just above its own:
 *
 *   | dwell's frames | saved registers | stack_mirror | the thread's frames |
 *   ^ sp             ^ the stack pointer of the function that changed stacks
 */
struct stack_mirror {
    uint64_t check; /* STACK_MIRROR_CHECK ^ address */
    uint64_t address;
    uint64_t size;
};

#define STACK_MIRROR_CHECK UINT64_C(0x726f7272696d7764)

enum {
    SAVED_STATE_SIZE = 4096,
    STACK_MIRROR_SPACE = 48 << 10,
};

/*
 * Why a function is hooked. Only calls with ROLE_CALL are shown. The other hooks keep the shadow
 * stack right, or keep the program working.
 */
enum site_role {
    ROLE_CALL,
    ROLE_LONGJMP,
    ROLE_SWAP_CONTEXT,
    ROLE_SET_CONTEXT,
    ROLE_SIGNAL_STACK,
    ROLE_READS_RETURN_ADDRESS,
    ROLE_THREAD_EXIT, /* musl's pthread_exit, which does not unwind the stack */
    ROLE_FIND_OBJECT, /* these two are how an unwinder finds its tables */
    ROLE_LIST_OBJECTS,
    ROLE_EXEC, /* the thread is about to start a program, which may need hooks from outside */
    ROLE_GO_RETURN,
    ROLE_GO_RECOVERY, /* runtime.deferreturn: a recovered panic has dropped frames */
    ROLE_GO_EXIT,
    ROLE_GO_CREATING,
    ROLE_GO_CREATED,
};

enum site_flag {
    SITE_IS_ROOT = 1 << 0,
    SITE_IS_SYSTEM = 1 << 1,
    SITE_HAS_WRAPPER = 1 << 2,   /* the preloaded library wraps it */
    SITE_HAS_ARGUMENTS = 1 << 3, /* to capture */
    SITE_HAS_RESULT = 1 << 4,
    SITE_RETURNS_STRING = 1 << 5,
    SITE_IS_SHOWN = 1 << 6,    /* with ROLE_EXEC: it is also a call like any other */
    SITE_HAS_FETCHES = 1 << 7, /* which take the place of its arguments: see wire/fetches.h */
};

/*
 * Describes a hooked function. It is stored in the thunk, at a fixed distance before the displaced
 * instructions, so the runtime finds it without a lookup.
 */
struct call_site {
    uint32_t id;
    uint8_t role;
    uint8_t flags;
    uint16_t stack_words; /* of arguments to capture */
    uint32_t strings;     /* a bit for each word of a captured_arguments that points at a string */
};

enum {
    FLOAT_REGISTERS = 8,
    MAX_STACK_WORDS = 32 - ARGUMENT_REGISTERS, /* as call_site.strings has a bit for each */
    MAX_CAPTURED_STRING = 64,
    /* A captured string starts with one byte: its length, or one of these. */
    STRING_GOES_ON = MAX_CAPTURED_STRING + 1,
    STRING_UNREADABLE = 0xff,
};

/* The text of an EVENT_VALUES is one of these two, and then the strings. */
struct captured_arguments {
    uint64_t floats[FLOAT_REGISTERS * WORDS_PER_FLOAT];
    uint64_t words[ARGUMENT_REGISTERS + MAX_STACK_WORDS]; /* only as many as the site has */
};

struct captured_result {
    uint64_t word;
    uint64_t real;
    uint64_t long_real[2];
};

/* Relocations for the thunks: what to add to a field, once their load address is known. */
enum fixup_kind {
    FIXUP_DISTANCE, /* from the thunks to the module: see add_to_distance */
    FIXUP_THUNKS,   /* 64 bits: an address */
    FIXUP_MODULE,
    FIXUP_HEAP_STUBS,
    FIXUP_ENTRY_STUB,
    FIXUP_FLOOR, /* 32 bits: the TLS offset of shadow.floor */
    FIXUP_ROOT_FLOOR,
    FIXUP_KINDS,
};

struct plan_fixup {
    uint32_t offset;
    uint32_t kind;
};

static inline void plan_fixup_apply(struct plan_fixup fixup, char *thunks, const uint64_t *addends)
{
    typedef uint64_t __attribute__((aligned(1), may_alias)) wide;
    typedef uint32_t __attribute__((aligned(1), may_alias)) narrow;
    if (fixup.kind == FIXUP_DISTANCE)
        *(narrow *)(thunks + fixup.offset) =
            add_to_distance(*(narrow *)(thunks + fixup.offset), addends[fixup.kind]);
    else if (fixup.kind >= FIXUP_THUNKS && fixup.kind <= FIXUP_ENTRY_STUB)
        *(wide *)(thunks + fixup.offset) += addends[fixup.kind];
    else
        *(narrow *)(thunks + fixup.offset) += (uint32_t)addends[fixup.kind];
}

struct plan_patch {
    uint64_t jump;       /* where to write the jump to the thunk */
    uint64_t short_jump; /* where to write a shorter jump to that jump, or 0 */
    uint32_t thunk;
    uint32_t group; /* the index of the first patch of its function */
    uint8_t expected[JUMP_SIZE + SHORT_JUMP_SIZE]; /* the bytes that the two replace */
};

/* The patches, the fixups and the thunks follow this header. Addresses lack the load bias. */
struct hook_plan {
    uint64_t start; /* the thunks must be within a jump of all from here to the end */
    uint64_t end;
    uint32_t is_system; /* calls from it to system functions are not shown */
    uint32_t patch_count;
    uint32_t fixup_count;
    uint32_t thunks_size;
    struct plan_segment {
        uint64_t start;
        uint64_t end;
        uint64_t protection; /* as the loader has mapped it */
    } code[MAX_PLAN_SEGMENTS];
};

struct plan_reply {
    _Atomic uint64_t request; /* the order of the record that it answers; set last */
    uint64_t offset;          /* in the session's file */
    uint64_t size;            /* 0: nothing to do */
};

struct call_area {
    struct call_settings settings;
    _Atomic uint64_t missed_patches;
    _Atomic uint64_t skipped_probes;
    _Atomic uint64_t dropped_calls; /* not derivable from lost events, which include values */
};
