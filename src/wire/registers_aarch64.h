/* The processor's registers, numbered as DWARF numbers them. */
#pragma once

#include <stdint.h>

enum {
    REGISTER_GOROUTINE = 28, /* in Go */
    REGISTER_FP,
    REGISTER_LINK,
    REGISTER_SP,
    REGISTER_PC,
    REGISTER_COUNT,
};

enum {
    /* How far below the stack pointer a function may keep data. C keeps none; Go, a word. */
    RED_ZONE_SIZE = 16,
    /* How far a call moves the stack pointer. */
    CALL_PUSH_SIZE = 0,
    /* How far above a Go caller's stack pointer its callee's arguments begin. */
    GO_ARGUMENTS_OFFSET = 8,
    LARGEST_PAGE = 64 << 10,
};

#define LARGEST_USER_ADDRESS ((UINT64_C(1) << 48) - 1)

/*
 * Where a saved return address leads. Pointer authentication signs it in the bits that addresses
 * do not use. xpaclri knows which those are here, and the mask is for a perf.data from elsewhere.
 */
static inline uint64_t without_signature(uint64_t return_address)
{
    register uint64_t link __asm__("x30") = return_address;
    __asm__("hint #7" : "+r"(link));
    return link & LARGEST_USER_ADDRESS;
}

/* Part of a session's version, so that an emulated program does not join a recorder of its host. */
#define SESSION_PROCESSOR "arm"

/* Some instructions that both the recorder and the runtime look for. */
#define INSTRUCTION_SYSTEM_CALL 0xd4000001U      /* svc #0 */
#define INSTRUCTION_CHOOSE_SIGRETURN 0xd2801168U /* mov x8, #139 */
#define INSTRUCTION_RETURN 0xd65f03c0U
#define INSTRUCTION_CALL_TARGET 0xd503245fU /* bti c */
