#include "patch/static_program.h"

static bool is_named(const struct code_function *function, const char *symbol)
{
    return function->symbol && strcmp(function->symbol, symbol) == 0;
}

static bool is_programs_own(const struct module_plan *plan, const struct code_function *function)
{
    return is_named(function, "main") ||
           (plan->dwarf && dwarf_index_function(plan->dwarf, function->start));
}

static void watch_thread_exit(struct function_list *list)
{
    struct code_function *exit = NULL;
    bool is_musl = false;
    vector_each (symbol, &list->symbols.symbols) {
        is_musl |= strcmp(symbol->name, "__unmapself") == 0;
        if (strcmp(symbol->name, "__pthread_exit") == 0)
            exit = vector_find_range(&list->functions, symbol->start);
    }
    if (is_musl && exit) {
        exit->role = ROLE_THREAD_EXIT;
        exit->refusal = "dwell watches it, to know that the thread's calls are over";
    }
}

/*
 * A linker puts what it takes from archives after the program's own objects. So the runtimes are
 * what follows the last function that has DWARF; or, with none, what follows libc's first member.
 */
struct error *static_program_divide(struct module_plan *plan, bool hides_runtime)
{
    struct function_list *list = &plan->list;
    if (!list->symbols.symbols.count || !list->functions.count)
        return error_new("it is static and has no symbols, here or in a debug file");
    watch_thread_exit(list);
    list->can_run_more = false;
    vector_each (function, &list->functions)
        list->can_run_more |= function->role == ROLE_EXEC;
    vector_each (symbol, &list->symbols.symbols)
        plan->has_static_libc |= strcmp(symbol->name, "__libc_start_main") == 0;
    if (!hides_runtime)
        return NULL;
    plan->dwarf = dwarf_index_create(function_list_debug_file(list));
    struct code_function *end = list->functions.items + list->functions.count;
    struct code_function *first = end;
    struct code_function *libc = end;
    for (; first > list->functions.items && !is_programs_own(plan, first - 1); first--)
        if (first[-1].symbol && HAS_PREFIX(first[-1].symbol, "__libc_start_"))
            libc = first - 1;
    if (first == list->functions.items || !plan->dwarf ||
        !dwarf_index_function(plan->dwarf, first[-1].start) || is_named(first - 1, "main"))
        first = libc;
    if (first < end)
        plan->system_code = (struct address_range){.start = first->start, .end = end[-1].end};
    for (; first < end; first++)
        first->is_system = !first->is_root || first->is_exported;
    return NULL;
}
