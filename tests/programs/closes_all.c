/* Closes every descriptor, then checks that nothing uses the numbers behind its back. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

DISTINCT static void *work_after_closing(void *unused)
{
    BURN(200);
    return unused;
}

int main(void)
{
    for (int descriptor = 3; descriptor < 1024; descriptor++)
        CHECK(fcntl(descriptor, F_GETFD) < 0);
    closefrom(0);
    for (int descriptor = 0; descriptor < 32; descriptor++)
        CHECK(memfd_create("own", 0) == descriptor);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work_after_closing, NULL) == 0);
    work_after_closing(NULL);
    pthread_join(thread, NULL);
    for (int descriptor = 0; descriptor < 32; descriptor++)
        CHECK(lseek(descriptor, 0, SEEK_END) == 0);
    return 0;
}
