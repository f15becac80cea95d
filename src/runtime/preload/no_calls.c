/* Takes the place of runtime/calls/ in the preloaded libraries that follow no calls. */
#include "runtime/calls/install.h"

bool calls_start(void)
{
    return false;
}

void calls_hook_module(struct ring_writer *writer, const struct wire_module *module, size_t size,
                       struct installed_hooks *hooks)
{
    (void)writer, (void)module, (void)size, (void)hooks;
}

void calls_forget_module(const struct installed_hooks *hooks)
{
    (void)hooks;
}

void calls_note_signal_stack(const stack_t *stack)
{
    (void)stack;
}

void calls_stop_thread(void)
{
}
