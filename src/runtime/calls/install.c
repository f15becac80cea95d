#include "runtime/calls/install.h"

#include "runtime/calls/contexts.h"
#include "runtime/calls/shadow.h"
#include "runtime/calls/system_code.h"
#include "runtime/core/event_edges.h"
#include "runtime/heap/heap_wrappers.h"

static void resume_in_child(void)
{
    contexts_forget();
    shadow_resume_in_child();
}

bool calls_start(void)
{
    const struct session *session = connection_session();
    if (!session || !session->calls.settings.max_depth)
        return false;
    /* The processor's own shadow stack would fault, as the stubs rewrite return addresses. */
    if (machine_checks_returns()) {
        connection_report(TROUBLE_SHADOW_STACK);
        return false;
    }
    if (!machine_prepare_hooks() || !event_edges_start()) {
        connection_report(TROUBLE_NOT_HOOKED);
        return false;
    }
    call_settings = session->calls.settings;
    pthread_atfork(NULL, NULL, resume_in_child);
    return true;
}

void calls_note_signal_stack(const stack_t *stack)
{
    shadow.signal_stack = (uintptr_t)stack->ss_sp;
    shadow.signal_stack_size = stack->ss_flags & SS_DISABLE ? 0 : stack->ss_size;
}

void calls_stop_thread(void)
{
    if (call_settings.max_depth)
        shadow_stop_thread();
}

void calls_hook_module(struct ring_writer *writer, const struct wire_module *module, size_t size,
                       struct installed_hooks *hooks)
{
    uintptr_t thread = (uintptr_t)__builtin_thread_pointer();
    plan_install(writer, module, size, hooks,
                 (uint64_t[FIXUP_KINDS]){
                     [FIXUP_HEAP_STUBS] = (uintptr_t)heap_stubs,
                     [FIXUP_ENTRY_STUB] = (uintptr_t)entry_stub,
                     [FIXUP_FLOOR] = (uintptr_t)&shadow.floor - thread,
                     [FIXUP_ROOT_FLOOR] = (uintptr_t)&shadow.root_floor - thread,
                 });
    if (hooks->system_start)
        system_code_add(hooks->system_start, hooks->system_end);
}

void calls_forget_module(const struct installed_hooks *hooks)
{
    if (hooks->system_start)
        system_code_remove(hooks->system_start);
    if (hooks->thunks)
        SYSTEM_CALL(munmap, hooks->thunks, hooks->thunks_size);
}
