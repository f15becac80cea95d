/* Usage: exceptions SHAPE COUNT. Unwinding through traced calls; link it with entries_*.S. */
#include <pthread.h>
#include <unistd.h>

#include "shapes.h"

struct failure {
    long code;
};

extern "C" {

using entry = long(long value, long (*callback)(long));
entry callback_inside, callback_across, push_then_call;

TRACED void release(const char *name)
{
    printf("released %s\n", name);
    stay();
}

class guard
{
    const char *name;

  public:
    __attribute__((always_inline)) explicit guard(const char *name) : name(name)
    {
    }
    __attribute__((always_inline)) ~guard()
    {
        release(name);
    }
};

TRACED void caught(long code)
{
    printf("caught %ld\n", code);
    stay();
}

TRACED long thrower(long code)
{
    throw failure{code};
}

TRACED void guarded(long code)
{
    const guard held{"guarded"};
    thrower(code);
}

TRACED void rethrower(long code)
{
    try {
        guarded(code);
    } catch (failure &error) {
        caught(error.code++);
        throw;
    }
}

/* The values live across the throw are in callee-saved registers, which the unwinder restores. */
TRACED void catcher(long a, long b, long c, long d, long e, long f)
{
    try {
        rethrower(a);
    } catch (const failure &error) {
        caught(error.code);
    }
    printf("%ld %ld %ld %ld %ld %ld\n", a, b, c, d, e, f);
    stay();
}

TRACED void root_rethrow(long count)
{
    for (long i = 0; i < count; i++)
        catcher(i, i + 2, i + 3, i + 5, i + 7, i + 11);
    stay();
}

TRACED void root_thrown_out_of(long code)
{
    guarded(code);
    stay();
}

TRACED void throw_out_of_root(long count)
{
    for (long i = 0; i < count; i++) {
        try {
            root_thrown_out_of(i);
        } catch (const failure &error) {
            caught(error.code);
        }
    }
}

TRACED void root_throw_through_first_bytes(long code)
{
    entry *const functions[] = {callback_inside, callback_across, push_then_call};
    for (entry *function : functions) {
        try {
            function(code, thrower);
        } catch (const failure &error) {
            caught(error.code);
        }
    }
}

TRACED void root_uncaught(long code)
{
    printf("throwing %ld\n", code);
    thrower(code);
    stay();
}

static ucontext_t scheduler, coroutine;

TRACED void yield_then_throw(long code)
{
    const guard held{"coroutine"};
    swapcontext(&coroutine, &scheduler);
    thrower(code);
}

TRACED void root_in_coroutine()
{
    try {
        yield_then_throw(2);
    } catch (const failure &error) {
        caught(error.code);
    }
}

TRACED void resume()
{
    swapcontext(&scheduler, &coroutine);
    stay();
}

TRACED void root_throw_on_coroutine(long code)
{
    static char stack[SIDE_STACK_BYTES];
    prepare_coroutine(&coroutine, stack, root_in_coroutine, &scheduler);
    resume();
    try {
        thrower(code);
    } catch (const failure &error) {
        caught(error.code);
    }
    resume();
    stay();
}

static pthread_barrier_t started;

TRACED void wait_for_cancel()
{
    const guard held{"waiter"};
    pthread_barrier_wait(&started);
    for (;;)
        pause();
}

TRACED void *root_cancelled(void *argument)
{
    const guard held{"thread"};
    wait_for_cancel();
    return argument;
}

TRACED void exit_thread(void *result)
{
    pthread_exit(result);
}

TRACED void *root_exiting(void *argument)
{
    const guard held{"thread"};
    exit_thread(argument);
    return nullptr;
}

TRACED void end_threads(long count)
{
    pthread_t thread;
    void *result;
    pthread_barrier_init(&started, nullptr, 2);
    pthread_create(&thread, nullptr, root_cancelled, nullptr);
    pthread_barrier_wait(&started);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    printf("cancelled: %d\n", result == PTHREAD_CANCELED);
    pthread_create(&thread, nullptr, root_exiting, &count);
    pthread_join(thread, &result);
    printf("exited: %d\n", result == &count);
}
}

int main(int argc, char **argv)
{
    static const shape shapes[] = {
        {"rethrow", root_rethrow},
        {"throw_out_of_root", throw_out_of_root},
        {"throw_through_first_bytes", root_throw_through_first_bytes},
        {"throw_on_coroutine", root_throw_on_coroutine},
        {"uncaught", root_uncaught},
        {"end_threads", end_threads},
    };
    return run_shape(shapes, sizeof(shapes) / sizeof(*shapes), argc, argv);
}
