/*
 * A module is a body of code with addresses of its own. Most are binaries that observed processes
 * have mapped, each opened once for all of them. Others have no file: see module_create_of_kind.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "symbols/python_image.h"
#include "unwind/module_file.h"
#include "unwind/rule.h"
#include "unwind/thunk_map.h"

struct frame_kind;

struct module {
    atomic_uint references;
    char *path;
    char *seen_path; /* before symbolic links were resolved */
    struct file_identity identity;
    struct file_sighting sighting; /* the first */
    enum file_origin origin;
    bool readable; /* if not, there is only the path, and addresses are offsets in the file */
    bool is_go;
    struct python_image python;
    /* For the thread that unwinds. Others may read the file's bytes and segments, but no more. */
    struct elf_file file;
    struct rule_table rules;
    struct thunk_map thunks; /* empty unless it is hooked */
    struct map python_loops; /* a set of the starts of functions that have run Python frames */
    bool was_forgotten;      /* by the processes that had it mapped when it was overwritten */
    bool allocator_was_checked;
    bool libdwell_was_checked;
    bool door_was_sought;
    uint64_t door;         /* see wire/door.h; 0 if it has none */
    bool lacks_libdwell;   /* of this release; false until a check has found that */
    bool is_preloaded;     /* it is dwell's own */
    uint64_t return_stubs; /* 0 in a library of dwell's that follows no calls */
    uint64_t return_addresses;
    /* For the threads that name frames: see capture/names/frame_kind.h. */
    const struct frame_kind *kind; /* NULL for a binary, whose frames are native or Go */
    pthread_mutex_t names_lock;
    void *names;
    void (*destroy_names)(void *names);
};

struct module_cache {
    VECTOR(struct module *) modules;
    struct id_index index;
    size_t sweep_at;
    int64_t checked_ns; /* for overwritten files */
};

void module_cache_init(struct module_cache *cache);
/* `pid`, `start` and `end` are as in struct file_sighting. The cache keeps the module. */
NEVER_NULL struct module *module_cache_get(struct module_cache *cache,
                                           const struct file_identity *identity, pid_t pid,
                                           uint64_t start, uint64_t end);
void module_cache_deinit(struct module_cache *cache);

/*
 * For code that no ELF file holds. `name` stands for its path. It takes `names`, which are for the
 * kind's provider; `destroy_names` may be NULL. The caller has the one reference.
 */
NEVER_NULL struct module *module_create_of_kind(const struct frame_kind *kind, const char *name,
                                                void *names, void (*destroy_names)(void *));
/* Stands for what has been written over the module's file. It has no names. */
NEVER_NULL struct module *module_create_overwritten(const struct module *module);

/* Any thread may take and drop references. NULL, as a frame with no module has, is ignored. */
struct module *module_retain(struct module *module);
void module_release(struct module *module);
/*
 * Opens the module's file again, for a thread that needs libelf or libdw: their handles cannot be
 * shared. Deinitialise `file` after a failure too.
 */
struct error *module_open_again(const struct module *module, struct elf_file *file);
/* Tells the user why a binary has no names. To free. */
NEVER_NULL char *module_unreadable_notice(const struct module *module);
