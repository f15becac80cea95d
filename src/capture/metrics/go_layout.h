/* Where a Go program's runtime keeps its statistics, as its DWARF tells. Nothing is guessed. */
#pragma once

#include "symbols/elf_file.h"

enum {
    GO_GENERATIONS = 3,
    GO_PAUSES = 256,
    MAX_GO_SIZE_CLASSES = 256,
    MAX_GO_STATISTICS_SIZE = 64 << 10,
};

/* Addresses are the file's own. Each number is 8 bytes unless it says otherwise. */
struct go_statistics_layout {
    uint64_t entry;      /* the program's */
    uint64_t start_time; /* tells one run of the runtime from the next */
    uint64_t memstats;
    uint64_t memstats_size;

    /* Offsets in memstats. */
    uint64_t generations;
    uint64_t generation_size;
    uint64_t current_generation; /* 4 bytes */
    uint64_t collections;        /* 4 bytes */
    uint64_t paused_ns;
    uint64_t pauses;

    /* Offsets in a generation. */
    uint64_t tiny_count;
    struct go_side {
        uint64_t large_bytes;
        uint64_t large_count;
        uint64_t small_counts;
    } allocated, freed;
    size_t class_count;
    uint16_t class_sizes[MAX_GO_SIZE_CLASSES];

    /* The goroutines are those ever made, less the runtime's own and those that are kept spare. */
    uint64_t goroutines_made;
    uint64_t not_counted[3];     /* 4 bytes each; 0 for none */
    uint64_t processors;         /* a slice of pointers */
    uint64_t spare_in_processor; /* an offset, of 4 bytes */
};

struct error *go_statistics_layout_read(struct go_statistics_layout *layout,
                                        const struct elf_file *file, const char *path);
