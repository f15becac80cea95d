/* The sizes in thunks and return stubs, on which both the recorder and the runtime depend. */
#pragma once

#include <stdint.h>

enum {
    JUMP_SIZE = 5,
    SHORT_JUMP_SIZE = 2,
    JUMP_REACH = INT32_MAX,
    THUNKS_MUST_REACH_DATA = 1, /* as a moved instruction keeps its distance to its operand */
    ARGUMENT_REGISTERS = 6,
    WORDS_PER_FLOAT = 1, /* of a register, to capture */
    GO_ARGUMENT_REGISTERS = 9,
    GO_FLOAT_REGISTERS = 15,
    THUNK_FLOOR_TEST_SIZE =
        11, /* the compare and branch between the call_site and the displaced code */
    /* The most distinct return addresses that shown calls can have: see runtime/calls/shadow.h. */
    RETURN_STUBS = 128 << 10,
    RETURN_STUB_SIZE = 16,
    RETURN_STUB_RETURN = 4, /* the offset in a stub that its call returns to */
    GO_PROBE_MARKER_SIZE = 8,
};

/* Each encodes into `bytes` a jump that will run at address `from`. The opcode is stored last. */
static inline void encode_jump(volatile uint8_t *bytes, uint64_t from, uint64_t to)
{
    for (int i = 1; i < JUMP_SIZE; i++)
        bytes[i] = (uint8_t)((to - from - JUMP_SIZE) >> 8 * (i - 1));
    bytes[0] = 0xe9;
}

/* Where such a jump leads, or 0 if the bytes are not one. */
static inline uint64_t decode_jump(const uint8_t *bytes, uint64_t from)
{
    int32_t distance;
    __builtin_memcpy(&distance, bytes + 1, sizeof distance);
    return bytes[0] == 0xe9 ? from + JUMP_SIZE + (uint64_t)distance : 0;
}

static inline void encode_short_jump(volatile uint8_t *bytes, uint64_t from, uint64_t to)
{
    bytes[1] = (uint8_t)(to - from - SHORT_JUMP_SIZE);
    bytes[0] = 0xeb;
}

/* For the 32 bits that a FIXUP_DISTANCE points at. */
static inline uint32_t add_to_distance(uint32_t field, uint64_t distance)
{
    return field + (uint32_t)distance;
}

/* A no-op that follows each of the finisher's blocking calls, by which a later pause knows them. */
#define FINISHER_MARKER 0x0f, 0x1f, 0x80, 'd', 'w', 'e', 'l'

enum {
    FINISHER_CHANGES_STACKS = 0,
    FINISHER_STACK_SIZE = 640 /* all that it uses below the thread's stack pointer */
};

#define SHADOW_STACK_TUNABLE "SHSTK"
