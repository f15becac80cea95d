#include "capture/preloading.h"

#include <fcntl.h>
#include <unistd.h>

#include "symbols/go_table.h"
#include "unwind/machine.h"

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

enum preload_obstacle preloading_obstacle_of(const struct elf_file *file)
{
    if (!machine_runs(file))
        return OBSTACLE_FOREIGN;
    if (((file->status.st_mode & S_ISUID) && file->status.st_uid != getuid()) ||
        ((file->status.st_mode & S_ISGID) && file->status.st_gid != getgid()))
        return OBSTACLE_PRIVILEGED;
    if (elf_file_is_static(file))
        return go_built(file) ? OBSTACLE_STATIC_GO : OBSTACLE_STATIC;
    return OBSTACLE_NONE;
}

/* False for a script. Deinitialise the file either way. */
static bool open_program(struct elf_file *file, const char *command)
{
    AUTO_FREE char *path = find_program(command);
    struct error *not_a_binary = elf_file_open(file, path ?: "");
    error_free(not_a_binary);
    return !not_a_binary;
}

enum preload_obstacle preloading_obstacle(const char *command)
{
    CLEANUP(elf_file_deinit) struct elf_file file;
    return open_program(&file, command) ? preloading_obstacle_of(&file) : OBSTACLE_NONE;
}

bool preloading_is_go(const char *command)
{
    CLEANUP(elf_file_deinit) struct elf_file file;
    return open_program(&file, command) && go_built(&file);
}

const char *preloading_obstacle_text(enum preload_obstacle obstacle)
{
    static const char *const texts[] = {
        [OBSTACLE_FOREIGN] = "is not a 64-bit program for this processor",
        [OBSTACLE_STATIC] = "is statically linked",
        [OBSTACLE_STATIC_GO] = "is a statically linked Go program",
        [OBSTACLE_PRIVILEGED] = "is set-user-id or set-group-id",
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

struct error *preloading_variable(const char *library_name, char **variable)
{
    AUTO_FREE char *library = NULL;
    struct error *error = find_private_library(library_name, &library);
    if (!library)
        return error;
    if (strpbrk(library, " :")) {
        /* LD_PRELOAD has no quoting. This descriptor stays open for as long as we run. */
        int descriptor = open(library, O_RDONLY | O_CLOEXEC);
        if (descriptor < 0)
            return error_from_errno("cannot open %s", library);
        free(library);
        library = format_string("/proc/%d/fd/%d", getpid(), descriptor);
    }
    const char *others = getenv("LD_PRELOAD");
    *variable =
        format_string("LD_PRELOAD=%s%s%s", library, others ? ":" : "", others ? others : "");
    return NULL;
}
