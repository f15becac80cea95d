/* The processor's registers, numbered as DWARF numbers them. */
#pragma once

#include <stdint.h>

enum {
    REGISTER_RAX,
    REGISTER_RDX,
    REGISTER_RCX,
    REGISTER_RBX,
    REGISTER_RSI,
    REGISTER_RDI,
    REGISTER_FP,
    REGISTER_SP,
    REGISTER_R8,
    REGISTER_R12 = 12,
    REGISTER_R14 = 14,
    REGISTER_PC = 16,
    REGISTER_COUNT,
    REGISTER_LINK = REGISTER_COUNT, /* there is none, so it is never known */
};

/* The index of each in a ucontext_t's gregs. */
#define SIGNAL_CONTEXT_PLACES \
    { \
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9, \
            REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP \
    }

enum {
    /* How far below the stack pointer a function may keep data. */
    RED_ZONE_SIZE = 128,
    /* How far a call moves the stack pointer. */
    CALL_PUSH_SIZE = 8,
    /* How far above a Go caller's stack pointer its callee's arguments begin. */
    GO_ARGUMENTS_OFFSET = 0,
    LARGEST_PAGE = 4096,
};

/* Where a saved return address leads. */
static inline uint64_t without_signature(uint64_t return_address)
{
    return return_address;
}

/* Part of a session's version, so that an emulated program does not join a recorder of its host. */
#define SESSION_PROCESSOR ""
