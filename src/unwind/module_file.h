/* Finds the bytes of a file that a process has mapped, whatever has become of its path. */
#pragma once

#include "symbols/elf_file.h"

#define VDSO_PATH "[vdso]"

/* What the sampler saw of a file. It tells the file from another that has taken its path. */
struct file_identity {
    const char *path;
    uint64_t inode;      /* or 0 */
    int64_t modified_ns; /* or 0 */
    char build_id[2 * BUILD_ID_MAX_BYTES + 1];
    int64_t mapped_ns; /* wall clock; 0 if unknown */
};

/* The pid of one that another tool recorded. Its files are sought on disk, and in perf's cache. */
enum {
    PAST_PROCESS = -1
};

/* Where it was seen. With a pid of 0, the file is dwell's own and its path is trusted. */
struct file_sighting {
    pid_t pid;
    uint64_t start; /* of a mapping; or, if `end` is 0, the load bias */
    uint64_t end;
};

enum file_origin {
    FILE_ORIGINAL,
    FILE_REBUILT, /* from the process's memory */
    /* The rest say why there is no file. */
    FILE_NOT_ELF,
    FILE_OVERWRITTEN,
    FILE_GONE_AND_UNMAPPED,
    FILE_GONE_AND_MEMORY_DENIED,
    FILE_DENIED,
    FILE_NO_DESCRIPTOR,
    FILE_NOT_HERE,
};

/* `file` is to be deinitialised in any case. */
enum file_origin module_file_open(struct elf_file *file, const struct file_identity *identity,
                                  struct file_sighting sighting);
/* Where perf keeps a copy of a binary. `name` is "elf", "vdso" or "kallsyms". To free. */
NEVER_NULL char *perf_cache_path(const char *build_id, const char *name);
/* Where packages put their libraries. */
bool is_system_library_path(const char *path);
/* Without the " (deleted)" that the kernel adds. */
struct text path_before_deletion(const char *path);
