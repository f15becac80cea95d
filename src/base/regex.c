#include "base/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum answer {
    NOT_ASKED,
    NO,
    YES
};

struct regex {
    char *pattern;
    bool may_be_name;
    bool is_surely_name;
    pcre2_code *code; /* NULL if the pattern is only a name */
    pcre2_match_data *match;
    struct text subject;
    bool gave_up;
    VECTOR(uint8_t) answers;
};

/* `operator+`, `Matrix::operator[]` */
static bool ends_in_operator(const char *pattern)
{
    const char *word = strstr(pattern, "operator");
    const char *signs = word ? word + strlen("operator") : "";
    return *signs && !signs[strspn(signs, "+-*/%^&|~!=<>()[],")] &&
           strcspn(pattern, "\\^$|?") >= (size_t)(word - pattern);
}

/* Otherwise, a pattern that does not compile is a regular expression with a mistake in it. */
static bool looks_like_name(const char *pattern)
{
    if (ends_in_operator(pattern))
        return true;
    int open = 0;
    for (const char *at = pattern; *at && open >= 0; at++)
        open += (*at == '(' || *at == '[') - (*at == ')' || *at == ']');
    return !open && !strpbrk(pattern, "\\^$|?") && !strchr("*+", *pattern) &&
           !strstr(pattern, ".*");
}

/* The name may have a namespace, a package or a folder before it. */
static bool is_named(const struct regex *regex, struct text subject)
{
    if (!regex->may_be_name || !text_ends_with(subject, regex->pattern))
        return false;
    size_t start = subject.length - strlen(regex->pattern);
    return !start || strchr(":./", subject.start[start - 1]);
}

struct error *regex_create(const char *pattern, struct regex **result)
{
    *result = NULL;
    if (!pattern || !*pattern)
        return NULL;
    int cause;
    size_t offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                                     PCRE2_UTF | PCRE2_MATCH_INVALID_UTF | PCRE2_DOLLAR_ENDONLY,
                                     &cause, &offset, NULL);
    if (!code && !looks_like_name(pattern)) {
        PCRE2_UCHAR message[128];
        pcre2_get_error_message(cause, message, sizeof message);
        return error_new("bad regular expression \"%s\": %s", pattern, (const char *)message);
    }
    *result = must_calloc(1, sizeof **result);
    **result = (struct regex){
        .pattern = copy_string(pattern),
        .may_be_name = true,
        .is_surely_name = !code || ends_in_operator(pattern) ||
                          (strstr(pattern, "()") && looks_like_name(pattern)),
        .code = code,
    };
    if (!code)
        return NULL;
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
    (*result)->match = pcre2_match_data_create_from_pattern(code, NULL);
    if (!(*result)->match)
        memory_exhausted();
    return NULL;
}

struct regex *regex_create_fixed(const char *pattern)
{
    struct regex *regex;
    if (regex_create(pattern, &regex) || !regex || !regex->code)
        abort();
    regex->may_be_name = false;
    return regex;
}

bool regex_matches(struct regex *regex, struct text subject)
{
    if (is_named(regex, subject))
        return true;
    if (regex->gave_up || !regex->code)
        return false;
    regex->subject = subject;
    int result = pcre2_match(regex->code, (PCRE2_SPTR)subject.start, subject.length, 0, 0,
                             regex->match, NULL);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT)
        result = pcre2_match(regex->code, (PCRE2_SPTR)subject.start, subject.length, 0,
                             PCRE2_NO_JIT, regex->match, NULL);
    regex->gave_up = result < PCRE2_ERROR_NOMATCH;
    return result >= 0;
}

bool regex_matches_function(struct regex *regex, struct text name)
{
    return regex->is_surely_name ? is_named(regex, name) : regex_matches(regex, name);
}

bool regex_is_name(const struct regex *regex)
{
    return regex->is_surely_name;
}

bool regex_matches_id(struct regex *regex, const struct string_table *strings, string_id id)
{
    while (regex->answers.count <= id)
        vector_push(&regex->answers, NOT_ASKED);
    uint8_t *answer = &regex->answers.items[id];
    if (*answer == NOT_ASKED)
        *answer = regex_matches(regex, string_table_text(strings, id)) ? YES : NO;
    return *answer == YES;
}

struct text regex_group(const struct regex *regex, size_t number)
{
    const size_t *bounds = pcre2_get_ovector_pointer(regex->match) + 2 * number;
    return bounds[0] == PCRE2_UNSET
               ? TEXT("")
               : (struct text){regex->subject.start + bounds[0], bounds[1] - bounds[0]};
}

struct error *regex_check(const struct regex *regex)
{
    return regex && regex->gave_up
               ? error_new("the regular expression \"%s\" takes too long to match", regex->pattern)
               : NULL;
}

void regex_destroy(struct regex *regex)
{
    if (!regex)
        return;
    pcre2_match_data_free(regex->match);
    pcre2_code_free(regex->code);
    vector_free(&regex->answers);
    free(regex->pattern);
    free(regex);
}

void regex_destroy_pointee(struct regex **regex)
{
    regex_destroy(*regex);
}
