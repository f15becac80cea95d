#include "capture/processes/launch.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

_Noreturn static void run_child(int socket, char *const *command, char *const *environment,
                                const struct signals *signals)
{
    char go;
    if (read(socket, &go, 1) == 1) {
        for (; *environment; environment++)
            putenv(*environment);
        signals_restore(signals);
        execvp(command[0], command);
        int cause = errno;
        write_fully(socket, &cause, sizeof cause);
    }
    _exit(EXIT_FAILURE);
}

struct error *launch_hold(struct launch *launch, char *const *command, char *const *environment,
                          const struct signals *signals)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return error_from_errno("cannot start %s", command[0]);
    AUTO_CLOSE int childs_end = sockets[1];
    *launch = (struct launch){.pid = fork(), .socket = sockets[0]};
    if (launch->pid > 0)
        return NULL;
    close_pointee(&launch->socket);
    if (launch->pid == 0)
        run_child(childs_end, command, environment, signals);
    launch->pid = 0;
    return error_from_errno("cannot start %s", command[0]);
}

int launch_release(struct launch *launch, void (*attend)(pid_t))
{
    /* A successful exec closes the other end. */
    int cause = 0;
    bool is_released = write_fully(launch->socket, "", 1);
    if (is_released && attend)
        attend(launch->pid);
    if (is_released && read(launch->socket, &cause, sizeof cause) > 0) {
        launch_abandon(launch);
        return cause;
    }
    close(launch->socket);
    *launch = (struct launch){0};
    return 0;
}

void launch_abandon(struct launch *launch)
{
    if (!launch->pid)
        return;
    close(launch->socket);
    waitpid(launch->pid, NULL, 0);
    *launch = (struct launch){0};
}
