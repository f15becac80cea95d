/* The one search for the files that hold a binary's names. docs/symbols.md lists the places. */
#pragma once

#include <sys/types.h>

#include "symbols/elf_file.h"

struct debug_search {
    const char *path;          /* of the binary, which need not be there */
    bool may_download;         /* and so wait for a server, which a recorder never does */
    struct warnings *warnings; /* for what is found and cannot be used; or NULL */
};

/*
 * The binary's separate debug file, or else its .gnu_debugdata. A file from another build is never
 * taken. These leave `debug` initialised either way.
 */
bool debug_file_find(struct elf_file *debug, const struct elf_file *binary,
                     const struct debug_search *search);
/* The same, with no downloads and no warnings. */
bool debug_file_open(struct elf_file *debug, const struct elf_file *binary, const char *path);
/* With no binary at hand. `link` is a path at which the file may be, or NULL. */
bool debug_file_find_by_id(struct elf_file *debug, const char *build_id, const char *link,
                           const struct debug_search *search);

typedef VECTOR(char *) path_list;
#define AUTO_PATHS CLEANUP(path_list_deinit)
void path_list_deinit(path_list *paths);

/* Appends the places where the binary's .dwp file may be. */
void list_package_paths(path_list *paths, const char *binary_path);
/* Appends the places on PPROF_BINARY_PATH where a copy of the binary may be. */
void list_binary_paths(path_list *paths, const char *binary_path, const char *build_id);

/*
 * If the process sees other files than we do, as in a container, later searches also look in its
 * /usr/lib/debug and in its folder of this binary, even after it has ended. For any thread.
 */
void debug_search_add_process(pid_t pid, const char *binary_path);
