/* A service that does as each line of its input says, inside one call and one span that last. */
#include <dwell.h>
#include <signal.h>
#include <string.h>

#include "burn.h"

static void *volatile kept[1000];
static int kept_count;

KEPT static void keep_a_block(void)
{
    kept[kept_count++] = malloc(1000);
}

KEPT static void serve(int milliseconds)
{
    dwell_request *request = dwell_request_begin(milliseconds > 100 ? "slow" : "quick");
    dwell_span span = dwell_span_start("waiting");
    usleep((useconds_t)milliseconds * 1000);
    dwell_span_end(span);
    dwell_request_end(request);
}

KEPT static void obey(void)
{
    DWELL_SCOPE("lasting");
    for (char line[64]; fgets(line, sizeof line, stdin); puts("done"), fflush(stdout)) {
        int number = (int)strtol(line + strcspn(line, " "), NULL, 10);
        for (int i = 0; line[0] == 'k' && i < number; i++)
            keep_a_block();
        for (int i = 0; line[0] == 'f' && i < number; i++)
            free(kept[--kept_count]);
        for (int i = 0; line[0] == 'n' && i < number; i++)
            dwell_notef("noise", "%lx", random());
        if (line[0] == 's')
            serve(number);
        if (line[0] == 'r')
            raise(number);
    }
}

int main(void)
{
    obey();
    return 0;
}
