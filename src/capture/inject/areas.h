/* The memory that dwell maps in a process. Each area says what it is, for a later dwell to find. */
#pragma once

#include "capture/inject/tracee.h"
#include "symbols/elf_file.h"

#define AREA_MAGIC "dwell\0a1"

enum area_kind {
    AREA_LIBRARY,
    AREA_HOOKS,
    AREA_LOOKUP_HOOKS,
};

struct area_header {
    char magic[sizeof AREA_MAGIC - 1];
    uint32_t kind;
    uint32_t change_count; /* the code_changes that follow it */
    uint64_t start;
    uint64_t size;
    uint64_t code_end;
    uint64_t injection; /* these two are of a library */
    char build_id[2 * BUILD_ID_MAX_BYTES + 8];
};

typedef VECTOR(struct area_header) area_vector;

void areas_find(const struct tracee *tracee, area_vector *areas);
/*
 * Maps `area->size` bytes of code in a paused process, and sets `start`. Unless `near` is empty,
 * they are within a jump of all of that.
 */
struct error *area_map(struct tracee *tracee, struct area_header *area, struct elf_segment near);

static inline uint64_t whole_pages(uint64_t size)
{
    return (size + PAGE_SIZE - 1) & PAGE_MASK;
}
