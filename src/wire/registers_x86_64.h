/* The processor's registers, numbered as DWARF numbers them. */
#pragma once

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
};

enum {
    /* How far below the stack pointer a function may keep data. */
    RED_ZONE_SIZE = 128,
};

/* Part of a session's version, so that an emulated program does not join a recorder of its host. */
#define SESSION_PROCESSOR ""
