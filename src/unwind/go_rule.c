#include "unwind/go_rule.h"

#include <string.h>

#include "unwind/rule.h"

enum go_role go_role_of(const char *name)
{
    static const struct {
        const char *name;
        enum go_role role;
    } roles[] = {
        {"runtime.asyncPreempt", GO_PREEMPTS},
        {"runtime.sigpanic", GO_PANICS},
        {"runtime.mcall", GO_STARTS_STACK},
        {"runtime.morestack", GO_GROWS_STACK},
        {"runtime.asmcgocall", GO_CALLS_C},
        {"runtime.cgocallback", GO_CALLED_BY_C},
        {"runtime.sigtramp", GO_SIGNAL_HANDLER},
        {"runtime.sigreturn", GO_SIGNAL_RETURN},
        {"runtime.sigreturn__sigaction", GO_SIGNAL_RETURN},
        {"time.now", GO_CALLS_VDSO},
        {"runtime.nanotime1", GO_CALLS_VDSO},
        {"runtime.walltime", GO_CALLS_VDSO},
        {"runtime.vgetrandom1", GO_CALLS_VDSO},
    };
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (strcmp(name, roles[i].name) == 0)
            return roles[i].role;
    return GO_ORDINARY;
}

bool rule_describe_go(const struct rule_table *table, uint64_t address, struct unwind_rule *rule)
{
    struct go_function function;
    if (!go_table_function(&table->go, address, &function))
        return false;
    /* The runtime makes up returns to the first byte of these, with no call before it. */
    struct go_function next;
    if (address + 1 == function.end && go_table_function(&table->go, function.end, &next) &&
        (go_role_of(next.name) == GO_SIGNAL_RETURN ||
         strcmp(next.name, "runtime.systemstack_switch") == 0)) {
        function = next;
        address = next.entry;
        rule->returns_from_signal = true;
    }
    /* Go's linker also lists the C functions that it links, as for -race, but not their frames. */
    if (!function.frame_sizes)
        return false;
    const char *name = function.name;
    rule->go_frame_size = go_table_frame_size(&table->go, &function, address);
    /* The runtime fakes a call to these from whatever instruction a signal stopped. */
    enum go_role role = go_role_of(name);
    rule->interrupts_caller =
        role == GO_PREEMPTS || role == GO_SIGNAL_RETURN || (HAS_LINK_REGISTER && role == GO_PANICS);
    if (role == GO_SIGNAL_RETURN || role == GO_GROWS_STACK)
        rule->kind = RULE_GO_SWITCH;
    else if (role == GO_SIGNAL_HANDLER) /* Go's own tracebacks stop here */
        rule->kind = rule->go_frame_size >= 0 ? RULE_GO : RULE_NONE;
    else if (function.is_outermost || role == GO_STARTS_STACK ||
             function.entry == table->file->header.e_entry)
        rule->kind = RULE_OUTERMOST;
    else if (rule->go_frame_size >= 0)
        rule->kind = function.switches_stack ? RULE_GO_SWITCH : RULE_GO;
    return true;
}
