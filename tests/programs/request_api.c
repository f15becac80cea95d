/* Checks the request API from inside, on a clock that moves only when it is told to. */
#include <dwell.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "burn.h"
#include "modes.h"

static _Atomic long now_ns = 1000;

int clock_gettime(clockid_t clock, struct timespec *time)
{
    (void)clock;
    *time = (struct timespec){now_ns / 1000000000, now_ns % 1000000000};
    return 0;
}

static void pass(void *nanoseconds)
{
    now_ns += (long)nanoseconds;
}

static void spend(const char *name, long nanoseconds)
{
    dwell_time(name, pass, (void *)nanoseconds);
}

static void in_thread(void *(*start)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, start, argument) == 0 && pthread_join(thread, NULL) == 0);
}

static void print_notes(const dwell_timed_note *const *notes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        printf(" %s=%s", notes[i]->title, notes[i]->text);
}

/* Prints it as test_requests.py prints a recorded one, and ends it. */
static void finish(dwell_request *request)
{
    dwell_timings *timings = dwell_request_timings(request);
    CHECK(timings->id == dwell_request_id(request));
    dwell_request_end(request);
    printf("%s %ld %ld", timings->name, timings->duration_ns, timings->unaccounted_ns);
    print_notes(timings->notes, timings->note_count);
    for (size_t i = 0; i < timings->timing_count; i++) {
        const dwell_timing *timing = timings->timings[i];
        printf("\n  %s x%lu %ld %ld", timing->name, timing->count, timing->total_ns,
               timing->self_ns);
        for (size_t j = 0; j < timing->count; j++) {
            const dwell_timed_span *span = timing->spans[j];
            CHECK(span->elapsed_ns == span->end_ns - span->start_ns);
            printf(" [%ld+%ld d%u p%u", span->start_ns, span->elapsed_ns, span->depth, span->part);
            print_notes(span->notes, span->note_count);
            putchar(']');
        }
    }
    putchar('\n');
    dwell_timings_free(timings);
}

static void nesting(void)
{
    dwell_request *request = dwell_request_begin("nesting");
    dwell_note("user", "7");
    pass((void *)5);
    {
        DWELL_SCOPE("view");
        dwell_span outer = dwell_span_start_noted("sql", "query", "SELECT");
        pass((void *)10);
        spend("sql", 20);
        dwell_notef("rows", "%d", 2);
        dwell_span_end(outer);
        dwell_span_note(outer, "late", "yes");
        dwell_time_noted("cache", "key", "k", pass, (void *)3);
        pass((void *)1);
    }
    dwell_span first = dwell_span_start("first");
    pass((void *)4);
    dwell_span second = dwell_span_start("second");
    pass((void *)4);
    dwell_span_end(first);
    pass((void *)4);
    dwell_span_end(second);
    finish(request);
}

static void *do_part(void *id)
{
    dwell_request *part = dwell_request_join((uint64_t)id);
    CHECK(dwell_request_id(part) == (uint64_t)id);
    dwell_time_noted("render", "by", "worker", pass, (void *)30);
    dwell_request_end(part);
    return NULL;
}

static void joining(void)
{
    dwell_request *request = dwell_request_begin("joining");
    void *id = (void *)dwell_request_id(request);
    dwell_span wait = dwell_span_start("wait");
    pass((void *)2);
    in_thread(do_part, id);
    in_thread(do_part, id);
    dwell_span_end(wait);
    do_part(id);
    finish(request);
    CHECK(dwell_request_late_joins() == 0);
    in_thread(do_part, id);
    CHECK(dwell_request_late_joins() == 1 && !dwell_request_join(0));
}

static void *take_over(void *request)
{
    dwell_request_switch(request);
    spend("elsewhere", 1);
    dwell_request_switch(NULL);
    return NULL;
}

static void switching(void)
{
    dwell_request *one = dwell_request_begin("one");
    dwell_span io = dwell_span_start("io");
    CHECK(dwell_request_switch(NULL) == one && !dwell_request_current());
    dwell_request *two = dwell_request_begin("two");
    spend("parse", 7);
    CHECK(dwell_request_switch(one) == two && dwell_request_id(one) != dwell_request_id(two));
    dwell_note("back", "here");
    dwell_span_end(io);
    in_thread(take_over, two);
    finish(one);
    CHECK(!dwell_request_switch(two));
    spend("parse", 2);
    finish(two);
}

static void harmless(void)
{
    dwell_span empty = dwell_span_start("nobody's");
    CHECK(dwell_span_has_ended(empty) != dwell_is_recorded());
    dwell_span_note(empty, "a", "b");
    dwell_span_end_on_read(empty);
    dwell_span_end(empty);
    CHECK(dwell_span_has_ended(empty) && !dwell_request_timings(NULL) && !dwell_request_id(NULL));
    dwell_request_end(NULL);

    errno = EXDEV;
    dwell_request *request = dwell_request_begin("harmless");
    dwell_request *again = dwell_request_begin("again");
    CHECK(dwell_request_id(again) == dwell_request_id(request));
    dwell_request_end(again);
    CHECK(dwell_request_current() == request && !dwell_request_has_open_span(request));
    dwell_span twice = dwell_span_start("twice");
    CHECK(dwell_request_has_open_span(request) && !dwell_span_has_ended(twice));
    dwell_span_end(twice);
    pass((void *)1);
    dwell_span_end(twice);
    dwell_span automatic = dwell_span_start("automatic");
    dwell_span_end_on_read(automatic);
    dwell_span open = dwell_span_start("open");
    pass((void *)2);
    dwell_timings *timings = dwell_request_timings(request);
    CHECK(!timings->spans[1]->is_open && timings->spans[2]->is_open);
    CHECK(dwell_span_has_ended(automatic) && !dwell_span_has_ended(open) && errno == EXDEV);
    dwell_timings_free(timings);
    pass((void *)4);
    finish(request);

    dwell_request *next = dwell_request_begin("next");
    dwell_request_end(request);
    dwell_span_end(open);
    dwell_span_note(open, "stale", "handle");
    CHECK(dwell_span_has_ended(open) && dwell_request_current() == next);
    finish(next);
    CHECK(!dwell_request_switch(request) && !dwell_request_current());
}

static void readers(void)
{
    dwell_request *request = dwell_request_begin("readers");
    int ends[2];
    char line[16];
    CHECK(pipe(ends) == 0 && write(ends[1], "0123one\ntwo\n", 12) == 12);
    CHECK(dwell_timed_read("raw", ends[0], line, 4) == 4);
    CHECK(dwell_timed_read("raw", -1, line, 4) == -1 && errno == EBADF);
    FILE *source = fdopen(ends[0], "r");
    FILE *borrowed = dwell_timed_borrow("borrowed", source);
    CHECK(fgets(line, sizeof line, borrowed) && strcmp(line, "one\n") == 0);
    dwell_timed_return(borrowed);
    FILE *owner = dwell_timed_file("owner", source);
    close(ends[1]);
    CHECK(fread(line, 1, sizeof line, owner) == 4 && memcmp(line, "two\n", 4) == 0 && feof(owner));
    CHECK(fclose(owner) == 0 && fcntl(ends[0], F_GETFD) < 0);
    FILE *self = dwell_timed_fdopen("self", open("/proc/self/exe", O_RDONLY));
    CHECK(fseek(self, 1, SEEK_SET) == 0 && getc(self) == 'E' && ftell(self) == 2 && !fclose(self));
    finish(request);
}

static long resident_kb(void)
{
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%*d %ld", &pages) == 1 && fclose(file) == 0);
    return pages * 4;
}

static void capped(void)
{
    long before = resident_kb();
    dwell_request *request = dwell_request_begin("capped");
    for (int i = 0; i < 200000; i++)
        dwell_time_noted("step", "note", "some text", pass, (void *)1);
    CHECK(resident_kb() - before < (dwell_is_recorded() ? 3000 : 2000));
    dwell_timings *timings = dwell_request_timings(request);
    CHECK(timings->span_count > 5000 && timings->span_count + timings->dropped_spans == 200000);
    CHECK(timings->dropped_notes && timings->unaccounted_ns == (long)timings->dropped_spans);
    dwell_timings_free(timings);
    dwell_request_end(request);
}

static void *abandon(void *id)
{
    dwell_request_begin("abandoned");
    dwell_span_start("left open");
    dwell_request_join((uint64_t)id);
    return NULL;
}

static void exiting(void)
{
    long before = 0;
    for (int i = 0; i < 3000; i++) {
        in_thread(abandon, (void *)-1);
        before = i == 100 ? resident_kb() : before;
    }
    CHECK(dwell_request_late_joins() == 3000 &&
          (dwell_is_recorded() || resident_kb() - before < 500));
    CHECK(dwell_listeners == dwell_is_recorded());
}

static void on_alarm(int signal)
{
    (void)signal;
    DWELL_SCOPE("handler");
    dwell_note("from", "a handler");
    now_ns++;
}

static void interrupted(void)
{
    struct itimerval often = {{0, 40}, {0, 40}};
    CHECK(signal(SIGALRM, on_alarm) != SIG_ERR && setitimer(ITIMER_REAL, &often, NULL) == 0);
    while (now_ns < 3000) {
        dwell_request *request = dwell_request_begin("interrupted");
        for (int i = 0; i < 200; i++)
            spend("step", 0);
        dwell_timings *timings = dwell_request_timings(request);
        CHECK(timings->timings[timings->timing_count - 1]->count == 200);
        dwell_timings_free(timings);
        dwell_request_end(request);
    }
}

static void forking(void)
{
    dwell_request *request = dwell_request_begin("parent");
    dwell_span span = dwell_span_start("span");
    if (fork() == 0) {
        CHECK(!dwell_request_current() && dwell_span_has_ended(span));
        dwell_request *own = dwell_request_begin("child");
        dwell_request_end(request);
        finish(own);
        exit(0);
    }
    int status;
    CHECK(wait(&status) > 0 && status == 0);
    pass((void *)1);
    finish(request);
}

int main(int count, char **arguments)
{
    RUN_MODE(count, arguments, MODE(nesting), MODE(joining), MODE(switching), MODE(harmless),
             MODE(readers), MODE(capped), MODE(exiting), MODE(interrupted), MODE(forking));
}
