/* Usage: shapes SHAPE COUNT. Code that is hard to trace; link it with entries_*.S. */
#include <complex.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shapes.h"

#define LENGTH(array) (sizeof(array) / sizeof(*(array)))
#if defined(__x86_64__)
#define AVX __attribute__((target("avx")))
#else
#define AVX
#endif

typedef double four_lanes __attribute__((vector_size(32)));

typedef long entry(long value, long (*callback)(long));
entry loop_head_inside, far_loop_head_inside, loop_head_at_start, tight_loop_at_start, jumped_into,
    jumps_into_another, rejoined_from_cold, switch_case_inside, three_bytes, short_jump, four_bytes,
    packed_first, packed_second, packed_last, relative_load, relative_address, relative_compare,
    relative_vector, relative_jump, relative_call, call_first, callback_inside, callback_across,
    push_then_call, short_branch, jump_first, counter_branch, conditional_tail_call, marked,
    marked_relative, marked_loop;
void one_byte(void), marked_and_empty(void), touch_nothing(void);
long ping(long length);
void *tail_dlopen(const char *path, int flags);
void keep_scratch_registers(void *values, void (*callee)(void));
void keep_wide_registers(void *values, void (*callee)(void));

#define SHOW(function, value) printf(#function " %ld\n", function(value, leaf))

TRACED long leaf(long value)
{
    return 3 * value + 1;
}

TRACED void afterwards(void)
{
    puts("afterwards");
    stay();
}

/* First bytes */

TRACED void branch_targets(long count)
{
    SHOW(loop_head_inside, count);
    SHOW(far_loop_head_inside, count);
    SHOW(loop_head_at_start, 10 * count);
    SHOW(tight_loop_at_start, 0x57);
    SHOW(jumped_into, count);
    SHOW(jumps_into_another, count);
    SHOW(rejoined_from_cold, count);
}

TRACED void jump_table(long count)
{
    SHOW(switch_case_inside, count);
}

TRACED void short_functions(long count)
{
    one_byte();
    SHOW(three_bytes, count);
    SHOW(four_bytes, count);
    SHOW(short_jump, count);
    SHOW(packed_first, count);
    SHOW(packed_second, count);
    SHOW(packed_last, count);
}

TRACED void relative_first(long count)
{
    SHOW(relative_load, count);
    SHOW(relative_address, count);
    SHOW(relative_compare, count);
    SHOW(relative_vector, count);
    SHOW(relative_jump, count);
    SHOW(relative_call, count);
}

TRACED void calls_first(long count)
{
    SHOW(call_first, count);
    SHOW(callback_inside, count);
    SHOW(callback_across, count);
    SHOW(push_then_call, count);
}

TRACED void branches_first(long count)
{
    SHOW(jump_first, count);
    SHOW(short_branch, 0);
    SHOW(short_branch, count);
    SHOW(counter_branch, 0);
    SHOW(counter_branch, count);
    SHOW(conditional_tail_call, 0);
    SHOW(conditional_tail_call, count);
}

TRACED void endbr64_first(long count)
{
    marked_and_empty();
    SHOW(marked, count);
    SHOW(marked_relative, count);
    SHOW(marked_loop, 10 * count);
}

TRACED void root_first_bytes(long count)
{
    branch_targets(count);
    jump_table(count);
    short_functions(count);
    relative_first(count);
    calls_first(count);
    branches_first(count);
    endbr64_first(count);
    stay();
}

/* Registers and arguments */

static inline __attribute__((always_inline)) void
check_registers(void (*keep)(void *values, void (*callee)(void)), long count)
{
    unsigned long values[64];
    long changed = 0;
    for (long turn = 0; turn < count; turn++) {
        for (size_t i = 0; i < LENGTH(values); i++)
            values[i] = (turn + i + 1) * 0x9e3779b97f4a7c15;
        keep(values, touch_nothing);
        for (size_t i = 0; i < LENGTH(values); i++)
            changed += values[i] != (turn + i + 1) * 0x9e3779b97f4a7c15;
    }
    printf("%ld registers changed\n", changed);
}

/* gcc sees which registers this leaves alone, and its caller keeps values in them. */
static __attribute__((noinline)) long frugal(long value)
{
    return value * value + 12345;
}

TRACED long keep_many_values(long a, long b, long c, long d, long e, double f)
{
    long first = frugal(a);
    long second = frugal(first ^ b);
    return first + second * a + b * c + d * e + (c ^ e) + (long)(f * (double)d);
}

TRACED void root_scratch_registers(long count)
{
    check_registers(keep_scratch_registers, count);
    printf("%ld\n", keep_many_values(3, 5, 7, 11, 13, 2.5));
}

TRACED AVX four_lanes blend(four_lanes a, four_lanes b, const char *label, four_lanes c)
{
    return a * b + c + (double)label[0];
}

TRACED AVX void root_avx(long count)
{
    check_registers(keep_wide_registers, count);
    four_lanes lanes = blend((four_lanes){1, 2, 3, 4}, (four_lanes){5, 6, 7, 8}, "lanes",
                             (four_lanes){0.5, 0.25, 0.125, 0.0625});
    printf("%a %a %a %a\n", lanes[0], lanes[1], lanes[2], lanes[3]);
}

TRACED long double extended(long double a, int scale, long double b)
{
    return a / b * scale;
}

TRACED long double complex extended_pair(long double real, long double imaginary)
{
    return real / 3 + imaginary / 7 * I;
}

TRACED double variadic(const char *kinds, ...)
{
    va_list arguments;
    double total = 0;
    va_start(arguments, kinds);
    for (; *kinds; kinds++)
        total = 2 * total + (*kinds == 'i' ? va_arg(arguments, int) : va_arg(arguments, double));
    va_end(arguments);
    return total;
}

TRACED long on_the_stack(long a, long b, long c, long d, long e, long f, long seventh,
                         const char *eighth, long ninth)
{
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * seventh + eighth[1] + 9 * ninth;
}

struct large {
    long parts[5];
};

TRACED struct large reversed(struct large large, long added)
{
    struct large result;
    for (size_t i = 0; i < LENGTH(large.parts); i++)
        result.parts[i] = large.parts[LENGTH(large.parts) - 1 - i] + added;
    return result;
}

TRACED ldiv_t two_integers(long value)
{
    return (ldiv_t){.quot = value / 7, .rem = value % 7};
}

TRACED double complex two_doubles(double real, float imaginary)
{
    return real / 3 + imaginary * I;
}

TRACED const char *unreadable_string(const char *text)
{
    return text + 1;
}

TRACED void root_arguments(long count)
{
    printf("%La\n", extended(1.0L + count, 3, 7.0L));
    long double complex pair = extended_pair(1, 2);
    printf("%La %La\n", creall(pair), cimagl(pair));
    printf("%a\n", variadic("didididididididdd", 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 5.5, 6,
                            6.5, 7, 7.5, 8.5, 9.5));
    printf("%ld\n", on_the_stack(1, 2, 3, 4, 5, 6, 77, "eight", -99));
    struct large large = reversed((struct large){{1, 2, 3, 4, 5}}, 10);
    printf("%ld %ld %ld\n", large.parts[0], large.parts[2], large.parts[4]);
    ldiv_t integers = two_integers(100);
    printf("%ld %ld\n", integers.quot, integers.rem);
    double complex doubles = two_doubles(1, 2.5F);
    printf("%a %a\n", creal(doubles), cimag(doubles));
    errno = EDOM;
    const char *moved = unreadable_string((const char *)16);
    printf("%p, errno %d\n", (const void *)moved, errno);
}

/* Jumps */

static sigjmp_buf landing;

TRACED void jump_out(void)
{
    siglongjmp(landing, 1);
}

TRACED void above_the_jump(void)
{
    jump_out();
    stay();
}

TRACED void root_longjmp(long count)
{
    volatile long landed = 0;
    if (sigsetjmp(landing, false))
        landed++;
    if (landed < count)
        above_the_jump();
    printf("%ld jumps\n", landed);
    afterwards();
    stay();
}

TRACED void root_tail_calls(long count)
{
    printf("%ld\n", ping(count));
    afterwards();
    stay();
}

TRACED void root_loader(long count)
{
    (void)count;
    void *neighbour = tail_dlopen("$ORIGIN/neighbour.so", RTLD_NOW | RTLD_GLOBAL);
    if (!neighbour) {
        puts(dlerror());
        exit(1);
    }
    int (*is_defined_again)(void) = (int (*)(void))dlsym(neighbour, "is_defined_again");
    printf("defined again: %d\n", is_defined_again());
}

/* Coroutines */

static ucontext_t scheduler, coroutines[2];
static char coroutine_stacks[LENGTH(coroutines)][SIDE_STACK_BYTES];
static size_t running;
static long turns;

TRACED void yield(void)
{
    swapcontext(&coroutines[running], &scheduler);
    printf("%zu has %ld\n", running, leaf((long)running));
}

TRACED void resume(size_t coroutine)
{
    running = coroutine;
    swapcontext(&scheduler, &coroutines[coroutine]);
    stay();
}

TRACED void take_turns(void)
{
    for (long turn = 0; turn < turns; turn++)
        yield();
    stay();
}

TRACED void root_in_coroutine(void)
{
    take_turns();
    stay();
}

static inline __attribute__((always_inline)) void schedule(void (*body)(void), long count)
{
    turns = count;
    for (size_t i = 0; i < LENGTH(coroutines); i++)
        prepare_coroutine(&coroutines[i], coroutine_stacks[i], body, &scheduler);
    for (long turn = 0; turn <= count; turn++)
        for (size_t i = 0; i < LENGTH(coroutines); i++)
            resume(i);
    afterwards();
    stay();
}

TRACED void root_scheduler(long count)
{
    schedule(take_turns, count);
}

TRACED void roots_in_coroutines(long count)
{
    schedule(root_in_coroutine, count);
}

TRACED void root_on_every_stack(long count)
{
    schedule(root_in_coroutine, count);
}

/* Signals */

static char low_signal_stack[SIDE_STACK_BYTES];
static volatile sig_atomic_t handled;

static void handle(int number, void (*handler)(int), char *stack)
{
    stack_t alternate = {.ss_sp = stack, .ss_size = SIDE_STACK_BYTES};
    alternate.ss_flags = stack ? 0 : SS_DISABLE;
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK | SA_RESTART};
    if (sigaltstack(&alternate, NULL) != 0 || sigaction(number, &action, NULL) != 0)
        abort();
}

TRACED void in_handler(void)
{
    handled++;
}

TRACED void returning_handler(int number)
{
    (void)number;
    in_handler();
    stay();
}

TRACED void jumping_handler(int number)
{
    (void)number;
    handled++;
    jump_out();
    stay();
}

TRACED void interrupted(void)
{
    raise(SIGUSR1);
    stay();
}

/* A handler's frames can be just below those that it interrupts, far from them, or above them. */
TRACED void root_signals(long count)
{
    char high_stack[SIDE_STACK_BYTES];
    char *stacks[] = {NULL, low_signal_stack, high_stack};
    for (size_t i = 0; i < LENGTH(stacks); i++) {
        handle(SIGUSR1, returning_handler, stacks[i]);
        for (handled = 0; handled < count;)
            interrupted();
    }
    afterwards();
    handle(SIGUSR1, SIG_DFL, NULL);
}

TRACED void root_signal_jumps(long count)
{
    char high_stack[SIDE_STACK_BYTES];
    char *stacks[] = {NULL, low_signal_stack, high_stack};
    for (volatile size_t i = 0; i < LENGTH(stacks); i++) {
        handle(SIGUSR1, jumping_handler, stacks[i]);
        handled = 0;
        sigsetjmp(landing, true);
        if (handled < count)
            interrupted();
    }
    afterwards();
    handle(SIGUSR1, SIG_DFL, NULL);
}

static void set_alarm(long first_us, long then_us)
{
    struct itimerval timer = {.it_value.tv_usec = first_us, .it_interval.tv_usec = then_us};
    setitimer(ITIMER_REAL, &timer, NULL);
}

/* These signals land anywhere, the tracer's own code included. What varies goes to stderr. */
TRACED void root_timer_signals(long count)
{
    long calls = 0, wrong = 0;
    handle(SIGALRM, returning_handler, NULL);
    set_alarm(50, 50);
    for (; handled < count; calls++)
        wrong += leaf(calls) != 3 * calls + 1;
    set_alarm(0, 0);
    printf("%ld wrong\n", wrong);
    fprintf(stderr, "made %ld calls and handled %d signals\n", calls, handled);
    afterwards();
    stay();
}

TRACED void spin(void)
{
    set_alarm(30, 0);
    for (;;)
        leaf(0);
}

TRACED void root_timer_jumps(long count)
{
    handle(SIGALRM, jumping_handler, NULL);
    sigsetjmp(landing, true);
    if (handled < count)
        spin();
    printf("%d jumps\n", handled);
    afterwards();
    stay();
}

/* Processes and threads */

TRACED void leave_child(bool by_exec)
{
    if (by_exec)
        execlp("echo", "echo", "from the child", (char *)NULL);
    _exit(7);
}

TRACED void spawn(bool by_exec)
{
    int status;
    pid_t child = vfork();
    if (child == 0)
        leave_child(by_exec); /* NOLINT(clang-analyzer-unix.Vfork): programs do this. */
    waitpid(child, &status, 0);
    printf("status %ld\n", leaf(WEXITSTATUS(status)));
}

TRACED void root_vfork(long count)
{
    (void)count;
    spawn(false);
    spawn(true);
    afterwards();
    stay();
}

static pthread_barrier_t started;

TRACED void clean_up(void *name)
{
    puts(name);
    stay();
}

TRACED void wait_for_cancel(void)
{
    pthread_barrier_wait(&started);
    for (;;)
        pause();
}

TRACED void guarded(void)
{
    pthread_cleanup_push(clean_up, "cleaned up");
    wait_for_cancel();
    pthread_cleanup_pop(false);
}

TRACED void *root_cancelled(void *argument)
{
    guarded();
    return argument;
}

static void cancel(long count)
{
    pthread_barrier_init(&started, NULL, 2);
    for (long i = 0; i < count; i++) {
        pthread_t thread;
        void *result;
        pthread_create(&thread, NULL, root_cancelled, NULL);
        pthread_barrier_wait(&started);
        pthread_cancel(thread);
        pthread_join(thread, &result);
        printf("cancelled: %d\n", result == PTHREAD_CANCELED);
    }
}

/* Stack overflow */

static volatile long deepest;

TRACED void recurse(long depth)
{
    volatile char ballast[200];
    ballast[0] = 1;
    deepest = depth;
    if (ballast[0])
        recurse(depth + 1);
    ballast[0] = 0;
}

static void shrink_limits(void)
{
    setrlimit(RLIMIT_STACK, &(struct rlimit){1 << 18, 1 << 18});
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
}

TRACED void root_overflow(long count)
{
    shrink_limits();
    printf("%ld\n", count);
    recurse(1);
    stay();
}

TRACED void root_caught_overflow(long count)
{
    shrink_limits();
    handle(SIGSEGV, jumping_handler, low_signal_stack);
    if (sigsetjmp(landing, true))
        fprintf(stderr, "reached %ld\n", deepest);
    if (handled < count)
        recurse(1);
    printf("%d overflows\n", handled);
    afterwards();
    stay();
}

int main(int argc, char **argv)
{
    static const struct shape shapes[] = {
        {"first_bytes", root_first_bytes},
        {"scratch_registers", root_scratch_registers},
        {"avx", root_avx},
        {"arguments", root_arguments},
        {"longjmp", root_longjmp},
        {"tail_calls", root_tail_calls},
        {"loader", root_loader},
        {"scheduler", root_scheduler},
        {"roots_in_coroutines", roots_in_coroutines},
        {"root_on_every_stack", root_on_every_stack},
        {"signals", root_signals},
        {"signal_jumps", root_signal_jumps},
        {"timer_signals", root_timer_signals},
        {"timer_jumps", root_timer_jumps},
        {"vfork", root_vfork},
        {"cancel", cancel},
        {"overflow", root_overflow},
        {"caught_overflow", root_caught_overflow},
    };
    return run_shape(shapes, LENGTH(shapes), argc, argv);
}
