/* Leaves the work to a child. Argument: gigabytes to have resident at the fork. */
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

DISTINCT static void child_work(void)
{
    BURN(300);
}

int main(int count, char **arguments)
{
    size_t size = count > 1 ? (size_t)atoi(arguments[1]) << 30 : 1;
    char *volatile memory = malloc(size);
    CHECK(memory);
    memset(memory, 1, size);
    for (int i = 0; i < 3; i++) {
        pid_t child = fork();
        CHECK(child >= 0);
        if (child == 0) {
            if (i == 0)
                child_work();
            _exit(memory[size - 1] + 2);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 3);
    }
    return 0;
}
