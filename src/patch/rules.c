#include "patch/rules.h"

#include <ctype.h>

#include "base/file.h"
#include "base/scan.h"

enum {
    MAX_RULES = 4096,
    LARGEST_FILE = 1 << 20,
    MOST_WORDS = 9,
    MAX_ALTERNATIVES = 8,
};

__asm__(".section .rodata\n"
        "library_rules: .incbin \"" LIBRARY_RULES_PATH "\"\n"
        ".byte 0\n"
        ".previous");
extern const char library_rules[];

static const char *keep(struct rule_set *set, struct text text)
{
    return arena_strndup(&set->text, text.start, text.length);
}

/* "*" and "+16*", as often as they come. */
static bool parse_loads(struct text *text, struct value_path *path)
{
    while (text->length) {
        int64_t offset = 0;
        if (scan_literal(text, "+") &&
            (!scan_integer(text, &offset) || offset < 0 || offset > UINT16_MAX))
            return false;
        if (!scan_literal(text, "*") || path->load_count == MAX_FETCH_LOADS)
            return false;
        path->offsets[path->load_count++] = (uint16_t)offset;
    }
    return true;
}

static bool parse_fields(struct rule_set *set, struct text text, struct value_path *path)
{
    struct text type, fields, key;
    if (!text_split(text, ").", &type, &fields))
        return false;
    if (text_split(fields, "[", &fields, &key)) {
        if (!text_ends_with(key, "]") || --key.length > MAX_FETCH_KEY || !key.length)
            return false;
        path->map_key = keep(set, key);
    }
    path->type = keep(set, type);
    path->fields = keep(set, fields);
    return type.length && fields.length;
}

static bool parse_path(struct rule_set *set, struct text text, struct value_path *path)
{
    path->is_number = text_ends_with(text, ":int");
    text.length -= path->is_number ? strlen(":int") : 0;
    path->is_result = scan_literal(&text, "result");
    if (!path->is_result && !scan_literal(&text, "arg"))
        return false;
    int64_t position = 1;
    bool has_position = text.length && isdigit((unsigned char)*text.start);
    if (has_position ? !scan_integer(&text, &position) : !path->is_result)
        return false;
    if (position < 1 || position > MOST_WORDS)
        return false;
    path->word = (uint8_t)(position - 1);
    return scan_literal(&text, "(") ? parse_fields(set, text, path) : parse_loads(&text, path);
}

/* NULL if one is malformed. */
static const struct value_path *parse_alternatives(struct rule_set *set, struct text text,
                                                   bool is_key)
{
    const struct value_path *next = NULL;
    for (int count = 0; count < MAX_ALTERNATIVES; count++) {
        struct text last = text;
        bool has_more = text_split_last(text, '|', &text, &last);
        struct value_path *path = arena_alloc(&set->text, sizeof *path);
        *path = (struct value_path){.otherwise = next};
        if (!parse_path(set, last, path) || (next && next->is_result != path->is_result))
            return NULL;
        path->is_number |= is_key;
        if (!has_more)
            return path;
        next = path;
    }
    return NULL;
}

static struct error *add_item(struct rule_set *set, struct rule *rule, struct text title,
                              struct text value)
{
    static const char *const uses[] = {
        [ITEM_NAME] = "name",       [ITEM_SQL] = "sql",     [ITEM_METHOD] = "method",
        [ITEM_PATH] = "path",       [ITEM_ROUTE] = "route", [ITEM_LINE] = "line",
        [ITEM_COMMAND] = "command", [ITEM_KEY] = "key",     [ITEM_TRACEPARENT] = "traceparent"};
    if (rule->item_count == MAX_FETCHES)
        return error_new("a rule can have at most %d values", MAX_FETCHES);
    struct rule_item *item = &rule->items[rule->item_count++];
    for (enum item_use use = ITEM_NAME; use < COUNT_OF(uses); use++)
        item->use = text_is(title, uses[use]) ? use : item->use;
    item->title = keep(set, title);
    item->path = parse_alternatives(set, value, item->use == ITEM_KEY);
    return item->path ? NULL
                      : error_new("\"%.*s\" is not a value, such as arg2, arg1+16* or "
                                  "arg1(main.Job).Name",
                                  TEXT_ARGS(value));
}

static struct error *add_rule(struct rule_set *set, struct rule rule, bool is_pattern)
{
    if (set->rules.count == MAX_RULES)
        return error_new("there are more than %d rules", MAX_RULES);
    if (is_pattern)
        TRY(regex_create(rule.function, &rule.pattern));
    vector_push(&set->rules, rule);
    return NULL;
}

struct error *rule_set_add_option(struct rule_set *set, enum rule_role role, const char *value)
{
    struct rule rule = {.role = role};
    struct text pattern = text_of(value), path;
    if (text_split_last(pattern, '@', &pattern, &path)) {
        AUTO_FREE char *whole =
            format_string("%s%s", isdigit((unsigned char)*path.start) ? "arg" : "", path.start);
        TRY(add_item(set, &rule, role == RULE_REQUEST ? TEXT("name") : TEXT("argument"),
                     text_of(whole)));
    }
    rule.function = keep(set, pattern);
    return pattern.length ? add_rule(set, rule, true) : error_new("the pattern is empty");
}

/* "[TITLE] if FUNCTION". What it sets holds for the rules below it. */
static struct error *parse_heading(struct rule_set *set, const struct lines *lines,
                                   bool may_be_trusted, struct rule *common)
{
    struct text title, rest = lines->line;
    scan_literal(&rest, "[");
    if (!text_split(rest, "]", &title, &rest) || !title.length)
        return lines_unexpected(lines, "a title in brackets");
    *common = (struct rule){.library = keep(set, title)};
    common->is_trusted = may_be_trusted && scan_literal(&rest, "trusted");
    if (scan_literal(&rest, "if "))
        common->condition = keep(set, scan_word(&rest));
    return scan_end(&rest) ? NULL : lines_unexpected(lines, "only `if FUNCTION` after the title");
}

static struct error *parse_rule(struct rule_set *set, const struct lines *lines, struct rule rule)
{
    static const char *const roles[] = {
        [RULE_REQUEST] = "request", [RULE_SPAN] = "span",     [RULE_BEGIN] = "begin",
        [RULE_END] = "end",         [RULE_RESUME] = "resume", [RULE_NAME] = "name",
        [RULE_NOTE] = "note"};
    struct text rest = lines->line;
    struct text role = scan_word(&rest);
    while (rule.role < COUNT_OF(roles) && !text_is(role, roles[rule.role]))
        rule.role++;
    rule.function = keep(set, scan_word(&rest));
    if (rule.role == COUNT_OF(roles) || !*rule.function)
        return lines_unexpected(lines,
                                "request, span, begin, end, resume, name or note, and a function");
    for (struct text word, title, value; (word = scan_word(&rest)).length;) {
        if (!text_split(word, "=", &title, &value) || !title.length || !value.length)
            return lines_unexpected(lines, "TITLE=VALUE after the function");
        if (text_is(title, "as"))
            rule.title = keep(set, value);
        else
            TRY(error_wrap(add_item(set, &rule, title, value), "line %zu", lines->number));
    }
    return error_wrap(add_rule(set, rule, *rule.function == '^'), "line %zu", lines->number);
}

struct error *rule_set_add_text(struct rule_set *set, struct text text, bool may_be_trusted)
{
    struct rule common = {.library = "your rules"};
    for (struct lines lines = lines_of(text); lines_next(&lines);) {
        if (*lines.line.start == '[')
            TRY(parse_heading(set, &lines, may_be_trusted, &common));
        else if (*lines.line.start != '#')
            TRY(parse_rule(set, &lines, common));
    }
    return NULL;
}

struct error *rule_set_add_file(struct rule_set *set, const char *path)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!read_file(path, LARGEST_FILE, &text))
        return error_from_errno("cannot read %s", path);
    size_t earlier = set->rules.count;
    TRY(error_wrap(rule_set_add_text(set, buffer_text(&text), false), "%s", path));
    return set->rules.count > earlier ? NULL : error_new("%s has no rules", path);
}

void rule_set_add_libraries(struct rule_set *set)
{
    error_free(rule_set_add_text(set, text_of(library_rules), true));
}

rule_pointer_vector rule_set_select(const struct rule_set *set,
                                    bool (*has_function)(const void *module, const char *name),
                                    const void *module)
{
    rule_pointer_vector selected = {0};
    const char *condition = NULL;
    bool holds = true;
    vector_each (rule, &set->rules) {
        if (rule->condition != condition)
            holds = !(condition = rule->condition) || has_function(module, condition);
        if (holds)
            vector_push(&selected, rule);
    }
    return selected;
}

void rule_set_deinit(struct rule_set *set)
{
    vector_each (rule, &set->rules)
        regex_destroy(rule->pattern);
    vector_free(&set->rules);
    arena_deinit(&set->text);
}
