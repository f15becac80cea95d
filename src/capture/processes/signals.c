#include "capture/processes/signals.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

/*
 * Nothing in a signal says whether it was sent to one process or to the group, and passing on one
 * that the program has already had would deliver it twice. So an idle process in the group keeps
 * every signal pending, and answers when asked whether it has this one.
 */
_Noreturn static void run_witness(int socket)
{
    prctl(PR_SET_NAME, "signal-witness");
    dup2(socket, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    for (unsigned char number; read(STDIN_FILENO, &number, 1) == 1;) {
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, number);
        bool pending = sigtimedwait(&one, NULL, &(struct timespec){0}) > 0;
        write_fully(STDIN_FILENO, &pending, sizeof pending);
    }
    _exit(0);
}

/* Forks twice, so that the recorder's children are the program's processes and no others. */
static int start_witness(void)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return -1;
    pid_t middle = fork();
    if (middle == 0) {
        if (fork() == 0)
            run_witness(sockets[1]);
        _exit(0);
    }
    if (middle > 0)
        waitpid(middle, NULL, 0);
    close(sockets[1]);
    struct timeval patience = {.tv_sec = 1};
    setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    return sockets[0];
}

struct error *signals_init(struct signals *signals, bool with_witness)
{
    static const int handled[] = {SIGINT,  SIGTERM, SIGHUP,  SIGQUIT,
                                  SIGUSR1, SIGUSR2, SIGALRM, SIGCHLD};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(handled); i++)
        sigaddset(&set, handled[i]);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN)
        sigdelset(&set, SIGHUP); /* as under nohup */
    signals->descriptor = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    signals->witness = -1;
    if (signals->descriptor < 0)
        return error_from_errno("cannot watch for signals");

    /* With these blocked, a write fails with an error that we can report. */
    sigaddset(&set, SIGPIPE);
    sigaddset(&set, SIGXFSZ);
    sigaddset(&set, SIGTTOU);
    sigprocmask(SIG_BLOCK, &set, &signals->original_mask);
    /* If this were ignored, the program's status would be thrown away. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &signals->original_child_action);
    if (with_witness)
        signals->witness = start_witness();
    return NULL;
}

bool signals_next(struct signals *signals, struct received_signal *received)
{
    struct signalfd_siginfo info;
    if (read(signals->descriptor, &info, sizeof info) != sizeof info)
        return false;
    unsigned char number = (unsigned char)info.ssi_signo;
    *received = (struct received_signal){.number = number};
    if (number != SIGCHLD && signals->witness >= 0 &&
        (!write_fully(signals->witness, &number, 1) ||
         read(signals->witness, &received->reached_group, 1) != 1))
        received->reached_group = info.ssi_code == SI_KERNEL;
    return true;
}

void signals_restore(const struct signals *signals)
{
    sigaction(SIGCHLD, &signals->original_child_action, NULL);
    sigprocmask(SIG_SETMASK, &signals->original_mask, NULL);
}

void signals_deinit(struct signals *signals)
{
    close_pointee(&signals->descriptor);
    close_pointee(&signals->witness);
}
