/* Says why a pattern gave no root. */
#include <ctype.h>

#include "patch/planner/planner.h"
#include "symbols/demangle.h"

enum {
    MAX_SUGGESTIONS = 5,
    MAX_COMPARED_LENGTH = 128
};

struct suggestion {
    const char *name;
    size_t distance;
};

/* The edits, a swap of neighbours among them, that turn one into the other, whatever their case. */
static size_t edit_distance(struct text a, struct text b)
{
    size_t rows[3][MAX_COMPARED_LENGTH + 1] = {0};
    for (size_t i = 0; i <= a.length; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3];
        for (size_t j = 0; j <= b.length; j++) {
            if (!i || !j) {
                row[j] = i + j;
                continue;
            }
            bool differs =
                tolower((unsigned char)a.start[i - 1]) != tolower((unsigned char)b.start[j - 1]);
            row[j] = LESSER(LESSER(above[j], row[j - 1]) + 1, above[j - 1] + differs);
            if (i > 1 && j > 1 && a.start[i - 1] == b.start[j - 2] &&
                a.start[i - 2] == b.start[j - 1])
                row[j] = LESSER(row[j], rows[(i + 1) % 3][j - 2] + 1);
        }
    }
    return rows[a.length % 3][b.length];
}

/* SIZE_MAX if they are not near. A name may have been given without its namespace, or in part. */
static size_t distance_to(const char *wanted, const char *name)
{
    size_t length = strlen(wanted);
    size_t allowed = 1 + length / 4;
    const char *last_part = name;
    for (const char *at = name; *at && !strpbrk(wanted, ":."); at++)
        if (*at == ':' ||
            (*at == '.' && !starts_with(at, ".part.") && !isdigit((unsigned char)at[1])))
            last_part = at + 1;
    size_t name_length = strlen(last_part);
    if (GREATER(length, name_length) <= MAX_COMPARED_LENGTH && name_length <= length + allowed &&
        length <= name_length + allowed) {
        size_t distance = edit_distance(text_of(wanted), text_of(last_part));
        if (distance <= allowed)
            return distance;
    }
    return length > 2 && strcasestr(name, wanted) ? allowed + strlen(name) - length : SIZE_MAX;
}

static int nearer_first(const void *left, const void *right)
{
    const struct suggestion *a = left;
    const struct suggestion *b = right;
    return COMPARE(a->distance, b->distance) ?: strcmp(a->name, b->name);
}

/* What was asked for: by --trace, or else by the first rule. */
struct wish {
    const char *text;
    struct regex *pattern; /* or NULL */
};

static void suggest(const struct planner *planner, struct wish wish, struct buffer *message)
{
    AUTO_BUFFER struct buffer letters = {0};
    for (const char *at = wish.text; *at; at++)
        if (!wish.pattern || regex_is_name(wish.pattern) || isalnum((unsigned char)*at) ||
            strchr("_:~.", *at))
            buffer_add_char(&letters, *at);
    const char *wanted = buffer_string(&letters);
    AUTO_VECTOR VECTOR(struct suggestion) near = {0};
    vector_each (plan, &planner->plans_in_order) {
        vector_each (function, &(*plan)->list.functions) {
            size_t distance = function->symbol && !function->is_fragment
                                  ? distance_to(wanted, function->name)
                                  : SIZE_MAX;
            if (distance != SIZE_MAX)
                vector_push(
                    &near, {.name = function->name, .distance = 2 * distance + (*plan)->is_system});
        }
    }
    vector_sort(&near, nearer_first);
    for (size_t i = 0, given = 0; i < near.count && given < MAX_SUGGESTIONS; i++)
        if (!i || strcmp(near.items[i].name, near.items[i - 1].name) != 0)
            buffer_printf(message, "%s%s", given++ ? ", " : "; did you mean ", near.items[i].name);
    if (near.count)
        buffer_add_char(message, '?');
    else if (!planner->plans_in_order.count || !planner->plans_in_order.items[0]->go)
        buffer_add_string(message, "; a stripped binary has names only for what it exports");
}

static bool is_root_symbol(void *pattern, const char *symbol)
{
    return pattern_matches_symbol(pattern, symbol);
}

static struct error *explain_module(struct wish wish, struct module_plan *plan)
{
    if (plan->list.module->is_go && !plan->go && !plan->list.has_root && !plan->is_system)
        return error_new("%s is a library that is written in Go, whose calls cannot be followed",
                         plan->list.module->path);
    vector_each (function, &plan->list.functions)
        if (function->is_root)
            return error_new("%s matches, but cannot be hooked: %s", function->name,
                             function->refusal ? function->refusal
                                               : "it is in a library that is skipped");
    if (!plan->list.file.elf || elf_file_has_changed(&plan->list.file))
        return NULL;
    if (!plan->dwarf && !plan->is_system)
        plan->dwarf = dwarf_index_create(function_list_debug_file(&plan->list));
    const char *symbol =
        plan->dwarf ? dwarf_index_find_inlined(plan->dwarf, is_root_symbol, wish.pattern) : NULL;
    if (!symbol)
        return NULL;
    AUTO_FREE char *name = shown_name_of(symbol);
    return error_new(
        "%s exists only inlined in %s, so it has no calls to follow; trace its caller, or "
        "mark it noinline",
        name, plan->list.module->path);
}

struct error *planner_explain_no_root(struct planner *planner)
{
    const struct call_options *options = planner->options;
    const struct rule *first = options->rules.rules.items;
    struct wish wish = options->roots ? (struct wish){options->roots, planner->patterns.roots}
                                      : (struct wish){first->function, first->pattern};
    if (!call_options_need_match(options))
        return error_new(NO_KNOWN_LIBRARY);
    TRY(regex_check(wish.pattern));
    vector_each (plan, &planner->plans_in_order)
        TRY(explain_module(wish, *plan));
    AUTO_BUFFER struct buffer message = {0};
    buffer_printf(&message, "no function matches \"%s\"", wish.text);
    suggest(planner, wish, &message);
    return error_new("%s", buffer_string(&message));
}
