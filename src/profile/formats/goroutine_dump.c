/* Go's goroutine dump: the debug=2 profile, and what a panic or SIGQUIT prints. */
#include "profile/formats/formats.h"
#include "profile/formats/named_stacks.h"

/* A crash's message comes before the first goroutine. */
enum {
    MAX_PREAMBLE_LINES = 100
};

/* "goroutine 7 [chan receive, 2 minutes]:" */
static bool scan_header(struct text line, struct text *state)
{
    int64_t id;
    struct text rest;
    if (!text_ends_with(line, "]:") || !scan_literal(&line, "goroutine ") ||
        !scan_integer(&line, &id) || !text_split(line, "[", &rest, state))
        return false;
    state->length -= strlen("]:");
    text_split(*state, ",", state, &rest);
    text_split(*state, " labels:", state, &rest);
    return true;
}

static bool is_goroutine_dump(struct lines lines)
{
    struct text state;
    while (!scan_header(lines.line, &state))
        if (lines.number > MAX_PREAMBLE_LINES || !lines_next(&lines))
            return false;
    return true;
}

/* "NAME(ARGUMENTS)", then an indented "FILE:LINE +0x1f". False for a line that is not a frame. */
static bool read_frame(struct named_stacks *stacks, struct lines *lines)
{
    struct profile *profile = stacks->builder.profile;
    struct text name = lines->line;
    struct text file = TEXT("");
    struct text rest;
    int64_t line = 0;
    if (text_starts_with(name, "...")) {
        name = TEXT("[truncated]");
    } else {
        struct lines ahead = *lines;
        if (!text_ends_with(name, ")") || !text_split_last(name, '(', &name, &rest) ||
            !lines_next(&ahead) || !text_split_last(ahead.line, ':', &file, &rest) ||
            !scan_integer(&rest, &line))
            return false;
        *lines = ahead;
    }
    struct function function = {.name = profile_intern_text(profile, name),
                                .file = profile_intern_text(profile, file)};
    named_stacks_add_frame(stacks, function, line, (struct location){.mapping = NO_MAPPING});
    return true;
}

static struct error *read_goroutine_dump(struct profile *profile, struct lines lines)
{
    profile_add_sample_type(profile, "goroutine", "count");
    profile_set_period(profile, "goroutine", "count", 1);
    AUTO_NAMED_STACKS struct named_stacks stacks = {.builder = {profile}};
    while (lines.line.length) {
        struct text state;
        bool starts_goroutine = scan_header(lines.line, &state);
        lines_next(&lines);
        if (!starts_goroutine)
            continue;
        while (read_frame(&stacks, &lines))
            lines_next(&lines);
        named_stacks_add_label(&stacks, "state", state);
        struct text creator = lines.line;
        if (scan_literal(&creator, "created by "))
            named_stacks_add_label(&stacks, "created_by", scan_word(&creator));
        named_stacks_add_sample(&stacks, &(int64_t){1});
    }
    return named_stacks_check(&stacks);
}

const struct text_format goroutine_dump_format = {
    .recognises = is_goroutine_dump, .read = read_goroutine_dump, .has_header = false};
