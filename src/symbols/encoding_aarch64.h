/*
 * The few A64 instructions that dwell looks for in whole modules, or writes itself: branches, and
 * those that make or use an address. Each is a mask away. Capstone decodes the rest.
 */
#pragma once

#include "symbols/elf_file.h"
#include "wire/registers.h"

enum {
    INSTRUCTION_SIZE = 4,
    ENCODED_SP = 31, /* in some fields it means the zero register */
};

#define INSTRUCTION_NO_OPERATION 0xd503201fU

/* 0, which is a trap, if the file has none there. */
static inline uint32_t a64_at(const struct elf_file *file, uint64_t address)
{
    struct cursor code = elf_file_at(file, address);
    return address % INSTRUCTION_SIZE ? 0 : cursor_u32(&code);
}

static inline uint32_t a64_bits(uint32_t word, unsigned lowest, unsigned count)
{
    return word >> lowest & ((1U << count) - 1);
}

static inline uint64_t a64_signed_bits(uint32_t word, unsigned lowest, unsigned count)
{
    return (uint64_t)((int32_t)(word << (32 - lowest - count)) >> (32 - count));
}

/* Rd or Rt. */
static inline unsigned a64_first_register(uint32_t word)
{
    return a64_bits(word, 0, 5);
}

/* Rn. */
static inline unsigned a64_base_register(uint32_t word)
{
    return a64_bits(word, 5, 5);
}

enum a64_flow {
    A64_GOES_ON,
    A64_JUMPS,
    A64_BRANCHES, /* on a condition */
    A64_CALLS,
    A64_JUMPS_BY_REGISTER,
    A64_CALLS_BY_REGISTER,
    A64_RETURNS,
    A64_TRAPS,
};

static inline bool a64_tests_bit(uint32_t word)
{
    return (word & 0x7e000000) == 0x36000000;
}

static inline enum a64_flow a64_flow_of(uint32_t word)
{
    static const enum a64_flow by_register[8] = {A64_JUMPS_BY_REGISTER,
                                                 A64_CALLS_BY_REGISTER,
                                                 A64_RETURNS,
                                                 A64_TRAPS,
                                                 A64_TRAPS,
                                                 A64_TRAPS,
                                                 A64_TRAPS,
                                                 A64_TRAPS};
    if ((word & 0x7c000000) == 0x14000000)
        return word >> 31 ? A64_CALLS : A64_JUMPS;
    if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000 || a64_tests_bit(word))
        return A64_BRANCHES;
    if ((word & 0xfe000000) == 0xd6000000)
        return by_register[a64_bits(word, 21, 3)];
    /* udf, brk and hlt */
    return !(word >> 16) || word >> 21 == 0x6a1 || word >> 21 == 0x6a2 ? A64_TRAPS : A64_GOES_ON;
}

/* Of a direct jump, branch or call; or else 0. */
static inline uint64_t a64_target(uint32_t word, uint64_t address)
{
    enum a64_flow flow = a64_flow_of(word);
    if (flow == A64_JUMPS || flow == A64_CALLS)
        return address + a64_signed_bits(word, 0, 26) * INSTRUCTION_SIZE;
    return flow == A64_BRANCHES
               ? address +
                     a64_signed_bits(word, 5, a64_tests_bit(word) ? 14 : 19) * INSTRUCTION_SIZE
               : 0;
}

/* adr or adrp. */
static inline bool a64_takes_address(uint32_t word)
{
    return (word & 0x1f000000) == 0x10000000;
}

static inline bool a64_takes_page(uint32_t word)
{
    return a64_takes_address(word) && word >> 31;
}

static inline uint64_t a64_taken_address(uint32_t word, uint64_t address)
{
    uint64_t distance = a64_signed_bits(word, 5, 19) << 2 | a64_bits(word, 29, 2);
    return a64_takes_page(word) ? ((address >> 12) + distance) << 12 : address + distance;
}

/* add Xd, Xn, #immediate */
static inline bool a64_adds_constant(uint32_t word)
{
    return word >> 23 == 0x122;
}

static inline uint64_t a64_added_constant(uint32_t word)
{
    return (uint64_t)a64_bits(word, 10, 12) << 12 * a64_bits(word, 22, 1);
}

static inline bool a64_uses_memory(uint32_t word)
{
    return (word & 0x0a000000) == 0x08000000;
}

static inline bool a64_loads_literal(uint32_t word)
{
    return (word & 0x3b000000) == 0x18000000;
}

static inline uint64_t a64_literal_address(uint32_t word, uint64_t address)
{
    return address + a64_signed_bits(word, 5, 19) * INSTRUCTION_SIZE;
}

/* A load or store at a fixed offset from its base register, which it leaves as it is. */
struct a64_access {
    unsigned count; /* of registers; 0 if the instruction is not of this kind */
    unsigned size;  /* of each */
    unsigned registers[2];
    uint64_t offset;
    bool is_load;
    bool is_vector;
};

static inline struct a64_access a64_access_of(uint32_t word)
{
    struct a64_access access = {.registers = {a64_first_register(word), a64_bits(word, 10, 5)},
                                .is_load = a64_bits(word, 22, 1),
                                .is_vector = a64_bits(word, 26, 1)};
    if ((word & 0x3b800000) == 0x29000000) {
        access.count = 2;
        access.size = 4U << (access.is_vector ? word >> 30 : word >> 31);
        access.offset = a64_signed_bits(word, 15, 7) * access.size;
        return access;
    }
    bool is_scaled = (word & 0x3b000000) == 0x39000000;
    bool is_wide_or_signed = a64_bits(word, 23, 1);
    access.count = is_scaled || (word & 0x3b200c00) == 0x38000000;
    access.size = access.is_vector && is_wide_or_signed ? 16 : 1U << (word >> 30);
    access.is_load |= !access.is_vector && is_wide_or_signed;
    access.offset =
        is_scaled ? (uint64_t)a64_bits(word, 10, 12) * access.size : a64_signed_bits(word, 12, 9);
    return access;
}

/* Any `bti`. */
static inline bool a64_marks_branch_target(uint32_t word)
{
    return (word & ~0xc0U) == 0xd503241f;
}

/* paciasp or pacibsp, which mark a branch target too. */
static inline bool a64_signs_link(uint32_t word)
{
    return (word & ~0x40U) == 0xd503233f;
}

/*
 * For a jump or call by register at that address: the slot at a fixed address that the register was
 * loaded from just before, as in a PLT entry; or 0.
 */
static inline uint64_t a64_slot_of_branch(const struct elf_file *file, uint64_t address)
{
    unsigned wanted = a64_base_register(a64_at(file, address));
    /* The load may be followed by an add, and by a check of the pointer's signature. */
    for (uint64_t at = address - INSTRUCTION_SIZE; address - at < 16; at -= INSTRUCTION_SIZE) {
        uint32_t load = a64_at(file, at), page = a64_at(file, at - INSTRUCTION_SIZE);
        struct a64_access access = a64_access_of(load);
        if (a64_first_register(load) != wanted)
            continue;
        return access.count == 1 && access.is_load && a64_takes_page(page) &&
                       a64_first_register(page) == a64_base_register(load)
                   ? a64_taken_address(page, at - INSTRUCTION_SIZE) + access.offset
                   : 0;
    }
    return 0;
}
