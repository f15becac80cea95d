/* The binaries that observed processes have mapped. Each is opened once, for all of them. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "symbols/symbolizer.h"
#include "unwind/rule.h"
#include "unwind/thunks.h"

#define VDSO_PATH "[vdso]"

/* What the sampler saw of a file. It tells the file from another that has taken its path. */
struct file_identity {
    const char *path;
    uint64_t inode;      /* or 0 */
    int64_t modified_ns; /* or 0 */
    char build_id[2 * BUILD_ID_MAX_BYTES + 1];
};

struct module {
    atomic_uint references;
    char *path;
    char *seen_path; /* before symbolic links were resolved */
    struct file_identity identity;
    bool readable; /* if not, there is only the path, and addresses are offsets in the file */
    /* For the thread that unwinds. */
    struct elf_file file;
    struct rule_table rules;
    struct thunk_map thunks; /* empty unless it is hooked */
    bool allocator_was_checked;
    bool libdwell_was_checked;
    bool is_preloaded;     /* it is dwell's own */
    uint64_t return_stubs; /* 0 in a library of dwell's that follows no calls */
    uint64_t return_addresses;
    /* For the thread that names addresses. */
    struct symbolizer *symbolizer;
};

struct module_cache {
    VECTOR(struct module *) modules;
    struct id_index index;
    size_t sweep_at;
    int64_t created_ns; /* wall clock */
};

void module_cache_init(struct module_cache *cache);
/* `start` and `end` are a mapping of the file in the process, if known. The cache keeps it. */
NEVER_NULL struct module *module_cache_get(struct module_cache *cache,
                                           const struct file_identity *identity, pid_t pid,
                                           uint64_t start, uint64_t end);
void module_cache_deinit(struct module_cache *cache);

/* Any thread may take and drop references. */
NEVER_NULL struct module *module_retain(struct module *module);
void module_release(struct module *module);
/* NULL if the module's file cannot be read, or no longer holds what the program ran. */
struct symbolizer *module_symbolizer(struct module *module);
/* Tells the user so. To free. */
NEVER_NULL char *module_unreadable_notice(const struct module *module);
