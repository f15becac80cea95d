/* The sizes in thunks and return stubs, on which both the recorder and the runtime depend. */
#pragma once

#include <stdint.h>

enum {
    JUMP_SIZE = 4,
    SHORT_JUMP_SIZE = 0, /* any instruction has room for a whole jump */
    JUMP_REACH = (1 << 27) - 1,
    THUNKS_MUST_REACH_DATA = 0,
    ARGUMENT_REGISTERS = 8,
    WORDS_PER_FLOAT = 2, /* of a register, to capture: a long double fills one */
    GO_ARGUMENT_REGISTERS = 16,
    GO_FLOAT_REGISTERS = 16,
    THUNK_FLOOR_TEST_SIZE = 24, /* from the call_site to the displaced code */
    /* Fewer than on x86-64, to make up for the address space that goes into aligning things for
     * pages of 64 KiB: it counts against a program that locks its memory. */
    RETURN_STUBS = 112 << 10,
    RETURN_STUB_SIZE = 16,
    RETURN_STUB_RETURN = 4, /* the offset in a stub that its call returns to */
    JUMP_OPCODE = 0x14000000,
    JUMP_DISTANCE_BITS = 0x03ffffff,
};

/* For the `b` that a FIXUP_DISTANCE points at. */
static inline uint32_t add_to_distance(uint32_t jump, uint64_t distance)
{
    return JUMP_OPCODE | ((jump + (uint32_t)(distance >> 2)) & JUMP_DISTANCE_BITS);
}

/* Encodes into `bytes` a jump that will run at address `from`, with one store. */
static inline void encode_jump(volatile uint8_t *bytes, uint64_t from, uint64_t to)
{
    typedef uint32_t __attribute__((aligned(1), may_alias)) instruction;
    *(volatile instruction *)bytes = add_to_distance(0, to - from);
}

/* Where such a jump leads, or 0 if the bytes are not one. */
static inline uint64_t decode_jump(const uint8_t *bytes, uint64_t from)
{
    uint32_t jump;
    __builtin_memcpy(&jump, bytes, sizeof jump);
    return (jump & ~(uint32_t)JUMP_DISTANCE_BITS) == JUMP_OPCODE
               ? from + (uint64_t)((int32_t)(jump << 6) >> 4)
               : 0;
}

/* No plan asks for one. */
static inline void encode_short_jump(volatile uint8_t *bytes, uint64_t from, uint64_t to)
{
    (void)bytes, (void)from, (void)to;
}

/*
 * A no-op, a movz to xzr, that follows each of the finisher's blocking calls, by which a later
 * pause knows them.
 */
#define FINISHER_MARKER 0xff, 0x8e, 0x8c, 0xd2

enum {
    FINISHER_CHANGES_STACKS = 1, /* it needs more than Go keeps free on a goroutine's */
    FINISHER_STACK_SIZE = 1792,  /* all that it uses below the thread's stack pointer */
    /* From a marker to the call with which the finisher asks whether a signal handler has run. */
    FINISHER_QUESTION_OFFSET = 8,
};

#define SHADOW_STACK_TUNABLE "aarch64_gcs"
