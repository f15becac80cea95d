#include "capture/ptrace/sampled_process.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include "capture/collect/accounting.h"
#include "capture/inject/checks.h"
#include "capture/inject/pause.h"
#include "capture/inject/shadow_stacks.h"
#include "capture/inject/transfers.h"
#include "capture/processes/preloading.h"

enum {
    FIRST_COPY = 16 << 10,
    LARGEST_COPY = 4 << 20,
    COPY_GROWTH = 4,
    /* Reading /proc/PID/maps takes at most one part in this many of a processor. */
    MAPPINGS_TIME_SHARE = 300,
    OVERDUE_LOOKS = 4,
};

/*
 * A set-user-id program that starts in a traced thread runs without its privilege. Nearly every
 * exec comes in a process's first milliseconds, so those are left alone.
 */
#define UNTOUCHED_NS (20 * MILLISECOND)
/* How well the times of the recorder's waking and of a thread's preemption can be compared. */
#define SAME_MOMENT_NS (80 * MICROSECOND)

static void refuse(struct sampled_process *process, struct collector *collector,
                   struct error *cause)
{
    pid_t pid = process->runners.pid;
    struct proc_status status;
    AUTO_FREE char *name = proc_thread_name(pid, pid);
    if (name && proc_read_status(pid, &status) && !status.is_exiting) {
        AUTO_FREE char *notice =
            format_string("no CPU samples from %s, whose time shows as " FRAME_UNSAMPLED ": %s",
                          name, cause->message);
        collector_notice_about(collector, AFFECTS_CPU, notice);
    }
    error_free(cause);
    process->is_passed_over = true;
}

static bool has_timer(pid_t pid)
{
    CLEANUP(proc_mappings_deinit) struct proc_mappings mappings = {0};
    proc_read_mappings(pid, &mappings);
    vector_each (mapping, &mappings.all)
        if (starts_with(path_base(mapping->file.path), "libdwell-preload"))
            return true;
    return false;
}

static void read_mappings(struct sampled_process *process, struct ptrace_sampling *sampling)
{
    int64_t start_ns = monotonic_ns();
    struct address_space code = {0};
    collector_read_mappings(sampling->collector, process->runners.pid, &code);
    if (code.executable) {
        struct process *known = collector_process(sampling->collector, process->runners.pid);
        address_space_deinit(&known->kernel_view);
        known->kernel_view = code;
        transfers_map_finisher(&process->tracee, &sampling->library, &known->kernel_view);
    } else {
        address_space_deinit(&code);
    }
    process->has_new_mappings = true;
    /* The first time, opening the binaries is most of it, and that is not done again. */
    sampling->next_mappings_ns =
        start_ns + MAPPINGS_TIME_SHARE * LESSER(monotonic_ns() - start_ns, MILLISECOND);
}

static const struct address_space *code_of(const struct sampled_process *process,
                                           const struct ptrace_sampling *sampling)
{
    return &collector_process(sampling->collector, process->runners.pid)->kernel_view;
}

static struct error *examine_program(struct sampled_process *process,
                                     struct ptrace_sampling *sampling)
{
    pid_t pid = process->runners.pid;
    AUTO_FREE char *link = format_string("/proc/%d/exe", pid);
    enum preload_obstacle obstacle = preloading_obstacle(link);
    if (obstacle == OBSTACLE_32_BIT || obstacle == OBSTACLE_FOREIGN)
        return error_new("it %s", preloading_obstacle_text(obstacle));
    TRY(tracee_init(&process->tracee, pid));
    TRY(check_seccomp(pid));
    TRY(shadow_stacks_check_running(pid));
    transfers_use_library(&process->tracee, &sampling->library);
    read_mappings(process, sampling);
    /* What it has run so far may be in the timer's samples, or recorded as a gap. */
    const struct process *known = collector_process(sampling->collector, pid);
    if (known->image || known->ledger.unsampled)
        runners_start_from_now(&process->runners);
    return NULL;
}

/* False if the process is not to be sampled now. */
static bool keep_up_with_exec(struct sampled_process *process, struct ptrace_sampling *sampling)
{
    struct tracee *tracee = &process->tracee;
    pid_t pid = process->runners.pid;
    if (!process->is_passed_over && tracee->pid && tracee_runs_same_program(tracee))
        return true;
    ino_t program = proc_program_inode(pid);
    if ((process->is_passed_over && program == process->program) || tracee->stopping.count ||
        process->copies.count)
        return false;
    tracee_deinit(tracee);
    process->program = program;
    process->is_passed_over = sampling->leaves_to_timer && has_timer(pid);
    struct error *refusal = process->is_passed_over ? NULL : examine_program(process, sampling);
    if (refusal)
        refuse(process, sampling->collector, refusal);
    return !process->is_passed_over;
}

static void interrupt(struct sampled_process *process, struct ptrace_sampling *sampling,
                      struct runner *runner)
{
    pid_t tid = runner->probe.tid;
    struct blocked_place place;
    if (thread_probe_place(&runner->probe, &place) != PROBE_RUNNING ||
        tracee_interrupt(&process->tracee, tid) || errno != EPERM)
        return;
    struct proc_status status;
    if (!is_traced_by_dwell(tid) && proc_read_thread_status(process->runners.pid, tid, &status) &&
        !status.is_exiting && !status.is_kernel_worker)
        refuse(process, sampling->collector, (errno = EPERM, explain_ptrace_denial(tid)));
}

void sampled_process_look(struct sampled_process *process, struct ptrace_sampling *sampling)
{
    struct runners *runners = &process->runners;
    if (process->is_passed_over || !process->tracee.pid) {
        if (proc_cpu_clock_ns(runners->pid) < UNTOUCHED_NS || !keep_up_with_exec(process, sampling))
            return;
    }
    if (!runners_read(runners, sampling->woke_ns) || !keep_up_with_exec(process, sampling))
        return;
    process->looked_ns = sampling->woke_ns;
    process->has_new_mappings = false;
    vector_each (runner, &runners->lively)
        if (2 * (*runner)->owed_ns >= sampling->collector->cpu->period &&
            !tracee_is_stopping(&process->tracee, (*runner)->probe.tid) && !process->is_passed_over)
            interrupt(process, sampling, *runner);
}

/* Whether the thread is returning from a call in which threads usually sleep. */
static bool has_probably_slept(const struct paused_thread *thread)
{
    struct cut_call call;
    struct proc_descriptor file;
    if (!host_processor->ptrace->read_ended_call(&thread->registers, &call))
        return false;
    switch (call.number) {
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_accept:
    case SYS_accept4:
        return proc_read_descriptor(thread->tid, (int)call.arguments[0], &file) &&
               !(file.flags & O_NONBLOCK) &&
               (S_ISSOCK(file.status.st_mode) || S_ISFIFO(file.status.st_mode));
    case SYS_futex:
        return ((int)call.arguments[1] & FUTEX_CMD_MASK) != FUTEX_WAKE;
#ifdef SYS_poll /* newer processors have none of these */
    case SYS_poll:
    case SYS_select:
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_rt_sigtimedwait:
    case SYS_rt_sigsuspend:
    case SYS_io_uring_enter:
        return true;
    default:
        return false;
    }
}

/*
 * "Running" includes a thread that waits for a processor. Most of those have just been woken, and
 * would give the call that they slept in far more than its share. So a thread counts only if it had
 * a processor all along, or lost it to the recorder itself.
 */
static bool was_on_processor(const struct sampled_process *process, struct runner *runner,
                             const struct paused_thread *thread, int64_t interval_ns)
{
    struct schedstat counts;
    if (!thread_probe_schedstat(&runner->probe, &counts))
        return false;
    if (counts.runs == runner->counts.runs)
        return true;
    int64_t queued_at_ns = monotonic_ns() - (counts.delay_ns - runner->counts.delay_ns);
    /* On a slow machine the two times may never agree. */
    return (llabs(queued_at_ns - process->looked_ns) < SAME_MOMENT_NS ||
            runner->owed_ns > OVERDUE_LOOKS * interval_ns) &&
           !has_probably_slept(thread);
}

bool sampled_process_collect(struct sampled_process *process, struct ptrace_sampling *sampling)
{
    struct tracee *tracee = &process->tracee;
    if (!tracee->stopping.count || !tracee_collect_stops(tracee))
        return tracee->stopping.count;
    const struct module *program = code_of(process, sampling)->executable;
    bool has_execed = !tracee_runs_same_program(tracee);
    vector_each (thread, &tracee->threads) {
        struct runner *runner = runners_find(&process->runners, thread->tid);
        thread->is_examined = has_execed;
        if (!runner || has_execed ||
            !was_on_processor(process, runner, thread, sampling->interval_ns))
            continue;
        vector_push(&process->copies,
                    thread_copy_take(tracee, thread, runner->copy_size ?: FIRST_COPY,
                                     program && program->is_go));
        runtimes_read_still(sampling->collector->runtimes, process->runners.pid, thread->tid,
                            code_of(process, sampling), &vector_last(&process->copies).python);
    }
    tracee_release_stopped(tracee);
    return tracee->stopping.count;
}

/* Only a library can be unloaded, and leave its addresses to another. */
static bool may_have_old_names(const struct address_space *code, const code_frame_vector *frames)
{
    vector_each (frame, frames)
        if (frame->module && frame->module != code->executable)
            return true;
    return false;
}

/* False if a larger copy will give the thread's next sample a whole stack. */
static bool prepare_to_unwind(struct sampled_process *process, struct ptrace_sampling *sampling,
                              struct runner *runner, const struct taken_sample *sample)
{
    AUTO_VECTOR code_frame_vector frames = {0};
    enum truncation truncation =
        collector_unwind(sampling->collector, sample, &frames, &(struct unwind_trail){0});
    size_t size = runner->copy_size ?: FIRST_COPY;
    if (truncation == TRUNCATED_PAST_COPY && sample->snapshot->stack_size == size &&
        size < LARGEST_COPY) {
        runner->copy_size = size * COPY_GROWTH;
        return false;
    }
    bool lacks_code = truncation == TRUNCATED_NO_FILE || truncation == TRUNCATED_NO_CALL;
    /* A JIT compiler's code is unknown however often the mappings are read. */
    bool is_unmapped = !vector_find_range(&sample->space->regions,
                                          sample->snapshot->registers.values[REGISTER_PC]);
    bool is_due = monotonic_ns() >= sampling->next_mappings_ns &&
                  (lacks_code || may_have_old_names(sample->space, &frames));
    if (!process->has_new_mappings && (is_unmapped || is_due) &&
        tracee_runs_same_program(&process->tracee))
        read_mappings(process, sampling);
    return true;
}

static void deliver_copy(struct sampled_process *process, struct ptrace_sampling *sampling,
                         const struct thread_copy *copy)
{
    struct runner *runner = runners_find(&process->runners, copy->tid);
    int64_t period_ns = sampling->collector->cpu->period;
    if (!runner || 2 * runner->owed_ns < period_ns)
        return;
    struct snapshot snapshot = thread_copy_snapshot(copy, process->runners.pid);
    struct taken_sample sample = {
        .process = collector_process(sampling->collector, process->runners.pid),
        .tid = copy->tid,
        .time_ns = copy->time_ns,
        .weight = (uint64_t)((runner->owed_ns + period_ns / 2) / period_ns),
        .in_kernel = copy->in_kernel,
        .space = code_of(process, sampling),
        .snapshot = &snapshot,
        .python = &copy->python,
    };
    if (!prepare_to_unwind(process, sampling, runner, &sample))
        return;
    runner->owed_ns -= (int64_t)sample.weight * period_ns;
    accounting_add_sample(sampling->collector, &sample);
}

void sampled_process_deliver(struct sampled_process *process, struct ptrace_sampling *sampling,
                             int64_t horizon_ns)
{
    size_t kept = 0;
    vector_each (copy, &process->copies) {
        if (copy->time_ns > horizon_ns) {
            process->copies.items[kept++] = *copy;
            continue;
        }
        deliver_copy(process, sampling, copy);
        thread_copy_deinit(copy);
    }
    process->copies.count = kept;
}

void sampled_process_keep_up(struct sampled_process *process, struct ptrace_sampling *sampling,
                             bool is_last)
{
    struct collector *collector = sampling->collector;
    struct process *known = process_table_find(&collector->processes, process->runners.pid);
    bool is_sampled = known && process->tracee.pid && !process->is_passed_over;
    struct error *refusal =
        is_sampled && process->runners.lively.count ? check_seccomp(known->pid) : NULL;
    if (refusal)
        refuse(process, collector, refusal);
    if (!known)
        return;
    int64_t unread_ns = GREATER(known->cpu_clock_ns - process->runners.clock_ns, 0);
    known->ledger.owed =
        is_sampled && !is_last && !known->has_exited
            ? (runners_owed_ns(&process->runners) + unread_ns) / collector->cpu->period
            : 0;
}

void sampled_process_deinit(struct sampled_process *process)
{
    vector_each (copy, &process->copies)
        thread_copy_deinit(copy);
    vector_free(&process->copies);
    tracee_deinit(&process->tracee);
    runners_deinit(&process->runners);
}
