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
    pcre2_code *code;
    pcre2_match_data *match;
    struct text subject;
    bool gave_up;
    VECTOR(uint8_t) answers;
};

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
    if (!code) {
        PCRE2_UCHAR message[128];
        pcre2_get_error_message(cause, message, sizeof message);
        return error_new("bad regular expression \"%s\": %s", pattern, (const char *)message);
    }
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
    *result = must_calloc(1, sizeof **result);
    **result = (struct regex){copy_string(pattern), code,
                              pcre2_match_data_create_from_pattern(code, NULL)};
    if (!(*result)->match)
        memory_exhausted();
    return NULL;
}

struct regex *regex_create_fixed(const char *pattern)
{
    struct regex *regex;
    if (regex_create(pattern, &regex) || !regex)
        abort();
    return regex;
}

bool regex_matches(struct regex *regex, struct text subject)
{
    if (regex->gave_up)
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
