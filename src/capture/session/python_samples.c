#include "capture/session/python_samples.h"

/* Only the injected library leaves the loader's view empty. */
static const struct address_space *space_of(const struct process *process)
{
    return process->loader_view.executable ? &process->loader_view
           : process->kernel_view.python   ? &process->kernel_view
                                           : &process->listed_view;
}

void python_announce(struct session *session, const struct process *process)
{
    struct python_runtime runtime = address_space_python(space_of(process));
    if (!runtime.address)
        return;
    struct python_announcement *slot = &session->pythons[process->pid % PYTHON_ANNOUNCEMENTS];
    if (slot->pid == (uint32_t)process->pid && slot->runtime.address == runtime.address)
        return;
    slot->pid = 0;
    slot->runtime = runtime;
    slot->pid = (uint32_t)process->pid;
}

const struct python_reading *python_read_sample(struct collector *collector,
                                                struct session *session,
                                                const struct process *process,
                                                const struct wire_stack *stack, struct cursor bytes,
                                                struct python_reading *reading)
{
    struct interpreters *interpreters = &collector->runtimes->python;
    if (!interpreters_note(interpreters, process->pid, space_of(process)))
        return NULL;
    if (!(stack->flags & STACK_HAS_PYTHON))
        python_announce(session, process);
    cursor_take(&bytes, wire_aligned(stack->size) - stack->size);
    struct cursor frames = cursor_take(&bytes, (stack->flags >> STACK_PYTHON_FRAMES_SHIFT) *
                                                   sizeof(struct python_frame));
    if (!(stack->flags & STACK_HAS_PYTHON) || frames.failed)
        return NULL;
    interpreters_adopt(interpreters, process->pid, frames, stack->flags & STACK_PYTHON_IS_CUT,
                       reading);
    return reading;
}
