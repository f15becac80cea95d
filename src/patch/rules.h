/*
 * Rules make requests and spans out of the calls of a program that marks none. They come from
 * --request and --span, from a user's file, and from libraries.rules. docs/finding-requests.md has
 * the syntax.
 *
 *   rule ─→ planner: hooks its function, with fetches (rule_fetches.h) ─→ calls and values in a
 * ring ─→ recorder: turns those into the events of requests and spans
 * (capture/events/call_requests.h)
 */
#pragma once

#include "base/arena.h"
#include "base/regex.h"
#include "wire/fetches.h"

enum rule_role {
    RULE_REQUEST, /* each outermost call is one */
    RULE_SPAN,
    RULE_BEGIN, /* a request that outlasts the call */
    RULE_END,
    RULE_RESUME, /* the thread works for the request with that key, for the length of the call */
    RULE_NAME,
    RULE_NOTE,
};

/* What becomes of a value. */
enum item_use {
    ITEM_NOTE,
    ITEM_NAME,
    ITEM_SQL,
    ITEM_METHOD,
    ITEM_PATH,
    ITEM_ROUTE,
    ITEM_LINE,
    ITEM_COMMAND,
    ITEM_KEY,
    ITEM_TRACEPARENT,
};

/* "arg4(http.Request).URL.Path", taken apart. */
struct value_path {
    bool is_result;
    bool is_number;
    uint8_t word;       /* from 0 */
    const char *type;   /* in Go, that the word points to; or NULL */
    const char *fields; /* "URL.Path" */
    const char *map_key;
    uint8_t load_count; /* for a path with no type */
    uint16_t offsets[MAX_FETCH_LOADS];
    const struct value_path *otherwise; /* for a program that lacks the type or a field */
};

struct rule_item {
    enum item_use use;
    const char *title;
    const struct value_path *path;
};

struct rule {
    enum rule_role role;
    const char *library;   /* for messages; NULL for a rule from the command line */
    const char *condition; /* a function that the module must have too, or NULL */
    const char *function;
    struct regex *pattern; /* NULL if `function` is the exact name */
    const char *title;     /* of a span; NULL for its function's name */
    bool is_trusted;
    size_t item_count;
    struct rule_item items[MAX_FETCHES];
};

typedef VECTOR(const struct rule *) rule_pointer_vector;

/* Zeroed, it is empty. The first rule that matches a function is its rule. */
struct rule_set {
    VECTOR(struct rule) rules;
    struct arena text;
};

/* "REGEX", or "REGEX@N" and "REGEX@PATH" for a name or a note. */
struct error *rule_set_add_option(struct rule_set *set, enum rule_role role, const char *value);
/* Only dwell's own rules may be trusted: a wrong one could crash the program. */
struct error *rule_set_add_text(struct rule_set *set, struct text text, bool may_be_trusted);
struct error *rule_set_add_file(struct rule_set *set, const char *path);
void rule_set_add_libraries(struct rule_set *set);
/* Those whose condition holds in a module, in order. */
rule_pointer_vector rule_set_select(const struct rule_set *set,
                                    bool (*has_function)(const void *module, const char *name),
                                    const void *module);
void rule_set_deinit(struct rule_set *set);
