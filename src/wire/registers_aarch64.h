/* The processor's registers, numbered as DWARF numbers them. */
#pragma once

enum {
    REGISTER_FP = 29,
    REGISTER_LINK,
    REGISTER_SP,
    REGISTER_PC,
    REGISTER_COUNT,
};

enum {
    /* How far below the stack pointer a function may keep data. */
    RED_ZONE_SIZE = 0,
};

/* Part of a session's version, so that an emulated program does not join a recorder of its host. */
#define SESSION_PROCESSOR "a64"
