/* Works, then runs itself with no environment at all, where it works again. */
#include <unistd.h>

#include "burn.h"

DISTINCT static void before_exec(void)
{
    BURN(100);
}

DISTINCT static void after_exec(void)
{
    BURN(300);
}

int main(int count, char **arguments)
{
    if (count > 1) {
        CHECK(!environ[0]);
        after_exec();
        puts("survived");
        return 0;
    }
    before_exec();
    execve(arguments[0], (char *[]){arguments[0], "again", NULL}, (char *[]){NULL});
    return 1;
}
