#include "capture/inject/pacing.h"

#include "capture/inject/pause.h"

/* How long threads get to leave the code that has to change. The wait doubles with each try. */
#define FIRST_WAIT_NS (100 * MICROSECOND)
#define PATIENCE_NS (3 * SECOND)

/* After a pause that used up its time, the process runs for at least this long. */
#define SHORTEST_REST_NS (8 * MILLISECOND)

bool tracee_let_run(struct tracee *tracee, struct retry *retry)
{
    tracee_release(tracee);
    retry->wait_ns = LESSER(GREATER(2 * retry->wait_ns, FIRST_WAIT_NS), LONGEST_WAIT_NS);
    retry->waited_ns += retry->wait_ns;
    /* Run it for as long as it was paused, or its clients would see one long pause. */
    int64_t paused_ns = LESSER(monotonic_ns() - tracee->paused_at_ns, LONGEST_WAIT_NS);
    nanosleep(&(struct timespec){.tv_nsec = GREATER(retry->wait_ns, paused_ns)}, NULL);
    return retry->waited_ns < PATIENCE_NS;
}

void tracee_rest(struct tracee *tracee)
{
    tracee_release(tracee);
    int64_t paused_ns = LESSER(monotonic_ns() - tracee->paused_at_ns, LONGEST_WAIT_NS);
    nanosleep(&(struct timespec){.tv_nsec = GREATER(2 * paused_ns, SHORTEST_REST_NS)}, NULL);
}

bool await_next_removal(struct tracee *tracee, enum removal_result result, struct retry *retry)
{
    if (result != REMOVAL_OUT_OF_TIME)
        return tracee_let_run(tracee, retry);
    tracee_rest(tracee);
    return true;
}
