#include "runtime/core/python_copy.h"

#include "runtime/python/python_walk.h"

/* A forked child keeps it. The announcement may go to another process meanwhile. */
static struct python_runtime runtime;
#ifndef INJECTED
static THREAD_LOCAL uint64_t last_thread;
#endif

size_t python_copy_room(void)
{
    const struct session *session = connection_session();
    uint32_t pid = (uint32_t)(connection_owner() >> 32);
    for (size_t i = 0; session && i < PYTHON_ANNOUNCEMENTS; i++)
        if (pid && session->pythons[i].pid == pid)
            runtime = session->pythons[i].runtime;
    return runtime.address ? MAX_WIRE_PYTHON_FRAMES * sizeof(struct python_frame) : 0;
}

/* Through the kernel, as the interpreter frees a thread's frames without asking it. */
static bool read_own(void *tid, void *copy, uint64_t address, size_t size)
{
    struct iovec to = {.iov_base = copy, .iov_len = size};
    struct iovec from = {.iov_base = (void *)address, .iov_len = size};
    return SYSTEM_CALL(process_vm_readv, tid, &to, 1, &from, 1) == (long)size;
}

size_t python_copy_append(struct wire_stack *stack, void *end)
{
    struct python_frame *frames = end;
    uintptr_t tid = (uintptr_t)machine_thread_id();
    struct python_walker walker = {
        .runtime = runtime, .read = read_own, .context = (void *)tid, .tid = (uint32_t)tid};
    size_t count;
#ifndef INJECTED
    walker.thread = last_thread;
#endif
    enum python_outcome outcome = python_walk(&walker, frames, MAX_WIRE_PYTHON_FRAMES, &count);
#ifndef INJECTED
    last_thread = walker.thread;
#endif
    for (size_t i = 0; i < count; i++) {
        uint8_t head[PYTHON_CODE_HEAD];
        if (i && frames[i].code == frames[i - 1].code)
            frames[i].signature = frames[i - 1].signature;
        else if (frames[i].code && read_own(walker.context, head, frames[i].code, sizeof head))
            frames[i].signature = python_code_signature(&walker.runtime.layout, head);
    }
    stack->flags |= (uint32_t)count << STACK_PYTHON_FRAMES_SHIFT |
                    (outcome == PYTHON_WHOLE ? STACK_HAS_PYTHON
                     : outcome == PYTHON_CUT ? STACK_HAS_PYTHON | STACK_PYTHON_IS_CUT
                                             : 0);
    return count * sizeof *frames;
}
