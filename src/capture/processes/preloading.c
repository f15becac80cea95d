#include "capture/processes/preloading.h"

#include <fcntl.h>
#include <unistd.h>

#include "processor/processor.h"
#include "symbols/go_table.h"
#include "wire/gate.h"

enum {
    /* Saves reading all of a large static program. Stripped, musl is under 1 MiB. */
    LARGEST_LOADER = 16 << 20
};

/* As execvp will find it. To free, or NULL. */
static char *find_program(const char *command)
{
    if (strchr(command, '/'))
        return copy_string(command);
    const char *search_path = getenv("PATH");
    AUTO_FREE char *folders = copy_string(search_path ? search_path : "/bin:/usr/bin");
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *path = format_string("%s/%s", *folder ? folder : ".", command);
        if (access(path, X_OK) == 0)
            return TAKE(path);
    }
    return NULL;
}

/* The path of the program's dynamic loader, to free, or NULL. */
static char *find_loader(const struct elf_file *file)
{
    elf_each (entry, file->elf, ELF_SEGMENTS) {
        if (entry.segment.p_type != PT_INTERP)
            continue;
        struct cursor path = elf_file_at(file, entry.segment.p_vaddr);
        if (!path.failed)
            return copy_prefix((const char *)path.at,
                               LESSER(cursor_left(&path), entry.segment.p_filesz));
    }
    return NULL;
}

static bool holds_text(const struct elf_file *file, const char *text)
{
    return memmem(file->bytes.at, cursor_left(&file->bytes), text, strlen(text));
}

/* By the start of its usage message. It has no name, so it would pass for a static program. */
static bool is_musl_loader(const struct elf_file *file)
{
    return file->header.e_type == ET_DYN && !file->has_interpreter &&
           cursor_left(&file->bytes) < LARGEST_LOADER && holds_text(file, "musl libc (");
}

static enum preload_obstacle obstacle_in_loader(const struct elf_file *loader)
{
#ifdef PORTABLE
    return OBSTACLE_NONE; /* that build has libraries for both */
#endif
    if (is_musl_loader(loader))
        return OBSTACLE_MUSL;
    /* The message with which glibc, until 2.35, refuses the library: see runtime/gate/gate.c. */
    return holds_text(loader, "ELF load command alignment not page-aligned") ? OBSTACLE_OLD_GLIBC
                                                                             : OBSTACLE_NONE;
}

static enum preload_obstacle obstacle_in_dynamic_program(const struct elf_file *file)
{
    AUTO_FREE char *path = find_loader(file);
    if (!path) /* it is a loader, run by hand */
        return obstacle_in_loader(file);
    CLEANUP(elf_file_deinit) struct elf_file loader;
    struct error *unreadable = elf_file_open(&loader, path);
    error_free(unreadable);
    return unreadable ? OBSTACLE_NONE : obstacle_in_loader(&loader);
}

enum preload_obstacle preloading_obstacle_of(const struct elf_file *file)
{
    if (file->header.e_machine == EM_386)
        return OBSTACLE_32_BIT;
    if (!processor_runs(host_processor, file))
        return OBSTACLE_FOREIGN;
    if (((file->status.st_mode & S_ISUID) && file->status.st_uid != getuid()) ||
        ((file->status.st_mode & S_ISGID) && file->status.st_gid != getgid()))
        return OBSTACLE_PRIVILEGED;
    if (elf_file_is_static(file) && !is_musl_loader(file))
        return go_built(file) ? OBSTACLE_STATIC_GO : OBSTACLE_STATIC;
    return obstacle_in_dynamic_program(file);
}

bool preloading_open_program(struct elf_file *file, const char *command)
{
    AUTO_FREE char *path = find_program(command);
    struct error *not_a_binary = elf_file_open(file, path ?: "");
    error_free(not_a_binary);
    return !not_a_binary;
}

enum preload_obstacle preloading_obstacle(const char *command)
{
    CLEANUP(elf_file_deinit) struct elf_file file;
    return preloading_open_program(&file, command) ? preloading_obstacle_of(&file) : OBSTACLE_NONE;
}

bool preloading_is_go(const char *command)
{
    CLEANUP(elf_file_deinit) struct elf_file file;
    return preloading_open_program(&file, command) && go_built(&file);
}

const char *preloading_obstacle_text(enum preload_obstacle obstacle)
{
    static const char *const texts[] = {
        [OBSTACLE_FOREIGN] = "is not a 64-bit program for this processor",
        [OBSTACLE_STATIC] = "is statically linked",
        [OBSTACLE_STATIC_GO] = "is a statically linked Go program",
        [OBSTACLE_PRIVILEGED] = "is set-user-id or set-group-id",
        [OBSTACLE_32_BIT] = "is a 32-bit program",
        [OBSTACLE_MUSL] = "is linked with musl",
        [OBSTACLE_OLD_GLIBC] = ("runs with a glibc older than " OLDEST_GLIBC),
    };
    return texts[obstacle];
}

struct error *find_private_library(const char *name, char **path)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return error_from_errno("cannot find where dwell is installed");
    AUTO_FREE char *expected = format_string("%.*s" PRELOAD_FOLDER_FROM_BIN "/%s",
                                             (int)(path_base(self) - self), self, name);
    *path = realpath(expected, NULL);
    return *path ? NULL : error_from_errno("dwell's installation is incomplete: %s", expected);
}

struct error *preloading_variable(bool with_heap, bool with_calls, char **variable)
{
    AUTO_FREE char *ending =
        format_string("%s%s.so", with_heap ? "-heap" : "", with_calls ? "-calls" : "");
    AUTO_FREE char *library_name = format_string("libdwell-preload%s", ending);
    AUTO_FREE char *library = NULL;
    TRY(find_private_library(library_name, &library));
    AUTO_FREE char *gate_name = format_string("gate" GATE_PATH_MARK "%s", ending);
    AUTO_FREE char *gate = NULL;
    TRY(find_private_library(gate_name, &gate));
    AUTO_FREE char *folder = NULL;
    struct error *error = find_private_library("gate", &folder);
    if (!folder)
        return error;
    if (strpbrk(folder, " :$")) {
        /* LD_PRELOAD has no quoting. This descriptor stays open for as long as we run. */
        int descriptor = open(folder, O_PATH | O_CLOEXEC);
        if (descriptor < 0)
            return error_from_errno("cannot open %s", folder);
        free(folder);
        folder = format_string("/proc/%d/fd/%d", getpid(), descriptor);
    }
    const char *others = getenv("LD_PRELOAD");
    *variable = format_string("LD_PRELOAD=%s" GATE_PATH_MARK "%s%s%s", folder, ending,
                              others ? ":" : "", others ? others : "");
    return NULL;
}
