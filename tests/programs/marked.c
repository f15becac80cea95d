/* Marks spans in the way that its first argument names. It is valid C and C++. */
#include <dwell.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"
#include "modes.h"

static long amount;
static dwell_span handed_over;
static uint64_t flow;

static void in_thread(void *(*start)(void *))
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, start, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void *finish_work(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    dwell_flow_receive(flow);
    dwell_span_note(handed_over, "by", "the worker");
    dwell_span_end(handed_over);
    return unused;
}

static void tour(void)
{
    DWELL_SCOPE(__func__);
    errno = EXDEV;
    {
        DWELL_SCOPE("inner");
        dwell_notef("rows", "%d of %s", 3, "many");
    }
    char name[] = "job 1";
    handed_over = dwell_span_start(name);
    name[0] = '?';
    flow = dwell_flow_send();
    dwell_instant("sent");
    CHECK(errno == EXDEV);
    in_thread(finish_work);
    dwell_span_end(handed_over);
}

static void odd_text(void)
{
    static char large[40001];
    for (int i = 0; i < 40000; i += 2)
        memcpy(large + i, "é", sizeof "é");
    dwell_span span = dwell_span_start("\"quoted\"\r\n\033[31m\xff");
    dwell_span_note(span, NULL, NULL);
    dwell_span_note(span, "large", large);
    dwell_span_notef(span, "formatted", "%s", large + 30000);
    dwell_span_notef(span, large, "%s", large);
    dwell_span_end(span);
    dwell_span_end(dwell_span_start(NULL));
}

static void *write_scopes(void *unused)
{
    for (long i = 0; i < amount; i++) {
        DWELL_SCOPE("outer");
        DWELL_SCOPE("inner");
    }
    return unused;
}

static void two_threads(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, write_scopes, NULL) == 0);
    write_scopes(NULL);
    CHECK(pthread_join(thread, NULL) == 0);
}

/* Writes once before and once after each line of its input, inside one long scope. */
static void on_cue(void)
{
    DWELL_SCOPE("whole");
    for (char line[16];
         puts("ready") >= 0 && fflush(stdout) == 0 && fgets(line, sizeof line, stdin);)
        write_scopes(NULL);
    dwell_instant("last");
}

static volatile long handled;
static sigjmp_buf escape;

static void on_alarm(int signal)
{
    (void)signal;
    DWELL_SCOPE("handler");
    dwell_note("from", "a signal handler");
    handled++;
}

static void start_alarms(void (*handler)(int), long microseconds)
{
    struct itimerval period = {{0, microseconds}, {0, microseconds}};
    CHECK(signal(SIGALRM, handler) != SIG_ERR && setitimer(ITIMER_REAL, &period, NULL) == 0);
}

static void under_signals(void)
{
    start_alarms(on_alarm, 30);
    for (long i = 0; i < amount; i++) {
        DWELL_SCOPE("outer");
        if (i % 8 == 0)
            dwell_note("text", "long enough to take several words of the ring");
    }
    start_alarms(SIG_IGN, 0);
    printf("%ld\n", handled);
}

static void jump_out(int signal)
{
    siglongjmp(escape, signal);
}

static void jumping_signals(void)
{
    if (!sigsetjmp(escape, 1))
        start_alarms(jump_out, 50);
    if (++handled < amount)
        for (;;)
            dwell_note("text", "long enough to take several words of the ring");
    start_alarms(SIG_IGN, 0);
    dwell_instant("last");
}

static void *one_scope(void *unused)
{
    DWELL_SCOPE("brief");
    return unused;
}

static void many_threads(void)
{
    for (long i = 0; i < amount; i++)
        in_thread(one_scope);
}

static void forking(void)
{
    DWELL_SCOPE("parent's scope");
    dwell_span span = dwell_span_start("parent's span");
    int channel[2];
    CHECK(pipe(channel) == 0);
    pid_t child = fork();
    if (child == 0) {
        dwell_instant("in child");
        flow = dwell_flow_send();
        CHECK(write(channel[1], &flow, sizeof flow) == sizeof flow);
    } else {
        CHECK(read(channel[0], &flow, sizeof flow) == sizeof flow && wait(NULL) == child);
        dwell_flow_receive(flow);
        dwell_instant("in parent");
    }
    dwell_span_end(span);
}

static void raw_fork(void)
{
    dwell_instant("before");
    if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) {
        write_scopes(NULL);
        _exit(0);
    }
    CHECK(wait(NULL) > 0);
    dwell_instant("after");
}

static void as_daemon(void)
{
    dwell_instant("before");
    CHECK(daemon(0, 0) == 0);
    usleep(100000);
    write_scopes(NULL);
    exit(0);
}

static void killed(void)
{
    DWELL_SCOPE("fatal");
    write_scopes(NULL);
    dwell_note("last", "words");
    raise(SIGKILL);
}

static void crashing(void)
{
    DWELL_SCOPE("fatal");
    write_scopes(NULL);
    dwell_note("last", "words");
    *(volatile int *)amount = 0;
}

static void made_up_flow(void)
{
    dwell_flow_receive((uint64_t)amount);
    dwell_instant("after");
}

static void *volatile kept;

/* Unlike the rest of its caller, this is wholly inside the caller's span. */
KEPT static void toil(long milliseconds)
{
    BURN(milliseconds);
}

__attribute__((noinline)) static void lex(void)
{
    DWELL_SCOPE("lex");
    kept = malloc(20);
    toil(100);
    NO_TAIL_CALL();
}

__attribute__((noinline)) static void parse(void)
{
    DWELL_SCOPE("parse");
    kept = malloc(1000);
    toil(150);
    lex();
}

static void *end_handed_over(void *unused)
{
    dwell_span_end(handed_over);
    return unused;
}

__attribute__((noinline)) static void render(void)
{
    handed_over = dwell_span_start("render");
    kept = malloc(300);
    toil(150);
    NO_TAIL_CALL();
}

__attribute__((noinline)) static void idle(void)
{
    kept = malloc(4);
    toil(100);
    NO_TAIL_CALL();
}

static void phases(void)
{
    parse();
    render();
    in_thread(end_handed_over);
    idle();
}

int main(int count, char **arguments)
{
    amount = count > 2 ? strtol(arguments[2], NULL, 0) : 0;
    RUN_MODE(count, arguments, MODE(tour), MODE(odd_text), MODE(two_threads), MODE(on_cue),
             MODE(under_signals), MODE(jumping_signals), MODE(many_threads), MODE(forking),
             MODE(raw_fork), MODE(as_daemon), MODE(killed), MODE(crashing), MODE(made_up_flow),
             MODE(phases));
}
