#include "capture/inject/occupied.h"

#include <sys/uio.h>

enum {
    STACK_SEARCH_WORDS = 8192,
    SAVED_SP_AND_PC = 56, /* the offset of g.sched in Go's runtime */
    GOROUTINES_AT_ONCE = 1024,
    PREEMPTION_SEARCH_WORDS = 128,
};

static void list_resumptions(const struct tracee *tracee, const struct paused_thread *thread,
                             resumption_vector *resumptions)
{
    const struct ptrace_support *support = host_processor->ptrace;
    struct resumption now = support->position(&thread->registers);
    uint64_t sp = now.sp & -sizeof sp;
    vector_push(resumptions, {.pc = now.pc, .sp = sp});
    if (support->will_restart(&thread->registers))
        vector_push(resumptions, {.pc = now.pc - support->system_call_size, .sp = sp});
    uint64_t words[STACK_SEARCH_WORDS];
    /* A thread's control block lies just above its stack, so there is no frame beyond that. */
    size_t size = LESSER(support->thread_pointer(&thread->registers) - sp, sizeof words);
    size_t count = tracee_read_some(tracee, sp, words, size) / sizeof *words;
    for (size_t i = 0; i + 1 < count; i++)
        if (words[i] == CUT_CALL_MAGIC) /* the finisher will jump to the address after it */
            vector_push(resumptions,
                        {.pc = words[i + 1], .sp = sp + (i + 2) * sizeof sp + RED_ZONE_SIZE});
    support->find_signal_frames(sp, words, count, resumptions);
}

struct go_search {
    const struct tracee *tracee;
    const struct go_program *go;
    uint64_t bias;
    occupied_vector *occupied;
};

static bool is_within(const struct go_search *search, const struct go_function *function,
                      uint64_t pc)
{
    return pc - search->bias >= function->entry && pc - search->bias < function->end;
}

/* Go preempts a goroutine by faking a call to asyncPreempt, which returns to any instruction. */
static bool add_if_preempting(const struct go_search *search, struct resumption at)
{
    const struct go_function *preemption = &search->go->preemption;
    if (!is_within(search, preemption, at.pc))
        return false;
    int32_t size = go_table_frame_size(&search->go->table, preemption, at.pc - search->bias);
    uint64_t interrupted;
    if (size >= 0 &&
        tracee_read(search->tracee, at.sp + (uint64_t)size, &interrupted, sizeof interrupted))
        vector_push(search->occupied, {.address = interrupted});
    return true;
}

static void add_preempted(const struct go_search *search, struct resumption at)
{
    uint64_t words[PREEMPTION_SEARCH_WORDS];
    if (add_if_preempting(search, at))
        return;
    size_t count = tracee_read_some(search->tracee, at.sp, words, sizeof words) / sizeof *words;
    for (size_t i = 0; i < count; i++)
        add_if_preempting(
            search, (struct resumption){.pc = words[i], .sp = at.sp + (i + 1) * sizeof *words});
}

static void add_waiting_goroutines(const struct go_search *search)
{
    uint64_t slice[2] = {0};
    tracee_read(search->tracee, search->bias + search->go->all_goroutines, slice, sizeof slice);
    for (uint64_t first = 0; first < slice[1]; first += GOROUTINES_AT_ONCE) {
        uint64_t goroutines[GOROUTINES_AT_ONCE];
        struct iovec places[GOROUTINES_AT_ONCE];
        uint64_t saved[GOROUTINES_AT_ONCE][2] = {0};
        size_t count = LESSER(slice[1] - first, GOROUTINES_AT_ONCE);
        if (!tracee_read(search->tracee, slice[0] + first * sizeof *goroutines, goroutines,
                         count * sizeof *goroutines))
            return;
        for (size_t i = 0; i < count; i++)
            places[i] = (struct iovec){.iov_base = (void *)(goroutines[i] + SAVED_SP_AND_PC),
                                       .iov_len = sizeof *saved};
        process_vm_readv(search->tracee->pid,
                         &(struct iovec){.iov_base = saved, .iov_len = count * sizeof *saved}, 1,
                         places, count, 0);
        for (size_t i = 0; i < count; i++)
            if (is_within(search, &search->go->preempted, saved[i][1]))
                add_preempted(search, (struct resumption){.pc = saved[i][1], .sp = saved[i][0]});
    }
}

static int compare_addresses(const void *left, const void *right)
{
    return COMPARE(((const struct occupied_address *)left)->address,
                   ((const struct occupied_address *)right)->address);
}

void occupied_list(const struct tracee *tracee, const struct go_program *go, uint64_t go_bias,
                   occupied_vector *occupied)
{
    AUTO_VECTOR resumption_vector resumptions = {0};
    const struct go_search search = {
        .tracee = tracee, .go = go, .bias = go_bias, .occupied = occupied};
    occupied->count = 0;
    vector_each (thread, &tracee->threads)
        list_resumptions(tracee, thread, &resumptions);
    vector_each (resumption, &resumptions) {
        vector_push(occupied, {.address = resumption->pc});
        if (go && go->all_goroutines)
            add_preempted(&search, *resumption);
    }
    if (go && go->all_goroutines)
        add_waiting_goroutines(&search);
    vector_sort(occupied, compare_addresses);
}
