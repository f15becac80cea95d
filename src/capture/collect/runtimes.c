#include "capture/collect/runtimes.h"

#include <errno.h>
#include <signal.h>

enum {
    FEWEST_NOTABLE_MARKS = 50,
    NOTABLE_SHARE = 20,
};

struct known_jit {
    struct jit_process process;
    /* Without perf events, nothing else tells of an exec. */
    const struct module *executable;
};

struct runtimes *runtimes_create(void)
{
    struct runtimes *runtimes = must_calloc(1, sizeof *runtimes);
    interpreters_init(&runtimes->python);
    return runtimes;
}

static void forget_jit(struct runtimes *runtimes, pid_t pid)
{
    AUTO_FREE struct known_jit *known = map_pointer(&runtimes->jits, (uint32_t)pid);
    if (known)
        jit_process_deinit(&known->process);
    map_remove(&runtimes->jits, (uint32_t)pid);
}

static bool may_be_in_generated_code(enum truncation truncation)
{
    return truncation == TRUNCATED_NO_FILE || truncation == TRUNCATED_NO_CALL ||
           truncation == TRUNCATED_NO_RULE || truncation == TRUNCATED_UNREADABLE_FILE;
}

static enum truncation unwind_guided(struct known_jit *known, const struct runtime_sample *sample,
                                     code_frame_vector *frames, struct unwind_trail *trail)
{
    struct snapshot snapshot = *sample->snapshot;
    snapshot.jit = known ? jit_process_guide(&known->process, sample->space, sample->time_ns,
                                             sample->batch_number)
                         : NULL;
    return unwind_with_trail(sample->space, &snapshot, frames, trail);
}

enum truncation runtimes_unwind(struct runtimes *runtimes, const struct runtime_sample *sample,
                                code_frame_vector *frames, struct unwind_trail *trail)
{
    struct known_jit *known = map_pointer(&runtimes->jits, (uint32_t)sample->pid);
    if (known && known->executable != sample->space->executable) {
        forget_jit(runtimes, sample->pid);
        known = NULL;
    }
    size_t frame_count = frames->count, extent_count = trail->extents.count;
    trail->keeps_extents |= sample->space->python != NULL;
    enum truncation truncation = unwind_guided(known, sample, frames, trail);
    if (!may_be_in_generated_code(truncation) || !sample->tid || runtimes->is_off ||
        (known && known->process.code))
        return truncation;
    if (!known) {
        known = map_insert(&runtimes->jits, (uint32_t)sample->pid)->pointer =
            must_calloc(1, sizeof *known);
        known->process.pid = sample->pid;
        known->executable = sample->space->executable;
    }
    if (!jit_process_search(&known->process, sample->space))
        return truncation;
    frames->count = frame_count;
    trail->extents.count = extent_count;
    return unwind_guided(known, sample, frames, trail);
}

static void explain_unknown_python(struct runtimes *runtimes, const struct python_image *image)
{
    if (runtimes->notice ||
        map_insert(&runtimes->explained, map_key_pair(image->minor, image->is_free_threaded))
            ->number++)
        return;
    runtimes->notice =
        format_string("this build of Python 3.%u%s shows only its C functions: dwell reads the "
                      "usual builds of " KNOWN_PYTHONS "%s",
                      image->minor, image->is_free_threaded ? "t" : "",
                      image->minor >= 12 ? ", and others that run with -X perf" : "");
}

enum woven runtimes_add_python(struct runtimes *runtimes, const struct runtime_sample *sample,
                               code_frame_vector *frames, const struct unwind_trail *trail,
                               enum truncation truncation)
{
    struct module *interpreter = sample->space->python;
    if (!interpreter || !sample->tid || runtimes->is_off)
        return WOVE_NOTHING;
    if (!interpreters_note(&runtimes->python, sample->pid, sample->space)) {
        explain_unknown_python(runtimes, &interpreter->python);
        return WOVE_NOTHING;
    }
    CLEANUP(python_reading_deinit) struct python_reading late = {0};
    if (!sample->python)
        interpreters_read_after(&runtimes->python, sample->pid, sample->tid, sample->snapshot,
                                sample->time_ns, &late);
    return python_weave(&(struct weaving){.python_frames = runtimes->python.module,
                                          .interpreter = interpreter,
                                          .reading = sample->python ?: &late,
                                          .snapshot = sample->snapshot,
                                          .trail = trail,
                                          .truncation = truncation},
                        frames);
}

void runtimes_note_space(struct runtimes *runtimes, pid_t pid, const struct address_space *space)
{
    if (!runtimes->is_off)
        interpreters_note(&runtimes->python, pid, space);
}

void runtimes_read_still(struct runtimes *runtimes, pid_t pid, pid_t tid,
                         const struct address_space *space, struct python_reading *reading)
{
    if (interpreters_note(&runtimes->python, pid, space))
        interpreters_read_still(&runtimes->python, pid, tid, reading);
}

char *runtimes_take_notice(struct runtimes *runtimes)
{
    if (runtimes->notice || runtimes->marked_samples < FEWEST_NOTABLE_MARKS ||
        runtimes->marked_samples < runtimes->woven_samples / NOTABLE_SHARE)
        return TAKE(runtimes->notice);
    return copy_string("some Python frames had changed before dwell could read them, and show "
                       "as " FRAME_UNCONFIRMED
                       "; --sampler=timer and --sampler=ptrace read them at the sample itself");
}

void runtimes_poll(struct runtimes *runtimes)
{
    map_each (entry, &runtimes->jits)
        jit_process_poll(&((struct known_jit *)entry->pointer)->process);
}

void runtimes_forget(struct runtimes *runtimes, pid_t pid)
{
    forget_jit(runtimes, pid);
    interpreters_forget(&runtimes->python, pid);
}

static void forget_processes(struct runtimes *runtimes, bool only_ended)
{
    AUTO_VECTOR u32_vector pids = {0};
    map_each (entry, &runtimes->jits)
        vector_push(&pids, (uint32_t)entry->key);
    map_each (entry, &runtimes->python.by_pid)
        vector_push(&pids, (uint32_t)entry->key);
    vector_each (pid, &pids)
        if (!only_ended || (kill((pid_t)*pid, 0) != 0 && errno == ESRCH))
            runtimes_forget(runtimes, (pid_t)*pid);
}

void runtimes_forget_ended(struct runtimes *runtimes)
{
    forget_processes(runtimes, true);
}

void runtimes_destroy(struct runtimes *runtimes)
{
    if (!runtimes)
        return;
    forget_processes(runtimes, false);
    interpreters_deinit(&runtimes->python);
    map_deinit(&runtimes->jits);
    map_deinit(&runtimes->explained);
    free(runtimes->notice);
    free(runtimes);
}
