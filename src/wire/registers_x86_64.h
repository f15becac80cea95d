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
    REGISTER_PC = 16,
    REGISTER_COUNT,
};

enum {
    /* What a function leaves as its caller had it. */
    PRESERVED_REGISTERS = 1 << REGISTER_RBX | 1 << REGISTER_FP | 0xf << REGISTER_R12,
    /* How far below the stack pointer a function may keep data. */
    RED_ZONE_SIZE = 128,
};
