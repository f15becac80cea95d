/* An area is memory that dwell maps in a process. It has a header, so a later dwell can find it. */
#pragma once

#include "capture/inject/tracee.h"
#include "capture/processes/proc_files.h"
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
    union {
        uint64_t injection;   /* of a library: the address of its struct injection */
        int64_t mapped_at_ns; /* of hooks: tells the area from a later one at that address */
    };
    char build_id[2 * BUILD_ID_MAX_BYTES + 8]; /* of a library */
};

typedef VECTOR(struct area_header) area_vector;

void areas_find(const struct tracee *tracee, area_vector *areas);
void areas_find_in(const struct tracee *tracee, const struct proc_mappings *mappings,
                   area_vector *areas);
/* Drops the areas that have been unmapped. That is much quicker than finding them all again. */
void areas_refresh(const struct tracee *tracee, area_vector *areas);
bool areas_include(const area_vector *areas, enum area_kind kind);
/* Fills in the header of an area of `area->size` bytes, and adds that to the mappings. */
void area_settle(struct area_header *area, uint64_t start, struct proc_mappings *mappings);
/* The same, at free addresses that a jump reaches from all of `near`. It maps nothing. */
struct error *area_place(struct area_header *area, struct elf_segment near,
                         struct proc_mappings *mappings);

static inline bool area_is_same(const struct area_header *one, const struct area_header *other)
{
    return one->start == other->start && one->mapped_at_ns == other->mapped_at_ns &&
           one->change_count == other->change_count;
}

static inline uint64_t whole_pages(uint64_t size)
{
    return (size + page_size() - 1) & -page_size();
}
