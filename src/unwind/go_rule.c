#include "unwind/rule.h"

bool rule_describe_go(const struct rule_table *table, uint64_t address, struct unwind_rule *rule)
{
    struct go_function function;
    if (!go_table_function(&table->go, address, &function))
        return false;
    const char *name = function.name;
    rule->go_frame_size = go_table_frame_size(&table->go, &function, address);
    /* The runtime fakes a call to these from whatever instruction a signal stopped. */
    rule->interrupts_caller = strcmp(name, "runtime.asyncPreempt") == 0;
    if (strcmp(name, "runtime.sigtramp") == 0 || strcmp(name, "runtime.morestack") == 0)
        rule->kind = RULE_NONE; /* the goroutine that they work for is out of reach */
    else if (function.is_outermost || strcmp(name, "runtime.mcall") == 0)
        rule->kind = RULE_OUTERMOST;
    else if (rule->go_frame_size >= 0)
        rule->kind = function.switches_stack ? RULE_GO_SWITCH : RULE_GO;
    return true;
}
