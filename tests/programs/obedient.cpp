/* A process to attach to. As many threads as its argument says loop over tiny functions.
 * It takes commands, one a line:
 *   check  answers "well" once each of those threads has made a whole turn
 *   hold   waits inside a call for the next line, and then returns, or throws if that is "throw"
 */
#include <atomic>
#include <cstring>
#include <pthread.h>
#include <unistd.h>

#include "burn.h"

static std::atomic<long> turns[8];
static char line[16];

KEPT void empty()
{
    NO_TAIL_CALL();
}

KEPT long leaf(long n)
{
    return n + 1;
}

/* Its first bytes are several short instructions, and among them a call. */
KEPT long turnOnce(long n, void (*callback)())
{
    callback();
    return leaf(n);
}

KEPT void rootTurn()
{
    for (long n = 0; n < 100; n++)
        CHECK(turnOnce(n, empty) == n + 1);
}

KEPT void cleanUp()
{
    leaf(0);
    NO_TAIL_CALL();
}

KEPT void rootAsked()
{
    cleanUp();
    NO_TAIL_CALL();
}

KEPT void hold()
{
    puts("holding");
    CHECK(fgets(line, sizeof line, stdin));
    if (strcmp(line, "throw\n") == 0)
        throw 1;
}

KEPT void rootHeld()
{
    hold();
    NO_TAIL_CALL();
}

static void *spin(void *counter)
{
    for (;;) {
        rootTurn();
        ++*static_cast<std::atomic<long> *>(counter);
    }
}

static void tryHolding()
{
    try {
        rootHeld();
        puts("returned");
    } catch (int) {
        puts("caught");
    }
}

int main(int count, char **arguments)
{
    CHECK(count == 2 && setvbuf(stdout, nullptr, _IOLBF, 0) == 0);
    const int spinners = atoi(arguments[1]);
    for (int i = 0; i < spinners; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, nullptr, spin, &turns[i]) == 0);
    }
    while (fgets(line, sizeof line, stdin)) {
        if (strcmp(line, "hold\n") == 0) {
            tryHolding();
            continue;
        }
        for (int i = 0; i < spinners; i++)
            for (const long before = turns[i]; turns[i] < before + 2;)
                usleep(100);
        rootAsked();
        puts("well");
    }
    puts("finished");
}
