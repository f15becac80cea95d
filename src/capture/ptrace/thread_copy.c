#include "capture/ptrace/thread_copy.h"

enum {
    MAX_CHAIN_LENGTH = 4096,
    CHAIN_READ_SIZE = 2048,
};

static void follow_frame_pointers(const struct tracee *tracee, struct thread_copy *copy)
{
    uint8_t elsewhere[CHAIN_READ_SIZE];
    struct snapshot window = thread_copy_snapshot(copy, tracee->pid);
    uint64_t pointer = copy->registers.values[REGISTER_FP], return_address;
    while (pointer && copy->chain.count < MAX_CHAIN_LENGTH) {
        if (pointer < window.stack_address ||
            !snapshot_read(&window, pointer + sizeof pointer, &return_address))
            window = (struct snapshot){
                .stack_address = pointer,
                .stack = elsewhere,
                .stack_size = tracee_read_some(tracee, pointer, elsewhere, sizeof elsewhere)};
        if (!snapshot_read(&window, pointer + sizeof pointer, &return_address) ||
            !snapshot_read(&window, pointer, &pointer))
            return;
        vector_push(&copy->chain, return_address);
    }
}

struct thread_copy thread_copy_take(const struct tracee *tracee, const struct paused_thread *thread,
                                    size_t stack_size, bool with_chain)
{
    const struct ptrace_support *support = host_processor->ptrace;
    struct thread_copy copy = {.tid = thread->tid,
                               .time_ns = monotonic_ns(),
                               .in_kernel = support->is_in_system_call(&thread->registers),
                               .registers.known = ALL_REGISTERS};
    support->number_registers(&thread->registers, copy.registers.values);
    vector_reserve(&copy.stack, stack_size);
    copy.stack.count = tracee_read_some(tracee, copy.registers.values[REGISTER_SP] - RED_ZONE_SIZE,
                                        copy.stack.items, stack_size);
    if (with_chain)
        follow_frame_pointers(tracee, &copy);
    return copy;
}

struct snapshot thread_copy_snapshot(const struct thread_copy *copy, pid_t pid)
{
    return (struct snapshot){.registers = copy->registers,
                             .stack_address = copy->registers.values[REGISTER_SP] - RED_ZONE_SIZE,
                             .stack = (const uint8_t *)copy->stack.items,
                             .stack_size = copy->stack.count,
                             .chain = copy->chain.items,
                             .chain_length = copy->chain.count,
                             .pid = pid};
}

void thread_copy_deinit(struct thread_copy *copy)
{
    buffer_deinit(&copy->stack);
    vector_free(&copy->chain);
    python_reading_deinit(&copy->python);
}
