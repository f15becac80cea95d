/* One kind of request, and one function's allocations, are larger by the factor in its argument. */
#include <dwell.h>
#include <unistd.h>

#include "burn.h"

KEPT static void parse(void)
{
    for (int i = 0; i < 2000; i++)
        free(used(malloc(100)));
}

KEPT static void cache(int factor)
{
    for (int i = 0; i < 2000 * factor; i++)
        free(used(malloc(100)));
}

int main(int count, char **arguments)
{
    int factor = atoi(arguments[count - 1]);
    for (int i = 0; i < 50; i++) {
        dwell_request *request = dwell_request_begin("steady");
        usleep(3000);
        dwell_request_end(request);
        request = dwell_request_begin("slowed");
        usleep(3000 * (useconds_t)factor);
        dwell_request_end(request);
        parse();
        cache(factor);
    }
    return 0;
}
