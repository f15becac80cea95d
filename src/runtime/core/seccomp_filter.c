/*
 * A filter is a classic BPF program over the call's number, architecture and arguments. This runs
 * it with the first two known. Where a jump depends on anything else, it follows both ways.
 */
#include "runtime/core/seccomp_filter.h"

#include <linux/seccomp.h>
#include <stddef.h>

enum {
    MAX_PENDING_BRANCHES = 32,
    MAX_STEPS = 4 * BPF_MAXINSNS,
};

struct filter_run {
    const struct sock_fprog *filter;
    uint32_t architecture;
    uint32_t number;
    /* The branches not yet followed. The accumulator is unknown at the start of each. */
    uint16_t pending[MAX_PENDING_BRANCHES];
    size_t pending_count;
    uint32_t steps;
};

static bool condition_holds(const struct sock_filter *jump, uint32_t accumulator)
{
    switch (BPF_OP(jump->code)) {
    case BPF_JEQ:
        return accumulator == jump->k;
    case BPF_JGT:
        return accumulator > jump->k;
    case BPF_JGE:
        return accumulator >= jump->k;
    default:
        return accumulator & jump->k;
    }
}

/* Follows one path through the filter, and returns its action. */
static uint32_t follow(struct filter_run *run, uint64_t at)
{
    uint32_t accumulator = 0;
    bool is_known = false;
    while (at < run->filter->len && run->steps++ < MAX_STEPS) {
        const struct sock_filter *step = &run->filter->filter[at++];
        if (step->code == (BPF_RET | BPF_K))
            return step->k & SECCOMP_RET_ACTION_FULL;
        if (BPF_CLASS(step->code) == BPF_RET)
            break;
        if (step->code == (BPF_LD | BPF_W | BPF_ABS)) {
            bool is_number = step->k == offsetof(struct seccomp_data, nr);
            accumulator = is_number ? run->number : run->architecture;
            is_known = is_number || step->k == offsetof(struct seccomp_data, arch);
        } else if (step->code == (BPF_ALU | BPF_AND)) {
            accumulator &= step->k;
        } else if (step->code == (BPF_JMP | BPF_JA)) {
            at += step->k;
        } else if (BPF_CLASS(step->code) != BPF_JMP) {
            is_known = false;
        } else if (is_known && BPF_SRC(step->code) == BPF_K) {
            at += condition_holds(step, accumulator) ? step->jt : step->jf;
        } else if (run->pending_count < MAX_PENDING_BRANCHES && at <= BPF_MAXINSNS) {
            run->pending[run->pending_count++] = (uint16_t)(at + step->jt);
            at += step->jf;
        } else {
            break;
        }
    }
    return SECCOMP_RET_KILL_PROCESS;
}

bool seccomp_filter_allows(const struct sock_fprog *filter, uint32_t architecture, uint32_t number)
{
    struct filter_run run = {
        .filter = filter, .architecture = architecture, .number = number, .pending_count = 1};
    bool may_pass = false;
    while (run.pending_count) {
        uint32_t action = follow(&run, run.pending[--run.pending_count]);
        if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG)
            may_pass = true;
        else if (action != SECCOMP_RET_ERRNO)
            return false;
    }
    return may_pass;
}
