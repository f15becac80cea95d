/*
 * A master with workers, as many services are. Arguments: how many workers, and how many
 * milliseconds each spends before it is ready. Each line of input is a cue:
 *
 *   work   each worker computes, sleeps and leaks, once
 *   fork   a new worker does so, and ends
 *   exec   likewise, after an exec of this program and a pause
 *   quit   the workers end
 */
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

enum {
    MOST_WORKERS = 1000
};

static long work_ms = 60;

KEPT static void leak(void)
{
    memset(used(malloc(100000)), 1, 100000);
    free(used(malloc(7000)));
}

KEPT static void nap(void)
{
    usleep((useconds_t)work_ms * 1000);
    NO_TAIL_CALL();
}

KEPT static void serve(void)
{
    BURN(work_ms);
    nap();
    leak();
    NO_TAIL_CALL();
}

KEPT static void warm_up(long milliseconds)
{
    BURN(milliseconds);
}

static void run_worker(int cues, int answers, long warm_up_ms)
{
    char cue = 0;
    warm_up(warm_up_ms);
    CHECK(write(answers, &cue, 1) == 1);
    while (read(cues, &cue, 1) == 1 && cue == 'w') {
        serve();
        CHECK(write(answers, &cue, 1) == 1);
    }
    _exit(0);
}

static void run_briefly(const char *program, int execs)
{
    pid_t child = fork();
    if (!child && execs)
        execl(program, program, "once", NULL);
    if (!child) {
        serve();
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(int count, char **arguments)
{
    if (strcmp(arguments[1], "once") == 0) {
        sleep(2);
        serve();
        return 0;
    }
    int workers = atoi(arguments[1]), answers[2];
    static int cues[MOST_WORKERS];
    work_ms = count > 3 ? atol(arguments[3]) : work_ms;
    CHECK(pipe(answers) == 0);
    for (int i = 0; i < workers; i++) {
        int ends[2];
        CHECK(pipe(ends) == 0);
        if (!fork()) {
            for (int other = 0; other < i; other++)
                close(cues[other]);
            close(ends[1]);
            run_worker(ends[0], answers[1], atol(arguments[2]));
        }
        close(ends[0]);
        cues[i] = ends[1];
    }
    char line[16] = "w";
    do {
        for (int i = 0; i < workers && (*line == 'w' || *line == 'q') && line[1]; i++)
            CHECK(write(cues[i], line, 1) == 1);
        for (int i = 0; i < workers && *line == 'w'; i++)
            CHECK(read(answers[0], &(char){0}, 1) == 1);
        while (*line == 'q' && wait(NULL) > 0)
            continue;
        if (*line == 'f' || *line == 'e')
            run_briefly(arguments[0], *line == 'e');
        puts("done");
        fflush(stdout);
    } while (fgets(line, sizeof line, stdin));
    return 0;
}
