/*
 * The recorder's loop. It is what ends the session and detaches, and a traced program may be
 * waiting for it, so it must never wait for anyone who reads dwell's output. Other threads do the
 * writing. When they fall behind, the loop stops reading the rings that feed them, and carries on
 * with signals and the time limit. The rings then fill, and the program counts what it drops or,
 * under --on-full=wait, waits until the session ends.
 */
#include <errno.h>
#include <poll.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "capture/deaths.h"
#include "capture/output/rehearsal.h"
#include "capture/recorder.h"

enum {
    MAX_LAST_ROUNDS = 100,
    MAX_PEEKS = 10000,
};

#define DRAIN_INTERVAL_NS (10 * MILLISECOND)
#define FRUGAL_DRAIN_INTERVAL_NS (60 * MILLISECOND)
#define BUSY_DRAIN_INTERVAL_NS MILLISECOND
#define UPKEEP_INTERVAL_NS (250 * MILLISECOND)
/* Killing the recorder loses less than a second. */
#define FLUSH_INTERVAL_NS (700 * MILLISECOND)
/* A crowd of threads that all sleep has a sample each in every chunk, and nothing new to say. */
#define LONGEST_FLUSH_DELAY_NS (2 * SECOND)
/* An early chunk gets debug information loaded while the program still runs. */
#define FIRST_FLUSH_NS (50 * MILLISECOND)
/* After Ctrl-C, a program that is quick to exit is recorded to its end. */
#define EXIT_GRACE_NS SECOND
/* Samples wait this long for the events that label them. A thread may be waiting for its ring. */
#define LABEL_PATIENCE_NS (100 * MILLISECOND)
/* Until then, a Ctrl-C may be a copy of the one that ended the recording, as timeout(1) sends. */
#define OUTPUT_PATIENCE_NS (500 * MILLISECOND)

/* What the rings hold when the session has ended is bounded, and is all read. */
static bool events_are_held_up(const struct recorder *recorder)
{
    return !recorder->session_has_ended && recorder->events.feed &&
           (chunk_feed_is_full(recorder->events.feed) ||
            event_namer_is_full(&recorder->events.namer));
}

static bool samples_are_held_up(const struct recorder *recorder)
{
    if (recorder->session_has_ended)
        return false;
    return outbox_is_full_of_batches(&recorder->outbox) ||
           (events_are_held_up(recorder) && recorder->events.context.labels_samples &&
            monotonic_ns() < recorder->events_read_at_ns + LABEL_PATIENCE_NS);
}

static bool drain(struct recorder *recorder)
{
    if (recorder->is_finished)
        return false;
    worker_poll(&recorder->collector.checks);
    worker_poll(&recorder->events.namer.worker);
    outbox_advance(&recorder->outbox);
    if (samples_are_held_up(recorder))
        return true;
    bool reads_events = !events_are_held_up(recorder);
    recorder->preload.reader.pool.events_are_unread = !reads_events;
    if (reads_events) {
        recorder->events_read_at_ns = monotonic_ns();
    } else if (recorder->events.context.labels_samples) {
        collector_notice_about(
            &recorder->collector, AFFECTS_CPU | AFFECTS_HEAP,
            "writing the recording stalled, and the samples of that time are not "
            "labelled with spans or requests");
    }
    return sources_drain(&recorder->sources);
}

static void end_session(struct recorder *recorder)
{
    ring_reader_end(&recorder->preload.reader);
    recorder->session_has_ended = true;
}

/* As wait4 would answer, but the child stays in /proc. The threads that sources trace are theirs.
 */
static pid_t peek_at_ended_child(struct recorder *recorder, int *fatal_signal)
{
    for (int peeks = 0; peeks < MAX_PEEKS; peeks++) {
        siginfo_t child = {0};
        if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) != 0)
            return -1;
        *fatal_signal = child.si_code == CLD_EXITED ? 0 : child.si_status;
        if (child.si_code != CLD_TRAPPED && !sources_are_tracing(&recorder->sources, child.si_pid))
            return child.si_pid;
        SOURCES_CALL(&recorder->sources, attend_to_stops);
    }
    return 0;
}

static bool programs_hold_our_code(const struct recorder *recorder)
{
    const struct session *session = recorder->preload.reader.session;
    return session && (session->last_image || recorder->calls.has_started);
}

static void collect_children(struct recorder *recorder)
{
    pid_t pid;
    for (int signal; (pid = peek_at_ended_child(recorder, &signal)) > 0;) {
        int status;
        drain(recorder);
        if (signal)
            explain_death(&recorder->collector, pid, signal, programs_hold_our_code(recorder));
        SOURCES_CALL(&recorder->sources, note_exit, pid);
        if (!accounting_collect(&recorder->accounting, &recorder->collector, pid, &status))
            return;
        if (pid == recorder->collector.root && recorder->program_is_running) {
            recorder->program_is_running = false;
            recorder->program_status = status;
        }
    }
    recorder->everything_ended = pid < 0 && errno == ECHILD;
}

/* For a flight recorder: the current piece ends now, and is written out with those before it. */
static void write_out(struct recorder *recorder, const char *reason)
{
    if (!recorder->options->continuous.last_ns)
        return;
    recorder->cut_at_ns = monotonic_ns();
    recorder->keeper.wanted_at_ns = recorder->cut_at_ns - recorder->collector.start_ns;
    recorder->keeper.reason = reason;
}

static void handle_signals(struct recorder *recorder)
{
    for (struct received_signal signal; signals_next(&recorder->signals, &signal);) {
        if (signal.number == SIGCHLD) {
            SOURCES_CALL(&recorder->sources, attend_to_stops);
            if (recorder->options->command)
                collect_children(recorder);
            continue;
        }
        if (signal.number == SIGUSR2 && recorder->options->continuous.last_ns) {
            write_out(recorder, "on SIGUSR2");
            continue;
        }
        pid_t root = recorder->collector.root;
        bool running = recorder->program_is_running;
        if (running && !(signal.reached_group && getpgid(root) == getpgrp()))
            kill(root, signal.number);
        bool is_stop = signal.number == SIGINT || signal.number == SIGTERM;
        if (is_stop || (!running && (signal.number == SIGHUP || signal.number == SIGQUIT))) {
            int64_t stop_at = monotonic_ns() + (running ? EXIT_GRACE_NS : 0);
            recorder->stop_at_ns = LESSER(recorder->stop_at_ns, stop_at);
        }
    }
}

/* A negative timeout is none. */
static void wait_for_work(struct recorder *recorder, int64_t timeout_ns)
{
    AUTO_VECTOR VECTOR(struct pollfd) watched = {0};
    vector_push(&watched, {.fd = recorder->signals.descriptor, .events = POLLIN, .revents = 0});
    int64_t interval_ns = perf_source_drain_interval_ns(&recorder->perf);
    if (interval_ns)
        timeout_ns = LESSER(timeout_ns, interval_ns);
    else
        vector_each (ring, &recorder->perf.events.rings)
            vector_push(&watched, {.fd = ring->descriptor, .events = POLLIN, .revents = 0});
    struct timespec timeout = ns_timespec(timeout_ns);
    ppoll(watched.items, watched.count, timeout_ns < 0 ? NULL : &timeout, NULL);
    /* An event whose processes have all exited would wake us without end. */
    for (size_t i = 1; i < watched.count; i++)
        if (watched.items[i].revents & POLLHUP)
            recorder->perf.events.rings.items[i - 1].descriptor = -1;
    if (watched.items[0].revents)
        handle_signals(recorder);
}

/* A thread that runs on writes until it next looks, and an event needs those that it follows. */
static void drain_to_the_end(struct recorder *recorder)
{
    const uint64_t *events = &recorder->events.context.events;
    for (int round = 0; round < MAX_LAST_ROUNDS; round++) {
        uint64_t before = *events;
        drain(recorder);
        if (*events == before)
            return;
    }
}

static void keep_up(struct recorder *recorder, bool is_last)
{
    struct collector *collector = &recorder->collector;
    accounting_read(&recorder->accounting, collector);
    drain(recorder);
    SOURCES_CALL(&recorder->sources, upkeep, is_last);
    bool any_running = false;
    vector_each (process, &collector->processes.in_order) {
        any_running |= !(*process)->has_exited;
        /* Only perf events tell us when a thread changes its name or ends. */
        if (!recorder->perf.events.rings.count)
            process_forget_threads(*process);
    }
    accounting_settle(&recorder->accounting, collector);
    if (is_last)
        accounting_settle_crowd(collector);
    if (!recorder->options->command)
        recorder->everything_ended = !any_running && !recorder->awaits_joiners;
}

static void explain_gaps(struct recorder *recorder)
{
    struct collector *collector = &recorder->collector;
    if (collector->totals.unsampled && strcmp(collector->cpu->sampler, NO_SAMPLER) != 0)
        collector_notice_about(
            collector, AFFECTS_CPU,
            recorder->perf.events.rings.count
                ? "some CPU time has no stacks and shows as " FRAME_UNSAMPLED
                  ": threads shorter than a sampling period, set-user-id programs, "
                  "or a rate that the kernel throttles"
            : recorder->ptrace.sampling.collector
                ? "some CPU time has no stacks and shows as " FRAME_UNSAMPLED
                  ": without perf events, dwell misses threads and programs that run only briefly"
                : "some CPU time has no stacks and shows as " FRAME_UNSAMPLED
                  ": the timer sampler misses very short threads, and programs that "
                  "cannot load dwell's library or were started without its environment");
    if (collector->totals.lost)
        collector_notice_about(collector, AFFECTS_CPU,
                               "dwell did not keep up, and the samples that it missed show "
                               "as " FRAME_LOST "; a lower --cpu rate helps");
}

enum ending {
    ENDS_NOTHING,
    ENDS_PIECE,
    ENDS_RECORDING
};

static void flush(struct recorder *recorder, int64_t now, enum ending ending)
{
    bool is_last = ending == ENDS_RECORDING;
    recorder->collector.ends_piece = ending == ENDS_PIECE;
    SOURCES_CALL(&recorder->sources, flush, is_last);
    explain_gaps(recorder);
    struct batch *batch = collector_take_batch(&recorder->collector, now);
    batch->chunk.is_last = ending != ENDS_NOTHING;
    outbox_add_batch(&recorder->outbox, batch);
}

static void cut(struct recorder *recorder)
{
    struct collector *collector = &recorder->collector;
    int64_t period_ns = recorder->options->continuous.period_ns;
    drain(recorder);
    int64_t now = monotonic_ns();
    flush(recorder, now, ENDS_PIECE);
    SOURCES_CALL(&recorder->sources, begin_piece);
    collector_restate_notices(collector);
    recorder->cut_at_ns = now - recorder->cut_at_ns < period_ns / 2 && now >= recorder->cut_at_ns
                              ? recorder->cut_at_ns + period_ns
                              : now + period_ns;
    recorder->size_at_cut = recorder->writer.size;
}

static bool is_time_to_cut(struct recorder *recorder, int64_t now)
{
    const struct continuous_options *options = &recorder->options->continuous;
    /* Slow requests come in crowds. Each is still held when the next writing is allowed. */
    if (recorder->events.context.saw_slow_request && now >= recorder->heeds_slow_at_ns) {
        recorder->events.context.saw_slow_request = false;
        recorder->heeds_slow_at_ns = now + (options->last_ns - options->slow_ns) / 2;
        write_out(recorder, "a request was slow");
        return true;
    }
    return now >= recorder->cut_at_ns || atomic_exchange(&recorder->keeper.wants_cut, false) ||
           recorder->writer.size - recorder->size_at_cut > largest_piece(options);
}

/* Go and Rust end with a status when they crash. That of an attached process cannot be known. */
static void write_out_if_failed(struct recorder *recorder)
{
    int status = recorder->program_status;
    if (recorder->events.context.saw_slow_request)
        write_out(recorder, "a request was slow");
    if (!recorder->options->command && recorder->everything_ended)
        write_out(recorder, "the process ended");
    else if (status &&
             !(WIFSIGNALED(status) && (WTERMSIG(status) == SIGINT || WTERMSIG(status) == SIGTERM)))
        write_out(recorder, "the program failed");
}

/* A program that still runs gets its signals meanwhile. */
static void await_outbox(struct recorder *recorder)
{
    struct outbox *outbox = &recorder->outbox;
    while (recorder->program_is_running && outbox->held.count && !outbox->feed.is_abandoned) {
        wait_for_work(recorder, DRAIN_INTERVAL_NS);
        outbox_advance(outbox);
    }
}

static bool goes_on(const struct recorder *recorder, int64_t now)
{
    const struct chunk_feed *feed = recorder->events.feed;
    return !recorder->everything_ended && now < recorder->stop_at_ns && !recorder->spooler.failed &&
           !(feed && feed->is_abandoned);
}

/* Waking up is most of the recorder's cost at a low rate. Perf's rings wake it if they fill. */
static bool can_drain_seldom(const struct recorder *recorder)
{
    return is_frugal(recorder->options) && recorder->perf.events.rings.count &&
           !programs_hold_our_code(recorder) && !recorder->go.runs.count;
}

static int64_t time_to_next_drain(const struct recorder *recorder, bool is_busy)
{
    /* A process that loads a module waits for its plan. */
    int64_t usual_ns =
        is_busy || (recorder->calls.session && call_options_hook(&recorder->options->calls))
            ? BUSY_DRAIN_INTERVAL_NS
        : can_drain_seldom(recorder) ? FRUGAL_DRAIN_INTERVAL_NS
                                     : DRAIN_INTERVAL_NS;
    int64_t asked_ns = sources_next_drain_ns(&recorder->sources) - monotonic_ns();
    /* A time that has passed is that of a source which stalled output keeps from being drained. */
    return LESSER(usual_ns, asked_ns > 0 ? asked_ns : BUSY_DRAIN_INTERVAL_NS / 10);
}

static bool is_time_to_flush(const struct collector *collector, int64_t now, int64_t flush_at)
{
    return now >= flush_at &&
           (now >= flush_at + LONGEST_FLUSH_DELAY_NS ||
            !sleep_witness_saw_all_asleep(collector->sleep_witness, flush_at - FLUSH_INTERVAL_NS));
}

struct error *recorder_run(struct recorder *recorder)
{
    struct collector *collector = &recorder->collector;
    struct outbox *outbox = &recorder->outbox;
    TRY(outbox_start(outbox, &recorder->spooler,
                     recorder->events.is_live ? NULL : &recorder->events.namer));
    int64_t now = monotonic_ns();
    int64_t upkeep_at = now + UPKEEP_INTERVAL_NS;
    int64_t flush_at = now + FIRST_FLUSH_NS;
    bool busy = false;
    size_t rehearsed = 0;
    bool told_of_survivors = !recorder->options->command;
    while (goes_on(recorder, now)) {
        /* A stack too large for a sample is whole only from the drain that first sees it. */
        busy |= now < collector->start_ns + FIRST_FLUSH_NS;
        wait_for_work(recorder, time_to_next_drain(recorder, busy));
        /* The drain may fill the feed again, so it is asked first. */
        bool is_held_up = events_are_held_up(recorder);
        busy = drain(recorder) || is_held_up;
        now = monotonic_ns();
        if (now < collector->start_ns + FIRST_FLUSH_NS && recorder->options->command)
            rehearse_naming(collector, &rehearsed);
        SOURCES_CALL(&recorder->sources, tick, now);
        /* Upkeep would take samples that are still in the rings for CPU time without any. */
        if (now >= upkeep_at && !recorder->everything_ended && !samples_are_held_up(recorder)) {
            upkeep_at = now + UPKEEP_INTERVAL_NS;
            keep_up(recorder, false);
            if (!recorder->program_is_running && !told_of_survivors) {
                told_of_survivors = true;
                write_out_if_failed(recorder);
                recorder->listener->say("the command has exited; recording the processes that it "
                                        "started until they end (Ctrl-C stops sooner)");
            }
            if (recorder->listener->progress)
                recorder->listener->progress(recorder);
        }
        if (is_held_up || !outbox_has_room_for_batch(outbox))
            continue;
        if (!recorder->everything_ended && is_time_to_cut(recorder, now)) {
            flush_at = now + FLUSH_INTERVAL_NS;
            cut(recorder);
        } else if (is_time_to_flush(collector, now, flush_at)) {
            flush_at = now + FLUSH_INTERVAL_NS;
            flush(recorder, monotonic_ns(), ENDS_NOTHING);
        }
    }
    SOURCES_CALL(&recorder->sources, finish);
    end_session(recorder);
    drain_to_the_end(recorder);
    keep_up(recorder, true);
    if (!told_of_survivors || !recorder->options->command)
        write_out_if_failed(recorder);
    now = monotonic_ns();
    recorder->duration_ns = now - collector->start_ns;
    /* No ring is read after this: while only some hooks are in, calls have wrong depths. */
    attached_hooks_detach(&recorder->hooks);
    worker_finish(&collector->checks);
    struct error *nothing_traced = call_source_conclude(&recorder->calls);
    flush(recorder, now, ENDS_RECORDING);
    recorder->is_finished = true;
    perf_source_close(&recorder->perf);
    task_watch_deinit(&recorder->tasks);
    await_outbox(recorder);
    struct error *events_error = outbox_finish(outbox);
    struct error *error = spooler_finish(&recorder->spooler, &collector->warnings);
    piece_keeper_finish(&recorder->keeper);
    error = error ? error : TAKE(events_error);
    error_free(events_error);
    error = error ? error : TAKE(nothing_traced);
    error_free(nothing_traced);
    return recording_writer_finish(&recorder->writer, error);
}

/* The recording may have failed before it ran. */
static void let_go(struct recorder *recorder)
{
    perf_source_close(&recorder->perf);
    perf_events_deinit(&recorder->waits.follower.events);
    task_watch_deinit(&recorder->tasks);
    new_programs_finish(&recorder->new_programs);
    end_session(recorder);
    attached_hooks_detach(&recorder->hooks);
    recorder->is_finished = true;
}

static void let_signals_kill(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGHUP);
    sigaddset(&set, SIGQUIT);
    signal(SIGINT, SIG_DFL); /* a shell ignores it for a job in the background */
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

void recorder_await_output(struct recorder *recorder, bool (*is_written)(void *context),
                           void *context)
{
    let_go(recorder);
    int64_t impatient_at = monotonic_ns() + OUTPUT_PATIENCE_NS;
    while (!is_written(context)) {
        bool drags_on = monotonic_ns() > impatient_at;
        if (drags_on && !recorder->program_is_running)
            let_signals_kill();
        wait_for_work(recorder, drags_on ? DRAIN_INTERVAL_NS : BUSY_DRAIN_INTERVAL_NS);
    }
}

void recorder_await_program(struct recorder *recorder)
{
    let_go(recorder);
    while (recorder->program_is_running)
        wait_for_work(recorder, -1);
}
