#include "capture/waits/wait_site.h"

#include <sys/uio.h>

#include "base/clock.h"
#include "capture/waits/time_share.h"

enum {
    FIRST_READ = 8 << 10,
    LARGEST_READ = 16 << 20,
    READ_GROWTH = 4,
    ROOT_FRAME_SIZE = 256,
    /* Reading /proc/PID/maps takes at most one part in this many of a processor. */
    MAPPINGS_TIME_SHARE = 100,
    MAX_CHECKED_STACKS = 1 << 14,
};

/* How much of that share may be saved up, for when many processes start at once. */
#define MAPPINGS_SAVED_NS (10 * SECOND)

static struct process *known_to_perf(const struct readable_process *process,
                                     const struct collector *collector)
{
    return collector->hears_of_execs && !process->is_unknown_to_perf
               ? process_table_find(&collector->processes, process->pid)
               : NULL;
}

static const struct address_space *code_of(const struct readable_process *process,
                                           const struct collector *collector)
{
    const struct process *known = known_to_perf(process, collector);
    return known ? &known->kernel_view : &process->code;
}

struct module *readable_process_executable(const struct readable_process *process,
                                           const struct collector *collector)
{
    return code_of(process, collector)->executable;
}

static struct futex_waiter waiter_of(struct site_reader *reader, struct readable_process *process,
                                     const struct readable_thread *thread)
{
    if (!process->knows_namespace)
        process->has_own_ids = proc_is_in_other_namespace(process->pid, "pid");
    process->knows_namespace = true;
    return (struct futex_waiter){.probe = &thread->probe,
                                 .local_ids = process->has_own_ids ? &reader->local_ids : NULL,
                                 .python =
                                     address_space_python(code_of(process, reader->collector))};
}

static struct snapshot copy_stack(struct site_reader *reader, const struct readable_thread *thread,
                                  const struct blocked_place *place, size_t size)
{
    vector_reserve(&reader->stack, size);
    struct iovec to = {.iov_base = reader->stack.items, .iov_len = size};
    struct iovec from = {.iov_base = (void *)place->sp, .iov_len = size};
    ssize_t copied = process_vm_readv(thread->probe.tid, &to, 1, &from, 1, 0);
    struct snapshot snapshot = {.stack_address = place->sp,
                                .stack = (const uint8_t *)reader->stack.items,
                                .stack_size = (size_t)GREATER(copied, 0),
                                .ends_early = copied < (ssize_t)size,
                                .pid = thread->probe.tid};
    register_write(&snapshot.registers, REGISTER_SP, place->sp);
    register_write(&snapshot.registers, REGISTER_PC, place->pc);
    return snapshot;
}

static void unwind_copy(const struct site_reader *reader, const struct readable_process *process,
                        struct readable_thread *thread, const struct snapshot *snapshot,
                        const struct python_reading *python, struct wait_site *site)
{
    const struct collector *collector = reader->collector;
    struct process stand_in = {.pid = process->pid};
    struct taken_sample sample = {.process = process_table_find(&collector->processes, process->pid)
                                                 ?: &stand_in,
                                  .space = code_of(process, collector),
                                  .tid = thread->probe.tid,
                                  .time_ns = monotonic_ns(),
                                  .snapshot = snapshot,
                                  .python = python};
    struct unwind_trail trail = {0};
    site->frames.count = 0;
    site->truncation = collector_unwind(collector, &sample, &site->frames, &trail);
    if (site->truncation == TRUNCATED_UNTOUCHED_PAGE)
        site->truncation = TRUNCATED_OTHER_STACK; /* this copy ends only where the mapping does */
    thread->stack_end = site->truncation ? 0 : trail.last.sp + ROOT_FRAME_SIZE;
    thread->stack_size = site->truncation ? 0 : thread->stack_end - snapshot->stack_address;
    site->stack_hash = site->truncation;
    vector_each (frame, &site->frames)
        site->stack_hash = hash_pair(site->stack_hash + (uintptr_t)frame->module, frame->address);
}

/* As soon as all has been read: a short wait may be over by the time that its stack is unwound. */
static void end_sighting(struct readable_thread *thread, struct sighting *sighting)
{
    sighting->end_ns = monotonic_ns();
    if (!thread_probe_schedstat(&thread->probe, &sighting->counts))
        sighting->counts = (struct schedstat){0};
}

static void unwind_thread(struct site_reader *reader, const struct readable_process *process,
                          struct readable_thread *thread, const struct blocked_place *place,
                          struct sighting *sighting)
{
    uint64_t used = thread->stack_end - place->sp;
    /* Further from the last stack's end, it is probably on another stack, such as a coroutine's. */
    bool is_same_stack = used && used <= thread->stack_size + FIRST_READ;
    for (size_t size = is_same_stack ? used : FIRST_READ;; size *= READ_GROWTH) {
        struct snapshot snapshot = copy_stack(reader, thread, place, LESSER(size, LARGEST_READ));
        CLEANUP(python_reading_deinit) struct python_reading python = {0};
        runtimes_read_still(reader->collector->runtimes, process->pid, thread->probe.tid,
                            code_of(process, reader->collector), &python);
        end_sighting(thread, sighting);
        unwind_copy(reader, process, thread, &snapshot, &python, sighting->site);
        if (sighting->site->truncation != TRUNCATED_PAST_COPY || size >= LARGEST_READ)
            return;
    }
}

/* False if it is too soon. */
static bool read_mappings(struct site_reader *reader, struct readable_process *process, pid_t tid)
{
    int64_t start_ns = monotonic_ns();
    if (start_ns < reader->next_mappings_ns)
        return false;
    struct address_space code = {0};
    collector_read_mappings(reader->collector, tid, &code);
    address_space_deinit(&process->code);
    process->code = code;
    /* The first time, opening the binaries is most of it, and that is not done again. */
    int64_t cost_ns = LESSER(monotonic_ns() - start_ns, MILLISECOND);
    postpone(&reader->next_mappings_ns, start_ns, MAPPINGS_SAVED_NS, MAPPINGS_TIME_SHARE * cost_ns);
    return true;
}

/* A thread can map a library, and block in it, since perf's rings were last drained. */
static bool may_lack_mapping(const struct site_reader *reader, struct readable_process *process,
                             const struct sighting *sighting, uint64_t key)
{
    enum truncation truncation = sighting->site->truncation;
    if (truncation != TRUNCATED_NO_FILE && truncation != TRUNCATED_NO_CALL)
        return false;
    struct map_entry *first_seen = map_insert(&process->checked_stacks, key);
    first_seen->number = first_seen->number ?: (uint64_t)sighting->end_ns;
    return (int64_t)first_seen->number > reader->collector->mappings_heard_ns;
}

/*
 * Without perf events, nothing tells of a library that is loaded, or of an exec. But either gives
 * stacks that were not seen before, so each new stack has the mappings read again. False if there
 * is no time for that now, or if the next drain may tell more.
 */
static bool unwind_checked(struct site_reader *reader, struct readable_process *process,
                           struct readable_thread *thread, const struct blocked_place *place,
                           struct sighting *sighting)
{
    struct wait_site *site = sighting->site;
    unwind_thread(reader, process, thread, place, sighting);
    /* An unknown frame has no address to tell it from another. */
    uint64_t key = site->stack_hash ^ (site->truncation ? place->pc : 0);
    if (process->checked_stacks.count > MAX_CHECKED_STACKS)
        map_deinit(&process->checked_stacks);
    if (known_to_perf(process, reader->collector))
        return !may_lack_mapping(reader, process, sighting, site->stack_hash);
    if (map_find(&process->checked_stacks, key))
        return true;
    if (!read_mappings(reader, process, thread->probe.tid))
        return false;
    unwind_thread(reader, process, thread, place, sighting);
    map_insert(&process->checked_stacks, site->stack_hash ^ (site->truncation ? place->pc : 0));
    return true;
}

/* It sleeps while it waits for hooks, or for room in a ring. Its other calls may be the program's.
 */
static void blame_own_library(struct wait_site *site)
{
    const struct module *module = site->frames.count ? site->frames.items->module : NULL;
    if (!module || !module->is_preloaded || site->cause.kind != WAIT_SLEEP)
        return;
    free(site->cause.object);
    site->cause = (struct wait_cause){
        .kind = WAIT_OTHER, .call = site->cause.call, .object = copy_string("dwell")};
}

static void add_goroutine(const struct collector *collector, const struct readable_process *process,
                          pid_t tid, struct wait_site *site)
{
    const struct goroutine_witness *witness = &collector->goroutine_witness;
    size_t own_frames = site->frames.count;
    if (goroutine_witness_knows(witness, readable_process_executable(process, collector)))
        witness->tag_blocked(witness->context, process->pid, tid, &site->frames, &site->truncation,
                             &site->goroutine);
    if (site->frames.count != own_frames)
        site->stack_hash = 0;
}

/*
 * Go's scheduler naps thousands of times a second, at a few places. Those waits are dropped, as are
 * all of its threads' that have no stack. So at a known place, the stack is not read again.
 */
static bool is_scheduler_nap(const struct readable_thread *thread,
                             const struct blocked_place *place)
{
    for (size_t i = 0; i < COUNT_OF(thread->scheduler_naps); i++)
        if (thread->scheduler_naps[i] == hash_pair(place->sp, place->pc))
            return true;
    return false;
}

static void note_scheduler_nap(const struct collector *collector,
                               const struct readable_process *process,
                               struct readable_thread *thread, const struct blocked_place *place,
                               const struct wait_site *site)
{
    const struct goroutine_witness *witness = &collector->goroutine_witness;
    struct thread_identity identity = {.pid = process->pid,
                                       .tid = thread->probe.tid,
                                       .executable =
                                           readable_process_executable(process, collector)};
    if (goroutine_witness_knows(witness, identity.executable) && !site->truncation &&
        witness->is_runtimes_wait(witness->context, identity, &site->frames))
        thread->scheduler_naps[thread->naps_noted++ % COUNT_OF(thread->scheduler_naps)] =
            hash_pair(place->sp, place->pc);
}

/* A read of a file or a page fault can block at many places. Each other call has its one. */
static void add_kernel_frames(struct site_reader *reader, struct readable_thread *thread,
                              const struct blocked_place *place, const struct sighting *sighting)
{
    struct wait_site *site = sighting->site;
    bool has_one_place = site->cause.kind != WAIT_DISK && site->cause.kind != WAIT_OTHER;
    uint64_t key =
        hash_pair(hash_pair(site->stack_hash + site->cause.kind, (uint64_t)place->call),
                  site->cause.socket ? place->arguments[0] + (uint64_t)thread->probe.pid : 0);
    kernel_stacks_read(&reader->kernel_stacks, reader->collector->kernel, &thread->probe,
                       sighting->counts.runs, has_one_place ? key : 0, &site->kernel_frames);
}

static void retain_modules(struct wait_site *site)
{
    module_retain(site->variable.module);
    vector_each (frame, &site->frames)
        module_retain(frame->module);
}

static enum probe_result read_blocked(struct site_reader *reader, struct readable_process *process,
                                      struct readable_thread *thread,
                                      const struct blocked_place *place, struct sighting *sighting)
{
    struct wait_site *site = sighting->site;
    if (!place->pc) {
        /* It has ended, or is one of the kernel's workers, such as io_uring's. */
        site->truncation = TRUNCATED_NO_REGISTERS;
        return thread_probe_state(&thread->probe) ? PROBE_BLOCKED : PROBE_GONE;
    }
    if (is_scheduler_nap(thread, place)) {
        vector_push(&site->frames, marker_frame(MARKER_UNSAMPLED));
        return PROBE_BLOCKED;
    }
    /* The calls of a 32-bit program have other numbers. */
    bool is_native = place->sp > UINT32_MAX || place->pc > UINT32_MAX;
    if (is_native && place->call != NO_SYSTEM_CALL)
        call_describe(waiter_of(reader, process, thread), place, &site->cause);
    if (!unwind_checked(reader, process, thread, place, sighting)) {
        site->frames.count = 0;
        return PROBE_POSTPONED;
    }
    if (!site->cause.call)
        call_describe_state(&thread->probe, place, &site->cause);
    blame_own_library(site);
    add_goroutine(reader->collector, process, thread->probe.tid, site);
    note_scheduler_nap(reader->collector, process, thread, place, site);
    if (site->cause.variable)
        site->variable =
            address_space_find_variable(code_of(process, reader->collector), site->cause.variable);
    retain_modules(site);
    add_kernel_frames(reader, thread, place, sighting);
    if (site->cause.socket)
        socket_names_ask(&reader->sockets, site->cause.socket, thread->probe.tid,
                         site->cause.descriptor);
    return PROBE_BLOCKED;
}

static enum probe_result read_denied(struct site_reader *reader, struct readable_thread *thread,
                                     struct wait_site *site)
{
    char state = thread_probe_state(&thread->probe);
    if (!state || state == 'R')
        return state ? PROBE_RUNNING : PROBE_GONE;
    reader->denied_pid = thread->probe.pid;
    site->cause.kind = state == 'D' ? WAIT_DISK : WAIT_OTHER;
    vector_push(&site->frames, marker_frame(MARKER_UNREADABLE));
    return PROBE_DENIED;
}

enum probe_result site_reader_read(struct site_reader *reader, struct readable_process *process,
                                   struct readable_thread *thread, struct sighting *sighting)
{
    struct blocked_place place;
    *sighting = (struct sighting){.begin_ns = monotonic_ns()};
    enum probe_result result = thread_probe_place(&thread->probe, &place);
    if (result == PROBE_RUNNING || result == PROBE_GONE)
        return result;
    sighting->site = must_calloc(1, sizeof *sighting->site);
    result = result == PROBE_DENIED ? read_denied(reader, thread, sighting->site)
                                    : read_blocked(reader, process, thread, &place, sighting);
    if (!sighting->end_ns)
        end_sighting(thread, sighting);
    if (!sighting->counts.runs)
        result = PROBE_GONE;
    if (result != PROBE_BLOCKED && result != PROBE_DENIED)
        wait_site_destroy(TAKE(sighting->site));
    return result;
}

void site_reader_read_holder(struct site_reader *reader, struct readable_process *process,
                             struct readable_thread *thread, const struct wait_site *site,
                             struct sighting *sighting)
{
    struct wait_cause now = {.call = site->cause.call, .futex = site->cause.futex};
    *sighting = (struct sighting){.begin_ns = monotonic_ns()};
    futex_describe(waiter_of(reader, process, thread), &now);
    AUTO_FREE char *object = now.object;
    sighting->end_ns = monotonic_ns();
    if (!now.may_have_holder ||
        (now.holder == site->cause.holder &&
         strcmp(now.holder_name, site->cause.holder_name) == 0) ||
        !thread_probe_schedstat(&thread->probe, &sighting->counts))
        return;
    sighting->site = wait_site_copy(site);
    free(sighting->site->cause.object);
    sighting->site->cause = now;
    sighting->site->cause.object = TAKE(object);
}

const char *site_reader_explain_denial(bool is_descendant)
{
    int64_t scope = 0;
    proc_read_setting("/proc/sys/kernel/yama/ptrace_scope", &scope);
    return scope > is_descendant
               ? "kernel.yama.ptrace_scope forbids reading it; run dwell with sudo, or `sudo "
                 "sysctl "
                 "kernel.yama.ptrace_scope=0`"
               : "it is another user's, or is not dumpable; run dwell with sudo, or give it "
                 "CAP_SYS_PTRACE";
}

void site_reader_deinit(struct site_reader *reader)
{
    socket_names_deinit(&reader->sockets);
    kernel_stacks_deinit(&reader->kernel_stacks);
    thread_ids_deinit(&reader->local_ids);
    buffer_deinit(&reader->stack);
}

void readable_process_deinit(struct readable_process *process)
{
    address_space_deinit(&process->code);
    map_deinit(&process->checked_stacks);
}

struct wait_site *wait_site_without_stack(const struct wait_site *site)
{
    struct wait_site *bare = must_calloc(1, sizeof *bare);
    bare->cause = (struct wait_cause){.kind = site->cause.kind, .call = site->cause.call};
    vector_push(&bare->frames, marker_frame(MARKER_UNSAMPLED));
    return bare;
}

struct wait_site *wait_site_copy(const struct wait_site *site)
{
    struct wait_site *copy = must_malloc(sizeof *copy);
    *copy = *site;
    copy->cause.object = site->cause.object ? copy_string(site->cause.object) : NULL;
    copy->frames = (code_frame_vector){0};
    vector_append(&copy->frames, site->frames.items, site->frames.count);
    copy->kernel_frames = (code_frame_vector){0};
    vector_append(&copy->kernel_frames, site->kernel_frames.items, site->kernel_frames.count);
    copy->goroutine.pairs = (struct buffer){0};
    buffer_add_text(&copy->goroutine.pairs, buffer_text(&site->goroutine.pairs));
    retain_modules(copy);
    return copy;
}

void wait_site_destroy(struct wait_site *site)
{
    if (!site)
        return;
    module_release(site->variable.module);
    vector_each (frame, &site->frames)
        module_release(frame->module);
    vector_free(&site->frames);
    vector_free(&site->kernel_frames);
    buffer_deinit(&site->goroutine.pairs);
    free(site->cause.object);
    free(site);
}
