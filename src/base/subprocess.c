#include "base/subprocess.h"

#include <errno.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/scan.h"

static bool read_back(int descriptor, struct buffer *contents)
{
    return lseek(descriptor, 0, SEEK_SET) == 0 && read_to_end(descriptor, SIZE_MAX, contents);
}

struct error *subprocess_run(const char *const *command, struct text input, struct buffer *output)
{
    /* Files in memory, unlike pipes, never make either side wait for the other. */
    AUTO_CLOSE int in = memfd_create("input", MFD_CLOEXEC);
    AUTO_CLOSE int out = memfd_create("output", MFD_CLOEXEC);
    AUTO_CLOSE int errors = memfd_create("errors", MFD_CLOEXEC);
    if (in < 0 || out < 0 || errors < 0 || !write_fully(in, input.start, input.length) ||
        lseek(in, 0, SEEK_SET) != 0)
        return error_from_errno("cannot run %s", command[0]);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, in, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
    pid_t child;
    int failure = posix_spawnp(&child, command[0], &actions, NULL, (char *const *)command, environ);
    posix_spawn_file_actions_destroy(&actions);
    errno = failure;
    int status;
    if (failure || waitpid(child, &status, 0) < 0)
        return error_from_errno("cannot run %s", command[0]);
    if (status == 0)
        return read_back(out, output) ? NULL : error_from_errno("cannot read from %s", command[0]);
    AUTO_BUFFER struct buffer complaint = {0};
    read_back(errors, &complaint);
    return error_new("%s failed: %.*s", command[0], TEXT_ARGS(text_trim(buffer_text(&complaint))));
}
