/*
 * Every way into each function of a module, from a sweep of its code and a search of its data.
 *
 * A function here is the range of one unwind entry, so a cold part that the compiler has split off
 * is one too. The list may have entrances that are never taken, or that are data among the code.
 * It must not lack any that a compiler makes: a missing one would pass a guess off as certain.
 */
#pragma once

#include "base/map.h"
#include "symbols/elf_file.h"

enum entrance_kind {
    ENTRANCE_CALL,
    ENTRANCE_JUMP,    /* from outside the function; or the code before it runs on into it */
    ENTRANCE_POINTER, /* its address is taken or exported, so any indirect call may lead to it */
};

/* Addresses are the file's own. */
struct entrance {
    uint64_t function; /* where that starts */
    uint64_t site;     /* the instruction, or 0 for a pointer in data */
    uint64_t source;   /* the start of the function that has the instruction, or 0 */
    uint8_t length;    /* of the instruction */
    uint8_t kind;
    bool is_to_start;
};

struct entrances {
    VECTOR(struct entrance) list; /* sorted by function */
    struct map resizing;          /* functions that may call alloca, or realign the stack */
};

/* It takes about 10 ms for each megabyte of code. */
void entrances_find(struct entrances *entrances, const struct elf_file *file);

static inline void entrances_deinit(struct entrances *entrances)
{
    vector_free(&entrances->list);
    map_deinit(&entrances->resizing);
}

#define entrances_each(entrance, entrances, start) \
    for (const struct entrance *(entrance) = \
             (entrances)->list.items + \
             vector_upper_bound(&(entrances)->list, function, (start)-1); \
         (entrance) < (entrances)->list.items + (entrances)->list.count && \
         (entrance)->function == (start); \
         (entrance)++)
