/* Becomes another user if it is root, and then runs printenv in each of libc's ways. */
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    FORMS = 7,
    NOBODY = 65534
};

static void run(int form)
{
    const char *path = "/usr/bin/printenv";
    char *words[] = {"printenv", "LD_PRELOAD", "WORD", NULL};
    switch (form) {
    case 0:
        execve(path, words, environ);
        break;
    case 1:
        execv(path, words);
        break;
    case 2:
        execvp(words[0], words);
        break;
    case 3:
        execvpe(words[0], words, environ);
        break;
    case 4:
        execl(path, words[0], words[1], words[2], NULL);
        break;
    case 5:
        execlp(words[0], words[0], words[1], words[2], NULL);
        break;
    default:
        execle(path, words[0], words[1], words[2], NULL, (char *[]){"WORD=own", NULL});
    }
    abort();
}

/* The argument is a folder to lock itself out of, for as long as it runs. */
int main(int count, char **arguments)
{
    if (count != 2 || chmod(arguments[1], 0) != 0)
        return 1;
    for (int form = 0; form < FORMS; form++) {
        if (fork() == 0 && (geteuid() != 0 || setuid(NOBODY) == 0))
            run(form);
        wait(NULL);
    }
    return chmod(arguments[1], 0755);
}
