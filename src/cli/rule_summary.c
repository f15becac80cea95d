#include "cli/rule_summary.h"

#include "cli/messages.h"

/* By the address of a rule, or of a library's name. */
static void note_hooked(const struct planner *planner, struct map *hooked)
{
    vector_each (site, &planner->sites) {
        if (!site->rule)
            continue;
        bool is_first = !map_insert(hooked, (uintptr_t)site->rule)->number++;
        for (size_t i = 0; is_first && i < site->rule->item_count; i++)
            if (site->unfound >> i & 1)
                say("warning: the %s of %s cannot be read in this program",
                    site->rule->items[i].title, site->name);
    }
}

static void say_unhooked(const struct planner *planner, struct map *known)
{
    vector_each (plan, &planner->plans_in_order)
        vector_each (function, &(*plan)->list.functions)
            if (function->rule && function->refusal) {
                map_insert(known, (uintptr_t)function->rule);
                say("warning: %s cannot be hooked: %s", function->name, function->refusal);
            }
}

void summarize_rules(const struct recorder *recorder)
{
    const struct call_options *options = &recorder->options->calls;
    CLEANUP(map_deinit) struct map known = {0};
    note_hooked(&recorder->calls.planner, &known);
    AUTO_BUFFER struct buffer libraries = {0};
    const char *last = NULL;
    bool makes_requests = false;
    vector_each (rule, &options->rules.rules) {
        if (!map_find(&known, (uintptr_t)rule))
            continue;
        makes_requests |= rule->role == RULE_REQUEST || rule->role == RULE_BEGIN;
        if (rule->library && rule->library != last)
            buffer_printf(&libraries, "%s%s", last ? ", " : "", rule->library);
        last = rule->library ?: last;
    }
    say_unhooked(&recorder->calls.planner, &known);
    vector_each (rule, &options->rules.rules)
        if (!rule->library && !map_find(&known, (uintptr_t)rule))
            say("warning: no function matches \"%s\", or an earlier pattern has all that do",
                rule->function);
    if (last)
        say("found %s", buffer_string(&libraries));
    if (!known.count)
        say("%s", NO_KNOWN_LIBRARY);
    else if (!recorder->events.context.requests.request_count)
        say("no request was found; %s name the function that handles one with --request REGEX",
            makes_requests ? "if there were some," : "these give only spans, so");
}
